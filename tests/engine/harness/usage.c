#include "usage.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *proc_path(pid_t pid, const char *name)
{
    static char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return path;
}

static size_t count_files(const char *path)
{
    DIR *directory = opendir(path);
    require(directory != NULL);
    size_t count = 0;
    for (struct dirent *file; (file = readdir(directory)) != NULL;)
        count += file->d_name[0] != '.';
    closedir(directory);
    return count;
}

struct matches {
    size_t count;
    uint64_t number; /**< What follows the last match. */
};

static struct matches search(const char *path, const char *text)
{
    FILE *file = fopen(path, "re");
    require(file != NULL);
    struct matches matches = {0};
    char line[512];
    while (fgets(line, sizeof(line), file) != NULL) {
        const char *match = strstr(line, text);
        if (match != NULL) {
            matches.count++;
            matches.number = strtoull(match + strlen(text), NULL, 10);
        }
    }
    fclose(file);
    return matches;
}

size_t usage_descriptors(pid_t pid)
{
    return count_files(proc_path(pid, "fd"));
}

size_t usage_threads(pid_t pid)
{
    return count_files(proc_path(pid, "task"));
}

uint64_t usage_resident_bytes(pid_t pid)
{
    return search(proc_path(pid, "status"), "VmRSS:").number * KIB;
}

uint64_t usage_resident_shared_bytes(pid_t pid)
{
    return search(proc_path(pid, "status"), "RssShmem:").number * KIB;
}

uint64_t usage_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    require(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

size_t usage_shared_mappings(pid_t pid)
{
    return search(proc_path(pid, "maps"), "memfd:ferry").count;
}

uint64_t host_available_bytes(void)
{
    return search("/proc/meminfo", "MemAvailable:").number * KIB;
}

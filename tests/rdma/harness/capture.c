#include "capture.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

static int log_file = -1;
static int real_stderr = -1;

static const char *contents(int fd)
{
    static char text[256 * KIB];
    ssize_t length = pread(fd, text, sizeof(text), 0);
    return text_of("%.*s", length > 0 ? (int)length : 0, text);
}

/* Appending, so that the lines of several threads do not overwrite each other. */
static int scratch_file(void)
{
    int fd = memfd_create("captured", MFD_CLOEXEC);
    require(fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

struct output shell(const char *command)
{
    int fd = scratch_file();
    char *arguments[] = {"sh", "-ec", (char *)command, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fd, STDERR_FILENO);
    pid_t pid = 0;
    int status = 0;
    require(posix_spawn(&pid, "/bin/sh", &actions, NULL, arguments, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    require(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    struct output output = {WEXITSTATUS(status), contents(fd)};
    close(fd);
    return output;
}

const char *file_text(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return "";
    const char *text = contents(fd);
    close(fd);
    return text;
}

static void log_release(void *unused)
{
    dup2(real_stderr, STDERR_FILENO);
    fputs(log_text(), stderr);
    close(real_stderr);
    close(log_file);
}

void log_capture(void)
{
    log_file = scratch_file();
    real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    require(real_stderr >= 0 && dup2(log_file, STDERR_FILENO) >= 0);
    cleanup_add(CLEANUP_RESOURCES, log_release, &log_file);
}

const char *log_text(void)
{
    return contents(log_file);
}

void check_text(const char *file, int line, const char *text, const char *wanted)
{
    if (strstr(text, wanted) != NULL)
        return;
    fputs(text, stderr);
    fail_at(file, line, "\"%s\" is missing from the text above", wanted);
}

#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

static atomic_int threshold = LOG_WARN;

void log_set_level(enum log_level level)
{
    atomic_store_explicit(&threshold, (int)level, memory_order_relaxed);
}

void log_line(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"", "error", "warning", "info", "debug"};
    if ((int)level > atomic_load_explicit(&threshold, memory_order_relaxed))
        return;
    int saved = errno;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    /* By hand: gmtime_r takes a lock that a forked child may find held. */
    long second = now.tv_sec % 86400;
    char line[2 * MESSAGE_BYTES];
    size_t length = (size_t)snprintf(
        line, sizeof(line), "%02ld:%02ld:%02ld.%03ldZ ferry[%d] %s: ", second / 3600,
        second / 60 % 60, second % 60, now.tv_nsec / 1000000, getpid(), names[level]);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof(line) - length, format, arguments);
    va_end(arguments);
    make_printable(line);
    length = strlen(line);
    line[length++] = '\n';
    ssize_t written = write(STDERR_FILENO, line, length);
    (void)written; /* There is nowhere left to report it. */
    errno = saved;
}

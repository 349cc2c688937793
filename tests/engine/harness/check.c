#include "check.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool skipped;

uint64_t scale(void)
{
    const char *text = getenv("FERRY_TEST_SCALE");
    uint64_t value = text != NULL ? strtoull(text, NULL, 10) : 0;
    return value > 0 ? value : DEFAULT_SCALE;
}

uint64_t scaled_down(uint64_t amount)
{
    return (amount + scale() - 1) / scale();
}

uint64_t patience(void)
{
    return 20 * SECOND * scale();
}

uint64_t short_deadline(void)
{
    return 60 * MILLISECOND * scale();
}

uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void pause_for(uint64_t duration_ns)
{
    struct timespec left = {(time_t)(duration_ns / SECOND), (long)(duration_ns % SECOND)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void linger(void)
{
    pause_for(40 * MILLISECOND * scale());
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 24) % bound;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    print_error("%s:%d: %s\n", file, line, text);
    _fail(file, line);
    abort();
}

void skip_because(const char *reason)
{
    skipped = true;
    print_message("skipped: %s\n", reason);
    skip();
    abort();
}

bool any_test_skipped(void)
{
    return skipped;
}

void check_status(const char *file, int line, int actual, int expected, int alternative)
{
    if (actual == expected || actual == alternative)
        return;
    char message[512];
    snprintf(message, sizeof(message), "%s", ferry_last_error());
    fail_at(file, line, "expected %s, got %s (last error: %s)", ferry_status_name(expected),
            ferry_status_name(actual), message);
}

void check_message(const char *file, int line, const char *format, ...)
{
    char wanted[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted, sizeof(wanted), format, arguments);
    va_end(arguments);
    if (strstr(ferry_last_error(), wanted) == NULL)
        fail_at(file, line, "\"%s\" is missing from the message \"%s\"", wanted,
                ferry_last_error());
}

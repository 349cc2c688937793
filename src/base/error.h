/* Failures: a ferry_status, and a message that the failing thread keeps. */
#ifndef FERRY_BASE_ERROR_H
#define FERRY_BASE_ERROR_H

#include <ferry/engine.h>

enum { MESSAGE_BYTES = 512 };

/* A failure that is kept, to be reported later or by another thread. */
struct error {
    int status;
    char message[MESSAGE_BYTES];
};

/* Sets the message of ferry_last_error(), which may itself be an argument. Keeps errno. */
void error_describe(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* `return fail(FERRY_E_RANGE, "...", ...);` */
#define fail(status, ...) (error_describe(__VA_ARGS__), (status))

#define fail_no_memory() fail(FERRY_E_NO_MEMORY, "out of memory")

/* Describes errno after @p action failed, with the remedy where one is known. */
void error_describe_system(const char *action);

#define fail_system(action) (error_describe_system(action), FERRY_E_SYSTEM)

/* Stores @p status with this thread's message, unless @p error already holds a failure. */
void error_keep(struct error *error, int status);

/* Replaces control characters, so that a peer's text cannot forge log lines. */
void make_printable(char *text);

#endif

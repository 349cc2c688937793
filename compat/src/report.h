/* The drop-in's log, and Mooncake's return codes. Mooncake's calls have no room for a message, so
 * every failure is logged where it is found. Any thread may call. */
#ifndef DROPIN_REPORT_H
#define DROPIN_REPORT_H

#include <ferry/engine.h>

enum report_level { REPORT_ERROR = 1, REPORT_WARNING, REPORT_INFO };

/* The value of FERRY_LOG that MC_LOG_LEVEL stands for, or NULL. */
const char *report_level_of_mooncake(void);

/* One line on standard error, unless FERRY_LOG or MC_LOG_LEVEL asks for less. */
void report(enum report_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Log an error of the drop-in's own, and give @p status. */
#define refuse(status, ...) (report(REPORT_ERROR, __VA_ARGS__), (status))

/* If the call into Ferry that returned @p status failed, log why. Returns @p status. */
int checked(const char *action, int status);

/* Mooncake's negative engine code for a ferry_status, or 0. */
int mooncake_code(int status);

#endif

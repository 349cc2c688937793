#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/parse.h"
#include "variables.h"

const char *report_level_of_mooncake(void)
{
    static const char *const levels[][2] = {
        {"trace", "debug"}, {"info", "info"}, {"warning", "warn"}, {"error", "error"}};
    const char *value = variable("MC_LOG_LEVEL");
    for (size_t i = 0; value != NULL && i < COUNT(levels); i++)
        if (words_allow(value, levels[i][0]))
            return levels[i][1];
    return NULL;
}

/* Unlike the library, this logs information by default: Mooncake's users expect to see it. */
static bool is_wanted(enum report_level level)
{
    const char *chosen = variable("FERRY_LOG");
    if (chosen == NULL && (chosen = report_level_of_mooncake()) == NULL)
        return true;
    if (words_allow(chosen, "off") || words_allow(chosen, "none"))
        return false;
    if (words_allow(chosen, "warn") || words_allow(chosen, "warning"))
        return level <= REPORT_WARNING;
    return level == REPORT_ERROR || !words_allow(chosen, "error");
}

void report(enum report_level level, const char *format, ...)
{
    static const char *const names[] = {"", "error", "warning", "info"};
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (!is_wanted(level))
        return;
    for (char *at = text; *at != '\0'; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    /* Not through stdio, whose lock a forked child may find held. */
    char line[sizeof(text) + 64];
    int length =
        snprintf(line, sizeof(line), "ferry[%d] mooncake %s: %s\n", getpid(), names[level], text);
    ssize_t written = write(STDERR_FILENO, line, (size_t)length);
    (void)written; /* There is nowhere left to report it. */
}

int checked(const char *action, int status)
{
    /* An engine is closed only on the way out, when the failure is of no interest. */
    if (status < 0 && status != FERRY_E_CLOSED)
        report(REPORT_ERROR, "cannot %s: %s [%s]", action, ferry_last_error(),
               ferry_status_name(status));
    return status;
}

int mooncake_code(int status)
{
    switch (status) {
    case FERRY_OK:
        return 0;
    case FERRY_E_LIMIT:
    case FERRY_E_BUSY:
        return -2; /* too many requests */
    case FERRY_E_NOT_FOUND:
        return -3; /* not registered */
    case FERRY_E_NO_TRANSPORT:
        return -6; /* no device */
    case FERRY_E_EXISTS:
        return -7; /* overlap */
    case FERRY_E_ADDRESS:
        return -101; /* DNS */
    case FERRY_E_UNREACHABLE:
    case FERRY_E_TIMEOUT:
    case FERRY_E_STALE:
        return -102; /* socket */
    case FERRY_E_AUTH:
    case FERRY_E_VERSION:
    case FERRY_E_PROTOCOL:
    case FERRY_E_REVOKED:
        return -104; /* handshake refused */
    case FERRY_E_REGISTRY:
        return -200; /* metadata */
    case FERRY_E_DEVICE:
    case FERRY_E_SYSTEM:
        return -202; /* context */
    case FERRY_E_NO_MEMORY:
        return -302; /* memory */
    default:
        return -1; /* argument */
    }
}

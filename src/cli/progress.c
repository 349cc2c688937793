#include "cli/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/report.h"

#define ERASE_LINE "\r\033[K"

static bool showing;

void progress_show(double fraction, const char *label)
{
    if (!report_is_terminal(stderr))
        return;
    static const char full[] = "####################";
    const int width = (int)sizeof(full) - 1;
    char line[160];
    int filled = fraction < 1 ? (int)(fraction * width) : width;
    snprintf(line, sizeof(line), "[%-*.*s] %s", width, filled, full, label);

    /* A line that wraps could not be erased. */
    struct winsize window = {0};
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    fprintf(stderr, ERASE_LINE "%.*s", (known ? window.ws_col : 80) - 1, line);
    showing = true;
}

void progress_clear(void)
{
    if (showing)
        fputs(ERASE_LINE, stderr);
    showing = false;
}

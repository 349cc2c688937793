/* One line on stderr that is redrawn in place, and only when stderr is a terminal.
 * For one thread at a time. */
#ifndef FERRY_CLI_PROGRESS_H
#define FERRY_CLI_PROGRESS_H

/* `fraction` runs from 0 to 1. */
void progress_show(double fraction, const char *label);

void progress_clear(void);

#endif

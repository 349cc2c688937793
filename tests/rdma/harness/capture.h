/* Text from commands, files and Ferry's log. It lasts until the test ends. */
#ifndef RDMA_HARNESS_CAPTURE_H
#define RDMA_HARNESS_CAPTURE_H

#include "suite.h"

struct output {
    int status;
    const char *text; /**< Standard output and error together. */
};

struct output shell(const char *command);
/** "" if there is no such file. */
const char *file_text(const char *path);

/** From now on, keep this process's standard error for log_text(). It is shown at the end. */
void log_capture(void);
const char *log_text(void);

void check_text(const char *file, int line, const char *text, const char *wanted);
#define expect_text(text, ...) check_text(HERE, text, text_of(__VA_ARGS__))

#endif

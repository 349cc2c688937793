/* A call that may block, such as a name lookup, made on a thread of its own so that it delays
 * nobody else. One thread at a time uses the handle. */
#ifndef FERRY_BASE_ERRAND_H
#define FERRY_BASE_ERRAND_H

#include "base/loop.h"

struct errand;

struct errand_kind {
    const char *thread_name;
    size_t data_bytes;
    int (*run)(void *data); /* Returns a ferry_status. */
    /* Optional. After both the run and errand_close(), on the thread of whichever was last. */
    void (*discard)(void *data);
};

/* Copies @p data. Wakes @p task when the run is over, unless the errand was closed first. */
int errand_start(const struct errand_kind *kind, const void *data, struct task *task,
                 struct errand **out);

/* FERRY_PENDING, or the run's status and message. After that *data may be used until closing. */
int errand_result(struct errand *errand, void **data);

/* Never waits for the run. NULL is allowed. */
void errand_close(struct errand *errand);

#endif

#include "base/errand.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/thread.h"

struct errand {
    const struct errand_kind *kind;
    struct error error;

    pthread_mutex_t lock;
    struct task *task; /* NULL once closed. */
    bool over;

    max_align_t data[];
};

static void unlock_and_free_if_unused(struct errand *errand)
{
    bool unused = errand->over && errand->task == NULL;
    pthread_mutex_unlock(&errand->lock);
    if (!unused)
        return;
    if (errand->kind->discard != NULL)
        errand->kind->discard(errand->data);
    pthread_mutex_destroy(&errand->lock);
    free(errand);
}

static void *run(void *argument)
{
    struct errand *errand = argument;
    error_keep(&errand->error, errand->kind->run(errand->data));
    pthread_mutex_lock(&errand->lock);
    errand->over = true;
    if (errand->task != NULL)
        task_wake(errand->task);
    unlock_and_free_if_unused(errand);
    return NULL;
}

int errand_start(const struct errand_kind *kind, const void *data, struct task *task,
                 struct errand **out)
{
    struct errand *errand = calloc(1, sizeof(*errand) + kind->data_bytes);
    if (errand == NULL)
        return fail_no_memory();
    errand->kind = kind;
    errand->task = task;
    memcpy(errand->data, data, kind->data_bytes);
    pthread_mutex_init(&errand->lock, NULL);
    pthread_t thread;
    int status = thread_start(&thread, kind->thread_name, run, errand);
    if (status != FERRY_OK) {
        free(errand);
        return status;
    }
    pthread_detach(thread);
    *out = errand;
    return FERRY_OK;
}

int errand_result(struct errand *errand, void **data)
{
    pthread_mutex_lock(&errand->lock);
    bool over = errand->over;
    pthread_mutex_unlock(&errand->lock);
    if (!over)
        return FERRY_PENDING;
    *data = errand->data;
    int status = errand->error.status;
    return status == FERRY_OK ? FERRY_OK : fail(status, "%s", errand->error.message);
}

void errand_close(struct errand *errand)
{
    if (errand == NULL)
        return;
    pthread_mutex_lock(&errand->lock);
    errand->task = NULL;
    unlock_and_free_if_unused(errand);
}

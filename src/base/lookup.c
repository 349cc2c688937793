#include "base/lookup.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"

/* Freed by whichever comes last: the answer or lookup_close(). */
struct lookup {
    struct host_port name;
    struct addresses found;
    struct error error;

    pthread_mutex_t lock;
    struct task *task; /* NULL once closed. */
    bool answered;
};

static void unlock_and_free_if_unused(struct lookup *lookup)
{
    bool unused = lookup->answered && lookup->task == NULL;
    pthread_mutex_unlock(&lookup->lock);
    if (unused) {
        pthread_mutex_destroy(&lookup->lock);
        free(lookup);
    }
}

static void *resolve(void *argument)
{
    struct lookup *lookup = argument;
    error_keep(&lookup->error, address_resolve(&lookup->name, false, &lookup->found));
    pthread_mutex_lock(&lookup->lock);
    lookup->answered = true;
    if (lookup->task != NULL)
        task_wake(lookup->task);
    unlock_and_free_if_unused(lookup);
    return NULL;
}

int lookup_start(const struct host_port *name, struct task *task, struct lookup **out)
{
    struct lookup *lookup = calloc(1, sizeof(*lookup));
    if (lookup == NULL)
        return fail_no_memory();
    lookup->name = *name;
    lookup->task = task;
    pthread_mutex_init(&lookup->lock, NULL);
    pthread_t thread;
    int status = thread_start(&thread, "ferry-lookup", resolve, lookup);
    if (status != FERRY_OK) {
        free(lookup);
        return status;
    }
    pthread_detach(thread);
    *out = lookup;
    return FERRY_OK;
}

int lookup_result(struct lookup *lookup, struct addresses *out)
{
    pthread_mutex_lock(&lookup->lock);
    bool answered = lookup->answered;
    pthread_mutex_unlock(&lookup->lock);
    if (!answered)
        return FERRY_PENDING;
    if (lookup->error.status != FERRY_OK)
        return fail(lookup->error.status, "%s", lookup->error.message);
    *out = lookup->found;
    return FERRY_OK;
}

void lookup_close(struct lookup *lookup)
{
    if (lookup == NULL)
        return;
    pthread_mutex_lock(&lookup->lock);
    lookup->task = NULL;
    unlock_and_free_if_unused(lookup);
}

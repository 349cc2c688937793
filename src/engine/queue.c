/* Queues that tell an event loop which batches have ended. */
#include <stdlib.h>
#include <unistd.h>

#include "engine/session.h"

struct ferry_queue {
    int flag; /* Raised while there are tags. */
    unsigned generation;
    pthread_mutex_t lock;
    struct list posted;
    size_t references; /* The caller's, and one for each watch that a batch still holds. */
};

struct watch {
    struct list link;
    struct ferry_queue *queue;
    uint64_t tag;
};

int ferry_queue_open(struct ferry_queue **out)
{
    if (out == NULL)
        return fail(FERRY_E_INVALID, "ferry_queue_open needs an output");
    struct ferry_queue *queue = malloc(sizeof(*queue));
    if (queue == NULL)
        return fail_no_memory();
    int status = flag_open(&queue->flag);
    if (status != FERRY_OK) {
        free(queue);
        return status;
    }
    queue->generation = process_generation();
    queue->references = 1;
    pthread_mutex_init(&queue->lock, NULL);
    list_init(&queue->posted);
    *out = queue;
    return FERRY_OK;
}

static void unlock_and_release(struct ferry_queue *queue)
{
    bool last = --queue->references == 0;
    pthread_mutex_unlock(&queue->lock);
    if (!last)
        return;
    list_each (watch, &queue->posted, struct watch, link)
        free(watch);
    close(queue->flag);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

void ferry_queue_close(struct ferry_queue *queue)
{
    if (queue == NULL || queue->generation != process_generation())
        return;
    pthread_mutex_lock(&queue->lock);
    unlock_and_release(queue);
}

int ferry_queue_fd(const struct ferry_queue *queue)
{
    int status = process_check(queue->generation);
    return status != FERRY_OK ? status : queue->flag;
}

void queues_post(struct list *watches)
{
    for (struct watch *watch = NULL; (watch = list_pop(watches, struct watch, link)) != NULL;) {
        struct ferry_queue *queue = watch->queue;
        pthread_mutex_lock(&queue->lock);
        if (list_empty(&queue->posted))
            flag_raise(queue->flag);
        list_append(&queue->posted, &watch->link);
        unlock_and_release(queue);
    }
}

int ferry_queue_watch(struct ferry_queue *queue, struct ferry_batch *batch, uint64_t tag)
{
    if (queue == NULL || batch == NULL)
        return fail(FERRY_E_INVALID, "ferry_queue_watch needs a queue and a batch");
    int status = FERRY_OK;
    if ((status = process_check(queue->generation)) != FERRY_OK ||
        (status = process_check(batch->generation)) != FERRY_OK)
        return status;
    struct watch *watch = malloc(sizeof(*watch));
    if (watch == NULL)
        return fail_no_memory();
    *watch = (struct watch){.queue = queue, .tag = tag};
    pthread_mutex_lock(&queue->lock);
    queue->references++;
    pthread_mutex_unlock(&queue->lock);
    pthread_mutex_lock(&batch->peer->lock);
    list_append(&batch->watches, &watch->link);
    if (batch->session == NULL)
        queues_post(&batch->watches);
    pthread_mutex_unlock(&batch->peer->lock);
    return FERRY_OK;
}

size_t ferry_queue_take(struct ferry_queue *queue, uint64_t *tags, size_t capacity)
{
    if (queue->generation != process_generation())
        return 0;
    size_t taken = 0;
    pthread_mutex_lock(&queue->lock);
    for (struct watch *watch = NULL;
         taken < capacity && (watch = list_pop(&queue->posted, struct watch, link)) != NULL;) {
        tags[taken++] = watch->tag;
        free(watch);
    }
    if (taken > 0 && list_empty(&queue->posted))
        flag_lower(queue->flag);
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

/* A transfer in stream order has nobody to report to, and the kernels behind it would compute on
 * whatever the memory holds. Mooncake's callers rely on the process ending instead. */
#include "binding.h"

#include <poll.h>
#include <signal.h>

static void conclude(struct ferry_batch *batch)
{
    int status = checked("transfer in stream order", ferry_batch_wait(batch, FERRY_FOREVER));
    if (status != FERRY_OK && status != FERRY_E_CLOSED) {
        report(REPORT_ERROR,
               "ending the process, since its CUDA stream would go on without the data");
        _exit(1);
    }
    ferry_batch_free(batch);
}

static void *watch(void *queue)
{
    struct pollfd readable = {.fd = ferry_queue_fd(queue), .events = POLLIN};
    for (;;) {
        uint64_t tag = 0;
        if (ferry_queue_take(queue, &tag, 1) == 1)
            conclude((struct ferry_batch *)(uintptr_t)tag);
        else
            poll(&readable, 1, -1);
    }
    return NULL;
}

/* One thread for the rest of the process's life. It never takes the GIL, nor a signal. */
static struct ferry_queue *start_watcher(void)
{
    struct ferry_queue *queue = NULL;
    if (ferry_queue_open(&queue) != FERRY_OK)
        return NULL;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, watch, queue);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        ferry_queue_close(queue);
        return NULL;
    }
    pthread_detach(thread);
    return queue;
}

void watch_stream_batch(struct ferry_batch *batch)
{
    static struct ferry_queue *queue;
    static pid_t owner;
    if (queue == NULL || owner != getpid()) {
        queue = start_watcher();
        owner = getpid();
    }
    if (queue == NULL || ferry_queue_watch(queue, batch, (uintptr_t)batch) != FERRY_OK)
        UNLOCKED(conclude(batch));
}

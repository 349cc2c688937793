/* The work of all streams, and the two threads that do it: one for GPUs, one for host functions. */
#include <signal.h>
#include <sys/param.h>
#include <time.h>

#include "model.h"

enum { USUAL_LATENCY_NS = 100000, POLL_NS = 1000000 };

#define NEVER UINT64_MAX

struct runner {
    bool on_host;
    pthread_cond_t stirred;
    struct operation *running;
};

static TAILQ_HEAD(, operation) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct runner gpu_runner = {false, PTHREAD_COND_INITIALIZER, NULL};
static struct runner host_runner = {true, PTHREAD_COND_INITIALIZER, NULL};
static unsigned host_functions;

void queue_stir(void)
{
    pthread_cond_signal(&gpu_runner.stirred);
    if (host_functions > 0)
        pthread_cond_signal(&host_runner.stirred);
}

/* When an operation at the head of its stream may start, or should be looked at again. */
static uint64_t start_time(const struct operation *operation, uint64_t now)
{
    if (operation->stream->context->broken)
        return now;
    if (operation->moves_bytes && model.behaviour.stalled)
        return NEVER;
    if (operation->awaited != NULL && operation->awaited->finished < operation->awaited_count)
        return NEVER;
    if (operation->is_ready != NULL && !operation->is_ready(operation))
        return now + POLL_NS;
    return operation->due;
}

/* Streams that are ready together run newest first, which shows up an order that was assumed. */
static struct operation *choose(const struct runner *runner, uint64_t *wake_at)
{
    uint64_t now = clock_ns();
    unsigned busy_legacy = 0, busy_blocking = 0;
    struct operation *operation = NULL, *chosen = NULL;
    *wake_at = NEVER;
    TAILQ_FOREACH (operation, &queue, link) {
        CUstream stream = operation->stream;
        unsigned bit = bit_of(stream->context);
        bool is_legacy = stream == &stream->context->legacy;
        bool waits = operation->number != stream->finished + 1 ||
                     (is_legacy && (busy_blocking & bit)) ||
                     (stream->blocking && (busy_legacy & bit));
        busy_legacy |= is_legacy ? bit : 0;
        busy_blocking |= stream->blocking ? bit : 0;
        if (waits || operation->on_host != runner->on_host)
            continue;
        uint64_t start = start_time(operation, now);
        if (start <= now)
            chosen = operation;
        *wake_at = MIN(*wake_at, start);
    }
    return chosen;
}

static void carry_out(struct runner *runner, struct operation *operation)
{
    if (operation->run != NULL && !operation->stream->context->broken) {
        runner->running = operation;
        pthread_mutex_unlock(&model.lock);
        operation->run(operation);
        pthread_mutex_lock(&model.lock);
        runner->running = NULL;
    }
    TAILQ_REMOVE(&queue, operation, link);
    operation->stream->finished++;
    model.counts.queued--;
    model.counts.queued_copies -= operation->moves_bytes;
    host_functions -= operation->on_host;
    free(operation);
    pthread_cond_broadcast(&model.finished);
    queue_stir();
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    in_host_function = runner->on_host;
    pthread_mutex_lock(&model.lock);
    for (;;) {
        uint64_t wake_at = NEVER;
        struct operation *operation = choose(runner, &wake_at);
        uint64_t sleep = wake_at - MIN(wake_at, clock_ns());
        if (operation != NULL) {
            carry_out(runner, operation);
        } else if (wake_at == NEVER) {
            pthread_cond_wait(&runner->stirred, &model.lock);
        } else if (sleep > 0) {
            struct timespec until = {(time_t)(wake_at / 1000000000), (long)(wake_at % 1000000000)};
            pthread_cond_timedwait(&runner->stirred, &model.lock, &until);
        }
    }
    return NULL;
}

static void start(struct runner *runner)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&runner->stirred, &attributes);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, runner) != 0)
        abort();
    pthread_setname_np(thread, "fake-cuda");
    pthread_detach(thread);
}

void queue_start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    start(&gpu_runner);
    start(&host_runner);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void queue_add(CUstream stream, struct operation *operation)
{
    uint64_t latency = model.behaviour.latency_ns;
    if (operation->moves_bytes)
        operation->due = clock_ns() + (latency != 0 ? latency : USUAL_LATENCY_NS);
    operation->stream = stream;
    operation->number = ++stream->queued;
    TAILQ_INSERT_TAIL(&queue, operation, link);
    model.counts.queued++;
    model.counts.queued_copies += operation->moves_bytes;
    host_functions += operation->on_host;
    queue_stir();
}

void queue_await(CUstream stream, uint64_t count)
{
    while (stream->finished < count)
        pthread_cond_wait(&model.finished, &model.lock);
}

void queue_await_context(CUcontext context)
{
    /* Only for the work that is queued now, so that a busy stream cannot hold it for ever. */
    struct mark {
        CUstream stream;
        uint64_t count;
    } *marks = allocate((model.counts.queued + 1) * sizeof(*marks));
    size_t count = 0;
    struct operation *operation = NULL;
    TAILQ_FOREACH (operation, &queue, link)
        if (operation->stream->context == context)
            marks[count++] = (struct mark){operation->stream, operation->number};
    for (size_t i = 0; i < count; i++)
        queue_await(marks[i].stream, marks[i].count);
    free(marks);
}

void queue_await_running(void)
{
    if (gpu_runner.running != NULL)
        queue_await(gpu_runner.running->stream, gpu_runner.running->number);
}

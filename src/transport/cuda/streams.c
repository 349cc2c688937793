#include "transport/cuda/streams.h"

#include <errno.h>
#include <stdlib.h>

enum { SLAB_HOLDS = 1024 };

/* The handles up to this one, CU_STREAM_PER_THREAD, name a stream of whatever context is current.
 */
enum { LAST_DEFAULT_STREAM = 2 };

/* The stream waits until the word reaches the next count. The word only grows, so the hold can be
 * used again at once, even if the stream has not got as far as its wait. */
struct gpu_hold {
    struct list link;
    atomic_uint *word; /* Pinned, and at the same address for every GPU. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t none_held = PTHREAD_COND_INITIALIZER;
static pthread_cond_t none_unmapping;
static struct list spare = {&spare, &spare};
static atomic_size_t held; /* Changed under the lock. */
static size_t unmapping;

__attribute__((constructor)) static void use_monotonic_clock(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&none_unmapping, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* The contexts in which a handle names a stream that the batch is ordered with. */
struct homes {
    struct home {
        cuda_context context;
        struct cuda_gpu *gpu;
    } list[1 + MAX_GPUS];
    size_t count;
};

static int add_home(struct homes *homes, cuda_stream stream, cuda_context context)
{
    int device = 0;
    unsigned capture = CU_STREAM_CAPTURE_STATUS_NONE;
    struct visit visit = context_enter(context);
    cuda_result result = cuda.CtxGetDevice(&device);
    if (result == CUDA_SUCCESS)
        result = cuda.StreamIsCapturing(stream, &capture);
    context_leave(visit);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return cuda_fail(FERRY_E_INVALID,
                         "stream %p is being captured, and a graph cannot replay a batch; submit "
                         "it outside the capture",
                         (void *)stream);
    struct cuda_gpu *gpu = result == CUDA_SUCCESS ? gpu_at((unsigned)device) : NULL;
    if (gpu == NULL)
        return cuda_fail(FERRY_E_DEVICE, "stream %p cannot be used: %s", (void *)stream,
                         cuda_result_name(result));
    homes->list[homes->count++] = (struct home){context, gpu};
    return FERRY_OK;
}

/* To CUDA a default stream is the current context's, but to a tensor it is its own GPU's. */
static int find_homes(cuda_stream stream, uint64_t gpus, struct homes *homes)
{
    *homes = (struct homes){0};
    if ((uintptr_t)stream > LAST_DEFAULT_STREAM)
        gpus = 0;
    cuda_context own = NULL;
    cuda_result result = cuda.StreamGetCtx(stream, &own);
    if (result != CUDA_SUCCESS && gpus == 0)
        return cuda_fail(FERRY_E_INVALID,
                         "stream %p has no context: %s; the default stream needs a current one, "
                         "as after cudaSetDevice on this thread",
                         (void *)stream, cuda_result_name(result));
    int status = result == CUDA_SUCCESS ? add_home(homes, stream, own) : FERRY_OK;
    for (; gpus != 0 && status == FERRY_OK; gpus &= gpus - 1) {
        cuda_context primary = gpu_at((unsigned)__builtin_ctzll(gpus))->context;
        if (primary != own)
            status = add_home(homes, stream, primary);
    }
    return status;
}

struct watch {
    atomic_size_t awaited; /* The streams, and stream_after() itself. */
    void (*done)(void *argument);
    void *argument;
};

static void watch_step(void *argument)
{
    struct watch *watch = argument;
    if (--watch->awaited > 0)
        return;
    if (watch->done != NULL)
        watch->done(watch->argument);
    free(watch);
}

int stream_after(void *stream, uint64_t gpus, void (*done)(void *argument), void *argument)
{
    struct homes homes;
    int status = find_homes(stream, gpus, &homes);
    if (status != FERRY_OK)
        return status;
    struct watch *watch = malloc(sizeof(*watch));
    if (watch == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    *watch = (struct watch){1, done, argument};
    for (size_t i = 0; i < homes.count && status == FERRY_OK; i++) {
        watch->awaited++;
        struct visit visit = context_enter(homes.list[i].context);
        cuda_result result = cuda.LaunchHostFunc(stream, watch_step, watch);
        context_leave(visit);
        if ((status = gpu_check(homes.list[i].gpu, result, "watch a stream")) != FERRY_OK) {
            watch->awaited--;
            watch->done = NULL;
        }
    }
    watch_step(watch);
    return status; // NOLINT(clang-analyzer-unix.Malloc): the last step frees it.
}

/* Never freed, since a stream may read a word long after its release. */
static int add_spares(const struct home *home)
{
    struct gpu_hold *holds = calloc(SLAB_HOLDS, sizeof(*holds));
    if (holds == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    void *words = NULL;
    struct visit visit = context_enter(home->context);
    cuda_result result = cuda.MemHostAlloc(&words, SLAB_HOLDS * sizeof(atomic_uint),
                                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    context_leave(visit);
    if (result != CUDA_SUCCESS) {
        free(holds);
        return gpu_check(home->gpu, result, "allocate the words that streams wait on");
    }
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < SLAB_HOLDS; i++) {
        holds[i].word = (atomic_uint *)words + i;
        atomic_init(holds[i].word, 0);
        list_append(&spare, &holds[i].link);
    }
    pthread_mutex_unlock(&lock);
    return FERRY_OK;
}

/* Gives NULL if there is none. */
static int take_spare(uint64_t deadline, struct gpu_hold **out)
{
    struct timespec until = clock_timespec(deadline);
    pthread_mutex_lock(&lock);
    while (unmapping > 0 && pthread_cond_timedwait(&none_unmapping, &lock, &until) != ETIMEDOUT)
        continue;
    bool is_late = unmapping > 0;
    *out = is_late ? NULL : list_pop(&spare, struct gpu_hold, link);
    held += *out != NULL;
    pthread_mutex_unlock(&lock);
    if (is_late)
        return cuda_fail(FERRY_E_TIMEOUT,
                         "no stream can be blocked while the driver unmaps a peer's memory, and "
                         "that has waited for this process's kernels until the batch's deadline; "
                         "submit it again when they have finished");
    return FERRY_OK;
}

int stream_hold(void *stream, uint64_t gpus, uint64_t deadline, struct gpu_hold **out)
{
    struct homes homes;
    int status = find_homes(stream, gpus, &homes);
    /* Preparing later would wait for this very stream. */
    for (size_t i = 0; i < homes.count && status == FERRY_OK; i++)
        status = gpu_prepare(&homes.list[i].gpu->gpu);
    struct gpu_hold *hold = NULL;
    while (status == FERRY_OK && (status = take_spare(deadline, &hold)) == FERRY_OK && hold == NULL)
        status = add_spares(&homes.list[0]);
    if (hold == NULL)
        return status;
    for (size_t i = 0; i < homes.count && status == FERRY_OK; i++) {
        struct visit visit = context_enter(homes.list[i].context);
        cuda_result result = cuda.StreamWaitValue32(stream, (uintptr_t)hold->word, *hold->word + 1,
                                                    CU_STREAM_WAIT_VALUE_GEQ);
        context_leave(visit);
        status = gpu_check(homes.list[i].gpu, result, "make a stream wait");
    }
    if (status == FERRY_OK)
        *out = hold;
    else
        stream_release(hold);
    return status;
}

void stream_release(struct gpu_hold *hold)
{
    ++*hold->word;
    pthread_mutex_lock(&lock);
    list_append(&spare, &hold->link);
    if (--held == 0)
        pthread_cond_broadcast(&none_held);
    pthread_mutex_unlock(&lock);
}

bool streams_are_held(void)
{
    return held > 0;
}

void holds_forbid(void)
{
    pthread_mutex_lock(&lock);
    while (held > 0)
        pthread_cond_wait(&none_held, &lock);
    unmapping++;
    pthread_mutex_unlock(&lock);
}

void holds_allow(void)
{
    pthread_mutex_lock(&lock);
    if (--unmapping == 0)
        pthread_cond_broadcast(&none_unmapping);
    pthread_mutex_unlock(&lock);
}

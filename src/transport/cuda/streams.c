#include "transport/cuda/streams.h"

#include <stdlib.h>

enum { SLAB_HOLDS = 1024 };

/* The stream waits until the word reaches the next count. The word only grows, so the hold can be
 * used again at once, even if the stream has not got as far as its wait. */
struct gpu_hold {
    struct list link;
    atomic_uint *word; /* Pinned, and at the same address for every GPU. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t none_held = PTHREAD_COND_INITIALIZER;
static struct list spare = {&spare, &spare};
static atomic_size_t held; /* Changed under the lock. */

/* Enters the stream's context. */
static int stream_enter(cuda_stream stream, struct cuda_gpu **gpu, struct visit *visit)
{
    cuda_context context = NULL;
    cuda_result result = cuda.StreamGetCtx(stream, &context);
    if (result != CUDA_SUCCESS)
        return cuda_fail(FERRY_E_INVALID,
                         "stream %p has no context: %s; the default stream needs a current one, "
                         "as after cudaSetDevice on this thread",
                         (void *)stream, cuda_result_name(result));
    int device = 0;
    unsigned capture = CU_STREAM_CAPTURE_STATUS_NONE;
    *visit = context_enter(context);
    result = cuda.CtxGetDevice(&device);
    if (result == CUDA_SUCCESS)
        result = cuda.StreamIsCapturing(stream, &capture);
    if (result == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE &&
        (*gpu = gpu_at((unsigned)device)) != NULL)
        return FERRY_OK;
    context_leave(*visit);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return cuda_fail(FERRY_E_INVALID,
                         "stream %p is being captured, and a graph cannot replay a batch; submit "
                         "it outside the capture",
                         (void *)stream);
    return cuda_fail(FERRY_E_DEVICE, "stream %p cannot be used: %s", (void *)stream,
                     cuda_result_name(result));
}

int stream_after(void *stream, void (*done)(void *argument), void *argument)
{
    struct cuda_gpu *gpu = NULL;
    struct visit visit;
    int status = stream_enter(stream, &gpu, &visit);
    if (status != FERRY_OK)
        return status;
    status = gpu_check(gpu, cuda.LaunchHostFunc(stream, done, argument), "watch a stream");
    context_leave(visit);
    return status;
}

/* Never freed, since a stream may read a word long after its release. */
static int add_spares(const struct cuda_gpu *gpu)
{
    struct gpu_hold *holds = calloc(SLAB_HOLDS, sizeof(*holds));
    if (holds == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    void *words = NULL;
    cuda_result result = cuda.MemHostAlloc(&words, SLAB_HOLDS * sizeof(atomic_uint),
                                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
        free(holds);
        return gpu_check(gpu, result, "allocate the words that streams wait on");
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

static struct gpu_hold *take_spare(void)
{
    pthread_mutex_lock(&lock);
    struct gpu_hold *hold = list_pop(&spare, struct gpu_hold, link);
    held += hold != NULL;
    pthread_mutex_unlock(&lock);
    return hold;
}

int stream_hold(void *stream, struct gpu_hold **out)
{
    struct cuda_gpu *gpu = NULL;
    struct visit visit;
    int status = stream_enter(stream, &gpu, &visit);
    if (status != FERRY_OK)
        return status;
    /* Preparing later would wait for this very stream. */
    status = gpu_prepare(&gpu->gpu);
    struct gpu_hold *hold = NULL;
    while (status == FERRY_OK && (hold = take_spare()) == NULL)
        status = add_spares(gpu);
    if (hold != NULL) {
        cuda_result result = cuda.StreamWaitValue32(stream, (uintptr_t)hold->word, *hold->word + 1,
                                                    CU_STREAM_WAIT_VALUE_GEQ);
        status = gpu_check(gpu, result, "make a stream wait");
        if (status == FERRY_OK)
            *out = hold;
        else
            stream_release(hold);
    }
    context_leave(visit);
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
}

void holds_allow(void)
{
    pthread_mutex_unlock(&lock);
}

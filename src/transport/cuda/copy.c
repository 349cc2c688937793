#include "transport/cuda/copy.h"

#include <stdlib.h>

enum {
    /* Small enough that a few large pieces fill the GPU, and that the program's blocks never wait
     * long for one of ours. */
    TILE_BYTES = 32 << 10,
    TILE_THREADS = 256, /* As copy.ptx has it. */
    COPY_TILES = 4096,
    SLAB_COPIES = 64,
    /* One piece of this size goes by the copy engine, which takes nothing from the program. */
    COPY_ENGINE_BYTES = 64 << 10,
};

/* What one block of copy.ptx moves. */
struct tile {
    uint64_t to, from, length;
};

struct gpu_copy {
    struct list link;
    struct cuda_gpu *gpu;
    struct tile *tiles; /* Pinned. The kernel reads them in place, at the same address. */
    cuda_event event;

    uint32_t tile_count, piece_count;
    uint64_t bytes;
    bool running;
    cuda_result result; /* Once it is not. */
};

static void give_back(struct gpu_copy *copy)
{
    pthread_mutex_lock(&copy->gpu->lock);
    list_append(&copy->gpu->spare_copies, &copy->link);
    pthread_mutex_unlock(&copy->gpu->lock);
}

/* Never freed, since freeing pinned memory waits for every stream. */
int copies_grow(struct cuda_gpu *gpu)
{
    void *tiles = NULL;
    cuda_result result = cuda.MemHostAlloc(&tiles, sizeof(struct tile) * COPY_TILES * SLAB_COPIES,
                                           CU_MEMHOSTALLOC_DEVICEMAP);
    for (size_t i = 0; i < SLAB_COPIES && result == CUDA_SUCCESS; i++) {
        struct gpu_copy *copy = calloc(1, sizeof(*copy));
        if (copy == NULL)
            return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
        copy->gpu = gpu;
        copy->tiles = (struct tile *)tiles + i * COPY_TILES;
        result = cuda.EventCreate(&copy->event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
        if (result == CUDA_SUCCESS)
            give_back(copy);
        else
            free(copy);
    }
    return gpu_check(gpu, result, "allocate the descriptors of copies");
}

static struct gpu_copy *take_spare(struct cuda_gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    struct gpu_copy *copy = list_pop(&gpu->spare_copies, struct gpu_copy, link);
    pthread_mutex_unlock(&gpu->lock);
    return copy;
}

int copy_open(struct cuda_gpu *gpu, struct gpu_copy **out)
{
    struct gpu_copy *copy = NULL;
    while ((copy = take_spare(gpu)) == NULL) {
        struct visit visit = context_enter(gpu->context);
        int status = copies_grow(gpu);
        context_leave(visit);
        if (status != FERRY_OK)
            return status;
    }
    copy->tile_count = copy->piece_count = 0;
    copy->bytes = 0;
    copy->result = CUDA_SUCCESS;
    *out = copy;
    return FERRY_OK;
}

uint64_t copy_add(struct gpu_copy *copy, cuda_address to, cuda_address from, uint64_t length)
{
    uint64_t added = 0;
    while (added < length && copy->tile_count < COPY_TILES) {
        uint64_t step = length - added < TILE_BYTES ? length - added : TILE_BYTES;
        copy->tiles[copy->tile_count++] = (struct tile){to + added, from + added, step};
        added += step;
    }
    copy->piece_count += added > 0;
    copy->bytes += added;
    return added;
}

static cuda_result enqueue(struct gpu_copy *copy, cuda_stream stream)
{
    if (copy->piece_count == 1 && copy->bytes >= COPY_ENGINE_BYTES) {
        cuda_result result =
            cuda.MemcpyAsync(copy->tiles->to, copy->tiles->from, copy->bytes, stream);
        /* It refuses a piece that runs from one allocation into the next. */
        if (result != CUDA_ERROR_INVALID_VALUE)
            return result;
    }
    void *parameters[] = {&copy->tiles};
    return cuda.LaunchKernel(copy->gpu->kernel, copy->tile_count, 1, 1, TILE_THREADS, 1, 1, 0,
                             stream, parameters, NULL);
}

int copy_launch(struct gpu_copy *copy, enum direction direction)
{
    cuda_stream stream = copy->gpu->streams[direction];
    struct visit visit = context_enter(copy->gpu->context);
    cuda_result result = enqueue(copy, stream);
    if (result == CUDA_SUCCESS && (result = cuda.EventRecord(copy->event, stream)) != CUDA_SUCCESS)
        cuda.StreamSynchronize(stream);
    context_leave(visit);
    copy->running = result == CUDA_SUCCESS;
    return gpu_check(copy->gpu, result, "start a copy");
}

static void observe(struct gpu_copy *copy, cuda_result (*query)(cuda_event))
{
    if (!copy->running)
        return;
    struct visit visit = context_enter(copy->gpu->context);
    copy->result = query(copy->event);
    context_leave(visit);
    copy->running = copy->result == CUDA_ERROR_NOT_READY;
}

bool copy_is_over(struct gpu_copy *copy)
{
    observe(copy, cuda.EventQuery);
    return !copy->running;
}

int copy_finish(struct gpu_copy *copy)
{
    observe(copy, cuda.EventSynchronize);
    int status = gpu_check(copy->gpu, copy->result, "finish a copy");
    give_back(copy);
    return status;
}

void copy_discard(struct gpu_copy *copy)
{
    observe(copy, cuda.EventSynchronize);
    give_back(copy);
}

/* A kernel that touches what its context cannot reach would break the whole process. */
static int reach_ends(struct cuda_gpu *gpu, const void *piece, const void *pinned,
                      cuda_address *run)
{
    struct visit visit = context_enter(gpu->context);
    bool reached = context_reach((uintptr_t)piece) != 0;
    *run = context_reach((uintptr_t)pinned);
    context_leave(visit);
    if (reached && *run != 0)
        return FERRY_OK;
    return cuda_fail(FERRY_E_DEVICE,
                     "the primary context of %s cannot reach %p; the memory was freed, or is "
                     "another context's, or the GPU has failed",
                     gpu->gpu.name, reached ? pinned : piece);
}

int copy_start(const struct gpu *gpu, bool to_gpu, void *pinned, const struct iovec *pieces,
               uint32_t count, struct gpu_copy **out)
{
    struct gpu_copy *copy = NULL;
    cuda_address run = 0;
    int status = reach_ends(cuda_gpu_of(gpu), pieces[0].iov_base, pinned, &run);
    if (status != FERRY_OK || (status = copy_open(cuda_gpu_of(gpu), &copy)) != FERRY_OK)
        return status;
    for (uint32_t i = 0; i < count && status == FERRY_OK; i++) {
        cuda_address piece = (uintptr_t)pieces[i].iov_base;
        uint64_t length = pieces[i].iov_len;
        if (copy_add(copy, to_gpu ? piece : run, to_gpu ? run : piece, length) < length)
            status = cuda_fail(FERRY_E_LIMIT, "one copy for %s exceeds 64 MiB", gpu->name);
        run += length;
    }
    if (status == FERRY_OK)
        status = copy_launch(copy, to_gpu ? TO_GPU : FROM_GPU);
    if (status == FERRY_OK)
        *out = copy;
    else
        give_back(copy);
    return status;
}

#include "transport/cuda/exporter.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A peer pins host memory this much at a time, so that a large pool stalls no rail. */
    FILE_WINDOW_BYTES = 64 << 20,
    ANSWERS_PER_TURN = 16,
};

#define refuse(share, ...)                                                                         \
    ((share)->kind = SHARE_REFUSED,                                                                \
     (void)snprintf((share)->reason, sizeof((share)->reason), __VA_ARGS__))

static void share_file(const struct cuda_chunk *chunk, uint64_t address, struct share *share,
                       int *fd)
{
    struct stat file;
    if (fstat(chunk->fd, &file) != 0 || (*fd = fcntl(chunk->fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        refuse(share, "its file cannot be shared: %m");
        return;
    }
    /* A block is a page, which may be huge. */
    uint64_t window =
        file.st_blksize > FILE_WINDOW_BYTES ? (uint64_t)file.st_blksize : FILE_WINDOW_BYTES;
    uint64_t offset = chunk->fd_offset + (address - chunk->start);
    share->kind = SHARE_FILE;
    share->file_offset = offset - offset % window;
    share->base = address - offset % window;
    share->size = (uint64_t)file.st_size - share->file_offset;
    if (share->size > window)
        share->size = window;
}

static cuda_result export_virtual(cuda_address base, int *fd)
{
    cuda_allocation allocation = 0;
    cuda_result result = cuda.MemRetainAllocationHandle(&allocation, (void *)(uintptr_t)base);
    if (result != CUDA_SUCCESS)
        return result;
    result = cuda.MemExportToShareableHandle(fd, allocation,
                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    cuda.MemRelease(allocation);
    return result;
}

static void share_gpu_memory(const struct cuda_chunk *chunk, uint64_t address, bool with_itself,
                             struct share *share, int *fd)
{
    cuda_address base = 0;
    size_t size = 0;
    struct visit visit = context_enter(chunk->gpu->context);
    share->kind = !memory_at(address).has_ipc_handle ? SHARE_VIRTUAL
                  : with_itself                      ? SHARE_POINTER
                                                     : SHARE_IPC_HANDLE;
    cuda_result result = cuda.MemGetAddressRange(&base, &size, address);
    if (result == CUDA_SUCCESS && share->kind == SHARE_VIRTUAL)
        result = export_virtual(base, fd);
    else if (result == CUDA_SUCCESS && share->kind == SHARE_IPC_HANDLE)
        result = cuda.IpcGetMemHandle(&share->handle, base);
    context_leave(visit);
    share->base = base;
    share->size = size;
    share->ordinal = with_itself ? chunk->gpu->gpu.ordinal : 0;
    if (result != CUDA_SUCCESS)
        refuse(share,
               "%s cannot export it: %s; use cudaMalloc, or cuMemCreate with "
               "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR",
               chunk->gpu->gpu.name, cuda_result_name(result));
}

/* Describes what holds @p address. The caller closes @p fd unless it is still -1. */
static void share_part(const struct cuda_chunk *chunk, uint64_t address, bool with_itself,
                       struct share *share, int *fd)
{
    if (chunk->fd >= 0)
        share_file(chunk, address, share, fd);
    else
        share_gpu_memory(chunk, address, with_itself, share, fd);
    share->start = share->base > chunk->start ? share->base : chunk->start;
    share->end = share->base + share->size < chunk->end ? share->base + share->size : chunk->end;
}

/* Host memory is held only if a GPU can copy into it and a peer can map it. */
static struct cuda_gpu *gpu_that_pinned(const struct chunk *chunk)
{
    if (chunk->fd < 0)
        return NULL;
    struct memory memory = memory_at((uintptr_t)chunk->base);
    unsigned flags = 0;
    int active = 0;
    if (memory.pinned && memory.start <= (uintptr_t)chunk->base &&
        memory.end >= (uintptr_t)chunk->base + chunk->length)
        cuda.DevicePrimaryCtxGetState(memory.gpu->device, &flags, &active);
    return active != 0 ? memory.gpu : NULL;
}

static int check_usable(struct cuda_chunk *self)
{
    int status = gpu_prepare(&self->gpu->gpu);
    if (status != FERRY_OK)
        return self->fd < 0 ? status : FERRY_E_NO_TRANSPORT;
    struct visit visit = context_enter(self->gpu->context);
    self->reached = context_reach(self->start);
    context_leave(visit);
    if (self->reached == 0)
        return cuda_fail(FERRY_E_NO_TRANSPORT, "the primary context of %s cannot reach it",
                         self->gpu->gpu.name);
    struct share share = {0};
    int fd = -1;
    share_part(self, self->start, false, &share, &fd);
    if (fd >= 0)
        close(fd);
    return share.kind == SHARE_REFUSED ? cuda_fail(FERRY_E_NO_TRANSPORT, "%s", share.reason)
                                       : FERRY_OK;
}

int exporter_register(struct device *device, const struct chunk *chunk, void **handle, uint8_t *key)
{
    struct cuda_chunk made = {
        .start = (uintptr_t)chunk->base,
        .end = (uintptr_t)chunk->base + chunk->length,
        .gpu = chunk->gpu != NULL ? cuda_gpu_of(chunk->gpu) : gpu_that_pinned(chunk),
        .fd = chunk->gpu != NULL ? -1 : chunk->fd,
        .fd_offset = chunk->fd_offset,
    };
    if (made.gpu == NULL)
        return cuda_fail(FERRY_E_NO_TRANSPORT,
                         "a GPU copies host memory directly only if it is "
                         "from ferry_alloc, and pinned before it is registered");
    int status = check_usable(&made);
    if (status != FERRY_OK)
        return status;
    if (getrandom(made.ticket, TICKET_BYTES, 0) != TICKET_BYTES)
        return cuda_fail(FERRY_E_SYSTEM, "cannot get random bytes: %m");
    struct cuda_chunk *self = malloc(sizeof(*self));
    if (self == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    *self = made;
    struct exporter *exporter = exporter_of(device);
    pthread_mutex_lock(&exporter->lock);
    list_append(&exporter->chunks, &self->link);
    pthread_mutex_unlock(&exporter->lock);
    memcpy(key, self->ticket, TICKET_BYTES);
    *handle = self;
    return FERRY_OK;
}

void exporter_deregister(struct device *device, void *handle)
{
    struct cuda_chunk *chunk = handle;
    pthread_mutex_lock(&exporter_of(device)->lock);
    list_remove(&chunk->link);
    pthread_mutex_unlock(&exporter_of(device)->lock);
    free(chunk);
}

static void look_up(struct exporter *self, const struct share_request *request,
                    struct envelope *envelope, struct share *share)
{
    /* A mapping gives more than a key does: all of an allocation, and for writing too. */
    if (envelope->sender.uid != getuid()) {
        refuse(share, "it belongs to another user");
        return;
    }
    /* The kernel translates the id, so it is ours only if the sender is this process. */
    bool with_itself = envelope->sender.pid == getpid();
    pthread_mutex_lock(&self->lock);
    list_each (chunk, &self->chunks, struct cuda_chunk, link)
        if (request->address >= chunk->start && request->address < chunk->end &&
            memcmp(chunk->ticket, request->ticket, TICKET_BYTES) == 0)
            share_part(chunk, request->address, with_itself, share, &envelope->fd);
    pthread_mutex_unlock(&self->lock);
}

uint64_t exporter_tend(struct device *device)
{
    for (int turn = 0; turn < ANSWERS_PER_TURN; turn++) {
        struct share_request request;
        struct envelope envelope;
        if (!share_receive(device->tend_fd, &request, sizeof(request), &envelope))
            break;
        if (envelope.fd >= 0) {
            close(envelope.fd);
            continue;
        }
        struct share share = {.kind = SHARE_WITHDRAWN};
        look_up(exporter_of(device), &request, &envelope, &share);
        /* If the answer is lost, the asker's rail stalls and is replaced. */
        share_send(device->tend_fd, &share, sizeof(share), &envelope);
        if (envelope.fd >= 0)
            close(envelope.fd);
    }
    return NEVER;
}

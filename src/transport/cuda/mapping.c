#include "transport/cuda/mapping.h"

#include <sys/mman.h>

#include "transport/cuda/streams.h"

static cuda_result open_pointer(struct mapping *self, const struct share *share)
{
    const struct cuda_gpu *owner = gpu_at(share->ordinal);
    if (owner == NULL || !owner->prepared)
        return CUDA_ERROR_INVALID_VALUE;
    cuda_result result =
        owner == self->gpu ? CUDA_SUCCESS : cuda.CtxEnablePeerAccess(owner->context, 0);
    self->base = share->base;
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result;
}

static cuda_result map_allocation(struct mapping *self, cuda_allocation allocation)
{
    cuda_result result = cuda.MemAddressReserve(&self->base, self->size, 0, 0, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = cuda.MemMap(self->base, self->size, 0, allocation, 0);
    if (result != CUDA_SUCCESS) {
        cuda.MemAddressFree(self->base, self->size);
        self->base = 0;
        return result;
    }
    struct cuda_access access = {{CU_MEM_LOCATION_TYPE_DEVICE, (int)self->gpu->gpu.ordinal},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuda.MemSetAccess(self->base, self->size, &access, 1);
}

static cuda_result open_virtual(struct mapping *self, int fd)
{
    cuda_allocation allocation = 0;
    cuda_result result = cuda.MemImportFromShareableHandle(
        &allocation, (void *)(intptr_t)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result != CUDA_SUCCESS)
        return result;
    result = map_allocation(self, allocation);
    cuda.MemRelease(allocation); /* The mapping keeps the memory. */
    return result;
}

/* Writable, since not every GPU can pin memory that is not. It is only ever read. */
static cuda_result open_file(struct mapping *self, const struct share *share, int fd)
{
    void *host =
        mmap(NULL, self->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)share->file_offset);
    if (host == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    cuda_result result = cuda.MemHostRegister(host, self->size, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) {
        munmap(host, self->size);
        return result;
    }
    self->host_base = host;
    self->base = context_reach((uintptr_t)host);
    return self->base == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

cuda_result mapping_open(struct mapping *mapping, const struct share *share, int fd)
{
    mapping->kind = share->kind;
    mapping->start = share->start;
    mapping->end = share->end;
    mapping->size = share->size;
    mapping->base = 0;
    mapping->host_base = NULL;
    cuda_result result = CUDA_ERROR_INVALID_VALUE;
    struct visit visit = context_enter(mapping->gpu->context);
    if (share->kind == SHARE_POINTER)
        result = open_pointer(mapping, share);
    else if (share->kind == SHARE_IPC_HANDLE)
        result = cuda.IpcOpenMemHandle(&mapping->base, share->handle,
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    else if (share->kind == SHARE_VIRTUAL)
        result = open_virtual(mapping, fd);
    else if (share->kind == SHARE_FILE)
        result = open_file(mapping, share, fd);
    context_leave(visit);
    mapping->reached = mapping->base + (share->start - share->base);
    return result;
}

void mapping_close(const struct mapping *mapping)
{
    if (mapping->kind == SHARE_POINTER || (mapping->base == 0 && mapping->host_base == NULL))
        return;
    struct visit visit = context_enter(mapping->gpu->context);
    holds_forbid();
    if (mapping->kind == SHARE_IPC_HANDLE) {
        cuda.IpcCloseMemHandle(mapping->base);
    } else if (mapping->kind == SHARE_VIRTUAL) {
        cuda.MemUnmap(mapping->base, mapping->size);
        cuda.MemAddressFree(mapping->base, mapping->size);
    } else {
        cuda.MemHostUnregister(mapping->host_base);
        munmap(mapping->host_base, mapping->size);
    }
    holds_allow();
    context_leave(visit);
}

/* Legacy IPC between processes, and dma-bufs for NICs. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model.h"

struct ipc_handle {
    uint64_t identity;
    int pid, fd;
};

static void importer_replace(struct backing_header *header, int from, int to)
{
    for (size_t i = 0; i < MOST_IMPORTERS; i++) {
        int expected = from;
        if (atomic_compare_exchange_strong(&header->importers[i], &expected, to))
            return;
    }
}

/* One that is dead or stopped cannot be asked to close anything. */
static bool answers(int pid)
{
    char text[512];
    snprintf(text, sizeof(text), "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end != NULL && strchr("RSD", name_end[2]) != NULL;
}

void importers_check(const struct mapping *mapping)
{
    for (size_t i = 0; i < MOST_IMPORTERS; i++) {
        int pid = mapping->backing->header->importers[i];
        if (pid != 0 && answers(pid))
            misuse("%#" PRIx64 " was freed while process %d still maps it", mapping->base, pid);
    }
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    ENTER(NEEDS_CONTEXT);
    const struct mapping *mapping = mapping_at(dptr);
    REFUSE_UNLESS(mapping != NULL && mapping->kind == ALLOCATED, INVALID_VALUE);
    if (mapping->base != dptr)
        misuse("an IPC handle was asked for %#llx, which is not an allocation's base", dptr);
    struct ipc_handle handle = {mapping->backing->header->identity, getpid(), mapping->backing->fd};
    /* At the far end, so that a handle that was cut short is of no use. */
    memset(pHandle, 0x5a, sizeof(*pHandle));
    memcpy(pHandle->reserved + sizeof(*pHandle) - sizeof(handle), &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

static CUresult open_backing(const struct ipc_handle *handle, struct backing **out)
{
    char path[64], target[64] = "";
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->fd);
    REFUSE_UNLESS(readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "fake-cuda"),
                  INVALID_HANDLE);
    struct backing *backing = backing_open(open(path, O_RDWR | O_CLOEXEC));
    REFUSE_UNLESS(backing != NULL, INVALID_HANDLE);
    CUresult result = CUDA_SUCCESS;
    if (backing->header->identity != handle->identity)
        result = CUDA_ERROR_INVALID_HANDLE;
    else if (!gpus_connected(backing->header->physical, current_context()->physical))
        result = CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (result == CUDA_SUCCESS)
        *out = backing;
    else
        backing_settle(backing);
    return result;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(Flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    REFUSE_UNLESS(!lacks("ipc"), NOT_SUPPORTED);
    struct ipc_handle wanted;
    memcpy(&wanted, handle.reserved + sizeof(handle) - sizeof(wanted), sizeof(wanted));
    struct mapping *mapping = backing_opened(wanted.identity, current_context());
    if (mapping == NULL) {
        struct backing *backing = NULL;
        CUresult result = open_backing(&wanted, &backing);
        if (result != CUDA_SUCCESS)
            return result;
        mapping = backing_map(backing, OPENED, current_context());
        REFUSE_UNLESS(mapping != NULL, OUT_OF_MEMORY);
        importer_replace(backing->header, 0, getpid());
    }
    /* A process cannot open its own. */
    REFUSE_UNLESS(mapping->kind == OPENED, INVALID_CONTEXT);
    mapping->opens++;
    *pdptr = mapping->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    ENTER(NEEDS_INIT);
    struct mapping *mapping = mapping_at(dptr);
    REFUSE_UNLESS(current_context() != NULL, INVALID_CONTEXT);
    if (mapping == NULL || mapping->kind != OPENED || mapping->base != dptr)
        misuse("%#llx was closed, and is not an open IPC mapping", dptr);
    if (--mapping->opens == 0) {
        importer_replace(mapping->backing->header, getpid(), 0);
        backing_unmap(mapping);
    }
    return CUDA_SUCCESS;
}

/* The pages must be those of one allocation, or be mapped throughout on one GPU. */
static bool is_exportable(uint64_t address, uint64_t length)
{
    const struct mapping *first = mapping_within(address, PAGE);
    if (!is_rdma_capable(first))
        return false;
    if (first->kind != VIRTUAL)
        return address + length <= round_up(first->base + first->length, PAGE);
    if (!is_virtual_run(address, length, false))
        return false;
    for (uint64_t at = first->base; at < address + length; at += mapping_at(at)->length)
        if (!is_rdma_capable(mapping_at(at)) ||
            mapping_at(at)->backing->header->physical != first->backing->header->physical)
            return false;
    return true;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr dptr, size_t size,
                                       CUmemRangeHandleType handleType, unsigned long long flags)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(!lacks("dmabuf") && flags == 0, NOT_SUPPORTED);
    REFUSE_UNLESS(handleType == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && size > 0 &&
                      dptr % PAGE == 0 && size % PAGE == 0 && is_exportable(dptr, size),
                  INVALID_VALUE);
    int fd = memfd_create("fake-dmabuf", MFD_CLOEXEC);
    REFUSE_UNLESS(fd >= 0, OUT_OF_MEMORY);
    struct fake_cuda_dmabuf range = {dptr, size};
    if (write(fd, &range, sizeof(range)) != sizeof(range))
        abort();
    *(int *)handle = fd;
    return CUDA_SUCCESS;
}

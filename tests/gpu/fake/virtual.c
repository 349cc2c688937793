/* The virtual-memory API, with handles that are shared as descriptors. */
#include <fcntl.h>
#include <unistd.h>

#include "model.h"

static struct backing *held(CUmemGenericAllocationHandle handle)
{
    struct backing *backing = backing_by_handle(handle);
    if (backing == NULL)
        misuse("allocation handle %#llx does not exist, or was released", handle);
    return backing;
}

static CUresult hand_out(struct backing *backing, CUmemGenericAllocationHandle *handle)
{
    backing->handles++;
    model.counts.handles++;
    *handle = (uintptr_t)backing;
    return CUDA_SUCCESS;
}

bool is_virtual_run(uint64_t base, uint64_t length, bool whole_mappings)
{
    uint64_t at = base;
    while (at < base + length) {
        const struct mapping *mapping = mapping_at(at);
        if (mapping == NULL || mapping->kind != VIRTUAL || (whole_mappings && mapping->base != at))
            return false;
        at = mapping->base + mapping->length;
    }
    return length > 0 && (!whole_mappings || at == base + length);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(gpu_by_ordinal(prop->location.id) != NULL, INVALID_DEVICE);
    *granularity = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    CUcontext gpu = gpu_by_ordinal(prop->location.id);
    REFUSE_UNLESS(gpu != NULL, INVALID_DEVICE);
    REFUSE_UNLESS(size > 0 && size % GRANULE == 0 && flags == 0 &&
                      prop->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                      prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
                  INVALID_VALUE);
    REFUSE_UNLESS(prop->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                  NOT_SUPPORTED);
    struct backing *backing = backing_create(size, gpu->physical);
    REFUSE_UNLESS(backing != NULL, OUT_OF_MEMORY);
    backing->header->properties = *prop;
    return hand_out(backing, handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    struct backing *backing = held(handle);
    backing->handles--;
    model.counts.handles--;
    backing_settle(backing);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(is_virtual_run((uintptr_t)addr, 1, false), INVALID_VALUE);
    return hand_out(mapping_at((uintptr_t)addr)->backing, handle);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *prop,
                                                CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    const struct backing_header *header = held(handle)->header;
    CUcontext gpu = gpu_by_physical(header->physical);
    *prop = header->properties;
    prop->location.id = gpu != NULL ? gpu->ordinal : CU_DEVICE_INVALID;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    const struct backing *backing = held(handle);
    REFUSE_UNLESS(flags == 0 && handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                      (backing->header->properties.requestedHandleTypes & handleType),
                  INVALID_VALUE);
    int fd = fcntl(backing->fd, F_DUPFD_CLOEXEC, 0);
    REFUSE_UNLESS(fd >= 0, OUT_OF_MEMORY);
    *(int *)shareableHandle = fd;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(shHandleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !lacks("ipc"),
                  NOT_SUPPORTED);
    struct backing *backing = backing_open(fcntl((int)(intptr_t)osHandle, F_DUPFD_CLOEXEC, 0));
    REFUSE_UNLESS(backing != NULL, INVALID_VALUE);
    return hand_out(backing, handle);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(size > 0 && size % GRANULE == 0 && addr % PAGE == 0 && flags == 0 &&
                      (alignment & (alignment - 1)) == 0,
                  INVALID_VALUE);
    uint64_t base = addresses_reserve(size, alignment > GRANULE ? alignment : GRANULE);
    REFUSE_UNLESS(base != 0, OUT_OF_MEMORY);
    *ptr = base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    ENTER(NEEDS_INIT);
    uint64_t base = 0, length = 0;
    REFUSE_UNLESS(addresses_find(ptr, &base, &length) && base == ptr && length == size,
                  INVALID_VALUE);
    if (mapping_within(ptr, size) != NULL)
        misuse("the addresses at %#llx were freed while they were mapped", ptr);
    addresses_free(ptr);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    struct backing *backing = held(handle);
    uint64_t base = 0, length = 0;
    REFUSE_UNLESS(offset == 0 && size == backing->header->length, NOT_SUPPORTED);
    REFUSE_UNLESS(flags == 0 && ptr % GRANULE == 0 && addresses_find(ptr, &base, &length) &&
                      size <= base + length - ptr && mapping_within(ptr, size) == NULL,
                  INVALID_VALUE);
    backing_attach(backing, mapping_add(VIRTUAL, ptr, size, backing->bytes, NULL));
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(is_virtual_run(ptr, size, true), INVALID_VALUE);
    for (uint64_t at = ptr; at < ptr + size;) {
        struct mapping *mapping = mapping_at(at);
        at += mapping->length;
        backing_unmap(mapping);
    }
    return CUDA_SUCCESS;
}

static CUresult grant(struct mapping *mapping, const CUmemAccessDesc *access)
{
    CUcontext gpu = gpu_by_ordinal(access->location.id);
    REFUSE_UNLESS(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    REFUSE_UNLESS(gpu != NULL && gpus_connected(gpu->physical, mapping->backing->header->physical),
                  INVALID_DEVICE);
    unsigned bit = bit_of(gpu);
    mapping->readers &= ~bit;
    mapping->writers &= ~bit;
    mapping->readers |= access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? bit : 0;
    mapping->writers |= access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bit : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(count > 0 && is_virtual_run(ptr, size, true), INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    for (uint64_t at = ptr; at < ptr + size; at += mapping_at(at)->length)
        for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++)
            result = grant(mapping_at(at), &desc[i]);
    return result;
}

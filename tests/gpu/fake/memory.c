/* Allocation, pinning, and what a pointer is. */
#include <sys/mman.h>

#include "model.h"

enum { EVERY_GPU = (1 << MOST_GPUS) - 1 };

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(bytesize > 0, INVALID_VALUE);
    struct backing *backing = backing_create(bytesize, current_context()->physical);
    REFUSE_UNLESS(backing != NULL, OUT_OF_MEMORY);
    struct mapping *mapping = backing_map(backing, ALLOCATED, current_context());
    REFUSE_UNLESS(mapping != NULL, OUT_OF_MEMORY);
    *dptr = mapping->base;
    return CUDA_SUCCESS;
}

static CUresult allocate_on_host(enum mapping_kind kind, size_t length, void **out)
{
    REFUSE_UNLESS(length > 0, INVALID_VALUE);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REFUSE_UNLESS(memory != MAP_FAILED, OUT_OF_MEMORY);
    /* The driver does not clear it. */
    memset(memory, 0xa5, length);
    struct mapping *mapping =
        mapping_add(kind, (uintptr_t)memory, length, memory, current_context());
    mapping->readers = mapping->writers = EVERY_GPU;
    *out = memory;
    return CUDA_SUCCESS;
}

static CUresult free_on_host(enum mapping_kind kind, void *memory)
{
    struct mapping *mapping = mapping_at((uintptr_t)memory);
    REFUSE_UNLESS(mapping != NULL && mapping->kind == kind && mapping->bytes == memory,
                  INVALID_VALUE);
    uint64_t length = mapping->length;
    mapping_remove(mapping);
    munmap(memory, length);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    return allocate_on_host(MANAGED, bytesize, (void **)dptr);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    ENTER(NEEDS_CONTEXT);
    struct mapping *mapping = mapping_at(dptr);
    if (mapping == NULL || mapping->kind != ALLOCATED || mapping->base != dptr)
        return free_on_host(MANAGED, (void *)(uintptr_t)dptr);
    importers_check(mapping);
    backing_unmap(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    return allocate_on_host(HOST_ALLOCATED, bytesize, pp);
}

CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    return cuMemHostAlloc(pp, bytesize, 0);
}

CUresult cuMemFreeHost(void *p)
{
    ENTER(NEEDS_CONTEXT);
    return free_on_host(HOST_ALLOCATED, p);
}

/* Only the two ends are faulted in: doing it all would take most of the time of most tests. */
static bool could_pin(char *start, size_t length, bool read_only)
{
    int advice = read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
    char *first = start - (uintptr_t)start % PAGE;
    char *last = first + ((size_t)(start - first) + length - 1) / PAGE * PAGE;
    return msync(first, (size_t)(last - first) + PAGE, MS_ASYNC) == 0 &&
           madvise(first, PAGE, advice) == 0 && madvise(last, PAGE, advice) == 0;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    uint64_t base = (uintptr_t)p;
    bool read_only = Flags & CU_MEMHOSTREGISTER_READ_ONLY;
    REFUSE_UNLESS(bytesize > 0, INVALID_VALUE);
    struct mapping *mapping = mapping_within(base, bytesize);
    REFUSE_UNLESS(mapping == NULL || mapping->kind != HOST_REGISTERED,
                  HOST_MEMORY_ALREADY_REGISTERED);
    REFUSE_UNLESS(mapping == NULL, INVALID_VALUE);
    REFUSE_UNLESS(could_pin(p, bytesize, read_only), INVALID_VALUE);
    mapping = mapping_add(HOST_REGISTERED, base, bytesize, p, current_context());
    if (Flags & CU_MEMHOSTREGISTER_PORTABLE)
        mapping->readers = EVERY_GPU;
    mapping->writers = read_only ? 0 : mapping->readers;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    ENTER(NEEDS_CONTEXT);
    struct mapping *mapping = mapping_at((uintptr_t)p);
    REFUSE_UNLESS(mapping != NULL && mapping->kind == HOST_REGISTERED && mapping->bytes == p,
                  HOST_MEMORY_NOT_REGISTERED);
    mapping_remove(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    struct mapping *mapping = mapping_at((uintptr_t)p);
    REFUSE_UNLESS(Flags == 0 && mapping != NULL && !is_device_memory(mapping) &&
                      (mapping->readers & bit_of(current_context())),
                  INVALID_VALUE);
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    ENTER(NEEDS_CONTEXT);
    struct mapping *mapping = mapping_at(dptr);
    REFUSE_UNLESS(mapping != NULL, NOT_FOUND);
    if (pbase != NULL)
        *pbase = mapping->base;
    if (psize != NULL)
        *psize = mapping->length;
    return CUDA_SUCCESS;
}

static uint64_t ordinal_of(const struct mapping *mapping)
{
    CUcontext gpu =
        is_device_memory(mapping) ? gpu_by_physical(mapping->backing->header->physical) : NULL;
    gpu = gpu != NULL ? gpu : mapping->context;
    return gpu != NULL ? (uint64_t)gpu->ordinal : 0;
}

static uint64_t attribute_value(CUpointer_attribute attribute, const struct mapping *mapping,
                                uint64_t address)
{
    bool on_device = is_device_memory(mapping);
    uint64_t base = mapping->base, length = mapping->length;
    /* The range of virtual memory is its reservation, mapped or not. */
    if (mapping->kind == VIRTUAL)
        addresses_find(address, &base, &length);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (uintptr_t)mapping->context;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return on_device || mapping->kind == MANAGED ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return address;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return on_device ? 0 : address;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return mapping->id;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return mapping->kind == MANAGED;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return ordinal_of(mapping);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return mapping->kind == ALLOCATED;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return base;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return length;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return 1;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return on_device ? mapping->backing->header->properties.requestedHandleTypes : 0;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return is_rdma_capable(mapping);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return mapping->length;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return mapping->base;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return 0;
    default:
        misuse("the double does not know pointer attribute %d", attribute);
    }
}

static void attribute_store(void *data, CUpointer_attribute attribute, uint64_t value)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *(uint32_t *)data = (uint32_t)value;
        break;
    default:
        memcpy(data, &value, sizeof(value));
    }
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    ENTER(NEEDS_INIT);
    const struct mapping *mapping = mapping_at(ptr);
    REFUSE_UNLESS(mapping != NULL, INVALID_VALUE);
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
        REFUSE_UNLESS(current_context() != NULL, INVALID_CONTEXT);
        REFUSE_UNLESS(may_touch(current_context(), BY_KERNEL, false, mapping), INVALID_VALUE);
    }
    attribute_store(data, attribute, attribute_value(attribute, mapping, ptr));
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    ENTER(NEEDS_INIT);
    const struct mapping *mapping = mapping_at(ptr);
    for (unsigned i = 0; i < numAttributes; i++) {
        /* These are documented for the singular form alone. */
        REFUSE_UNLESS(attributes[i] != CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE &&
                          attributes[i] != CU_POINTER_ATTRIBUTE_MAPPING_SIZE &&
                          attributes[i] != CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                      INVALID_VALUE);
        attribute_store(data[i], attributes[i],
                        mapping != NULL ? attribute_value(attributes[i], mapping, ptr) : 0);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    ENTER(NEEDS_INIT);
    const struct mapping *mapping = mapping_at(ptr);
    REFUSE_UNLESS(mapping != NULL && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, INVALID_VALUE);
    REFUSE_UNLESS(mapping->kind != VIRTUAL, NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

#include "gpu.h"

#include "cleanup.h"
#include "memory.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/cuda/driver.h"

enum { MOST_GPUS = 16 };

#define expect_cuda(call) check_cuda(HERE, #call, call)

struct allocation {
    cuda_address base;
    uint64_t length;
    int ordinal;
    bool is_virtual;
    struct allocation *next;
};

static const char *const variables[] = {"FERRY_TEST_MY_GPU", "FERRY_TEST_THEIR_GPU"};
static bool is_peer;
static atomic_bool driver_is_used;
static cuda_context contexts[MOST_GPUS];
static cuda_stream streams[MOST_GPUS];
static struct allocation *allocations;

static void check_cuda(const char *file, int line, const char *call, cuda_result result)
{
    if (result != CUDA_SUCCESS)
        fail_at(file, line, "%s gave %s", call, cuda_result_name(result));
}

static int placement_get(size_t side)
{
    const char *text = getenv(variables[side]);
    return text != NULL ? (int)strtol(text, NULL, 10) : ON_HOST;
}

static void placement_set(const int ordinals[2])
{
    for (size_t side = 0; side < COUNT(variables); side++) {
        char text[16];
        snprintf(text, sizeof(text), "%d", ordinals[side]);
        require(setenv(variables[side], text, true) == 0);
    }
}

static void placement_restore(void *ordinals)
{
    placement_set(ordinals);
    free(ordinals);
}

void gpu_place(int mine, int theirs)
{
    int *before = malloc(2 * sizeof(*before));
    require(before != NULL);
    before[0] = placement_get(0);
    before[1] = placement_get(1);
    cleanup_add(CLEANUP_RESOURCES, placement_restore, before);
    placement_set((int[]){mine, theirs});
}

int gpu_placement(void)
{
    return placement_get(is_peer);
}

void gpu_become_peer(void)
{
    is_peer = true;
}

static void gpu_open(int ordinal)
{
    int count = 0;
    if (cuda_load() != NULL)
        skip_because(cuda_load());
    if (cuda.Init(0) != CUDA_SUCCESS || cuda.DeviceGetCount(&count) != CUDA_SUCCESS ||
        ordinal >= count)
        skip_because("this host has too few GPUs");
    driver_is_used = true;
    expect_cuda(cuda.DevicePrimaryCtxRetain(&contexts[ordinal], ordinal));
    expect_cuda(cuda.CtxPushCurrent(contexts[ordinal]));
    expect_cuda(cuda.StreamCreateWithPriority(&streams[ordinal], CU_STREAM_NON_BLOCKING, 0));
    gpu_leave();
}

void gpu_enter(int ordinal)
{
    require(ordinal >= 0 && ordinal < MOST_GPUS);
    if (contexts[ordinal] == NULL)
        gpu_open(ordinal);
    expect_cuda(cuda.CtxPushCurrent(contexts[ordinal]));
}

void gpu_leave(void)
{
    cuda_context context = NULL;
    expect_cuda(cuda.CtxPopCurrent(&context));
}

static void release(void *memory)
{
    struct allocation **link = &allocations;
    while ((*link)->base != address_of(memory))
        link = &(*link)->next;
    struct allocation allocation = **link;
    free(*link);
    *link = allocation.next;
    gpu_enter(allocation.ordinal);
    if (allocation.is_virtual) {
        expect_cuda(cuda.MemUnmap(allocation.base, allocation.length));
        expect_cuda(cuda.MemAddressFree(allocation.base, allocation.length));
    } else {
        expect_cuda(cuda.MemFree(allocation.base));
    }
    gpu_leave();
}

static void *keep(struct allocation allocation)
{
    struct allocation *kept = malloc(sizeof(*kept));
    require(kept != NULL);
    *kept = allocation;
    kept->next = allocations;
    allocations = kept;
    cleanup_add(CLEANUP_RESOURCES, release, pointer_to(allocation.base));
    return pointer_to(allocation.base);
}

void *gpu_allocate(int ordinal, uint64_t length)
{
    cuda_address base = 0;
    gpu_enter(ordinal);
    expect_cuda(cuda.MemAlloc(&base, length));
    gpu_leave();
    return keep((struct allocation){.base = base, .length = length, .ordinal = ordinal});
}

void *gpu_map(int ordinal, uint64_t length, bool shareable)
{
    struct cuda_properties properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .handle_types = shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
        .rdma_capable = 1,
    };
    struct cuda_access access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t granule = 0;
    cuda_address base = 0;
    gpu_enter(ordinal);
    expect_cuda(
        cuda.MemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    length += -length % granule;
    expect_cuda(cuda.MemAddressReserve(&base, length, 0, 0, 0));
    for (uint64_t offset = 0; offset < length; offset += granule) {
        cuda_allocation handle = 0;
        expect_cuda(cuda.MemCreate(&handle, granule, &properties, 0));
        expect_cuda(cuda.MemMap(base + offset, granule, 0, handle, 0));
        expect_cuda(cuda.MemRelease(handle));
    }
    expect_cuda(cuda.MemSetAccess(base, length, &access, 1));
    gpu_leave();
    return keep((struct allocation){base, length, ordinal, .is_virtual = true});
}

void gpu_free(void *memory)
{
    cleanup_forget(memory);
    release(memory);
}

static int ordinal_of(const void *memory)
{
    unsigned attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    int ordinal = 0;
    if (driver_is_used)
        cuda.PointerGetAttributes(2, attributes, (void *[]){&type, &ordinal}, address_of(memory));
    return type == CU_MEMORYTYPE_DEVICE ? ordinal : ON_HOST;
}

bool gpu_holds(const void *memory)
{
    return ordinal_of(memory) != ON_HOST;
}

void gpu_copy(void *to, const void *from, uint64_t length)
{
    int ordinal = ordinal_of(gpu_holds(to) ? to : from);
    gpu_enter(ordinal);
    expect_cuda(cuda.MemcpyAsync(address_of(to), address_of(from), length, streams[ordinal]));
    expect_cuda(cuda.StreamSynchronize(streams[ordinal]));
    gpu_leave();
}

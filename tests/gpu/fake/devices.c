/* Initialisation, GPUs, and their primary contexts. */
#include <stdio.h>

#include "model.h"

enum { MOST_PUSHED = 16 };

static _Thread_local CUcontext pushed[MOST_PUSHED];
static _Thread_local unsigned depth;

CUcontext current_context(void)
{
    return depth > 0 ? pushed[depth - 1] : NULL;
}

CUcontext gpu_by_ordinal(int ordinal)
{
    return ordinal >= 0 && ordinal < model.gpu_count ? &model.gpus[ordinal] : NULL;
}

CUcontext gpu_by_physical(int physical)
{
    for (int i = 0; i < model.gpu_count; i++)
        if (model.gpus[i].physical == physical)
            return &model.gpus[i];
    return NULL;
}

bool gpus_connected(int one_physical, int other_physical)
{
    return one_physical == other_physical || !lacks("peer");
}

static void find_gpus(void)
{
    const char *text = getenv("FAKE_CUDA_GPUS");
    long installed = text != NULL ? strtol(text, NULL, 10) : 2;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (text = visible != NULL ? visible : "0,1,2,3,4,5,6,7"; model.gpu_count < MOST_GPUS;) {
        char *end = NULL;
        long physical = strtol(text, &end, 10);
        if (end == text || physical < 0 || physical >= installed)
            break;
        CUcontext gpu = &model.gpus[model.gpu_count];
        *gpu = (struct CUctx_st){.ordinal = model.gpu_count++, .physical = (int)physical};
        gpu->legacy.context = gpu;
        text = end + (*end == ',');
    }
}

CUresult cuInit(unsigned Flags)
{
    ENTER(NEEDS_NOTHING);
    REFUSE_UNLESS(Flags == 0, INVALID_VALUE);
    if (!model.counts.initialised) {
        find_gpus();
        REFUSE_UNLESS(model.gpu_count > 0, NO_DEVICE);
        queue_start();
        model.counts.initialised = true;
    }
    return CUDA_SUCCESS;
}

#define ENTER_FOR_GPU(ordinal)                                                                     \
    ENTER(NEEDS_INIT);                                                                             \
    CUcontext gpu = gpu_by_ordinal(ordinal);                                                       \
    REFUSE_UNLESS(gpu != NULL, INVALID_DEVICE)

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    *count = model.gpu_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_FOR_GPU(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    snprintf(name, (size_t)len, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    *bytes = (size_t)16 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    memset(uuid, 0x50 + gpu->physical, sizeof(*uuid));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    /* In upper case, unlike the kernel's names. */
    snprintf(pciBusId, (size_t)len, "0000:%02X:00.0", 0x1a + 0x10 * gpu->physical);
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED:
        return 1;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 4;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        return !lacks("dmabuf");
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return !lacks("gpudirect");
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
        return lacks("flush") ? 0 : CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
        return lacks("ordering") ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE
                                 : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    default:
        misuse("the double does not know device attribute %d", attribute);
    }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    *pi = attribute_value(attrib);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
    ENTER_FOR_GPU(dev);
    REFUSE_UNLESS(gpu_by_ordinal(peerDev) != NULL, INVALID_DEVICE);
    *canAccessPeer = dev != peerDev && !lacks("peer");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    gpu->retained++;
    model.counts.contexts |= bit_of(gpu);
    *pctx = gpu;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    ENTER_FOR_GPU(dev);
    REFUSE_UNLESS(gpu->retained > 0, INVALID_CONTEXT);
    gpu->retained--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    ENTER_FOR_GPU(dev);
    *flags = 0;
    *active = gpu->retained > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(ctx != NULL, INVALID_CONTEXT);
    if (depth == MOST_PUSHED)
        misuse("contexts are pushed and not popped");
    pushed[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(depth > 0, INVALID_CONTEXT);
    if (pctx != NULL)
        *pctx = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    ENTER(NEEDS_INIT);
    depth -= depth > 0;
    if (ctx != NULL)
        pushed[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    ENTER(NEEDS_INIT);
    *pctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_CONTEXT);
    *device = current_context()->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    ENTER(NEEDS_CONTEXT);
    if (leastPriority != NULL)
        *leastPriority = 0;
    if (greatestPriority != NULL)
        *greatestPriority = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    queue_await_context(current_context());
    REFUSE_UNLESS(!current_context()->broken, ECC_UNCORRECTABLE);
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    CUcontext self = current_context();
    REFUSE_UNLESS(Flags == 0, INVALID_VALUE);
    REFUSE_UNLESS(peerContext != self && peerContext->retained > 0, INVALID_CONTEXT);
    REFUSE_UNLESS(!lacks("peer"), PEER_ACCESS_UNSUPPORTED);
    REFUSE_UNLESS(!(self->peers & bit_of(peerContext)), PEER_ACCESS_ALREADY_ENABLED);
    self->peers |= bit_of(peerContext);
    return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(!lacks("flush"), NOT_SUPPORTED);
    REFUSE_UNLESS(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, INVALID_VALUE);
    REFUSE_UNLESS(scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER ||
                      scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES,
                  INVALID_VALUE);
    return CUDA_SUCCESS;
}

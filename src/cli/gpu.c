#include "cli/gpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include <ferry/engine.h>

#include "base/clock.h"
#include "cli/fail.h"
#include "cli/report.h"
#include "transport/cuda/driver.h"

static uint64_t chosen;
static cuda_context context;

static bool has(int device, unsigned attribute)
{
    int value = 0;
    return cuda.DeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS && value != 0;
}

static void describe(struct gpu_info *gpu, unsigned ordinal)
{
    int device = 0;
    snprintf(gpu->name, sizeof(gpu->name), "cuda:%u", ordinal);
    if (cuda.DeviceGet(&device, (int)ordinal) != CUDA_SUCCESS)
        return;
    cuda.DeviceGetName(gpu->model, sizeof(gpu->model), device);
    cuda.DeviceGetPCIBusId(gpu->bus, sizeof(gpu->bus), device);
    gpu->dma_buf = has(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
    gpu->peer_memory = has(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) &&
                       access("/sys/module/nvidia_peermem", F_OK) == 0;
}

void gpus_find(struct gpus *out)
{
    *out = (struct gpus){0};
    const char *missing = cuda_load();
    if (missing != NULL) {
        snprintf(out->absence, sizeof(out->absence), "%s", missing);
        return;
    }
    int count = 0;
    cuda.DriverGetVersion(&out->driver);
    cuda_result result = cuda.Init(0);
    if (result == CUDA_SUCCESS)
        result = cuda.DeviceGetCount(&count);
    out->broken = result != CUDA_SUCCESS && result != CUDA_ERROR_NO_DEVICE &&
                  result != CUDA_ERROR_STUB_LIBRARY;
    if (out->broken)
        snprintf(out->absence, sizeof(out->absence),
                 "NVIDIA's driver does not start (%s); see what nvidia-smi says",
                 cuda_result_name(result));
    else if (result == CUDA_ERROR_STUB_LIBRARY)
        snprintf(out->absence, sizeof(out->absence),
                 "libcuda.so.1 is the toolkit's stub, and NVIDIA's driver is absent");
    else if (count == 0)
        snprintf(out->absence, sizeof(out->absence),
                 "NVIDIA's driver is installed, but shows this process no GPU");
    for (; out->count < (unsigned)count && out->count < MOST_GPUS; out->count++)
        describe(&out->list[out->count], out->count);
}

struct figure gpus_driver_version(const struct gpus *gpus)
{
    struct figure version;
    snprintf(version.text, sizeof(version.text), "%d.%d", gpus->driver / 1000,
             gpus->driver % 1000 / 10);
    return version;
}

void gpu_choose(uint64_t ordinal)
{
    chosen = ordinal;
}

static int check(cuda_result result, const char *action, uint64_t length)
{
    if (result == CUDA_SUCCESS)
        return 0;
    return fail("cannot %s %s with cuda:%" PRIu64 ": %s", action, format_size(length).text, chosen,
                cuda_result_name(result));
}

static int enter_context(void)
{
    if (context != NULL)
        return 0;
    struct gpus gpus;
    gpus_find(&gpus);
    if (gpus.count == 0)
        return fail("there is no GPU: %s", gpus.absence);
    if (chosen >= gpus.count)
        return fail("there is no cuda:%" PRIu64 "; the last GPU is cuda:%u", chosen,
                    gpus.count - 1);
    int device = 0;
    cuda_result result = cuda.DeviceGet(&device, (int)chosen);
    if (result == CUDA_SUCCESS)
        result = cuda.DevicePrimaryCtxRetain(&context, device);
    if (result == CUDA_SUCCESS)
        result = cuda.CtxSetCurrent(context);
    if (result == CUDA_SUCCESS)
        return 0;
    return fail("cannot use cuda:%" PRIu64 ": %s", chosen, cuda_result_name(result));
}

/* From ferry_alloc(), since another process's GPU cannot map what cuMemHostAlloc() gives. */
static int allocate_pinned(uint64_t length, void **out)
{
    void *base = NULL;
    int code = fail_on(ferry_alloc(length, &base));
    if (code != 0)
        return code;
    unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    code = check(cuda.MemHostRegister(base, length, flags), "pin", length);
    if (code == 0)
        *out = base;
    else
        ferry_free(base);
    return code;
}

int gpu_allocate(uint64_t length, bool pinned_host, void **out)
{
    int code = enter_context();
    if (code != 0)
        return code;
    if (pinned_host)
        return allocate_pinned(length, out);
    cuda_address base = 0;
    code = check(cuda.MemAlloc(&base, length), "allocate", length);
    if (code == 0)
        *out = (void *)(uintptr_t)base;
    return code;
}

void gpu_free(void *memory, bool pinned_host)
{
    if (memory != NULL && pinned_host) {
        cuda.MemHostUnregister(memory);
        ferry_free(memory);
    } else if (memory != NULL) {
        cuda.MemFree((uintptr_t)memory);
    }
}

int gpu_copy(void *to, const void *from, uint64_t length)
{
    /* A copy to the GPU may return while it is still under way. */
    cuda_result result = cuda.Memcpy((uintptr_t)to, (uintptr_t)from, length);
    return check(result == CUDA_SUCCESS ? cuda.StreamSynchronize(NULL) : result, "copy", length);
}

int gpu_time_copy(uint64_t length, bool from_gpu, bool to_gpu, uint64_t duration_ns,
                  double *bytes_per_second)
{
    void *from = NULL;
    void *to = NULL;
    int code = gpu_allocate(length, !from_gpu, &from);
    if (code == 0)
        code = gpu_allocate(length, !to_gpu, &to);
    if (code == 0)
        code = gpu_copy(to, from, length);
    uint64_t copies = 0;
    uint64_t elapsed = 0;
    for (uint64_t start = clock_now(); code == 0 && elapsed <= duration_ns; copies++) {
        code = gpu_copy(to, from, length);
        elapsed = clock_now() - start;
    }
    if (code == 0)
        *bytes_per_second = (double)(copies * length) * SECOND / (double)elapsed;
    gpu_free(from, !from_gpu);
    gpu_free(to, !to_gpu);
    return code;
}

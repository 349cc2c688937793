/* Copies and fills by the copy engines. */
#include "model.h"

struct copy {
    struct operation operation;
    uint64_t to, from, length;
    unsigned char value; /* For a fill. */
};

static void run_copy(struct operation *operation)
{
    struct copy *self = (struct copy *)operation;
    gpu_move(operation->stream->context, BY_COPY_ENGINE, self->to, self->from, self->length);
}

static void run_fill(struct operation *operation)
{
    struct copy *self = (struct copy *)operation;
    for (uint64_t done = 0, piece = 0; done < self->length; done += piece) {
        piece = self->length - done;
        char *bytes =
            gpu_view(operation->stream->context, BY_KERNEL, true, self->to + done, &piece);
        memset(bytes, self->value, piece);
    }
}

/* One copy may not run from an allocation into its neighbour, or from pinned into pageable. */
static bool is_one_piece(uint64_t address, uint64_t length)
{
    const struct mapping *mapping = mapping_at(address);
    if (mapping == NULL)
        return mapping_within(address, length) == NULL;
    return length <= mapping->base + mapping->length - address ||
           is_virtual_run(address, length, false);
}

static void queue_copy(CUstream stream, struct copy wanted)
{
    struct copy *self = allocate(sizeof(*self));
    *self = wanted;
    self->operation.moves_bytes = true;
    queue_add(stream, &self->operation);
}

static CUresult copy(uint64_t to, uint64_t from, uint64_t length, CUstream stream, bool waits)
{
    CUresult result = stream_resolve(&stream);
    if (result != CUDA_SUCCESS || length == 0)
        return result;
    REFUSE_UNLESS(is_one_piece(to, length) && is_one_piece(from, length), INVALID_VALUE);
    if (mapping_at(to) == NULL || mapping_at(from) == NULL) {
        /* Pageable memory is copied during the call, which tests use to look at device memory. */
        stream_drain(stream);
        pthread_mutex_unlock(&model.lock);
        gpu_move(stream->context, BY_COPY_ENGINE, to, from, length);
        pthread_mutex_lock(&model.lock);
        return CUDA_SUCCESS;
    }
    /* Between device memory even the synchronous calls return early. */
    waits = waits && !(is_device_memory(mapping_at(to)) && is_device_memory(mapping_at(from)));
    queue_copy(stream, (struct copy){{.run = run_copy}, to, from, length, 0});
    if (waits)
        stream_drain(stream);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
    ENTER(NEEDS_CONTEXT);
    return copy(dst, src, ByteCount, NULL, true);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    return copy(dst, src, ByteCount, hStream, false);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    return cuMemcpy(dstDevice, (uintptr_t)srcHost, ByteCount);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    return cuMemcpy((uintptr_t)dstHost, srcDevice, ByteCount);
}

CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount)
{
    return cuMemcpy(dstDevice, srcDevice, ByteCount);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    return cuMemcpyAsync(dstDevice, (uintptr_t)srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return cuMemcpyAsync((uintptr_t)dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    return cuMemcpyAsync(dstDevice, srcDevice, ByteCount, hStream);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    ENTER(NEEDS_CONTEXT);
    CUresult result = stream_resolve(&hStream);
    if (result != CUDA_SUCCESS)
        return result;
    REFUSE_UNLESS(mapping_at(dstDevice) != NULL && is_one_piece(dstDevice, N), INVALID_VALUE);
    queue_copy(hStream, (struct copy){{.run = run_fill}, dstDevice, 0, N, uc});
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N)
{
    return cuMemsetD8Async(dstDevice, uc, N, NULL);
}

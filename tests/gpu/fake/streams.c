/* Streams, events, and the operations that order them. */
#include "model.h"

struct CUevent_st {
    CUcontext context;
    CUstream stream; /* NULL until it is recorded. */
    uint64_t count;
};

/* Destroyed ones stay, so that their use is noticed and their queued work can finish. */
static LIST_HEAD(, CUstream_st) streams;

static CUstream stream_new(bool blocking)
{
    CUstream stream = allocate(sizeof(*stream));
    *stream = (struct CUstream_st){.context = current_context(), .blocking = blocking};
    LIST_INSERT_HEAD(&streams, stream, link);
    return stream;
}

static CUresult resolve_special(CUstream *stream)
{
    static _Thread_local CUstream per_thread[MOST_GPUS];
    CUcontext context = current_context();
    REFUSE_UNLESS(context != NULL, INVALID_CONTEXT);
    if (*stream == CU_STREAM_PER_THREAD && per_thread[context->ordinal] == NULL)
        per_thread[context->ordinal] = stream_new(true);
    *stream = *stream == CU_STREAM_PER_THREAD ? per_thread[context->ordinal] : &context->legacy;
    return CUDA_SUCCESS;
}

static CUresult find(CUstream *stream)
{
    if (*stream == NULL || *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD)
        return resolve_special(stream);
    CUstream known = NULL;
    LIST_FOREACH (known, &streams, link)
        if (known == *stream && !known->destroyed)
            return CUDA_SUCCESS;
    misuse("stream %p does not exist", (void *)*stream);
}

static CUresult health(CUcontext context)
{
    return context->broken ? CUDA_ERROR_ECC_UNCORRECTABLE : CUDA_SUCCESS;
}

CUresult stream_resolve(CUstream *stream)
{
    CUresult result = find(stream);
    return result != CUDA_SUCCESS ? result : health((*stream)->context);
}

#define ENTER_FOR_STREAM(needs, stream)                                                            \
    ENTER(needs);                                                                                  \
    CUresult resolved = stream_resolve(&(stream));                                                 \
    if (resolved != CUDA_SUCCESS)                                                                  \
    return resolved

void stream_drain(CUstream stream)
{
    /* The legacy stream also waits for the blocking ones. */
    if (stream->blocking || stream == &stream->context->legacy)
        queue_add(stream, allocate(sizeof(struct operation)));
    queue_await(stream, stream->queued);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    *phStream = stream_new(flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    return cuStreamCreateWithPriority(phStream, Flags, 0);
}

CUresult cuStreamDestroy(CUstream hStream)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS((uintptr_t)hStream > (uintptr_t)CU_STREAM_PER_THREAD, INVALID_HANDLE);
    find(&hStream);
    hStream->destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    *pctx = hStream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
    ENTER(NEEDS_INIT);
    CUstreamCaptureMode before = current;
    current = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    REFUSE_UNLESS(hStream->finished == hStream->queued, NOT_READY);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    stream_drain(hStream);
    return health(hStream->context);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(Flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
    *phEvent = allocate(sizeof(**phEvent));
    (*phEvent)->context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(hEvent != NULL, INVALID_HANDLE);
    free(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    REFUSE_UNLESS(hEvent != NULL && hEvent->context == hStream->context, INVALID_HANDLE);
    queue_add(hStream, allocate(sizeof(struct operation)));
    hEvent->stream = hStream;
    hEvent->count = hStream->queued;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(hEvent != NULL, INVALID_HANDLE);
    REFUSE_UNLESS(hEvent->stream == NULL || hEvent->stream->finished >= hEvent->count, NOT_READY);
    return health(hEvent->context);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    ENTER(NEEDS_INIT);
    REFUSE_UNLESS(hEvent != NULL, INVALID_HANDLE);
    CUcontext context = hEvent->context;
    if (hEvent->stream != NULL)
        queue_await(hEvent->stream, hEvent->count);
    return health(context);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    ENTER_FOR_STREAM(NEEDS_INIT, hStream);
    REFUSE_UNLESS(hEvent != NULL, INVALID_HANDLE);
    REFUSE_UNLESS(Flags == 0, INVALID_VALUE);
    struct operation *wait = allocate(sizeof(*wait));
    *wait = (struct operation){.awaited = hEvent->stream, .awaited_count = hEvent->count};
    queue_add(hStream, wait);
    return CUDA_SUCCESS;
}

struct host_call {
    struct operation operation;
    CUhostFn function;
    void *argument;
};

static void run_host_call(struct operation *operation)
{
    struct host_call *self = (struct host_call *)operation;
    self->function(self->argument);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    ENTER_FOR_STREAM(NEEDS_CONTEXT, hStream);
    REFUSE_UNLESS(fn != NULL, INVALID_VALUE);
    struct host_call *self = allocate(sizeof(*self));
    *self = (struct host_call){{.run = run_host_call, .on_host = true}, fn, userData};
    queue_add(hStream, &self->operation);
    return CUDA_SUCCESS;
}

struct word_operation {
    struct operation operation;
    uint64_t address;
    uint32_t value;
    unsigned flags;
};

/* NULL unless the context can touch it. */
static uint32_t *word_at(CUcontext context, uint64_t address)
{
    struct mapping *mapping = mapping_at(address);
    if (address % 4 != 0 || mapping == NULL || mapping->kind == MANAGED ||
        !(mapping->readers & bit_of(context)))
        return NULL;
    return (uint32_t *)(mapping->bytes + (address - mapping->base));
}

static uint32_t *word_of(const struct word_operation *self)
{
    uint32_t *word = word_at(self->operation.stream->context, self->address);
    if (word == NULL)
        misuse("the word at %#" PRIx64 " went away while a stream needed it", self->address);
    return word;
}

static bool word_is_ready(const struct operation *operation)
{
    const struct word_operation *self = (const struct word_operation *)operation;
    uint32_t word = __atomic_load_n(word_of(self), __ATOMIC_ACQUIRE);
    switch (self->flags) {
    case CU_STREAM_WAIT_VALUE_EQ:
        return word == self->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return (word & self->value) != 0;
    default:
        return (int32_t)(word - self->value) >= 0;
    }
}

static void write_word(struct operation *operation)
{
    LOCK_MODEL();
    struct word_operation *self = (struct word_operation *)operation;
    __atomic_store_n(word_of(self), self->value, __ATOMIC_RELEASE);
}

static CUresult queue_word(CUstream stream, struct word_operation wanted)
{
    REFUSE_UNLESS(word_at(stream->context, wanted.address) != NULL, INVALID_VALUE);
    struct word_operation *self = allocate(sizeof(*self));
    *self = wanted;
    queue_add(stream, &self->operation);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    ENTER_FOR_STREAM(NEEDS_CONTEXT, stream);
    REFUSE_UNLESS(flags <= CU_STREAM_WAIT_VALUE_AND, NOT_SUPPORTED);
    return queue_word(stream,
                      (struct word_operation){{.is_ready = word_is_ready}, addr, value, flags});
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    ENTER_FOR_STREAM(NEEDS_CONTEXT, stream);
    return queue_word(stream, (struct word_operation){{.run = write_word}, addr, value, flags});
}

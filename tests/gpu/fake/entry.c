/* What every call goes through, and the tests' controls. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "model.h"

enum { MOST_FUNCTIONS = 160 };

struct model model = {.lock = PTHREAD_MUTEX_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER};
_Thread_local bool in_host_function;

static struct {
    const char *name;
    uint64_t calls;
} tallies[MOST_FUNCTIONS];

static char failing_prefix[64];
static CUresult failing_result;
static bool traces, forked;

static void lock_for_fork(void)
{
    pthread_mutex_lock(&model.lock);
}

static void unlock_in_parent(void)
{
    pthread_mutex_unlock(&model.lock);
}

static void unlock_in_child(void)
{
    forked = model.counts.initialised;
    pthread_mutex_unlock(&model.lock);
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *lacking = getenv("FAKE_CUDA_LACKS");
    snprintf(model.behaviour.lacks, sizeof(model.behaviour.lacks), "%s", lacking ? lacking : "");
    model.behaviour.interprets = getenv("FAKE_CUDA_INTERPRET") != NULL;
    traces = getenv("FAKE_CUDA_TRACE") != NULL;
    pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);
}

void misuse(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA misuse: %s\n", text);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL)
        abort();
    return memory;
}

uint64_t clock_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool lacks(const char *feature)
{
    return strstr(model.behaviour.lacks, feature) != NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void tally(const char *name)
{
    size_t i = 0;
    while (tallies[i].name != NULL && tallies[i].name != name)
        i++;
    tallies[i].name = name;
    tallies[i].calls++;
}

static CUresult admit(const char *name, enum needs needs)
{
    if (failing_prefix[0] != '\0' && starts_with(name, failing_prefix))
        return failing_result;
    if (needs == NEEDS_NOTHING)
        return forked && strcmp(name, "cuInit") == 0 ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
    REFUSE_UNLESS(model.counts.initialised && !forked, NOT_INITIALIZED);
    if (needs == NEEDS_CONTEXT) {
        CUcontext context = current_context();
        REFUSE_UNLESS(context != NULL, INVALID_CONTEXT);
        REFUSE_UNLESS(context->retained > 0, CONTEXT_IS_DESTROYED);
        REFUSE_UNLESS(!context->broken, ECC_UNCORRECTABLE);
    }
    return CUDA_SUCCESS;
}

struct call call_begin(const char *name, enum needs needs)
{
    if (in_host_function)
        misuse("%s was called from a stream's host function", name);
    pthread_mutex_lock(&model.lock);
    tally(name);
    CUresult refusal = admit(name, needs);
    if (traces)
        fprintf(stderr, "[%d:%d] %s%s\n", getpid(), gettid(), name, refusal ? " refused" : "");
    return (struct call){true, refusal};
}

void call_end(const struct call *call)
{
    if (call->locked)
        pthread_mutex_unlock(&model.lock);
}

#define NAMED(result)                                                                              \
    case result:                                                                                   \
        return #result

static const char *name_of(CUresult result)
{
    switch (result) {
        NAMED(CUDA_SUCCESS);
        NAMED(CUDA_ERROR_INVALID_VALUE);
        NAMED(CUDA_ERROR_OUT_OF_MEMORY);
        NAMED(CUDA_ERROR_NOT_INITIALIZED);
        NAMED(CUDA_ERROR_NO_DEVICE);
        NAMED(CUDA_ERROR_INVALID_DEVICE);
        NAMED(CUDA_ERROR_INVALID_CONTEXT);
        NAMED(CUDA_ERROR_ECC_UNCORRECTABLE);
        NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
        NAMED(CUDA_ERROR_INVALID_PTX);
        NAMED(CUDA_ERROR_INVALID_HANDLE);
        NAMED(CUDA_ERROR_NOT_FOUND);
        NAMED(CUDA_ERROR_NOT_READY);
        NAMED(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        NAMED(CUDA_ERROR_LAUNCH_FAILED);
        NAMED(CUDA_ERROR_NOT_SUPPORTED);
        NAMED(CUDA_ERROR_UNKNOWN);
    default:
        return NULL;
    }
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    ENTER(NEEDS_NOTHING);
    *pStr = name_of(error);
    return *pStr != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    return cuGetErrorName(error, pStr);
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    ENTER(NEEDS_NOTHING);
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

void fake_cuda_behave(const struct fake_cuda_behaviour *behaviour)
{
    LOCK_MODEL();
    model.behaviour = *behaviour;
    queue_stir();
}

void fake_cuda_fail(const char *prefix, int result)
{
    LOCK_MODEL();
    snprintf(failing_prefix, sizeof(failing_prefix), "%s", prefix != NULL ? prefix : "");
    failing_result = (CUresult)result;
}

void fake_cuda_break(int ordinal, bool broken)
{
    LOCK_MODEL();
    model.gpus[ordinal].broken = broken;
    queue_stir();
}

struct fake_cuda_counts fake_cuda_counts(void)
{
    LOCK_MODEL();
    return model.counts;
}

uint64_t fake_cuda_calls(const char *prefix)
{
    LOCK_MODEL();
    uint64_t calls = 0;
    for (size_t i = 0; tallies[i].name != NULL; i++)
        if (starts_with(tallies[i].name, prefix))
            calls += tallies[i].calls;
    return calls;
}

/* The double's state. One lock guards all of it, and functions expect it held unless they say. */
#ifndef FAKE_CUDA_MODEL_H
#define FAKE_CUDA_MODEL_H

#include <cuda.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "fake_cuda.h"

enum { MOST_GPUS = 8, PAGE = 4096, GRANULE = 2 << 20, MOST_IMPORTERS = 256 };

struct CUstream_st {
    CUcontext context;
    bool blocking; /* It takes turns with its context's legacy stream. */
    bool destroyed;
    uint64_t queued, finished;
    LIST_ENTRY(CUstream_st) link;
};

/* A GPU and its primary context. */
struct CUctx_st {
    int ordinal;
    int physical; /* The same in every process. */
    unsigned retained;
    bool broken;
    unsigned peers; /* A bit for each ordinal whose allocations it may touch. */
    struct CUstream_st legacy;
};

/* Queued work. The caller allocates it, at the start of whatever `run` needs. */
struct operation {
    void (*run)(struct operation *self);            /* Optional. Runs unlocked. */
    bool (*is_ready)(const struct operation *self); /* Optional, and polled. */
    bool moves_bytes, on_host;
    uint64_t due;
    CUstream awaited; /* Unless NULL, it starts when that stream has finished so many. */
    uint64_t awaited_count;

    CUstream stream;
    uint64_t number; /* In its stream. */
    TAILQ_ENTRY(operation) link;
};

/* The first page of a backing's file, which every process that has it sees. */
struct backing_header {
    uint64_t magic, identity, length;
    int physical;
    CUmemAllocationProp properties;
    _Atomic int importers[MOST_IMPORTERS]; /* Process ids, by legacy IPC. */
};

/* Physical device memory. */
struct backing {
    int fd;
    struct backing_header *header;
    char *bytes;
    bool imported;
    unsigned handles, mappings;
    LIST_ENTRY(backing) link;
};

enum mapping_kind {
    ALLOCATED,
    OPENED, /* By legacy IPC. */
    VIRTUAL,
    MANAGED,
    HOST_ALLOCATED,
    HOST_REGISTERED,
};

/* Addresses that a GPU may be able to touch. */
struct mapping {
    enum mapping_kind kind;
    uint64_t base, length;
    char *bytes; /* Where the double keeps them. */
    uint64_t id;
    CUcontext context;
    unsigned readers, writers; /* A bit for each ordinal. */
    unsigned opens;
    struct backing *backing;
    LIST_ENTRY(mapping) link;
};

struct model {
    pthread_mutex_t lock;
    pthread_cond_t finished; /* An operation has. */
    struct fake_cuda_behaviour behaviour;
    struct fake_cuda_counts counts;
    int gpu_count;
    struct CUctx_st gpus[MOST_GPUS];
};

extern struct model model;

/* ---- entry.c ---- */

enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

struct call {
    bool locked;
    CUresult refusal;
};

struct call call_begin(const char *name, enum needs needs);
void call_end(const struct call *call);

/* Starts every function of the driver: counts, checks, and holds the lock until it returns. */
#define ENTER(needs)                                                                               \
    __attribute__((cleanup(call_end))) const struct call call = call_begin(__func__, needs);       \
    if (call.refusal != CUDA_SUCCESS)                                                              \
    return call.refusal

#define LOCK_MODEL()                                                                               \
    __attribute__((cleanup(call_end), unused))                                                     \
    const struct call call = {pthread_mutex_lock(&model.lock) == 0, CUDA_SUCCESS}

#define REFUSE_UNLESS(condition, error)                                                            \
    if (!(condition))                                                                              \
    return CUDA_ERROR_##error

extern _Thread_local bool in_host_function;

/* These three need no lock. */
_Noreturn void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t bytes);
uint64_t clock_ns(void);

bool lacks(const char *feature);

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline unsigned bit_of(CUcontext context)
{
    return 1U << context->ordinal;
}

/* ---- devices.c ---- */

/* The calling thread's, or NULL. */
CUcontext current_context(void);
/* NULL unless this process sees such a GPU. */
CUcontext gpu_by_ordinal(int ordinal);
CUcontext gpu_by_physical(int physical);
bool gpus_connected(int one_physical, int other_physical);

/* ---- queue.c ---- */

void queue_start(void);
/* Something that operations wait for has changed. */
void queue_stir(void);
/* Takes the operation, and frees it when it has run. */
void queue_add(CUstream stream, struct operation *operation);
/* These let go of the lock while they wait. */
void queue_await(CUstream stream, uint64_t count);
void queue_await_context(CUcontext context);
void queue_await_running(void);

/* ---- streams.c ---- */

/* Replaces a special handle by the stream that it means here, and checks any other. */
CUresult stream_resolve(CUstream *stream);
void stream_drain(CUstream stream);

/* ---- addresses.c ---- */

/* Device addresses; 0 if none are left. */
uint64_t addresses_reserve(uint64_t length, uint64_t alignment);
void addresses_free(uint64_t base);
bool addresses_find(uint64_t address, uint64_t *base, uint64_t *length);

/* It starts readable and writable in @p context, unless that is NULL. */
struct mapping *mapping_add(enum mapping_kind kind, uint64_t base, uint64_t length, char *bytes,
                            CUcontext context);
/* The lowest that overlaps the range, or NULL. */
struct mapping *mapping_within(uint64_t address, uint64_t length);
struct mapping *mapping_at(uint64_t address);
struct mapping *mapping_of(const struct backing *backing);
/* Work that is still queued for it aborts. This waits for all the work of the GPUs that reach
 * it, as the driver may. Frees the mapping, and lets go of the lock meanwhile. */
void mapping_remove(struct mapping *mapping);

static inline bool is_device_memory(const struct mapping *mapping)
{
    return mapping != NULL && mapping->backing != NULL;
}

static inline bool is_rdma_capable(const struct mapping *mapping)
{
    return is_device_memory(mapping) && !lacks("gpudirect") &&
           (mapping->kind == ALLOCATED ||
            mapping->backing->header->properties.allocFlags.gpuDirectRDMACapable);
}

/* Who touches memory. A copy engine also reaches other GPUs and pageable memory, by staging. */
enum toucher { BY_KERNEL, BY_COPY_ENGINE, BY_NIC };

bool may_touch(CUcontext context, enum toucher by, bool writes, const struct mapping *self);

/* These take the lock themselves, and abort at an address that cannot be touched. The first
 * shortens @p length to what lies in one piece. */
char *gpu_view(CUcontext context, enum toucher by, bool writes, uint64_t address, uint64_t *length);
void gpu_move(CUcontext context, enum toucher by, uint64_t to, uint64_t from, uint64_t length);

/* ---- backings.c ---- */

/* NULL on failure. The second takes @p fd. */
struct backing *backing_create(uint64_t length, int physical);
struct backing *backing_open(int fd);
/* NULL if it is not a handle that is still held. */
struct backing *backing_by_handle(CUmemGenericAllocationHandle handle);
/* Where this process allocated that memory, or opened it in @p context. NULL if neither. */
struct mapping *backing_opened(uint64_t identity, CUcontext context);
/* Frees it if it has neither handles nor mappings. */
void backing_settle(struct backing *backing);
void backing_attach(struct backing *backing, struct mapping *mapping);
/* Maps all of it at new addresses, as cuMemAlloc() would. NULL if none are left. */
struct mapping *backing_map(struct backing *backing, enum mapping_kind kind, CUcontext context);
void backing_unmap(struct mapping *mapping);

/* ---- virtual.c ---- */

/* Whether cuMemMap() has mapped all of the range. */
bool is_virtual_run(uint64_t base, uint64_t length, bool whole_mappings);

/* ---- sharing.c ---- */

/* Aborts if a process that is able to close its mapping has not. */
void importers_check(const struct mapping *mapping);

#endif

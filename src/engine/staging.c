#include "engine/staging.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "engine/engine.h"

enum { POOL_BYTES = 64 << 20, MOST_BOUNCES = 1024 };

struct bounce {
    struct list link;
    char *memory;
    uint32_t length;
    void *handles[MAX_DEVICES]; /* It is registered with a device when that first needs it. */
    struct iovec origins[WORK_SLICES];
};

void staging_init(struct staging *staging, const struct adapter *adapters, size_t count)
{
    uint64_t bytes = POOL_BYTES;
    for (const struct adapter *adapter = adapters; adapter < adapters + count; adapter++) {
        if (!adapter->device->needs_registration)
            continue;
        bytes = MIN(bytes, adapter->device->work_bytes);
        if (adapter->max_registration != 0)
            bytes = MIN(bytes, adapter->max_registration);
    }
    staging->bounce_bytes = (uint32_t)bytes;
    pthread_mutex_init(&staging->lock, NULL);
    list_init(&staging->spare);
}

void staging_release(struct staging *staging, const struct adapter *adapters)
{
    list_each (bounce, &staging->spare, struct bounce, link) {
        for (size_t i = 0; i < MAX_DEVICES; i++)
            if (bounce->handles[i] != NULL)
                adapters[i].transport->deregister_chunk(adapters[i].device, bounce->handles[i]);
        munmap(bounce->memory, bounce->length);
        free(bounce);
    }
    pthread_mutex_destroy(&staging->lock);
}

static int bounce_new(uint32_t length, struct bounce **out)
{
    struct bounce *bounce = calloc(1, sizeof(*bounce));
    if (bounce == NULL)
        return fail_no_memory();
    bounce->length = length;
    bounce->memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bounce->memory == MAP_FAILED) {
        free(bounce);
        return fail_no_memory();
    }
    *out = bounce;
    return FERRY_OK;
}

int staging_take(struct staging *staging, struct bounce **out)
{
    int status = FERRY_OK;
    pthread_mutex_lock(&staging->lock);
    if (!list_empty(&staging->spare))
        *out = list_pop(&staging->spare, struct bounce, link);
    else if (staging->count == MIN(POOL_BYTES / staging->bounce_bytes, MOST_BOUNCES))
        status = FERRY_PENDING;
    else if ((status = bounce_new(staging->bounce_bytes, out)) == FERRY_OK)
        staging->count++;
    pthread_mutex_unlock(&staging->lock);
    return status;
}

void staging_give(struct staging *staging, struct bounce *bounce)
{
    if (bounce == NULL)
        return;
    pthread_mutex_lock(&staging->lock);
    /* At the front, to be taken next while it is still in the cache. */
    list_append(staging->spare.next, &bounce->link);
    pthread_mutex_unlock(&staging->lock);
}

/* Through the kernel where it allows that, so that a bad address is an error and not a crash. */
static int copy(const struct bounce *bounce, struct work *work)
{
    bool write = work->op == FERRY_WRITE;
    struct iovec whole = {bounce->memory, work->bytes};
    ssize_t copied = (write ? process_vm_writev : process_vm_readv)(getpid(), bounce->origins,
                                                                    work->count, &whole, 1, 0);
    if (copied == (ssize_t)work->bytes)
        return FERRY_OK;
    work->at_fault = copied >= 0 || errno == EFAULT;
    if (work->at_fault)
        return fail(FERRY_E_FAULT, "the local memory is not mapped, or is read-only");
    for (uint32_t i = 0; i < work->count; i++) {
        void *ends[] = {bounce->origins[i].iov_base, work->slices[i].local};
        memcpy(ends[write], ends[!write], work->slices[i].length);
    }
    return FERRY_OK;
}

int bounce_load(struct bounce *bounce, const struct adapter *adapter, struct work *work)
{
    void **handle = &bounce->handles[adapter->index];
    if (*handle == NULL) {
        struct chunk chunk = {bounce->memory, bounce->length, FERRY_LOCAL_ONLY, -1, 0, NULL};
        uint8_t key[BLOB_BYTES];
        int status = adapter->transport->register_chunk(adapter->device, &chunk, handle, key);
        if (status != FERRY_OK)
            return fail(status, "cannot stage unregistered memory: %s", ferry_last_error());
    }
    char *at = bounce->memory;
    for (uint32_t i = 0; i < work->count; i++) {
        struct slice *slice = &work->slices[i];
        bounce->origins[i] = (struct iovec){slice->local, slice->length};
        slice->local = at;
        slice->local_handle = *handle;
        at += slice->length;
    }
    return work->op == FERRY_WRITE ? copy(bounce, work) : FERRY_OK;
}

int bounce_unload(const struct bounce *bounce, struct work *work)
{
    return work->op == FERRY_READ ? copy(bounce, work) : FERRY_OK;
}

#include "transport/cuda/importer.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/cuda/streams.h"

#define CLOSING_WAIT_NS (500 * MILLISECOND)

struct importer {
    int socket; /* Connected to the peer's desk. */
    pthread_t thread;
    sem_t asked;
    atomic_bool closing;
    uint64_t give_up_at;
    atomic_int users; /* The rail and the thread. The last frees it. */

    /* The thread has the rest while this is FERRY_PENDING, and once it is closing. */
    atomic_int status;
    char failure[512];
    struct mapping wanted;    /* Its `start` is the address. */
    struct mapping *mappings; /* In the order of compare(). */
    size_t count, capacity;
    size_t recent;
};

#define import_fail(self, status, ...)                                                             \
    ((void)snprintf((self)->failure, sizeof((self)->failure), __VA_ARGS__), (status))

/* Zero if the mapping has the address. */
static int compare(const struct mapping *mapping, const uint8_t *ticket, uint64_t address,
                   const struct cuda_gpu *gpu)
{
    int order = memcmp(mapping->ticket, ticket, TICKET_BYTES);
    if (order != 0)
        return order;
    if (mapping->gpu != gpu)
        return mapping->gpu < gpu ? -1 : 1;
    return mapping->end <= address ? -1 : mapping->start > address;
}

/* The first mapping that is not before the address. */
static size_t position(const struct importer *self, const uint8_t *ticket, uint64_t address,
                       const struct cuda_gpu *gpu)
{
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(&self->mappings[middle], ticket, address, gpu) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int ask(struct importer *self, struct share *share, struct envelope *envelope)
{
    struct share_request request = {.address = self->wanted.start};
    memcpy(request.ticket, self->wanted.ticket, TICKET_BYTES);
    if (!share_send(self->socket, &request, sizeof(request), envelope) ||
        !share_receive(self->socket, share, sizeof(*share), envelope))
        return import_fail(self, FERRY_E_UNREACHABLE, "the peer does not share its memory: %m");
    if (share->kind == SHARE_WITHDRAWN)
        return import_fail(self, FERRY_E_UNREACHABLE, "the peer no longer holds %#" PRIx64,
                           request.address);
    if (share->kind == SHARE_REFUSED)
        return import_fail(self, FERRY_E_NO_TRANSPORT,
                           "the peer's memory at %#" PRIx64 " cannot be mapped: %.*s",
                           request.address, (int)sizeof(share->reason), share->reason);
    if (envelope->sender.uid != getuid() || share->base > share->start ||
        share->start > request.address || request.address >= share->end ||
        share->end - share->base > share->size ||
        (share->kind == SHARE_POINTER && envelope->sender.pid != getpid()))
        return import_fail(self, FERRY_E_PROTOCOL, "the peer described %#" PRIx64 " wrongly",
                           request.address);
    return FERRY_OK;
}

/* A mapping that fails is kept too, so that what there is of it is dropped with the others. */
static int add_mapping(struct importer *self, const struct share *share, int fd)
{
    if (self->count == self->capacity) {
        size_t capacity = 2 * self->capacity + 16;
        struct mapping *grown = reallocarray(self->mappings, capacity, sizeof(*grown));
        if (grown == NULL)
            return import_fail(self, FERRY_E_NO_MEMORY, "out of memory");
        self->mappings = grown;
        self->capacity = capacity;
    }
    const struct mapping *wanted = &self->wanted;
    size_t at = position(self, wanted->ticket, wanted->start, wanted->gpu);
    struct mapping *mapping = &self->mappings[at];
    memmove(mapping + 1, mapping, (self->count++ - at) * sizeof(*mapping));
    *mapping = *wanted;
    cuda_result result = mapping_open(mapping, share, fd);
    if (result == CUDA_SUCCESS)
        return FERRY_OK;
    return import_fail(
        self, FERRY_E_NO_TRANSPORT, "%s cannot map the peer's memory at %#" PRIx64 ": %s; %s",
        wanted->gpu->gpu.name, wanted->start, cuda_result_name(result),
        share->kind == SHARE_FILE ? "pinning it needs free memory and a free descriptor"
                                  : "the two GPUs need peer access (`nvidia-smi topo -p2p r`), and "
                                    "containers need both GPUs, --ipc=host and --pid=host");
}

static int import(struct importer *self)
{
    struct share share;
    struct envelope envelope = {.fd = -1};
    int status = ask(self, &share, &envelope);
    if (status == FERRY_OK)
        status = add_mapping(self, &share, envelope.fd);
    if (envelope.fd >= 0)
        close(envelope.fd);
    return status;
}

static void release(struct importer *self)
{
    if (--self->users > 0)
        return;
    close(self->socket);
    sem_destroy(&self->asked);
    free(self->mappings);
    free(self);
}

static void *run(void *argument)
{
    struct importer *self = argument;
    for (;;) {
        if (sem_wait(&self->asked) != 0)
            continue;
        if (self->closing)
            break;
        self->status = import(self);
    }
    for (size_t i = 0; i < self->count; i++)
        mapping_close(&self->mappings[i]);
    release(self);
    return NULL;
}

/* The thread takes none of the program's signals. */
static bool start_thread(struct importer *self)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&self->thread, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause == 0)
        pthread_setname_np(self->thread, "ferry-import");
    errno = cause;
    return cause == 0;
}

/* Closing ends a wait to receive. A wait to send, behind a frozen peer's queue, needs a limit. */
static bool connect_to_desk(int socket, const uint8_t *desk_name)
{
    struct timeval patience = {.tv_sec = 5};
    struct envelope desk;
    desk_address(desk_name, &desk);
    return setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
           connect(socket, (struct sockaddr *)&desk.address, desk.address_length) == 0;
}

int importer_open(const uint8_t desk_name[DESK_NAME_BYTES], struct importer **out)
{
    struct importer *self = calloc(1, sizeof(*self));
    if (self == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    sem_init(&self->asked, 0, 0);
    self->users = 2;
    self->socket = share_socket(NULL, 0);
    if (self->socket >= 0 && connect_to_desk(self->socket, desk_name) && start_thread(self)) {
        *out = self;
        return FERRY_OK;
    }
    int status = errno == ECONNREFUSED ? FERRY_E_UNREACHABLE : FERRY_E_SYSTEM;
    cuda_describe("cannot ask the peer for its GPU memory: %m");
    self->users = 1;
    release(self);
    return status;
}

int importer_find(struct importer *importer, const uint8_t ticket[TICKET_BYTES], uint64_t address,
                  struct cuda_gpu *gpu, const struct mapping **out)
{
    int status = importer->status;
    if (status != FERRY_OK)
        return status == FERRY_PENDING ? status : cuda_fail(status, "%s", importer->failure);
    const struct mapping *mappings = importer->mappings;
    size_t at = importer->recent;
    if (at >= importer->count || compare(&mappings[at], ticket, address, gpu) != 0)
        at = importer->recent = position(importer, ticket, address, gpu);
    if (at < importer->count && compare(&mappings[at], ticket, address, gpu) == 0) {
        *out = &mappings[at];
        return FERRY_OK;
    }
    importer->wanted = (struct mapping){.gpu = gpu, .start = address};
    memcpy(importer->wanted.ticket, ticket, TICKET_BYTES);
    importer->status = FERRY_PENDING;
    sem_post(&importer->asked);
    return FERRY_PENDING;
}

/* The owner may free its memory once the rail has closed, so the mappings should be gone by then.
 * But unmapping waits for the GPU's work, and a held stream may be waiting for this very rail. */
bool importer_stop(struct importer *importer)
{
    if (!importer->closing) {
        importer->closing = true;
        importer->give_up_at = clock_now() + CLOSING_WAIT_NS;
        shutdown(importer->socket, SHUT_RDWR);
        sem_post(&importer->asked);
    }
    return importer->users == 1 || streams_are_held() || clock_now() >= importer->give_up_at;
}

void importer_close(struct importer *importer)
{
    if (importer == NULL)
        return;
    importer_stop(importer);
    pthread_detach(importer->thread);
    release(importer);
}

#include "transport/cuda/rail.h"

#include <stdlib.h>
#include <string.h>

#include "transport/cuda/copy.h"
#include "transport/cuda/exporter.h"
#include "transport/cuda/importer.h"

enum {
    /* Enough to keep the GPU busy. While they run, works pile up and then share a launch. */
    MOST_LAUNCHES = 4,
    /* A piece of this size is worth a launch of its own, which the copy engine takes. */
    LONE_PIECE_BYTES = 16 << 20,
};

struct launch {
    struct gpu_copy *copy;
    uint32_t works; /* That have their last byte in it. */
};

struct cuda_rail {
    struct rail rail;
    uint8_t desk_name[DESK_NAME_BYTES]; /* The peer's. */
    struct importer *importer;          /* From the first read on. */

    struct list queued; /* Of the first, what follows `offset` in `slice` is left to launch. */
    uint32_t slice, offset;
    struct list launched;
    struct launch launches[MOST_LAUNCHES]; /* Oldest first. */
    uint32_t launch_count;
    bool importing;
    uint64_t active_at;
};

static struct cuda_rail *cuda_rail_of(struct rail *rail)
{
    return container_of(rail, struct cuda_rail, rail);
}

int cuda_rail_open(struct device *device, bool initiator, struct rail **out,
                   struct blob *introduction)
{
    (void)initiator;
    struct cuda_rail *self = calloc(1, sizeof(*self));
    if (self == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    list_init(&self->queued);
    list_init(&self->launched);
    memcpy(introduction->bytes, exporter_of(device)->desk_name, DESK_NAME_BYTES);
    introduction->length = DESK_NAME_BYTES;
    *out = &self->rail;
    return FERRY_OK;
}

int cuda_rail_connect(struct rail *rail, const struct blob *their_introduction, int socket)
{
    (void)socket;
    if (their_introduction->length != DESK_NAME_BYTES)
        return cuda_fail(FERRY_E_PROTOCOL, "the peer's introduction has %zu bytes, not %d",
                         their_introduction->length, DESK_NAME_BYTES);
    memcpy(cuda_rail_of(rail)->desk_name, their_introduction->bytes, DESK_NAME_BYTES);
    rail->ready = true;
    return FERRY_OK;
}

void cuda_rail_post(struct rail *rail, struct work *work)
{
    list_append(&cuda_rail_of(rail)->queued, &work->link);
    cuda_rail_of(rail)->active_at = clock_now();
}

/* What is left of a slice, as far as one mapping has it. */
struct piece {
    struct cuda_gpu *gpu;
    cuda_address to, from;
    uint64_t length;
};

static int next_piece(struct cuda_rail *self, struct work *work, struct piece *piece)
{
    const struct slice *slice = &work->slices[self->slice];
    const struct cuda_chunk *chunk = slice->local_handle;
    const struct mapping *mapping = NULL;
    uint64_t remote = slice->remote + self->offset;
    int status = FERRY_OK;
    if (chunk == NULL)
        status = cuda_fail(FERRY_E_NO_TRANSPORT, "%p is not registered for a GPU", slice->local);
    else if (self->importer == NULL)
        status = importer_open(self->desk_name, &self->importer);
    if (status == FERRY_OK)
        status = importer_find(self->importer, slice->remote_key, remote, chunk->gpu, &mapping);
    self->rail.moved |= self->importing && status == FERRY_OK;
    self->importing = status == FERRY_PENDING;
    if (status != FERRY_OK) {
        work->unfit = status == FERRY_E_NO_TRANSPORT;
        return status;
    }
    uint64_t left = slice->length - self->offset;
    *piece = (struct piece){
        .gpu = chunk->gpu,
        .to = chunk->reached + ((uintptr_t)slice->local - chunk->start) + self->offset,
        .from = mapping->reached + (remote - mapping->start),
        .length = left < mapping->end - remote ? left : mapping->end - remote,
    };
    return FERRY_OK;
}

static void advance(struct cuda_rail *self, struct work *work, uint64_t bytes,
                    struct launch *launch)
{
    self->offset += (uint32_t)bytes;
    if (self->offset < work->slices[self->slice].length)
        return;
    self->offset = 0;
    if (++self->slice < work->count)
        return;
    self->slice = 0;
    list_move(&self->launched, &work->link);
    launch->works++;
}

/* Takes queued pieces for one GPU until the copy is full or a mapping is missing. */
static int fill(struct cuda_rail *self, struct launch *launch)
{
    const struct cuda_gpu *gpu = NULL;
    for (struct work *work = NULL; (work = list_first(&self->queued, struct work, link)) != NULL;) {
        struct piece piece;
        int status = next_piece(self, work, &piece);
        if (status != FERRY_OK)
            return status;
        bool is_lone = piece.length >= LONE_PIECE_BYTES;
        if (gpu != NULL && (is_lone || piece.gpu != gpu))
            break;
        if (gpu == NULL && (status = copy_open(piece.gpu, &launch->copy)) != FERRY_OK)
            return status;
        gpu = piece.gpu;
        uint64_t added = copy_add(launch->copy, piece.to, piece.from, piece.length);
        advance(self, work, added, launch);
        if (is_lone || added < piece.length)
            break;
    }
    return FERRY_OK;
}

static int launch_queued(struct cuda_rail *self)
{
    int status = FERRY_OK;
    while (status == FERRY_OK && !list_empty(&self->queued) && self->launch_count < MOST_LAUNCHES) {
        struct launch launch = {0};
        status = fill(self, &launch);
        if (launch.copy == NULL)
            break;
        self->launches[self->launch_count++] = launch;
        int launched = status < 0 ? status : copy_launch(launch.copy, FROM_PEER);
        if (launched != FERRY_OK)
            return launched;
    }
    return status == FERRY_PENDING ? FERRY_OK : status;
}

static int finish_launched(struct cuda_rail *self)
{
    while (self->launch_count > 0 && copy_is_over(self->launches[0].copy)) {
        struct launch oldest = self->launches[0];
        memmove(self->launches, self->launches + 1, --self->launch_count * sizeof(oldest));
        int status = copy_finish(oldest.copy);
        if (status != FERRY_OK)
            return status;
        for (uint32_t i = 0; i < oldest.works; i++)
            list_move(&self->rail.finished, self->launched.next);
        self->rail.moved = true;
    }
    return FERRY_OK;
}

int cuda_rail_progress(struct rail *rail)
{
    struct cuda_rail *self = cuda_rail_of(rail);
    int status = finish_launched(self);
    if (status == FERRY_OK)
        status = launch_queued(self);
    if (status != FERRY_OK || (self->launch_count == 0 && list_empty(&self->queued)))
        return status;
    uint64_t now = clock_now();
    if (rail->moved)
        self->active_at = now;
    rail->due = poll_due(now, self->active_at);
    return FERRY_OK;
}

/* A queued copy cannot be taken back, so the fence waits for it. */
bool cuda_rail_wind_down(struct rail *rail)
{
    struct cuda_rail *self = cuda_rail_of(rail);
    while (self->launch_count > 0 && copy_is_over(self->launches[self->launch_count - 1].copy))
        copy_discard(self->launches[--self->launch_count].copy);
    return self->launch_count == 0 && (self->importer == NULL || importer_stop(self->importer));
}

void cuda_rail_close(struct rail *rail)
{
    struct cuda_rail *self = cuda_rail_of(rail);
    for (uint32_t i = 0; i < self->launch_count; i++)
        copy_discard(self->launches[i].copy);
    importer_close(self->importer);
    free(self);
}

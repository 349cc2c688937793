/* The data path: one read request for each slice, and one completion for each request. */
#include <errno.h>
#include <sys/param.h>

#include "transport/ub/ub.h"

enum { POLLS_PER_TURN = JETTY_DEPTH / COMPLETIONS_PER_POLL };

struct request {
    struct ub_jfs_wr read;
    struct ub_sge remote, local;
};

void ub_post(struct rail *rail, struct work *work)
{
    list_append(&ub_rail_of(rail)->waiting, &work->link);
}

/* Whether there is a work to post from. */
static bool has_flight(struct ub_rail *self)
{
    if (self->posting != NULL || list_empty(&self->waiting))
        return self->posting != NULL;
    for (struct flight *flight = self->flights; flight < self->flights + MAX_FLIGHTS; flight++) {
        if (flight->work != NULL)
            continue;
        flight->work = list_pop(&self->waiting, struct work, link);
        flight->unfinished = flight->work->count;
        self->posting = flight;
        self->next_slice = 0;
        return true;
    }
    return false;
}

static int fill_request(struct ub_rail *self, const struct slice *slice, struct request *request)
{
    const struct segment *local = slice->local_handle;
    *request = (struct request){
        .read = {.opcode = UB_OPC_READ,
                 .flag = UB_WR_COMPLETES,
                 .tjetty = self->remote,
                 .user_ctx = (uint64_t)(self->posting - self->flights),
                 .rw = {.src = {&request->remote, 1}, .dst = {&request->local, 1}},
                 .next = &request[1].read},
        .remote = {.addr = slice->remote, .len = slice->length},
        .local = {.addr = (uintptr_t)slice->local, .len = slice->length, .tseg = local->registered},
    };
    return segment_import(self, slice->remote_key, &request->remote.tseg);
}

/* Returns how many requests the jetty took. */
static int post_some(struct ub_rail *self)
{
    struct request requests[REQUESTS_PER_POST];
    if (self->outstanding == self->nic->depth || !has_flight(self))
        return 0;
    const struct work *work = self->posting->work;
    uint32_t room = MIN(self->nic->depth - self->outstanding, REQUESTS_PER_POST);
    uint32_t count = MIN(work->count - self->next_slice, room);
    for (uint32_t i = 0; i < count; i++) {
        int status = fill_request(self, &work->slices[self->next_slice + i], &requests[i]);
        if (status != FERRY_OK)
            return status;
    }
    requests[count - 1].read.next = NULL;
    struct ub_jfs_wr *refused = &requests[0].read;
    int status = liburma.post_jetty_send_wr(self->jetty, &requests[0].read, &refused);
    if (status != 0)
        count = (uint32_t)(container_of(refused, struct request, read) - requests);
    self->outstanding += count;
    self->next_slice += count;
    if (self->next_slice == work->count)
        self->posting = NULL;
    /* These two say that the queue is full: the rest waits for completions. */
    if (status != 0 && status != ENOMEM && status != EAGAIN)
        return ub_fail(self->nic, FERRY_E_SYSTEM, "cannot post to the jetty: %s",
                       urma_cause(status));
    return (int)count;
}

static const char *describe_status(uint32_t status)
{
    switch (status) {
    case UB_CR_LOC_LEN_ERR:
        return "the device finds a read too long; set a lower FERRY_MAX_OPERATION";
    case UB_CR_LOC_ACCESS_ERR:
        return "the device cannot write the local memory";
    case UB_CR_REM_OPERATION_ERR:
        return "the peer's device could not carry out a read";
    case UB_CR_REM_ACCESS_ABORT_ERR:
        return "the peer's device refused access to a segment";
    case UB_CR_ACK_TIMEOUT_ERR:
        return "the peer's device does not answer";
    case UB_CR_WR_FLUSH_ERR:
    case UB_CR_WR_SUSPEND_DONE:
    case UB_CR_WR_FLUSH_ERR_DONE:
        return "the device stopped the jetty";
    default:
        return "a read failed";
    }
}

static int take_completion(struct ub_rail *self, const struct ub_cr *record)
{
    /* The device makes these two up, and their user_ctx is junk. */
    bool marker =
        record->status == UB_CR_WR_SUSPEND_DONE || record->status == UB_CR_WR_FLUSH_ERR_DONE;
    struct flight *flight =
        marker || record->user_ctx >= MAX_FLIGHTS ? NULL : &self->flights[record->user_ctx];
    int status = FERRY_E_UNREACHABLE;
    if (flight != NULL && flight->work != NULL) {
        self->outstanding--;
        if (record->status == UB_CR_SUCCESS) {
            self->rail.moved = true;
            if (--flight->unfinished == 0) {
                list_append(&self->rail.finished, &flight->work->link);
                flight->work = NULL;
            }
            return FERRY_OK;
        }
        /* A refusal at the other end means that it has withdrawn the key, and will say why. */
        if (record->status == UB_CR_LOC_ACCESS_ERR)
            status = FERRY_E_FAULT;
        flight->work->at_fault = status != FERRY_E_UNREACHABLE;
    }
    return ub_fail(self->nic, status, "%s (completion status %u)", describe_status(record->status),
                   record->status);
}

/* Returns how many completions there were. */
static int reap(struct ub_rail *self)
{
    struct ub_cr records[COMPLETIONS_PER_POLL];
    int count = liburma.poll_jfc(self->completions, COMPLETIONS_PER_POLL, records);
    if (count < 0)
        return ub_fail(self->nic, FERRY_E_SYSTEM, "cannot poll the completion queue");
    int status = FERRY_OK;
    for (int i = 0; i < count; i++) {
        /* The marker may follow a failure in one poll, and the drain must not wait for another. */
        self->flushed |= records[i].status == UB_CR_WR_FLUSH_ERR_DONE;
        if (status == FERRY_OK)
            status = take_completion(self, &records[i]);
    }
    return status == FERRY_OK ? count : status;
}

int ub_progress(struct rail *rail)
{
    struct ub_rail *self = ub_rail_of(rail);
    bool active = false;
    int count = 0;
    for (int i = 0; i < POLLS_PER_TURN && self->outstanding > 0 && (count = reap(self)) > 0; i++)
        active = true;
    while (count >= 0 && (count = post_some(self)) > 0)
        active = true;
    if (count < 0)
        return count;
    if (self->outstanding == 0 && self->posting == NULL)
        return FERRY_OK;
    uint64_t now = clock_now();
    if (active)
        self->active_at = now;
    rail->due = poll_due(now, self->active_at);
    return FERRY_OK;
}

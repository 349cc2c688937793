/* The end of a stream that sends requests and takes their answers. */
#include <sys/epoll.h>

#include "base/error.h"
#include "base/wire.h"
#include "transport/stream/stream.h"

void stream_initiator_start(struct stream *stream)
{
    list_init(&stream->initiator.unsent);
    list_init(&stream->initiator.unanswered);
}

void stream_post(struct rail *rail, struct work *work)
{
    list_append(&container_of(rail, struct stream, rail)->initiator.unsent, &work->link);
}

static void load_request(struct stream *stream, struct work *work)
{
    enum frame_type type = work->op == FERRY_READ ? FRAME_READ : FRAME_WRITE;
    if (type == FRAME_WRITE && stream->puller != NULL && stream->puller->wants(stream, work))
        type = FRAME_PULL;
    uint8_t *head = stream->initiator.head;
    store_u32(head, type);
    store_u32(head + 4, work->count);
    uint8_t *at = head + FRAME_HEADER_BYTES;
    for (uint32_t i = 0; i < work->count; i++, at += descriptor_bytes(type)) {
        store_u64(at, work->slices[i].remote);
        store_u32(at + 8, work->slices[i].length);
        if (type == FRAME_PULL)
            stream->puller->describe(&work->slices[i], at + RANGE_BYTES);
    }
    pump_load(&stream->pump, head, (size_t)(at - head), type == FRAME_WRITE ? work : NULL);
}

static int send_requests(struct stream *stream)
{
    list_each (work, &stream->initiator.unsent, struct work, link) {
        if (stream->pump.moved >= TURN_BYTES)
            break;
        if (!pump_sending(&stream->pump))
            load_request(stream, work);
        int status = pump_send(&stream->pump);
        work->at_fault = status == FERRY_E_FAULT;
        if (status != FERRY_OK)
            return status;
        list_move(&stream->initiator.unanswered, &work->link);
    }
    return FERRY_OK;
}

static struct work *oldest_unanswered(struct stream *stream, enum ferry_op op)
{
    struct work *work = list_first(&stream->initiator.unanswered, struct work, link);
    return work != NULL && work->op == op ? work : NULL;
}

static int finish_writes(struct stream *stream, uint32_t count)
{
    for (; count > 0; count--) {
        struct work *work = oldest_unanswered(stream, FERRY_WRITE);
        if (work == NULL)
            return fail(FERRY_E_PROTOCOL, "the peer acknowledged a write that was not sent");
        list_move(&stream->rail.finished, &work->link);
    }
    return FERRY_OK;
}

static int start_read(struct stream *stream, uint32_t bytes)
{
    struct work *work = oldest_unanswered(stream, FERRY_READ);
    if (work == NULL || work->bytes != bytes)
        return fail(FERRY_E_PROTOCOL, "the peer sent %u bytes that were not asked for", bytes);
    pump_expect(&stream->pump, work);
    stream->initiator.receiving = true;
    return FERRY_OK;
}

static int take_refusal(struct stream *stream, uint32_t reason)
{
    struct work *work = list_first(&stream->initiator.unanswered, struct work, link);
    if (work == NULL)
        work = list_first(&stream->initiator.unsent, struct work, link);
    if (reason == -FERRY_E_DEVICE && work != NULL) {
        work->at_fault = true;
        return fail(FERRY_E_DEVICE, "the peer's GPU failed; its log says how");
    }
    if (work == NULL || (reason != -FERRY_E_RANGE && reason != -FERRY_E_OVERFLOW &&
                         reason != -FERRY_E_ACCESS && reason != -FERRY_E_FAULT))
        return fail(FERRY_E_PROTOCOL, "the peer refused the rail, for reason %u", reason);
    work->at_fault = true;
    if (reason == -FERRY_E_FAULT)
        return fail(FERRY_E_FAULT, "the memory at one end is not mapped, or is read-only");
    return fail(-(int)reason, "the peer refused the range");
}

static int take_header(struct stream *stream)
{
    const uint8_t *header = NULL;
    int status = pump_peek(&stream->pump, FRAME_HEADER_BYTES, &header);
    if (status != FERRY_OK)
        return status;
    uint32_t type = load_u32(header);
    uint32_t value = load_u32(header + 4);
    pump_skip(&stream->pump, FRAME_HEADER_BYTES);
    if (type == FRAME_GREETING && !stream->rail.ready) {
        stream->greeting = value;
        stream->rail.ready = true;
        return FERRY_OK;
    }
    if (type == FRAME_DONE)
        return finish_writes(stream, value);
    if (type == FRAME_DATA)
        return start_read(stream, value);
    if (type == FRAME_REFUSED)
        return take_refusal(stream, value);
    return fail(FERRY_E_PROTOCOL, "the peer sent an unexpected frame, of type %u", type);
}

static int take_payload(struct stream *stream)
{
    struct work *work = oldest_unanswered(stream, FERRY_READ);
    int status = pump_receive(&stream->pump);
    work->at_fault = status == FERRY_E_FAULT;
    if (status == FERRY_OK) {
        stream->initiator.receiving = false;
        list_move(&stream->rail.finished, &work->link);
    }
    return status;
}

/* FERRY_OK if the turn ran out, FERRY_PENDING if the socket did. */
static int take_answers(struct stream *stream)
{
    int status = FERRY_OK;
    uint64_t limit = stream->pump.moved + TURN_BYTES;
    while (status == FERRY_OK && stream->pump.moved < limit)
        status = stream->initiator.receiving ? take_payload(stream) : take_header(stream);
    return status;
}

int stream_initiator_progress(struct stream *stream)
{
    struct stream_initiator *self = &stream->initiator;
    bool first_request = list_empty(&self->unanswered) && !list_empty(&self->unsent);
    int sent = send_requests(stream);
    if (sent == FERRY_E_FAULT)
        return sent;
    /* No answer can be there yet for a request that has only just left. After a failed send,
     * though, a refusal may be there that explains it. */
    int taken = first_request && sent == FERRY_OK ? FERRY_PENDING : take_answers(stream);
    if (taken < 0 || sent < 0)
        return taken < 0 ? taken : sent;
    /* An idle rail does not watch for input, so a caller that drives it wakes no worker. */
    bool awaiting = !stream->rail.ready || !list_empty(&self->unanswered);
    stream->rail.events =
        EPOLLRDHUP | (awaiting ? EPOLLIN : 0U) | (sent == FERRY_PENDING ? EPOLLIN | EPOLLOUT : 0U);
    bool more = taken == FERRY_OK || (sent == FERRY_OK && !list_empty(&self->unsent));
    return more ? RAIL_AGAIN : FERRY_OK;
}

/* The end of a stream that checks requests and carries them out, one at a time. */
#include <inttypes.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/wire.h"
#include "transport/stream/stream.h"

/* Loads the acknowledgement of the writes that have landed, then a frame of @p type if not 0. */
static void load_answer(struct stream *stream, enum frame_type type, uint32_t value,
                        const struct work *payload)
{
    struct stream_target *self = &stream->target;
    uint8_t *at = self->head;
    if (self->landed > 0 || type == 0) {
        store_u32(at, FRAME_DONE);
        store_u32(at + 4, self->landed);
        at += FRAME_HEADER_BYTES;
        self->landed = 0;
    }
    if (type != 0) {
        store_u32(at, type);
        store_u32(at + 4, value);
        at += FRAME_HEADER_BYTES;
    }
    pump_load(&stream->pump, self->head, (size_t)(at - self->head), payload);
}

void stream_target_start(struct stream *stream)
{
    load_answer(stream, FRAME_GREETING, stream->greeting, NULL);
}

/* Tells the initiator if its request was the cause, as far as the socket takes it. */
static int refuse(struct stream *stream, int status)
{
    if (status == FERRY_E_REVOKED || status == FERRY_E_UNREACHABLE)
        return status;
    struct error cause = {0};
    error_keep(&cause, status);
    load_answer(stream, FRAME_REFUSED, (uint32_t)-status, NULL);
    pump_send(&stream->pump);
    return fail(status, "%s", cause.message);
}

static void finish_request(struct stream *stream)
{
    struct stream_target *self = &stream->target;
    self->landed += self->claim.work.op == FERRY_WRITE;
    stream->host->release(&stream->rail, &self->claim);
    self->step = AWAITING_REQUEST;
}

/* Moves on once the bytes of a staged request are where its next step needs them. */
static int settle_request(struct stream *stream)
{
    struct stream_target *self = &stream->target;
    struct work *work = &self->claim.work;
    int status = self->claim.staged ? stream->host->settle(&stream->rail, &self->claim) : FERRY_OK;
    self->held_up = status == FERRY_PENDING;
    if (status == FERRY_OK && self->step == LOADING_READ) {
        load_answer(stream, FRAME_DATA, (uint32_t)work->bytes, work);
        self->step = SENDING_READ;
    } else if (status == FERRY_OK) {
        finish_request(stream);
    }
    return status;
}

static int claim_request(struct stream *stream, enum frame_type type, uint32_t count,
                         const uint8_t *descriptors)
{
    struct work *work = &stream->target.claim.work;
    uint64_t bytes = 0;
    work->op = type == FRAME_READ ? FERRY_READ : FERRY_WRITE;
    work->count = count;
    for (uint32_t i = 0; i < count; i++, descriptors += descriptor_bytes(type)) {
        work->slices[i].remote = load_u64(descriptors);
        work->slices[i].length = load_u32(descriptors + 8);
        bytes += work->slices[i].length;
    }
    if (bytes > LARGEST_PAYLOAD)
        return fail(FERRY_E_LIMIT, "a frame of %" PRIu64 " bytes is above the limit of %d", bytes,
                    LARGEST_PAYLOAD);
    return stream->host->claim(&stream->rail, &stream->target.claim);
}

static int start_request(struct stream *stream, enum frame_type type, const uint8_t *descriptors)
{
    struct stream_target *self = &stream->target;
    struct work *work = &self->claim.work;
    if (type == FRAME_READ) {
        self->step = LOADING_READ;
        return FERRY_OK;
    }
    if (type == FRAME_WRITE) {
        pump_expect(&stream->pump, work);
        self->step = RECEIVING_WRITE;
        return FERRY_OK;
    }
    int status =
        stream->puller->pull(stream, work, descriptors + RANGE_BYTES, descriptor_bytes(type));
    if (status == FERRY_OK) {
        stream->pump.moved += work->bytes;
        self->step = UNLOADING_WRITE;
    }
    return status;
}

static int take_request(struct stream *stream)
{
    const uint8_t *head = NULL;
    int status = pump_peek(&stream->pump, FRAME_HEADER_BYTES, &head);
    if (status != FERRY_OK)
        return status;
    uint32_t type = load_u32(head);
    uint32_t count = load_u32(head + 4);
    if (type != FRAME_WRITE && type != FRAME_READ && (type != FRAME_PULL || !stream->puller))
        return fail(FERRY_E_PROTOCOL, "a frame has the unexpected type %u", type);
    if (count == 0 || count > WORK_SLICES)
        return fail(FERRY_E_LIMIT, "a frame has %u slices, not 1 to %d", count, WORK_SLICES);
    size_t length = FRAME_HEADER_BYTES + count * descriptor_bytes(type);
    status = pump_peek(&stream->pump, length, &head);
    if (status != FERRY_OK)
        return status;
    status = claim_request(stream, type, count, head + FRAME_HEADER_BYTES);
    stream->target.held_up = status == FERRY_PENDING;
    if (status != FERRY_OK)
        return status;
    pump_skip(&stream->pump, length);
    return start_request(stream, type, head + FRAME_HEADER_BYTES);
}

static int step(struct stream *stream)
{
    struct stream_target *self = &stream->target;
    int status = FERRY_OK;
    if (pump_sending(&stream->pump)) {
        status = pump_send(&stream->pump);
        /* While nothing of a read's answer has left, a refusal can still take its place. */
        if (status == FERRY_E_FAULT && stream->pump.out.list[0].iov_base == self->head &&
            stream->pump.out.first == 0) {
            self->landed = load_u32(self->head) == FRAME_DONE ? load_u32(self->head + 4) : 0;
            return refuse(stream, status);
        }
        if (status == FERRY_OK && self->step == SENDING_READ)
            finish_request(stream);
        return status;
    }
    if (self->step == AWAITING_REQUEST)
        status = take_request(stream);
    else if (self->step == RECEIVING_WRITE && (status = pump_receive(&stream->pump)) == FERRY_OK)
        self->step = UNLOADING_WRITE;
    if (status == FERRY_OK && (self->step == LOADING_READ || self->step == UNLOADING_WRITE))
        status = settle_request(stream);
    return status < 0 ? refuse(stream, status) : status;
}

/* A writer whose bytes are all in the buffers of a slow link, or anyone who waits for a busy GPU,
 * would take silence for a dead rail. */
static bool owes_sign_of_life(struct stream *stream)
{
    if (!stream->target.held_up &&
        (stream->target.step != RECEIVING_WRITE || stream->pump.moved == 0))
        return false;
    uint64_t now = clock_now();
    if (now < stream->target.next_sign_of_life)
        return false;
    stream->target.next_sign_of_life = now + SECOND / 2;
    return true;
}

int stream_target_progress(struct stream *stream)
{
    int status = FERRY_OK;
    while (status == FERRY_OK && stream->pump.moved < TURN_BYTES)
        status = step(stream);
    if (status >= 0 && !pump_sending(&stream->pump) &&
        (stream->target.landed > 0 || owes_sign_of_life(stream))) {
        load_answer(stream, 0, 0, NULL);
        int sent = pump_send(&stream->pump);
        status = sent == FERRY_OK ? status : sent;
    }
    if (status < 0)
        return status;
    stream->rail.events = stream->target.held_up ? 0 : EPOLLIN;
    if (pump_sending(&stream->pump))
        stream->rail.events = EPOLLOUT;
    return status == FERRY_OK ? RAIL_AGAIN : FERRY_OK;
}

/* Moves frames through a non-blocking socket. Heads are buffered; payloads go by scatter-gather
 * straight between the socket and their place. One thread at a time.
 *
 * The steps return FERRY_OK when done, FERRY_PENDING to be repeated when the socket is ready,
 * FERRY_E_FAULT if the memory is bad, or another failure if the socket is. */
#ifndef FERRY_STREAM_PUMP_H
#define FERRY_STREAM_PUMP_H

#include <sys/uio.h>

#include "transport/stream/frame.h"

/* What is left to move: a head or the inbox, and the slices. */
struct pieces {
    size_t first, end;
    struct iovec list[WORK_SLICES + 1];
};

struct pump {
    int fd;
    uint64_t moved; /* Bytes in this turn. */
    bool drained;   /* A read in this turn came up short, so another would be wasted. */
    size_t inbox_start, inbox_end;
    struct pieces in, out;
    uint8_t inbox[LARGEST_FRAME_HEAD];
};

/* A rail gives way to the others after about this many bytes. */
enum { TURN_BYTES = 1 << 20 };

static inline void pump_begin_turn(struct pump *pump)
{
    pump->moved = 0;
    pump->drained = false;
}

static inline bool pump_sending(const struct pump *pump)
{
    return pump->out.first < pump->out.end;
}

/* Sets what pump_send() sends: @p head, then the local bytes of @p payload unless it is NULL.
 * Both are on loan until they are sent. */
void pump_load(struct pump *pump, uint8_t *head, size_t length, const struct work *payload);
int pump_send(struct pump *pump);

/* Points at the next @p length bytes, at most LARGEST_FRAME_HEAD, until the next step. */
int pump_peek(struct pump *pump, size_t length, const uint8_t **out);
void pump_skip(struct pump *pump, size_t length);

/* Sets where pump_receive() puts the next bytes: in the local memory of @p payload. */
void pump_expect(struct pump *pump, const struct work *payload);
int pump_receive(struct pump *pump);

#endif

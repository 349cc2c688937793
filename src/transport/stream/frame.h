/* The frames on a rail's byte stream; see docs/protocol.md. */
#ifndef FERRY_STREAM_FRAME_H
#define FERRY_STREAM_FRAME_H

#include "transport/transport.h"

enum frame_type {
    /* From the initiator: a header, then a descriptor for each of `value` slices. */
    FRAME_WRITE = 1, /* The bytes follow. */
    FRAME_READ = 2,
    FRAME_PULL = 3, /* A write whose bytes the target fetches; each descriptor says from where. */

    /* From the target, in the order of the requests. */
    FRAME_GREETING = 4, /* First of all; `value` holds flags of the transport's own. */
    FRAME_DONE = 5,     /* `value` writes have landed; 0 is a sign of life. */
    FRAME_DATA = 6,     /* The `value` bytes of one read follow. */
    FRAME_REFUSED = 7,  /* `value` is a negated ferry_status. Nothing follows, ever. */
};

enum {
    FRAME_HEADER_BYTES = 8, /* u32 type, u32 value */
    RANGE_BYTES = 12,       /* u64 address, u32 length */
    SOURCE_BYTES = 28,      /* The transport's own, after each range of a pull. */
    LARGEST_FRAME_HEAD = FRAME_HEADER_BYTES + WORK_SLICES * (RANGE_BYTES + SOURCE_BYTES),
    LARGEST_PAYLOAD = 16 << 20,
};

static inline size_t descriptor_bytes(enum frame_type type)
{
    return type == FRAME_PULL ? RANGE_BYTES + SOURCE_BYTES : RANGE_BYTES;
}

#endif

/* The requests on a target's rail, tcp or local, in a session that is already open. */
#include "target.h"

void write_prelude(unsigned options)
{
    say_hello(options, 1, 1);
    open_rail(options, 1);
}

static void seed_write_and_read(unsigned options)
{
    seed_begin(options);
    struct buffer *script = stream_frame(RAIL, FRAME_WRITE, 2);
    put_range(script, WRITABLE, 8);
    put_range(script, WRITABLE + REGION_BYTES - 8, 8);
    put_filler(script, 1, 12);
    put_filler(step(SEND | AT_ONCE, RAIL), 2, 4);
    script = stream_frame(RAIL, FRAME_READ, 2);
    put_range(script, READ_ONLY + REGION_BYTES - 8, 8);
    put_range(script, ALSO_WRITABLE, SMALL_OPERATION);
    seed_end("bytes_served", 24 + SMALL_OPERATION);
}

static void seed_pulls(void)
{
    seed_begin(WITH_LOCAL | WITH_MAPPING | WITH_MEMORY);
    for (int shared = 1; shared >= 0; shared--) {
        struct buffer *script = stream_frame(RAIL, FRAME_PULL, 1);
        put_range(script, ALSO_WRITABLE + REGION_BYTES - 64, 64);
        put_u64(script, PEER_BASE + PEER_BYTES - 64);
        put_local_key(script, shared);
    }
    /* The second is not counted on: a kernel may forbid process_vm_readv. */
    seed_end("bytes_served", 64);
}

/* The peer says that it is done with the region, and is in the middle of a write to it. */
static void seed_lie(void)
{
    seed_begin(0);
    put_range(stream_frame(RAIL, FRAME_READ, 1), WRITABLE, 8);
    put_range(stream_frame(RAIL, FRAME_WRITE, 1), WRITABLE, 8);
    struct buffer *script = step(SEND_FRAME | AT_ONCE, SESSION);
    put_u8(script, MESSAGE_DROPPED);
    put_u64(script, 1);
    step(TOGGLE_REGION, 0);
    put_filler(step(SEND, RAIL), 1, 8);
    seed_end("bytes_served", 8);
}

static void seed_slow_reader(void)
{
    seed_begin(WITH_SMALL_BUFFERS);
    struct buffer *script = step(SEND | UNREAD, RAIL);
    put_u32(script, FRAME_READ);
    put_u32(script, 1);
    put_range(script, READ_ONLY, REGION_BYTES);
    step(WAIT, 1);
    seed_end("bytes_served", REGION_BYTES);
}

void write_seeds(void)
{
    seed_write_and_read(0);
    seed_write_and_read(WITH_LOCAL | WITH_SEAMS);
    seed_pulls();
    seed_lie();
    seed_slow_reader();
}

/* The answers on an initiator's rail, tcp or local, in a session that is already open. */
#include "initiator.h"

/* The last place holds the batch that asks for the rail. It is cancelled before anything is sent,
 * so the input starts with the rail's first byte and no request. */
void write_prelude(unsigned options)
{
    put_entry(submit(BATCHES - 1, 0), FERRY_READ, 0, 1);
    welcome(options, 1, 0);
    announce(options);
    answer(1);
    accept_rail(options, 1);
    step(CANCEL, BATCHES - 1);
}

static void seed_write_and_read(unsigned options)
{
    seed_begin(options);
    stream_frame(RAIL, FRAME_GREETING, 0);
    struct buffer *script = submit(0, DRIVEN);
    put_entry(script, FERRY_WRITE, 0, 10000);
    put_entry(script, FERRY_READ, 100, 5);
    put_entry(script, FERRY_READ, 200, 11);
    stream_frame(RAIL, FRAME_DONE, 0);
    stream_frame(RAIL, FRAME_DONE, 1);
    put_filler(stream_frame(RAIL, FRAME_DATA, 16), 1, 7);
    put_filler(step(SEND, RAIL), 2, 9);
    seed_end("batches_succeeded", 1);
}

static void seed_pulls(void)
{
    seed_begin(WITH_LOCAL | WITH_MAPPING | WITH_MEMORY);
    stream_frame(RAIL, FRAME_GREETING, REACH_MAPPING | REACH_MEMORY);
    put_entry(submit(0, 0), FERRY_WRITE, 0, 20000);
    put_entry(submit(1, URGENT), FERRY_READ, 0, 20000);
    stream_frame(RAIL, FRAME_DONE, 1);
    seed_end("batches_succeeded", 2);
}

/* After the refusal each entry is tried alone, on a new rail. */
static void seed_refusal(void)
{
    seed_begin(0);
    stream_frame(RAIL, FRAME_GREETING, 0);
    struct buffer *script = submit(0, 0);
    put_entry(script, FERRY_READ, 0, 8);
    put_entry(script, FERRY_READ, 64, 8);
    stream_frame(RAIL, FRAME_REFUSED, -FERRY_E_RANGE);
    accept_rail(0, 2);
    stream_frame(RAIL, FRAME_GREETING, 0);
    put_filler(stream_frame(RAIL, FRAME_DATA, 8), 1, 8);
    stream_frame(RAIL, FRAME_REFUSED, -FERRY_E_FAULT);
    seed_end("bytes_read", 8);
}

void write_seeds(void)
{
    seed_write_and_read(WITH_SMALL_BUFFERS);
    seed_write_and_read(WITH_LOCAL | WITH_SEAMS);
    seed_pulls();
    seed_refusal();
}

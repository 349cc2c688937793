/* What an initiator is told, from the first byte: handshakes, devices, regions that batches are
 * then bound to and cut by, introductions, fences and drops. */
#include "base/error.h"
#include "initiator.h"

void write_prelude(unsigned options)
{
    (void)options;
}

static void seed_write(unsigned options)
{
    seed_begin(options);
    struct buffer *script = submit(0, NOTIFYING);
    put_entry(script, FERRY_WRITE, 16000, 800);
    put_entry(script, FERRY_WRITE, 16800, 100);
    welcome(options, 1, 0);
    announce(options);
    answer(1);
    accept_rail(options, 1);
    stream_frame(RAIL, FRAME_GREETING, 0);
    stream_frame(RAIL, FRAME_DONE, 1);
    put_u64(message(SESSION, MESSAGE_ACK), 3);
    answer(2);
    seed_end("notifications_sent", 1);
}

static void seed_local_read(void)
{
    const unsigned options =
        WITH_LOCAL | WITH_MAPPING | WITH_MEMORY | WITH_SEAMS | WITH_TWO_STREAMS;
    seed_begin(options);
    step(TOGGLE_REGION, 0);
    put_entry(submit(0, 0), FERRY_READ, 12000, 9000);
    welcome(options, 1, 0);
    announce(options);
    answer(1);
    accept_rail(options, 1);
    stream_frame(RAIL, FRAME_GREETING, 0);
    accept_rail(options, 2);
    stream_frame(RAIL + 1, FRAME_GREETING, 0);
    put_entry(submit(1, DRIVEN), FERRY_READ, PEER_BYTES - 64, 64);
    seed_end("bytes_read", 9000);
}

/* The rail is cut under a write whose region is being dropped, and then the session is. */
static void seed_troubles(void)
{
    seed_begin(0);
    put_entry(submit(0, 0), FERRY_WRITE, 0, 64);
    welcome(0, 1, 0);
    announce(0);
    answer(1);
    accept_rail(0, 1);
    stream_frame(RAIL, FRAME_GREETING, 0);
    struct buffer *script = message(SESSION, MESSAGE_DROP);
    put_u64(script, 1);
    put_u64(script, PEER_BASE);
    step(HANG_UP, RAIL);
    put_u64(message(SESSION, MESSAGE_FENCED), 1);
    step(HANG_UP, SESSION);
    welcome(0, 2, 2);
    put_end(step(SEND, SESSION), fail(FERRY_E_REVOKED, "go away"));
    seed_end("sessions_resumed", 1);
}

/* A query blocks the script, so its answer is sent ahead of it. */
static void seed_query(void)
{
    seed_begin(0);
    submit(0, 0);
    welcome(0, 1, 0);
    announce(0);
    answer(1);
    struct buffer *script = step(SEND_FRAME | AT_ONCE, SESSION);
    put_u8(script, MESSAGE_ANSWER);
    put_u64(script, 2);
    put_status(script, FERRY_OK);
    step(QUERY, 0);
    seed_end("batches_succeeded", 2);
}

void write_seeds(void)
{
    seed_write(0);
    seed_write(WITH_TOKEN | WITH_LOCAL);
    seed_local_read();
    seed_troubles();
    seed_query();
}

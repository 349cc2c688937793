/* Packets that the switch held back arrive after the end, and change nothing. */
#include "harness/lab.h"

#define LENGTH (64 * KIB)
#define PACKETS (LENGTH / 4096)
#define FIRST_RAIL "rdma/rxe0/rxe2"
#define SECOND_RAIL "rdma/rxe1/rxe3"
/* Shorter than it takes to give up on a silent rail. */
#define DEADLINE (300 * MILLISECOND)

static uint64_t their_packets(void)
{
    return nic_packets("rxe2") + nic_packets("rxe3");
}

/* One device, so that the write takes the rail that is already open. */
static struct fault *freeze_a_writer_with_writes_on_their_way(struct pair *pair)
{
    lab_require();
    *pair = PAIR(.length = LENGTH, .offered = true, .settings = "devices=rxe0",
                 .process.settings = "devices=rxe2");
    remote_submit(pair->process, pair->address, pair_reversed(pair, FERRY_WRITE));
    expect_ok(remote_finish(pair->process));
    pair_refill(pair);

    struct fault *hold = hold_packets_to("0");
    uint64_t packets = nic_packets("rxe2");
    remote_submit(pair->process, pair->address, pair_reversed(pair, FERRY_WRITE));
    wait_until(nic_packets("rxe2") >= packets + PACKETS);
    process_freeze(pair->process);
    expect_pattern(pair->local, LENGTH, MINE);
    return hold;
}

/* Without this the next two would pass on a switch that lost the packets. */
static void a_frozen_writers_held_writes_land_if_it_is_not_fenced(void **state)
{
    struct pair pair;
    fault_mend(freeze_a_writer_with_writes_on_their_way(&pair));
    wait_until(pattern_match(pair.local, LENGTH, THEIRS) == LENGTH);
}

static void expect_nothing_lands(const struct pair *pair, struct fault *hold)
{
    pattern_fill(pair->local, LENGTH, MARKER);
    fault_mend(hold);
    process_thaw(pair->process);
    expect_status(remote_finish(pair->process), FERRY_E_REVOKED);
    linger();
    expect_pattern(pair->local, LENGTH, MARKER);
}

static void nothing_lands_from_a_revoked_frozen_writer(void **state)
{
    struct pair pair;
    struct fault *hold = freeze_a_writer_with_writes_on_their_way(&pair);
    expect_ok(ferry_revoke(pair.channel, pair.process->id));
    expect_nothing_lands(&pair, hold);
}

static void nothing_lands_from_a_frozen_writer_in_memory_that_is_registered_again(void **state)
{
    struct pair pair;
    struct fault *hold = freeze_a_writer_with_writes_on_their_way(&pair);
    expect_ok(ferry_unregister(pair.channel, pair.local));
    expect_ok(ferry_register(pair.channel, pair.local, LENGTH, NULL));
    expect_nothing_lands(&pair, hold);
}

static struct pair pair_with_open_rails(void)
{
    lab_require();
    struct pair pair = RDMA_PAIR(.length = LENGTH, .offered = true);
    expect_exact(&pair, FIRST_RAIL);
    expect_exact(&pair, SECOND_RAIL);
    pair_refill(&pair);
    return pair;
}

/* A hold would outlast the queue pair's retries, which then fence it whatever Ferry does. */
static void a_timed_out_read_never_touches_its_buffer_again(void **state)
{
    struct pair pair = pair_with_open_rails();
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    struct fault *delay = fault_cause(OUR_NICS, "tc qdisc add dev port$n root netem delay 300ms",
                                      "tc qdisc del dev port$n root");
    /* On a busy machine the deadline may pass before the request, or after the reply. */
    for (bool replies_were_late = false; !replies_were_late;) {
        uint64_t packets = their_packets();
        int status =
            ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.timeout_ns = 100 * MILLISECOND));
        pattern_fill(pair.local, LENGTH, MARKER);
        expect_either(status, FERRY_E_TIMEOUT, FERRY_OK);
        pause_for(SECOND);
        expect_pattern(pair.local, LENGTH, MARKER);
        replies_were_late = status == FERRY_E_TIMEOUT && their_packets() >= packets + PACKETS;
    }
    fault_mend(delay);
    expect_working(pair.peer, pair.process);
}

static void a_timed_out_write_never_lands_on_the_next_one(void **state)
{
    struct pair pair = pair_with_open_rails();
    struct fault *hold = hold_packets_to("2");
    uint64_t packets = nic_packets("rxe0");
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    expect_status(ferry_transfer(pair.peer, &entry, 1,
                                 BATCH_OPTIONS(.timeout_ns = DEADLINE, .route = FIRST_RAIL)),
                  FERRY_E_TIMEOUT);
    wait_until(nic_packets("rxe0") >= packets + PACKETS);
    pattern_fill(pair.local, LENGTH, MARKER);
    expect_ok(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.route = SECOND_RAIL)));
    fault_mend(hold);
    linger();
    expect_remote_pattern(pair.process, pair.remote, LENGTH, MARKER);
}

static void the_first_copy_of_a_retried_write_never_lands_after_success(void **state)
{
    struct pair pair = pair_with_open_rails();
    struct fault *hold = hold_packets_to("2");
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    /* Until a write happens to take the rail that is held. */
    uint64_t retried = counter(pair.engine, "retried_bytes");
    while (counter(pair.engine, "retried_bytes") == retried)
        expect_ok(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.route = "rdma/rxe0")));
    expect_only_moved(&pair, entry);
    remote_fill(pair.process, pair.remote, LENGTH, MARKER);
    fault_mend(hold);
    linger();
    expect_remote_pattern(pair.process, pair.remote, LENGTH, MARKER);
}

static void a_notification_waits_for_held_data(void **state)
{
    struct pair pair = pair_with_open_rails();
    struct fault *hold = hold_packets_to(THEIR_NICS);
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    struct ferry_batch *batch = submit(pair.peer, &entry, 1, BATCH_OPTIONS(NOTIFY("landed")));
    linger();
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    assert_null(remote_receive(pair.process));
    fault_mend(hold);
    expect_ok(finish(batch));
    assert_string_equal(remote_receive(pair.process), "landed");
    expect_only_moved(&pair, entry);
}

SUITE(TEST(a_frozen_writers_held_writes_land_if_it_is_not_fenced),
      TEST(nothing_lands_from_a_revoked_frozen_writer),
      TEST(nothing_lands_from_a_frozen_writer_in_memory_that_is_registered_again),
      TEST(a_timed_out_read_never_touches_its_buffer_again),
      TEST(a_timed_out_write_never_lands_on_the_next_one),
      TEST(the_first_copy_of_a_retried_write_never_lands_after_success),
      TEST(a_notification_waits_for_held_data))

/* Bad peers, full queues, failed reads and dead links. */
#include "rig.h"

enum { PEERS = 3 };

/* Three peers of one engine, each with memory of its own. */
static void open_three(struct pair pairs[PEERS])
{
    pairs[0] = PAIR(.offered = true);
    for (size_t i = 1; i < PEERS; i++) {
        pairs[i] = pairs[0];
        pairs[i].process = PROCESS();
        pairs[i].peer = peer_open(pairs[0].channel, pairs[i].process->address);
        pairs[i].remote = remote_region(pairs[i].process, pairs[i].length, THEIRS);
        pairs[i].local = memory_private(pairs[i].length, MINE);
        expect_ok(ferry_register(pairs[0].channel, pairs[i].local, pairs[i].length, NULL));
    }
    for (size_t i = 0; i < PEERS; i++)
        pair_warm(&pairs[i]);
}

static void expect_the_others_work(const struct pair pairs[PEERS])
{
    for (size_t i = 1; i < PEERS; i++)
        for_each_op (op)
            expect_exact(&pairs[i], op);
}

static void a_frozen_peer_misses_its_deadline_and_two_others_carry_on(void **state)
{
    struct pair pairs[PEERS];
    open_three(pairs);
    for_each_op (op) {
        struct ferry_entry entry = pair_whole(&pairs[0], op);
        process_freeze(pairs[0].process);
        struct ferry_batch *stuck = submit_endless(pairs[0].peer, entry, NULL);
        expect_the_others_work(pairs);
        expect_status(ferry_batch_wait(stuck, 0), FERRY_PENDING);

        /* Stopping its reads may close an endpoint that the others' reads are on. */
        struct ferry_batch *spared = pair_start_endless(&pairs[1], FERRY_READ);
        ferry_batch_cancel(stuck);
        expect_status(finish(stuck), FERRY_E_CANCELLED);
        stuck = submit_endless(pairs[0].peer, entry, BATCH_OPTIONS(.timeout_ns = short_deadline()));
        expect_status(finish(stuck), FERRY_E_TIMEOUT);
        pattern_fill(pairs[0].local, pairs[0].length, MARKER);
        await_progress(spared, ferry_batch_progress(spared) + scaled_down(16 * MIB));
        ferry_batch_cancel(spared);
        expect_status(finish(spared), FERRY_E_CANCELLED);

        process_thaw(pairs[0].process);
        expect_the_others_work(pairs);
        expect_pattern(pairs[0].local, pairs[0].length, MARKER);
        expect_exact(&pairs[0], op);
    }
}

/* Its reads never complete, and hold their places in the queue until they are stopped. */
static void a_killed_peer_fails_alone(void **state)
{
    struct pair pairs[PEERS];
    open_three(pairs);
    struct ferry_batch *doomed = pair_start_endless(&pairs[0], FERRY_READ);
    process_kill(pairs[0].process);
    expect_the_others_work(pairs);
    expect_status(finish(doomed), FERRY_E_UNREACHABLE);
    wait_until(nics_count(FAKE_READS_IN_FLIGHT) == 0);
}

static int take_links_down(struct ferry_engine *engine, void *arguments)
{
    fake_set_down(EVERY_NIC, true);
    return FERRY_OK;
}

/* Nothing tells the reader, whose queues may be shared with its other peers. */
static void a_peer_whose_nics_fall_silent_delays_no_other(void **state)
{
    struct pair pairs[PEERS];
    open_three(pairs);
    expect_ok(process_call(pairs[0].process, take_links_down, NULL, 0));
    struct ferry_batch *stuck =
        submit_endless(pairs[0].peer, pair_whole(&pairs[0], FERRY_READ), NULL);
    wait_until(fake_count(0, FAKE_READS_IN_FLIGHT) > 0 && fake_count(1, FAKE_READS_IN_FLIGHT) > 0);
    expect_ok(transfer(pairs[1].peer, pair_whole(&pairs[1], FERRY_READ)));
    /* So it did not have to wait for the silent rails to stall, which a slow machine may. */
    if (scale() == 1)
        assert_int_equal(counter(pairs[0].engine, "rail_failures"), 0);
    expect_the_others_work(pairs);
    expect_status(ferry_batch_wait(stuck, 0), FERRY_PENDING);
}

static void a_full_queue_only_delays_reads(void **state)
{
    struct pair pair = PAIR(.offered = true, .settings = "max_operation=1000");
    uint64_t refused = nics_count(FAKE_POSTS_REFUSED);
    uint64_t overtaken = nics_count(FAKE_READS_OVERTAKEN);
    const unsigned one_in[] = {0, 3};
    for (size_t i = 0; i < COUNT(one_in); i++) {
        fake_refuse_posts(one_in[i]);
        expect_exact(&pair, FERRY_READ);
        expect_exact_from_peer(&pair, FERRY_WRITE);
    }
    assert_true(nics_count(FAKE_POSTS_REFUSED) > refused);
    assert_true(nics_count(FAKE_READS_OVERTAKEN) > overtaken);
    assert_int_equal(counter(pair.engine, "rail_failures"), 0);
    assert_int_equal(counter(pair.engine, "retried_bytes"), 0);
}

static void a_read_that_fails_is_done_again(void **state)
{
    struct pair pair = PAIR(.offered = true);
    pair_warm(&pair);
    fake_fail_reads(1);
    expect_exact(&pair, FERRY_READ);
    assert_true(counter(pair.engine, "rail_failures") > 0);
    assert_true(counter(pair.engine, "retried_bytes") > 0);
}

static void a_write_whose_fetch_fails_is_done_again(void **state)
{
    struct pair pair = PAIR(.offered = true);
    expect_exact_from_peer(&pair, FERRY_WRITE);
    fake_fail_reads(1);
    expect_exact_from_peer(&pair, FERRY_WRITE);
    assert_true(remote_counter(pair.process, "retried_bytes") > 0);
}

static void reads_that_always_fail_end_in_an_error_that_names_the_transport(void **state)
{
    struct pair pair = PAIR(.offered = true);
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    pair_warm(&pair);
    fake_fail_reads(UINT32_MAX);
    int status =
        ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.timeout_ns = 4 * short_deadline()));
    assert_true(status < 0);
    expect_message("%s", transport());
    fake_fail_reads(0);
    expect_exact(&pair, FERRY_READ);
}

static void the_other_nic_takes_over_and_then_tcp_until_the_links_return(void **state)
{
    struct pair_options options = {.offered = true, .length = 4 * MIB};
    options.settings = text_of("transports=%s,tcp", transport());
    snprintf(options.process.settings, sizeof(options.process.settings), "%s", options.settings);
    struct pair pair = pair_open(options);
    pair_warm(&pair);

    fake_set_down(0, true);
    uint64_t bytes = fake_count(1, FAKE_BYTES_READ);
    wait_until(expect_exact(&pair, FERRY_READ) && counter(pair.engine, "rail_failures") > 0);
    assert_true(fake_count(1, FAKE_BYTES_READ) - bytes >= pair.length);
    assert_string_equal(expect_exact(&pair, FERRY_WRITE), transport());

    fake_set_down(1, true);
    assert_string_equal(expect_exact(&pair, FERRY_WRITE), "tcp");
    assert_string_equal(expect_exact(&pair, FERRY_READ), "tcp");
    assert_true(counter(pair.engine, "fallbacks") > 0);

    fake_set_down(EVERY_NIC, false);
    struct ferry_entry entry = pair_entry(&pair, FERRY_READ, 0, 1);
    for (uint64_t give_up = now() + patience();; pause_for(10 * MILLISECOND)) {
        struct ferry_batch *batch = submit(pair.peer, &entry, 1, NULL);
        expect_ok(finish(batch));
        if (transport_is(ferry_batch_path(batch)))
            break;
        require(now() < give_up);
    }
    assert_string_equal(expect_exact(&pair, FERRY_WRITE), transport());
}

static struct ferry_batch *read_that_hangs(const struct pair *pair)
{
    struct ferry_entry entry = pair_whole(pair, FERRY_READ);
    pair_warm(pair);
    fake_set_down(EVERY_NIC, true);
    struct ferry_batch *batch = submit(pair->peer, &entry, 1, NULL);
    wait_until(nics_count(FAKE_READS_IN_FLIGHT) > 1);
    return batch;
}

static void a_cancelled_batch_leaves_no_read_in_the_nic(void **state)
{
    struct pair pair = PAIR(.offered = true);
    struct ferry_batch *batch = read_that_hangs(&pair);
    uint64_t dropped = nics_count(FAKE_READS_DROPPED);
    ferry_batch_cancel(batch);
    expect_status(finish(batch), FERRY_E_CANCELLED);
    assert_true(nics_count(FAKE_READS_DROPPED) > dropped);
    pattern_fill(pair.local, pair.length, MARKER);
    fake_set_down(EVERY_NIC, false);
    expect_working(pair.peer, pair.process);
    linger();
    expect_pattern(pair.local, pair.length, MARKER);
}

static void a_nic_that_is_slow_to_stop_its_reads_holds_no_worker(void **state)
{
    struct pair_options options = {.offered = true};
    options.settings = text_of("transports=%s,tcp threads=1", transport());
    snprintf(options.process.settings, sizeof(options.process.settings), "%s", options.settings);
    struct pair pair = pair_open(options);
    struct ferry_batch *batch = read_that_hangs(&pair);
    fake_hold_stopping(true);
    ferry_batch_cancel(batch);
    linger();

    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    entry.local = memory_private(entry.length, MINE);
    expect_ok(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.route = "tcp")));
    expect_pattern(entry.local, entry.length, THEIRS);
    /* UB gives up on its device after a while. */
    if (!transport_is("ub"))
        expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    fake_hold_stopping(false);
    expect_status(finish(batch), FERRY_E_CANCELLED);
}

static void a_peer_is_read_again_after_its_rails_have_closed_beside_anothers(void **state)
{
    struct pair pair = PAIR(.offered = true);
    struct process *other = PROCESS();
    struct ferry_entry entry = {pair.local, remote_region(other, KIB, THEIRS), KIB, FERRY_READ, 0};
    pair_warm(&pair);
    uint64_t rails = counter(pair.engine, "rails_open");
    for (int visit = 0; visit < 4; visit++) {
        struct ferry_peer *peer = NULL;
        expect_ok(ferry_peer_open(pair.channel, other->address, NULL, &peer));
        expect_ok(transfer(peer, entry));
        ferry_peer_close(peer);
        wait_until(counter(pair.engine, "rails_open") <= rails);
    }
    assert_int_equal(counter(pair.engine, "rail_failures"), 0);
}

static void an_engine_closes_with_its_own_reads_in_flight(void **state)
{
    struct pair pair = PAIR(.offered = true);
    struct ferry_batch *batch = read_that_hangs(&pair);
    engine_close(pair.engine);
    expect_status(finish(batch), FERRY_E_CLOSED);
    assert_int_equal(nics_count(FAKE_OBJECTS), 0);
}

static void an_engine_closes_while_it_fetches_a_peers_write(void **state)
{
    struct pair pair = PAIR(.offered = true);
    remote_submit_endless(pair.process, pair.address, pair_reversed(&pair, FERRY_WRITE));
    fake_set_down(EVERY_NIC, true);
    wait_until(nics_count(FAKE_READS_IN_FLIGHT) > 0);
    engine_close(pair.engine);
    assert_int_equal(nics_count(FAKE_OBJECTS), 0);
    assert_true(remote_finish(pair.process) < 0);
}

SUITE(TEST(a_frozen_peer_misses_its_deadline_and_two_others_carry_on),
      TEST(a_killed_peer_fails_alone), TEST(a_peer_whose_nics_fall_silent_delays_no_other),
      TEST(a_full_queue_only_delays_reads), TEST(a_read_that_fails_is_done_again),
      TEST(a_write_whose_fetch_fails_is_done_again),
      TEST(reads_that_always_fail_end_in_an_error_that_names_the_transport),
      TEST(the_other_nic_takes_over_and_then_tcp_until_the_links_return),
      TEST(a_cancelled_batch_leaves_no_read_in_the_nic),
      TEST(a_nic_that_is_slow_to_stop_its_reads_holds_no_worker),
      TEST(a_peer_is_read_again_after_its_rails_have_closed_beside_anothers),
      TEST(an_engine_closes_with_its_own_reads_in_flight),
      TEST(an_engine_closes_while_it_fetches_a_peers_write))

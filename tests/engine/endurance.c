/* What only shows over seconds: leaks, idle spinning and outages. */
#include "harness/suite.h"

enum { WINDOW = 250 };

static void move_small_pieces(const struct pair *pair, uint64_t count)
{
    for (uint64_t done = 0; done < count; done += WINDOW) {
        struct ferry_batch *batches[WINDOW];
        for (uint64_t i = 0; i < WINDOW; i++) {
            struct ferry_entry entry =
                pair_entry(pair, i < WINDOW / 2 ? FERRY_READ : FERRY_WRITE, i * KIB, 64);
            expect_ok(ferry_submit(pair->peer, &entry, 1, NULL, &batches[i]));
        }
        for (uint64_t i = 0; i < WINDOW; i++) {
            expect_ok(finish(batches[i]));
            ferry_batch_free(batches[i]);
        }
    }
}

static void a_million_small_transfers_use_a_few_connections_and_no_more_memory(void **state)
{
    struct pair pair = PAIR();
    pid_t pids[] = {getpid(), pair.process->pid};
    size_t descriptors[2];
    uint64_t resident[2];
    move_small_pieces(&pair, scaled_down(20000));
    for (size_t i = 0; i < COUNT(pids); i++) {
        descriptors[i] = usage_descriptors(pids[i]);
        resident[i] = usage_resident_bytes(pids[i]);
    }
    move_small_pieces(&pair, scaled_down(1000000));
    for (size_t i = 0; i < COUNT(pids); i++) {
        /* Rails that the first run did not need may have opened since. */
        assert_in_range(usage_descriptors(pids[i]), 1, descriptors[i] + 16);
        assert_true(SANITIZED || usage_resident_bytes(pids[i]) < resident[i] + 4 * MIB);
    }
    assert_int_equal(counter(pair.engine, "sessions_opened"), 1);
    assert_int_equal(counter(pair.engine, "rail_failures"), 0);
}

/* One window serves three cases: an idle initiator, its idle target, and a waiter. */
static void idling_and_waiting_on_a_frozen_peer_use_under_a_hundredth_of_a_core(void **state)
{
    const uint64_t window = 10 * SECOND;
    struct pair pair = PAIR();
    struct process *idle[] = {PROCESS(), PROCESS()};
    struct ferry_entry entry = {pointer_to(remote_private(idle[0], MIB, MINE)),
                                remote_region(idle[1], MIB, THEIRS), MIB, 0, 0};
    for_each_op (op) {
        entry.op = op;
        remote_submit(idle[0], idle[1]->address, entry);
        expect_ok(remote_finish(idle[0]));
    }
    expect_working(pair.peer, pair.process);
    process_freeze(pair.process);
    entry = pair_whole(&pair, FERRY_WRITE);
    struct ferry_batch *batch = submit(pair.peer, &entry, 1, BATCH_OPTIONS(NOTIFY("thawed")));

    pid_t pids[] = {getpid(), idle[0]->pid, idle[1]->pid};
    uint64_t cpu[COUNT(pids)];
    for (size_t i = 0; i < COUNT(pids); i++)
        cpu[i] = usage_cpu_ns(pids[i]);
    expect_status(ferry_batch_wait(batch, window), FERRY_PENDING);
    for (size_t i = 0; i < COUNT(pids); i++)
        assert_in_range(usage_cpu_ns(pids[i]) - cpu[i], 0, window / 100 * scale());

    process_thaw(pair.process);
    expect_ok(finish(batch));
    expect_only_moved(&pair, entry);
    assert_string_equal(remote_receive(pair.process), "thawed");
    assert_null(remote_receive(pair.process));
}

static void two_seconds_without_a_link_are_absorbed_or_retryable(void **state)
{
    struct pair pairs[] = {PAIR(.proxied = true), PAIR(.proxied = true)};
    const struct proxy_faults outages[] = {{.down = true},
                                           {.hold_requests = true, .hold_replies = true}};
    struct ferry_batch *batches[COUNT(pairs)];
    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct ferry_entry entry = pair_whole(&pairs[i], FERRY_WRITE);
        expect_working(pairs[i].peer, pairs[i].process);
        proxy_set(pairs[i].proxy, outages[i]);
        batches[i] = submit(pairs[i].peer, &entry, 1, BATCH_OPTIONS(NOTIFY("through")));
    }
    pause_for(2 * SECOND);
    /* Redialling backs off. */
    assert_in_range(proxy_totals(pairs[0].proxy).accepted, 1, 200);

    for (size_t i = 0; i < COUNT(pairs); i++) {
        proxy_heal(pairs[i].proxy);
        int status = finish(batches[i]);
        if (status == FERRY_OK) {
            expect_only_moved(&pairs[i], pair_whole(&pairs[i], FERRY_WRITE));
            assert_string_equal(remote_receive(pairs[i].process), "through");
        } else {
            assert_true(outages[i].down && ferry_status_retryable(status));
        }
        expect_working(pairs[i].peer, pairs[i].process);
        assert_null(remote_receive(pairs[i].process));
    }
}

static void a_link_that_is_down_at_first_contact_is_retryable(void **state)
{
    struct pair pair = PAIR(.proxied = true);
    PROXY_SET(pair.proxy, .down = true);
    expect_status(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)), FERRY_E_UNREACHABLE);
    proxy_heal(pair.proxy);
    expect_working(pair.peer, pair.process);
}

SUITE(TEST(a_link_that_is_down_at_first_contact_is_retryable),
      TEST(a_million_small_transfers_use_a_few_connections_and_no_more_memory),
      TEST(idling_and_waiting_on_a_frozen_peer_use_under_a_hundredth_of_a_core),
      TEST(two_seconds_without_a_link_are_absorbed_or_retryable))

/* Waiting, polling, cancelling, queues and priorities. */
#include "harness/suite.h"

/* A frozen peer cannot accept a session, so on any transport a first batch stays pending. */
static struct pair frozen_pair(void)
{
    struct pair pair = PAIR();
    process_freeze(pair.process);
    return pair;
}

static struct ferry_batch *submit_whole(const struct pair *pair, uint32_t op,
                                        const struct ferry_batch_options *options)
{
    struct ferry_entry entry = pair_whole(pair, op);
    return submit(pair->peer, &entry, 1, options);
}

static void a_wait_that_runs_out_leaves_the_batch_running(void **state)
{
    struct pair pair = frozen_pair();
    struct ferry_batch *batch = submit_whole(&pair, FERRY_READ, NULL);
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    uint64_t start = now();
    expect_status(ferry_batch_wait(batch, 20 * MILLISECOND), FERRY_PENDING);
    assert_true(now() - start >= 20 * MILLISECOND);
    assert_null(ferry_batch_results(batch));
    assert_int_equal(ferry_batch_progress(batch), 0);
    assert_string_equal(ferry_batch_path(batch), "");

    process_thaw(pair.process);
    expect_ok(ferry_batch_wait(batch, FERRY_FOREVER));
    expect_only_moved(&pair, pair_whole(&pair, FERRY_READ));
}

static void polling_alone_sees_a_batch_end(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op) {
        struct ferry_batch *batch = submit_whole(&pair, op, NULL);
        wait_until(ferry_batch_results(batch) != NULL);
        expect_ok(ferry_batch_wait(batch, 0));
    }
}

static void the_final_status_and_its_message_repeat(void **state)
{
    struct pair pair = PAIR();
    struct ferry_entry outside = pair_entry(&pair, FERRY_READ, 1, MIB);
    struct ferry_batch *failed = submit(pair.peer, &outside, 1, NULL);
    struct ferry_batch *succeeded = submit_whole(&pair, FERRY_READ, NULL);
    for (int asked = 0; asked < 3; asked++) {
        expect_ok(finish(succeeded));
        expect_status(ferry_unregister(pair.channel, pair.local), FERRY_E_NOT_FOUND);
        expect_status(finish(failed), FERRY_E_RANGE);
        expect_message("%" PRIx64, outside.remote);
        ferry_batch_cancel(failed);
        ferry_batch_cancel(succeeded);
    }
}

static void entries_and_notification_are_copied(void **state)
{
    struct pair pair = frozen_pair();
    struct ferry_entry entry = pair_entry(&pair, FERRY_WRITE, 10, 1000);
    char text[] = "first";
    struct ferry_batch *batch = submit(pair.peer, &entry, 1, BATCH_OPTIONS(NOTIFY(text)));
    entry = pair_whole(&pair, FERRY_READ);
    text[0] = 'w';
    process_thaw(pair.process);
    expect_ok(finish(batch));
    expect_only_moved(&pair, pair_entry(&pair, FERRY_WRITE, 10, 1000));
    assert_string_equal(remote_receive(pair.process), "first");
}

static void a_caller_who_promised_to_wait_need_not(void **state)
{
    struct pair pair = PAIR(.length = 4 * KIB);
    expect_working(pair.peer, pair.process);
    for_each_op (op) {
        pair_refill(&pair);
        process_freeze(pair.process);
        struct ferry_batch *batch =
            submit_whole(&pair, op, BATCH_OPTIONS(.flags = FERRY_WILL_WAIT));
        process_thaw(pair.process);
        wait_until(ferry_batch_results(batch) != NULL);
        expect_ok(finish(batch));
        expect_only_moved(&pair, pair_whole(&pair, op));
    }
}

static void cancelling_one_batch_spares_the_others(void **state)
{
    struct pair pair = PAIR();
    struct pair spared = pair;
    spared.local = memory_private(MIB, MINE);
    spared.remote = remote_region(pair.process, MIB, THEIRS);
    for_each_op (op) {
        pair_refill(&spared);
        struct ferry_batch *doomed = pair_start_endless(&pair, op);
        process_freeze(pair.process);
        struct ferry_batch *batch = submit_whole(&spared, op, NULL);
        ferry_batch_cancel(doomed);
        expect_status(finish(doomed), FERRY_E_CANCELLED);
        process_thaw(pair.process);
        expect_ok(finish(batch));
        expect_only_moved(&spared, pair_whole(&spared, op));
    }
}

static void a_batch_cancelled_before_it_could_start_never_does(void **state)
{
    struct pair pair = frozen_pair();
    struct ferry_batch *batch = submit_whole(&pair, FERRY_WRITE, BATCH_OPTIONS(NOTIFY("never")));
    ferry_batch_cancel(batch);
    expect_status(finish(batch), FERRY_E_CANCELLED);
    expect_status(ferry_batch_results(batch)[0], FERRY_E_CANCELLED);
    process_thaw(pair.process);
    expect_working(pair.peer, pair.process);
    expect_untouched(&pair);
    assert_null(remote_receive(pair.process));
}

static void a_peer_opened_twice_is_one_handle_and_its_batches_outlive_it(void **state)
{
    struct pair pair = frozen_pair();
    assert_ptr_equal(peer_open(pair.channel, pair.process->address), pair.peer);
    ferry_peer_close(pair.peer);
    struct ferry_batch *batch = submit_whole(&pair, FERRY_WRITE, NULL);
    ferry_peer_close(pair.peer);
    process_thaw(pair.process);
    expect_ok(finish(batch));
    expect_only_moved(&pair, pair_whole(&pair, FERRY_WRITE));
    expect_working(peer_open(pair.channel, pair.process->address), pair.process);
}

static void close_queue(void *queue)
{
    ferry_queue_close(queue);
}

static struct ferry_queue *queue_open(void)
{
    struct ferry_queue *queue = NULL;
    expect_ok(ferry_queue_open(&queue));
    cleanup_add(CLEANUP_RESOURCES, close_queue, queue);
    return queue;
}

static void a_queue_is_readable_exactly_while_it_has_tags(void **state)
{
    struct pair pair = frozen_pair();
    struct ferry_queue *queue = queue_open();
    struct ferry_batch *batch = submit_whole(&pair, FERRY_READ, NULL);
    int fd = ferry_queue_fd(queue);
    uint64_t tags[4];
    expect_ok(ferry_queue_watch(queue, batch, UINT64_MAX));
    assert_false(readable(fd, 0));
    assert_int_equal(ferry_queue_take(queue, tags, COUNT(tags)), 0);

    process_thaw(pair.process);
    assert_true(readable(fd, patience()));
    expect_ok(ferry_batch_wait(batch, 0));
    expect_ok(ferry_queue_watch(queue, batch, 0));
    expect_ok(ferry_queue_watch(queue, batch, 2));
    assert_int_equal(ferry_queue_take(queue, tags, 2), 2);
    assert_true(readable(fd, 0));
    assert_int_equal(ferry_queue_take(queue, tags + 2, 2), 1);
    assert_false(readable(fd, 0));
    assert_memory_equal(tags, ((uint64_t[]){UINT64_MAX, 0, 2}), 3 * sizeof(*tags));
}

static void a_queue_collects_from_several_engines_once_per_watch(void **state)
{
    enum { BATCHES = 300 };
    struct pair pairs[] = {PAIR(), PAIR()};
    struct ferry_queue *queue = queue_open();
    struct ferry_batch *batches[BATCHES];
    for (uint64_t i = 0; i < BATCHES; i++) {
        struct ferry_entry entry = pair_entry(&pairs[i % 2], FERRY_WRITE, i * KIB, KIB);
        batches[i] = submit(pairs[i % 2].peer, &entry, 1, NULL);
        expect_ok(ferry_queue_watch(queue, batches[i], 2 * i));
        expect_ok(ferry_queue_watch(queue, batches[i], 2 * i + 1));
    }
    bool seen[2 * BATCHES] = {false};
    for (size_t taken = 0; taken < COUNT(seen); taken++) {
        uint64_t tag = 0;
        assert_true(readable(ferry_queue_fd(queue), patience()));
        assert_int_equal(ferry_queue_take(queue, &tag, 1), 1);
        require(tag < COUNT(seen) && !seen[tag]);
        seen[tag] = true;
        expect_ok(ferry_batch_wait(batches[tag / 2], 0));
    }
    assert_false(readable(ferry_queue_fd(queue), 0));
}

static void a_queue_and_its_batches_may_go_in_either_order(void **state)
{
    struct pair pair = frozen_pair();
    struct ferry_queue *queue = queue_open();
    struct ferry_batch *freed = submit_whole(&pair, FERRY_READ, NULL);
    struct ferry_batch *running = submit_whole(&pair, FERRY_READ, NULL);
    expect_ok(ferry_queue_watch(queue, freed, 1));
    expect_ok(ferry_queue_watch(queue, running, 2));
    cleanup_forget(freed);
    ferry_batch_free(freed);
    uint64_t tag = 0;
    wait_until(ferry_queue_take(queue, &tag, 1) == 1);
    assert_int_equal(tag, 1);

    cleanup_forget(queue);
    ferry_queue_close(queue);
    process_thaw(pair.process);
    expect_ok(finish(running));
}

/* Of the bytes that two endless batches move while both run, the percentage of the later one. */
static uint64_t share_of_latecomer(uint32_t op, int32_t first_priority, int32_t second_priority)
{
    struct pair pair = PAIR();
    struct ferry_entry entry = pair_whole(&pair, op);
    struct ferry_batch *first =
        submit_endless(pair.peer, entry, BATCH_OPTIONS(.priority = first_priority));
    await_progress(first, 0);
    struct ferry_batch *second =
        submit_endless(pair.peer, entry, BATCH_OPTIONS(.priority = second_priority));
    uint64_t head_start = ferry_batch_progress(first);
    wait_until(ferry_batch_progress(first) - head_start + ferry_batch_progress(second) > 256 * MIB);
    uint64_t moved = ferry_batch_progress(second);
    uint64_t share = 100 * moved / (moved + ferry_batch_progress(first) - head_start);
    engine_close(pair.engine);
    return share;
}

static void equal_batches_share_the_rails(void **state)
{
    for_each_op (op)
        assert_in_range(share_of_latecomer(op, FERRY_PRIORITY_NORMAL, FERRY_PRIORITY_NORMAL), 25,
                        75);
}

static void a_high_priority_overtakes_bulk_work(void **state)
{
    for_each_op (op)
        assert_in_range(share_of_latecomer(op, FERRY_PRIORITY_NORMAL, FERRY_PRIORITY_HIGH), 76,
                        100);
}

static void a_low_priority_runs_when_nothing_else_waits(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op) {
        struct ferry_batch *bulk = pair_start_endless(&pair, op);
        struct ferry_batch *low =
            submit_whole(&pair, op, BATCH_OPTIONS(.priority = FERRY_PRIORITY_LOW));
        await_progress(bulk, ferry_batch_progress(bulk) + scaled_down(128 * MIB));
        assert_int_equal(ferry_batch_progress(low), 0);
        ferry_batch_cancel(bulk);
        expect_ok(finish(low));
    }
}

SUITE(TEST(a_wait_that_runs_out_leaves_the_batch_running), TEST(polling_alone_sees_a_batch_end),
      TEST(the_final_status_and_its_message_repeat), TEST(entries_and_notification_are_copied),
      TEST(a_caller_who_promised_to_wait_need_not), TEST(cancelling_one_batch_spares_the_others),
      TEST(a_batch_cancelled_before_it_could_start_never_does),
      TEST(a_peer_opened_twice_is_one_handle_and_its_batches_outlive_it),
      TEST(a_queue_is_readable_exactly_while_it_has_tags),
      TEST(a_queue_collects_from_several_engines_once_per_watch),
      TEST(a_queue_and_its_batches_may_go_in_either_order), TEST(equal_batches_share_the_rails),
      TEST(a_high_priority_overtakes_bulk_work), TEST(a_low_priority_runs_when_nothing_else_waits))

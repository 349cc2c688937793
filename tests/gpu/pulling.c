/* GPU memory over a transport that only reads, and whose NICs cannot reach a GPU. */
#include "rig.h"

static void expect_path(const struct pair *pair, const char *name)
{
    for_each_op (op) {
        struct ferry_entry entry = pair_entry(pair, op, 77, pair->length - 999);
        pair_refill(pair);
        struct ferry_batch *batch = submit(pair->peer, &entry, 1, NULL);
        expect_ok(finish(batch));
        expect_only_moved(pair, entry);
        assert_memory_equal(ferry_batch_path(batch), name, strlen(name));
        assert_non_null(strstr(ferry_batch_path(batch), "staged"));
    }
}

static void local_memory_is_staged_for_the_nic(void **state)
{
    for (int offered = 0; offered <= 1; offered++) {
        struct pair pair = PAIR_ON(0, ON_HOST, .length = 3 * MIB, .offered = offered);
        expect_path(&pair, transport());
        assert_int_equal(counter(pair.engine, "staged_bytes"), 2 * (pair.length - 999));
    }
}

static void remote_memory_goes_by_tcp_and_that_is_counted(void **state)
{
    struct pair pair = PAIR_ON(0, 1, .length = 3 * MIB, .offered = true);
    expect_path(&pair, "tcp");
    assert_true(counter(pair.engine, "fallbacks") > 0);
}

static void no_staged_copy_lands_after_a_cancel(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST);
    BEHAVE(.latency_ns = 2 * short_deadline());
    struct ferry_batch *batch = submit_endless(pair.peer, pair_whole(&pair, FERRY_READ), NULL);
    wait_until(fake_cuda_counts().queued_copies > 0);
    ferry_batch_cancel(batch);
    expect_status(finish(batch), FERRY_E_CANCELLED);
    pattern_fill(pair.local, pair.length, MARKER);
    wait_until(fake_cuda_counts().queued_copies == 0);
    expect_pattern(pair.local, pair.length, MARKER);
}

SUITE(TEST(local_memory_is_staged_for_the_nic), TEST(remote_memory_goes_by_tcp_and_that_is_counted),
      TEST(no_staged_copy_lands_after_a_cancel))

/* What Ferry leaves alone in the program's driver, and what it does when the driver fails. */
#include "rig.h"

static void ferry_never_initialises_the_driver(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST, .offered = true);
    expect_both_ways(&pair);
    for_each_op (op) {
        remote_submit(pair.process, pair.address, pair_reversed(&pair, op));
        expect_ok(remote_finish(pair.process));
    }
    assert_int_equal(remote_calls(pair.process, "cuInit"), 0);
}

static int initialise(struct ferry_engine *engine, void *unused)
{
    return (int)cuInit(0);
}

static void a_process_with_no_gpu_memory_gets_no_context(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST, .offered = true);
    expect_ok(process_call(pair.process, initialise, NULL, 0));
    expect_both_ways(&pair);
    expect_working(pair.peer, pair.process);
    assert_int_equal(remote_counts(pair.process).contexts, 0);
}

static void a_gpu_that_a_peer_uses_gets_no_context_here(void **state)
{
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = PAIR_ON(0, 1, .offered = true, .shared = shared);
        expect_both_ways(&pair);
        assert_int_equal(remote_counts(pair.process).contexts, 1 << 1);
    }
}

static void the_callers_context_stays_current(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST, .length = 4 * KIB);
    CUcontext before = NULL, after = NULL;
    gpu_enter(1);
    expect_cuda(cuCtxGetCurrent(&before));
    expect_ok(ferry_register(pair.channel, pair.local, pair.length, NULL));
    expect_both_ways(&pair);
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    expect_ok(ferry_transfer(
        pair.peer, &entry, 1,
        BATCH_OPTIONS(.flags = FERRY_AFTER_STREAM | FERRY_BLOCK_STREAM, .stream = stream_open(0))));
    engine_close(pair.engine);
    expect_cuda(cuCtxPopCurrent(&after));
    assert_ptr_equal(after, before);
    expect_cuda(cuCtxGetCurrent(&after));
    assert_null(after);
}

static void a_closed_engines_pinned_memory_serves_the_next(void **state)
{
    struct pair pair = PAIR_ON(0, 1);
    engine_close(pair.engine);
    uint64_t pinned = 0;
    for (int round = 0; round < 4; round++) {
        pair.engine = engine_open(NULL, NULL);
        pair.peer = peer_open(ferry_engine_channel(pair.engine), pair.process->address);
        expect_both_ways(&pair);
        engine_close(pair.engine);
        if (round == 0)
            pinned = fake_cuda_counts().pinned_bytes;
    }
    /* The module keeps the lists of its copies, whose number goes with their overlap. */
    wait_until(fake_cuda_counts().pinned_bytes < pinned + MIB);
}

static void an_idle_engine_makes_no_calls(void **state)
{
    struct pair pair = PAIR_ON(0, 1, .offered = true);
    expect_both_ways(&pair);
    linger();
    uint64_t mine = fake_cuda_calls("cu"), theirs = remote_calls(pair.process, "cu");
    linger();
    assert_int_equal(fake_cuda_calls("cu"), mine);
    assert_int_equal(remote_calls(pair.process, "cu"), theirs);
}

static void a_copy_that_the_driver_refuses_fails_its_batch_alone(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST, .offered = true);
    expect_both_ways(&pair);
    for_each_op (op) {
        struct ferry_entry entries[] = {pair_entry(&pair, op, 0, 100),
                                        pair_entry(&pair, op, KIB, 9)};
        driver_fail("cuLaunchKernel", CUDA_ERROR_LAUNCH_FAILED);
        expect_status(ferry_transfer(pair.peer, entries, 2, BATCH_OPTIONS(NOTIFY("never"))),
                      FERRY_E_DEVICE);
        expect_message("cuda:0");
        expect_message("CUDA_ERROR_LAUNCH_FAILED");
        driver_fail(NULL, CUDA_SUCCESS);
        expect_both_ways(&pair);
    }
    assert_null(remote_receive(pair.process));
}

static void a_gpu_that_breaks_under_a_batch_fails_it(void **state)
{
    for_each_op (op) {
        struct pair pair = PAIR_ON(1, ON_HOST, .offered = true);
        struct ferry_batch *batch = pair_start_endless(&pair, op);
        driver_break(1);
        expect_status(finish(batch), FERRY_E_DEVICE);
        expect_message("CUDA_ERROR_ECC_UNCORRECTABLE");
        gpu_place(0, ON_HOST);
        expect_working(pair.peer, pair.process);
        fake_cuda_break(1, false);
    }
}

static void a_failure_of_the_peers_gpu_is_reported_here(void **state)
{
    struct pair pair = PAIR_ON(ON_HOST, 1, .offered = true);
    expect_both_ways(&pair);
    for_each_op (op) {
        struct ferry_entry entries[] = {pair_entry(&pair, op, 0, 100),
                                        pair_entry(&pair, op, KIB, 9)};
        remote_driver_fail(pair.process, "cuLaunchKernel", CUDA_ERROR_LAUNCH_FAILED);
        expect_status(
            ferry_transfer(pair.peer, entries, 2, BATCH_OPTIONS(.timeout_ns = patience() / 4)),
            FERRY_E_DEVICE);
        remote_driver_fail(pair.process, NULL, CUDA_SUCCESS);
        expect_both_ways(&pair);
    }
}

/* It comes first, since a pool that was pinned is kept. */
static void memory_that_cannot_be_pinned_fails_the_batch_and_not_the_next(void **state)
{
    struct pair pair = PAIR_ON(0, ON_HOST);
    driver_fail("cuMemHostRegister", CUDA_ERROR_OUT_OF_MEMORY);
    expect_either(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)), FERRY_E_DEVICE,
                  FERRY_E_NO_MEMORY);
    expect_message("CUDA_ERROR_OUT_OF_MEMORY");
    driver_fail(NULL, CUDA_SUCCESS);
    expect_both_ways(&pair);
}

SUITE(TEST(memory_that_cannot_be_pinned_fails_the_batch_and_not_the_next),
      TEST(ferry_never_initialises_the_driver), TEST(a_process_with_no_gpu_memory_gets_no_context),
      TEST(a_gpu_that_a_peer_uses_gets_no_context_here), TEST(the_callers_context_stays_current),
      TEST(a_closed_engines_pinned_memory_serves_the_next), TEST(an_idle_engine_makes_no_calls),
      TEST(a_copy_that_the_driver_refuses_fails_its_batch_alone),
      TEST(a_gpu_that_breaks_under_a_batch_fails_it),
      TEST(a_failure_of_the_peers_gpu_is_reported_here))

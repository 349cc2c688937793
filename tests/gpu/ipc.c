/* GPUs of two processes on one host: what is mapped, when it is dropped, and the ways round. */
#include "rig.h"

static struct pair mapped_pair(bool shared)
{
    struct pair pair = PAIR_ON(0, 1, .length = 4 * MIB, .offered = true, .shared = shared);
    expect_both_ways(&pair);
    assert_true(fake_cuda_counts().imports > 0);
    assert_true(remote_counts(pair.process).imports > 0);
    return pair;
}

static void expect_nothing_mapped_here(void)
{
    wait_until(fake_cuda_counts().imports == 0 && fake_cuda_counts().handles == 0);
}

static void memory_is_mapped_once_and_nothing_is_staged(void **state)
{
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = mapped_pair(shared);
        uint64_t opens = fake_cuda_calls("cuIpcOpen") + fake_cuda_calls("cuMemImport");
        for (int round = 0; round < 3; round++)
            expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_READ)));
        assert_int_equal(fake_cuda_calls("cuIpcOpen") + fake_cuda_calls("cuMemImport"), opens);
        assert_int_equal(counter(pair.engine, "staged_bytes"), 0);
        assert_int_equal(counter(pair.engine, "fallbacks"), 0);
    }
}

static void a_dead_owners_memory_is_unmapped_with_nothing_sent(void **state)
{
    for (int shared = 0; shared <= 1; shared++) {
        process_kill(mapped_pair(shared).process);
        expect_nothing_mapped_here();
    }
}

static void a_dead_writers_memory_is_unmapped_at_its_target(void **state)
{
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = PAIR_ON(0, 1, .offered = true, .shared = shared);
        remote_submit(pair.process, pair.address, pair_reversed(&pair, FERRY_WRITE));
        expect_ok(remote_finish(pair.process));
        assert_true(fake_cuda_counts().imports > 0);
        process_kill(pair.process);
        expect_nothing_mapped_here();
    }
}

static void memory_is_unmapped_by_the_time_unregister_returns(void **state)
{
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = mapped_pair(shared);
        remote_unregister(pair.process, pair.remote);
        assert_int_equal(fake_cuda_counts().imports, 0);
        expect_ok(ferry_unregister(pair.channel, pair.local));
        assert_int_equal(remote_counts(pair.process).imports, 0);
        assert_int_equal(counter(pair.engine, "sessions_revoked"), 0);
        assert_int_equal(remote_counter(pair.process, "sessions_revoked"), 0);
    }
}

static void memory_is_unmapped_by_the_time_its_engine_has_closed(void **state)
{
    struct pair pair = mapped_pair(false);
    engine_close(pair.engine);
    assert_int_equal(remote_counts(pair.process).imports, 0);
    assert_int_equal(fake_cuda_counts().imports, 0);
}

static void a_revoked_reader_lets_go(void **state)
{
    remote_revoke(mapped_pair(false).process, FERRY_ALL_PEERS);
    expect_nothing_mapped_here();
}

static void a_frozen_importer_cannot_hold_up_unregister_and_lets_go_when_it_thaws(void **state)
{
    struct pair pair = mapped_pair(false);
    process_freeze(pair.process);
    expect_ok(ferry_unregister(pair.channel, pair.local));
    gpu_free(pair.local);
    process_thaw(pair.process);
    wait_until(remote_counts(pair.process).imports == 0);
    expect_working(pair.peer, pair.process);
}

static void unregistering_other_memory_leaves_mappings_alone(void **state)
{
    struct pair pair = mapped_pair(false);
    uint64_t theirs = remote_region(pair.process, pair.length, THEIRS);
    void *mine = memory_on(0, MIB, MINE);
    expect_ok(ferry_register(pair.channel, mine, MIB, NULL));
    expect_both_ways(&pair);
    uint64_t closes = fake_cuda_calls("cuIpcClose");
    remote_unregister(pair.process, theirs);
    expect_ok(ferry_unregister(pair.channel, mine));
    assert_int_equal(fake_cuda_calls("cuIpcClose"), closes);
    assert_int_equal(remote_calls(pair.process, "cuIpcClose"), 0);
}

static void any_of_many_regions_is_unmapped_when_it_is_unregistered(void **state)
{
    enum { REGIONS = 48, STRIDE = 8 * KIB };
    struct pair pair = PAIR_ON(0, 1);
    for (uint64_t at = 0; at < REGIONS * STRIDE; at += STRIDE)
        expect_ok(ferry_register(pair.channel, pair.local + at, KIB, NULL));
    const uint64_t victims[] = {REGIONS - 1, 0, REGIONS - 3};
    for (size_t i = 0; i < COUNT(victims); i++) {
        uint8_t *victim = pair.local + victims[i] * STRIDE;
        for (uint64_t at = 0; at < REGIONS * STRIDE; at += STRIDE)
            expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_WRITE, at, KIB)));
        assert_true(remote_counts(pair.process).imports > 0);
        expect_ok(ferry_unregister(pair.channel, victim));
        assert_int_equal(remote_counts(pair.process).imports, 0);
        expect_ok(ferry_register(pair.channel, victim, KIB, NULL));
    }
}

/* Unmapping waits for the GPU, and no stream may be blocked meanwhile. */
static void blocking_a_stream_waits_for_an_unmapping_only_until_the_deadline(void **state)
{
    struct pair pair = mapped_pair(false);
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    entry.remote = remote_region(pair.process, pair.length, THEIRS);
    CUstream stream = stream_open(0);
    uint64_t closes = fake_cuda_calls("cuIpcClose");
    struct gate *gate = gate_close(0, stream_open(0));
    remote_unregister(pair.process, pair.remote);
    wait_until(fake_cuda_calls("cuIpcClose") > closes);
    expect_status(ferry_transfer(pair.peer, &entry, 1,
                                 BATCH_OPTIONS(.flags = FERRY_BLOCK_STREAM, .stream = stream,
                                               .timeout_ns = short_deadline())),
                  FERRY_E_TIMEOUT);
    expect_message("unmap");
    gate_open(gate);
    expect_ok(ferry_transfer(pair.peer, &entry, 1,
                             BATCH_OPTIONS(.flags = FERRY_BLOCK_STREAM, .stream = stream)));
}

static void ordinals_need_not_agree(void **state)
{
    gpu_allocate(0, KIB);
    variable_set("CUDA_VISIBLE_DEVICES", "1");
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = PAIR_ON(1, 0, .offered = true, .shared = shared);
        expect_both_ways(&pair);
        assert_int_equal(counter(pair.engine, "staged_bytes"), 0);
    }
}

static void unpin(void *memory)
{
    gpu_enter(0);
    expect_cuda(cuMemHostUnregister(memory));
    gpu_leave();
}

static void pinned_memory_from_ferry_alloc_is_copied_by_the_gpus(void **state)
{
    struct pair pair = PAIR_ON(ON_HOST, 1, .length = 3 * MIB, .shared = true);
    gpu_enter(0);
    expect_cuda(cuMemHostRegister(pair.local, pair.length, CU_MEMHOSTREGISTER_PORTABLE));
    gpu_leave();
    cleanup_add(CLEANUP_PROCESSES, unpin, pair.local);
    memory_allow_races(pair.local, pair.length);
    expect_ok(ferry_register(pair.channel, pair.local + 4099, 2 * MIB, NULL));
    for_each_op (op) {
        struct ferry_entry entry = {pair.local + 5000, pair.remote + 77, MIB + 1, op, 0};
        pair_refill(&pair);
        expect_ok(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.route = "cuda")));
        expect_only_moved(&pair, entry);
    }
    assert_int_equal(counter(pair.engine, "staged_bytes"), 0);
    assert_int_equal(remote_counter(pair.process, "staged_bytes"), 0);

    uint64_t pinned = remote_counts(pair.process).pinned_bytes;
    expect_ok(ferry_unregister(pair.channel, pair.local + 4099));
    assert_int_equal(remote_counts(pair.process).pinned_bytes, pinned - pair.length);
}

static void expect_a_reported_way_round(const char *lacking)
{
    struct fake_cuda_behaviour behaviour = {0};
    snprintf(behaviour.lacks, sizeof(behaviour.lacks), "%s", lacking);
    behave(behaviour);
    variable_set("FAKE_CUDA_LACKS", lacking);
    for (int shared = 0; shared <= 1; shared++) {
        struct pair pair = PAIR_ON(0, 1, .offered = true, .shared = shared);
        expect_both_ways(&pair);
        assert_true(counter(pair.engine, "fallbacks") > 0);
        assert_true(counter(pair.engine, "staged_bytes") > 0);
        expect_nothing_mapped_here();
    }
}

static void gpus_with_no_path_between_them_stage_and_say_so(void **state)
{
    expect_a_reported_way_round("peer");
}

static void a_host_that_forbids_ipc_stages_and_says_so(void **state)
{
    expect_a_reported_way_round("ipc");
}

SUITE(TEST(memory_is_mapped_once_and_nothing_is_staged),
      TEST(a_dead_owners_memory_is_unmapped_with_nothing_sent),
      TEST(a_dead_writers_memory_is_unmapped_at_its_target),
      TEST(memory_is_unmapped_by_the_time_unregister_returns),
      TEST(memory_is_unmapped_by_the_time_its_engine_has_closed), TEST(a_revoked_reader_lets_go),
      TEST(a_frozen_importer_cannot_hold_up_unregister_and_lets_go_when_it_thaws),
      TEST(unregistering_other_memory_leaves_mappings_alone),
      TEST(any_of_many_regions_is_unmapped_when_it_is_unregistered), TEST(ordinals_need_not_agree),
      TEST(pinned_memory_from_ferry_alloc_is_copied_by_the_gpus),
      TEST(gpus_with_no_path_between_them_stage_and_say_so),
      TEST(a_host_that_forbids_ipc_stages_and_says_so),
      TEST(blocking_a_stream_waits_for_an_unmapping_only_until_the_deadline))

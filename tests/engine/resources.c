/* What an engine holds is bounded, and is given back. */
#include "harness/suite.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void a_closed_engine_leaves_no_descriptor_thread_or_mapping(void **state)
{
    struct process *process = PROCESS();
    uint64_t region = remote_shared(process, MIB, THEIRS);
    remote_register(process, region, MIB, NULL, FERRY_READ_WRITE);
    uint8_t *local = memory_private(MIB, MINE);
    /* A sanitizer starts a thread of its own with the program's first. */
    engine_close(engine_open(NULL, NULL));
    size_t descriptors = usage_descriptors(getpid());
    size_t threads = usage_threads(getpid());

    for (int round = 0; round < 5; round++) {
        struct ferry_engine *engine = engine_open(NULL, NULL);
        struct ferry_peer *peer = peer_open(ferry_engine_channel(engine), process->address);
        channel_open(engine, "spare");
        for_each_op (op)
            expect_ok(transfer(peer, (struct ferry_entry){local, region, MIB, op, 0}));
        engine_close(engine);
        assert_int_equal(usage_descriptors(getpid()), descriptors);
        assert_int_equal(usage_shared_mappings(getpid()), 0);
        wait_until(usage_threads(getpid()) <= threads);
    }
}

static void nothing_connects_before_the_first_batch(void **state)
{
    struct endpoint listener = endpoint_listen(8);
    struct ferry_peer *peer =
        peer_open(ferry_engine_channel(engine_open(NULL, NULL)), listener.address);
    linger();
    assert_false(readable(listener.fd, 0));
    submit(peer, NULL, 0, NULL);
    assert_true(readable(listener.fd, patience()));
}

static const char *quick_to_idle(void)
{
    return text_of("idle_timeout=%" PRIu64 "ms", short_deadline() / MILLISECOND);
}

static void an_idle_session_closes_and_opens_again_as_needed(void **state)
{
    struct pair pair = PAIR(.settings = quick_to_idle());
    size_t mine = usage_descriptors(getpid());
    size_t theirs = usage_descriptors(pair.process->pid);
    for (int round = 0; round < 2; round++) {
        expect_working(pair.peer, pair.process);
        wait_until(usage_descriptors(getpid()) == mine);
        wait_until(usage_descriptors(pair.process->pid) == theirs);
        wait_until(remote_session_count(pair.process) == 0);
        wait_until(counter(pair.engine, "rails_open") == 0);
    }
    assert_true(counter(pair.engine, "sessions_opened") >= 2);
}

static void small_reads_are_never_refused_whatever_the_gap_before_them(void **state)
{
    struct pair pair = PAIR(.settings = "idle_timeout=10ms");
    uint64_t seed = 4;
    for (uint64_t round = 0; round < scaled_down(40); round++) {
        pause_for(random_below(&seed, 25 * MILLISECOND));
        expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_READ, round * 64, 64)));
        expect_pattern(pair.local, (round + 1) * 64, THEIRS);
    }
}

static void a_session_with_work_is_not_idle(void **state)
{
    struct pair pair = PAIR(.settings = quick_to_idle());
    struct ferry_batch *batch = pair_start_endless(&pair, FERRY_WRITE);
    process_freeze(pair.process);
    expect_status(ferry_batch_wait(batch, 4 * short_deadline()), FERRY_PENDING);
    process_thaw(pair.process);
    await_progress(batch, ferry_batch_progress(batch) + scaled_down(32 * MIB));
}

static void a_target_forgets_a_killed_initiator(void **state)
{
    struct pair pair = PAIR(.settings = quick_to_idle(), .offered = true);
    size_t descriptors = usage_descriptors(getpid());
    remote_submit_endless(pair.process, pair.address, pair_reversed(&pair, FERRY_WRITE));
    require(kill(pair.process->pid, SIGKILL) == 0);
    process_wait(pair.process);
    wait_until(session_count(pair.channel) == 0);
    wait_until(usage_descriptors(getpid()) == descriptors);
}

static int map_and_unmap(struct ferry_engine *engine, void *arguments)
{
    for (uint64_t round = 0; round < scaled_down(20000); round++) {
        size_t length = (1 + round % 64) * page_size();
        void *memory = mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED || munmap(memory, length) != 0)
            return false;
    }
    return true;
}

static void an_idle_engine_is_small_and_ignores_the_programs_mappings(void **state)
{
    struct pair pair = PAIR(.length = 64 * KIB);
    expect_working(pair.peer, pair.process);
    uint64_t resident = usage_resident_bytes(pair.process->pid);
    assert_true(process_call(pair.process, map_and_unmap, NULL, 0));
    /* Under a sanitizer, resident memory is mostly the sanitizer's. */
    if (!SANITIZED) {
        /* A provider's buffers are not ours to size. */
        assert_in_range(resident, 1, (strcmp(transport(), "fabric") == 0 ? 128 : 16) * MIB);
        assert_in_range(usage_resident_bytes(pair.process->pid), 1, resident + 256 * KIB);
    }
    expect_working(pair.peer, pair.process);
}

static int use_up_descriptors(struct ferry_engine *engine, void *arguments)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = *(bool *)arguments ? 0 : limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit);
}

static int try_to_open_things(struct ferry_engine *engine, void *arguments)
{
    int *statuses = arguments;
    struct ferry_queue *queue = NULL;
    void *memory = NULL;
    statuses[0] = ferry_engine_open(NULL, &engine);
    statuses[1] = ferry_queue_open(&queue);
    statuses[2] = ferry_alloc(MIB, &memory);
    return FERRY_OK;
}

static void running_out_of_descriptors_is_an_error_that_passes(void **state)
{
    struct pair pair = PAIR();
    int statuses[3] = {0};
    expect_ok(process_call(pair.process, use_up_descriptors, &(bool){true}, sizeof(bool)));
    process_call(pair.process, try_to_open_things, statuses, sizeof(statuses));
    expect_either(statuses[0], FERRY_E_SYSTEM, FERRY_E_NO_TRANSPORT);
    expect_status(statuses[1], FERRY_E_SYSTEM);
    expect_status(statuses[2], FERRY_E_SYSTEM);

    uint64_t cpu = usage_cpu_ns(pair.process->pid);
    uint64_t wait = 4 * short_deadline();
    expect_either(ferry_transfer(pair.peer, NULL, 0, BATCH_OPTIONS(.timeout_ns = wait)),
                  FERRY_E_TIMEOUT, FERRY_E_UNREACHABLE);
    assert_in_range(usage_cpu_ns(pair.process->pid) - cpu, 0, wait / 10);
    expect_ok(process_call(pair.process, use_up_descriptors, &(bool){false}, sizeof(bool)));
    expect_working(pair.peer, pair.process);
}

SUITE(TEST(a_closed_engine_leaves_no_descriptor_thread_or_mapping),
      TEST(nothing_connects_before_the_first_batch),
      TEST(an_idle_session_closes_and_opens_again_as_needed),
      TEST(small_reads_are_never_refused_whatever_the_gap_before_them),
      TEST(a_session_with_work_is_not_idle), TEST(a_target_forgets_a_killed_initiator),
      TEST(an_idle_engine_is_small_and_ignores_the_programs_mappings),
      TEST(running_out_of_descriptors_is_an_error_that_passes))

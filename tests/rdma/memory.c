/* What is pinned and what the kernel holds: limits, staging, and release when a session ends. */
#include "harness/nics.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define LOCKED_LIMIT (4 * MIB)
#define TOO_MUCH (6 * MIB)

static uint64_t pinned_kib(pid_t pid)
{
    const char *line = strstr(file_text(text_of("/proc/%d/status", pid)), "VmPin:");
    require(line != NULL);
    return strtoull(line + strlen("VmPin:"), NULL, 10);
}

static int register_past_the_limit(struct ferry_engine *engine, void *message)
{
    require(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LOCKED_LIMIT, LOCKED_LIMIT}) == 0);
    int status =
        ferry_register(ferry_engine_channel(engine), memory_zeroed(TOO_MUCH, 0), TOO_MUCH, NULL);
    snprintf(message, KIB, "%s", ferry_last_error());
    return status;
}

static void the_locked_memory_limit_is_explained_and_nothing_stays_pinned(void **state)
{
    /* Root has no limit, and the other user may have no way into the build's folder. */
    struct pair_options options = {.length = 64 * KIB, .process.other_user = geteuid() == 0};
    snprintf(options.process.settings, sizeof(options.process.settings),
             "max_registration=1MiB module_path=/proc/self/fd/%d",
             cleanup_descriptor(open(MODULE_FOLDER, O_RDONLY | O_DIRECTORY)));
    struct pair pair = rdma_pair_open(options);
    uint64_t pinned = pinned_kib(pair.process->pid);

    char message[KIB] = "";
    expect_status(process_call(pair.process, register_past_the_limit, message, sizeof(message)),
                  FERRY_E_LIMIT);
    expect_text(message, "%" PRIu64 " bytes", TOO_MUCH);
    expect_text(message, "limit of %" PRIu64, LOCKED_LIMIT);
    expect_text(message, "ulimit -l");
    assert_int_equal(pinned_kib(pair.process->pid), pinned);
    assert_int_equal(peer_region_count(pair.peer), 1);
    expect_working(pair.peer, pair.process);
}

static void local_memory_is_staged_only_while_it_is_unregistered(void **state)
{
    struct pair pair = RDMA_PAIR(.length = 3 * MIB + 5);
    expect_exact(&pair, NULL);
    uint64_t staged = counter(pair.engine, "staged_bytes");
    assert_in_range(staged, 2 * pair.length,
                    2 * pair.length + counter(pair.engine, "retried_bytes"));

    expect_ok(ferry_register(pair.channel, pair.local, pair.length,
                             REGION_OPTIONS(.access = FERRY_LOCAL_ONLY)));
    expect_exact(&pair, NULL);
    assert_int_equal(counter(pair.engine, "staged_bytes"), staged);
}

static void read_only_pages_are_sent_and_served_without_staging(void **state)
{
    struct pair pair = RDMA_PAIR(.length = 256 * KIB);
    require(mprotect(pair.local, pair.length, PROT_READ) == 0);
    expect_ok(ferry_register(pair.channel, pair.local, pair.length,
                             REGION_OPTIONS(.access = FERRY_READ_ONLY)));
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)));
    expect_remote_pattern(pair.process, pair.remote, pair.length, MINE);

    remote_fill(pair.process, pair.remote, pair.length, THEIRS);
    remote_submit(pair.process, pair.address, pair_reversed(&pair, FERRY_READ));
    expect_ok(remote_finish(pair.process));
    expect_remote_pattern(pair.process, pair.remote, pair.length, MINE);
    assert_int_equal(counter(pair.engine, "staged_bytes"), 0);
}

static void a_read_into_read_only_pages_is_a_fault(void **state)
{
    struct pair pair = RDMA_PAIR(.length = 256 * KIB);
    require(mprotect(pair.local, pair.length, PROT_READ) == 0);
    expect_ok(ferry_register(pair.channel, pair.local, pair.length,
                             REGION_OPTIONS(.access = FERRY_READ_ONLY)));
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    expect_status(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(.timeout_ns = 10 * SECOND)),
                  FERRY_E_FAULT);
    expect_untouched(&pair);
    expect_working(pair.peer, pair.process);
}

static void queue_pairs_open_on_first_use_and_close_when_idle(void **state)
{
    struct pair pair = RDMA_PAIR(.length = 256 * KIB, .settings = "idle_timeout=1s");
    assert_int_equal(kernel_resources("qp", getpid()), 0);
    struct ferry_batch *batch = pair_start_endless(&pair, FERRY_WRITE);
    wait_until(kernel_resources("qp", getpid()) == our_nics().count);
    assert_true(kernel_resources("qp", pair.process->pid) > 0);
    ferry_batch_cancel(batch);
    expect_status(finish(batch), FERRY_E_CANCELLED);
    expect_exact(&pair, NULL);

    wait_until(counter(pair.engine, "rails_open") == 0);
    wait_until(kernel_resources("qp", getpid()) == 0);
    wait_until(kernel_resources("qp", pair.process->pid) == 0);
    expect_exact(&pair, NULL);
}

static void a_killed_target_ends_its_batches_and_their_queue_pairs(void **state)
{
    struct pair pair = RDMA_PAIR(.offered = true);
    struct ferry_batch *batch = pair_start_endless(&pair, FERRY_READ);
    process_kill(pair.process);
    expect_status(finish(batch), FERRY_E_UNREACHABLE);
    expect_message("%s", pair.process->address);
    wait_until(kernel_resources("qp", getpid()) == 0);
}

static void a_killed_initiator_leaves_no_queue_pair_at_its_target(void **state)
{
    struct pair pair = RDMA_PAIR(.offered = true, .settings = "idle_timeout=1s");
    remote_submit_endless(pair.process, pair.address, pair_reversed(&pair, FERRY_WRITE));
    assert_true(kernel_resources("qp", getpid()) > 0);
    process_kill(pair.process);
    wait_until(kernel_resources("qp", getpid()) == 0);
}

static void a_frozen_target_still_serves_reads_and_writes(void **state)
{
    struct pair pair = RDMA_PAIR(.length = 64 * KIB, .offered = true);
    const char *route = text_of("rdma/%s/%s", our_nics().names[0], their_nics().names[0]);
    expect_exact(&pair, route);
    process_freeze(pair.process);
    struct ferry_entry write = pair_whole(&pair, FERRY_WRITE);
    struct ferry_entry read = pair_whole(&pair, FERRY_READ);
    pattern_fill(pair.local, pair.length, MARKER);
    expect_ok(ferry_transfer(pair.peer, &write, 1, BATCH_OPTIONS(.route = route)));
    pattern_fill(pair.local, pair.length, MINE);
    expect_ok(ferry_transfer(pair.peer, &read, 1, BATCH_OPTIONS(.route = route)));
    expect_pattern(pair.local, pair.length, MARKER);
}

SUITE(TEST(the_locked_memory_limit_is_explained_and_nothing_stays_pinned),
      TEST(local_memory_is_staged_only_while_it_is_unregistered),
      TEST(read_only_pages_are_sent_and_served_without_staging),
      TEST(a_read_into_read_only_pages_is_a_fault),
      TEST(queue_pairs_open_on_first_use_and_close_when_idle),
      TEST(a_killed_target_ends_its_batches_and_their_queue_pairs),
      TEST(a_killed_initiator_leaves_no_queue_pair_at_its_target),
      TEST(a_frozen_target_still_serves_reads_and_writes))

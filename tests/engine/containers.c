/* Peers on this host that the kernel keeps apart still get exact bytes, by a reported path. */
#include "harness/suite.h"

#include <sched.h>

/* Both hold other bytes at the same address, so reading the wrong process cannot pass. */
static const char *move_between(struct process *initiator, struct process *target, uint32_t op)
{
    uint64_t near = remote_private(initiator, MIB, MINE);
    uint64_t far = remote_region(target, MIB, THEIRS);
    assert_int_equal(near, far);
    remote_submit(initiator, target->address,
                  (struct ferry_entry){pointer_to(near), far, MIB, op, 0});
    expect_ok(remote_finish(initiator));
    expect_remote_pattern(initiator, near, MIB, op == FERRY_READ ? THEIRS : MINE);
    expect_remote_pattern(target, far, MIB, op == FERRY_READ ? THEIRS : MINE);

    const char *path = remote_path(initiator);
    if (strcmp(path, "local (socket)") == 0)
        assert_true(remote_counter(initiator, "fallbacks") > 0);
    else
        assert_string_equal(path, "local (process_vm_readv)");
    return path;
}

static void move_every_way(struct process *one, struct process *other)
{
    for_each_op (op) {
        move_between(one, other, op);
        move_between(other, one, op);
    }
}

/* The owner of the destination copies, so those are the transfers that need the fallback. */
static void expect_fallback_into(struct process *confined, struct process *other)
{
    assert_string_equal(move_between(confined, other, FERRY_READ), "local (socket)");
    assert_string_equal(move_between(other, confined, FERRY_WRITE), "local (socket)");
    move_every_way(confined, other);
}

static int process_id(struct ferry_engine *engine, void *arguments)
{
    return getpid();
}

static void equal_process_ids_in_separate_namespaces_are_not_confused(void **state)
{
    struct process *one = PROCESS(.namespaces = CLONE_NEWPID);
    struct process *other = PROCESS(.namespaces = CLONE_NEWPID);
    assert_int_equal(process_call(one, process_id, NULL, 0),
                     process_call(other, process_id, NULL, 0));
    move_every_way(one, other);
}

static void a_container_and_its_host_exchange_exact_bytes(void **state)
{
    move_every_way(PROCESS(.namespaces = CLONE_NEWPID), PROCESS());
}

static void a_peer_under_another_user_falls_back(void **state)
{
    expect_fallback_into(PROCESS(.other_user = true), PROCESS());
}

static void a_peer_that_may_not_call_process_vm_readv_falls_back(void **state)
{
    expect_fallback_into(PROCESS(.forbid_process_vm_readv = true), PROCESS());
}

static void allocated_memory_needs_no_process_vm_readv(void **state)
{
    struct pair pair =
        PAIR(.shared = true, .offered = true, .process.forbid_process_vm_readv = true);
    remote_submit(pair.process, pair.address, pair_reversed(&pair, FERRY_READ));
    expect_ok(remote_finish(pair.process));
    assert_string_equal(remote_path(pair.process), "local (shared mapping)");
    expect_remote_pattern(pair.process, pair.remote, pair.length, MINE);
}

static void the_fallback_is_fenced_like_any_path(void **state)
{
    struct pair pair = PAIR(.process.forbid_process_vm_readv = true);
    struct ferry_batch *batch = pair_start_endless(&pair, FERRY_WRITE);
    assert_string_equal(ferry_batch_path(batch), "local (socket)");
    remote_revoke(pair.process, FERRY_ALL_PEERS);
    remote_fill(pair.process, pair.remote, pair.length, MARKER);
    expect_status(finish(batch), FERRY_E_REVOKED);
    expect_remote_pattern(pair.process, pair.remote, pair.length, MARKER);
}

static void a_peer_in_another_network_namespace_is_reached_by_tcp(void **state)
{
    const char *chosen = text_of("%s", getenv("FERRY_TRANSPORTS"));
    struct process_options options = {.namespaces = CLONE_NEWNET};
    /* Skips, if it must, before the environment changes. */
    process_start(&options);
    unsetenv("FERRY_TRANSPORTS");
    struct pair pair = PAIR(.process = options, .proxied = true);
    setenv("FERRY_TRANSPORTS", chosen, true);
    for_each_op (op) {
        struct ferry_entry entry = pair_whole(&pair, op);
        pair_refill(&pair);
        struct ferry_batch *batch = submit(pair.peer, &entry, 1, NULL);
        expect_ok(finish(batch));
        expect_only_moved(&pair, entry);
        assert_string_equal(ferry_batch_path(batch), "tcp");
    }
}

SUITE(TEST(equal_process_ids_in_separate_namespaces_are_not_confused),
      TEST(a_container_and_its_host_exchange_exact_bytes),
      TEST(a_peer_under_another_user_falls_back),
      TEST(a_peer_that_may_not_call_process_vm_readv_falls_back),
      TEST(allocated_memory_needs_no_process_vm_readv), TEST(the_fallback_is_fenced_like_any_path),
      TEST(a_peer_in_another_network_namespace_is_reached_by_tcp))

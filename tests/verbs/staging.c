/* Local memory that is not registered, and so goes through the engine's pool. */
#include <errno.h>

#include <sys/mman.h>

#include "rig.h"

static void unregistered_memory_is_staged_and_counted(void **state)
{
    NIC(.name = "a0", .max_mr_size = 128 * KIB);
    NIC(.name = "a1");
    NIC(.name = "b0", .max_mr_size = MIB);
    struct rig rig = RIG(.length = 3 * MIB + 5, .remote_skew = 999, .unregistered = true);
    expect_round_trip(&rig, "rdma/a0");
    expect_round_trip(&rig, "rdma/a1");
    assert_int_equal(counter(rig.initiator, "staged_bytes"), 4 * rig.length);
    for_each_op (op) {
        struct ferry_entry entries[500];
        for (size_t i = 0; i < COUNT(entries); i++)
            entries[i] = rig_entry(&rig, op, i * 4001, 1 + i * 7);
        expect_exact(&rig, entries, COUNT(entries), NULL);
    }
}

static void an_entry_may_run_into_and_out_of_a_region(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(.length = 3 * MIB, .unregistered = true);
    expect_ok(ferry_register(ferry_engine_channel(rig.initiator), rig.local + 1000, 2 * MIB, NULL));
    expect_round_trip(&rig, NULL);
    assert_in_range(counter(rig.initiator, "staged_bytes"), 2 * (MIB - 512 * KIB), 3 * MIB);
}

/* Initiators may take 64 pieces of the pool, here of one page each. A rail leaves as many as it
 * holds, so they are all gone only when there are as many rails. */
enum { POOL_PIECES = 64, PEERS = POOL_PIECES + 6, PIECES_PER_PEER = 8 };

static void peers_wait_their_turn_when_the_pool_is_used_up(void **state)
{
    NIC(.name = "a0", .max_mr_size = page_size());
    NIC(.name = "b0");
    uint64_t share = PIECES_PER_PEER * page_size();
    struct rig rig = RIG(.length = PEERS * share, .unregistered = true);
    expect_ok(ferry_unregister(ferry_engine_channel(rig.target), rig.remote));
    struct ferry_peer *peers[PEERS];
    for (unsigned i = 0; i < PEERS; i++) {
        const char *name = nic_name("channel", i);
        expect_ok(
            ferry_register(channel_open(rig.target, name), rig.remote + i * share, share, NULL));
        peers[i] = peer_open(channel_open(rig.initiator, name), ferry_engine_address(rig.target));
    }
    uint64_t before = fake_counts("a0").regions;
    for (unsigned i = 0; i < PEERS; i++)
        expect_ok(transfer(peers[i], rig_entry(&rig, FERRY_READ, i * share, 1)));

    for_each_op (op) {
        rig_refill(&rig);
        FAKE_BEHAVE(.held = true);
        struct ferry_batch *batches[PEERS];
        for (unsigned i = 0; i < PEERS; i++) {
            struct ferry_entry entry = rig_entry(&rig, op, i * share, share);
            batches[i] = submit(peers[i], &entry, 1, NULL);
        }
        /* A write is followed by a read. */
        wait_until(fake_counts("a0").waiting >= (op == FERRY_WRITE ? 2U : 1U) * POOL_PIECES);
        linger();
        FAKE_BEHAVE(0);
        for (unsigned i = 0; i < PEERS; i++)
            expect_ok(finish(batches[i]));
        struct ferry_entry whole = rig_whole(&rig, op);
        expect_moved(&rig, &whole, 1);
        assert_int_equal(fake_counts("a0").regions - before, POOL_PIECES);
    }
}

static void a_staged_read_that_fails_over_is_exact(void **state)
{
    nics_add("a", 2);
    NIC(.name = "b0");
    struct rig rig = RIG(.length = 8 * MIB, .unregistered = true);
    rig_warm(&rig, 2);
    FAKE_BEHAVE(.held = true);
    struct ferry_entry entry = rig_whole(&rig, FERRY_READ);
    struct ferry_batch *batch = submit(rig.peer, &entry, 1, NULL);
    wait_until(fake_counts("a0").waiting > 1);
    fake_step(1);
    port_set_down("a0", true);
    FAKE_BEHAVE(0);
    expect_ok(finish(batch));
    expect_moved(&rig, &entry, 1);
    require(counter(rig.initiator, "retried_bytes") > 0);
}

static int refuse(const struct fake_registration *wanted)
{
    return EINVAL;
}

static void a_pool_that_cannot_be_registered_says_so(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(.unregistered = true);
    FAKE_BEHAVE(.before_registration = refuse);
    struct ferry_entry entry = rig_whole(&rig, FERRY_READ);
    expect_status(finish(submit(rig.peer, &entry, 1, NULL)), FERRY_E_SYSTEM);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
    expect_message("cannot stage unregistered memory");
    FAKE_BEHAVE(0);
    expect_round_trip(&rig, NULL);
}

static void a_pool_that_cannot_be_registered_leaves_tcp(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(.unregistered = true, .settings = "transports=rdma,tcp");
    FAKE_BEHAVE(.before_registration = refuse);
    expect_round_trip(&rig, NULL);
    assert_int_equal(bytes_through(rig.initiator, ""), 2 * rig.length);
    require(counter(rig.initiator, "fallbacks") > 0);
}

static void an_inaccessible_page_fails_its_entry_alone(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(.unregistered = true);
    uint8_t *damaged = memory_zeroed(page_size(), 0);
    require(mprotect(damaged, page_size(), PROT_NONE) == 0);
    for_each_op (op) {
        struct ferry_entry entries[] = {rig_entry(&rig, op, 0, 1000),
                                        {damaged, address_of(rig.remote) + 2000, 100, op, 0}};
        rig_refill(&rig);
        struct ferry_batch *batch = submit(rig.peer, entries, COUNT(entries), NULL);
        expect_status(finish(batch), FERRY_E_FAULT);
        expect_ok(ferry_batch_results(batch)[0]);
        expect_moved(&rig, entries, 1);
    }
}

SUITE(TEST(an_inaccessible_page_fails_its_entry_alone),
      TEST(unregistered_memory_is_staged_and_counted),
      TEST(an_entry_may_run_into_and_out_of_a_region),
      TEST(peers_wait_their_turn_when_the_pool_is_used_up),
      TEST(a_staged_read_that_fails_over_is_exact), TEST(a_pool_that_cannot_be_registered_says_so),
      TEST(a_pool_that_cannot_be_registered_leaves_tcp))

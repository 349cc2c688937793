/* What is posted to a queue pair, within a device's limits, and how many queue pairs there are. */
#include "rig.h"

enum { PIECES = 600 };

/* Pieces that are apart locally, and on the remote side too unless @p remote_gap is 0. */
static void expect_exact_pieces(const struct rig *rig, uint32_t op, uint64_t length,
                                uint64_t remote_gap)
{
    struct ferry_entry entries[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        entries[i] = (struct ferry_entry){rig->local + i * (length + 7),
                                          address_of(rig->remote) + i * (length + remote_gap),
                                          length, op, 0};
    expect_exact(rig, entries, PIECES, NULL);
}

static struct rig rig_of_two(struct fake_device limits)
{
    limits.name = "a0";
    nic_add(limits);
    limits.name = "b0";
    nic_add(limits);
    struct rig rig = RIG(0);
    rig_warm(&rig, 1);
    return rig;
}

#define LIMITS(...) ((struct fake_device){__VA_ARGS__})

static void expect_every_shape(const struct rig *rig)
{
    expect_round_trip(rig, NULL);
    for_each_op (op) {
        expect_exact_pieces(rig, op, 1000, 0);
        expect_exact_pieces(rig, op, 1000, 3);
        expect_exact_pieces(rig, op, 10, 0);
        expect_exact_pieces(rig, op, 100, 3);
    }
    assert_int_equal(counter(rig->initiator, "rail_failures"), 0);
}

static void scattered_local_pieces_share_requests(void **state)
{
    struct rig rig = rig_of_two(LIMITS(0));
    expect_exact_pieces(&rig, FERRY_WRITE, 1000, 0);
    require(fake_counts("a0").writes.requests <= PIECES / 4);
    uint64_t before = fake_counts("a0").reads.requests;
    expect_exact_pieces(&rig, FERRY_READ, 1000, 0);
    require(fake_counts("a0").reads.requests - before <= PIECES / 4);
}

static void a_gather_list_ends_at_a_remote_seam(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_mr_size = 64 * KIB));
    expect_every_shape(&rig);
    require(fake_counts("a0").writes.most_pieces > 1);
}

static void a_device_with_one_read_piece_still_gathers_writes(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_qp_wr = 8192, .max_sge = 6, .max_sge_rd = 1,
                                       .max_rd_atom = 128, .max_inline = 96));
    expect_every_shape(&rig);
    assert_int_equal(fake_counts("a0").reads.most_pieces, 1);
    assert_int_equal(fake_counts("a0").writes.most_pieces, 6);
}

static void a_tiny_send_queue_never_overflows(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_qp_wr = 2, .max_sge = 1, .max_inline = -1));
    expect_every_shape(&rig);
    assert_int_equal(fake_counts("a0").most_outstanding, 2);
}

static void a_tiny_completion_queue_holds_a_whole_flush(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_cqe = 5));
    expect_every_shape(&rig);
    struct ferry_entry entries[20];
    for (size_t i = 0; i < COUNT(entries); i++)
        entries[i] = rig_entry(&rig, FERRY_WRITE, i * KIB, 500);
    rig_refill(&rig);
    FAKE_BEHAVE(.held = true);
    struct ferry_batch *batch = submit(rig.peer, entries, COUNT(entries), NULL);
    wait_until(fake_counts("a0").waiting > 1);
    fake_break_queue_pairs("a0");
    FAKE_BEHAVE(0);
    expect_ok(finish(batch));
    expect_moved(&rig, entries, COUNT(entries));
}

static void the_tighter_limits_of_two_ends_hold(void **state)
{
    NIC(.name = "a0", .max_msg_sz = 16 * KIB, .max_rd_atom = 8);
    NIC(.name = "b0", .max_msg_sz = 4 * KIB, .max_rd_atom = 2);
    struct rig rig = RIG(0);
    expect_every_shape(&rig);
    struct rig reversed = RIG(.our_devices = "b0", .their_devices = "a0");
    expect_every_shape(&reversed);
}

static void only_small_writes_are_inline(void **state)
{
    struct rig rig = rig_of_two(LIMITS(0));
    expect_exact_pieces(&rig, FERRY_READ, 64, 3);
    expect_exact_pieces(&rig, FERRY_WRITE, 1000, 3);
    assert_int_equal(fake_counts("a0").inlined, 0);
    expect_exact_pieces(&rig, FERRY_WRITE, 64, 3);
    assert_int_equal(fake_counts("a0").inlined, PIECES);
}

static void a_chain_has_many_requests_and_one_signal(void **state)
{
    struct rig rig = rig_of_two(LIMITS(0));
    uint64_t probes = fake_counts("a0").writes.requests;
    for_each_op (op) {
        uint64_t before = fake_counts("a0").chains;
        expect_exact_pieces(&rig, op, 1000, 3);
        struct fake_counts after = fake_counts("a0");
        require(after.chains - before <= PIECES / 32);
        assert_int_equal(after.signalled, after.chains);
    }
    assert_int_equal(fake_counts("a0").writes.requests - probes, PIECES);
}

static void a_write_is_not_reported_before_it_is_visible(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_qp_wr = 16));
    FAKE_BEHAVE(.lazy_writes = true);
    struct fake_traffic before = fake_counts("a0").reads;
    struct ferry_entry entry = rig_entry(&rig, FERRY_WRITE, 5, 4000);
    expect_exact(&rig, &entry, 1, NULL);
    assert_int_equal(fake_counts("a0").reads.requests, before.requests + 1);
    assert_int_equal(fake_counts("a0").reads.bytes, before.bytes + 1);
    expect_every_shape(&rig);
}

static void a_notification_waits_for_late_writes(void **state)
{
    struct rig rig = rig_of_two(LIMITS(0));
    struct ferry_channel *inbox = ferry_engine_channel(rig.target);
    FAKE_BEHAVE(.held = true, .lazy_writes = true);
    struct ferry_entry entry = rig_entry(&rig, FERRY_WRITE, 0, 4000);
    struct ferry_batch *batch = submit(rig.peer, &entry, 1, BATCH_OPTIONS(NOTIFY("landed")));
    wait_until(fake_counts("a0").waiting > 0);
    fake_step(1);
    linger();
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    expect_no_notification(inbox);
    FAKE_BEHAVE(.lazy_writes = true);
    expect_notification(inbox, "landed");
    expect_moved(&rig, &entry, 1);
    expect_ok(finish(batch));
}

static void late_completions_arrive_by_interrupt(void **state)
{
    struct rig rig = rig_of_two(LIMITS(.max_qp_wr = 4, .max_msg_sz = 32 * KIB));
    FAKE_BEHAVE(.held = true);
    for_each_op (op) {
        rig_refill(&rig);
        struct ferry_entry entry = rig_whole(&rig, op);
        struct ferry_batch *batch = submit(rig.peer, &entry, 1, NULL);
        wait_until((fake_step(2), ferry_batch_wait(batch, 0) != FERRY_PENDING));
        expect_ok(finish(batch));
        expect_moved(&rig, &entry, 1);
    }
    require(fake_counts("a0").interrupts > 1);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

static void one_large_entry_uses_every_nic_with_one_queue_pair_each(void **state)
{
    nics_add("a", 8);
    nics_add("b", 8);
    struct rig rig = RIG(.length = 32 * MIB);
    rig_warm(&rig, 8);
    /* Otherwise the first rail to wake, being infinitely fast, might take it all. */
    FAKE_BEHAVE(.held = true);
    struct ferry_entry entry = rig_whole(&rig, FERRY_WRITE);
    struct ferry_batch *batch = submit(rig.peer, &entry, 1, NULL);
    for (unsigned i = 0; i < 8; i++) {
        const char *name = nic_name("a", i);
        wait_until(fake_counts(name).waiting > 0);
    }
    FAKE_BEHAVE(0);
    expect_ok(finish(batch));
    expect_moved(&rig, &entry, 1);
    for (unsigned i = 0; i < 8; i++) {
        struct fake_counts ours = fake_counts(nic_name("a", i));
        struct fake_counts theirs = fake_counts(nic_name("b", i));
        require(ours.writes.bytes > 0 && theirs.bytes_served >= ours.writes.bytes);
        assert_int_equal(ours.queue_pairs, 1);
        assert_int_equal(theirs.queue_pairs, 1);
    }
}

static uint64_t queue_pairs_of_two_by_two(void)
{
    return fake_counts("a0").queue_pairs + fake_counts("a1").queue_pairs +
           fake_counts("b0").queue_pairs + fake_counts("b1").queue_pairs;
}

static void queue_pairs_open_lazily_and_close_when_idle(void **state)
{
    nics_add("a", 2);
    nics_add("b", 2);
    struct rig rig = RIG(.settings = text_of("idle_timeout=%" PRIu64 "ms", 200 * scale()));
    assert_int_equal(peer_region_count(rig.peer), 1);
    assert_int_equal(queue_pairs_of_two_by_two(), 0);
    for (int round = 0; round < 2; round++) {
        expect_round_trip(&rig, "rdma");
        wait_until(queue_pairs_of_two_by_two() == 0);
    }
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

SUITE(TEST(scattered_local_pieces_share_requests), TEST(a_gather_list_ends_at_a_remote_seam),
      TEST(a_device_with_one_read_piece_still_gathers_writes),
      TEST(a_tiny_send_queue_never_overflows), TEST(a_tiny_completion_queue_holds_a_whole_flush),
      TEST(the_tighter_limits_of_two_ends_hold), TEST(only_small_writes_are_inline),
      TEST(a_chain_has_many_requests_and_one_signal),
      TEST(a_write_is_not_reported_before_it_is_visible),
      TEST(a_notification_waits_for_late_writes), TEST(late_completions_arrive_by_interrupt),
      TEST(one_large_entry_uses_every_nic_with_one_queue_pair_each),
      TEST(queue_pairs_open_lazily_and_close_when_idle))

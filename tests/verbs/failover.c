/* Port events, broken queue pairs and fences. */
#include "rig.h"

static struct rig two_by_two(const char *settings)
{
    nics_add("a", 2);
    nics_add("b", 2);
    struct rig rig = RIG(.length = 8 * MIB, .settings = settings);
    rig_warm(&rig, 2);
    return rig;
}

/* The batch is twice a rail's window, so both rails hold some of it. */
static struct ferry_batch *submit_held(const struct rig *rig, const struct ferry_entry *entry)
{
    rig_refill(rig);
    FAKE_BEHAVE(.held = true);
    struct ferry_batch *batch = submit(rig->peer, entry, 1, NULL);
    wait_until(fake_counts("a0").waiting > 0 && fake_counts("a1").waiting > 0);
    return batch;
}

/* An idle rail cannot stall, so only the event can close it. */
static void expect_idle_rail_closed_by_event(const char *device)
{
    struct rig rig = two_by_two(NULL);
    port_set_down(device, true);
    wait_until(counter(rig.initiator, "rail_failures") > 0);
    wait_until(fake_counts(device).queue_pairs == 0);
    expect_round_trip(&rig, NULL);
    assert_int_equal(counter(rig.initiator, "retried_bytes"), 0);
    port_set_down(device, false);
    expect_round_trip(&rig, "rdma/a0/b0");
}

static void our_port_going_down_closes_its_rail(void **state)
{
    expect_idle_rail_closed_by_event("a0");
}

static void their_port_going_down_closes_its_rail(void **state)
{
    expect_idle_rail_closed_by_event("b0");
}

static void a_fatal_device_event_closes_its_rail(void **state)
{
    struct rig rig = two_by_two(NULL);
    fake_change_port("a0", 1, &(struct fake_port){.down = true}, IBV_EVENT_DEVICE_FATAL);
    wait_until(fake_counts("a0").queue_pairs == 0);
    uint64_t before = fake_counts("a0").writes.bytes;
    expect_round_trip(&rig, NULL);
    assert_int_equal(fake_counts("a0").writes.bytes, before);
}

static void an_event_of_the_other_port_is_ignored(void **state)
{
    NIC(.name = "a0", .port_count = 2);
    NIC(.name = "b0");
    struct rig rig = RIG(.our_devices = "a0:1");
    rig_warm(&rig, 1);
    fake_change_port("a0", 2, &(struct fake_port){.down = true}, IBV_EVENT_PORT_ERR);
    wait_until(fake_counts("a0").unacknowledged_events == 0);
    linger();
    expect_round_trip(&rig, NULL);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

static void expect_survival(uint32_t op, void (*strike)(void))
{
    struct rig rig = two_by_two(NULL);
    struct ferry_entry entry = rig_whole(&rig, op);
    struct ferry_batch *batch = submit_held(&rig, &entry);
    fake_step(1);
    strike();
    FAKE_BEHAVE(0);
    expect_ok(finish(batch));
    expect_moved(&rig, &entry, 1);
    require(counter(rig.initiator, "retried_bytes") > 0);
}

static void lose_our_port(void)
{
    port_set_down("a0", true);
}

static void lose_their_port(void)
{
    port_set_down("b0", true);
}

static void break_our_queue_pair(void)
{
    fake_break_queue_pairs("a0");
}

static void break_their_queue_pair(void)
{
    fake_break_queue_pairs("b0");
}

static void drop_packets(void)
{
    fake_set_path("a0", "b0", FAKE_SILENT);
}

static void a_read_outlives_our_port(void **state)
{
    expect_survival(FERRY_READ, lose_our_port);
}

static void a_write_outlives_their_port(void **state)
{
    expect_survival(FERRY_WRITE, lose_their_port);
}

static void a_write_outlives_our_queue_pair(void **state)
{
    expect_survival(FERRY_WRITE, break_our_queue_pair);
}

static void a_read_outlives_their_queue_pair(void **state)
{
    expect_survival(FERRY_READ, break_their_queue_pair);
}

static void a_write_outlives_a_silent_path(void **state)
{
    expect_survival(FERRY_WRITE, drop_packets);
}

static bool goes_by_rdma(const struct rig *rig)
{
    uint64_t before = bytes_through(rig->initiator, "");
    expect_ok(transfer(rig->peer, rig_entry(rig, FERRY_WRITE, 0, KIB)));
    return bytes_through(rig->initiator, "") == before;
}

static void with_every_port_down_tcp_takes_over_until_one_returns(void **state)
{
    struct rig rig = two_by_two("transports=rdma,tcp");
    struct ferry_entry entry = rig_whole(&rig, FERRY_WRITE);
    struct ferry_batch *batch = submit_held(&rig, &entry);
    port_set_down("b0", true);
    port_set_down("b1", true);
    FAKE_BEHAVE(0);
    expect_ok(finish(batch));
    expect_moved(&rig, &entry, 1);
    assert_int_equal(bytes_through(rig.initiator, ""), rig.length);
    require(counter(rig.initiator, "fallbacks") > 0);
    port_set_down("b1", false);
    wait_until(goes_by_rdma(&rig));
}

static void queued_writes_never_land_after_a_revoke(void **state)
{
    struct rig rig = two_by_two(NULL);
    struct ferry_entry entry = rig_whole(&rig, FERRY_WRITE);
    struct ferry_batch *batch = submit_held(&rig, &entry);
    expect_ok(ferry_revoke(ferry_engine_channel(rig.target), ferry_engine_id(rig.initiator)));
    FAKE_BEHAVE(0);
    expect_status(finish(batch), FERRY_E_REVOKED);
    expect_pattern(rig.remote, rig.length, THEIRS);
}

static void queued_reads_never_land_after_a_cancel(void **state)
{
    struct rig rig = two_by_two(NULL);
    struct ferry_entry entry = rig_whole(&rig, FERRY_READ);
    struct ferry_batch *batch = submit_held(&rig, &entry);
    ferry_batch_cancel(batch);
    expect_status(finish(batch), FERRY_E_CANCELLED);
    FAKE_BEHAVE(0);
    expect_pattern(rig.local, rig.length, MINE);
    expect_round_trip(&rig, NULL);
}

SUITE(TEST(our_port_going_down_closes_its_rail), TEST(their_port_going_down_closes_its_rail),
      TEST(a_fatal_device_event_closes_its_rail), TEST(an_event_of_the_other_port_is_ignored),
      TEST(a_read_outlives_our_port), TEST(a_write_outlives_their_port),
      TEST(a_write_outlives_our_queue_pair), TEST(a_read_outlives_their_queue_pair),
      TEST(a_write_outlives_a_silent_path),
      TEST(with_every_port_down_tcp_takes_over_until_one_returns),
      TEST(queued_writes_never_land_after_a_revoke), TEST(queued_reads_never_land_after_a_cancel))

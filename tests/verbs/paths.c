/* Addresses, MTUs and routes: what reaches the address vector, and which pairs get used. */
#include "rig.h"

#define V1(text)                                                                                   \
    {                                                                                              \
        .address = (text), .roce_v1 = true                                                         \
    }
#define V2(text)                                                                                   \
    {                                                                                              \
        .address = (text)                                                                          \
    }

/* The double delivers only if both ends address each other with the same kind of GID. */
static struct rig expect_gids(struct fake_port ours, struct fake_port theirs, int our_index,
                              int their_index)
{
    NIC(.name = "a0", .ports = {ours});
    NIC(.name = "b0", .ports = {theirs});
    struct rig rig = RIG(0);
    expect_round_trip(&rig, NULL);
    assert_int_equal(fake_counts("a0").path.grh.sgid_index, our_index);
    assert_int_equal(fake_counts("b0").path.grh.sgid_index, their_index);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
    return rig;
}

#define GIDS(...) ((struct fake_port){.gids = {__VA_ARGS__}})

static void private_ipv4_beats_link_local(void **state)
{
    struct rig rig = expect_gids(GIDS(V1("fe80::1"), V2("fe80::1"), V1("10.0.0.1"), V2("10.0.0.1")),
                                 GIDS(V1("fe80::2"), V2("fe80::2"), V1("169.254.0.2"),
                                      V2("169.254.0.2"), V1("10.0.0.2"), V2("10.0.0.2")),
                                 3, 5);
    expect_used(rig.initiator, "a0", "RoCE v2, port 1, GID 3 (10.0.0.1)");
}

static void ipv6_alone_is_enough(void **state)
{
    struct rig rig =
        expect_gids(GIDS(V1("fe80::1"), V2("fe80::1"), V1("2001:db8::1"), V2("2001:db8::1")),
                    GIDS(V2("fe80::2"), V2("2001:db8::2")), 3, 1);
    expect_used(rig.initiator, "a0", "(2001:db8::1)");
}

static void a_port_with_both_families_meets_one_with_ipv6(void **state)
{
    expect_gids(GIDS(V2("fe80::1"), V2("10.0.0.1"), V2("2001:db8::1")),
                GIDS(V2("fe80::2"), V2("2001:db8::2")), 2, 1);
}

static void gaps_and_other_namespaces_are_passed_over(void **state)
{
    expect_gids(
        GIDS([2] = {"10.0.9.1", .foreign = true}, [6] = V2("fe80::1"), [11] = V2("10.0.0.1")),
        GIDS([FAKE_GIDS - 1] = V2("10.0.0.2")), 11, FAKE_GIDS - 1);
}

static void link_local_serves_when_there_is_nothing_else(void **state)
{
    expect_gids(GIDS(V1("fe80::1"), V2("fe80::1")),
                GIDS(V1("fe80::2"), V2("fe80::2"), V2("10.0.0.2")), 1, 1);
}

static void roce_v1_serves_when_one_end_has_no_v2(void **state)
{
    struct rig rig =
        expect_gids(GIDS(V1("fe80::1")), GIDS(V2("fe80::2"), V1("fe80::2"), V2("10.0.0.2")), 0, 1);
    expect_used(rig.initiator, "a0", "RoCE v1");
}

static void infiniband_goes_by_lid_and_never_pairs_with_ethernet(void **state)
{
    NIC(.name = "a0", .ports = {{.infiniband = true}});
    NIC(.name = "b0");
    NIC(.name = "b1", .ports = {{.infiniband = true}});
    struct rig rig = RIG(.settings = "service_level=5");
    expect_used(rig.initiator, "a0", "InfiniBand");
    expect_round_trip(&rig, NULL);
    assert_false(fake_counts("a0").path.is_global);
    assert_int_equal(fake_counts("a0").path.sl, 5);
    assert_int_equal(fake_counts("b0").queue_pairs, 0);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

static void ports_with_no_family_in_common_say_so(void **state)
{
    NIC(.name = "a0", .ports = {GIDS(V2("10.0.0.1"))});
    NIC(.name = "b0", .ports = {GIDS(V2("2001:db8::2"))});
    struct rig rig = RIG(0);
    struct ferry_entry entry = rig_whole(&rig, FERRY_READ);
    struct ferry_batch *batch = submit(rig.peer, &entry, 1, BATCH_OPTIONS(.timeout_ns = SECOND));
    expect_either(finish(batch), FERRY_E_TIMEOUT, FERRY_E_UNREACHABLE);
    expect_message("no kind of address in common");
}

static void renumbering_at_either_end_is_followed(void **state)
{
    struct rig rig =
        expect_gids(GIDS(V2("fe80::1"), V2("10.0.0.1")), GIDS(V2("fe80::2"), V2("10.0.0.2")), 1, 1);
    fake_change_port("a0", 1, &GIDS(V2("fe80::1"), [4] = V2("10.0.1.1")), IBV_EVENT_GID_CHANGE);
    wait_until(fake_counts("a0").unacknowledged_events == 0);
    expect_round_trip(&rig, NULL);
    assert_int_equal(fake_counts("a0").path.grh.sgid_index, 4);

    fake_change_port("b0", 1, &GIDS(V2("fe80::2"), V2("10.0.1.77")), IBV_EVENT_GID_CHANGE);
    wait_until(fake_counts("b0").unacknowledged_events == 0);
    expect_round_trip(&rig, NULL);
    assert_int_equal(fake_counts("a0").path.grh.dgid.raw[15], 77);
}

static void an_added_address_disturbs_no_rail(void **state)
{
    struct rig rig = expect_gids(GIDS(V2("10.0.0.1")), GIDS(V2("10.0.0.2")), 0, 0);
    fake_change_port("a0", 1, &GIDS(V2("10.0.0.1"), V2("2001:db8::1")), IBV_EVENT_GID_CHANGE);
    wait_until(fake_counts("a0").unacknowledged_events == 0);
    linger();
    expect_round_trip(&rig, NULL);
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

static void settings_reach_the_address_vector(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "a1", .ports = {GIDS(V2("10.0.0.1"))});
    NIC(.name = "b0");
    struct rig rig = RIG(.settings = "gid_index=1 traffic_class=106 service_level=3");
    expect_skipped(rig.initiator, "a1", "FERRY_GID_INDEX");
    expect_round_trip(&rig, NULL);
    const struct ibv_ah_attr paths[] = {fake_counts("a0").path, fake_counts("b0").path};
    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_int_equal(paths[i].grh.sgid_index, 1);
        assert_int_equal(paths[i].grh.traffic_class, 106);
        assert_int_equal(paths[i].sl, 3);
    }
}

static void both_ends_use_the_smaller_mtu(void **state)
{
    NIC(.name = "a0", .ports = {{.mtu = IBV_MTU_2048}});
    NIC(.name = "b0", .ports = {{.mtu = IBV_MTU_1024}});
    NIC(.name = "b1", .ports = {{.mtu = IBV_MTU_4096}});
    struct rig rig = RIG(0);
    expect_used(rig.initiator, "a0", "MTU 2048");
    expect_round_trip(&rig, "rdma/a0/b0");
    assert_int_equal(fake_counts("a0").path_mtu, IBV_MTU_1024);
    assert_int_equal(fake_counts("b0").path_mtu, IBV_MTU_1024);
    expect_round_trip(&rig, "rdma/a0/b1");
    assert_int_equal(fake_counts("a0").path_mtu, IBV_MTU_2048);
    assert_int_equal(fake_counts("b1").path_mtu, IBV_MTU_2048);
}

/* The cables are crossed, so the pairs that are tried first have no route. */
static void expect_crossed_pairs_found(enum fake_path missing)
{
    nics_add("a", 2);
    nics_add("b", 2);
    fake_set_path("a0", "b0", missing);
    fake_set_path("a1", "b1", missing);
    struct rig rig = RIG(0);
    expect_round_trip(&rig, NULL);
    expect_round_trip(&rig, "rdma/a0");
    expect_round_trip(&rig, "rdma/a1");
    assert_int_equal(counter(rig.initiator, "rail_failures"), 2);
    /* A pair is proved before it is given bytes. */
    assert_int_equal(counter(rig.initiator, "retried_bytes"), 0);
}

static void pairs_with_no_route_are_learnt(void **state)
{
    expect_crossed_pairs_found(FAKE_UNROUTED);
}

static void pairs_that_never_answer_are_learnt(void **state)
{
    expect_crossed_pairs_found(FAKE_SILENT);
}

static void one_routed_pair_of_sixty_four_is_found(void **state)
{
    nics_add("a", 8);
    nics_add("b", 8);
    for (unsigned i = 0; i < 8; i++)
        for (unsigned j = 0; j < 8; j++)
            fake_set_path(nic_name("a", i), nic_name("b", j), FAKE_UNROUTED);
    fake_set_path("a7", "b6", FAKE_CONNECTED);
    struct rig rig = RIG(.settings = "transports=rdma,tcp");
    expect_round_trip(&rig, NULL);
    expect_round_trip(&rig, "rdma");
    require(bytes_through(rig.initiator, "a7") >= 2 * rig.length);
}

static const char *slow_device;
static atomic_bool resolving, resolved;

static void resolve_slowly(const char *device)
{
    if (strcmp(device, slow_device) != 0)
        return;
    resolving = true;
    while (!resolved)
        pause_for(MILLISECOND);
}

static void finish_resolving(void *unused)
{
    resolved = true;
}

/* The kernel waits for the other port's hardware address, for a second if nothing answers. */
static void expect_no_delay_from_resolving_at(const char *device)
{
    nics_add("a", 3);
    nics_add("b", 3);
    struct rig rig = RIG(0);
    slow_device = device;
    resolving = resolved = false;
    FAKE_BEHAVE(.before_connection = resolve_slowly);
    struct ferry_entry entry = rig_entry(&rig, FERRY_READ, 0, 1);
    struct rig other = RIG_MEMORY(&rig, 0);
    struct ferry_batch *slow = submit(rig.peer, &entry, 1, BATCH_OPTIONS(.route = "rdma/a0/b0"));
    wait_until(resolving);
    cleanup_add(CLEANUP_ENGINES, finish_resolving, NULL);
    /* Two rails, so that one of them shares the slow one's worker. */
    expect_round_trip(&other, "rdma/a1/b1");
    expect_round_trip(&other, "rdma/a2/b2");
    resolved = true;
    expect_ok(finish(slow));
}

static void resolving_an_address_here_delays_no_other_rail(void **state)
{
    expect_no_delay_from_resolving_at("a0");
}

static void resolving_an_address_at_the_peer_delays_no_other_rail(void **state)
{
    expect_no_delay_from_resolving_at("b0");
}

SUITE(TEST(private_ipv4_beats_link_local), TEST(ipv6_alone_is_enough),
      TEST(a_port_with_both_families_meets_one_with_ipv6),
      TEST(gaps_and_other_namespaces_are_passed_over),
      TEST(link_local_serves_when_there_is_nothing_else),
      TEST(roce_v1_serves_when_one_end_has_no_v2),
      TEST(infiniband_goes_by_lid_and_never_pairs_with_ethernet),
      TEST(ports_with_no_family_in_common_say_so), TEST(renumbering_at_either_end_is_followed),
      TEST(an_added_address_disturbs_no_rail), TEST(settings_reach_the_address_vector),
      TEST(both_ends_use_the_smaller_mtu), TEST(pairs_with_no_route_are_learnt),
      TEST(pairs_that_never_answer_are_learnt), TEST(one_routed_pair_of_sixty_four_is_found),
      TEST(resolving_an_address_here_delays_no_other_rail),
      TEST(resolving_an_address_at_the_peer_delays_no_other_rail))

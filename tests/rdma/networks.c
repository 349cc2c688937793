/* Networks that are not one flat IPv4 subnet: Ferry finds its way unaided. */
#include "harness/lab.h"
#include "harness/load.h"

#define LENGTH (6 * MIB)

static void pairs_with_no_route_between_them_are_avoided(void **state)
{
    lab_require();
    /* Crossed, so that both of the pairs that Ferry tries first are the wrong ones. */
    fault_cause("1", "ip link add br$n up type bridge mcast_snooping 0", "ip link del br$n");
    fault_cause("1 2", "ip link set port$n master br1", "ip link set port$n master br0");
    lab_run(ALL_NICS, "ip neighbour flush dev veth$n");
    struct pair pair = RDMA_PAIR(.length = LENGTH, .offered = true);
    struct load *load = load_start(&pair);
    load_await_traffic(load, "rxe2");
    load_await_traffic(load, "rxe3");
    load_finish(load);

    struct ferry_entry entry = pair_entry(&pair, FERRY_READ, 0, KIB);
    expect_either(ferry_transfer(pair.peer, &entry, 1,
                                 BATCH_OPTIONS(.route = "rdma/rxe0/rxe2", .timeout_ns = SECOND)),
                  FERRY_E_TIMEOUT, FERRY_E_UNREACHABLE);
}

static void a_nic_is_renumbered_under_load(void **state)
{
    lab_require();
    /* Its link-local address would otherwise do as well as the new one. */
    fault_cause("1", "echo 1 >/proc/sys/net/ipv6/conf/veth$n/disable_ipv6",
                "echo 0 >/proc/sys/net/ipv6/conf/veth$n/disable_ipv6");
    struct pair pair = RDMA_PAIR(.length = LENGTH, .offered = true);
    struct load *load = load_start(&pair);
    load_await_traffic(load, "rxe1");

    /* The new address comes first, so the old one leaves a gap in the GID table. */
    fault_cause(
        "1",
        "echo 1 >/proc/sys/net/ipv4/conf/veth$n/promote_secondaries;"
        "ip address add 192.0.2.2$n/24 dev veth$n; ip address del 192.0.2.1$n/24 dev veth$n",
        "ip address del 192.0.2.2$n/24 dev veth$n; ip address add 192.0.2.1$n/24 dev veth$n");
    await_nic_detail("rxe1", "GID 2 (192.0.2.21)");
    load_await_round(load);
    load_await_traffic(load, "rxe1");
    load_report_stall(load, "one NIC renumbered");
    load_finish(load);
    pair.length = 256 * KIB;
    expect_exact(&pair, "rdma/rxe1");
}

static void ipv6_alone_is_enough(void **state)
{
    lab_require();
    fault_cause(ALL_NICS,
                "ip address del 192.0.2.1$n/24 dev veth$n;"
                "ip address add 2001:db8::1$n/64 dev veth$n nodad",
                "ip address del 2001:db8::1$n/64 dev veth$n;"
                "ip address add 192.0.2.1$n/24 dev veth$n");
    /* Every address is the guest's own, and would otherwise be reached by loopback. */
    fault_cause("0",
                "ip -6 rule add pref 1 iif lo to 2001:db8::/64 lookup main;"
                "ip -6 rule add pref 2 lookup local; ip -6 rule del pref 0",
                "ip -6 rule add pref 0 lookup local; ip -6 rule del pref 1; ip -6 rule del pref 2");
    for (int n = 0; n < 4; n++)
        await_nic_detail(text_of("rxe%d", n), text_of("(2001:db8::1%d)", n));
    struct pair pair = RDMA_PAIR(.length = 256 * KIB, .offered = true, .process.address = "::1");
    expect_exact(&pair, "rdma/rxe0/rxe2");
    expect_exact(&pair, "rdma/rxe1/rxe3");
}

static void ends_with_different_mtus_use_the_smaller(void **state)
{
    lab_require();
    fault_cause("1 2", "ip link set veth$n mtu 1500", "ip link set veth$n mtu 4200");
    await_nic_detail("rxe1", "MTU 1024");
    await_nic_detail("rxe2", "MTU 1024");
    struct pair pair = RDMA_PAIR(.length = 256 * KIB, .offered = true);
    expect_exact(&pair, "rdma/rxe0/rxe2");
    expect_exact(&pair, "rdma/rxe1/rxe3");
}

SUITE(TEST(pairs_with_no_route_between_them_are_avoided), TEST(a_nic_is_renumbered_under_load),
      TEST(ipv6_alone_is_enough), TEST(ends_with_different_mtus_use_the_smaller))

/* Which devices and ports are used, and what is said of the others. */
#include <errno.h>

#include "rig.h"

static void a_nic_that_cannot_be_opened_leaves_the_others_their_keys(void **state)
{
    static const char *const sides[] = {"a", "b"};
    for (size_t side = 0; side < COUNT(sides); side++)
        for (unsigned i = 0; i < 4; i++)
            NIC(.name = nic_name(sides[side], i), .open_error = i == 1 ? EACCES : 0);
    struct rig rig = RIG(.length = 192 * KIB, .settings = "max_registration=64KiB");
    expect_skipped(rig.initiator, "a1", strerror(EACCES));
    expect_skipped(rig.initiator, "a1", "/dev/infiniband/uverbs1");
    expect_skipped(rig.target, "b1", "/dev/infiniband/uverbs5");

    static const unsigned working[] = {0, 2, 3};
    for (size_t i = 0; i < COUNT(working); i++) {
        for (size_t j = 0; j < COUNT(working); j++) {
            uint64_t before = fake_counts(nic_name("b", working[j])).bytes_served;
            expect_round_trip(&rig, text_of("rdma/a%u/b%u", working[i], working[j]));
            require(fake_counts(nic_name("b", working[j])).bytes_served >= before + 2 * rig.length);
        }
        assert_int_equal(bytes_through(rig.initiator, nic_name("a", working[i])), 6 * rig.length);
    }
    assert_int_equal(counter(rig.initiator, "rail_failures"), 0);
}

static void unusable_ports_are_skipped_with_their_reasons(void **state)
{
    NIC(.name = "a0", .ports = {{.down = true}});
    NIC(.name = "a1", .ports = {{.down = true, .infiniband = true}});
    NIC(.name = "a2", .iwarp = true);
    NIC(.name = "a3", .ports = {{.gids = {{"192.0.2.200", .foreign = true}}}});
    NIC(.name = "a4");
    NIC(.name = "b0");
    struct rig rig = RIG(0);
    expect_skipped(rig.initiator, "a0", "port 1 is down");
    expect_skipped(rig.initiator, "a0", "network interface");
    expect_skipped(rig.initiator, "a1", "subnet manager");
    expect_skipped(rig.initiator, "a2", "iWARP");
    expect_skipped(rig.initiator, "a3", "network namespace");
    expect_round_trip(&rig, NULL);
    assert_int_equal(bytes_through(rig.initiator, "a4"), 2 * rig.length);
}

static void each_port_of_a_device_is_a_nic(void **state)
{
    NIC(.name = "a0", .port_count = 2);
    NIC(.name = "b0", .port_count = 2, .ports = {{.down = true}});
    struct rig rig = RIG(0);
    expect_used(rig.initiator, "a0", "port 1");
    expect_used(rig.initiator, "a0:2", "port 2");
    expect_skipped(rig.target, "b0", "port 1 is down");
    expect_round_trip(&rig, "rdma/a0/b0:2");
    assert_int_equal(fake_counts("a0").path.port_num, 1);
    expect_round_trip(&rig, "rdma/a0:2/b0:2");
    assert_int_equal(fake_counts("a0").path.port_num, 2);
}

static void the_devices_setting_names_devices_and_ports(void **state)
{
    NIC(.name = "a1", .port_count = 2);
    NIC(.name = "a10");
    NIC(.name = "a2", .port_count = 2);
    NIC(.name = "a3", .open_error = EACCES);
    require(setenv("FERRY_DEVICES", "a1,a2:2", true) == 0);
    struct ferry_engine *engine = engine_open(NULL, "transports=rdma");
    require(unsetenv("FERRY_DEVICES") == 0);
    expect_used(engine, "a1", "port 1");
    expect_used(engine, "a1:2", "port 2");
    expect_used(engine, "a2:2", "port 2");
    assert_int_equal(ferry_engine_devices(engine, NULL, 0), 3);
    assert_int_equal(fake_counts("a10").regions, 0);
}

static void devices_are_ordered_by_their_numbers(void **state)
{
    NIC(.name = "a2");
    NIC(.name = "a10");
    NIC(.name = "a1");
    struct ferry_device_info devices[3];
    ferry_engine_devices(engine_open(NULL, "transports=rdma"), devices, COUNT(devices));
    assert_string_equal(devices[0].name, "a1");
    assert_string_equal(devices[1].name, "a2");
    assert_string_equal(devices[2].name, "a10");
}

static void demanding_rdma_without_a_device_says_what_is_missing(void **state)
{
    struct ferry_engine *engine = NULL;
    expect_status(engine_try_open(NULL, "transports=rdma", &engine), FERRY_E_NO_TRANSPORT);
    expect_message("no RDMA device");

    NIC(.name = "a0", .open_error = ENOENT);
    expect_status(engine_try_open(NULL, "transports=rdma", &engine), FERRY_E_NO_TRANSPORT);
    expect_message("/dev/infiniband/uverbs0");

    NIC(.name = "a1");
    expect_status(engine_try_open(NULL, "transports=rdma devices=a7", &engine),
                  FERRY_E_NO_TRANSPORT);
    expect_message("FERRY_DEVICES (\"a7\")");
    assert_null(engine);
}

static void an_allowed_fallback_to_tcp_is_visible(void **state)
{
    NIC(.name = "a0", .ports = {{.down = true}});
    NIC(.name = "b0");
    struct rig rig = RIG(.settings = "transports=rdma,tcp");
    expect_skipped(rig.initiator, "", "can be used");
    struct ferry_entry entry = rig_whole(&rig, FERRY_WRITE);
    struct ferry_batch *batch = submit(rig.peer, &entry, 1, NULL);
    expect_ok(finish(batch));
    expect_moved(&rig, &entry, 1);
    assert_string_equal(ferry_batch_path(batch), "tcp");
}

SUITE(TEST(a_nic_that_cannot_be_opened_leaves_the_others_their_keys),
      TEST(unusable_ports_are_skipped_with_their_reasons), TEST(each_port_of_a_device_is_a_nic),
      TEST(the_devices_setting_names_devices_and_ports), TEST(devices_are_ordered_by_their_numbers),
      TEST(demanding_rdma_without_a_device_says_what_is_missing),
      TEST(an_allowed_fallback_to_tcp_is_visible))

/* A device that cannot be used is skipped with its reason, and the others carry on. */
#include "harness/lab.h"

static struct fault *remove_nodes(const char *nics)
{
    return fault_cause(nics, "mv /dev/infiniband/uverbs$n /dev/hidden$n",
                       "mv /dev/hidden$n /dev/infiniband/uverbs$n");
}

/* The line of `ferry doctor` that names the device, and what follows it. */
static const char *diagnosis_of(const char *nic)
{
    const char *report = shell("'" PROGRAM "' doctor --log off || :").text;
    expect_text(report, "%s", nic);
    return strstr(report, nic);
}

static void expect_running_without_rxe1(const char *reason)
{
    struct pair pair = PAIR(.length = 256 * KIB, .offered = true);
    expect_status((int)nic_info(pair.engine, "rxe1").status, FERRY_E_NO_TRANSPORT);
    expect_text(nic_info(pair.engine, "rxe1").detail, "%s", reason);
    /* The gap shifts the later devices, whose keys must shift with them. */
    expect_exact(&pair, "rdma/rxe0/rxe2");
    expect_exact(&pair, "rdma/rxe2/rxe3");
    expect_exact(&pair, "rdma/rxe3/rxe0");
    expect_text(diagnosis_of("rxe1"), "%s", reason);
}

static void a_device_without_its_node_is_skipped_and_named(void **state)
{
    lab_require();
    remove_nodes("1");
    expect_running_without_rxe1("/dev/infiniband is missing");
}

static void a_device_with_an_unusable_node_is_skipped_and_named(void **state)
{
    lab_require();
    remove_nodes("1");
    lab_run("1", "touch /dev/infiniband/uverbs$n");
    expect_running_without_rxe1("/dev/infiniband/uverbs1");
}

static void a_device_whose_port_is_down_is_skipped_and_named(void **state)
{
    lab_require();
    cut_loudly("1");
    expect_running_without_rxe1("port 1 is down");
}

static void demanding_rdma_with_no_device_says_what_is_missing(void **state)
{
    lab_require();
    remove_nodes(ALL_NICS);
    struct ferry_engine *engine = NULL;
    expect_status(engine_try_open(NULL, "transports=rdma log=off", &engine), FERRY_E_NO_TRANSPORT);
    expect_message("no RDMA device");
    expect_message("/dev/infiniband");

    struct pair pair = PAIR(.settings = "transports=rdma,tcp log=off",
                            .process.settings = "transports=rdma,tcp log=off");
    expect_exact(&pair, NULL);
    assert_int_equal(bytes_through(pair.engine, "tcp", NULL), 2 * pair.length);
}

static void demanding_an_unknown_device_names_it(void **state)
{
    struct ferry_engine *engine = NULL;
    expect_status(engine_try_open(NULL, "transports=rdma devices=absent0 log=off", &engine),
                  FERRY_E_NO_TRANSPORT);
    expect_message("FERRY_DEVICES");
    expect_message("absent0");
}

static void the_routable_gid_is_chosen_unless_a_setting_names_another(void **state)
{
    lab_require();
    expect_text(nic_info(engine_open(NULL, NULL), "rxe0").detail,
                "RoCE v2, port 1, GID 1 (192.0.2.10)");
    struct pair pair = RDMA_PAIR(.length = 256 * KIB, .settings = "gid_index=0",
                                 .process.settings = "gid_index=0");
    expect_text(nic_info(pair.engine, "rxe0").detail, "GID 0 (fe80:");
    expect_exact(&pair, NULL);
}

SUITE(TEST(a_device_without_its_node_is_skipped_and_named),
      TEST(a_device_with_an_unusable_node_is_skipped_and_named),
      TEST(a_device_whose_port_is_down_is_skipped_and_named),
      TEST(demanding_rdma_with_no_device_says_what_is_missing),
      TEST(demanding_an_unknown_device_names_it),
      TEST(the_routable_gid_is_chosen_unless_a_setting_names_another))

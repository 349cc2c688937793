/* Each buffer uses the NICs that are nearest to it, and the others when those fail. Both engines
 * run on the same imaginary machine. */
#include <sched.h>

#include "rig.h"

#define NIC_BIT(number) (1U << (number))

static unsigned nic_count;

static struct rig rig_on(const char *machine, unsigned nics, const char *settings)
{
    nic_count = nics;
    nics_add("mlx5_", nics);
    machine_set(machine);
    return RIG(.our_devices = "", .their_devices = "", .length = KIB, .settings = settings);
}

static struct rig buffers_at(const struct rig *rig, const char *local, const char *remote)
{
    return RIG_MEMORY(rig, .length = 64 * KIB, .local_location = local, .remote_location = remote);
}

struct nic_sets {
    unsigned sending; /* By the engine's counters. */
    unsigned serving; /* By the double's, which count probes too. */
};

static struct nic_sets nics_of_round_trip(const struct rig *rig)
{
    uint64_t sent[8];
    uint64_t served[8];
    const unsigned count = nic_count;
    for (unsigned i = 0; i < count; i++) {
        sent[i] = bytes_through(rig->initiator, nic_name("mlx5_", i));
        served[i] = fake_counts(nic_name("mlx5_", i)).bytes_served;
    }
    expect_round_trip(rig, NULL);
    struct nic_sets sets = {0};
    for (unsigned i = 0; i < count; i++) {
        if (bytes_through(rig->initiator, nic_name("mlx5_", i)) > sent[i])
            sets.sending |= NIC_BIT(i);
        if (fake_counts(nic_name("mlx5_", i)).bytes_served >= served[i] + rig->length)
            sets.serving |= NIC_BIT(i);
    }
    return sets;
}

static void expect_within(const struct rig *rig, unsigned sending, unsigned serving)
{
    struct nic_sets used = nics_of_round_trip(rig);
    require(used.sending != 0 && used.serving != 0);
    assert_int_equal(used.sending & ~sending, 0);
    assert_int_equal(used.serving & ~serving, 0);
}

static void each_of_eight_gpus_uses_its_own_nic(void **state)
{
    struct rig rig = rig_on("eight_nics", 8, NULL);
    for (unsigned gpu = 0; gpu < 8; gpu++) {
        unsigned theirs = (gpu + 3) % 8;
        struct rig buffers = buffers_at(&rig, nic_name("cuda:", gpu), nic_name("cuda:", theirs));
        expect_within(&buffers, NIC_BIT(gpu), NIC_BIT(theirs));
    }
    assert_int_equal(counter(rig.initiator, "rails_open"), 8);
    assert_int_equal(counter(rig.initiator, "fallbacks"), 0);
}

static void each_numa_node_uses_its_four_nics(void **state)
{
    struct rig rig = rig_on("eight_nics", 8, NULL);
    struct rig buffers = buffers_at(&rig, "cpu:1", "cpu:0");
    expect_within(&buffers, 0xf0, 0x0f);
    assert_int_equal(counter(rig.initiator, "rails_open"), 4);
    buffers = buffers_at(&rig, "cpu:0", "cpu:1");
    expect_within(&buffers, 0x0f, 0xf0);
}

static void eight_gpus_share_two_nics_by_their_switches(void **state)
{
    struct rig rig = rig_on("two_nics", 2, NULL);
    for (unsigned gpu = 0; gpu < 8; gpu++) {
        struct rig buffers = buffers_at(&rig, nic_name("cuda:", gpu), nic_name("cuda:", 7 - gpu));
        expect_within(&buffers, NIC_BIT(gpu / 4), NIC_BIT((7 - gpu) / 4));
    }
}

static void expect_detour_and_return(const struct rig *buffers, unsigned near, unsigned others)
{
    expect_within(buffers, NIC_BIT(near), NIC_BIT(near));
    port_set_down(nic_name("mlx5_", near), true);
    expect_within(buffers, others, others);
    require(counter(buffers->initiator, "fallbacks") > 0);
    port_set_down(nic_name("mlx5_", near), false);
    for (uint64_t limit = now() + patience();; pause_for(10 * MILLISECOND)) {
        struct nic_sets used = nics_of_round_trip(buffers);
        if (used.sending == NIC_BIT(near) && used.serving == NIC_BIT(near))
            break;
        require(now() < limit);
    }
}

static void a_gpu_whose_nic_fails_uses_the_others_until_it_returns(void **state)
{
    struct rig rig = rig_on("eight_nics", 8, NULL);
    struct rig buffers = buffers_at(&rig, "cuda:5", "cuda:5");
    expect_detour_and_return(&buffers, 5, 0xff & ~NIC_BIT(5));
}

static void the_nic_of_the_other_switch_stands_in(void **state)
{
    struct rig rig = rig_on("two_nics", 2, NULL);
    struct rig buffers = buffers_at(&rig, "cuda:6", "cuda:6");
    expect_detour_and_return(&buffers, 1, NIC_BIT(0));
}

static void a_priority_matrix_overrides_the_machine(void **state)
{
    struct rig rig = rig_on("eight_nics", 8, "topology={\"cuda:0\":[[\"mlx5_6\"],[\"mlx5_3\"]]}");
    struct rig unnamed = buffers_at(&rig, "cuda:1", "cuda:1");
    expect_within(&unnamed, NIC_BIT(1), NIC_BIT(1));
    uint64_t before = fake_counts("mlx5_0").regions;
    struct rig buffers = buffers_at(&rig, "cuda:0", "cuda:0");
    assert_int_equal(fake_counts("mlx5_0").regions, before);
    expect_detour_and_return(&buffers, 6, NIC_BIT(3));
}

static void each_buffer_of_one_batch_uses_its_own_nic(void **state)
{
    enum { GPUS = 3, PAGES = 16 };
    struct rig rig = rig_on("eight_nics", 8, NULL);
    struct rig buffers[GPUS];
    struct ferry_entry entries[GPUS * PAGES + 1];
    for (unsigned gpu = 0; gpu < GPUS; gpu++) {
        buffers[gpu] = buffers_at(&rig, nic_name("cuda:", 2 * gpu), nic_name("cuda:", 2 * gpu));
        for (uint64_t page = 0; page < PAGES; page++)
            entries[page * GPUS + gpu] =
                rig_entry(&buffers[gpu], FERRY_WRITE, page * 4 * KIB, 4 * KIB);
    }
    entries[COUNT(entries) - 1] = (struct ferry_entry){rig.local, 1, 1, FERRY_WRITE, 0};
    struct ferry_batch *batch = submit(rig.peer, entries, COUNT(entries), NULL);
    expect_status(finish(batch), FERRY_E_RANGE);
    for (size_t i = 0; i + 1 < COUNT(entries); i++)
        expect_ok(ferry_batch_results(batch)[i]);
    for (unsigned gpu = 0; gpu < GPUS; gpu++) {
        expect_pattern(buffers[gpu].remote, buffers[gpu].length, MINE);
        assert_int_equal(bytes_through(rig.initiator, nic_name("mlx5_", 2 * gpu)), 64 * KIB);
    }
}

static void a_buffer_that_may_use_no_nic_is_refused_with_the_remedy(void **state)
{
    struct rig rig = rig_on("two_nics", 2, "topology={\"cuda:0\":[[],[]]}");
    struct rig barred = buffers_at(&rig, "cuda:0", "cuda:4");
    struct rig other = buffers_at(&rig, "cuda:4", "cuda:4");
    struct ferry_entry entries[] = {rig_whole(&other, FERRY_WRITE),
                                    rig_whole(&barred, FERRY_WRITE)};
    struct ferry_batch *batch = submit(rig.peer, entries, COUNT(entries), NULL);
    expect_status(finish(batch), FERRY_E_NO_TRANSPORT);
    expect_message("FERRY_TOPOLOGY");
    for (size_t i = 0; i < COUNT(entries); i++)
        expect_status(ferry_batch_results(batch)[i], FERRY_E_NO_TRANSPORT);
}

/* A rail's connecting thread inherits the CPUs of the worker that starts it. */
static _Atomic unsigned cpus_seen[8];

static void note_cpus(const char *device)
{
    cpu_set_t cpus;
    require(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
    for (unsigned cpu = 0; cpu < 2; cpu++)
        cpus_seen[device[sizeof("mlx5_") - 1] - '0'] |= CPU_ISSET(cpu, &cpus) ? 1U << cpu : 0;
}

static void a_rail_runs_on_the_node_of_its_nic(void **state)
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed))
        skip_because("CPUs 0 and 1 are needed");
    struct rig rig = rig_on("two_cpus", 8, NULL);
    FAKE_BEHAVE(.before_connection = note_cpus);
    struct rig buffers = buffers_at(&rig, "cuda:1", "cuda:6");
    expect_round_trip(&buffers, NULL);
    assert_int_equal(cpus_seen[1], 1U << 0);
    assert_int_equal(cpus_seen[6], 1U << 1);
}

static void an_unknown_location_uses_every_nic(void **state)
{
    struct rig rig = rig_on("eight_nics", 8, NULL);
    struct rig buffers = buffers_at(&rig, "cuda:42", "cuda:42");
    rig_warm(&buffers, 8);
}

SUITE(TEST(each_of_eight_gpus_uses_its_own_nic), TEST(each_numa_node_uses_its_four_nics),
      TEST(eight_gpus_share_two_nics_by_their_switches),
      TEST(a_gpu_whose_nic_fails_uses_the_others_until_it_returns),
      TEST(the_nic_of_the_other_switch_stands_in), TEST(a_priority_matrix_overrides_the_machine),
      TEST(each_buffer_of_one_batch_uses_its_own_nic),
      TEST(a_buffer_that_may_use_no_nic_is_refused_with_the_remedy),
      TEST(a_rail_runs_on_the_node_of_its_nic), TEST(an_unknown_location_uses_every_nic))

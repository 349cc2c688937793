/* Chunks, their seams, and registrations that fail. */
#include <errno.h>
#include <sys/resource.h>

#include "rig.h"

static void expect_exact_around(const struct rig *rig, uint64_t seam)
{
    for_each_op (op) {
        const struct ferry_entry cases[] = {
            rig_entry(rig, op, seam - 1, 2),
            rig_entry(rig, op, seam - 5000, 5000),
            rig_entry(rig, op, seam, 5000),
        };
        for (size_t i = 0; i < COUNT(cases); i++)
            expect_exact(rig, &cases[i], 1, NULL);
    }
}

static void a_device_limit_splits_regions_unseen(void **state)
{
    NIC(.name = "a0", .max_mr_size = MIB);
    NIC(.name = "b0", .max_mr_size = MIB);
    const uint64_t local_skew = 300 * KIB + 1;
    const uint64_t remote_skew = 700 * KIB + 13;
    struct rig rig = RIG(.length = 5 * MIB, .local_skew = local_skew, .remote_skew = remote_skew);
    expect_round_trip(&rig, NULL);
    for (uint64_t chunks = 1; chunks <= 5; chunks++) {
        expect_exact_around(&rig, chunks * MIB - local_skew);
        expect_exact_around(&rig, chunks * MIB - remote_skew);
    }
    assert_int_equal(counter(rig.initiator, "staged_bytes"), 0);

    struct fake_counts before = fake_counts("b0");
    expect_ok(ferry_unregister(ferry_engine_channel(rig.target), rig.remote));
    assert_int_equal(before.regions - fake_counts("b0").regions, 6);
    assert_int_equal(before.registered_bytes - fake_counts("b0").registered_bytes, rig.length);
}

static void each_nic_has_seams_of_its_own(void **state)
{
    NIC(.name = "a0", .max_mr_size = 64 * KIB);
    NIC(.name = "a1");
    NIC(.name = "b0", .max_mr_size = 256 * KIB - 1);
    NIC(.name = "b1", .max_mr_size = 96 * KIB);
    struct rig rig = RIG(.local_skew = 12345, .remote_skew = 777);
    for (unsigned pair = 0; pair < 4; pair++)
        expect_round_trip(&rig, text_of("rdma/a%u/b%u", pair / 2, pair % 2));
}

/* ---- Failures ---- */

static atomic_uint registrations, failing_registration;

static int fail_one(const struct fake_registration *wanted)
{
    return registrations++ == failing_registration ? EINVAL : 0;
}

static void expect_rollback_at_every_chunk(unsigned chunks_per_nic)
{
    NIC(.name = "a0", .max_mr_size = MIB);
    NIC(.name = "a1", .max_mr_size = MIB);
    NIC(.name = "b0");
    struct rig rig = RIG(0);
    struct ferry_channel *channel = ferry_engine_channel(rig.initiator);
    struct ferry_peer *itself = peer_open(channel, ferry_engine_address(rig.initiator));
    uint64_t length = chunks_per_nic * MIB;
    uint8_t *memory = memory_skewed(length, 0, MARKER);
    uint64_t before = fake_counts("a0").regions + fake_counts("a1").regions;
    FAKE_BEHAVE(.before_registration = fail_one);
    for (failing_registration = 0; failing_registration < 2 * chunks_per_nic;
         failing_registration++) {
        registrations = 0;
        expect_status(ferry_register(channel, memory, length, NULL), FERRY_E_SYSTEM);
        expect_message("%" PRIu64 " bytes", length);
        expect_message("%s", strerror(EINVAL));
        assert_int_equal(fake_counts("a0").regions + fake_counts("a1").regions, before);
    }
    assert_int_equal(peer_region_count(itself), 0);
    registrations = 0;
    expect_ok(ferry_register(channel, memory, length, NULL));
    assert_int_equal(registrations, 2 * chunks_per_nic);
    assert_int_equal(peer_region_count(itself), 1);
}

static void failure_at_any_chunk_leaves_nothing_registered(void **state)
{
    expect_rollback_at_every_chunk(5);
}

static void failure_in_a_parallel_registration_leaves_nothing_registered(void **state)
{
    expect_rollback_at_every_chunk(16);
}

static int enforce_locked_limit(const struct fake_registration *wanted)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t locked = fake_counts("a0").registered_bytes + fake_counts("a1").registered_bytes;
    return locked + wanted->length > limit.rlim_cur ? ENOMEM : 0;
}

static void restore_locked_limit(void *limit)
{
    setrlimit(RLIMIT_MEMLOCK, limit);
}

static void the_locked_memory_limit_is_explained(void **state)
{
    nics_add("a", 2);
    static struct rlimit original;
    require(getrlimit(RLIMIT_MEMLOCK, &original) == 0);
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){60 * KIB, original.rlim_max}) != 0)
        skip_because("the locked-memory limit is below 60 KiB");
    cleanup_add(CLEANUP_RESOURCES, restore_locked_limit, &original);
    FAKE_BEHAVE(.before_registration = enforce_locked_limit);
    struct ferry_channel *channel = ferry_engine_channel(engine_open(NULL, "transports=rdma"));
    uint64_t before = fake_counts("a0").regions;

    /* It fits once, but not for both NICs. */
    uint8_t *memory = memory_private(32 * KIB, MINE);
    expect_status(ferry_register(channel, memory, 32 * KIB, NULL), FERRY_E_LIMIT);
    expect_message("%" PRIu64 " bytes", 32 * KIB);
    expect_message("limit of %" PRIu64, 60 * KIB);
    expect_message("ulimit -l");
    assert_int_equal(fake_counts("a0").regions, before);
    expect_ok(ferry_register(channel, memory, 16 * KIB, NULL));
}

static int refuse_to_pin(const struct fake_registration *wanted)
{
    return EFAULT;
}

static void memory_that_a_nic_cannot_reach_is_refused_with_the_cause(void **state)
{
    NIC(.name = "a0");
    struct ferry_channel *channel = ferry_engine_channel(engine_open(NULL, "transports=rdma"));
    FAKE_BEHAVE(.before_registration = refuse_to_pin);
    expect_status(ferry_register(channel, memory_private(MIB, MINE), MIB, NULL), FERRY_E_FAULT);
    expect_message("a0");
    expect_message("cannot pin this kind of memory");
}

static int fail_as_a_dead_b0(const struct fake_registration *wanted)
{
    return strcmp(wanted->device, "b0") == 0 ? EIO : 0;
}

static void a_dead_nic_does_not_stop_registration_with_the_others(void **state)
{
    NIC(.name = "a0");
    nics_add("b", 2);
    struct rig rig = RIG(0);
    FAKE_BEHAVE(.before_registration = fail_as_a_dead_b0);
    struct rig later = RIG_MEMORY(&rig, 0);
    expect_round_trip(&later, NULL);
    require(fake_counts("b1").bytes_served >= 2 * later.length);
}

/* ---- Access ---- */

static atomic_uint granted;

static int note_access(const struct fake_registration *wanted)
{
    granted = wanted->access &
              (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    return 0;
}

static void keys_grant_only_what_the_region_allows(void **state)
{
    static const unsigned expected[] = {
        [FERRY_READ_WRITE] = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
        [FERRY_READ_ONLY] = IBV_ACCESS_REMOTE_READ,
        [FERRY_LOCAL_ONLY] = 0,
    };
    NIC(.name = "a0");
    struct ferry_channel *channel = ferry_engine_channel(engine_open(NULL, "transports=rdma"));
    FAKE_BEHAVE(.before_registration = note_access);
    for (uint64_t access = 0; access < COUNT(expected); access++) {
        expect_ok(ferry_register(channel, memory_private(KIB, MINE), KIB,
                                 REGION_OPTIONS(.access = access)));
        assert_int_equal(granted, expected[access]);
    }
}

static int refuse_to_write(const struct fake_registration *wanted)
{
    return wanted->access & IBV_ACCESS_LOCAL_WRITE ? EFAULT : 0;
}

static void pages_that_cannot_be_written_can_still_be_sent(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(.unregistered = true);
    FAKE_BEHAVE(.before_registration = refuse_to_write);
    expect_ok(ferry_register(ferry_engine_channel(rig.initiator), rig.local, rig.length,
                             REGION_OPTIONS(.access = FERRY_READ_ONLY)));
    struct ferry_entry entry = rig_whole(&rig, FERRY_WRITE);
    expect_exact(&rig, &entry, 1, NULL);
}

static void dropping_one_slice_of_an_allocation_leaves_the_other(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0");
    struct rig rig = RIG(0);
    struct ferry_channel *channel = ferry_engine_channel(rig.target);
    expect_ok(ferry_unregister(channel, rig.remote));
    expect_ok(ferry_register(channel, rig.remote + 100, 5000, NULL));
    expect_ok(ferry_register(channel, rig.remote + 5100, 9000, NULL));
    struct ferry_entry both[] = {rig_entry(&rig, FERRY_WRITE, 100, 5000),
                                 rig_entry(&rig, FERRY_WRITE, 5100, 9000)};
    expect_exact(&rig, both, COUNT(both), NULL);
    expect_ok(ferry_unregister(channel, rig.remote + 100));
    expect_status(transfer(rig.peer, both[0]), FERRY_E_RANGE);
    expect_exact(&rig, &both[1], 1, NULL);
}

/* ---- Large pools ---- */

static atomic_uint pinning;
static atomic_bool may_finish_pinning;

static int pin_slowly(const struct fake_registration *wanted)
{
    pinning++;
    while (!may_finish_pinning)
        pause_for(MILLISECOND);
    return 0;
}

struct mount {
    pthread_t thread;
    struct ferry_channel *channel;
    void *memory;
    uint64_t length;
    int status;
};

static void *mount_pool(void *argument)
{
    struct mount *mount = argument;
    mount->status = ferry_register(mount->channel, mount->memory, mount->length, NULL);
    return NULL;
}

static void finish_mounting(void *mount)
{
    may_finish_pinning = true;
    pthread_join(((struct mount *)mount)->thread, NULL);
}

static void a_large_pool_is_pinned_in_parallel_while_the_engine_serves(void **state)
{
    NIC(.name = "a0");
    NIC(.name = "b0", .max_mr_size = 16 * MIB);
    struct rig rig = RIG(0);
    static struct mount mount;
    mount = (struct mount){.channel = ferry_engine_channel(rig.target), .length = 64 * MIB};
    mount.memory = memory_zeroed(mount.length, 0);
    FAKE_BEHAVE(.before_registration = pin_slowly);
    mount.thread = thread_start(mount_pool, &mount);
    cleanup_add(CLEANUP_ENGINES, finish_mounting, &mount);
    wait_until(pinning >= 2);
    expect_round_trip(&rig, NULL);
    assert_int_equal(peer_region_count(rig.peer), 1);

    cleanup_forget(&mount);
    finish_mounting(&mount);
    expect_ok(mount.status);
    assert_int_equal(peer_region_count(rig.peer), 2);
}

SUITE(TEST(a_device_limit_splits_regions_unseen), TEST(each_nic_has_seams_of_its_own),
      TEST(failure_at_any_chunk_leaves_nothing_registered),
      TEST(failure_in_a_parallel_registration_leaves_nothing_registered),
      TEST(the_locked_memory_limit_is_explained),
      TEST(memory_that_a_nic_cannot_reach_is_refused_with_the_cause),
      TEST(a_dead_nic_does_not_stop_registration_with_the_others),
      TEST(keys_grant_only_what_the_region_allows),
      TEST(pages_that_cannot_be_written_can_still_be_sent),
      TEST(dropping_one_slice_of_an_allocation_leaves_the_other),
      TEST(a_large_pool_is_pinned_in_parallel_while_the_engine_serves))

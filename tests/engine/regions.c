/* Registering memory, what peers see of it, and ferry_alloc(). */
#include "harness/suite.h"

#include <sys/mman.h>

static struct ferry_channel *lone_channel(void)
{
    return ferry_engine_channel(engine_open(NULL, NULL));
}

static void a_query_lists_the_regions_by_address(void **state)
{
    struct pair pair = PAIR();
    uint64_t memory = remote_private(pair.process, MIB, THEIRS);
    remote_unregister(pair.process, pair.remote);
    remote_register(pair.process, memory + 9000, 100, "values", FERRY_READ_ONLY);
    remote_register(pair.process, memory + 5000, 100, "private", FERRY_LOCAL_ONLY);
    remote_register(pair.process, memory, 4001, "keys", FERRY_READ_WRITE);

    struct ferry_peer_info *info = NULL;
    expect_ok(ferry_peer_query(pair.peer, 0, &info));
    const struct ferry_region_info expected[] = {
        {.address = memory, .length = 4001, .access = FERRY_READ_WRITE, .name = "keys"},
        {.address = memory + 9000, .length = 100, .access = FERRY_READ_ONLY, .name = "values"},
    };
    assert_int_equal(info->id, pair.process->id);
    assert_int_equal(info->region_count, COUNT(expected));
    assert_memory_equal(info->regions, expected, sizeof(expected));
    ferry_peer_info_free(info);
}

static void a_name_follows_its_region(void **state)
{
    struct pair pair = PAIR();
    struct ferry_region_info region = {.address = 7};
    expect_status(ferry_peer_region(pair.peer, "cache", &region), FERRY_E_NOT_FOUND);
    expect_message("cache");
    assert_int_equal(region.address, 7);
    for (uint64_t length = 100; length <= 200; length += 100) {
        uint64_t memory = remote_private(pair.process, length, THEIRS);
        remote_register(pair.process, memory, length, "cache", FERRY_READ_WRITE);
        expect_ok(ferry_peer_region(pair.peer, "cache", &region));
        assert_int_equal(region.address, memory);
        assert_int_equal(region.length, length);
        remote_unregister(pair.process, memory);
    }
    expect_status(ferry_peer_region(pair.peer, "cache", &region), FERRY_E_NOT_FOUND);
}

static void a_region_is_usable_as_soon_as_it_is_registered(void **state)
{
    struct pair pair = PAIR();
    for (uint64_t round = 0; round < scaled_down(40); round++)
        expect_working(pair.peer, pair.process);
    assert_int_equal(counter(pair.engine, "sessions_opened"), 1);
}

static void overlapping_regions_are_refused_and_neighbours_are_not(void **state)
{
    struct ferry_channel *channel = lone_channel();
    uint8_t *memory = memory_private(MIB, MINE);
    expect_ok(ferry_register(channel, memory + 1000, 1000, NULL));
    const uint64_t overlaps[][2] = {{1000, 1000}, {1, 1000}, {1999, 5}, {1500, 1}, {0, MIB}};
    for (size_t i = 0; i < COUNT(overlaps); i++) {
        expect_status(ferry_register(channel, memory + overlaps[i][0], overlaps[i][1], NULL),
                      FERRY_E_EXISTS);
        expect_message("%" PRIx64, address_of(memory + 1000));
    }
    expect_ok(ferry_register(channel, memory, 1000, NULL));
    expect_ok(ferry_register(channel, memory + 2000, 1000, NULL));
}

static void a_name_is_unique_and_bounded(void **state)
{
    struct ferry_engine *engine = engine_open(NULL, NULL);
    struct ferry_channel *channel = ferry_engine_channel(engine);
    uint8_t *memory = memory_private(MIB, MINE);
    const char *longest = text_of("%0*d", FERRY_MAX_NAME, 1);
    expect_ok(ferry_register(channel, memory, 10, REGION_OPTIONS(.name = longest)));
    expect_status(ferry_register(channel, memory + 10, 10, REGION_OPTIONS(.name = longest)),
                  FERRY_E_EXISTS);
    expect_message("%s", longest);
    expect_status(
        ferry_register(channel, memory + 10, 10, REGION_OPTIONS(.name = text_of("%sx", longest))),
        FERRY_E_LIMIT);
    expect_message("%d", FERRY_MAX_NAME);
    expect_ok(ferry_register(channel, memory + 10, 10, REGION_OPTIONS(.name = "")));
    expect_ok(ferry_register(channel, memory + 20, 10, REGION_OPTIONS(.name = "")));

    struct ferry_region_info region;
    expect_ok(
        ferry_peer_region(peer_open(channel, ferry_engine_address(engine)), longest, &region));
    assert_string_equal(region.name, longest);
}

static void a_bad_registration_is_refused(void **state)
{
    struct ferry_channel *channel = lone_channel();
    uint8_t *memory = memory_private(MIB, MINE);
    expect_status(ferry_register(NULL, memory, MIB, NULL), FERRY_E_INVALID);
    expect_status(ferry_register(channel, memory, 0, NULL), FERRY_E_INVALID);
    expect_either(ferry_register(channel, NULL, MIB, NULL), FERRY_E_INVALID, FERRY_E_FAULT);
    expect_status(ferry_register(channel, memory, MIB, REGION_OPTIONS(.access = 3)),
                  FERRY_E_INVALID);
    expect_status(ferry_register(channel, memory, UINT64_MAX - 5, NULL), FERRY_E_OVERFLOW);

    uint8_t *last_page = memory + MIB - page_size();
    require(munmap(last_page, page_size()) == 0);
    int status = ferry_register(channel, memory, MIB - page_size() + 1, NULL);
    memory_mend(last_page);
    expect_status(status, FERRY_E_FAULT);
    expect_message("%" PRIx64, address_of(memory));
}

static void read_only_pages_can_only_be_offered_for_reading(void **state)
{
    struct ferry_channel *channel = lone_channel();
    uint8_t *memory = memory_private(MIB, MINE);
    require(mprotect(memory, MIB, PROT_READ) == 0);
    expect_status(ferry_register(channel, memory, MIB, NULL), FERRY_E_FAULT);
    expect_ok(ferry_register(channel, memory, MIB, REGION_OPTIONS(.access = FERRY_READ_ONLY)));
}

static void only_the_start_of_a_region_unregisters_it_and_only_once(void **state)
{
    struct ferry_channel *channel = lone_channel();
    uint8_t *memory = memory_private(MIB, MINE);
    expect_ok(ferry_register(channel, memory, MIB, NULL));
    expect_status(ferry_unregister(channel, memory + 1), FERRY_E_NOT_FOUND);
    expect_message("%" PRIx64, address_of(memory + 1));
    expect_ok(ferry_unregister(channel, memory));
    expect_status(ferry_unregister(channel, memory), FERRY_E_NOT_FOUND);
    expect_pattern(memory, MIB, MINE);
}

static void a_channel_holds_the_stated_number_of_regions(void **state)
{
    struct pair pair = PAIR(.length = FERRY_MAX_REGIONS + 1);
    for (uint64_t i = 0; i < FERRY_MAX_REGIONS; i++)
        expect_ok(ferry_register(pair.channel, pair.local + i, 1, NULL));
    uint8_t *spare = pair.local + FERRY_MAX_REGIONS;
    expect_status(ferry_register(pair.channel, spare, 1, NULL), FERRY_E_LIMIT);
    expect_message("%u", FERRY_MAX_REGIONS);
    assert_int_equal(peer_region_count(peer_open(pair.channel, pair.address)), FERRY_MAX_REGIONS);

    expect_ok(ferry_unregister(pair.channel, pair.local));
    expect_ok(ferry_register(pair.channel, spare, 1, NULL));
    remote_submit(
        pair.process, pair.address,
        (struct ferry_entry){pointer_to(pair.remote), address_of(spare), 1, FERRY_READ, 0});
    expect_ok(remote_finish(pair.process));
    expect_remote_pattern(pair.process, pair.remote, 1, MINE + FERRY_MAX_REGIONS);
}

static void allocated_memory_is_zeroed_aligned_and_holds_one_descriptor(void **state)
{
    const uint64_t lengths[] = {1, page_size() + 1, 3 * MIB};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        size_t descriptors = usage_descriptors(getpid());
        void *memory = NULL;
        expect_ok(ferry_alloc(lengths[i], &memory));
        assert_int_equal(address_of(memory) % page_size(), 0);
        assert_true(memcmp(memory, memory_zeroed(lengths[i], 0), lengths[i]) == 0);
        assert_int_equal(usage_descriptors(getpid()), descriptors + 1);
        pattern_fill(memory, lengths[i], MINE);
        expect_ok(ferry_free(memory));
        assert_int_equal(usage_descriptors(getpid()), descriptors);
    }
}

static void a_bad_allocation_or_free_is_refused(void **state)
{
    void *memory = NULL;
    expect_status(ferry_alloc(0, &memory), FERRY_E_INVALID);
    expect_either(ferry_alloc(UINT64_MAX, &memory), FERRY_E_NO_MEMORY, FERRY_E_OVERFLOW);
    expect_status(ferry_alloc(UINT64_C(1) << 62, &memory), FERRY_E_NO_MEMORY);
    assert_null(memory);
    expect_status(ferry_free(memory_private(KIB, MINE)), FERRY_E_NOT_FOUND);
    expect_status(ferry_free(memory_shared(KIB, MINE) + 1), FERRY_E_NOT_FOUND);
}

static void allocated_memory_is_not_freed_while_any_engine_has_part_of_it(void **state)
{
    struct ferry_channel *channel = lone_channel();
    struct ferry_engine *other = engine_open(NULL, NULL);
    uint8_t *memory = memory_shared(MIB, MINE);
    expect_ok(ferry_register(channel, memory + 5000, 100, NULL));
    expect_ok(ferry_register(ferry_engine_channel(other), memory, MIB, NULL));
    expect_status(ferry_free(memory), FERRY_E_BUSY);
    engine_close(other);
    expect_status(ferry_free(memory), FERRY_E_BUSY);
    expect_pattern(memory, MIB, MINE);
    expect_ok(ferry_unregister(channel, memory + 5000));
    cleanup_forget(memory);
    expect_ok(ferry_free(memory));
}

static void parts_of_one_allocation_are_separate_regions(void **state)
{
    struct pair pair = PAIR();
    pair.remote = remote_shared(pair.process, MIB, THEIRS);
    remote_register(pair.process, pair.remote + 5001, 100000, NULL, FERRY_READ_WRITE);
    remote_register(pair.process, pair.remote + 300003, 100000, NULL, FERRY_READ_WRITE);
    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_READ, 5001, 100000)));
    expect_only_moved(&pair, pair_entry(&pair, FERRY_READ, 5001, 100000));

    remote_unregister(pair.process, pair.remote + 5001);
    expect_status(transfer(pair.peer, pair_entry(&pair, FERRY_READ, 5001, 1)), FERRY_E_RANGE);
    for_each_op (op) {
        pair_refill(&pair);
        expect_ok(transfer(pair.peer, pair_entry(&pair, op, 300003, 100000)));
        expect_only_moved(&pair, pair_entry(&pair, op, 300003, 100000));
    }
}

/* The kernel tends to hand out the same address, where a cached mapping would show old bytes. */
static void a_new_allocation_is_never_mistaken_for_a_freed_one(void **state)
{
    struct pair pair = PAIR();
    for (uint64_t round = 0; round < 6; round++) {
        pair.local = memory_shared(MIB, PATTERN(10 + round));
        expect_ok(ferry_register(pair.channel, pair.local, MIB, NULL));
        if (round < 3) {
            remote_submit(pair.process, pair.address, pair_reversed(&pair, FERRY_READ));
            expect_ok(remote_finish(pair.process));
        } else {
            expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)));
        }
        expect_remote_pattern(pair.process, pair.remote, MIB, PATTERN(10 + round));
        expect_ok(ferry_unregister(pair.channel, pair.local));
        cleanup_forget(pair.local);
        expect_ok(ferry_free(pair.local));
    }
}

static void a_protected_page_inside_a_range_is_found(void **state)
{
    struct ferry_channel *channel = lone_channel();
    uint8_t *memory = memory_private(MIB, MINE);
    require(mprotect(memory + MIB / 2, page_size(), PROT_READ) == 0);
    expect_status(ferry_register(channel, memory, MIB, NULL), FERRY_E_FAULT);
    require(mprotect(memory + MIB / 2, page_size(), PROT_NONE) == 0);
    expect_status(ferry_register(channel, memory, MIB, REGION_OPTIONS(.access = FERRY_READ_ONLY)),
                  FERRY_E_FAULT);
    expect_message("%" PRIx64, address_of(memory + MIB / 2));
}

SUITE(TEST(a_protected_page_inside_a_range_is_found), TEST(a_query_lists_the_regions_by_address),
      TEST(a_name_follows_its_region), TEST(a_region_is_usable_as_soon_as_it_is_registered),
      TEST(overlapping_regions_are_refused_and_neighbours_are_not),
      TEST(a_name_is_unique_and_bounded), TEST(a_bad_registration_is_refused),
      TEST(read_only_pages_can_only_be_offered_for_reading),
      TEST(only_the_start_of_a_region_unregisters_it_and_only_once),
      TEST(a_channel_holds_the_stated_number_of_regions),
      TEST(allocated_memory_is_zeroed_aligned_and_holds_one_descriptor),
      TEST(a_bad_allocation_or_free_is_refused),
      TEST(allocated_memory_is_not_freed_while_any_engine_has_part_of_it),
      TEST(parts_of_one_allocation_are_separate_regions),
      TEST(a_new_allocation_is_never_mistaken_for_a_freed_one))

/* Device limits are invisible: transfers cross the chunks of both sides, which do not line up. */
#include "harness/suite.h"

#include <sys/mman.h>

/* Seams fall on the addresses that are multiples of these. */
#define LOCAL_CHUNK (4 * page_size())
#define REMOTE_CHUNK (8 * page_size())
#define LENGTH (64 * page_size())

struct limits {
    uint64_t local_operation;
    uint64_t remote_operation;
    bool shared;
};

/* The tighter operation limit is on each side in turn; in the last, seams alone cut. */
static const struct limits variants[] = {
    {5000, 7001, false},
    {9000, 3001, true},
    {GIB, GIB, false},
};

static struct pair limited_pair(struct limits limits)
{
    const char *format = "max_registration=%" PRIu64 " max_operation=%" PRIu64;
    struct pair_options options = {.length = LENGTH + REMOTE_CHUNK, .shared = limits.shared};
    options.settings = text_of(format, LOCAL_CHUNK, limits.local_operation);
    snprintf(options.process.settings, sizeof(options.process.settings), format, REMOTE_CHUNK,
             limits.remote_operation);
    struct pair pair = pair_open(options);

    /* Both regions start on a seam, so that an offset says where the others are. */
    remote_unregister(pair.process, pair.remote);
    pair.remote += -pair.remote % REMOTE_CHUNK;
    pair.local += -address_of(pair.local) % LOCAL_CHUNK;
    pair.length = LENGTH;
    pair_refill(&pair);
    remote_register(pair.process, pair.remote, LENGTH, NULL, FERRY_READ_WRITE);
    expect_ok(ferry_register(pair.channel, pair.local, LENGTH, NULL));
    return pair;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A socket has no limits of its own to trip over, so the count shows that they were obeyed. */
static uint64_t fewest_slices(struct limits limits, uint64_t here, uint64_t there, uint64_t length)
{
    uint64_t count = 0;
    for (uint64_t done = 0; done < length; count++)
        done += smaller(smaller(LOCAL_CHUNK - (here + done) % LOCAL_CHUNK,
                                REMOTE_CHUNK - (there + done) % REMOTE_CHUNK),
                        smaller(limits.local_operation, limits.remote_operation));
    return count;
}

static void move(const struct pair *pair, struct limits limits, uint64_t here, uint64_t there,
                 uint64_t length)
{
    for_each_op (op) {
        struct ferry_entry entry = {pair->local + here, pair->remote + there, length, op, 0};
        uint64_t slices = counter(pair->engine, "slices");
        pair_refill(pair);
        expect_ok(transfer(pair->peer, entry));
        expect_only_moved(pair, entry);
        assert_in_range(counter(pair->engine, "slices") - slices,
                        fewest_slices(limits, here, there, length), length);
    }
}

static void move_under_each_limit(uint64_t here, uint64_t there, uint64_t length)
{
    for (size_t i = 0; i < COUNT(variants); i++) {
        struct pair pair = limited_pair(variants[i]);
        move(&pair, variants[i], here, there, length);
    }
}

static void a_range_crosses_a_local_seam(void **state)
{
    move_under_each_limit(LOCAL_CHUNK - 100, 10, 200);
}

static void a_range_crosses_a_remote_seam(void **state)
{
    move_under_each_limit(10, REMOTE_CHUNK - 100, 200);
}

static void a_range_crosses_both_seams_at_different_offsets(void **state)
{
    move_under_each_limit(LOCAL_CHUNK - 1, REMOTE_CHUNK - 9999, 10000);
}

static void a_range_lies_wholly_past_the_first_chunk(void **state)
{
    move_under_each_limit(5 * LOCAL_CHUNK + 7, 3 * REMOTE_CHUNK + 11, 1000);
}

static void a_range_spans_three_chunks(void **state)
{
    move_under_each_limit(1, REMOTE_CHUNK - 1, REMOTE_CHUNK + 2);
}

static void a_range_ends_exactly_on_a_seam(void **state)
{
    move_under_each_limit(LOCAL_CHUNK - 6000, 2 * REMOTE_CHUNK - 6000, 6000);
}

static void a_range_starts_exactly_on_a_seam(void **state)
{
    move_under_each_limit(LOCAL_CHUNK, REMOTE_CHUNK, 6000);
}

static void a_whole_region_moves_as_one_entry(void **state)
{
    move_under_each_limit(0, 0, LENGTH);
}

static void random_ranges_are_exact(void **state)
{
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT(variants); i++) {
        struct pair pair = limited_pair(variants[i]);
        for (uint64_t round = 0; round < scaled_down(40); round++) {
            uint64_t length = 1 + random_below(&seed, LENGTH / 2);
            uint64_t here = random_below(&seed, LENGTH - length + 1);
            move(&pair, variants[i], here, random_below(&seed, LENGTH - length + 1), length);
        }
    }
}

static void merged_neighbours_are_still_cut_at_seams(void **state)
{
    struct pair pair = limited_pair(variants[2]);
    struct ferry_entry entries[200];
    for_each_op (op) {
        for (size_t i = 0; i < COUNT(entries); i++)
            entries[i] = pair_entry(&pair, op, 5 + i * 1001, 1001);
        uint64_t slices = counter(pair.engine, "slices");
        pair_refill(&pair);
        expect_ok(ferry_transfer(pair.peer, entries, COUNT(entries), NULL));
        expect_only_moved(&pair, pair_entry(&pair, op, 5, COUNT(entries) * 1001));
        assert_in_range(counter(pair.engine, "slices") - slices,
                        fewest_slices(variants[2], 5, 5, COUNT(entries) * 1001),
                        COUNT(entries) / 2);
    }
}

static void an_unaligned_chunked_region_is_offered_whole(void **state)
{
    struct pair pair = limited_pair(variants[0]);
    struct ferry_region_info region;
    pair.remote = remote_private(pair.process, LENGTH, THEIRS);
    remote_register(pair.process, pair.remote + 77, LENGTH - 100, "odd", FERRY_READ_WRITE);
    expect_ok(ferry_peer_region(pair.peer, "odd", &region));
    assert_int_equal(region.address, pair.remote + 77);
    assert_int_equal(region.length, LENGTH - 100);
    assert_int_equal(peer_region_count(pair.peer), 2);
    for_each_op (op) {
        pair_refill(&pair);
        expect_ok(transfer(pair.peer, pair_entry(&pair, op, 77, LENGTH - 100)));
        expect_only_moved(&pair, pair_entry(&pair, op, 77, LENGTH - 100));
    }
}

static void a_registration_that_fails_at_any_chunk_leaves_nothing(void **state)
{
    enum { CHUNKS = 5 };
    struct pair pair = limited_pair(variants[0]);
    struct ferry_peer *self = peer_open(pair.channel, pair.address);
    size_t regions = peer_region_count(self);
    for (uint64_t chunk = 0; chunk < CHUNKS; chunk++) {
        uint8_t *memory = memory_private(CHUNKS * LOCAL_CHUNK, MINE);
        uint8_t *hole = memory + chunk * LOCAL_CHUNK + page_size();
        require(munmap(hole, page_size()) == 0);
        int status = ferry_register(pair.channel, memory, CHUNKS * LOCAL_CHUNK,
                                    REGION_OPTIONS(.name = "holed"));
        memory_mend(hole);
        expect_status(status, FERRY_E_FAULT);
        assert_int_equal(peer_region_count(self), regions);
        expect_ok(ferry_register(pair.channel, memory, CHUNKS * LOCAL_CHUNK,
                                 REGION_OPTIONS(.name = "holed")));
        expect_ok(ferry_unregister(pair.channel, memory));
    }
}

static void an_entry_that_runs_past_the_last_chunk_moves_none_of_the_others(void **state)
{
    struct pair pair = limited_pair(variants[0]);
    for_each_op (op) {
        struct ferry_entry entry = {pair.local, pair.remote + 1, LENGTH, op, 0};
        expect_status(transfer(pair.peer, entry), FERRY_E_RANGE);
    }
    expect_untouched(&pair);
}

SUITE(TEST(a_range_crosses_a_local_seam), TEST(a_range_crosses_a_remote_seam),
      TEST(a_range_crosses_both_seams_at_different_offsets),
      TEST(a_range_lies_wholly_past_the_first_chunk), TEST(a_range_spans_three_chunks),
      TEST(a_range_ends_exactly_on_a_seam), TEST(a_range_starts_exactly_on_a_seam),
      TEST(a_whole_region_moves_as_one_entry), TEST(random_ranges_are_exact),
      TEST(merged_neighbours_are_still_cut_at_seams),
      TEST(an_unaligned_chunked_region_is_offered_whole),
      TEST(a_registration_that_fails_at_any_chunk_leaves_nothing),
      TEST(an_entry_that_runs_past_the_last_chunk_moves_none_of_the_others))

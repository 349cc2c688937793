/* Single entries on either side of 2^31 and 2^32 bytes, where a narrow integer would show. */
#include "harness/suite.h"

#define LENGTH (4 * GIB + 2 * MIB)

static void need_memory(uint64_t at_each_end)
{
    if (scale() > 1)
        skip_because("a scaled run does not move gibibytes");
    if (host_available_bytes() < 2 * at_each_end + GIB)
        skip_because("needs up to 11 GiB of free memory");
}

static void entries_around_two_and_four_gibibytes_are_exact(void **state)
{
    need_memory(LENGTH);
    struct pair pair = PAIR(.length = LENGTH, .offered = true);

    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_WRITE, 0, 2 * GIB - 1)));
    expect_remote_pattern(pair.process, pair.remote, 2 * GIB - 1, MINE);
    expect_remote_pattern(pair.process, pair.remote + 2 * GIB - 1, KIB, THEIRS + 2 * GIB - 1);

    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_READ, 2 * GIB + 8, 2 * GIB + 1)));
    expect_pattern(pair.local + 2 * GIB, 8, MINE + 2 * GIB);
    expect_pattern(pair.local + 2 * GIB + 8, 2 * GIB + 1, THEIRS + 2 * GIB + 8);
    expect_pattern(pair.local + 4 * GIB + 9, KIB, MINE + 4 * GIB + 9);

    pattern_fill(pair.local, LENGTH, MARKER);
    struct ferry_entry above = {pair.local, pair.remote + 8, 4 * GIB + 1, FERRY_WRITE, 0};
    struct ferry_batch *batch = submit(pair.peer, &above, 1, NULL);
    expect_ok(ferry_batch_wait(batch, FERRY_FOREVER));
    assert_int_equal(ferry_batch_progress(batch), above.length);
    expect_remote_pattern(pair.process, above.remote, above.length, MARKER);
    expect_remote_pattern(pair.process, pair.remote + 4 * GIB + 9, KIB, THEIRS + 4 * GIB + 9);

    struct ferry_entry below = {pair.local + MIB, above.remote, 4 * GIB - 1, FERRY_READ, 0};
    expect_ok(transfer(pair.peer, below));
    expect_pattern(below.local, below.length, MARKER);
    expect_pattern(pair.local + MIB + below.length, KIB, MARKER + MIB + below.length);

    above.local = pair.local + 16;
    above.op = FERRY_READ;
    expect_ok(transfer(pair.peer, above));
    expect_pattern(above.local, above.length, MARKER);
}

static void five_gibibytes_are_one_region_and_one_entry(void **state)
{
    need_memory(5 * GIB);
    struct pair pair = PAIR(.length = 5 * GIB, .offered = true);
    assert_int_equal(peer_region_count(pair.peer), 1);
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_READ)));
    expect_pattern(pair.local, pair.length, THEIRS);
    expect_ok(transfer(pair.peer, (struct ferry_entry){pair.local + 8, pair.remote, pair.length - 8,
                                                       FERRY_WRITE, 0}));
    expect_remote_pattern(pair.process, pair.remote, pair.length - 8, THEIRS + 8);
}

SUITE(TEST(entries_around_two_and_four_gibibytes_are_exact),
      TEST(five_gibibytes_are_one_region_and_one_entry))

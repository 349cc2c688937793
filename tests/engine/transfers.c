/* Reads and writes of every shape, when nothing goes wrong. */
#include "harness/suite.h"

#include <sys/mman.h>

static void move_every_size(struct pair pair)
{
    const uint64_t sizes[] = {0,       1,           2,        4095,         4096,    4097,
                              8 * KIB, 8 * KIB + 1, 64 * KIB, 64 * KIB + 1, MIB - 1, 2 * MIB + 3};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        for_each_op (op) {
            struct ferry_entry entry = {pair.local + 3, pair.remote + 4093, sizes[i], op, 0};
            pair_refill(&pair);
            expect_ok(transfer(pair.peer, entry));
            expect_only_moved(&pair, entry);
        }
    }
}

static void unregistered_memory_moves_exactly_at_every_size(void **state)
{
    move_every_size(PAIR(.length = 3 * MIB));
}

static void registered_memory_moves_exactly_at_every_size(void **state)
{
    move_every_size(PAIR(.length = 3 * MIB, .offered = true));
}

static void allocated_memory_moves_exactly_at_every_size(void **state)
{
    move_every_size(PAIR(.length = 3 * MIB, .offered = true, .shared = true));
}

static void a_region_is_usable_to_its_first_and_last_byte(void **state)
{
    struct pair pair = PAIR();
    struct pair odd = pair;
    odd.remote = remote_private(pair.process, pair.length, THEIRS);
    remote_register(pair.process, odd.remote + 13, 10001, NULL, FERRY_READ_WRITE);
    for_each_op (op) {
        pair_refill(&odd);
        expect_ok(transfer(pair.peer, pair_entry(&odd, op, 13, 10001)));
        expect_only_moved(&odd, pair_entry(&odd, op, 13, 10001));
    }
}

static void an_empty_entry_succeeds_wherever_it_points(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op)
        expect_ok(transfer(pair.peer, (struct ferry_entry){.op = op}));
    expect_untouched(&pair);
}

static void one_batch_scatters_reads_and_writes_over_several_regions(void **state)
{
    enum { BLOCK = 4096, BLOCKS = 512, STRIDE = 197 };
    struct pair pair = PAIR(.length = BLOCK * BLOCKS);
    uint64_t regions[] = {pair.remote, remote_region(pair.process, pair.length, THEIRS)};
    struct ferry_entry entries[BLOCKS];
    uint64_t seed = 1;
    for (uint64_t i = 0; i < BLOCKS; i++)
        entries[i] = (struct ferry_entry){
            pair.local + i * BLOCK, regions[i % 2] + i * STRIDE % BLOCKS * BLOCK,
            1 + random_below(&seed, BLOCK), random_below(&seed, 2) ? FERRY_READ : FERRY_WRITE, 0};

    struct ferry_batch *batch = submit(pair.peer, entries, BLOCKS, NULL);
    expect_ok(finish(batch));
    for (uint64_t i = 0; i < BLOCKS; i++) {
        struct ferry_entry entry = entries[i];
        uint64_t mine = MINE + i * BLOCK;
        uint64_t theirs = THEIRS + (entry.remote - regions[i % 2]);
        uint64_t moved = entry.op == FERRY_READ ? theirs : mine;
        uint64_t rest = BLOCK - entry.length;
        expect_ok(ferry_batch_results(batch)[i]);
        expect_pattern(entry.local, entry.length, moved);
        expect_pattern((uint8_t *)entry.local + entry.length, rest, mine + entry.length);
        expect_remote_pattern(pair.process, entry.remote, entry.length, moved);
        expect_remote_pattern(pair.process, entry.remote + entry.length, rest,
                              theirs + entry.length);
    }
}

static void neighbouring_entries_may_lie_in_neighbouring_regions(void **state)
{
    struct pair pair = PAIR(.length = 64 * KIB);
    uint64_t half = pair.length / 2;
    pair.remote = remote_private(pair.process, pair.length, THEIRS);
    remote_register(pair.process, pair.remote, half, NULL, FERRY_READ_WRITE);
    remote_register(pair.process, pair.remote + half, half, NULL, FERRY_READ_WRITE);
    for_each_op (op) {
        struct ferry_entry entries[] = {pair_entry(&pair, op, 0, half),
                                        pair_entry(&pair, op, half, half)};
        pair_refill(&pair);
        expect_ok(ferry_transfer(pair.peer, entries, COUNT(entries), NULL));
        expect_only_moved(&pair, pair_whole(&pair, op));
    }
}

static void read_only_memory_can_be_written_from(void **state)
{
    struct pair pair = PAIR();
    require(mprotect(pair.local, pair.length, PROT_READ) == 0);
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)));
    expect_only_moved(&pair, pair_whole(&pair, FERRY_WRITE));
}

static void an_engine_transfers_to_itself(void **state)
{
    struct ferry_engine *engine = engine_open(NULL, NULL);
    struct ferry_channel *channel = ferry_engine_channel(engine);
    struct ferry_peer *self = peer_open(channel, ferry_engine_address(engine));
    uint8_t *local = memory_private(MIB, MINE);
    uint8_t *region = memory_private(2 * MIB, THEIRS);
    expect_ok(ferry_register(channel, region, 2 * MIB, NULL));

    struct ferry_entry write = {local, address_of(region), MIB, FERRY_WRITE, 0};
    expect_ok(ferry_transfer(self, &write, 1, BATCH_OPTIONS(NOTIFY("to myself"))));
    expect_notification(channel, "to myself");
    expect_pattern(region, MIB, MINE);
    expect_ok(
        transfer(self, (struct ferry_entry){local, address_of(region) + MIB, MIB, FERRY_READ, 0}));
    expect_pattern(local, MIB, THEIRS + MIB);
    expect_ok(ferry_unregister(channel, region));
    assert_int_equal(counter(engine, "sessions_revoked"), 0);
}

static void two_engines_transfer_to_each_other_at_once(void **state)
{
    struct pair pair = PAIR(.length = 4 * MIB, .offered = true);
    uint64_t half = pair.length / 2;
    struct ferry_entry theirs = {pointer_to(pair.remote + half), address_of(pair.local + half),
                                 half, FERRY_WRITE, 0};
    remote_submit(pair.process, pair.address, theirs);
    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_WRITE, 0, half)));
    expect_ok(remote_finish(pair.process));
    expect_remote_pattern(pair.process, pair.remote, half, MINE);
    expect_pattern(pair.local + half, half, THEIRS + half);
}

static void a_batch_reports_its_bytes_and_path(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op) {
        struct ferry_entry entry = pair_entry(&pair, op, 1, 300001);
        struct ferry_batch *batch = submit(pair.peer, &entry, 1, NULL);
        expect_ok(finish(batch));
        assert_int_equal(ferry_batch_progress(batch), entry.length);
        assert_memory_equal(ferry_batch_path(batch), transport(), strlen(transport()));
    }
    struct ferry_batch *probe = submit(pair.peer, NULL, 0, NULL);
    expect_ok(finish(probe));
    assert_int_equal(ferry_batch_progress(probe), 0);
    assert_string_equal(ferry_batch_path(probe), "");
}

static void counters_add_up_what_happened(void **state)
{
    struct pair pair = PAIR();
    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_READ, 0, 100000)));
    expect_ok(transfer(pair.peer, pair_entry(&pair, FERRY_WRITE, 0, 200000)));
    expect_ok(notify(pair.peer, "counted"));
    expect_status(transfer(pair.peer, pair_entry(&pair, FERRY_READ, pair.length, 1)),
                  FERRY_E_RANGE);

    assert_int_equal(counter(pair.engine, "bytes_read"), 100000);
    assert_int_equal(counter(pair.engine, "bytes_written"), 200000);
    assert_int_equal(counter(pair.engine, "batches_succeeded"), 3);
    assert_int_equal(counter(pair.engine, "batches_failed"), 1);
    assert_int_equal(counter(pair.engine, "notifications_sent"), 1);
    assert_int_equal(counter(pair.engine, "sessions_opened"), 1);
    assert_int_equal(counter(pair.engine, "rail_failures"), 0);
    assert_int_equal(counter(pair.engine, "retried_bytes"), 0);
    assert_true(counter(pair.engine, "slices") >= 2);
    assert_true(counter(pair.engine, "rails_open") >= 1);
    assert_int_equal(remote_counter(pair.process, "notifications_received"), 1);
    assert_int_equal(remote_counter(pair.process, "sessions_accepted"), 1);
}

static void counters_name_their_transport_and_respect_capacity(void **state)
{
    struct ferry_engine *engine = engine_open(NULL, NULL);
    struct ferry_counter counters[256] = {0};
    size_t count = ferry_engine_counters(engine, NULL, 0);
    assert_in_range(count, 3, COUNT(counters));
    assert_int_equal(ferry_engine_counters(engine, counters, 2), count);
    assert_non_null(counters[1].name);
    assert_null(counters[2].name);

    bool transport_is_counted = false;
    ferry_engine_counters(engine, counters, count);
    for (size_t i = 0; i < count; i++) {
        assert_non_null(counters[i].device);
        if (strcmp(counters[i].name, "batches_failed") == 0)
            assert_string_equal(counters[i].transport, "");
        if (strcmp(counters[i].name, "bytes_read") == 0)
            transport_is_counted |= strcmp(counters[i].transport, transport()) == 0;
    }
    assert_true(transport_is_counted);
}

static struct ferry_entry *small_pages(const struct pair *pair, uint32_t op, size_t count,
                                       uint64_t length, uint64_t stride)
{
    struct ferry_entry *entries = memory_zeroed(count * sizeof(*entries), 0);
    for (size_t i = 0; i < count; i++)
        entries[i] = pair_entry(pair, op, i * stride, length);
    return entries;
}

static void many_neighbouring_pages_merge(void **state)
{
    size_t count = scaled_down(100000);
    struct pair pair = PAIR(.length = count * 128);
    for_each_op (op) {
        pair_refill(&pair);
        expect_ok(ferry_transfer(pair.peer, small_pages(&pair, op, count, 128, 128), count, NULL));
        expect_only_moved(&pair, pair_whole(&pair, op));
    }
    assert_in_range(counter(pair.engine, "slices"), 2, count / 50);
}

static void half_a_million_entries_queue_without_the_peer_or_a_cost_each(void **state)
{
    size_t count = scaled_down(500000);
    struct pair pair = PAIR(.length = count * 16, .offered = true);
    struct ferry_entry *entries = small_pages(&pair, FERRY_WRITE, count, 8, 16);
    expect_working(pair.peer, pair.process);
    uint64_t resident = usage_resident_bytes(getpid());

    process_freeze(pair.process);
    struct ferry_batch *batch = submit(pair.peer, entries, count,
                                       BATCH_OPTIONS(.flags = FERRY_BORROW_ENTRIES, NOTIFY("all")));
    linger();
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    assert_true(SANITIZED || usage_resident_bytes(getpid()) < resident + 8 * MIB);
    process_thaw(pair.process);
    expect_ok(finish(batch));

    pattern_fill(pair.local, pair.length, MARKER);
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_READ)));
    for (uint64_t offset = 0; offset < pair.length; offset += 16) {
        expect_pattern(pair.local + offset, 8, MINE + offset);
        expect_pattern(pair.local + offset + 8, 8, THEIRS + offset + 8);
    }
}

SUITE(TEST(unregistered_memory_moves_exactly_at_every_size),
      TEST(registered_memory_moves_exactly_at_every_size),
      TEST(allocated_memory_moves_exactly_at_every_size),
      TEST(a_region_is_usable_to_its_first_and_last_byte),
      TEST(an_empty_entry_succeeds_wherever_it_points),
      TEST(one_batch_scatters_reads_and_writes_over_several_regions),
      TEST(neighbouring_entries_may_lie_in_neighbouring_regions),
      TEST(read_only_memory_can_be_written_from), TEST(an_engine_transfers_to_itself),
      TEST(two_engines_transfer_to_each_other_at_once), TEST(a_batch_reports_its_bytes_and_path),
      TEST(counters_add_up_what_happened), TEST(counters_name_their_transport_and_respect_capacity),
      TEST(many_neighbouring_pages_merge),
      TEST(half_a_million_entries_queue_without_the_peer_or_a_cost_each))

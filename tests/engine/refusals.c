/* Bad input gets its own code and a message with the values, and touches no memory. */
#include "harness/suite.h"

#include <sys/mman.h>

static void expect_refused(const struct pair *pair, struct ferry_entry entry, int status)
{
    expect_status(transfer(pair->peer, entry), status);
    expect_message("%" PRIx64, entry.remote);
    expect_message("%" PRIu64, entry.length);
    expect_untouched(pair);
}

static void a_range_outside_a_region_is_refused(void **state)
{
    struct pair pair = PAIR();
    uint64_t unregistered = remote_private(pair.process, MIB, THEIRS);
    const uint64_t starts[] = {pair.remote - 1,
                               pair.remote + pair.length - 1000,
                               pair.remote + pair.length,
                               unregistered,
                               1,
                               UINT64_MAX - 5000};
    for_each_op (op) {
        for (size_t i = 0; i < COUNT(starts); i++)
            expect_refused(&pair, (struct ferry_entry){pair.local, starts[i], 1001, op, 0},
                           FERRY_E_RANGE);
    }
    expect_remote_pattern(pair.process, unregistered, MIB, THEIRS);
    expect_status(transfer(pair.peer, pair_entry(&pair, FERRY_READ, MIB, 1)), FERRY_E_RANGE);
    expect_message("%s", pair.process->address);
    expect_working(pair.peer, pair.process);
}

static void a_range_over_two_neighbouring_regions_is_refused(void **state)
{
    struct pair pair = PAIR();
    pair.remote = remote_private(pair.process, MIB, THEIRS);
    remote_register(pair.process, pair.remote, MIB / 2, NULL, FERRY_READ_WRITE);
    remote_register(pair.process, pair.remote + MIB / 2, MIB / 2, NULL, FERRY_READ_WRITE);
    for_each_op (op)
        expect_refused(&pair, pair_entry(&pair, op, MIB / 2 - 500, 1001), FERRY_E_RANGE);
}

static void a_length_that_wraps_is_refused(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op) {
        expect_refused(&pair, (struct ferry_entry){pair.local, UINT64_MAX - 10, 1001, op, 0},
                       FERRY_E_OVERFLOW);
        expect_refused(&pair, pair_entry(&pair, op, 8, UINT64_MAX - 2), FERRY_E_OVERFLOW);
        struct ferry_entry local_wrap = {pointer_to(UINT64_MAX - 10), pair.remote, 1001, op, 0};
        expect_status(transfer(pair.peer, local_wrap), FERRY_E_OVERFLOW);
    }
    expect_untouched(&pair);
}

static void a_length_is_not_narrowed_to_fit(void **state)
{
    struct pair pair = PAIR();
    for_each_op (op) {
        expect_refused(&pair, pair_entry(&pair, op, 0, 2 * GIB + 1), FERRY_E_RANGE);
        expect_refused(&pair, pair_entry(&pair, op, 0, 4 * GIB + 1), FERRY_E_RANGE);
        expect_refused(&pair, (struct ferry_entry){pair.local, pair.remote + 4 * GIB, 1001, op, 0},
                       FERRY_E_RANGE);
    }
}

static struct pair pair_with_access(uint64_t access)
{
    struct pair pair = PAIR();
    expect_working(pair.peer, pair.process);
    remote_unregister(pair.process, pair.remote);
    remote_register(pair.process, pair.remote, pair.length, "guarded", access);
    return pair;
}

static void a_read_only_region_refuses_writes_and_serves_reads(void **state)
{
    struct pair pair = pair_with_access(FERRY_READ_ONLY);
    expect_refused(&pair, pair_entry(&pair, FERRY_WRITE, 5, 1001), FERRY_E_ACCESS);
    expect_refused(&pair, pair_entry(&pair, FERRY_WRITE, 5, 500001), FERRY_E_ACCESS);
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_READ)));
    expect_only_moved(&pair, pair_whole(&pair, FERRY_READ));
}

static void a_local_only_region_does_not_exist_for_peers(void **state)
{
    struct pair pair = pair_with_access(FERRY_LOCAL_ONLY);
    struct ferry_region_info region;
    for_each_op (op)
        expect_refused(&pair, pair_entry(&pair, op, 5, 1001), FERRY_E_RANGE);
    expect_status(ferry_peer_region(pair.peer, "guarded", &region), FERRY_E_NOT_FOUND);
    assert_int_equal(peer_region_count(pair.peer), 1);
}

static void an_unregistered_region_is_refused_though_it_was_known(void **state)
{
    struct pair pair = PAIR();
    expect_ok(transfer(pair.peer, pair_whole(&pair, FERRY_READ)));
    pair_refill(&pair);
    remote_unregister(pair.process, pair.remote);
    for_each_op (op)
        expect_refused(&pair, pair_entry(&pair, op, 5, 1001), FERRY_E_RANGE);
}

/* In the middle of a large entry it is the kernel that meets the page, on any transport. */
static void an_inaccessible_local_page_is_a_fault_of_its_entry_alone(void **state)
{
    struct pair pair = PAIR();
    uint8_t *damaged = memory_private(MIB, MINE);
    uint64_t elsewhere = remote_region(pair.process, MIB, THEIRS);
    require(mprotect(damaged + MIB / 2, page_size(), PROT_NONE) == 0);
    for_each_op (op) {
        struct ferry_entry entries[] = {{damaged, elsewhere, 3 * MIB / 4, op, 0},
                                        pair_whole(&pair, op)};
        pair_refill(&pair);
        struct ferry_batch *batch = submit(pair.peer, entries, COUNT(entries), NULL);
        expect_status(finish(batch), FERRY_E_FAULT);
        expect_message("%" PRIx64, address_of(damaged));
        expect_ok(ferry_batch_results(batch)[1]);
        expect_only_moved(&pair, entries[1]);
    }
}

static void a_bad_entry_fails_alone(void **state)
{
    struct pair pair = PAIR();
    uint64_t guarded = remote_private(pair.process, MIB, THEIRS);
    remote_register(pair.process, guarded, MIB, NULL, FERRY_READ_ONLY);
    struct ferry_entry entries[] = {
        pair_entry(&pair, FERRY_WRITE, 0, 1000),
        {pair.local, pair.remote + MIB, 10, FERRY_READ, 0},
        {pair.local, guarded, 10, FERRY_WRITE, 0},
        {pair.local, UINT64_MAX, 10, FERRY_READ, 0},
        {pair.local + 5000, pair.remote + 5000, 10, 0, 0},
        {pair.local + 5000, pair.remote + 5000, 10, FERRY_WRITE, 1},
        pair_entry(&pair, FERRY_WRITE, 1000, 1000),
    };
    const int8_t expected[] = {FERRY_OK,        FERRY_E_RANGE,   FERRY_E_ACCESS, FERRY_E_OVERFLOW,
                               FERRY_E_INVALID, FERRY_E_INVALID, FERRY_OK};
    struct ferry_batch *batch = submit(pair.peer, entries, COUNT(entries), NULL);
    assert_true(finish(batch) < 0);
    for (size_t i = 0; i < COUNT(entries); i++)
        expect_status(ferry_batch_results(batch)[i], expected[i]);
    assert_int_equal(ferry_batch_progress(batch), 2000);
    expect_only_moved(&pair, pair_entry(&pair, FERRY_WRITE, 0, 2000));
    expect_remote_pattern(pair.process, guarded, MIB, THEIRS);
}

static void a_bad_submission_starts_nothing(void **state)
{
    struct pair pair = PAIR();
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    struct ferry_batch *batch = NULL;
    expect_status(ferry_submit(NULL, &entry, 1, NULL, &batch), FERRY_E_INVALID);
    expect_status(ferry_submit(pair.peer, NULL, 1, NULL, &batch), FERRY_E_INVALID);
    expect_status(ferry_submit(pair.peer, &entry, 1, NULL, NULL), FERRY_E_INVALID);
    expect_status(ferry_submit(pair.peer, &entry, 1, BATCH_OPTIONS(.priority = 7), &batch),
                  FERRY_E_INVALID);
    expect_status(ferry_submit(pair.peer, &entry, 1, BATCH_OPTIONS(.flags = 1U << 30), &batch),
                  FERRY_E_INVALID);
    expect_status(ferry_submit(pair.peer, &entry, FERRY_MAX_ENTRIES + 1, NULL, &batch),
                  FERRY_E_LIMIT);
    expect_message("%u", FERRY_MAX_ENTRIES);
    assert_null(batch);
    expect_working(pair.peer, pair.process);
    expect_untouched(&pair);
}

static void expect_locked_out(struct pair pair)
{
    struct ferry_peer_info *info = NULL;
    for_each_op (op) {
        expect_status(transfer(pair.peer, pair_whole(&pair, op)), FERRY_E_AUTH);
        expect_message("FERRY_TOKEN");
        expect_message("%s", pair.process->address);
        assert_null(strstr(ferry_last_error(), "sesame"));
    }
    expect_status(notify(pair.peer, "let me in"), FERRY_E_AUTH);
    expect_status(ferry_peer_query(pair.peer, 0, &info), FERRY_E_AUTH);
    assert_null(info);
    assert_null(remote_receive(pair.process));
    assert_int_equal(remote_session_count(pair.process), 0);
    expect_untouched(&pair);
}

static void a_wrong_token_is_refused(void **state)
{
    expect_locked_out(PAIR(.settings = "token=sesame-1", .process.settings = "token=sesame-2"));
}

static void an_initiator_without_the_token_is_refused(void **state)
{
    struct pair pair = PAIR(.process.settings = "token=sesame");
    expect_locked_out(pair);
    wait_until(remote_counter(pair.process, "connections_refused") > 0);
}

static void a_target_without_the_token_is_not_trusted(void **state)
{
    expect_locked_out(PAIR(.settings = "token=sesame"));
}

static void equal_tokens_are_accepted(void **state)
{
    struct pair pair = PAIR(.settings = "token=sesame", .process.settings = "token=sesame");
    expect_working(pair.peer, pair.process);
}

static void engines_with_no_transport_in_common_say_so(void **state)
{
    struct pair pair = PAIR(.settings = "transports=tcp", .process.settings = "transports=local");
    expect_status(transfer(pair.peer, pair_whole(&pair, FERRY_WRITE)), FERRY_E_NO_TRANSPORT);
    expect_message("%s", pair.process->address);
    expect_message("tcp");
    expect_untouched(&pair);
}

static void a_long_faulty_entry_does_not_fail_the_one_that_shares_its_first_work(void **state)
{
    struct pair pair = PAIR(.length = 9 * MIB);
    uint8_t *damaged = memory_zeroed(8 * MIB, 0);
    require(mprotect(damaged, 8 * MIB, PROT_NONE) == 0);
    struct ferry_entry entries[] = {pair_entry(&pair, FERRY_WRITE, 0, 64 * KIB),
                                    {damaged, pair.remote + MIB, 8 * MIB, FERRY_WRITE, 0}};
    for (uint64_t round = 0; round < scaled_down(100); round++) {
        struct ferry_batch *batch = submit(pair.peer, entries, COUNT(entries), NULL);
        expect_status(finish(batch), FERRY_E_FAULT);
        expect_ok(ferry_batch_results(batch)[0]);
    }
}

SUITE(TEST(a_long_faulty_entry_does_not_fail_the_one_that_shares_its_first_work),
      TEST(a_range_outside_a_region_is_refused),
      TEST(a_range_over_two_neighbouring_regions_is_refused), TEST(a_length_that_wraps_is_refused),
      TEST(a_length_is_not_narrowed_to_fit),
      TEST(a_read_only_region_refuses_writes_and_serves_reads),
      TEST(a_local_only_region_does_not_exist_for_peers),
      TEST(an_unregistered_region_is_refused_though_it_was_known),
      TEST(an_inaccessible_local_page_is_a_fault_of_its_entry_alone), TEST(a_bad_entry_fails_alone),
      TEST(a_bad_submission_starts_nothing), TEST(a_wrong_token_is_refused),
      TEST(an_initiator_without_the_token_is_refused),
      TEST(a_target_without_the_token_is_not_trusted), TEST(equal_tokens_are_accepted),
      TEST(engines_with_no_transport_in_common_say_so))

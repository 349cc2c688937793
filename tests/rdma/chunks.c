/* With registrations capped at 1 MiB, every seam is invisible, and the NICs carry the bytes. */
#include "harness/nics.h"

#include <sys/mman.h>

#define LIMIT "max_registration=1MiB"
#define CHUNK MIB
#define LARGEST_PACKET 4096

/* Both regions start on a seam, so that an offset says where the others are. */
static struct pair chunked_pair(uint64_t length)
{
    struct pair pair = RDMA_PAIR(.length = KIB, .settings = LIMIT, .process.settings = LIMIT);
    pair.local = memory_zeroed(length + CHUNK, 0);
    pair.local += -address_of(pair.local) % CHUNK;
    pair.remote = remote_private(pair.process, length + CHUNK, THEIRS);
    pair.remote += -pair.remote % CHUNK;
    pair.length = length;
    remote_register(pair.process, pair.remote, length, NULL, FERRY_READ_WRITE);
    expect_ok(ferry_register(pair.channel, pair.local, length, NULL));
    return pair;
}

static uint64_t packets_of(const struct nics *nics)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < nics->count; i++)
        sum += nic_packets(nics->names[i]);
    return sum;
}

static void every_seam_case_is_exact(void **state)
{
    static const struct {
        const char *name;
        uint64_t here, there, length;
        uint64_t slices; /* At least. */
    } cases[] = {
        {"a local seam", CHUNK - 5000, 10, 9001, 2},
        {"a remote seam", 10, CHUNK - 5000, 9001, 2},
        {"both seams, at different offsets", CHUNK - 1, 2 * CHUNK - 9999, 10000, 3},
        {"wholly past the first chunk", 2 * CHUNK + 7, CHUNK + 11, 9001, 1},
        {"three chunks", CHUNK - 77, CHUNK - 1, CHUNK + 100, 5},
        {"an end on a seam", CHUNK - 6000, 2 * CHUNK - 6000, 6000, 1},
        {"a start on a seam", CHUNK, 2 * CHUNK, 6000, 1},
        {"the last byte of the last chunk", 3 * CHUNK - 1, 3 * CHUNK - 1, 1, 1},
    };
    struct nics theirs = their_nics();
    struct pair pair = chunked_pair(3 * CHUNK);
    for (size_t i = 0; i < COUNT(cases); i++) {
        print_message("%s\n", cases[i].name);
        for_each_op (op) {
            struct ferry_entry entry = {pair.local + cases[i].here, pair.remote + cases[i].there,
                                        cases[i].length, op, 0};
            uint64_t slices = counter(pair.engine, "slices");
            uint64_t packets = packets_of(&theirs);
            pair_refill(&pair);
            expect_ok(transfer(pair.peer, entry));
            expect_only_moved(&pair, entry);
            assert_true(counter(pair.engine, "slices") - slices >= cases[i].slices);
            wait_until(packets_of(&theirs) - packets > entry.length / LARGEST_PACKET);
        }
    }
    assert_int_equal(counter(pair.engine, "staged_bytes"), 0);
}

static void the_kernel_holds_one_registration_for_each_chunk_and_nic(void **state)
{
    struct pair pair = chunked_pair(5 * CHUNK);
    uint64_t with_the_region = kernel_resources("mr", getpid());
    expect_ok(ferry_unregister(pair.channel, pair.local));
    assert_int_equal(with_the_region - kernel_resources("mr", getpid()), 5 * our_nics().count);
}

static void a_registration_that_fails_at_any_chunk_leaves_nothing_in_the_kernel(void **state)
{
    enum { CHUNKS = 4 };
    struct pair pair = chunked_pair(CHUNKS * CHUNK);
    expect_ok(ferry_unregister(pair.channel, pair.local));
    uint64_t registrations = kernel_resources("mr", getpid());
    for (uint64_t chunk = 0; chunk < CHUNKS; chunk++) {
        uint8_t *page = pair.local + chunk * CHUNK + CHUNK / 2;
        require(mprotect(page, page_size(), PROT_NONE) == 0);
        expect_status(ferry_register(pair.channel, pair.local, pair.length, NULL), FERRY_E_FAULT);
        require(mprotect(page, page_size(), PROT_READ | PROT_WRITE) == 0);
    }
    assert_int_equal(kernel_resources("mr", getpid()), registrations);
    expect_ok(ferry_register(pair.channel, pair.local, pair.length, NULL));
    expect_exact(&pair, NULL);
}

static void one_large_entry_spreads_over_every_nic(void **state)
{
    const struct nics sides[] = {our_nics(), their_nics()};
    if (strcmp(sides[0].list, sides[1].list) == 0)
        skip_because("it needs two devices");
    struct pair pair = chunked_pair(6 * CHUNK * sides[0].count);
    for_each_op (op) {
        uint64_t before[COUNT(sides)][MOST_NICS] = {0};
        for (size_t side = 0; side < COUNT(sides); side++)
            for (size_t i = 0; i < sides[side].count; i++)
                before[side][i] = nic_packets(sides[side].names[i]);
        pair_refill(&pair);
        expect_ok(transfer(pair.peer, pair_whole(&pair, op)));
        expect_only_moved(&pair, pair_whole(&pair, op));
        for (size_t side = 0; side < COUNT(sides); side++)
            for (size_t i = 0; i < sides[side].count; i++)
                wait_until(nic_packets(sides[side].names[i]) - before[side][i] >=
                           CHUNK / 2 / LARGEST_PACKET);
    }
    assert_int_equal(bytes_through(pair.engine, "rdma", NULL), 2 * pair.length);
}

SUITE(TEST(every_seam_case_is_exact),
      TEST(the_kernel_holds_one_registration_for_each_chunk_and_nic),
      TEST(a_registration_that_fails_at_any_chunk_leaves_nothing_in_the_kernel),
      TEST(one_large_entry_spreads_over_every_nic))

/* The shipped PTX itself, in the double's interpreter. */
#include "rig.h"

enum { THREADS = 256, WIDEST_WORD = 16, MARGIN = 32 };

struct tile {
    uint64_t to, from, length;
};

static CUfunction load_kernel(void)
{
    static char text[16384];
    FILE *file = fopen(KERNEL_FILE, "re");
    require(file != NULL);
    size_t length = fread(text, 1, sizeof(text) - 1, file);
    fclose(file);
    assert_in_range(length, 1, sizeof(text) - 2);
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    expect_cuda(cuModuleLoadData(&module, text));
    expect_cuda(cuModuleGetFunction(&kernel, module, "ferry_copy"));
    return kernel;
}

static void run(const struct tile *tiles, unsigned count)
{
    uint64_t before = fake_cuda_counts().interpreted;
    void *list = gpu_allocate(0, count * sizeof(*tiles));
    gpu_copy(list, tiles, count * sizeof(*tiles));
    BEHAVE(.interprets = true);
    gpu_enter(0);
    expect_cuda(cuLaunchKernel(load_kernel(), count, 1, 1, THREADS, 1, 1, 0, NULL,
                               (void *[]){&list}, NULL));
    expect_cuda(cuCtxSynchronize());
    gpu_leave();
    assert_int_equal(fake_cuda_counts().interpreted, before + 1);
}

/* A tile for each of so many skews of the destination, and each distance to the source's. */
static void expect_exact_tiles(uint64_t length, unsigned to_skews, const unsigned *distances,
                               unsigned distance_count)
{
    struct tile tiles[WIDEST_WORD * WIDEST_WORD];
    unsigned count = to_skews * distance_count;
    uint64_t slot = (length / MARGIN + 3) * MARGIN;
    uint8_t *from = memory_on(0, slot, THEIRS), *to = memory_on(0, count * slot, MINE);
    for (unsigned i = 0; i < count; i++) {
        unsigned skew = i / distance_count * 7 % WIDEST_WORD;
        tiles[i] = (struct tile){address_of(to) + i * slot + skew,
                                 address_of(from) + skew + distances[i % distance_count], length};
    }
    run(tiles, count);
    for (unsigned i = 0; i < count; i++) {
        uint64_t start = tiles[i].to - address_of(to), end = start + length;
        expect_pattern(to + i * slot, start - i * slot, MINE + i * slot);
        expect_pattern(to + start, length, THEIRS + tiles[i].from - address_of(from));
        expect_pattern(to + end, (i + 1) * slot - end, MINE + end);
    }
}

static void short_tiles_are_exact_at_every_alignment(void **state)
{
    const unsigned distances[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint64_t lengths[] = {1, 3, 4, 15, 16, 17, 33, 300};
    for (size_t i = 0; i < COUNT(lengths); i += scale())
        expect_exact_tiles(lengths[i], WIDEST_WORD, distances, COUNT(distances));
}

static void long_tiles_are_exact_around_each_stride_of_each_loop(void **state)
{
    const unsigned distances[] = {0, 4, 1};
    const uint64_t strides[] = {256, 1024, 4096, 8192, 12288, 16384, 20480, 32768};
    for (size_t i = 0; i < COUNT(strides); i++)
        for (uint64_t length = strides[i] - 16; length <= strides[i] + 16; length += 16)
            expect_exact_tiles(length + i % 2, 2, distances, strides[i] > 4096 ? 1 : 3);
}

/* The double aborts at an access that leaves its allocation. */
static void a_tile_reads_nothing_beyond_its_source(void **state)
{
    uint8_t *to = memory_on(0, 32 * KIB, MINE);
    for (uint64_t length = 1; length < 20 * KIB; length = length * 3 + 2) {
        uint8_t *from = memory_on(0, length, THEIRS + length);
        run(&(struct tile){address_of(to), address_of(from), length}, 1);
        expect_pattern(to, length, THEIRS + length);
    }
}

static void the_modules_tiles_suit_the_kernel(void **state)
{
    struct pair pair = PAIR_ON(0, 1, .length = 256 * KIB, .offered = true);
    uint64_t before = fake_cuda_counts().interpreted;
    BEHAVE(.interprets = true);
    REMOTE_BEHAVE(pair.process, .interprets = true);
    for_each_op (op) {
        struct ferry_entry entries[] = {pair_entry(&pair, op, 150000, 70001),
                                        pair_entry(&pair, op, 5, 1000),
                                        pair_entry(&pair, op, 1005, 148995)};
        pair_refill(&pair);
        expect_ok(ferry_transfer(pair.peer, entries, COUNT(entries), NULL));
        expect_only_moved(&pair, pair_entry(&pair, op, 5, 220001 - 5));
    }
    assert_true(fake_cuda_counts().interpreted > before);
}

SUITE(TEST(short_tiles_are_exact_at_every_alignment),
      TEST(long_tiles_are_exact_around_each_stride_of_each_loop),
      TEST(a_tile_reads_nothing_beyond_its_source), TEST(the_modules_tiles_suit_the_kernel))

/* Option structs from callers that were built against other releases. */
#include "base/options.h"

#include "unit.h"

struct current {
    size_t size;
    uint64_t first, second;
};

static void an_older_struct_is_not_read_past_its_end(void **state)
{
    /* On the heap, where a sanitizer would see it. */
    size_t *older = malloc(offsetof(struct current, second));
    expect(older != NULL);
    older[0] = offsetof(struct current, second);
    older[1] = 11;
    struct current known = {1, 2, 3};
    expect_ok(options_read(&known, sizeof(known), older));
    free(older);
    assert_int_equal(known.first, 11);
    assert_int_equal(known.second, 0);
}

static void null_means_every_default(void **state)
{
    struct current known = {1, 2, 3};
    expect_ok(options_read(&known, sizeof(known), NULL));
    expect(known.first == 0 && known.second == 0);
}

static void a_newer_struct_is_refused_if_any_new_byte_is_set(void **state)
{
    struct {
        struct current current;
        uint8_t added[16];
    } newer;
    memset(&newer, 0, sizeof(newer));
    newer.current = (struct current){sizeof(newer), 11, 22};
    struct current known[2] = {{0}, {1, 2, 3}};
    expect_ok(options_read(known, sizeof(*known), &newer));
    expect(known[0].first == 11 && known[0].second == 22 && known[1].size == 1);
    for (size_t i = 0; i < sizeof(newer.added); i++) {
        newer.added[i] = 1;
        expect_failure(options_read(known, sizeof(*known), &newer), FERRY_E_INVALID, "newer than");
        newer.added[i] = 0;
    }
}

static void a_size_that_no_struct_has_is_refused(void **state)
{
    const size_t sizes[] = {0, sizeof(size_t) - 1, sizeof(size_t) + 1, 4104, SIZE_MAX - 7};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct current known;
        static size_t given[1024];
        given[0] = sizes[i];
        expect_failure(options_read(&known, sizeof(known), given), FERRY_E_INVALID,
                       "FERRY_OPTIONS");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_older_struct_is_not_read_past_its_end),
        cmocka_unit_test(null_means_every_default),
        cmocka_unit_test(a_newer_struct_is_refused_if_any_new_byte_is_set),
        cmocka_unit_test(a_size_that_no_struct_has_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

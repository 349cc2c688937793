/* Numbers as people type them. */
#include "base/parse.h"

#include "unit.h"

struct example {
    const char *text;
    uint64_t value;
};

/* Both lists end with a NULL text. */
static void check_parser(bool (*parse)(const char *, uint64_t *), const struct example *good,
                         const char *const *bad)
{
    static const char *const never[] = {"",     " ",   "\r\n", ".",   "-1",  "+1",     "1 2",
                                        "0x10", "1e3", "1,5",  "1..", "one", "1 kb k", "\xff"};
    const uint64_t untouched = 12345;
    for (; good->text != NULL; good++) {
        uint64_t value = untouched;
        if (!parse(good->text, &value) || value != good->value)
            fail_msg("\"%s\" gave %" PRIu64 ", not %" PRIu64, good->text, value, good->value);
    }
    for (size_t i = 0; i < COUNT_OF(never) || *bad != NULL; i++) {
        const char *text = i < COUNT_OF(never) ? never[i] : *bad++;
        uint64_t value = untouched;
        if (parse(text, &value) || value != untouched)
            fail_msg("\"%s\" gave %" PRIu64 " instead of being refused", text, value);
    }
}

static void counts_are_whole_decimal_numbers(void **state)
{
    const struct example good[] = {
        {"0", 0}, {"010", 10}, {"\t12 \r\n", 12}, {"18446744073709551615", UINT64_MAX}, {0}};
    const char *const bad[] = {"1.0", "4k", "18446744073709551616", NULL};
    check_parser(parse_count, good, bad);
}

static void sizes_take_any_spelling_of_a_binary_unit(void **state)
{
    const struct example good[] = {
        {"4096", 4096},
        {"7 Bytes", 7},
        {"64k", 64 * KIB},
        {"64Ki", 64 * KIB},
        {"2MB", 2 * MIB},
        {"4gb", 4 * GIB},
        {"4 GiB", 4 * GIB},
        {"4G\r\n", 4 * GIB},
        {" 1.5 gib ", 1536 * MIB},
        {".5k", 512},
        {"0.001k", 1},
        {"16777215t", GIB * 1024 * 16777215},
        {0},
    };
    const char *const bad[] = {"GiB", "1.5", "0.5 b", "4 gigs", "4 g b", "5s", "16777216t", NULL};
    check_parser(parse_size, good, bad);
}

static void durations_are_seconds_unless_they_say(void **state)
{
    const struct example good[] = {
        {"30", 30 * SECOND},
        {"0.25", 250 * MILLISECOND},
        {"1.5S\r", 1500 * MILLISECOND},
        {"7ns", 7},
        {"250 ms", 250 * MILLISECOND},
        {"3us", 3 * MICROSECOND},
        {"2min", 120 * SECOND},
        {"2m", 120 * SECOND},
        {"1 Hour", 3600 * SECOND},
        {0},
    };
    const char *const bad[] = {"ms", "0.5ns", "1m30s", "4 GiB", "18446744074", NULL};
    check_parser(parse_duration, good, bad);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_whole_decimal_numbers),
        cmocka_unit_test(sizes_take_any_spelling_of_a_binary_unit),
        cmocka_unit_test(durations_are_seconds_unless_they_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

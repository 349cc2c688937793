/* What every unit test includes. */
#ifndef UNIT_UNIT_H
#define UNIT_UNIT_H

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

/* cmocka has one too. */
#undef fail
#include <cmocka.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Unlike cmocka's assertions, the analyser knows that this does not return from a failure. */
#define expect(condition)                                                                          \
    ((condition) ? (void)0 : (_assert_true(0, #condition, __FILE__, __LINE__), abort()))

#define expect_ok(status) assert_string_equal((status) == FERRY_OK ? "" : ferry_last_error(), "")

#define expect_text(text, part)                                                                    \
    assert_string_equal(strstr(text, part) != NULL ? (part) : (text), part)

#define expect_failure(status, expected, part)                                                     \
    do {                                                                                           \
        assert_string_equal(ferry_status_name(status), ferry_status_name(expected));               \
        expect_text(ferry_last_error(), part);                                                     \
    } while (0)

/* The developer's own settings must not reach a test. */
static inline int clear_settings(void **state)
{
    (void)state;
    for (size_t i = 0; ferry_setting_at(i) != NULL; i++)
        unsetenv(ferry_setting_at(i)->variable);
    return 0;
}

/* Another in each run, unless FERRY_TEST_SEED gives it. */
static inline uint64_t random_seed(void)
{
    const char *given = getenv("FERRY_TEST_SEED");
    uint64_t seed = given != NULL ? strtoull(given, NULL, 0) : clock_now();
    print_message("FERRY_TEST_SEED=%" PRIu64 "\n", seed);
    return seed;
}

/* By SplitMix64. */
static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    uint64_t mixed = *seed += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bound == 0 ? 0 : (mixed ^ (mixed >> 31)) % bound;
}

#endif

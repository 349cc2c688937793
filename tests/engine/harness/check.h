/* Assertions, waiting, and the scale that adapts both to a slow machine. */
#ifndef HARNESS_CHECK_H
#define HARNESS_CHECK_H

#include <ferry/engine.h>

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include <cmocka.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/** FERRY_TEST_SCALE: how many times slower than a workstation this run is. */
uint64_t scale(void);
/** An amount of work, reduced by the scale. At least 1. */
uint64_t scaled_down(uint64_t amount);
/** How long to wait for something that must happen. Only a failing test waits this long. */
uint64_t patience(void);
/** A deadline for a batch that is meant to miss it. */
uint64_t short_deadline(void);

uint64_t now(void);
void pause_for(uint64_t duration_ns);
/** The next number below @p bound in the sequence that @p seed holds. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/** Skip the running test and say why. CTest then shows its suite as skipped. */
_Noreturn void skip_because(const char *reason);
bool any_test_skipped(void);

void check_status(const char *file, int line, int actual, int expected, int alternative);
void check_message(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define HERE __FILE__, __LINE__
#define require(condition) ((condition) ? (void)0 : fail_at(HERE, "%s is false", #condition))
#define expect_either(actual, expected, alternative)                                               \
    check_status(HERE, actual, expected, alternative)
#define expect_status(actual, expected) expect_either(actual, expected, expected)
#define expect_ok(actual) expect_status(actual, FERRY_OK)
/** ferry_last_error() contains the formatted text. */
#define expect_message(...) check_message(HERE, __VA_ARGS__)

#define wait_until(condition)                                                                      \
    for (uint64_t give_up = now() + patience(); !(condition); pause_for(MILLISECOND))              \
        if (now() > give_up)                                                                       \
    fail_at(HERE, "gave up waiting until %s", #condition)

/** Leave time for something that must not happen; there is no event to wait for. */
void linger(void);

#endif

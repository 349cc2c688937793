/* The one header that a suite includes. */
#ifndef HARNESS_SUITE_H
#define HARNESS_SUITE_H

#include "cleanup.h"
#include "gpu.h"
#include "network.h"
#include "pair.h"
#include "usage.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void test_run(void **state);
int test_tear_down(void **state);
/**
 * Run the tests, or those that match the pattern in argv[1], or serve as a peer process. Those that
 * match a pattern in FERRY_TEST_WITHOUT, which has commas between them, are left out.
 */
int suite_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count);

#define TEST(function)                                                                             \
    ((struct CMUnitTest){#function, test_run, NULL, test_tear_down, (void *)(function)})
#define SUITE(...)                                                                                 \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return suite_main(argc, argv, tests, COUNT(tests));                                        \
    }

/** Text that lasts until the test ends. */
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
/** cmocka cannot assert on another thread: @p function leaves its findings in @p argument. */
pthread_t thread_start(void *(*function)(void *), void *argument);

#endif

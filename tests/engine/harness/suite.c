#include "suite.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/resource.h>

enum { EXIT_SKIPPED = 77, MOST_TESTS = 256 };

/* cmocka would catch these on any thread and lose the crash site, or a sanitizer's report. */
static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
static struct sigaction crash_actions[COUNT(crash_signals)];

void test_run(void **state)
{
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &crash_actions[i], NULL);
    /* A hang ends the suite, whose last line of output then names the test. */
    alarm((unsigned)(6 * patience() / SECOND));
    ((CMUnitTestFunction)*state)(NULL);
}

int test_tear_down(void **state)
{
    cleanup_run();
    return 0;
}

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool is_left_out(const char *name)
{
    const char *list = getenv("FERRY_TEST_WITHOUT");
    while (list != NULL && *list != '\0') {
        char pattern[128];
        size_t length = strcspn(list, ",");
        snprintf(pattern, sizeof(pattern), "%.*s", (int)length, list);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

static int run_chosen(const struct CMUnitTest *tests, size_t count)
{
    struct CMUnitTest kept[MOST_TESTS];
    size_t kept_count = 0;
    require(count <= COUNT(kept));
    for (size_t i = 0; i < count; i++) {
        if (is_left_out(tests[i].name))
            print_message("left out: %s\n", tests[i].name);
        else
            kept[kept_count++] = tests[i];
    }
    return _cmocka_run_group_tests(program_invocation_short_name, kept, kept_count, NULL, NULL);
}

int suite_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count)
{
    if (argc > 1 && strcmp(argv[1], PEER_ARGUMENT) == 0)
        return process_serve();
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);

    char timeout[32];
    snprintf(timeout, sizeof(timeout), "%" PRIu64 "s", 30 * scale());
    setenv("FERRY_TIMEOUT", timeout, false);
    setenv("FERRY_TRANSPORTS", "local,tcp", false);
    allow_many_descriptors();
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);

    if (run_chosen(tests, count) != 0)
        return EXIT_FAILURE;
    return any_test_skipped() ? EXIT_SKIPPED : EXIT_SUCCESS;
}

const char *text_of(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    require(length >= 0);
    cleanup_add(CLEANUP_RESOURCES, free, text);
    return text;
}

pthread_t thread_start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

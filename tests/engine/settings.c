/* Statuses, messages, settings and option structs. */
#include "harness/suite.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mman.h>

static void the_version_has_three_numbers(void **state)
{
    const char *version = ferry_version();
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(version, "0123456789");
        assert_true(digits > 0);
        assert_true(part == 2 || version[digits] == '.');
        version += digits + 1;
    }
}

static void every_status_has_its_own_word(void **state)
{
    for (int status = FERRY_E_REGISTRY; status <= FERRY_PENDING; status++) {
        const char *name = ferry_status_name(status);
        assert_string_not_equal(name, "unknown");
        assert_true(name[0] != '\0' && name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")] == '\0');
        for (int other = FERRY_E_REGISTRY; other < status; other++)
            assert_string_not_equal(name, ferry_status_name(other));
    }
    assert_string_equal(ferry_status_name(FERRY_E_TIMEOUT), "timeout");
    assert_string_equal(ferry_status_name(2), "unknown");
    assert_string_equal(ferry_status_name(INT32_MIN), "unknown");
}

static void only_passing_troubles_are_retryable(void **state)
{
    const int passing[] = {FERRY_E_TIMEOUT, FERRY_E_UNREACHABLE, FERRY_E_BUSY, FERRY_E_REVOKED};
    const int lasting[] = {FERRY_OK,       FERRY_E_INVALID, FERRY_E_SETTING, FERRY_E_OVERFLOW,
                           FERRY_E_ACCESS, FERRY_E_AUTH,    FERRY_E_VERSION, FERRY_E_FORKED};
    for (size_t i = 0; i < COUNT(passing); i++)
        assert_true(ferry_status_retryable(passing[i]));
    for (size_t i = 0; i < COUNT(lasting); i++)
        assert_false(ferry_status_retryable(lasting[i]));
}

static void *fail_to_open(void *status)
{
    struct ferry_engine *engine = NULL;
    *(int *)status = engine_try_open(NULL, "on_another_thread=1", &engine);
    return NULL;
}

static void each_thread_has_its_own_last_error(void **state)
{
    struct ferry_engine *engine = NULL;
    int status = FERRY_OK;
    expect_status(engine_try_open(NULL, "on_this_thread=1", &engine), FERRY_E_SETTING);
    pthread_join(thread_start(fail_to_open, &status), NULL);
    assert_int_equal(status, FERRY_E_SETTING);
    expect_message("on_this_thread");
}

static void every_setting_has_a_variable_help_and_a_usable_default(void **state)
{
    size_t count = 0;
    for (const struct ferry_setting *row; (row = ferry_setting_at(count)) != NULL; count++) {
        char variable[64];
        snprintf(variable, sizeof(variable), "FERRY_%s", row->option);
        for (char *letter = variable; *letter != '\0'; letter++)
            *letter = (char)toupper(*letter);
        assert_string_equal(row->variable, variable);
        assert_true(strlen(row->help) > 0);
        engine_close(engine_open(NULL, text_of("%s=%s", row->option, row->fallback)));
    }
    assert_true(count >= 5);
    assert_null(ferry_setting_at(SIZE_MAX));
}

static void a_bad_setting_is_named_with_its_value(void **state)
{
    const char *const cases[][2] = {
        {"max_registration", "lots"},
        {"max_registration", "100"},
        {"max_operation", "-5"},
        {"timeout", "soon"},
        {"idle_timeout", "3parsecs"},
        {"log", "chatty"},
        {"threads", "99999999999"},
        {"streams", "two"},
        {"max_operation", "99999999999999999999999"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct ferry_engine *engine = NULL;
        expect_status(engine_try_open(NULL, text_of("%s=%s", cases[i][0], cases[i][1]), &engine),
                      FERRY_E_SETTING);
        expect_message("%s", cases[i][0]);
        expect_message("%s", cases[i][1]);
        assert_null(engine);
    }
}

static void an_unknown_or_valueless_setting_is_named(void **state)
{
    struct ferry_engine *engine = NULL;
    expect_status(engine_try_open(NULL, "colour=blue", &engine), FERRY_E_SETTING);
    expect_message("colour");
    expect_status(engine_try_open(NULL, "timeout", &engine), FERRY_E_SETTING);
    expect_message("timeout");
    expect_either(engine_try_open(NULL, "transports=pigeon", &engine), FERRY_E_SETTING,
                  FERRY_E_NO_TRANSPORT);
    expect_message("pigeon");
}

static void unset_variable(void *name)
{
    unsetenv(name);
}

static void an_option_overrides_its_variable(void **state)
{
    struct ferry_engine *engine = NULL;
    setenv("FERRY_STREAMS", "lots", true);
    cleanup_add(CLEANUP_RESOURCES, unset_variable, "FERRY_STREAMS");
    expect_status(ferry_engine_open(NULL, &engine), FERRY_E_SETTING);
    expect_message("FERRY_STREAMS");
    expect_message("lots");
    engine_open(NULL, "streams=2");
}

static off_t bytes_logged_by_a_transfer(const char *settings)
{
    int log = cleanup_descriptor(memfd_create("log", MFD_CLOEXEC));
    int terminal = cleanup_descriptor(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(log, STDERR_FILENO);
    struct pair pair = PAIR(.settings = settings);
    int status = transfer(pair.peer, pair_whole(&pair, FERRY_READ));
    engine_close(pair.engine);
    dup2(terminal, STDERR_FILENO);
    expect_ok(status);
    return lseek(log, 0, SEEK_END);
}

static void the_log_is_quiet_unless_asked(void **state)
{
    assert_int_equal(bytes_logged_by_a_transfer("log=off"), 0);
    assert_int_equal(bytes_logged_by_a_transfer("log=warn"), 0);
    assert_true(bytes_logged_by_a_transfer("log=debug") > 0);
}

static void options_from_an_older_header_take_defaults_for_the_rest(void **state)
{
    struct pair pair = PAIR();
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    struct ferry_batch_options options;
    memset(&options, 0xff, sizeof(options));
    options.size = offsetof(struct ferry_batch_options, notification);
    options.timeout_ns = 0;
    expect_ok(ferry_transfer(pair.peer, &entry, 1, &options));
    expect_only_moved(&pair, entry);
}

static void options_from_a_newer_header_work_while_the_new_fields_are_zero(void **state)
{
    struct {
        struct ferry_region_options known;
        uint64_t future;
    } options = {.known = {.size = sizeof(options), .name = "grown"}};
    struct ferry_engine *engine = engine_open(NULL, NULL);
    struct ferry_channel *channel = ferry_engine_channel(engine);
    expect_ok(ferry_register(channel, memory_private(KIB, MINE), KIB, &options.known));
    struct ferry_region_info region;
    expect_ok(
        ferry_peer_region(peer_open(channel, ferry_engine_address(engine)), "grown", &region));
}

static void null_is_allowed_wherever_something_is_released(void **state)
{
    ferry_engine_close(NULL);
    ferry_peer_close(NULL);
    ferry_peer_info_free(NULL);
    ferry_batch_free(NULL);
    ferry_queue_close(NULL);
    ferry_notification_free(NULL);
    expect_ok(ferry_free(NULL));
}

SUITE(TEST(the_version_has_three_numbers), TEST(every_status_has_its_own_word),
      TEST(only_passing_troubles_are_retryable), TEST(each_thread_has_its_own_last_error),
      TEST(every_setting_has_a_variable_help_and_a_usable_default),
      TEST(a_bad_setting_is_named_with_its_value), TEST(an_unknown_or_valueless_setting_is_named),
      TEST(an_option_overrides_its_variable), TEST(the_log_is_quiet_unless_asked),
      TEST(options_from_an_older_header_take_defaults_for_the_rest),
      TEST(options_from_a_newer_header_work_while_the_new_fields_are_zero),
      TEST(null_is_allowed_wherever_something_is_released))

/* What the settings table makes of variables and options, as people type them. */
#include "base/settings.h"

#include "base/log.h"
#include "unit.h"

static int load_one(const char *option, struct settings *out)
{
    return settings_load(out, (const char *[]){option, NULL});
}

static void variables_from_a_crlf_file_in_any_case_are_understood(void **state)
{
    struct settings settings;
    setenv("FERRY_TRANSPORTS", " TCP\r", true);
    setenv("FERRY_TOKEN", "Two Words=\r\n", true);
    setenv("FERRY_MAX_REGISTRATION", "4gb\r", true);
    setenv("FERRY_MAX_OPERATION", "Auto\r", true);
    setenv("FERRY_LOG", "Warning\r", true);
    setenv("FERRY_TIMEOUT", "\r", true);
    expect_ok(settings_load(&settings, NULL));
    assert_string_equal(settings.transports, "TCP");
    assert_string_equal(settings.token, "Two Words=");
    assert_string_equal(settings.devices, "");
    assert_int_equal(settings.max_registration, 4 * GIB);
    assert_int_equal(settings.max_operation, 0);
    assert_int_equal(settings.log, LOG_WARN);
    assert_int_equal(settings.timeout, 30 * SECOND);
    settings_release(&settings);
}

static void an_option_has_several_spellings(void **state)
{
    const char *const spellings[] = {"max_operation=4 GiB", "max-operation=4g",
                                     "FERRY_MAX_OPERATION=4GB", " Max_Operation = 4096m\r\n"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct settings settings;
        expect_ok(load_one(spellings[i], &settings));
        assert_int_equal(settings.max_operation, 4 * GIB);
        settings_release(&settings);
    }
}

static void a_name_that_only_resembles_an_option_is_refused(void **state)
{
    const char *const options[] = {
        "thread=1", "threadss=1",   "=1",
        "",         "timeout ms=5", "a_name_that_is_much_longer_than_any_in_the_table=1"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        struct settings settings;
        expect_failure(load_one(options[i], &settings), FERRY_E_SETTING, "there is no setting");
    }
}

static void the_last_option_wins_and_an_empty_one_restores_the_default(void **state)
{
    struct settings settings;
    setenv("FERRY_THREADS", "nonsense", true);
    setenv("FERRY_IDLE_TIMEOUT", "1s", true);
    expect_ok(settings_load(&settings,
                            (const char *[]){"threads=2", "threads=3", "idle_timeout=", NULL}));
    assert_int_equal(settings.threads, 3);
    assert_int_equal(settings.idle_timeout, 60 * SECOND);
    settings_release(&settings);
}

static void each_range_ends_where_its_message_says(void **state)
{
    char page[40];
    char less_than_a_page[40];
    snprintf(page, sizeof(page), "max_registration=%d", getpagesize());
    snprintf(less_than_a_page, sizeof(less_than_a_page), "max_registration=%d", getpagesize() - 1);
    const struct {
        const char *last_good, *first_bad, *remedy;
    } edges[] = {
        {"threads=1", "threads=0", "1 to 64"},
        {"threads=64", "threads=65", "1 to 64"},
        {"streams=16", "streams=17", "1 to 16"},
        {"timeout=1ms", "timeout=999us", "1ms or more"},
        {"max_operation=1", "max_operation=0", "or auto"},
        {page, less_than_a_page, "at least one page"},
        {"log=off", "log=of", "off, error"},
    };
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        struct settings settings;
        expect_ok(load_one(edges[i].last_good, &settings));
        settings_release(&settings);
        expect_failure(load_one(edges[i].first_bad, &settings), FERRY_E_SETTING, edges[i].remedy);
    }
}

static void automatic_streams_follow_the_threads(void **state)
{
    const char *const threads[] = {"threads=1", "threads=3", "threads=64"};
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        struct settings settings;
        expect_ok(load_one(threads[i], &settings));
        assert_int_equal(settings.streams, 2 + i);
        settings_release(&settings);
    }
}

static void lists_match_whole_words_between_any_separators(void **state)
{
    expect(words_allow("rdma,tcp", "tcp"));
    expect(words_allow(" RDMA ; tcp\r\n", "rdma"));
    expect(words_allow("", "tcp"));
    expect(words_allow(" , ", "tcp"));
    expect(!words_allow("mlx5_10", "mlx5_1"));
    expect(!words_allow("mlx5_1", "mlx5_10"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(variables_from_a_crlf_file_in_any_case_are_understood,
                                  clear_settings),
        cmocka_unit_test_teardown(the_last_option_wins_and_an_empty_one_restores_the_default,
                                  clear_settings),
        cmocka_unit_test(an_option_has_several_spellings),
        cmocka_unit_test(a_name_that_only_resembles_an_option_is_refused),
        cmocka_unit_test(each_range_ends_where_its_message_says),
        cmocka_unit_test(automatic_streams_follow_the_threads),
        cmocka_unit_test(lists_match_whole_words_between_any_separators),
    };
    return cmocka_run_group_tests(tests, clear_settings, NULL);
}

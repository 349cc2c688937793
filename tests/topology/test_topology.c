/* The topology module, loaded as the engine loads it, on the servers of machines.cmake. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "topology/topology.h"

#define NICS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define EIGHT_NICS                                                                                 \
    NICS("mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7")
#define TWO_NICS NICS("mlx5_0", "mlx5_1")

static const struct topology_module *module;
static struct topology *topology; /* Of the latest survey. */
static char message[1024];

__attribute__((format(printf, 1, 2))) static void describe(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof(message), format, values);
    va_end(values);
}

/* A NULL machine is this host. */
static int try_survey(const char *machine, const char *const *nics, const char *matrix)
{
    char path[4096];
    snprintf(path, sizeof(path), "%s/%s", MACHINES, machine != NULL ? machine : "");
    assert_int_equal(machine != NULL ? setenv("HWLOC_XMLFILE", path, 1) : unsetenv("HWLOC_XMLFILE"),
                     0);
    struct survey request = {.nics = nics, .matrix = matrix, .describe = describe};
    while (nics[request.nic_count] != NULL)
        request.nic_count++;
    module->release(topology);
    topology = NULL;
    *message = '\0';
    return module->survey(&request, &topology);
}

static void survey(const char *machine, const char *const *nics, const char *matrix)
{
    if (try_survey(machine, nics, matrix) != FERRY_OK)
        fail_msg("%s", message);
}

static const struct ferry_place *place_named(const char *name)
{
    for (size_t i = 0; i < topology->place_count; i++)
        if (strcmp(topology->places[i].name, name) == 0)
            return &topology->places[i];
    fail_msg("no place is called %s", name);
    abort();
}

static const struct location *location_named(const char *name)
{
    for (size_t i = 0; i < topology->location_count; i++)
        if (strcmp(topology->locations[i].name, name) == 0)
            return &topology->locations[i];
    fail_msg("no location is called %s", name);
    abort();
}

static void expect_in(const char *text, const char *part)
{
    if (strstr(text, part) == NULL)
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static void expect_choice(const char *name, uint64_t nearest, uint64_t usable, const char *reason)
{
    const struct location *location = location_named(name);
    if (location->nearest != nearest || location->usable != usable)
        fail_msg("%s has the NICs %#jx of %#jx, not %#jx of %#jx", name,
                 (uintmax_t)location->nearest, (uintmax_t)location->usable, (uintmax_t)nearest,
                 (uintmax_t)usable);
    expect_in(place_named(name)->reason, reason);
}

static void expect_gpu_choice(unsigned gpu, uint64_t nearest, uint64_t usable, const char *reason)
{
    char name[LOCATION_BYTES];
    snprintf(name, sizeof(name), "cuda:%u", gpu);
    expect_choice(name, nearest, usable, reason);
}

/* ---- Distances ---- */

static void each_gpu_and_node_of_a_full_server_gets_its_nearest_nics(void **state)
{
    (void)state;
    survey("eight_nics.xml", EIGHT_NICS, "");
    assert_int_equal(topology->location_count, 2 + 8);
    expect_choice("cpu:0", 0x0f, 0xff, "same NUMA node");
    expect_choice("cpu:1", 0xf0, 0xff, "same NUMA node");
    for (unsigned n = 0; n < 8; n++) {
        expect_gpu_choice(n, 1U << n, 0xff, "same PCIe switch");
        assert_int_equal(CPU_COUNT(&topology->nic_cpus[n]), 4);
        assert_true(CPU_ISSET(n / 4 * 4, &topology->nic_cpus[n]));
    }
    assert_string_equal(place_named("cpu:1")->nearest, "mlx5_4,mlx5_5,mlx5_6,mlx5_7");
    assert_string_equal(place_named("cpu:1")->others, "mlx5_0,mlx5_1,mlx5_2,mlx5_3");
}

static void eight_gpus_share_two_nics_by_switch(void **state)
{
    (void)state;
    survey("two_nics.xml", TWO_NICS, "");
    for (unsigned n = 0; n < 8; n++)
        expect_gpu_choice(n, 1U << n / 4, 3, "same PCIe switch");
}

static void the_search_widens_until_it_finds_a_nic(void **state)
{
    (void)state;
    survey("eight_nics.xml", NICS("mlx5_0", "mlx5_2", "mlx5_7"), "");
    expect_choice("cuda:1", 1, 7, "same host bridge");
    survey("eight_nics.xml", NICS("mlx5_0", "mlx5_7"), "");
    expect_choice("cuda:2", 1, 3, "same NUMA node");
    survey("four_nodes.xml", NICS("mlx5_0", "mlx5_7"), "");
    expect_choice("cuda:2", 1, 3, "same package");
    expect_choice("cpu:2", 2, 3, "same package");
    expect_choice("cpu:3", 2, 3, "same NUMA node");
    survey("eight_nics.xml", TWO_NICS, "");
    expect_choice("cuda:4", 3, 3, "no NIC is known to be nearer");
    expect_choice("cpu:1", 3, 3, "no NIC is known to be nearer");
}

static void without_nics_the_locations_are_still_there(void **state)
{
    (void)state;
    survey("no_nics.xml", NICS("", ""), "");
    assert_int_equal(topology->location_count, 2 + 8);
    expect_choice("cpu:0", 0, 0, "no NIC is in use");
    expect_choice("cuda:7", 0, 0, "no NIC is in use");
}

static void a_nic_of_unknown_place_serves_where_none_is_near(void **state)
{
    (void)state;
    survey("two_nics.xml", NICS("rxe0", "mlx5_0"), "");
    expect_choice("cpu:0", 2, 3, "same NUMA node");
    expect_choice("cpu:1", 3, 3, "no NIC is known to be nearer");
    assert_int_equal(CPU_COUNT(&topology->nic_cpus[0]), 0);
    assert_int_equal(place_named("rxe0")->depth, 1);
    assert_string_equal(place_named("rxe0")->detail, "place unknown");
    expect_in(place_named("mlx5_1")->detail, "not in use");
}

static void ports_are_where_their_device_is_and_no_prefix_matches(void **state)
{
    (void)state;
    survey("two_nics.xml", NICS("", "mlx5_1", "mlx5_1:2", "mlx5_10", "mlx5_0:2"), "");
    expect_choice("cuda:0", 0x10, 0x1e, "same PCIe switch");
    expect_choice("cuda:4", 0x06, 0x1e, "same PCIe switch");
    assert_int_equal(place_named("mlx5_1:2")->depth, place_named("mlx5_1")->depth);
}

static void the_most_nics_are_accepted_and_one_more_is_not(void **state)
{
    (void)state;
    char names[MAX_NICS + 1][16];
    const char *nics[MAX_NICS + 2] = {NULL};
    for (int i = 0; i <= MAX_NICS; i++) {
        snprintf(names[i], sizeof(names[i]), "mlx5_%d", MAX_NICS - i);
        nics[i] = names[i];
    }
    survey("two_nics.xml", nics + 1, "");
    expect_choice("cpu:0", UINT64_C(1) << 63, UINT64_MAX, "same NUMA node");
    assert_int_equal(try_survey("two_nics.xml", nics, ""), FERRY_E_LIMIT);
    expect_in(message, "64 NICs");
}

static void gpus_are_numbered_as_cuda_visible_devices_says(void **state)
{
    (void)state;
    static const struct {
        const char *value;
        const char *gpus;
        const char *the_rest;
    } cases[] = {
        {"5,2", "52", "hidden"},       {" 7 , 0", "70", "hidden"}, {"0,2,-1,1", "02", "hidden"},
        {"3,8,1", "3", "hidden"},      {"1,1", "1", "hidden"},     {"", "", "hidden"},
        {"GPU-8932f937", "", "UUIDs"},
    };
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(setenv("CUDA_VISIBLE_DEVICES", cases[i].value, 1), 0);
        survey("eight_nics.xml", EIGHT_NICS, "");
        size_t count = strlen(cases[i].gpus);
        assert_int_equal(topology->location_count, 2 + count);
        for (unsigned n = 0; n < count; n++)
            expect_gpu_choice(n, 1U << (cases[i].gpus[n] - '0'), 0xff, "same PCIe switch");
        for (size_t p = 0; p < topology->place_count; p++)
            count += strstr(topology->places[p].detail, cases[i].the_rest) != NULL;
        assert_int_equal(count, 8);
    }
}

/* ---- The tree ---- */

static void the_tree_keeps_only_what_matters(void **state)
{
    (void)state;
    survey("two_nics.xml", TWO_NICS, "");
    char outline[1024] = "";
    for (size_t i = 0, used = 0; i < topology->place_count && used < sizeof(outline); i++) {
        const struct ferry_place *place = &topology->places[i];
        used += (size_t)snprintf(outline + used, sizeof(outline) - used, "%d=%s ",
                                 (int)place->depth, *place->name ? place->name : place->kind);
    }
    assert_string_equal(outline,
                        "0=machine "
                        "1=package 2=cpu:0 3=bridge 4=bridge 5=cuda:0 5=cuda:1 5=cuda:2 5=cuda:3 "
                        "5=mlx5_0 "
                        "1=package 2=cpu:1 3=bridge 4=bridge 5=cuda:4 5=cuda:5 5=cuda:6 5=cuda:7 "
                        "5=mlx5_1 ");
    assert_string_equal(place_named("cpu:1")->detail, "512.0 GiB, CPUs 4-7");
    assert_string_equal(place_named("cuda:4")->detail, "10de:2330 at 0000:43:00.0, PCIe 63 GB/s");
}

static void this_host_is_surveyed_without_being_rebound(void **state)
{
    (void)state;
    cpu_set_t before;
    cpu_set_t after;
    assert_int_equal(sched_getaffinity(0, sizeof(before), &before), 0);
    survey(NULL, NICS("nowhere0"), "");
    assert_int_equal(sched_getaffinity(0, sizeof(after), &after), 0);
    assert_true(CPU_EQUAL(&before, &after));
    assert_memory_equal(topology->locations[0].name, "cpu:", 4);
    assert_int_equal(topology->locations[0].nearest, 1);
}

static void a_broken_description_is_named(void **state)
{
    (void)state;
    assert_int_equal(try_survey("../CMakeCache.txt", TWO_NICS, ""), FERRY_E_SYSTEM);
    expect_in(message, "CMakeCache.txt\", which HWLOC_XMLFILE names");
}

/* ---- Priority matrices ---- */

static void a_matrix_overrides_only_the_locations_that_it_names(void **state)
{
    (void)state;
    survey("eight_nics.xml", EIGHT_NICS,
           " {\"cpu:0\": [[\"mlx5_7\", \"mlx5_6\"], [\"mlx5_0\", \"mlx5_7\"]],"
           "  \"cuda:1\": [[], [\"mlx5_2\"]], \"cuda:2\": [[], []],"
           "  \"hip:0\": [[\"mlx5_3\"], [\"*\"]]}");
    expect_choice("cpu:0", 0xc0, 0xc1, "the priority matrix");
    expect_choice("cuda:1", 0x04, 0x04, "the priority matrix");
    expect_choice("cuda:2", 0, 0, "the priority matrix");
    expect_choice("hip:0", 0x08, 0xff, "the priority matrix");
    expect_choice("cpu:1", 0xf0, 0xff, "same NUMA node");
    assert_int_equal(topology->location_count, 2 + 8 + 1);
}

static void a_star_stands_for_the_other_locations(void **state)
{
    (void)state;
    survey("two_nics.xml", TWO_NICS, "{\"*\": [[\"mlx5_1\"], []], \"cpu:1\": [[\"mlx5_0\"], []]}");
    expect_choice("cuda:0", 2, 2, "the priority matrix");
    expect_choice("cpu:1", 1, 1, "the priority matrix");
    assert_int_equal(topology->location_count, 2 + 8);
}

static void nics_that_are_not_here_are_ignored_and_mentioned(void **state)
{
    (void)state;
    survey(
        "two_nics.xml", NICS("mlx5_0", "mlx5_1", ""),
        "{\"cpu:0\": [[\"mlx5_9\"], [\"mlx5_1\", \"\"]], \"cpu:1\": [[\"gone\"], []], \"cuda:0\": "
        "[[\"a\",\"b\",\"c\",\"d\",\"e\",\"f\",\"g\",\"h\",\"i\",\"j\"], [\"mlx5_1\"]]}");
    expect_choice("cpu:0", 2, 2, "as not in use: \"mlx5_9\", \"\"");
    expect_choice("cpu:1", 2, 3, "same NUMA node; ignored in the matrix, as not in use: \"gone\"");
    expect_choice("cuda:0", 2, 2, "\"h\" and 2 more");
}

static int try_file(const char *bytes, size_t length)
{
    int fd = memfd_create("matrix", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, length), length);
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int status = try_survey("two_nics.xml", TWO_NICS, path);
    close(fd);
    return status;
}

static void a_matrix_may_come_from_windows(void **state)
{
    (void)state;
    static const char text[] = "\xef\xbb\xbf{\r\n\t\"cpu:0\": [[\"mlx5_1\"], []]\r\n}\r\n";
    assert_int_equal(try_file(text, strlen(text)), FERRY_OK);
    expect_choice("cpu:0", 2, 2, "the priority matrix");
    survey("two_nics.xml", TWO_NICS, text);
    expect_choice("cpu:0", 2, 2, "the priority matrix");
    assert_int_equal(try_file("\xff\xfe{\0}\0", 6), FERRY_E_SETTING);
    expect_in(message, "save it as UTF-8");
}

static void a_file_may_have_from_two_bytes_to_one_mebibyte(void **state)
{
    (void)state;
    static char text[(1 << 20) + 1] = "{}";
    memset(text + 2, ' ', sizeof(text) - 2);
    assert_int_equal(try_file(text, sizeof(text) - 1), FERRY_OK);
    assert_int_equal(try_file(text, sizeof(text)), FERRY_E_SETTING);
    expect_in(message, "limit of 1048576 bytes");
    assert_int_equal(try_file(text, 0), FERRY_E_SETTING);
    expect_in(message, "it is empty");
}

static void a_bad_matrix_is_refused_with_its_position_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\n\"cpu:0\": [[], []],\n}", "bad JSON at line 3, column 1"},
        {"{\"cpu:0\": [[], []], \"cpu:0\": [[], []]}", "column 27: duplicate object key"},
        {"{} {}", "end of file expected"},
        {"[[\"mlx5_0\"], []]", "it is a list, not an object"},
        {"{\"cpu0\": [[], []]}", "\"cpu0\" is not a location"},
        {"{\"cpu:01\": [[], []]}", "\"cpu:01\" is not a location"},
        {"{\"cpu:1234567890123456789012345678\": [[], []]}", "is not a location"},
        {"{\"cpu:0\": \"mlx5_0\"}", "\"cpu:0\" is a string, not a pair of lists"},
        {"{\"cpu:0\": [[\"mlx5_0\"]]}", "\"cpu:0\" needs 2 lists but has 1"},
        {"{\"cpu:0\": [\"mlx5_0\", \"mlx5_1\"]}", "the first item of \"cpu:0\" is a string"},
        {"{\"cuda:3\": [[], [\"a\", 1]]}", "item 2 in the second list of \"cuda:3\" is a number"},
        {"no-such-matrix.json", "\"no-such-matrix.json\": cannot open it: No such file"},
        {MACHINES, "cannot read it: Is a directory"},
    };
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(try_survey("two_nics.xml", TWO_NICS, cases[i][0]), FERRY_E_SETTING);
        expect_in(message, cases[i][1]);
        assert_null(topology);
    }
}

static int reset(void **state)
{
    (void)state;
    return unsetenv("CUDA_VISIBLE_DEVICES");
}

int main(void)
{
    void *library = dlopen(MODULE, RTLD_NOW | RTLD_LOCAL);
    module = library != NULL ? dlsym(library, TOPOLOGY_SYMBOL) : NULL;
    if (module == NULL || module->abi != TOPOLOGY_ABI) {
        fprintf(stderr, "%s is not the topology module: %s\n", MODULE, dlerror());
        return 1;
    }
#define TEST(name) cmocka_unit_test_setup(name, reset)
    const struct CMUnitTest tests[] = {
        TEST(each_gpu_and_node_of_a_full_server_gets_its_nearest_nics),
        TEST(eight_gpus_share_two_nics_by_switch),
        TEST(the_search_widens_until_it_finds_a_nic),
        TEST(without_nics_the_locations_are_still_there),
        TEST(a_nic_of_unknown_place_serves_where_none_is_near),
        TEST(ports_are_where_their_device_is_and_no_prefix_matches),
        TEST(the_most_nics_are_accepted_and_one_more_is_not),
        TEST(gpus_are_numbered_as_cuda_visible_devices_says),
        TEST(the_tree_keeps_only_what_matters),
        TEST(this_host_is_surveyed_without_being_rebound),
        TEST(a_broken_description_is_named),
        TEST(a_matrix_overrides_only_the_locations_that_it_names),
        TEST(a_star_stands_for_the_other_locations),
        TEST(nics_that_are_not_here_are_ignored_and_mentioned),
        TEST(a_matrix_may_come_from_windows),
        TEST(a_file_may_have_from_two_bytes_to_one_mebibyte),
        TEST(a_bad_matrix_is_refused_with_its_position_and_cause),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    module->release(topology);
    return failures;
}

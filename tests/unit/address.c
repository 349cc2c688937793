/* Addresses from and to text. Nothing here asks the name service or opens a socket. */
#include "base/address.h"

#include "unit.h"

static void hosts_and_ports_are_told_apart(void **state)
{
    const struct {
        const char *text, *host;
        uint16_t port;
    } examples[] = {
        {"node-1.example", "node-1.example", 0},
        {"192.0.2.1:65535", "192.0.2.1", 65535},
        {" eth0:80\r\n", "eth0", 80},
        {"eth0\r\n", "eth0", 0},
        {"[::1]:7", "::1", 7},
        {"[::]", "::", 0},
        {"[fe80::1%eth0]:7", "fe80::1%eth0", 7},
        {"2001:db8::1:7", "2001:db8::1:7", 0},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct host_port name;
        expect_ok(host_port_parse(examples[i].text, &name));
        assert_string_equal(name.host, examples[i].host);
        assert_int_equal(name.port, examples[i].port);
    }
}

static void each_mistake_is_named_and_changes_nothing(void **state)
{
    const char *const mistakes[][2] = {
        {"", "has no host"},       {":80", "has no host"},
        {"[]:80", "has no host"},  {"[::1:80", "closing bracket"},
        {"[::1]80", "stray text"}, {"node 80", "stray text"},
        {"node:", "0 to 65535"},   {"node:65536", "0 to 65535"},
        {"node:-1", "0 to 65535"}, {"node:http", "0 to 65535"},
        {"tcp://node:80", "URL"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct host_port name = {"before", 1};
        expect_failure(host_port_parse(mistakes[i][0], &name), FERRY_E_ADDRESS, mistakes[i][1]);
        expect(strcmp(name.host, "before") == 0 && name.port == 1);
    }
}

static void the_longest_address_is_kept_whole(void **state)
{
    char text[FERRY_MAX_ADDRESS + 2] = "";
    struct host_port name;
    memset(text, 'a', FERRY_MAX_ADDRESS);
    expect_ok(host_port_parse(text, &name));
    assert_string_equal(name.host, text);
    text[FERRY_MAX_ADDRESS] = 'a';
    expect_failure(host_port_parse(text, &name), FERRY_E_LIMIT, "271");
}

static void numeric_addresses_are_formatted_as_they_are_parsed(void **state)
{
    const char *const texts[] = {"192.0.2.1:258", "0.0.0.0:0", "[2001:db8::1]:65535", "[::]:1"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct host_port name;
        struct addresses found;
        char text[ADDRESS_TEXT];
        expect_ok(host_port_parse(texts[i], &name));
        expect_ok(address_resolve(&name, true, &found));
        assert_int_equal(found.count, 1);
        address_format(&found.list[0], text);
        assert_string_equal(text, texts[i]);
    }
}

static void a_name_is_not_a_numeric_address(void **state)
{
    struct addresses found;
    expect_failure(address_resolve(&(struct host_port){"localhost", 7}, true, &found),
                   FERRY_E_ADDRESS, "localhost");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_and_ports_are_told_apart),
        cmocka_unit_test(each_mistake_is_named_and_changes_nothing),
        cmocka_unit_test(the_longest_address_is_kept_whole),
        cmocka_unit_test(numeric_addresses_are_formatted_as_they_are_parsed),
        cmocka_unit_test(a_name_is_not_a_numeric_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Where an engine listens, and the ways to name it. */
#include "harness/suite.h"

#include <sched.h>
#include <sys/socket.h>

static void expect_bound(const char *address, const char *host)
{
    assert_int_not_equal(port_of(address), 0);
    assert_string_equal(address, text_of("%s:%d", host, port_of(address)));
}

static void expect_reached_as(struct process *process, const char *host)
{
    struct ferry_channel *channel = ferry_engine_channel(engine_open(NULL, NULL));
    expect_working(peer_open(channel, text_of("%s:%d", host, port_of(process->address))), process);
}

static int count_listeners_beyond_loopback(struct ferry_engine *engine, void *arguments)
{
    int count = 0;
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++) {
        struct sockaddr_in name = {0};
        int listening = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)});
        getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)});
        count += listening && name.sin_family != AF_UNIX &&
                 (name.sin_family != AF_INET || name.sin_addr.s_addr != htonl(INADDR_LOOPBACK));
    }
    return count;
}

static void the_default_is_a_free_port_on_loopback_alone(void **state)
{
    struct process *process = PROCESS();
    expect_bound(process->address, "127.0.0.1");
    expect_reached_as(process, "127.0.0.1");
    assert_int_equal(process_call(process, count_listeners_beyond_loopback, NULL, 0), 0);
}

static void all_interfaces_are_bound_on_request(void **state)
{
    struct process *process = PROCESS(.address = "0.0.0.0", .namespaces = CLONE_NEWNET);
    assert_int_equal(process_call(process, count_listeners_beyond_loopback, NULL, 0), 1);
}

static void a_given_host_and_port_are_bound(void **state)
{
    struct endpoint reserved = endpoint_bind(0);
    assert_string_equal(ferry_engine_address(engine_open(reserved.address, NULL)),
                        reserved.address);
    struct process *process = PROCESS(.address = "127.0.0.2:0");
    expect_bound(process->address, "127.0.0.2");
    expect_reached_as(process, "127.0.0.2");
}

static void ipv6_works_bare_and_in_brackets(void **state)
{
    int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in6 name = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    if (probe < 0 || bind(cleanup_descriptor(probe), (struct sockaddr *)&name, sizeof(name)) != 0)
        skip_because("this host has no IPv6 loopback address");
    struct process *processes[] = {PROCESS(.address = "::1"), PROCESS(.address = "[::1]:0")};
    for (size_t i = 0; i < COUNT(processes); i++) {
        expect_bound(processes[i]->address, "[::1]");
        expect_reached_as(processes[i], "[::1]");
    }
}

static void a_host_name_is_bound_as_a_number_and_reached_by_name(void **state)
{
    struct process *process = PROCESS(.address = "localhost");
    expect_bound(process->address, process->address[0] == '[' ? "[::1]" : "127.0.0.1");
    expect_reached_as(process, "localhost");
}

static void an_interface_name_is_bound_as_its_address(void **state)
{
    struct process *process = PROCESS(.address = "lo:0");
    expect_bound(process->address, "127.0.0.1");
    expect_reached_as(process, "127.0.0.1");
}

static void a_taken_port_is_an_error_not_another_port(void **state)
{
    struct endpoint taken = endpoint_listen(1);
    struct ferry_engine *engine = NULL;
    expect_status(engine_try_open(taken.address, NULL, &engine), FERRY_E_ADDRESS);
    expect_message("%s", taken.address);
    const char *by_an_engine = ferry_engine_address(engine_open(NULL, NULL));
    expect_status(engine_try_open(by_an_engine, NULL, &engine), FERRY_E_ADDRESS);
    assert_null(engine);
}

static void a_malformed_address_is_refused_and_quoted(void **state)
{
    const char *const addresses[] = {"127.0.0.1:65536", "127.0.0.1:http", "127.0.0.1:-1", "[::1",
                                     "[::1]7"};
    struct ferry_channel *channel = ferry_engine_channel(engine_open(NULL, NULL));
    struct ferry_engine *engine = NULL;
    struct ferry_peer *peer = NULL;
    for (size_t i = 0; i < COUNT(addresses); i++) {
        expect_status(engine_try_open(addresses[i], NULL, &engine), FERRY_E_ADDRESS);
        expect_message("%s", addresses[i]);
        expect_status(ferry_peer_open(channel, addresses[i], NULL, &peer), FERRY_E_ADDRESS);
        expect_message("%s", addresses[i]);
    }
    expect_status(ferry_peer_open(channel, "127.0.0.1", NULL, &peer), FERRY_E_ADDRESS);
    expect_status(ferry_peer_open(channel, "", NULL, &peer), FERRY_E_ADDRESS);
    expect_status(ferry_peer_open(channel, NULL, NULL, &peer), FERRY_E_INVALID);
    assert_null(peer);
}

static void an_address_past_the_stated_length_is_refused(void **state)
{
    const char *address = text_of("%0*d:7", FERRY_MAX_ADDRESS - 1, 1);
    struct ferry_engine *engine = engine_open(NULL, NULL);
    struct ferry_peer *peer = NULL;
    expect_status(ferry_peer_open(ferry_engine_channel(engine), address, NULL, &peer),
                  FERRY_E_LIMIT);
    expect_message("%d", FERRY_MAX_ADDRESS);
    expect_status(engine_try_open(address, NULL, &engine), FERRY_E_LIMIT);
}

SUITE(TEST(the_default_is_a_free_port_on_loopback_alone), TEST(all_interfaces_are_bound_on_request),
      TEST(a_given_host_and_port_are_bound), TEST(ipv6_works_bare_and_in_brackets),
      TEST(a_host_name_is_bound_as_a_number_and_reached_by_name),
      TEST(an_interface_name_is_bound_as_its_address),
      TEST(a_taken_port_is_an_error_not_another_port),
      TEST(a_malformed_address_is_refused_and_quoted),
      TEST(an_address_past_the_stated_length_is_refused))

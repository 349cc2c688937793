#include "endpoint.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/parse.h"
#include "report.h"
#include "variables.h"

/* Mooncake's, which firewalls may have been set up for. */
enum { FIRST_PORT = 15000, LAST_PORT = 17000, LEGACY_PORT = 12001 };

static int own_family(void)
{
    return variable_is_present("MC_USE_IPV6") ? AF_INET6 : AF_INET;
}

/* Takes `host`, `host:port`, `[v6]`, `[v6]:port` or a bare IPv6 address. *port is optional. */
static int split(const char *name, char host[HOST_TEXT], uint64_t *port)
{
    name += strspn(name, " \t");
    bool bracketed = *name == '[';
    bool bare_v6 = !bracketed && strchr(name, ':') != strrchr(name, ':');
    const char *start = name + bracketed;
    size_t length = strcspn(start, bracketed ? "]" : bare_v6 ? " \t\r\n" : ": \t\r\n");
    if (length >= HOST_TEXT)
        return refuse(FERRY_E_ADDRESS, "the host \"%.40s...\" is longer than %d bytes", start,
                      HOST_TEXT - 1);
    memcpy(host, start, length);
    host[length] = '\0';
    const char *colon = strchr(start + length, ':');
    if (port != NULL && colon != NULL && (!parse_count(colon + 1, port) || *port > UINT16_MAX))
        return refuse(FERRY_E_ADDRESS, "the port in \"%s\" is not a number from 0 to 65535", name);
    return FERRY_OK;
}

/* The first address of an interface that is up, or loopback's if there is no other. */
static void find_first_interface(char host[HOST_TEXT])
{
    const int family = own_family();
    const unsigned usable = IFF_UP | IFF_RUNNING;
    socklen_t length = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    struct ifaddrs *all = NULL;
    bool found = false;
    if (getifaddrs(&all) == 0) {
        for (const struct ifaddrs *one = all; one != NULL && !found; one = one->ifa_next)
            found =
                one->ifa_addr != NULL && one->ifa_addr->sa_family == family &&
                (one->ifa_flags & (usable | IFF_LOOPBACK)) == usable &&
                getnameinfo(one->ifa_addr, length, host, HOST_TEXT, NULL, 0, NI_NUMERICHOST) == 0;
        freeifaddrs(all);
    }
    if (found)
        return;
    (void)snprintf(host, HOST_TEXT, "%s", family == AF_INET ? "127.0.0.1" : "::1");
    report(REPORT_WARNING,
           "no interface but loopback is up, so only this host can reach the engine at %s; "
           "MC_TCP_BIND_ADDRESS names another address",
           host);
}

/* Returns 0 or an errno, which is EINVAL if @p host is not a numeric address. */
static int try_binding(const char *host, unsigned port)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    struct addrinfo *found = NULL;
    char service[16];
    (void)snprintf(service, sizeof(service), "%u", port);
    if (getaddrinfo(host, service, &hints, &found) != 0)
        return EINVAL;
    const int on = 1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool bound = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
                 bind(fd, found->ai_addr, found->ai_addrlen) == 0;
    int failure = bound ? 0 : errno;
    if (fd >= 0)
        close(fd);
    freeaddrinfo(found);
    return failure;
}

/* Other hosts may resolve a name differently, as when /etc/hosts gives it 127.0.1.1, and an
 * address that is not this host's may be forwarded to any of its interfaces. */
static void choose_bound_host(struct endpoint *endpoint)
{
    const char *host = endpoint->advertised_host;
    bool v6 = strchr(host, ':') != NULL || own_family() == AF_INET6;
    int failure = try_binding(host, 0);
    if (strcasecmp(host, "localhost") == 0)
        host = v6 ? "::1" : "127.0.0.1";
    else if (failure == EINVAL || failure == EADDRNOTAVAIL)
        host = v6 ? "::" : "0.0.0.0";
    (void)snprintf(endpoint->bound_host, HOST_TEXT, "%s", host);
}

static unsigned port_variable(const char *name, const char *old_name, unsigned fallback)
{
    uint64_t port = fallback;
    variable_number(variable(name) != NULL ? name : old_name, 1, UINT16_MAX, &port);
    return (unsigned)port;
}

static void choose_port_range(struct endpoint *endpoint)
{
    endpoint->first_port = port_variable("MC_MIN_RPC_PORT", "MC_MIN_PRC_PORT", FIRST_PORT);
    endpoint->last_port = port_variable("MC_MAX_RPC_PORT", "MC_MAX_PRC_PORT", LAST_PORT);
    if (endpoint->first_port <= endpoint->last_port)
        return;
    report(REPORT_WARNING, "MC_MIN_RPC_PORT (%u) is above MC_MAX_RPC_PORT (%u); using %d to %d",
           endpoint->first_port, endpoint->last_port, FIRST_PORT, LAST_PORT);
    endpoint->first_port = FIRST_PORT;
    endpoint->last_port = LAST_PORT;
}

int endpoint_plan(const char *server_name, bool has_registry, struct endpoint *out)
{
    const char *override = variable("MC_TCP_BIND_ADDRESS");
    int status = FERRY_OK;
    choose_port_range(out);
    if (!has_registry) {
        status = split(server_name, out->advertised_host, NULL);
    } else if (variable_is_present("MC_LEGACY_RPC_PORT_BINDING")) {
        uint64_t port = LEGACY_PORT;
        variable_number("MC_HANDSHAKE_PORT", 1, UINT16_MAX, &port);
        status = split(server_name, out->advertised_host, &port);
        if (port != 0)
            out->first_port = out->last_port = (unsigned)port;
    } else if (override != NULL) {
        status = split(override, out->advertised_host, NULL);
    } else {
        find_first_interface(out->advertised_host);
    }
    if (status != FERRY_OK)
        return status;
    choose_bound_host(out);
    if (*out->advertised_host == '\0')
        find_first_interface(out->advertised_host);
    return FERRY_OK;
}

int endpoint_draw_port(const struct endpoint *endpoint, unsigned *out)
{
    /* At random, so that the ranks of a host seldom collide. */
    uint16_t start = 0;
    if (getrandom(&start, sizeof(start), GRND_NONBLOCK) < 0)
        start = (uint16_t)getpid();
    unsigned count = endpoint->last_port - endpoint->first_port + 1;
    int failure = EADDRINUSE;
    for (unsigned i = 0; i < count && (failure == EADDRINUSE || failure == EACCES); i++) {
        unsigned port = endpoint->first_port + (start + i) % count;
        if ((failure = try_binding(endpoint->bound_host, port)) == 0) {
            *out = port;
            return FERRY_OK;
        }
    }
    errno = failure;
    return refuse(FERRY_E_ADDRESS,
                  "cannot listen on %s at any port from %u to %u: %m; MC_MIN_RPC_PORT and "
                  "MC_MAX_RPC_PORT set the range, unless MC_LEGACY_RPC_PORT_BINDING is set",
                  endpoint->bound_host, endpoint->first_port, endpoint->last_port);
}

void endpoint_format(const char *host, unsigned port, char out[ENDPOINT_TEXT])
{
    (void)snprintf(out, ENDPOINT_TEXT, strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port);
}

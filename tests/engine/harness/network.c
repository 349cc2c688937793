#include "network.h"

#include "cleanup.h"

#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

uint16_t port_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    require(colon != NULL);
    return (uint16_t)strtoul(colon + 1, NULL, 10);
}

struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

struct endpoint endpoint_bind(uint16_t port)
{
    struct endpoint endpoint = {
        .fd = cleanup_descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
    struct sockaddr_in name = loopback(port);
    socklen_t length = sizeof(name);
    require(setsockopt(endpoint.fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    require(bind(endpoint.fd, (struct sockaddr *)&name, length) == 0);
    require(getsockname(endpoint.fd, (struct sockaddr *)&name, &length) == 0);
    snprintf(endpoint.address, sizeof(endpoint.address), "127.0.0.1:%d", ntohs(name.sin_port));
    return endpoint;
}

struct endpoint endpoint_listen(int backlog)
{
    struct endpoint endpoint = endpoint_bind(0);
    require(listen(endpoint.fd, backlog) == 0);
    return endpoint;
}

int connect_to(const char *address)
{
    int fd = cleanup_descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    struct sockaddr_in name = loopback(port_of(address));
    require(connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0);
    return fd;
}

bool readable(int fd, uint64_t timeout_ns)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(timeout_ns / MILLISECOND)) ==
           1;
}

bool loopback_enable(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    bool enabled = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
    close(fd);
    return enabled;
}

void network_isolate(void)
{
    /* Other transports need the host's own interfaces. */
    const char *list = getenv("FERRY_TRANSPORTS");
    bool loopback_suffices = list != NULL && (!strcmp(list, "tcp") || !strcmp(list, "local"));
    if (loopback_suffices && unshare(CLONE_NEWNET) == 0)
        require(loopback_enable());
}

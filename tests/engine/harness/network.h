/* Plain sockets on loopback. They last until the test ends. */
#ifndef HARNESS_NETWORK_H
#define HARNESS_NETWORK_H

#include "check.h"

#include <netinet/in.h>

struct endpoint {
    int fd;
    char address[32];
};

uint16_t port_of(const char *address);
struct sockaddr_in loopback(uint16_t port);
/** Bind @p port, or a free one for 0, and do not listen: connecting to it is refused. */
struct endpoint endpoint_bind(uint16_t port);
struct endpoint endpoint_listen(int backlog);
int connect_to(const char *address);
bool readable(int fd, uint64_t timeout_ns);

/** Bring up the loopback interface of a new network namespace. */
bool loopback_enable(void);
/** Where allowed, move to a new network namespace, so as not to use up the host's ports. */
void network_isolate(void);

#endif

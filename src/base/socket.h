/* Non-blocking stream sockets that neither a forked child nor a new program keeps open.
 * After a failure errno is still the kernel's. */
#ifndef FERRY_BASE_SOCKET_H
#define FERRY_BASE_SOCKET_H

#include "base/address.h"

/* Binds and listens, and updates @p address with the port that was really bound. */
int socket_listen(struct address *address, int *out);

/* FERRY_PENDING if nobody is calling. */
int socket_accept(int listener, struct address *from, int *out);

/* Starts connecting. Sends block until that is done, and report its failure. */
int socket_dial(const struct address *address, int *out);

/* The other end of a Unix socket sees this before it returns. -1 is allowed. */
void socket_close(int fd);

#endif

#include "base/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof(value));
}

/* Keep-alives find a host that vanished, within about 20 s, with no work in this process. */
static void tune(int fd, int family)
{
    if (family == AF_UNIX)
        return;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 2);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 5);
}

/* Ends the process_lock() under which @p fd was made. */
static int adopt_and_unlock(int fd, const char *action, int *out)
{
    int status = fd < 0 ? fail_system(action) : process_mark_descriptor(fd);
    int saved = errno;
    if (status == FERRY_OK)
        *out = fd;
    else if (fd >= 0)
        close(fd);
    process_unlock();
    errno = saved;
    return status;
}

static int open_socket(int family, int *out)
{
    process_lock();
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return adopt_and_unlock(fd, "open a socket", out);
}

int socket_listen(struct address *address, int *out)
{
    int fd = -1;
    int status = open_socket(address->any.sa_family, &fd);
    if (status != FERRY_OK)
        return status;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(fd, &address->any, address->length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address->any, &address->length) != 0) {
        int cause = errno;
        char text[ADDRESS_TEXT];
        address_format(address, text);
        socket_close(fd);
        errno = cause;
        return fail(FERRY_E_ADDRESS, "cannot listen on %s: %m; %s", text,
                    cause == EADDRNOTAVAIL ? "name an address that this host has"
                                           : "choose another port, or 0 for any free one");
    }
    *out = fd;
    return FERRY_OK;
}

int socket_accept(int listener, struct address *from, int *out)
{
    from->length = sizeof(from->local);
    process_lock();
    int fd = accept4(listener, &from->any, &from->length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED)) {
        process_unlock();
        return FERRY_PENDING;
    }
    int status = adopt_and_unlock(fd, "accept a connection", out);
    if (status == FERRY_OK)
        tune(fd, from->any.sa_family);
    return status;
}

int socket_dial(const struct address *address, int *out)
{
    int fd = -1;
    int status = open_socket(address->any.sa_family, &fd);
    if (status != FERRY_OK)
        return status;
    tune(fd, address->any.sa_family);
    if (connect(fd, &address->any, address->length) != 0 && errno != EINPROGRESS) {
        socket_close(fd);
        return fail(FERRY_E_UNREACHABLE, "%m");
    }
    *out = fd;
    return FERRY_OK;
}

void socket_close(int fd)
{
    if (fd < 0)
        return;
    int saved = errno;
    /* A child between vfork and exec may still hold a copy. */
    shutdown(fd, SHUT_RDWR);
    process_lock();
    process_unmark_descriptor(fd);
    close(fd);
    process_unlock();
    errno = saved;
}

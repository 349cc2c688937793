/* base/socket.h over socketpairs. Nothing is bound or connected, whatever an input says. */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/socket.h"
#include "simulation.h"

/* Its descriptor is readable while a caller waits. */
struct listener {
    int fd, caller;
    struct address address;
};

static struct listener port, unix_socket;
static int wires[WIRES]; /* 0 if free: that descriptor is standard input. */
static unsigned open_sockets;
static bool buffers_are_small;

/* Returns the engine's end. */
static int lay_wire(unsigned wire)
{
    int ends[2];
    int least = 1;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 && ends[0] > 0);
    if (buffers_are_small)
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &least, sizeof(least));
    wires[wire] = ends[0];
    open_sockets++;
    return ends[1];
}

void wires_reset(bool small_buffers)
{
    require(open_sockets == 0);
    for (unsigned wire = 0; wire < WIRES; wire++)
        wire_hang_up(wire);
    port = unix_socket = (struct listener){.fd = -1, .caller = -1};
    buffers_are_small = small_buffers;
}

void wire_call(unsigned wire, bool on_port)
{
    struct listener *listener = on_port ? &port : &unix_socket;
    if (listener->fd < 0)
        return;
    wire_hang_up(wire);
    listener->caller = lay_wire(wire);
    eventfd_write(listener->fd, 1);
    simulation_run();
    require(listener->caller < 0);
}

void wire_send(unsigned wire, const void *bytes, size_t length)
{
    if (wires[wire] != 0 && length > 0)
        send(wires[wire], bytes, length, MSG_NOSIGNAL);
}

void wire_hang_up(unsigned wire)
{
    if (wires[wire] != 0)
        close(wires[wire]);
    wires[wire] = 0;
}

bool wires_drain(void)
{
    static char discarded[64 << 10];
    bool any = false;
    for (unsigned wire = 0; wire < WIRES; wire++) {
        if (wires[wire] == 0)
            continue;
        ssize_t got = recv(wires[wire], discarded, sizeof(discarded), 0);
        any |= got > 0;
        if (got == 0 || (got < 0 && errno != EAGAIN))
            wire_hang_up(wire);
    }
    return any;
}

int socket_listen(struct address *address, int *out)
{
    struct listener *listener = address->any.sa_family == AF_UNIX ? &unix_socket : &port;
    listener->address = *address;
    *out = listener->fd = eventfd(0, EFD_NONBLOCK);
    require(*out >= 0);
    open_sockets++;
    return FERRY_OK;
}

int socket_accept(int listener, struct address *from, int *out)
{
    struct listener *called = listener == port.fd ? &port : &unix_socket;
    eventfd_t callers = 0;
    if (called->caller < 0)
        return FERRY_PENDING;
    eventfd_read(listener, &callers);
    *from = called->address;
    *out = called->caller;
    called->caller = -1;
    return FERRY_OK;
}

int socket_dial(const struct address *address, int *out)
{
    (void)address;
    for (unsigned wire = 0; wire < WIRES; wire++) {
        if (wires[wire] == 0) {
            *out = lay_wire(wire);
            return FERRY_OK;
        }
    }
    errno = ECONNREFUSED;
    return fail(FERRY_E_UNREACHABLE, "%m");
}

void socket_close(int fd)
{
    if (fd < 0)
        return;
    require(close(fd) == 0);
    open_sockets--;
}

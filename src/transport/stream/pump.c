#include "transport/stream/pump.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/error.h"

/* Enough for a small request with its payload. More would only be copied twice. */
enum { READ_AHEAD_BYTES = 9 << 10 };

enum { CACHE_LINE_BYTES = 64 };

static void add_slices(struct pieces *pieces, const struct work *work)
{
    for (const struct slice *slice = work->slices; slice < work->slices + work->count; slice++) {
        /* These misses overlap here, where the kernel would take them one page at a time. */
        __builtin_prefetch(slice->local, 0, 2);
        __builtin_prefetch((char *)slice->local + MIN(slice->length - 1, CACHE_LINE_BYTES), 0, 2);
        pieces->list[pieces->end++] = (struct iovec){slice->local, slice->length};
    }
}

/* Returns how many of the bytes went past the last piece. */
static size_t advance(struct pieces *pieces, size_t bytes)
{
    for (; pieces->first < pieces->end; pieces->first++) {
        struct iovec *piece = &pieces->list[pieces->first];
        if (bytes < piece->iov_len) {
            *piece = (struct iovec){(char *)piece->iov_base + bytes, piece->iov_len - bytes};
            return 0;
        }
        bytes -= piece->iov_len;
    }
    return bytes;
}

static int socket_failure(ssize_t result)
{
    if (result == 0)
        return fail(FERRY_E_UNREACHABLE, "the other end closed the connection");
    if (errno == EAGAIN || errno == EINTR)
        return FERRY_PENDING;
    if (errno == EFAULT)
        return fail(FERRY_E_FAULT, "the memory is not mapped, or is read-only");
    return fail(FERRY_E_UNREACHABLE, "%m");
}

void pump_load(struct pump *pump, uint8_t *head, size_t length, const struct work *payload)
{
    pump->out.first = 0;
    pump->out.end = 1;
    pump->out.list[0].iov_base = head;
    pump->out.list[0].iov_len = length;
    if (payload != NULL)
        add_slices(&pump->out, payload);
}

int pump_send(struct pump *pump)
{
    struct pieces *out = &pump->out;
    struct msghdr message = {.msg_iov = out->list + out->first,
                             .msg_iovlen = out->end - out->first};
    ssize_t sent = sendmsg(pump->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent <= 0)
        return socket_failure(sent);
    pump->moved += (size_t)sent;
    advance(out, (size_t)sent);
    return pump_sending(pump) ? FERRY_PENDING : FERRY_OK;
}

int pump_peek(struct pump *pump, size_t length, const uint8_t **out)
{
    size_t held = pump->inbox_end - pump->inbox_start;
    if (held < length) {
        if (pump->drained)
            return FERRY_PENDING;
        memmove(pump->inbox, pump->inbox + pump->inbox_start, held);
        pump->inbox_start = 0;
        pump->inbox_end = held;
        size_t room = MAX(length, READ_AHEAD_BYTES) - held;
        ssize_t got = recv(pump->fd, pump->inbox + held, room, MSG_DONTWAIT);
        pump->drained = got < (ssize_t)room;
        if (got <= 0)
            return socket_failure(got);
        pump->moved += (size_t)got;
        pump->inbox_end += (size_t)got;
        if (pump->inbox_end < length)
            return FERRY_PENDING;
    }
    *out = pump->inbox + pump->inbox_start;
    return FERRY_OK;
}

void pump_skip(struct pump *pump, size_t length)
{
    pump->inbox_start += length;
}

void pump_expect(struct pump *pump, const struct work *payload)
{
    pump->in.first = pump->in.end = 0;
    add_slices(&pump->in, payload);
}

int pump_receive(struct pump *pump)
{
    struct pieces *in = &pump->in;
    while (in->first < in->end && pump->inbox_start < pump->inbox_end) {
        size_t length = MIN(in->list[in->first].iov_len, pump->inbox_end - pump->inbox_start);
        memcpy(in->list[in->first].iov_base, pump->inbox + pump->inbox_start, length);
        pump->inbox_start += length;
        advance(in, length);
    }
    if (in->first == in->end)
        return FERRY_OK;
    if (pump->drained)
        return FERRY_PENDING;
    /* The next frame's head comes with the same call. */
    in->list[in->end] = (struct iovec){pump->inbox, READ_AHEAD_BYTES};
    struct msghdr message = {.msg_iov = in->list + in->first,
                             .msg_iovlen = in->end - in->first + 1};
    ssize_t got = recvmsg(pump->fd, &message, MSG_DONTWAIT);
    if (got <= 0)
        return socket_failure(got);
    pump->moved += (size_t)got;
    pump->inbox_start = 0;
    pump->inbox_end = advance(in, (size_t)got);
    pump->drained = pump->inbox_end < READ_AHEAD_BYTES;
    return in->first == in->end ? FERRY_OK : FERRY_PENDING;
}

#include "cli/limit.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

enum limit_kind limit_for_path(const char *path)
{
    if (strcmp(path, "local (shared mapping)") == 0)
        return LIMIT_MEMCPY;
    if (strcmp(path, "local (process_vm_readv)") == 0)
        return LIMIT_PROCESS_VM;
    /* The other local paths go through a socket. */
    if (strncmp(path, "tcp", 3) == 0 || strncmp(path, "local", 5) == 0)
        return LIMIT_TCP;
    return LIMIT_UNKNOWN;
}

const char *limit_name(enum limit_kind kind)
{
    static const char *const names[] = {[LIMIT_UNKNOWN] = "unknown",
                                        [LIMIT_TCP] = "TCP",
                                        [LIMIT_PROCESS_VM] = "process_vm_readv",
                                        [LIMIT_MEMCPY] = "memcpy"};
    return names[kind];
}

static size_t window_size(size_t remaining)
{
    return remaining < IOV_MAX ? remaining : IOV_MAX;
}

static bool pump(int stream, const struct iovec *pages, size_t count, bool sending)
{
    struct iovec window[IOV_MAX];
    struct msghdr message = {0};
    for (size_t loaded = 0; loaded < count || message.msg_iovlen > 0;) {
        if (message.msg_iovlen == 0) {
            message.msg_iovlen = window_size(count - loaded);
            message.msg_iov = memcpy(window, pages + loaded, message.msg_iovlen * sizeof(*pages));
            loaded += message.msg_iovlen;
        }
        ssize_t moved =
            sending ? sendmsg(stream, &message, MSG_NOSIGNAL) : recvmsg(stream, &message, 0);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved == 0)
            errno = ECONNRESET;
        if (moved <= 0)
            return false;
        size_t rest = (size_t)moved;
        for (; rest > 0 && rest >= message.msg_iov->iov_len; message.msg_iovlen--)
            rest -= message.msg_iov++->iov_len;
        if (rest > 0)
            *message.msg_iov = (struct iovec){(char *)message.msg_iov->iov_base + rest,
                                              message.msg_iov->iov_len - rest};
    }
    return true;
}

bool limit_send(int stream, const struct iovec *pages, size_t count)
{
    return pump(stream, pages, count, true);
}

bool limit_receive(int stream, const struct iovec *pages, size_t count)
{
    return pump(stream, pages, count, false);
}

bool limit_read_process(pid_t pid, const struct iovec *to, const struct iovec *from, size_t count)
{
    for (size_t i = 0; i < count; i += IOV_MAX) {
        size_t pages = window_size(count - i);
        if (process_vm_readv(pid, to + i, pages, from + i, pages, 0) < 0)
            return false;
    }
    return true;
}

void limit_copy(const struct iovec *to, const struct iovec *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to[i].iov_base, from[i].iov_base, to[i].iov_len);
}

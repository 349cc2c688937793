#include "transport/cuda/share.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Room for the sender and one descriptor. The kernel closes any that do not fit. */
union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_LEN(sizeof(int))];
};

void desk_address(const uint8_t name[DESK_NAME_BYTES], struct envelope *out)
{
    *out = (struct envelope){.fd = -1, .address.sun_family = AF_UNIX};
    char *end = stpcpy(out->address.sun_path + 1, "ferry-cuda-");
    for (size_t i = 0; i < DESK_NAME_BYTES; i++)
        end += snprintf(end, 3, "%02x", name[i]);
    out->address_length = (socklen_t)(end - (char *)&out->address);
}

int share_socket(const uint8_t *name, int flags)
{
    struct envelope home = {.address.sun_family = AF_UNIX, .address_length = sizeof(sa_family_t)};
    if (name != NULL)
        desk_address(name, &home);
    int on = 1;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) == 0 &&
                   bind(fd, (struct sockaddr *)&home.address, home.address_length) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

bool share_send(int socket, const void *message, size_t size, const struct envelope *envelope)
{
    union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                        .cmsg_level = SOL_SOCKET,
                                        .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &envelope->fd, sizeof(int));
    struct iovec body = {(void *)message, size};
    struct msghdr header = {.msg_name =
                                envelope->address_length == 0 ? NULL : (void *)&envelope->address,
                            .msg_namelen = envelope->address_length,
                            .msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = envelope->fd < 0 ? NULL : &control,
                            .msg_controllen = envelope->fd < 0 ? 0 : CMSG_LEN(sizeof(int))};
    return sendmsg(socket, &header, MSG_NOSIGNAL) >= 0;
}

bool share_receive(int socket, void *message, size_t size, struct envelope *envelope)
{
    *envelope = (struct envelope){.fd = -1, .sender.uid = (uid_t)-1};
    union control control;
    struct iovec body = {message, size};
    struct msghdr header = {.msg_name = &envelope->address,
                            .msg_namelen = sizeof(envelope->address),
                            .msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof(control.bytes)};
    ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (length < 0)
        return false;
    envelope->address_length = header.msg_namelen;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part != NULL;
         part = CMSG_NXTHDR(&header, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&envelope->sender, CMSG_DATA(part), sizeof(envelope->sender));
        else if (part->cmsg_type == SCM_RIGHTS && part->cmsg_len == CMSG_LEN(sizeof(int)))
            memcpy(&envelope->fd, CMSG_DATA(part), sizeof(int));
    }
    if ((size_t)length == size)
        return true;
    if (envelope->fd >= 0)
        close(envelope->fd);
    envelope->fd = -1;
    errno = EBADMSG;
    return false;
}

/*
 * How one process asks another for a way to map its memory. Both are on one host and have the same
 * SHARE_VERSION, so the messages are these structs as they are, one to a datagram.
 *
 * A chunk's key is a random ticket. A descriptor does not fit in a key, and a chunk of virtual
 * memory may have thousands, so they are fetched one by one, as slices need them.
 */
#ifndef FERRY_CUDA_SHARE_H
#define FERRY_CUDA_SHARE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "transport/cuda/driver.h"

enum { SHARE_VERSION = 1, TICKET_BYTES = 16, DESK_NAME_BYTES = 16 };

struct share_request {
    uint8_t ticket[TICKET_BYTES];
    uint64_t address;
};

enum share_kind {
    SHARE_WITHDRAWN,  /* No chunk has that ticket and that address. */
    SHARE_REFUSED,    /* See `reason`. */
    SHARE_POINTER,    /* The asker is this process, which cannot open its own IPC handle. */
    SHARE_IPC_HANDLE, /* Of an allocation. */
    SHARE_VIRTUAL,    /* With the descriptor of one handle of the virtual-memory API. */
    SHARE_FILE,       /* With the descriptor of a file of host memory. */
};

/* One thing that can be mapped. */
struct share {
    uint32_t kind;
    uint32_t ordinal;     /* Of a pointer's GPU. No other number of a GPU is ever sent. */
    uint64_t base, size;  /* Where the owner has all of it. */
    uint64_t start, end;  /* The part of that which lies in the chunk. */
    uint64_t file_offset; /* Of `base`. */
    struct cuda_ipc_handle handle;
    char reason[240];
};

/* What goes with a datagram. */
struct envelope {
    int fd;                     /* Or -1. The receiver closes it. */
    struct sockaddr_un address; /* Of the other end; of length 0 on a connected socket. */
    socklen_t address_length;
    struct ucred sender; /* When received, as this process sees it. */
};

/* The owner's socket is its desk. */
void desk_address(const uint8_t name[DESK_NAME_BYTES], struct envelope *out);

/* A datagram socket with @p flags that is told its senders, bound to the desk @p name, or with NULL
 * to any address. -1 and errno on failure. */
int share_socket(const uint8_t *name, int flags);

/* False and errno on failure. A datagram of another size is dropped, with EBADMSG. */
bool share_send(int socket, const void *message, size_t size, const struct envelope *envelope);
bool share_receive(int socket, void *message, size_t size, struct envelope *envelope);

#endif

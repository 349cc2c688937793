/* Frames of the session protocol over one non-blocking socket. The caller provides locking. */
#ifndef FERRY_ENGINE_CONNECTION_H
#define FERRY_ENGINE_CONNECTION_H

#include "base/loop.h"
#include "engine/protocol.h"

struct connection {
    int fd;    /* -1 when closed. */
    int cause; /* The errno of its failure, or 0. */
    bool has_preamble;
    size_t largest_frame; /* That it accepts. */
    size_t taken;         /* Bytes of `in` that belong to the frame last handed out. */
    struct buffer in, out;
};

struct message {
    unsigned type;
    struct reader body;
};

/* Takes over @p fd, which may be -1. */
void connection_init(struct connection *connection, int fd, size_t largest_frame);

/* By the holder of @p task, which stops watching it. Repeatable. */
void connection_close(struct connection *connection, struct task *task);

/* Reads once. Memory grows with what has arrived, never with what a length claims. */
int connection_fill(struct connection *connection);

/* The next whole frame that has arrived, valid until the next call; else FERRY_PENDING. */
int connection_next(struct connection *connection, struct message *message);

/* Sends what the socket takes of `out`. */
int connection_flush(struct connection *connection);

/* Flushes, and has @p task run when there is more to read or room to send the rest. */
int connection_settle(struct connection *connection, struct task *task);

#endif

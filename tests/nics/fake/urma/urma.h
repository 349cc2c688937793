/*
 * A double of liburma with its udma provider: reliable connections, and reads.
 *
 * Each completion queue serves one jetty, and one thread at a time uses the two; there is no lock,
 * so ThreadSanitizer checks that. Deleting something that is in use would be an error code and a
 * leak, and is a misuse here.
 */
#ifndef FAKE_URMA_H
#define FAKE_URMA_H

#include "fake/core/core.h"

/* The callers see only pointers to these. */
struct context;
struct jetty;
struct jfc;
struct jfr;
struct remote_jetty;
struct segment;

#include "api.h"

struct context {
    struct urma_context visible;
    int nic;
    struct limits limits;
    uint32_t scope;
    atomic_uint children;
};

/* Registered here, or imported. */
struct segment {
    struct urma_seg visible;
    struct context *context;
    bool imported;
    uint32_t token;
    struct region region;
};

struct jfc {
    struct context *context;
    uint32_t depth, users;
    struct jetty *jetty;
};

struct jfr {
    struct jfc *jfc;
    unsigned users;
};

struct remote_jetty {
    struct context *context;
    struct urma_jetty_id id;
    bool bound;
};

enum jetty_state { JETTY_READY, JETTY_STOPPING, JETTY_FLUSHED };

struct jetty {
    struct urma_jetty visible;
    struct jfc *jfc;
    struct jfr *jfr;
    struct remote_jetty *remote;
    uint32_t depth;
    uint32_t unreported; /**< Silent successes, which hold their entries until a completion. */
    uint32_t left_to_flush;
    enum jetty_state state;
    uint64_t stops_at;
    struct port port;
};

/** An EID holds the address of its process. */
struct urma_eid eid_of(int nic);
struct address address_of(struct urma_jetty_id id);

/** An object that keeps the context from being deleted. */
void *child_new(struct context *context, size_t size);
void child_free(struct context *context, void *child);
/** Sets errno and returns NULL. */
void *refuse(int error);

#endif

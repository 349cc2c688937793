/* A TCP proxy on loopback that plays a bad network between an initiator and a target. */
#ifndef HARNESS_PROXY_H
#define HARNESS_PROXY_H

#include "check.h"

#include <sys/types.h>

struct proxy;

/** How the network behaves. All zero is a healthy one. */
struct proxy_faults {
    bool down;                 /**< Reset every connection, old or new. */
    bool hold_requests;        /**< Deliver nothing to the target, for now. */
    bool hold_replies;         /**< Deliver nothing to the initiator, for now. */
    uint64_t delay_ns;         /**< Each way. */
    uint64_t bytes_per_second; /**< Of each connection, each way. */
    uint64_t cut_one_in;       /**< Reset a connection part way through one in so many segments. */
};

/** Lasts until the test ends. Unless 0, @p namespace_of is a process whose network has @p target.
 */
struct proxy *proxy_open(const char *target, pid_t namespace_of);
const char *proxy_address(const struct proxy *proxy);

void proxy_set(struct proxy *proxy, struct proxy_faults faults);
#define PROXY_SET(proxy, ...) proxy_set(proxy, (struct proxy_faults){__VA_ARGS__})
void proxy_heal(struct proxy *proxy);

/** Reset every connection that is open now. */
void proxy_cut(struct proxy *proxy);

/** A choice among the connections that are open now. */
enum proxy_links {
    EVERY_LINK,
    SESSION_LINK, /**< The oldest. */
    STREAM_LINKS, /**< All but the oldest. */
    LOADED_LINKS, /**< Those with bytes on their way to the target. */
};

/** Deliver nothing on these connections until proxy_release(). */
void proxy_silence(struct proxy *proxy, enum proxy_links which);
/** The same, and reset their initiator's side. To the target they are still open. */
void proxy_strand(struct proxy *proxy, enum proxy_links which);
/** Deliver what those two held back. Returns when the target is done with stranded connections. */
void proxy_release(struct proxy *proxy);

struct proxy_totals {
    uint64_t accepted;
    uint64_t cuts;
    uint64_t held_bytes;
    uint64_t stranded;
    uint64_t busy; /**< Open connections that have carried a mebibyte. */
};

struct proxy_totals proxy_totals(struct proxy *proxy);

#endif

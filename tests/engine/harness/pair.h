/* The usual cast: an engine in the test, a peer process, and memory of one length on each side. */
#ifndef HARNESS_PAIR_H
#define HARNESS_PAIR_H

#include "engines.h"
#include "proxy.h"
#include "remote.h"

struct pair_options {
    uint64_t length;      /**< 1 MiB unless given. */
    const char *settings; /**< Of the test's engine. */
    struct process_options process;
    bool shared;  /**< Memory comes from ferry_alloc(). */
    bool offered; /**< The local memory is registered too. */
    bool proxied;
};

struct pair {
    struct ferry_engine *engine;
    struct ferry_channel *channel;
    const char *address; /**< Of the test's engine. */
    struct process *process;
    struct proxy *proxy;
    struct ferry_peer *peer;
    uint8_t *local;  /**< Holds MINE. */
    uint64_t remote; /**< Holds THEIRS, and is registered. */
    uint64_t length;
};

struct pair pair_open(struct pair_options options);
#define PAIR(...) pair_open((struct pair_options){__VA_ARGS__})

/** An entry between the same offset on both sides. */
struct ferry_entry pair_entry(const struct pair *pair, uint32_t op, uint64_t offset,
                              uint64_t length);
struct ferry_entry pair_whole(const struct pair *pair, uint32_t op);
/** The whole memory as an entry for the peer process to submit to the test's engine. */
struct ferry_entry pair_reversed(const struct pair *pair, uint32_t op);
/** submit_endless() over the whole memory; returns once bytes are moving. */
struct ferry_batch *pair_start_endless(const struct pair *pair, uint32_t op);
/** Put MINE and THEIRS back. */
void pair_refill(const struct pair *pair);

/** Both sides still hold MINE and THEIRS. */
void expect_untouched(const struct pair *pair);
/** After pair_refill(), @p entry was carried out and no other byte changed on either side. */
void expect_only_moved(const struct pair *pair, struct ferry_entry entry);
/** A write and a read through @p peer are exact. They use memory of their own. */
void expect_working(struct ferry_peer *peer, struct process *process);

#endif

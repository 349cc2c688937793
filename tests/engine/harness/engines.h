/* Shorthand for the public API. What it opens lasts until the test ends. */
#ifndef HARNESS_ENGINES_H
#define HARNESS_ENGINES_H

#include "check.h"

#define BATCH_OPTIONS(...)                                                                         \
    (&(struct ferry_batch_options)FERRY_OPTIONS(ferry_batch_options, __VA_ARGS__))
#define REGION_OPTIONS(...)                                                                        \
    (&(struct ferry_region_options)FERRY_OPTIONS(ferry_region_options, __VA_ARGS__))
/** For BATCH_OPTIONS(): a string literal as the notification. */
#define NOTIFY(text) .notification = (text), .notification_length = sizeof(text) - 1

#define for_each_op(op) for (uint32_t op = FERRY_READ; (op) <= FERRY_WRITE; (op)++)

/** The transport under test: the first in FERRY_TRANSPORTS. */
const char *transport(void);

/** @p settings are separated by spaces; both strings may be NULL. The caller closes the engine. */
int engine_try_open(const char *address, const char *settings, struct ferry_engine **out);
struct ferry_engine *engine_open(const char *address, const char *settings);
/** Close, ahead of the test's end, what engine_open() gave. */
void engine_close(struct ferry_engine *engine);
struct ferry_channel *channel_open(struct ferry_engine *engine, const char *name);
struct ferry_peer *peer_open(struct ferry_channel *channel, const char *address);

/** The sum of the counters called @p name. There must be one. */
uint64_t counter(struct ferry_engine *engine, const char *name);
size_t session_count(struct ferry_channel *channel);
size_t peer_region_count(struct ferry_peer *peer);

struct ferry_batch *submit(struct ferry_peer *peer, const struct ferry_entry *entries, size_t count,
                           const struct ferry_batch_options *options);
/**
 * Submit so many copies of @p entry that the batch is still moving bytes whenever the test
 * interferes. Unlike a frozen peer, that holds a batch open on one-sided transports too.
 */
struct ferry_batch *submit_endless(struct ferry_peer *peer, struct ferry_entry entry,
                                   const struct ferry_batch_options *options);
/** The final status, or FERRY_PENDING once patience has run out. */
int finish(struct ferry_batch *batch);
/** Wait until a running batch has moved more than @p bytes. */
void await_progress(struct ferry_batch *batch, uint64_t bytes);
int transfer(struct ferry_peer *peer, struct ferry_entry entry);
int notify(struct ferry_peer *peer, const char *text);
/** The next notification, which must come, is @p text. */
void expect_notification(struct ferry_channel *channel, const char *text);
void expect_no_notification(struct ferry_channel *channel);

#endif

#include "engines.h"

#include "cleanup.h"
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *transport(void)
{
    static char name[32];
    const char *list = getenv("FERRY_TRANSPORTS");
    require(list != NULL);
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(list, ","), list);
    return name;
}

int engine_try_open(const char *address, const char *settings, struct ferry_engine **out)
{
    char text[512];
    const char *list[16] = {NULL};
    snprintf(text, sizeof(text), "%s", settings != NULL ? settings : "");
    char *rest = NULL;
    for (size_t i = 0; i + 1 < COUNT(list); i++)
        list[i] = strtok_r(i == 0 ? text : NULL, " ", &rest);
    struct ferry_engine_options options =
        FERRY_OPTIONS(ferry_engine_options, .address = address, .settings = list);
    return ferry_engine_open(&options, out);
}

static void release_engine(void *engine)
{
    ferry_engine_close(engine);
}

struct ferry_engine *engine_open(const char *address, const char *settings)
{
    struct ferry_engine *engine = NULL;
    expect_ok(engine_try_open(address, settings, &engine));
    cleanup_add(CLEANUP_ENGINES, release_engine, engine);
    return engine;
}

void engine_close(struct ferry_engine *engine)
{
    cleanup_forget(engine);
    ferry_engine_close(engine);
}

struct ferry_channel *channel_open(struct ferry_engine *engine, const char *name)
{
    struct ferry_channel *channel = NULL;
    expect_ok(ferry_channel_open(engine, name, &channel));
    return channel;
}

struct ferry_peer *peer_open(struct ferry_channel *channel, const char *address)
{
    struct ferry_peer *peer = NULL;
    expect_ok(ferry_peer_open(channel, address, NULL, &peer));
    return peer;
}

uint64_t counter(struct ferry_engine *engine, const char *name)
{
    struct ferry_counter counters[256];
    size_t count = ferry_engine_counters(engine, counters, COUNT(counters));
    require(count <= COUNT(counters));
    uint64_t sum = 0;
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(counters[i].name, name) == 0) {
            sum += counters[i].value;
            found = true;
        }
    }
    if (!found)
        fail_at(HERE, "no counter is called %s", name);
    return sum;
}

size_t session_count(struct ferry_channel *channel)
{
    return ferry_channel_sessions(channel, NULL, 0);
}

size_t peer_region_count(struct ferry_peer *peer)
{
    struct ferry_peer_info *info = NULL;
    expect_ok(ferry_peer_query(peer, 0, &info));
    size_t count = info->region_count;
    ferry_peer_info_free(info);
    return count;
}

static void release_batch(void *batch)
{
    ferry_batch_free(batch);
}

struct ferry_batch *submit(struct ferry_peer *peer, const struct ferry_entry *entries, size_t count,
                           const struct ferry_batch_options *options)
{
    struct ferry_batch *batch = NULL;
    expect_ok(ferry_submit(peer, entries, count, options, &batch));
    cleanup_add(CLEANUP_ENGINES, release_batch, batch);
    return batch;
}

struct ferry_batch *submit_endless(struct ferry_peer *peer, struct ferry_entry entry,
                                   const struct ferry_batch_options *options)
{
    require(entry.length >= 256 * KIB);
    size_t count = scaled_down(64 * GIB / entry.length);
    struct ferry_entry *entries = malloc(count * sizeof(*entries));
    require(entries != NULL);
    for (size_t i = 0; i < count; i++)
        entries[i] = entry;
    memory_allow_races(entry.local, entry.length);
    struct ferry_batch *batch = submit(peer, entries, count, options);
    free(entries);
    return batch;
}

int finish(struct ferry_batch *batch)
{
    return ferry_batch_wait(batch, patience());
}

void await_progress(struct ferry_batch *batch, uint64_t bytes)
{
    wait_until(ferry_batch_progress(batch) > bytes || ferry_batch_wait(batch, 0) != FERRY_PENDING);
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
}

int transfer(struct ferry_peer *peer, struct ferry_entry entry)
{
    return ferry_transfer(peer, &entry, 1, NULL);
}

int notify(struct ferry_peer *peer, const char *text)
{
    return ferry_transfer(peer, NULL, 0,
                          BATCH_OPTIONS(.notification = text, .notification_length = strlen(text)));
}

void expect_notification(struct ferry_channel *channel, const char *text)
{
    struct ferry_notification *notification = NULL;
    expect_ok(ferry_receive(channel, patience(), &notification));
    assert_string_equal(notification->data, text);
    assert_int_equal(notification->length, strlen(text));
    ferry_notification_free(notification);
}

void expect_no_notification(struct ferry_channel *channel)
{
    struct ferry_notification *notification = NULL;
    expect_status(ferry_receive(channel, 0, &notification), FERRY_PENDING);
    assert_null(notification);
}

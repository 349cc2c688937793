/* Which paths lead to a peer, which of them work, and which a batch should take. */
#include <stdlib.h>
#include <sys/param.h>

#include "engine/session.h"

#define FIRST_PROBE (5 * MILLISECOND)
#define SLOWEST_PROBE SECOND

static int rank_of(const struct lane *lane)
{
    return lane->adapter->transport->rank;
}

void lanes_add(struct session *session, uint32_t remote_device, const struct device_offer *offer)
{
    for (size_t i = 0; i < session->engine->adapter_count; i++) {
        struct adapter *adapter = &session->engine->adapters[i];
        const struct transport *transport = adapter->transport;
        if (strcmp(transport->name, offer->transport) != 0 ||
            adapter->device->key_bytes != offer->key_bytes)
            continue;
        /* Room is kept for tcp, which comes last and is the way out of every other's failure. */
        size_t limit = MAX_LANES - (transport == &tcp_transport ? 0 : MAX_STREAMS);
        unsigned count = transport->route(adapter->device, &offer->address);
        for (; count > 0 && session->lane_count < limit; count--)
            session->lanes[session->lane_count++] = (struct lane){
                .adapter = adapter,
                .remote_device = remote_device,
                .max_operation = MIN(adapter->max_operation, offer->max_operation),
            };
    }
}

static int by_preference(const void *one, const void *other)
{
    const struct lane *a = one;
    const struct lane *b = other;
    if (a->adapter != b->adapter)
        return a->adapter < b->adapter ? -1 : 1;
    return (int)a->remote_device - (int)b->remote_device;
}

void lanes_order(struct session *session)
{
    struct lane *end = session->lanes + session->lane_count;
    qsort(session->lanes, session->lane_count, sizeof(struct lane), by_preference);
    for (struct lane *lane = session->lanes; lane < end; lane++) {
        if (lane->adapter->device->needs_registration)
            session->need_registration |= lane_bit(session, lane);
        for (const struct lane *other = session->lanes; other < end; other++)
            if (rank_of(other) == rank_of(lane))
                lane->tier |= lane_bit(session, other);
    }
}

static uint64_t best_of(const struct session *session, uint64_t lanes)
{
    return lanes == 0 ? 0 : lanes & session->lanes[__builtin_ctzll(lanes)].tier;
}

uint64_t lanes_for(const struct session *session, const struct ferry_batch *batch)
{
    return best_of(session, batch->lanes & ~session->failed);
}

uint64_t lanes_tend(struct session *session, uint64_t now)
{
    uint64_t wanted = session->failed;
    for (size_t i = 0; i < PRIORITIES; i++)
        list_each (batch, &session->moving[i], struct ferry_batch, stage_link)
            wanted |= lanes_for(session, batch);
    uint64_t due = NEVER;
    for (; wanted != 0; wanted &= wanted - 1) {
        struct lane *lane = &session->lanes[__builtin_ctzll(wanted)];
        if (lane->rail != NULL)
            continue;
        if (now < lane->retry_at) {
            due = MIN(due, lane->retry_at);
            continue;
        }
        int status = outbound_rail_open(session, lane);
        if (status != FERRY_OK)
            lane_set_closed(session, lane, status);
    }
    return due;
}

void lane_set_ready(struct session *session, struct lane *lane)
{
    session->ready |= lane_bit(session, lane);
    session->failed &= ~lane_bit(session, lane);
}

void lane_set_closed(struct session *session, struct lane *lane, int failure)
{
    uint64_t bit = lane_bit(session, lane);
    lane->rail = NULL;
    session->ready &= ~bit;
    if (failure != FERRY_OK && !session_is_ending(session)) {
        char name[ADAPTER_TEXT];
        session_note_trouble(session,
                             fail(failure, "a %s rail failed: %s",
                                  adapter_format(lane->adapter, name), ferry_last_error()));
        bool news = !(session->failed & bit);
        log_line(news ? LOG_INFO : LOG_DEBUG, "peer %s: %s", session->peer->name,
                 session->trouble.message);
        count_up(&session->engine->counters[RAIL_FAILURES], news);
        session->failed |= bit;
        lane->retry_at = clock_now() + lane->backoff;
        lane->backoff = MIN(MAX(2 * lane->backoff, FIRST_PROBE), SLOWEST_PROBE);
    }
    task_wake(&session->task);
}

void lane_report_use(struct session *session, struct lane *lane, const struct flight *flight)
{
    const char *peer = session->peer->name;
    const char *transport = lane->adapter->transport->name;
    uint64_t preferred = best_of(session, flight->batch->lanes);
    lane->backoff = 0;
    if (!(preferred & lane_bit(session, lane))) {
        if (session->abandoned == 0) {
            count_up(&session->engine->counters[FALLBACKS], 1);
            log_line(LOG_WARN, "peer %s: falling back to %s, since %s", peer, transport,
                     session->trouble.message);
        }
        session->abandoned |= preferred;
    } else if (session->abandoned & lane_bit(session, lane) & ~session->failed) {
        session->abandoned = 0;
        log_line(LOG_WARN, "peer %s: back on %s", peer, transport);
    }
    if (flight->work.fallback != NULL && !session->slow_way_reported) {
        session->slow_way_reported = true;
        count_up(&session->engine->counters[FALLBACKS], 1);
        log_line(LOG_WARN, "peer %s: %s", peer, flight->work.fallback);
    }
}

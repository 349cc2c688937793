/* Takes back the mappings that rails have made of withdrawn memory, by closing those rails: the
 * owner may free it next. Their other work is retried. */
#include "engine/session.h"

static struct outbound_rail *importer(const struct lane *lane, enum ferry_op op)
{
    struct outbound_rail *rail = lane->rail;
    return rail != NULL && lane->adapter->transport->imports && (rail->ops & op) ? rail : NULL;
}

void imports_drop(struct session *session, struct region *region)
{
    for (const struct lane *lane = session->lanes; lane < session->lanes + session->lane_count;
         lane++) {
        struct outbound_rail *rail = importer(lane, FERRY_READ);
        if (rail == NULL || rail->dropped != NULL || !(region->devices >> lane->remote_device & 1))
            continue;
        rail->dropped = region;
        region->flights++;
        outbound_rail_stop(rail, fail(FERRY_E_CANCELLED, "the peer withdrew a region"));
    }
}

/* The target of a write has mapped its source until it has fenced the rail. */
static bool is_recalling(const struct session *session)
{
    for (size_t i = 0; i < session->lane_count; i++) {
        const struct outbound_rail *rail = importer(&session->lanes[i], FERRY_WRITE);
        if (rail != NULL && rail->stop.status != FERRY_OK)
            return true;
    }
    return session->fences_done < session->import_fence;
}

void imports_recall(struct ferry_channel *channel, const struct region *region)
{
    list_each (peer, &channel->peers, struct ferry_peer, link) {
        pthread_mutex_lock(&peer->lock);
        for (size_t i = 0; peer->current != NULL && i < peer->current->lane_count; i++) {
            const struct lane *lane = &peer->current->lanes[i];
            if (importer(lane, FERRY_WRITE) != NULL &&
                (region->devices >> lane->adapter->index & 1))
                outbound_rail_stop(lane->rail, fail(FERRY_E_CANCELLED, "a region was withdrawn"));
        }
        pthread_mutex_unlock(&peer->lock);
    }
}

void imports_await(struct ferry_channel *channel, uint64_t deadline)
{
    for (;;) {
        bool waiting = false;
        list_each (peer, &channel->peers, struct ferry_peer, link) {
            pthread_mutex_lock(&peer->lock);
            waiting |= peer->current != NULL && is_recalling(peer->current);
            pthread_mutex_unlock(&peer->lock);
        }
        if (!waiting || clock_now() >= deadline)
            return;
        /* Fences arrive under the peers' locks, and so signal nothing here. */
        condition_wait(&channel->engine->changed, &channel->engine->lock,
                       clock_now() + 200 * MICROSECOND);
    }
}

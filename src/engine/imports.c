/* Takes back the mappings that rails have made of withdrawn memory, by closing those rails: the
 * owner may free it next. Their other work is retried. */
#include <sys/param.h>

#include "engine/session.h"

static bool covers(const struct carried *carried, uint64_t address)
{
    for (size_t i = 0; i < carried->count; i++)
        if (address >= carried->extents[i].start && address < carried->extents[i].end)
            return true;
    return false;
}

static uint64_t distance(const struct extent *one, const struct extent *other)
{
    return MAX(one->start, other->start) - MIN(one->start, other->start);
}

static void cover(struct carried *carried, struct extent extent)
{
    if (carried->count < COUNT_OF(carried->extents)) {
        carried->extents[carried->count++] = extent;
        return;
    }
    struct extent *nearest = carried->extents;
    for (size_t i = 1; i < carried->count; i++)
        if (distance(&carried->extents[i], &extent) < distance(nearest, &extent))
            nearest = &carried->extents[i];
    *nearest = (struct extent){MIN(nearest->start, extent.start), MAX(nearest->end, extent.end)};
}

static bool has_carried(const struct carried *carried, const struct region *region)
{
    for (size_t i = 0; i < carried->count; i++)
        if (region_overlaps(region, carried->extents[i].start,
                            carried->extents[i].end - carried->extents[i].start))
            return true;
    return false;
}

void imports_note(struct outbound_rail *rail, const struct work *work)
{
    if (!rail->lane->adapter->transport->imports)
        return;
    bool is_read = work->op == FERRY_READ;
    struct carried *carried = is_read ? &rail->read_sources : &rail->write_sources;
    const struct region_table *regions =
        is_read ? &rail->session->regions : &rail->session->peer->channel->regions;
    for (const struct slice *slice = work->slices; slice < work->slices + work->count; slice++) {
        uint64_t source = is_read ? slice->remote : (uintptr_t)slice->local;
        const struct region *region =
            covers(carried, source) ? NULL : region_table_find(regions, source);
        if (region != NULL)
            cover(carried, (struct extent){region->base, region->base + region->length});
    }
}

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
        if (rail == NULL || rail->dropped != NULL ||
            !(region->devices >> lane->remote_device & 1) ||
            !has_carried(&rail->read_sources, region))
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
                (region->devices >> lane->adapter->index & 1) &&
                has_carried(&lane->rail->write_sources, region))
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

/* Divides a batch into parts by where its memory is, so that each part takes the NICs nearest to
 * it. Nearly every batch is one part. */
#include <stdlib.h>

#include "engine/session.h"

/* Past this many, entries join the last part, which then has the NICs near any of them. */
enum { MOST_PARTS = INT8_MAX };

struct ends {
    struct holders local, remote;
};

struct division {
    struct ends ends[MOST_PARTS];
    size_t count;
};

/* Memory that is not registered says nothing, since any device can have it staged. */
static struct holders holders_of(const struct region *region)
{
    return region == NULL ? (struct holders){UINT64_MAX, 0}
                          : (struct holders){region->devices, ~region->far};
}

static struct holders join(struct holders one, struct holders other)
{
    return (struct holders){one.all & other.all, one.near | other.near};
}

static int8_t part_for(struct division *division, struct ends ends)
{
    size_t index = 0;
    while (index < division->count && memcmp(&division->ends[index], &ends, sizeof(ends)) != 0)
        index++;
    if (index == MOST_PARTS) {
        const struct ends *last = &division->ends[--index];
        ends = (struct ends){join(last->local, ends.local), join(last->remote, ends.remote)};
    }
    division->count += index == division->count;
    division->ends[index] = ends;
    return (int8_t)index;
}

static void divide(struct ferry_batch *batch, struct division *division)
{
    struct ferry_channel *channel = batch->peer->channel;
    const struct region *local = NULL;
    const struct region *remote = NULL;
    int8_t part = 0;
    pthread_rwlock_rdlock(&channel->regions_lock);
    for (size_t i = 0; i < batch->count; i++) {
        const struct ferry_entry *entry = &batch->entries[i];
        if (entry->length == 0 || batch->results[i] != FERRY_OK)
            continue;
        if (local == NULL || remote == NULL || !region_holds(local, (uintptr_t)entry->local, 1) ||
            !region_holds(remote, entry->remote, 1)) {
            local = region_table_find(&channel->regions, (uintptr_t)entry->local);
            remote = region_table_find(&batch->session->regions, entry->remote);
            part = part_for(division, (struct ends){holders_of(local), holders_of(remote)});
        }
        batch->results[i] = part;
    }
    pthread_rwlock_unlock(&channel->regions_lock);
}

static void clear_marks(struct ferry_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->results[i] > 0)
            batch->results[i] = FERRY_OK;
}

void batch_forget_parts(struct ferry_batch *batch)
{
    if (batch->part_count > 1) {
        clear_marks(batch);
        free(batch->parts);
    }
}

int batch_divide(struct ferry_batch *batch, uint64_t remote_devices)
{
    struct division division;
    division.count = 0;
    if (batch->session->has_nics)
        divide(batch, &division);
    if (division.count == 0)
        part_for(&division, (struct ends){holders_of(NULL), {remote_devices, 0}});
    if (division.count > 1) {
        struct part *parts = calloc(division.count, sizeof(*parts));
        if (parts == NULL) {
            clear_marks(batch);
            return fail_no_memory();
        }
        batch->parts = parts;
        batch->part_count = division.count;
    }
    bool reachable = true;
    for (size_t i = 0; i < division.count; i++) {
        struct part *part = &batch->parts[i];
        part->fresh = (struct span){.to.entry = batch->count, .part = (int8_t)i};
        lanes_route(batch->session, &division.ends[i].local, &division.ends[i].remote, batch->route,
                    &part->routing);
        reachable &= part->routing.allowed != 0;
    }
    if (reachable)
        return FERRY_OK;
    if (batch->route != NULL)
        return fail(FERRY_E_NO_TRANSPORT, "no route named \"%s\" reaches the batch's memory",
                    batch->route);
    return fail(FERRY_E_NO_TRANSPORT, "no pair of devices holds the batch's memory; check "
                                      "FERRY_TOPOLOGY, or allow tcp");
}

lane_set batch_lanes(struct ferry_batch *batch)
{
    lane_set lanes = 0;
    for (struct part *part = batch->parts; part < batch->parts + batch->part_count; part++)
        if (!span_empty(&part->fresh) || !list_empty(&batch->retries))
            lanes |= lanes_for(batch->session, &part->routing);
    return lanes;
}

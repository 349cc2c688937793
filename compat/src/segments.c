/* Mooncake's segments: peers by name and by number. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dropin.h"

/* A child may have inherited the lock while another thread held it. */
static int lock(struct dropin *dropin)
{
    if (dropin->process != getpid())
        return refuse(FERRY_E_FORKED,
                      "this engine belongs to process %d; a forked child must initialize its own",
                      dropin->process);
    pthread_mutex_lock(&dropin->lock);
    return FERRY_OK;
}

static bool find(const struct dropin *dropin, const char *name, int32_t *id)
{
    for (size_t i = 0; i < dropin->segment_count; i++) {
        if (strcmp(dropin->segments[i].name, name) == 0) {
            *id = (int32_t)i;
            return true;
        }
    }
    return false;
}

/* Takes @p peer, even on failure. */
static int add(struct dropin *dropin, const char *name, struct ferry_peer *peer, int32_t *id)
{
    if (find(dropin, name, id)) { /* Another thread was quicker. */
        ferry_peer_close(peer);
        return FERRY_OK;
    }
    struct segment *grown =
        reallocarray(dropin->segments, dropin->segment_count + 1, sizeof(*grown));
    if (grown != NULL)
        dropin->segments = grown;
    char *copy = grown != NULL ? strdup(name) : NULL;
    if (copy == NULL) {
        ferry_peer_close(peer);
        return refuse(FERRY_E_NO_MEMORY, "no memory for the segment %s", name);
    }
    *id = (int32_t)dropin->segment_count++;
    grown[*id] = (struct segment){copy, peer};
    return FERRY_OK;
}

int segments_start(struct dropin *dropin, const char *name)
{
    /* The advertised address may not lead back here from inside. */
    char route[ENDPOINT_TEXT + 8];
    (void)snprintf(route, sizeof(route), "ferry://%s", ferry_engine_address(dropin->engine));
    struct ferry_peer *peer = NULL;
    int32_t id = 0;
    int status =
        checked("open the local segment", ferry_peer_open(dropin->channel, route, NULL, &peer));
    return status == FERRY_OK ? add(dropin, name, peer, &id) : status;
}

void segments_release(struct dropin *dropin)
{
    for (size_t i = 0; i < dropin->segment_count; i++) {
        ferry_peer_close(dropin->segments[i].peer);
        free(dropin->segments[i].name);
    }
    free(dropin->segments);
}

int segment_probe(struct ferry_peer *peer)
{
    struct ferry_peer_info *info = NULL;
    int status = checked("reach a segment", ferry_peer_query(peer, 0, &info));
    ferry_peer_info_free(info);
    /* To Mooncake, a name that the registry lacks is a failure of the metadata. */
    return status == FERRY_E_NOT_FOUND ? FERRY_E_REGISTRY : status;
}

int segment_open(struct dropin *dropin, const char *name, int32_t *id)
{
    int status = lock(dropin);
    if (status != FERRY_OK)
        return status;
    bool known = find(dropin, name, id);
    pthread_mutex_unlock(&dropin->lock);
    if (known)
        return FERRY_OK;

    struct ferry_peer *peer = NULL;
    status = checked("open a segment", ferry_peer_open(dropin->channel, name, NULL, &peer));
    if (status == FERRY_OK)
        status = segment_probe(peer);
    if (status != FERRY_OK) {
        ferry_peer_close(peer);
        return status;
    }
    pthread_mutex_lock(&dropin->lock);
    status = add(dropin, name, peer, id);
    pthread_mutex_unlock(&dropin->lock);
    return status;
}

int segment_peer(struct dropin *dropin, int64_t id, struct ferry_peer **out)
{
    int status = lock(dropin);
    if (status != FERRY_OK)
        return status;
    if (id >= 0 && (size_t)id < dropin->segment_count)
        *out = dropin->segments[id].peer;
    else
        status = refuse(FERRY_E_INVALID, "%" PRId64 " is not an id that openSegment() gave", id);
    pthread_mutex_unlock(&dropin->lock);
    return status;
}

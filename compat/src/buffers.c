/* Mooncake's buffers: regions that are named by their age, so that peers can tell the first. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "dropin.h"

static int register_one(struct dropin *dropin, const struct ferry_entry *buffer,
                        const char *location, bool remote_accessible)
{
    char name[FERRY_MAX_NAME + 1];
    (void)snprintf(name, sizeof(name), "buffer %020" PRIu64,
                   atomic_fetch_add(&dropin->registrations, 1));
    struct ferry_region_options options =
        FERRY_OPTIONS(ferry_region_options, .name = name, .location = location,
                      .access = remote_accessible ? FERRY_READ_WRITE : FERRY_LOCAL_ONLY);
    int status = ferry_register(dropin->channel, buffer->local, buffer->length, &options);
    /* Callers cannot say that memory is read-only, as mapped weights often are. */
    if (status == FERRY_E_FAULT && remote_accessible) {
        options.access = FERRY_READ_ONLY;
        status = ferry_register(dropin->channel, buffer->local, buffer->length, &options);
    }
    return checked("register memory", status);
}

int buffers_register(struct dropin *dropin, const struct ferry_entry *buffers, size_t count,
                     const char *location, bool remote_accessible)
{
    for (size_t i = 0; i < count; i++) {
        int status = register_one(dropin, &buffers[i], location, remote_accessible);
        if (status != FERRY_OK) {
            buffers_unregister(dropin, buffers, i);
            return status;
        }
    }
    return FERRY_OK;
}

int buffers_unregister(struct dropin *dropin, const struct ferry_entry *buffers, size_t count)
{
    int first = FERRY_OK;
    for (size_t i = 0; i < count; i++) {
        int status = ferry_unregister(dropin->channel, buffers[i].local);
        /* A stopped engine has no regions left, which is what finalizers ask for. */
        if (first == FERRY_OK && status != FERRY_E_CLOSED)
            first = checked("unregister memory", status);
    }
    return first;
}

uint64_t buffers_first_of(struct ferry_peer *peer)
{
    struct ferry_peer_info *info = NULL;
    if (checked("list a segment's buffers", ferry_peer_query(peer, 0, &info)) != FERRY_OK)
        return 0;
    const struct ferry_region_info *first = NULL;
    for (size_t i = 0; i < info->region_count; i++)
        if (first == NULL || strcmp(info->regions[i].name, first->name) < 0)
            first = &info->regions[i];
    uint64_t address = first == NULL ? 0 : first->address;
    ferry_peer_info_free(info);
    return address;
}

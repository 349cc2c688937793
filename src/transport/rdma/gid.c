#include "transport/rdma/gid.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/settings.h"

bool gid_is_zero(const union ibv_gid *gid)
{
    static const union ibv_gid zero;
    return memcmp(gid->raw, zero.raw, sizeof(zero.raw)) == 0;
}

static bool is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static enum gid_family family_of(const struct ibv_gid_entry *entry)
{
    const uint8_t *raw = entry->gid.raw;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return entry->gid_type == IBV_GID_TYPE_IB ? GID_INFINIBAND : GID_ROCE_V1;
    if (is_ipv4(&entry->gid))
        return GID_IPV4;
    return raw[0] == 0xfe && (raw[1] & 0xc0) == 0x80 ? GID_LINK_LOCAL : GID_IPV6;
}

/* Within a family the lowest index wins, unless it is an address that nobody configured. */
static bool is_self_assigned(const union ibv_gid *gid)
{
    return is_ipv4(gid) && gid->raw[12] == 169 && gid->raw[13] == 254;
}

bool gids_choose(struct ibv_context *context, uint8_t port, int table_length, uint64_t wanted,
                 struct gids *out)
{
    bool found = false;
    memset(out, 0, sizeof(*out));
    /* An address vector has eight bits for the index. The table has gaps. */
    for (uint32_t index = 0; index < (uint32_t)MIN(table_length, UINT8_MAX + 1); index++) {
        struct ibv_gid_entry entry;
        if ((wanted != AUTOMATIC_GID && wanted != index) ||
            ibv_query_gid_ex(context, port, index, &entry, 0) != 0 || gid_is_zero(&entry.gid))
            continue;
        /* Without an interface it belongs to another network namespace. */
        if (entry.gid_type != IBV_GID_TYPE_IB && entry.ndev_ifindex == 0)
            continue;
        enum gid_family family = family_of(&entry);
        if (gid_is_zero(&out->address[family]) ||
            (is_self_assigned(&out->address[family]) && !is_self_assigned(&entry.gid))) {
            out->address[family] = entry.gid;
            out->index[family] = (uint8_t)index;
            found = true;
        }
    }
    if (is_self_assigned(&out->address[GID_IPV4]) && !gid_is_zero(&out->address[GID_IPV6]))
        memset(&out->address[GID_IPV4], 0, sizeof(union ibv_gid));
    return found;
}

static enum gid_family first_family(const struct gids *gids)
{
    enum gid_family family = GID_IPV4;
    while (family < GID_INFINIBAND && gid_is_zero(&gids->address[family]))
        family++;
    return family;
}

const char *gids_kind(const struct gids *gids)
{
    enum gid_family family = first_family(gids);
    if (family == GID_INFINIBAND)
        return "InfiniBand";
    return family == GID_ROCE_V1 ? "RoCE v1" : "RoCE v2";
}

void gids_format(const struct gids *gids, char *text, size_t capacity)
{
    enum gid_family family = first_family(gids);
    const union ibv_gid *gid = &gids->address[family];
    char address[INET6_ADDRSTRLEN] = "";
    if (is_ipv4(gid))
        inet_ntop(AF_INET, gid->raw + 12, address, sizeof(address));
    else
        inet_ntop(AF_INET6, gid->raw, address, sizeof(address));
    (void)snprintf(text, capacity, "GID %u (%s)", gids->index[family], address);
}

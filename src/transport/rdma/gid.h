/* Chooses a port's addresses from its GID table. */
#ifndef FERRY_RDMA_GID_H
#define FERRY_RDMA_GID_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Two ends talk in the first family that both have. */
enum gid_family { GID_IPV4, GID_IPV6, GID_LINK_LOCAL, GID_ROCE_V1, GID_INFINIBAND, GID_FAMILIES };

/* The best entry of each family; all zero where there is none. */
struct gids {
    union ibv_gid address[GID_FAMILIES];
    uint8_t index[GID_FAMILIES];
};

bool gid_is_zero(const union ibv_gid *gid);

/* Looks only at entry @p wanted unless that is AUTOMATIC_GID. False if it finds nothing. */
bool gids_choose(struct ibv_context *context, uint8_t port, int table_length, uint64_t wanted,
                 struct gids *out);

/* The first of them, as "RoCE v2" and "GID 1 (192.0.2.10)". */
const char *gids_kind(const struct gids *gids);
void gids_format(const struct gids *gids, char *text, size_t capacity);

#endif

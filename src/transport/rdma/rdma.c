#include "transport/rdma/rdma.h"

/* Whether two ports really reach each other is learnt by trying. */
static unsigned rdma_route(struct device *device, const struct blob *remote_address)
{
    return remote_address->length > 0 && remote_address->bytes[0] == nic_of(device)->link_layer;
}

const struct transport ferry_transport = {
    .abi = TRANSPORT_ABI,
    .name = "rdma",
    .rank = 20,
    .socket = RAIL_NO_SOCKET,
    .open = nics_open,
    .close = nic_close,
    .take_events = nic_take_events,
    .register_chunk = nic_register,
    .deregister_chunk = nic_deregister,
    .route = rdma_route,
    .open_rail = queue_pair_open,
    .connect = queue_pair_connect,
    .post = rdma_post,
    .progress = rdma_progress,
    .close_rail = queue_pair_close,
};

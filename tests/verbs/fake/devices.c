/* Lists, opens and queries devices. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "model.h"

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

/* Newest first, since the real order is not by name either. */
struct ibv_device **ibv_get_device_list(int *num_devices)
{
    LOCK_MODEL();
    struct ibv_device **list = allocate((model.device_count + 1) * sizeof(struct ibv_device *));
    for (size_t i = 0; i < model.device_count; i++)
        list[i] = &model.devices[model.device_count - 1 - i].verbs;
    if (num_devices != NULL)
        *num_devices = (int)model.device_count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    LOCK_MODEL();
    if ((errno = ((struct device *)device)->limits.open_error) != 0)
        return NULL;
    int events = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    if (events < 0)
        return NULL;
    struct context *self = allocate(sizeof(*self));
    self->verbs = (struct ibv_context){
        .device = device,
        .ops = {.post_send = requests_post,
                .poll_cq = completions_poll,
                .req_notify_cq = completions_arm},
        .cmd_fd = -1,
        .async_fd = events,
        .num_comp_vectors = 4,
    };
    TAILQ_INIT(&self->events);
    LIST_INSERT_HEAD(&model.contexts, self, link);
    return &self->verbs;
}

int ibv_close_device(struct ibv_context *context)
{
    LOCK_MODEL();
    struct context *self = (struct context *)context;
    if (self->children > 0) {
        violate(EBUSY, "%s was closed with %u objects", context->device->name, self->children);
        return -1;
    }
    events_discard(context, NULL);
    LIST_REMOVE(self, link);
    close(context->async_fd);
    free(self);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    const struct fake_device *limits = &device_of(context)->limits;
    *device_attr = (struct ibv_device_attr){
        .max_mr_size = limits->max_mr_size,
        .max_mr = MOST_REGIONS,
        .max_qp_wr = limits->max_qp_wr,
        .max_cqe = limits->max_cqe,
        .max_sge = limits->max_sge,
        .max_sge_rd = limits->max_sge_rd,
        .max_qp_rd_atom = limits->max_rd_atom,
        .max_qp_init_rd_atom = limits->max_rd_atom,
        .phys_port_cnt = limits->port_count,
    };
    return 0;
}

static const struct port *find_port(const struct ibv_context *context, uint32_t number)
{
    const struct device *device = device_of(context);
    return number >= 1 && number <= device->limits.port_count ? &device->ports[number - 1] : NULL;
}

/* The header's macro of this name passes a whole, zeroed ibv_port_attr. */
int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    LOCK_MODEL();
    const struct port *port = find_port(context, port_num);
    if (port == NULL)
        return EINVAL;
    *(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
        .state = port->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port->mtu,
        .gid_tbl_len = FAKE_GIDS,
        .max_msg_sz = port->device->limits.max_msg_sz,
        .lid = port->infiniband ? port->lid : 0,
        .link_layer = port->infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
    };
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    static const union ibv_gid gap;
    LOCK_MODEL();
    const struct port *port = find_port(context, port_num);
    if (port == NULL || gid_index >= FAKE_GIDS || flags != 0 || entry_size < sizeof(*entry))
        return EINVAL;
    if (memcmp(port->gids[gid_index].gid.raw, gap.raw, sizeof(gap.raw)) == 0)
        return ENODATA;
    *entry = port->gids[gid_index];
    entry->port_num = port_num;
    return 0;
}

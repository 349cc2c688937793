/* Finds the ports that can be used, says why the others cannot, and follows their changes. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "transport/rdma/rdma.h"

struct discovery {
    const struct transport_host *host;
    struct device **devices;
    size_t count, capacity;
};

static int query_port(const struct nic *nic, struct ibv_port_attr *port, struct port_state *state)
{
    uint64_t wanted = nic->host->settings->gid_index;
    memset(state, 0, sizeof(*state));
    if ((errno = ibv_query_port(nic->context, nic->port, port)) != 0)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT, "cannot query port %u: %m", nic->port);
    if (port->state != IBV_PORT_ACTIVE)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT, "port %u is down (%s); check %s", nic->port,
                        ibv_port_state_str(port->state),
                        port->link_layer == IBV_LINK_LAYER_ETHERNET
                            ? "the cable, and that its network interface is up"
                            : "the cable, and that a subnet manager runs");
    if (!gids_choose(nic->context, nic->port, port->gid_tbl_len, wanted, &state->gids)) {
        if (wanted != AUTOMATIC_GID)
            return nic_fail(nic, FERRY_E_NO_TRANSPORT,
                            "port %u has no usable GID %u; unset FERRY_GID_INDEX", nic->port,
                            (unsigned)wanted);
        return nic_fail(nic, FERRY_E_NO_TRANSPORT,
                        "port %u has no usable GID; give its network interface an address, in "
                        "this network namespace",
                        nic->port);
    }
    state->active = true;
    state->lid = port->lid;
    state->mtu = port->active_mtu;
    return FERRY_OK;
}

static void describe_device(struct nic *nic, const struct ibv_port_attr *port)
{
    struct device *device = &nic->device;
    char gid[80];
    gids_format(&nic->state.gids, gid, sizeof(gid));
    (void)snprintf(device->detail, sizeof(device->detail), "%s, port %u, %s, MTU %u",
                   gids_kind(&nic->state.gids), nic->port, gid, 128U << nic->state.mtu);
    nic->link_layer = port->link_layer;
    device->address = (struct blob){1, {port->link_layer}};
    device->event_fd = nic->context->async_fd;
    device->max_registration = nic->limits.max_mr_size;
    device->max_operation = port->max_msg_sz;
    device->key_bytes = RKEY_BYTES;
    device->needs_registration = true;
    device->work_bytes = 512 << 10;
    /* At 400 Gb/s this lasts 80 microseconds, which covers a worker's wake-up. */
    device->window_bytes = 4 << 20;
    device->window_works = 64;
    /* The queue pair's own retries end sooner on most devices, and never on some. */
    device->stall_ns = 500 * MILLISECOND;
}

static int prepare_port(struct nic *nic)
{
    struct ibv_port_attr port;
    int status = query_port(nic, &port, &nic->state);
    if (status != FERRY_OK)
        return status;
    fcntl(nic->context->async_fd, F_SETFL, O_NONBLOCK);
    nic->domain = ibv_alloc_pd(nic->context);
    if (nic->domain == NULL)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT, "cannot allocate a protection domain: %m");
    describe_device(nic, &port);
    return nic_register_scratch(nic);
}

void nic_close(struct device *device)
{
    struct nic *nic = nic_of(device);
    nic_deregister(device, nic->beacon);
    nic_deregister(device, nic->sink);
    if (nic->domain != NULL)
        ibv_dealloc_pd(nic->domain);
    if (nic->context != NULL)
        ibv_close_device(nic->context);
    pthread_mutex_destroy(&nic->lock);
    free(nic->scratch);
    free(nic);
}

static int open_context(struct nic *nic, struct ibv_device *found)
{
    if (found->transport_type != IBV_TRANSPORT_IB)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT, "%s",
                        found->transport_type == IBV_TRANSPORT_IWARP
                            ? "it runs iWARP, which Ferry does not; switch it to RoCE v2"
                            : "it has no reliable queue pairs");
    nic->context = ibv_open_device(found);
    if (nic->context == NULL)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT,
                        "cannot open it: %m; check that /dev/infiniband/%s is a character device "
                        "that this user may read and write",
                        found->dev_name);
    if ((errno = ibv_query_device(nic->context, &nic->limits)) != 0)
        return nic_fail(nic, FERRY_E_NO_TRANSPORT, "cannot query it: %m");
    return FERRY_OK;
}

/* "mlx5_0" allows all of that device's ports, and "mlx5_0:2" one. */
static bool is_allowed(const struct discovery *discovery, const char *device, unsigned port)
{
    char name[NAME_BYTES + 8];
    (void)snprintf(name, sizeof(name), "%s:%u", device, port);
    const char *allowed = discovery->host->settings->devices;
    return words_allow(allowed, device) || words_allow(allowed, name);
}

static bool is_any_port_allowed(const struct discovery *discovery, const char *device)
{
    enum { MOST_PORTS = 8 };
    for (unsigned port = 1; port <= MOST_PORTS; port++)
        if (is_allowed(discovery, device, port))
            return true;
    return false;
}

/* Each port has a context of its own, and with it its own events. Returns the device's ports. */
static unsigned try_port(struct discovery *discovery, struct ibv_device *found, uint8_t port)
{
    const struct transport_host *host = discovery->host;
    const char *name = ibv_get_device_name(found);
    struct nic *nic = calloc(1, sizeof(*nic));
    if (nic == NULL) {
        host->describe("out of memory");
        host->skip(host, name);
        return 0;
    }
    nic->host = host;
    nic->port = port;
    pthread_mutex_init(&nic->lock, NULL);
    (void)snprintf(nic->device.name, NAME_BYTES, port == 1 ? "%.59s" : "%.59s:%u", name, port);
    int status = open_context(nic, found);
    unsigned ports = nic->limits.phys_port_cnt;
    bool wanted = is_allowed(discovery, name, port);
    if (status == FERRY_OK && wanted)
        status = discovery->count < discovery->capacity
                     ? prepare_port(nic)
                     : nic_fail(nic, FERRY_E_LIMIT, "too many devices; set FERRY_DEVICES");
    if (status != FERRY_OK)
        host->skip(host, nic->device.name);
    if (status == FERRY_OK && wanted)
        discovery->devices[discovery->count++] = &nic->device;
    else
        nic_close(&nic->device);
    return ports;
}

static bool is_listed(struct ibv_device **list, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(ibv_get_device_name(list[i]), name) == 0)
            return true;
    return false;
}

/* Only to explain: a container sees every NIC of its host in sysfs. */
static void report_unlisted(const struct discovery *discovery, struct ibv_device **list, int count)
{
    const struct transport_host *host = discovery->host;
    DIR *folder = opendir("/sys/class/infiniband");
    for (const struct dirent *entry = NULL; folder != NULL && (entry = readdir(folder)) != NULL;) {
        if (entry->d_name[0] == '.' || is_listed(list, count, entry->d_name) ||
            !is_any_port_allowed(discovery, entry->d_name))
            continue;
        host->describe("the kernel has it, but libibverbs does not: its node in /dev/infiniband is "
                       "missing, or its provider library; pass the device to the container, or "
                       "install ibverbs-providers");
        host->skip(host, entry->d_name);
    }
    if (folder != NULL)
        closedir(folder);
}

/* mlx5_2 before mlx5_10, so that equal hosts pair equal NICs. */
static int by_name(const void *one, const void *other)
{
    return strverscmp(ibv_get_device_name(*(struct ibv_device *const *)one),
                      ibv_get_device_name(*(struct ibv_device *const *)other));
}

int nics_open(const struct transport_host *host, struct device **devices, size_t capacity)
{
    struct discovery discovery = {host, devices, 0, capacity};
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);
    if (list == NULL)
        count = 0;
    /* On older kernels a fork would otherwise move registered pages from under the device. */
    if (count > 0 && ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
        setenv("RDMAV_HUGEPAGES_SAFE", "1", 0);
        ibv_fork_init();
    }
    if (count > 0)
        qsort(list, (size_t)count, sizeof(struct ibv_device *), by_name);
    for (int i = 0; i < count; i++)
        if (is_any_port_allowed(&discovery, ibv_get_device_name(list[i])))
            for (unsigned port = 1, ports = 1; port <= ports; port++)
                ports = try_port(&discovery, list[i], (uint8_t)port);
    report_unlisted(&discovery, list, count);
    if (list != NULL)
        ibv_free_device_list(list);
    if (discovery.count > 0)
        return (int)discovery.count;
    if (count == 0)
        host->describe("libibverbs finds no RDMA device");
    else if (*host->settings->devices != '\0')
        host->describe("of %d RDMA devices, none that FERRY_DEVICES (\"%s\") allows can be used",
                       count, host->settings->devices);
    else
        host->describe("none of the %d RDMA devices can be used", count);
    return FERRY_E_NO_TRANSPORT;
}

struct port_state nic_state(struct nic *nic)
{
    pthread_mutex_lock(&nic->lock);
    struct port_state state = nic->state;
    pthread_mutex_unlock(&nic->lock);
    /* A change of MTU raises no event, and a query may have failed for a moment. */
    struct ibv_port_attr port;
    if (ibv_query_port(nic->context, nic->port, &port) == 0 && port.state == IBV_PORT_ACTIVE &&
        (!state.active || state.mtu != port.active_mtu))
        query_port(nic, &port, &state);
    return state;
}

/* A new family leaves the queue pairs that exist working. */
static bool loses_an_address(const struct port_state *before, const struct port_state *after)
{
    for (size_t i = 0; i < GID_FAMILIES; i++)
        if (!gid_is_zero(&before->gids.address[i]) &&
            (before->gids.index[i] != after->gids.index[i] ||
             memcmp(before->gids.address[i].raw, after->gids.address[i].raw, 16) != 0))
            return true;
    return before->lid != after->lid;
}

bool nic_take_events(struct device *device)
{
    struct nic *nic = nic_of(device);
    bool broken = false;
    bool changed = false;
    /* Each is acknowledged at once, since destroying its queue pair waits for that. Errors of a
     * queue pair also reach its initiator as failed completions. */
    for (struct ibv_async_event event; ibv_get_async_event(nic->context, &event) == 0;) {
        enum ibv_event_type type = event.event_type;
        broken |= type == IBV_EVENT_DEVICE_FATAL ||
                  (type == IBV_EVENT_PORT_ERR && event.element.port_num == nic->port);
        changed |= type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_GID_CHANGE ||
                   type == IBV_EVENT_LID_CHANGE;
        ibv_ack_async_event(&event);
    }
    if (!broken && !changed)
        return false;
    struct ibv_port_attr port;
    struct port_state now;
    query_port(nic, &port, &now);
    pthread_mutex_lock(&nic->lock);
    broken = nic->state.active && (broken || loses_an_address(&nic->state, &now));
    nic->state = now;
    pthread_mutex_unlock(&nic->lock);
    if (now.active)
        nic->host->describe("its link or its address changed");
    return broken;
}

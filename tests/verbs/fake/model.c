/* Builds the devices that a test describes, and keeps the record of violations. */
#include "model.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>

struct model model = {.lock = PTHREAD_MUTEX_INITIALIZER, .acknowledged = PTHREAD_COND_INITIALIZER};

static char first_violation[256];

static _Noreturn void give_up(const char *problem, const char *subject)
{
    fprintf(stderr, "verbs double: %s: %s\n", problem, subject);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL)
        give_up("cannot allocate", strerror(errno));
    return memory;
}

int violate(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (*first_violation == '\0')
        vsnprintf(first_violation, sizeof(first_violation), format, arguments);
    va_end(arguments);
    return errno = error;
}

struct device *device_named(const char *name)
{
    for (size_t i = 0; i < model.device_count; i++)
        if (strcmp(model.devices[i].verbs.name, name) == 0)
            return &model.devices[i];
    give_up("no such device", name);
}

static void set_gid(struct port *port, uint32_t index, struct fake_gid description)
{
    struct ibv_gid_entry *entry = &port->gids[index];
    char text[64];
    snprintf(text, sizeof(text), "%s%s",
             strchr(description.address, ':') ? "" : "::ffff:", description.address);
    if (inet_pton(AF_INET6, text, entry->gid.raw) != 1)
        give_up("not an address", description.address);
    entry->gid_index = index;
    entry->gid_type = description.roce_v1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    if (port->infiniband)
        entry->gid_type = IBV_GID_TYPE_IB;
    entry->ndev_ifindex = port->infiniband || description.foreign ? 0 : port->lid;
}

static void set_usual_gids(struct port *port)
{
    char addresses[2][32];
    snprintf(addresses[0], sizeof(addresses[0]), "fe80::%x", port->lid);
    snprintf(addresses[1], sizeof(addresses[1]), "192.0.2.%u", port->lid);
    for (uint32_t i = 0; i < (port->infiniband ? 1U : 4U); i++)
        set_gid(port, i, (struct fake_gid){.address = addresses[i / 2], .roce_v1 = i % 2 == 0});
}

static void set_port(struct device *device, size_t index, const struct fake_port *description)
{
    struct port *port = &device->ports[index];
    *port = (struct port){
        .device = device,
        .down = description->down,
        .infiniband = description->infiniband,
        .mtu = description->mtu != 0 ? description->mtu : IBV_MTU_4096,
        .lid = (uint16_t)((size_t)(device - model.devices) * FAKE_PORTS + index + 1),
    };
    bool described = false;
    for (uint32_t i = 0; i < FAKE_GIDS; i++) {
        if (description->gids[i].address != NULL) {
            set_gid(port, i, description->gids[i]);
            described = true;
        }
    }
    if (!described)
        set_usual_gids(port);
}

#define DEFAULT(field, value) ((field) = (field) != 0 ? (field) : (value))

void fake_add(const struct fake_device *description)
{
    LOCK_MODEL();
    if (model.device_count == MOST_DEVICES)
        give_up("too many devices", description->name);
    size_t index = model.device_count++;
    struct device *device = &model.devices[index];
    *device = (struct device){.limits = *description};
    DEFAULT(device->limits.port_count, 1);
    DEFAULT(device->limits.max_mr_size, UINT64_MAX);
    DEFAULT(device->limits.max_msg_sz, 1U << 30);
    DEFAULT(device->limits.max_qp_wr, 32768);
    DEFAULT(device->limits.max_cqe, 1 << 22);
    DEFAULT(device->limits.max_sge, 30);
    DEFAULT(device->limits.max_sge_rd, device->limits.max_sge);
    DEFAULT(device->limits.max_rd_atom, 16);
    DEFAULT(device->limits.max_inline, 256);
    device->verbs.node_type = description->iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
    device->verbs.transport_type = description->iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    snprintf(device->verbs.name, sizeof(device->verbs.name), "%s", description->name);
    snprintf(device->verbs.dev_name, sizeof(device->verbs.dev_name), "uverbs%zu", index);
    for (size_t i = 0; i < device->limits.port_count; i++)
        set_port(device, i, &description->ports[i]);
}

void fake_change_port(const char *device, uint8_t port, const struct fake_port *description,
                      enum ibv_event_type event)
{
    LOCK_MODEL();
    struct device *changed = device_named(device);
    set_port(changed, port - 1U, description);
    struct context *context = NULL;
    LIST_FOREACH (context, &model.contexts, link)
        if (device_of(&context->verbs) == changed)
            event_raise(&context->verbs,
                        (struct ibv_async_event){.element.port_num = port, .event_type = event});
    requests_resume();
}

struct fake_behaviour current_behaviour(void)
{
    LOCK_MODEL();
    return model.behaviour;
}

void fake_behave(const struct fake_behaviour *behaviour)
{
    LOCK_MODEL();
    model.behaviour = *behaviour;
    requests_resume();
}

struct fake_counts fake_counts(const char *device)
{
    LOCK_MODEL();
    return device_named(device)->counts;
}

const char *fake_reset(void)
{
    static char report[sizeof(first_violation)];
    LOCK_MODEL();
    /* Any other leak has already made the closing of its context fail. */
    if (!LIST_EMPTY(&model.contexts))
        violate(0, "%s was left open", LIST_FIRST(&model.contexts)->verbs.device->name);
    LIST_INIT(&model.contexts);
    LIST_INIT(&model.completion_queues);
    LIST_INIT(&model.queue_pairs);
    model.device_count = 0;
    model.behaviour = (struct fake_behaviour){0};
    model.gpus = NULL;
    memcpy(report, first_violation, sizeof(report));
    *first_violation = '\0';
    return *report != '\0' ? report : NULL;
}

/* Devices and contexts. */
#include "urma.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Not the first, so that a caller has to use the index that it is told. */
enum { EID_INDEX = 1 };

static struct urma_device devices[FAKE_MAX_NICS] = {{"udma0"}, {"udma1"}, {"udma2"}, {"udma3"},
                                                    {"udma4"}, {"udma5"}, {"udma6"}, {"udma7"}};
static atomic_bool initialised;

static int nic_of(const struct urma_device *device)
{
    return (int)(device - devices);
}

struct urma_eid eid_of(int nic)
{
    struct address address = host_address(0);
    return (struct urma_eid){{address.table, (uint64_t)nic << 32 | (uint32_t)address.pid}};
}

struct address address_of(struct urma_jetty_id id)
{
    return (struct address){id.eid.words[0], (int32_t)id.eid.words[1], id.id};
}

void *child_new(struct context *context, size_t size)
{
    atomic_fetch_add_explicit(&context->children, 1, memory_order_relaxed);
    return object_new(context->nic, size);
}

void child_free(struct context *context, void *child)
{
    object_free(context->nic, child);
    atomic_fetch_sub_explicit(&context->children, 1, memory_order_relaxed);
}

void *refuse(int error)
{
    errno = error;
    return NULL;
}

int urma_init(void *attr)
{
    return atomic_exchange(&initialised, true) ? EEXIST : 0;
}

struct urma_device **urma_get_device_list(int *count)
{
    misuse_if(!initialised, "liburma is used before urma_init");
    *count = host_limits().count;
    if (*count == 0)
        return refuse(ENODEV);
    struct urma_device **list = object_new(0, sizeof(struct urma_device *[FAKE_MAX_NICS]));
    for (int nic = 0; nic < *count; nic++)
        list[nic] = &devices[nic];
    return list;
}

void urma_free_device_list(struct urma_device **list)
{
    object_free(0, list);
}

int urma_query_device(struct urma_device *device, struct urma_device_attr *attr)
{
    const struct limits limits = host_limits();
    *attr = (struct urma_device_attr){
        .max_jetty = 65536,
        .max_jfc_depth = 4 * limits.depth,
        .max_jfs_depth = limits.depth,
        .max_jfr_depth = limits.depth,
        .max_jfs_sge = 1,
        .max_jfs_rsge = 1,
        .max_jfr_sge = 1,
        /* Of a send. */
        .max_msg_size = 65536,
        .max_read_size = limits.max_operation,
        .max_write_size = limits.max_operation,
        .trans_mode = URMA_TM_RC,
    };
    return 0;
}

struct urma_eid_info *urma_get_eid_list(struct urma_device *device, uint32_t *count)
{
    struct urma_eid_info *list = object_new(0, sizeof(*list));
    *list = (struct urma_eid_info){eid_of(nic_of(device)), EID_INDEX};
    *count = 1;
    return list;
}

void urma_free_eid_list(struct urma_eid_info *list)
{
    object_free(0, list);
}

struct context *urma_create_context(struct urma_device *device, uint32_t eid_index)
{
    if (eid_index != EID_INDEX)
        return refuse(EINVAL);
    if (nic_of(device) == host_limits().broken)
        return refuse(EACCES);
    int events = eventfd(0, EFD_CLOEXEC);
    if (events < 0)
        return NULL;
    struct context *context = object_new(nic_of(device), sizeof(*context));
    *context = (struct context){.visible = {.device = device, .dev_fd = -1, .async_fd = events},
                                .nic = nic_of(device),
                                .limits = host_limits(),
                                .scope = host_serial()};
    return context;
}

int urma_delete_context(struct context *context)
{
    misuse_if(context->children > 0, "a context is deleted before %u of its objects or imports",
              context->children);
    close(context->visible.async_fd);
    object_free(context->nic, context);
    return 0;
}

int urma_get_async_event(struct context *context, void *event)
{
    misuse("an event is asked for while none is pending");
}

void urma_ack_async_event(void *event)
{
    misuse("an event is acknowledged that was never given");
}

int urma_set_tp_attr(void)
{
    misuse("urma_set_tp_attr is not simulated");
}

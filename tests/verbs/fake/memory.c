/* Protection domains, memory regions and their keys. */
#include <inttypes.h>

#include "model.h"

#define REMOTE_ACCESS ((unsigned)(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE))

struct region {
    struct ibv_mr verbs;
    unsigned access;
};

/* A key is a serial number and a bit for "remote", so that a stale or swapped one never fits. */
static struct region *regions[MOST_REGIONS];
static uint32_t latest_serial;

static struct region **slot_of(uint32_t key)
{
    return &regions[key / 2 % MOST_REGIONS];
}

bool key_grants(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t length,
                unsigned access)
{
    const struct region *region = *slot_of(key);
    if (region == NULL || region->verbs.pd != domain || (access & ~region->access) != 0 ||
        key != (access & REMOTE_ACCESS ? region->verbs.rkey : region->verbs.lkey))
        return false;
    uint64_t offset = address - (uintptr_t)region->verbs.addr;
    return offset <= region->verbs.length && length <= region->verbs.length - offset;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    LOCK_MODEL();
    struct domain *self = allocate(sizeof(*self));
    self->verbs.context = context;
    ((struct context *)context)->children++;
    return &self->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    LOCK_MODEL();
    struct domain *self = (struct domain *)pd;
    if (self->children > 0)
        return violate(EBUSY, "a protection domain of %s was freed with %u regions or queue pairs",
                       pd->context->device->name, self->children);
    ((struct context *)pd->context)->children--;
    free(self);
    return 0;
}

static int check_region(const struct device *device, size_t length, unsigned access)
{
    if (length == 0 || length > device->limits.max_mr_size)
        return violate(EINVAL, "%s cannot register %zu bytes", device->verbs.name, length);
    if ((access & IBV_ACCESS_REMOTE_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE))
        return violate(EINVAL, "remote write access needs local write access");
    for (size_t tried = 0; tried < MOST_REGIONS; tried++)
        if (*slot_of(++latest_serial * 2) == NULL)
            return 0;
    return ENOMEM;
}

static int check_plain(struct device *device, uint64_t address, uint64_t iova)
{
    if (iova != address)
        return EOPNOTSUPP;
    if (is_on_gpu(address) && !device->limits.peer_memory)
        return EFAULT;
    device->counts.peer_memory_regions += is_on_gpu(address);
    return 0;
}

static int check_dmabuf(struct device *device, int fd, uint64_t offset, size_t length,
                        uint64_t iova)
{
    if (!device->limits.dmabuf || model.gpus == NULL)
        return EOPNOTSUPP;
    if (model.gpus->dmabuf_address(fd, offset, length) != iova)
        return violate(EINVAL, "%zu bytes at offset %" PRIu64 " of a dma-buf are not at %#" PRIx64,
                       length, offset, iova);
    device->counts.dmabuf_regions++;
    return 0;
}

/* @p start is an address, or with a dma-buf an offset in it. */
static struct ibv_mr *region_new(struct ibv_pd *pd, int dmabuf, uint64_t start, size_t length,
                                 uint64_t iova, unsigned access)
{
    struct fake_behaviour behaviour = current_behaviour();
    struct fake_registration registration = {pd->context->device->name, length, access};
    if (behaviour.before_registration != NULL &&
        (errno = behaviour.before_registration(&registration)) != 0)
        return NULL;
    LOCK_MODEL();
    struct device *device = device_of(pd->context);
    void *addr = (void *)(uintptr_t)iova;
    errno = check_region(device, length, access);
    if (errno == 0)
        errno = dmabuf < 0 ? check_plain(device, start, iova)
                           : check_dmabuf(device, dmabuf, start, length, iova);
    if (errno != 0)
        return NULL;
    struct region *self = allocate(sizeof(*self));
    uint32_t key = latest_serial * 2;
    *self = (struct region){{pd->context, pd, addr, length, latest_serial, key, key + 1}, access};
    *slot_of(key) = self;
    ((struct domain *)pd)->children++;
    device->counts.regions++;
    device->counts.registered_bytes += length;
    return &self->verbs;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    return region_new(pd, -1, (uintptr_t)addr, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    errno = EBADF;
    return fd < 0 ? NULL : region_new(pd, fd, offset, length, iova, (unsigned)access);
}

void fake_attach_gpus(const struct fake_gpus *gpus)
{
    LOCK_MODEL();
    model.gpus = gpus;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    LOCK_MODEL();
    struct queue_pair *queue_pair = NULL;
    LIST_FOREACH (queue_pair, &model.queue_pairs, link)
        if (queue_pair->verbs.pd == mr->pd)
            writes_land(queue_pair);
    *slot_of(mr->lkey) = NULL;
    ((struct domain *)mr->pd)->children--;
    device_of(mr->context)->counts.regions--;
    device_of(mr->context)->counts.registered_bytes -= mr->length;
    free(mr);
    return 0;
}

/* Finds the devices that can be used, says why the others cannot, and follows their events. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "transport/ub/ub.h"

enum { ANY_EID = -1, NOT_ALLOWED = -2 };

/* "udma2" allows the device under its first EID, and "udma2:3" under the one of index 3. */
static long wanted_eid(const char *allowed, const char *name)
{
    if (words_allow(allowed, name))
        return ANY_EID;
    size_t stem = strlen(name);
    const char *word = NULL;
    for (size_t length = 0; (length = words_next(&allowed, &word)) > 0;)
        if (length > stem + 1 && strncasecmp(word, name, stem) == 0 && word[stem] == ':' &&
            strspn(word + stem + 1, "0123456789") == length - stem - 1)
            return strtol(word + stem + 1, NULL, 10);
    return NOT_ALLOWED;
}

static int choose_eid(struct ub_nic *nic, struct ub_device *found, long wanted)
{
    static const struct ub_eid unset;
    struct blob *address = &nic->device.address;
    uint32_t count = 0;
    struct ub_eid_info *list = liburma.get_eid_list(found, &count);
    for (uint32_t i = 0; list != NULL && i < count && address->length == 0; i++) {
        if ((wanted != ANY_EID && wanted != list[i].eid_index) ||
            memcmp(list[i].eid.raw, unset.raw, sizeof(unset.raw)) == 0)
            continue;
        nic->eid_index = list[i].eid_index;
        address->length = sizeof(unset.raw);
        memcpy(address->bytes, list[i].eid.raw, address->length);
    }
    if (list != NULL)
        liburma.free_eid_list(list);
    if (address->length > 0)
        return FERRY_OK;
    if (wanted != ANY_EID)
        return ub_fail(nic, FERRY_E_NO_TRANSPORT,
                       "it has no EID of index %ld; `urma_admin show` lists them", wanted);
    return ub_fail(nic, FERRY_E_NO_TRANSPORT,
                   "it has no EID in this network namespace; see `urma_admin show`");
}

static int take_limits(struct ub_nic *nic, struct ub_device *found)
{
    struct ub_device_attr limits = {0};
    int status = liburma.query_device(found, &limits);
    if (status != 0)
        return ub_fail(nic, FERRY_E_NO_TRANSPORT, "cannot query it: %s", urma_cause(status));
    if (!(limits.dev_cap.trans_mode & UB_TM_RC))
        return ub_fail(nic, FERRY_E_NO_TRANSPORT, "it has no reliable connections (modes %#x)",
                       limits.dev_cap.trans_mode);
    if (limits.dev_cap.max_jfs_depth == 0 || limits.dev_cap.max_jfc_depth < 2)
        return ub_fail(nic, FERRY_E_NO_TRANSPORT, "it offers no queues");
    /* The completion queue also takes the marker that ends a drain. */
    nic->depth =
        MIN(JETTY_DEPTH, MIN(limits.dev_cap.max_jfs_depth, limits.dev_cap.max_jfc_depth - 1));
    struct device *device = &nic->device;
    device->max_operation = limits.dev_cap.max_read_size != 0 ? limits.dev_cap.max_read_size
                                                              : limits.dev_cap.max_msg_size;
    /* No device states its limit. The vendor's guide registers this much in its example. */
    device->max_registration = UINT64_C(1) << 30;
    device->key_bytes = SEGMENT_KEY_BYTES;
    device->needs_registration = true;
    device->work_bytes = 512 << 10;
    device->window_bytes = 4 << 20;
    device->window_works = MAX_FLIGHTS / 2;
    device->stall_ns = SECOND;
    return FERRY_OK;
}

static int open_nic(struct ub_nic *nic, struct ub_device *found, long wanted)
{
    struct device *device = &nic->device;
    (void)snprintf(device->name, sizeof(device->name), "%.63s", found->name);
    /* Its provider also asks the peer at every import, which would stall a shared thread. */
    if (strncmp(found->name, "bonding_dev", strlen("bonding_dev")) == 0)
        return ub_fail(nic, FERRY_E_NO_TRANSPORT,
                       "it is a bond; Ferry spreads and fails over on the members themselves");
    int status = take_limits(nic, found);
    if (status == FERRY_OK)
        status = choose_eid(nic, found, wanted);
    if (status != FERRY_OK)
        return status;
    errno = 0;
    nic->context = liburma.create_context(found, nic->eid_index);
    if (nic->context == NULL)
        return ub_fail(nic, FERRY_E_NO_TRANSPORT,
                       "cannot open it: %s; check that this user may read and write /dev/uburma/%s",
                       urma_cause(errno), device->name);
    device->event_fd = nic->context->async_fd;
    device->tend_fd = -1;
    fcntl(device->event_fd, F_SETFL, O_NONBLOCK);
    char eid[INET6_ADDRSTRLEN];
    (void)snprintf(device->detail, sizeof(device->detail),
                   "EID %u (%s), reads of up to %llu bytes, %u at once", nic->eid_index,
                   inet_ntop(AF_INET6, device->address.bytes, eid, sizeof(eid)),
                   (unsigned long long)device->max_operation, nic->depth);
    return FERRY_OK;
}

void ub_close(struct device *device)
{
    struct ub_nic *nic = ub_nic_of(device);
    int status = nic->context == NULL ? 0 : liburma.delete_context(nic->context);
    if (status != 0)
        nic->host->log(LOG_WARN, "cannot close %s: %s", device->name, urma_cause(status));
    free(nic);
}

static int try_device(const struct transport_host *host, struct ub_device *found, long wanted,
                      struct device **out)
{
    struct ub_nic *nic = calloc(1, sizeof(*nic));
    if (nic == NULL) {
        host->describe("out of memory");
        return FERRY_E_NO_MEMORY;
    }
    nic->host = host;
    int status = open_nic(nic, found, wanted);
    if (status == FERRY_OK)
        *out = &nic->device;
    else
        ub_close(&nic->device);
    return status;
}

/* udma2 before udma10, so that equal hosts pair equal devices. */
static int by_name(const void *one, const void *other)
{
    return strverscmp((*(struct ub_device *const *)one)->name,
                      (*(struct ub_device *const *)other)->name);
}

int ub_open(const struct transport_host *host, struct device **devices, size_t capacity)
{
    int status = urma_load(host);
    if (status != FERRY_OK)
        return status;
    int listed = 0;
    struct ub_device **list = liburma.get_device_list(&listed);
    if (list == NULL) {
        host->describe("liburma finds no UB device");
        return FERRY_E_NO_TRANSPORT;
    }
    qsort(list, (size_t)listed, sizeof(struct ub_device *), by_name);
    size_t count = 0;
    for (int i = 0; i < listed; i++) {
        long wanted = wanted_eid(host->settings->devices, list[i]->name);
        if (wanted == NOT_ALLOWED)
            continue;
        if (count == capacity)
            host->describe("too many devices; set FERRY_DEVICES");
        if (count < capacity && try_device(host, list[i], wanted, &devices[count]) == FERRY_OK)
            count++;
        else
            host->skip(host, list[i]->name);
    }
    liburma.free_device_list(list);
    if (count > 0)
        return (int)count;
    host->describe("none of the %d UB devices can be used%s", listed,
                   *host->settings->devices != '\0' ? ", of those that FERRY_DEVICES allows" : "");
    return FERRY_E_NO_TRANSPORT;
}

/* A jetty's own errors reach its rail as failed completions, or as a stall. */
static bool breaks_rails(struct ub_nic *nic, const struct ub_async_event *event)
{
    switch (event->event_type) {
    case UB_EVENT_DEV_FATAL:
        nic->dead = true;
        return ub_fail(nic, true, "the device has failed");
    case UB_EVENT_PORT_DOWN:
        return ub_fail(nic, true, "its port %u went down", event->element.port_id);
    case UB_EVENT_EID_CHANGE:
        return event->element.eid_idx == nic->eid_index && ub_fail(nic, true, "its EID changed");
    default:
        return false;
    }
}

bool ub_take_events(struct device *device)
{
    struct ub_nic *nic = ub_nic_of(device);
    struct pollfd pending = {.fd = device->event_fd, .events = POLLIN};
    struct ub_async_event event;
    bool broken = false;
    /* Asking when there is none puts an error in the system's log. Each is acknowledged at once,
     * since deleting its jetty waits for that. */
    while (poll(&pending, 1, 0) == 1 && liburma.get_async_event(nic->context, &event) == 0) {
        broken |= breaks_rails(nic, &event);
        liburma.ack_async_event(&event);
    }
    return broken;
}

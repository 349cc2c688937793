#include "mock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/wire.h"
#include "transport/transport.h"

enum { WORK_BYTES = 24 << 10, WINDOW_WORKS = 4 };

struct mock_device {
    struct device device;
    const struct transport_host *host;
    unsigned index;
};

/* Its serial is both its handle and its key, so that a stale one is noticed. */
struct registration {
    struct list link;
    uint64_t serial;
    const struct mock_device *device;
    struct chunk chunk;
};

struct mock_rail {
    struct rail rail;
    struct list link;
    const struct mock_device *device;
    bool is_initiator;
    uint64_t serial, partner;
    struct list works; /* An initiator's. */
    size_t work_count;
    unsigned turns;
    struct list held; /* A target's. */
};

/* A slice that has left its source and not arrived. */
struct packet {
    struct list link;
    char *destination;
    uint32_t length;
    char bytes[];
};

FERRY_API struct mock_panel mock_panel = {.registrations_until_failure = -1};

/* Stands for the network: it guards all below, every rail's `held`, and each copy. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list registrations = {&registrations, &registrations};
static struct list rails = {&rails, &rails};
static uint64_t serials;

static void violate(const char *rule)
{
    mock_panel.violation = rule;
}

#define holds(rule) ((rule) || (violate(#rule), false))

static struct mock_device *device_of(struct device *device)
{
    return container_of(device, struct mock_device, device);
}

static struct mock_rail *rail_of(struct rail *rail)
{
    return container_of(rail, struct mock_rail, rail);
}

static int refuse(const struct mock_device *device, int status, const char *why)
{
    device->host->describe("%s %s", device->device.name, why);
    return status;
}

static int mock_open(const struct transport_host *host, struct device **devices, size_t capacity)
{
    const char *allowed = host->settings->devices;
    size_t count = 0;
    for (unsigned index = 0; index < MOCK_DEVICES && count < capacity; index++) {
        struct device device = {
            .address = {1, {(uint8_t)index}},
            .max_registration = MOCK_MAX_REGISTRATION,
            .max_operation = MOCK_MAX_OPERATION,
            .key_bytes = sizeof(uint64_t),
            .needs_registration = true,
            .work_bytes = WORK_BYTES,
            .window_bytes = WINDOW_WORKS * WORK_BYTES,
            .window_works = WINDOW_WORKS,
            .stall_ns = 100 * MILLISECOND,
        };
        snprintf(device.name, sizeof(device.name), "mock%u", index);
        if (*allowed != '\0' && strcasestr(allowed, device.name) == NULL)
            continue;
        struct mock_device *opened = malloc(sizeof(*opened));
        if (opened == NULL)
            abort();
        *opened = (struct mock_device){device, host, index};
        devices[count++] = &opened->device;
    }
    if (count == 0)
        host->describe("FERRY_DEVICES allows neither mock0 nor mock1");
    return count == 0 ? FERRY_E_NO_TRANSPORT : (int)count;
}

static void mock_close(struct device *device)
{
    free(device_of(device));
}

static int mock_register(struct device *device, const struct chunk *chunk, void **handle,
                         uint8_t *key)
{
    if (!holds(chunk->length > 0 && chunk->length <= MOCK_MAX_REGISTRATION) ||
        (mock_panel.registrations_until_failure >= 0 &&
         mock_panel.registrations_until_failure-- == 0))
        return refuse(device_of(device), FERRY_E_SYSTEM, "has no room for the chunk");
    struct registration *registration = malloc(sizeof(*registration));
    if (registration == NULL)
        abort();
    pthread_mutex_lock(&lock);
    *registration =
        (struct registration){.serial = ++serials, .device = device_of(device), .chunk = *chunk};
    list_append(&registrations, &registration->link);
    *handle = (void *)(uintptr_t)registration->serial;
    store_u64(key, registration->serial);
    mock_panel.registrations++;
    pthread_mutex_unlock(&lock);
    return FERRY_OK;
}

static struct registration *find_registration(const struct mock_device *device, uint64_t serial)
{
    list_each (registration, &registrations, struct registration, link)
        if (registration->serial == serial && registration->device == device)
            return registration;
    return NULL;
}

static void mock_deregister(struct device *device, void *handle)
{
    pthread_mutex_lock(&lock);
    struct registration *registration = find_registration(device_of(device), (uintptr_t)handle);
    if (holds(registration != NULL)) {
        list_remove(&registration->link);
        free(registration);
        mock_panel.registrations--;
    }
    pthread_mutex_unlock(&lock);
}

static unsigned mock_route(struct device *device, const struct blob *remote_address)
{
    return remote_address->length == 1 && remote_address->bytes[0] == device_of(device)->index;
}

static int mock_open_rail(struct device *device, bool initiator, struct rail **out,
                          struct blob *introduction)
{
    struct mock_rail *self = malloc(sizeof(*self));
    if (self == NULL)
        abort();
    *self =
        (struct mock_rail){.rail.fd = -1, .device = device_of(device), .is_initiator = initiator};
    list_init(&self->works);
    list_init(&self->held);
    pthread_mutex_lock(&lock);
    self->serial = ++serials;
    list_append(&rails, &self->link);
    mock_panel.rails++;
    pthread_mutex_unlock(&lock);
    introduction->length = sizeof(self->serial);
    store_u64(introduction->bytes, self->serial);
    *out = &self->rail;
    return FERRY_OK;
}

static int mock_connect(struct rail *rail, const struct blob *their_introduction, int socket)
{
    struct mock_rail *self = rail_of(rail);
    if (!holds(socket == -1 && their_introduction->length == sizeof(self->partner)))
        return refuse(self->device, FERRY_E_PROTOCOL, "got a bad introduction");
    self->partner = load_u64(their_introduction->bytes);
    if (!self->is_initiator)
        return FERRY_OK;
    rail->fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    rail->events = EPOLLIN;
    return rail->fd < 0 ? refuse(self->device, FERRY_E_SYSTEM, "has no timer") : FERRY_OK;
}

/* Also silences an alarm that has rung. 0 sets none. */
static void set_alarm(struct mock_rail *self, uint64_t delay)
{
    timerfd_settime(self->rail.fd, 0, &(struct itimerspec){.it_value = clock_timespec(delay)},
                    NULL);
}

static void mock_post(struct rail *rail, struct work *work)
{
    struct mock_rail *self = rail_of(rail);
    self->work_count++;
    (void)holds(rail->ready && self->work_count <= 2 * WINDOW_WORKS);
    (void)holds(work->count > 0 && work->bytes <= WORK_BYTES);
    list_append(&self->works, &work->link);
}

static bool fits(const struct chunk *chunk, uint64_t offset, uint32_t length)
{
    return offset <= chunk->length && length <= chunk->length - offset;
}

static void hold_write(struct mock_rail *target, char *destination, const struct slice *slice)
{
    struct packet *packet = malloc(sizeof(*packet) + slice->length);
    if (packet == NULL)
        abort();
    packet->destination = destination;
    packet->length = slice->length;
    memcpy(packet->bytes, slice->local, slice->length);
    list_append(&target->held, &packet->link);
    mock_panel.held_writes++;
}

static bool carry_slice(const struct mock_rail *self, struct mock_rail *target, enum ferry_op op,
                        const struct slice *slice, bool hold)
{
    const struct registration *here =
        find_registration(self->device, (uintptr_t)slice->local_handle);
    const struct registration *there =
        find_registration(target->device, load_u64(slice->remote_key));
    if (!holds(here != NULL) || !holds(there != NULL) ||
        !holds(slice->length > 0 && slice->length <= MOCK_MAX_OPERATION) ||
        !holds(fits(&here->chunk, (uintptr_t)slice->local - (uintptr_t)here->chunk.base,
                    slice->length)) ||
        !holds(fits(&there->chunk, slice->remote_offset, slice->length)) ||
        !holds(there->chunk.access == FERRY_READ_WRITE ||
               (there->chunk.access == FERRY_READ_ONLY && op == FERRY_READ)))
        return false;
    char *remote = (char *)there->chunk.base + slice->remote_offset;
    if (op == FERRY_READ)
        memcpy(slice->local, remote, slice->length);
    else if (hold)
        hold_write(target, remote, slice);
    else
        memcpy(remote, slice->local, slice->length);
    return true;
}

static int carry(const struct mock_rail *self, const struct work *work, bool hold)
{
    struct mock_rail *target = NULL;
    pthread_mutex_lock(&lock);
    list_each (rail, &rails, struct mock_rail, link)
        if (rail->serial == self->partner)
            target = rail;
    bool carried = target != NULL;
    for (uint32_t i = work->count; carried && i-- > 0;)
        carried = carry_slice(self, target, work->op, &work->slices[i], hold);
    pthread_mutex_unlock(&lock);
    return carried ? FERRY_OK
                   : refuse(self->device, FERRY_E_UNREACHABLE, "was refused by the peer");
}

/* The works are forgotten, as if their completions were lost. */
static int hold_works(struct mock_rail *self)
{
    int status = FERRY_OK;
    for (struct work *work = NULL; (work = list_pop(&self->works, struct work, link)) != NULL;)
        if (work->op == FERRY_WRITE && status == FERRY_OK)
            status = carry(self, work, true);
    return status;
}

/* Every other turn, the oldest work or the newest. */
static int finish_one(struct mock_rail *self)
{
    self->rail.moved = true;
    set_alarm(self, 100 * MICROSECOND);
    if (++self->turns % 2 == 1)
        return FERRY_OK;
    struct list *link = self->turns % 6 == 0 ? self->works.next : self->works.previous;
    int status = carry(self, container_of(link, struct work, link), false);
    if (status == FERRY_OK) {
        list_move(&self->rail.finished, link);
        self->work_count--;
    }
    return status;
}

static int mock_progress(struct rail *rail)
{
    struct mock_rail *self = rail_of(rail);
    if (!self->is_initiator)
        return FERRY_OK;
    set_alarm(self, 0);
    enum mock_health health = mock_panel.health[self->device->index];
    switch (health) {
    case MOCK_FAILED:
        return refuse(self->device, FERRY_E_UNREACHABLE, "is down");
    case MOCK_STALLED:
        return FERRY_OK;
    case MOCK_HOLDING:
        return hold_works(self);
    default:
        rail->ready = true;
        return list_empty(&self->works) ? FERRY_OK : finish_one(self);
    }
}

static void mock_close_rail(struct rail *rail)
{
    struct mock_rail *self = rail_of(rail);
    pthread_mutex_lock(&lock);
    list_remove(&self->link);
    pthread_mutex_unlock(&lock);
    if (!list_empty(&self->held)) {
        mock_panel.waiting_fences++;
        while (mock_panel.slow_fences)
            usleep(1000);
        mock_panel.waiting_fences--;
    }
    pthread_mutex_lock(&lock);
    list_each (packet, &self->held, struct packet, link) {
        memcpy(packet->destination, packet->bytes, packet->length);
        free(packet);
        mock_panel.held_writes--;
    }
    pthread_mutex_unlock(&lock);
    if (rail->fd >= 0)
        close(rail->fd);
    free(self);
    mock_panel.rails--;
}

FERRY_API const struct transport ferry_transport = {
    .abi = TRANSPORT_ABI,
    .name = "mock",
    .rank = 50,
    .socket = RAIL_NO_SOCKET,
    .open = mock_open,
    .close = mock_close,
    .register_chunk = mock_register,
    .deregister_chunk = mock_deregister,
    .route = mock_route,
    .open_rail = mock_open_rail,
    .connect = mock_connect,
    .post = mock_post,
    .progress = mock_progress,
    .close_rail = mock_close_rail,
};

/* The transport between GPUs of one host. A mapping cannot be taken back from a peer, so nobody
 * writes through one: the owner of the destination maps the source, and its own GPU copies. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transport/cuda/exporter.h"
#include "transport/cuda/rail.h"

/* Equal for the processes that can reach each other's desks and understand each other. */
static bool describe_place(struct blob *address)
{
    char boot[40] = "";
    struct stat network;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file == NULL)
        return false;
    bool known = fgets(boot, sizeof(boot), file) && stat("/proc/thread-self/ns/net", &network) == 0;
    (void)fclose(file);
    if (known)
        address->length = (size_t)snprintf((char *)address->bytes, BLOB_BYTES, "%d %ju %s",
                                           SHARE_VERSION, (uintmax_t)network.st_ino, boot);
    return known;
}

static void state_limits(struct device *device)
{
    int version = 0;
    cuda.DriverGetVersion(&version);
    (void)snprintf(device->detail, sizeof(device->detail), "IPC, by a driver for CUDA %d.%d",
                   version / 1000, version % 1000 / 10);
    device->key_bytes = TICKET_BYTES;
    device->needs_registration = device->needs_gpu = true;
    /* NVLink should move the window in about 0.1 ms, which covers a late wake-up. Fences and urgent
     * batches wait for it: 2 ms over PCIe. A work of small pages is little, so there are many. */
    device->work_bytes = 16 << 20;
    device->window_bytes = 48 << 20;
    device->window_works = 32;
    device->stall_ns = 5 * SECOND;
}

/* The program may initialise the driver later, so this does not ask it for GPUs. */
static int cuda_open(const struct transport_host *host, struct device **devices, size_t capacity)
{
    (void)capacity;
    int status = gpus_load(host->describe);
    if (status != FERRY_OK)
        return status;
    struct exporter *self = calloc(1, sizeof(*self));
    if (self == NULL)
        return cuda_fail(FERRY_E_NO_MEMORY, "out of memory");
    if (!describe_place(&self->device.address))
        status = cuda_fail(FERRY_E_SYSTEM, "cannot identify this host through /proc: %m");
    else if (getrandom(self->desk_name, DESK_NAME_BYTES, 0) != DESK_NAME_BYTES ||
             (self->device.tend_fd = share_socket(self->desk_name, SOCK_NONBLOCK)) < 0)
        status = cuda_fail(FERRY_E_SYSTEM, "cannot open a Unix socket: %m");
    if (status != FERRY_OK) {
        free(self);
        return status;
    }
    pthread_mutex_init(&self->lock, NULL);
    list_init(&self->chunks);
    state_limits(&self->device);
    devices[0] = &self->device;
    return 1;
}

static void cuda_close(struct device *device)
{
    close(device->tend_fd);
    pthread_mutex_destroy(&exporter_of(device)->lock);
    free(exporter_of(device));
}

static unsigned cuda_route(struct device *device, const struct blob *remote_address)
{
    return remote_address->length == device->address.length &&
           memcmp(remote_address->bytes, device->address.bytes, device->address.length) == 0;
}

const struct transport ferry_transport = {
    .abi = TRANSPORT_ABI,
    .name = "cuda",
    .rank = 5,
    .socket = RAIL_UNIX_SOCKET,
    .pulls = true,
    .imports = true,
    .open = cuda_open,
    .close = cuda_close,
    .tend = exporter_tend,
    .register_chunk = exporter_register,
    .deregister_chunk = exporter_deregister,
    .route = cuda_route,
    .open_rail = cuda_rail_open,
    .connect = cuda_rail_connect,
    .post = cuda_rail_post,
    .progress = cuda_rail_progress,
    .wind_down = cuda_rail_wind_down,
    .close_rail = cuda_rail_close,
};

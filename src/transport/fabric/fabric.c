/* Any provider of libfabric but EFA and CXI, chosen by FI_PROVIDER. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "transport/fabric/fabric.h"

static void set_defaults(void)
{
    /* The cache of registrations hooks munmap, and keeps withdrawn keys alive. */
    setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
    /* With this buffer the tcp provider copies small answers by itself, possibly after their
     * memory was withdrawn and unmapped. The kernel's copy only fails. */
    setenv("FI_TCP_STAGING_SBUF_SIZE", "0", 0);
    /* Ferry sends no messages, for which each endpoint would otherwise fill 96 MiB of buffers. */
    setenv("FI_OFI_RXM_BUFFER_SIZE", "512", 0);
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "16", 0);
}

/* Before 1.18 the tcp provider frees a half-received read twice when its endpoint closes, but not
 * when its socket does. It has no call for that. */
static bool close_sockets(const struct nic *nic, const struct blob *server)
{
    if (libfabric.version() >= FI_VERSION(1, 18) ||
        strcmp(nic->info->fabric_attr->prov_name, "tcp;ofi_rxm") != 0)
        return false;
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == NULL)
        return false;
    for (const struct dirent *entry = NULL; (entry = readdir(descriptors)) != NULL;) {
        struct address peer = {.length = sizeof(peer.local)};
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (getpeername(fd, &peer.any, &peer.length) == 0 && peer.length == server->length &&
            memcmp(&peer, server->bytes, peer.length) == 0)
            shutdown(fd, SHUT_RDWR);
    }
    closedir(descriptors);
    return true;
}

static int open_any(const struct transport_host *host, struct device **devices, size_t capacity)
{
    static const struct provider any = {.transport = "fabric", .hang_up = close_sockets};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* Every host has some provider, and Ferry's own transports are faster than those. */
    if (!fabric_is_named(host, any.transport))
        return host_fail(host, FERRY_E_NO_TRANSPORT,
                         "it is used only if FERRY_TRANSPORTS names it");
    pthread_once(&once, set_defaults);
    return fabric_open(&any, host, devices, capacity);
}

const struct transport ferry_transport = {FABRIC_TRANSPORT, .name = "fabric", .rank = 30,
                                          .open = open_any};

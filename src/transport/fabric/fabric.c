/* Any provider of libfabric but EFA and CXI, chosen by FI_PROVIDER. */
#include <stdlib.h>

#include "transport/fabric/fabric.h"

static void set_defaults(void)
{
    /* The cache of registrations hooks munmap, and keeps withdrawn keys alive. */
    setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
    /* With this buffer the tcp provider copies small answers by itself, possibly after their
     * memory was withdrawn and unmapped. The kernel's copy only fails. */
    setenv("FI_TCP_STAGING_SBUF_SIZE", "0", 0);
}

static int open_any(const struct transport_host *host, struct device **devices, size_t capacity)
{
    static const struct provider any = {.transport = "fabric"};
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

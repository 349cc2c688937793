/* Asks libfabric what a provider offers, and chooses one offer for each NIC. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/fabric/fabric.h"

enum { MOST_OFFERS = 2 * MAX_DEVICES };

struct choice {
    const struct fi_info *info;
    char name[NAME_BYTES];
};

bool fabric_is_named(const struct transport_host *host, const char *transport)
{
    const char *allowed = host->settings->transports;
    return *allowed != '\0' && words_allow(allowed, transport);
}

static bool has_hardware(const struct provider *provider)
{
    glob_t found;
    bool any = glob(provider->hardware, GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static int ask(const struct provider *provider, uint64_t more_caps, struct fi_info **out)
{
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (hints == NULL)
        return -FI_ENOMEM;
    hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ | more_caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    hints->fabric_attr->prov_name = provider->name == NULL ? NULL : strdup(provider->name);
    hints->fabric_attr->name = provider->fabric_name == NULL ? NULL : strdup(provider->fabric_name);
    int result = libfabric.getinfo(libfabric.api, NULL, NULL, 0, hints, out);
    libfabric.freeinfo(hints);
    return result;
}

/* NULL unless the offer has an IP address. */
static const void *ip_of(const struct sockaddr *address, size_t *length)
{
    *length = address->sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    if (address->sa_family == AF_INET)
        return &((const struct sockaddr_in *)address)->sin_addr;
    return address->sa_family == AF_INET6 ? &((const struct sockaddr_in6 *)address)->sin6_addr
                                          : NULL;
}

/* Whether the offer is at the engine's own address, or that is a wildcard of its family. */
static bool is_at_home(const struct fi_info *info, const struct address *home)
{
    static const uint8_t wildcard[sizeof(struct in6_addr)];
    const struct sockaddr *offered = info->src_addr;
    size_t length = 0;
    if (offered == NULL || info->addr_format == FI_ADDR_STR ||
        offered->sa_family != home->any.sa_family)
        return false;
    const void *ours = ip_of(&home->any, &length);
    const void *its = ip_of(offered, &length);
    return ours != NULL && (memcmp(ours, wildcard, length) == 0 || memcmp(ours, its, length) == 0);
}

static bool is_same_provider(const struct fi_info *one, const struct fi_info *other)
{
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0;
}

/* Such a provider listens on whatever interface it is opened on, so it keeps to the engine's. */
static bool uses_sockets(const struct fi_info *offers)
{
    for (const struct fi_info *info = offers; info != NULL; info = info->next)
        if (is_same_provider(info, offers) && strcmp(info->domain_attr->name, "lo") == 0)
            return true;
    return false;
}

static int by_name(const void *one, const void *other)
{
    return strverscmp(((const struct choice *)one)->name, ((const struct choice *)other)->name);
}

/* Offers come best first, so the first provider and its first offer for each NIC win. */
static size_t choose(const struct transport_host *host, const struct fi_info *offers,
                     struct choice *choices)
{
    bool stays_home = *host->settings->devices == '\0' && uses_sockets(offers);
    size_t count = 0;
    for (const struct fi_info *info = offers; info != NULL && count < MOST_OFFERS;
         info = info->next) {
        struct choice *choice = &choices[count];
        choice->info = info;
        (void)snprintf(choice->name, NAME_BYTES, "%s", info->domain_attr->name);
        /* EFA calls the domain of the device rdmap0s6 "rdmap0s6-rdm". */
        char *suffix = strrchr(choice->name, '-');
        if (suffix != NULL && strcmp(suffix, "-rdm") == 0)
            *suffix = '\0';
        bool wanted = is_same_provider(info, offers) &&
                      (stays_home ? is_at_home(info, &host->home)
                                  : words_allow(host->settings->devices, choice->name));
        for (size_t i = 0; i < count; i++)
            wanted &= strcmp(choices[i].name, choice->name) != 0;
        count += wanted;
    }
    /* A wildcard means the other hosts, unless there are none. */
    for (size_t i = 0; stays_home && count > 1 && i < count; i++)
        if (strcmp(choices[i].name, "lo") == 0)
            choices[i] = choices[--count];
    qsort(choices, count, sizeof(*choices), by_name);
    return count;
}

static int open_offers(const struct provider *provider, const struct transport_host *host,
                       const struct fi_info *offers, struct device **devices, size_t capacity)
{
    const char *name = offers->fabric_attr->prov_name;
    struct choice choices[MOST_OFFERS];
    size_t count = choose(host, offers, choices);
    size_t opened = 0;
    for (size_t i = 0; i < count; i++) {
        int status =
            opened < capacity
                ? nic_open(provider, host, choices[i].info, choices[i].name, &devices[opened])
                : host_fail(host, FERRY_E_LIMIT, "too many devices; set FERRY_DEVICES");
        if (status == FERRY_OK)
            opened++;
        else
            host->skip(host, choices[i].name);
    }
    if (opened > 0)
        return (int)opened;
    if (count > 0)
        return host_fail(host, FERRY_E_NO_TRANSPORT, "none of the %zu devices of %s can be used",
                         count, name);
    if (*host->settings->devices == '\0')
        return host_fail(host, FERRY_E_NO_TRANSPORT,
                         "%s has no device at the engine's address; set FERRY_DEVICES", name);
    return host_fail(host, FERRY_E_NO_TRANSPORT,
                     "%s has no device that FERRY_DEVICES (\"%s\") allows", name,
                     host->settings->devices);
}

/* librdmacm opens each device once, and the kernel takes its commands from that process alone. */
static bool is_inherited(const char *provider)
{
    static _Atomic pid_t opener;
    pid_t first = 0;
    return strncmp(provider, "verbs", strlen("verbs")) == 0 &&
           !atomic_compare_exchange_strong(&opener, &first, getpid()) && first != getpid();
}

static int discover(const struct provider *provider, const struct transport_host *host,
                    struct device **devices, size_t capacity)
{
    struct fi_info *offers = NULL;
    /* Asked of any provider, GPU support would decide which is chosen. */
    int result = provider->name == NULL ? -FI_ENODATA : ask(provider, FI_HMEM, &offers);
    if (result != 0)
        result = ask(provider, 0, &offers);
    if (result != 0)
        return host_fail(host, FERRY_E_NO_TRANSPORT,
                         "libfabric %u.%u offers no device of %s that reads remote memory (%s); "
                         "see fi_info, and check FI_PROVIDER",
                         FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()),
                         provider->name == NULL ? "any provider" : provider->name,
                         libfabric.strerror(-result));
    const char *name = offers->fabric_attr->prov_name;
    int status = FERRY_OK;
    if (provider->name == NULL && (strcmp(name, "efa") == 0 || strcmp(name, "cxi") == 0))
        status = host_fail(host, FERRY_E_NO_TRANSPORT,
                           "the provider is %s, which is a transport of its own; name that in "
                           "FERRY_TRANSPORTS, or set FI_PROVIDER",
                           name);
    else if (strcmp(name, "shm") == 0)
        status = host_fail(host, FERRY_E_NO_TRANSPORT,
                           "the provider is shm, where a frozen peer can hold a lock for ever; "
                           "use the transport local");
    else if (is_inherited(name))
        status = host_fail(host, FERRY_E_NO_TRANSPORT,
                           "the verbs provider does not work in a child that was forked after its "
                           "parent used it; use the transport rdma, or start a new program");
    else
        status = open_offers(provider, host, offers, devices, capacity);
    libfabric.freeinfo(offers);
    return status;
}

int fabric_open(const struct provider *provider, const struct transport_host *host,
                struct device **devices, size_t capacity)
{
    /* Loading libfabric takes a good part of a second. */
    if (!fabric_is_named(host, provider->transport) && !has_hardware(provider))
        return host_fail(host, FERRY_E_NO_TRANSPORT, "this host has no %s device",
                         provider->transport);
    const char *failure = libfabric_load();
    if (failure != NULL || !libfabric_enter())
        return host_fail(host, FERRY_E_NO_TRANSPORT, "%s", failure ? failure : "the program exits");
    int status = discover(provider, host, devices, capacity);
    libfabric_leave();
    return status;
}

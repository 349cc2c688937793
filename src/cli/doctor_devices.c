/* Judges what the engine says of its transports and devices. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/doctor.h"

#define SEPARATORS ", \t"

enum { BEST_MTU = 4096 };

struct inventory {
    const struct devices *devices;
    const char *allowed_transports, *allowed_devices; /* The settings. */
};

/* Moves to the list's next word and returns its length, which is 0 at the end. */
static size_t next_word(const char **word, size_t length)
{
    *word += length;
    *word += strspn(*word, SEPARATORS);
    return strcspn(*word, SEPARATORS);
}

static bool is_word(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

static bool names(const char *list, const char *name)
{
    for (size_t length = 0; (length = next_word(&list, length)) > 0;)
        if (is_word(list, length, name))
            return true;
    return false;
}

/* Only to judge: without its library, a transport cannot tell whether there is hardware. */
static bool kernel_has_rdma(void)
{
    glob_t found;
    bool any = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static size_t count_devices(const struct devices *devices, const char *transport, bool used)
{
    size_t count = 0;
    for (const struct ferry_device_info *one = devices->list; one < devices->list + devices->count;
         one++)
        count += *one->name != '\0' && (one->status == FERRY_OK) == used &&
                 (transport == NULL || strcmp(one->transport, transport) == 0);
    return count;
}

static void check_used(struct findings *findings, const struct ferry_device_info *device)
{
    const char *detail = *device->detail != '\0' ? device->detail : "available";
    const char *mtu = strstr(detail, "MTU ");
    bool roce = strstr(detail, "RoCE") != NULL;
    const char *remedy = "";
    if (strstr(detail, "RoCE v1") != NULL)
        remedy =
            "RoCE v1 crosses no router: enable RoCE v2 on the device, or unset FERRY_GID_INDEX";
    else if (roce && (strstr(detail, "(fe80:") != NULL || strstr(detail, "(169.254.") != NULL))
        remedy = "a link-local GID crosses no router: give the network interface an IP address";
    else if (mtu != NULL && strtoul(mtu + strlen("MTU "), NULL, 10) < BEST_MTU)
        remedy = roce ? "small packets cost speed: run 'ip link set INTERFACE mtu 4200' on each "
                        "host, once the switches allow that size"
                      : "small packets cost speed: raise the partition's MTU in the subnet manager";
    finding(findings, *remedy != '\0' ? LEVEL_WARNING : LEVEL_OK, device_label(device).text, remedy,
            "%s", detail);
}

/* Containers are often given some of a host's NICs, so one that is missing is only a warning. */
static void check_skipped(struct findings *findings, const struct inventory *inventory,
                          const struct ferry_device_info *device)
{
    finding(findings, names(inventory->allowed_devices, device->name) ? LEVEL_FAULT : LEVEL_WARNING,
            device_label(device).text, "", "skipped: %s", device->detail);
}

static void check_unavailable(struct findings *findings, const struct inventory *inventory,
                              const struct ferry_device_info *transport)
{
    const char *name = transport->transport;
    bool rdma = strcmp(name, "rdma") == 0;
    bool wanted = names(inventory->allowed_transports, name) ||
                  count_devices(inventory->devices, name, false) > 0;
    /* The dynamic loader's words, which have no remedy in them. */
    bool lacks_library = strstr(transport->detail, "cannot open shared object") != NULL;
    wanted |= rdma && lacks_library && kernel_has_rdma();
    const char *remedy = "";
    if (lacks_library)
        remedy = rdma ? "to use RDMA, install rdma-core (libibverbs1 and ibverbs-providers)"
                      : "to use it, install that library";
    else if (rdma && count_devices(inventory->devices, name, false) == 0)
        remedy = "if this host has RDMA NICs, load their driver and ib_uverbs with modprobe";
    finding(findings, wanted ? LEVEL_FAULT : LEVEL_NOTE, name, remedy, "unavailable: %s",
            transport->detail);
}

/* A module that was never built is in no list of the engine's. */
static void check_rdma_module(struct findings *findings, const struct inventory *inventory)
{
    const char *allowed = inventory->allowed_transports;
    if (next_word(&allowed, 0) > 0)
        return;
    for (size_t i = 0; i < inventory->devices->count; i++)
        if (strcmp(inventory->devices->list[i].transport, "rdma") == 0)
            return;
    finding(findings, kernel_has_rdma() ? LEVEL_FAULT : LEVEL_NOTE, "rdma",
            "to use RDMA, build Ferry again with libibverbs-dev installed, or correct "
            "FERRY_MODULE_PATH",
            "unavailable: the module rdma.so is missing");
}

/* The engine passes over a misspelt name, as one setting may serve many kinds of host. */
static void check_device_names(struct findings *findings, const struct inventory *inventory)
{
    const char *word = inventory->allowed_devices;
    for (size_t length = 0; (length = next_word(&word, length)) > 0;) {
        size_t stem = strcspn(word, ":" SEPARATORS);
        bool found = false;
        for (size_t i = 0; i < inventory->devices->count; i++) {
            const char *name = inventory->devices->list[i].name;
            found |= strcspn(name, ":") == stem && stem > 0 && strncasecmp(name, word, stem) == 0;
        }
        if (!found)
            finding(findings, LEVEL_FAULT, "devices",
                    "'ferry topo' lists the devices when FERRY_DEVICES is unset",
                    "FERRY_DEVICES names \"%.*s\", which no allowed transport has", (int)length,
                    word);
    }
}

static void check_topology(struct findings *findings, struct ferry_engine *engine, size_t nics)
{
    const struct ferry_place *places = NULL;
    size_t count = 0;
    if (ferry_engine_places(engine, &places, &count) != FERRY_OK) {
        finding(findings, nics > 1 ? LEVEL_WARNING : LEVEL_NOTE, "topology", "", "%s",
                ferry_last_error());
        return;
    }
    size_t nodes = 0;
    size_t gpus = 0;
    for (size_t i = 0; i < count; i++) {
        nodes += strcmp(places[i].kind, "numa") == 0;
        gpus += strcmp(places[i].kind, "gpu") == 0;
    }
    finding(findings, LEVEL_OK, "topology", "", "NUMA nodes: %zu, GPUs: %zu, NICs in use: %zu",
            nodes, gpus, nics);
}

size_t check_devices(struct findings *findings, struct ferry_engine *engine,
                     const struct devices *devices, const struct arguments *arguments)
{
    struct inventory inventory = {devices, flags_setting(arguments, "transports"),
                                  flags_setting(arguments, "devices")};
    finding(findings, LEVEL_OK, "engine", "", "Ferry %s", ferry_version());
    for (size_t i = 0; i < devices->count; i++) {
        const struct ferry_device_info *device = &devices->list[i];
        if (device->status == FERRY_OK)
            check_used(findings, device);
        else if (*device->name != '\0')
            check_skipped(findings, &inventory, device);
        else
            check_unavailable(findings, &inventory, device);
    }
    check_rdma_module(findings, &inventory);
    check_device_names(findings, &inventory);
    size_t nics = count_devices(devices, NULL, true);
    check_topology(findings, engine, nics);
    return nics;
}

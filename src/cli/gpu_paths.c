#include "cli/gpu_paths.h"

#include <stdio.h>
#include <string.h>

#define STAGED "through pinned host memory"

static const char *nearest_nics(struct ferry_engine *engine, const struct gpu_info *gpu)
{
    const struct ferry_place *places = NULL;
    size_t count = 0;
    ferry_engine_places(engine, &places, &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(places[i].name, gpu->name) == 0)
            return places[i].nearest;
    return "";
}

/* Those in use come with the preferred first. */
static const char *network_transport(const struct devices *devices)
{
    for (size_t i = 0; i < devices->count; i++) {
        const struct ferry_device_info *device = &devices->list[i];
        if (device->status == FERRY_OK && strcmp(device->transport, "local") != 0 &&
            strcmp(device->transport, GPU_TRANSPORT) != 0)
            return device->transport;
    }
    return NULL;
}

struct gpu_paths gpu_paths_of(const struct gpu_info *gpu, struct ferry_engine *engine,
                              const struct devices *devices)
{
    struct gpu_paths paths = {.same_host = "none", .network = "none"};
    const char *transport = network_transport(devices);
    if (transport != NULL) {
        const char *nics = nearest_nics(engine, gpu);
        bool can_reach = strcmp(transport, "rdma") == 0 || strcmp(transport, "efa") == 0 ||
                         strcmp(transport, "cxi") == 0;
        const char *way = STAGED;
        if (can_reach && (gpu->dma_buf || gpu->peer_memory))
            way = gpu->dma_buf ? "directly by dma-buf" : "directly by peer memory";
        else
            paths.could_be_direct = can_reach;
        snprintf(paths.network, sizeof(paths.network), "%s%s%s, %s", transport, *nics ? " on " : "",
                 nics, way);
        snprintf(paths.same_host, sizeof(paths.same_host), "%s", paths.network);
    }
    if (devices_use(devices, GPU_TRANSPORT))
        snprintf(paths.same_host, sizeof(paths.same_host), "CUDA IPC");
    else if (devices_use(devices, "local"))
        snprintf(paths.same_host, sizeof(paths.same_host), "local, " STAGED);
    return paths;
}

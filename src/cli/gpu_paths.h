/* The ways that a GPU's bytes would take, for `ferry topo` and `ferry doctor`. */
#ifndef FERRY_CLI_GPU_PATHS_H
#define FERRY_CLI_GPU_PATHS_H

#include "cli/devices.h"
#include "cli/gpu.h"

struct gpu_paths {
    char same_host[256], network[256];
    bool could_be_direct; /* The NICs could reach it, with other kernel modules. */
};

/* A forecast from what the driver offers: a NIC may still refuse the memory. */
struct gpu_paths gpu_paths_of(const struct gpu_info *gpu, struct ferry_engine *engine,
                              const struct devices *devices);

#endif

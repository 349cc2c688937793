/* The devices that an engine found, for `ferry topo` and `ferry doctor`. */
#ifndef FERRY_CLI_DEVICES_H
#define FERRY_CLI_DEVICES_H

#include <ferry/engine.h>
#include <stdbool.h>

struct devices {
    struct ferry_device_info *list; /* The caller frees it. */
    size_t count;
};

struct device_label {
    char text[2 * (FERRY_MAX_NAME + 1)];
};

int devices_list(struct ferry_engine *engine, struct devices *out);

bool devices_use(const struct devices *devices, const char *transport);

/* Whether it has a name and is not a GPU. */
bool device_is_nic(const struct ferry_device_info *device);

/* "tcp", or "rdma/mlx5_0": as its routes begin. */
struct device_label device_label(const struct ferry_device_info *device);

#endif

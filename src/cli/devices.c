#include "cli/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/fail.h"
#include "cli/gpu.h"

int devices_list(struct ferry_engine *engine, struct devices *out)
{
    size_t count = ferry_engine_devices(engine, NULL, 0);
    struct ferry_device_info *list = calloc(count + 1, sizeof(*list));
    if (list == NULL)
        return fail_system("cannot list the devices");
    ferry_engine_devices(engine, list, count);
    *out = (struct devices){list, count};
    return 0;
}

bool devices_use(const struct devices *devices, const char *transport)
{
    for (size_t i = 0; i < devices->count; i++)
        if (devices->list[i].status == FERRY_OK &&
            strcmp(devices->list[i].transport, transport) == 0)
            return true;
    return false;
}

bool device_is_nic(const struct ferry_device_info *device)
{
    return *device->name != '\0' && strcmp(device->transport, GPU_TRANSPORT) != 0;
}

struct device_label device_label(const struct ferry_device_info *device)
{
    struct device_label label;
    snprintf(label.text, sizeof(label.text), "%s%s%s", device->transport, *device->name ? "/" : "",
             device->name);
    return label;
}

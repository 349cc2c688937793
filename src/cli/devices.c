#include "cli/devices.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/fail.h"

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

struct device_label device_label(const struct ferry_device_info *device)
{
    struct device_label label;
    snprintf(label.text, sizeof(label.text), "%s%s%s", device->transport, *device->name ? "/" : "",
             device->name);
    return label;
}

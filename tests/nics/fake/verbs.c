/* As much of libibverbs as it takes to learn the largest registration of an EFA NIC. */
#include "fake/core/core.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>

struct device_list {
    struct ibv_device *pointers[FAKE_MAX_NICS + 1];
    struct ibv_device devices[FAKE_MAX_NICS];
};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct device_list *list = object_new(0, sizeof(*list));
    int count = host_limits().count;
    for (int nic = 0; nic < count; nic++) {
        snprintf(list->devices[nic].name, sizeof(list->devices[nic].name), "efa_%d", nic);
        list->pointers[nic] = &list->devices[nic];
    }
    if (num_devices != NULL)
        *num_devices = count;
    return list->pointers;
}

void ibv_free_device_list(struct ibv_device **list)
{
    object_free(0, list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (device->name[strlen("efa_")] - '0' == host_limits().broken) {
        errno = EACCES;
        return NULL;
    }
    return object_new(0, sizeof(struct ibv_context));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){.max_mr_size = host_limits().max_registration};
    return 0;
}

int ibv_close_device(struct ibv_context *context)
{
    object_free(0, context);
    return 0;
}

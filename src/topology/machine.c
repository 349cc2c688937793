#include "topology/machine.h"

#include <ctype.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { VENDOR_NVIDIA = 0x10de, CLASS_VGA = 0x0300, CLASS_3D = 0x0302 };

/* These are slow, and some create GPU contexts or contact a display. x86 rebinds the thread, and
 * pci adds only names to what sysfs tells, through a library that is not thread-safe. */
static const char *const unwanted_back_ends[] = {"cuda",      "nvml", "opencl", "gl", "rsmi",
                                                 "levelzero", "x86",  "pci",    NULL};

bool is_gpu(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_PCI_DEVICE &&
           object->attr->pcidev.vendor_id == VENDOR_NVIDIA &&
           (object->attr->pcidev.class_id == CLASS_VGA ||
            object->attr->pcidev.class_id == CLASS_3D);
}

bool is_nic(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_OS_DEVICE && object->name != NULL &&
           object->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
}

bool is_host_bridge(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_BRIDGE &&
           object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
}

uint64_t machine_nics_named(const struct machine *machine, const char *name)
{
    uint64_t set = 0;
    size_t length = strlen(name);
    for (size_t i = 0; length > 0 && i < machine->survey->nic_count; i++) {
        const char *nic = machine->survey->nics[i];
        if (strncmp(nic, name, length) == 0 && (nic[length] == '\0' || nic[length] == ':'))
            set |= NIC_BIT(i);
    }
    return set;
}

hwloc_obj_t machine_home(const struct machine *machine, hwloc_obj_t object, hwloc_obj_type_t type)
{
    hwloc_obj_t near = object != NULL ? hwloc_get_non_io_ancestor_obj(machine->hwloc, object)
                                      : hwloc_get_root_obj(machine->hwloc);
    if (near->type == type)
        return near;
    if (hwloc_bitmap_iszero(near->cpuset))
        return NULL;
    hwloc_obj_t home = NULL;
    for (hwloc_obj_t one = NULL; (one = hwloc_get_next_obj_by_type(machine->hwloc, type, one));)
        if (hwloc_bitmap_isincluded(near->cpuset, one->cpuset) &&
            (home == NULL || hwloc_bitmap_weight(one->cpuset) < hwloc_bitmap_weight(home->cpuset)))
            home = one;
    return home;
}

static int load(struct machine *machine)
{
    hwloc_topology_t hwloc = NULL;
    if (hwloc_topology_init(&hwloc) != 0)
        return FERRY_E_NO_MEMORY;
    machine->hwloc = hwloc;
    /* This fails for a back end that hwloc was built without, which is as good. */
    for (const char *const *name = unwanted_back_ends; *name != NULL; name++)
        hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, *name);
    /* A container's share of the CPUs must not change which NIC is near which memory. */
    hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                        HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_topology_set_cache_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(hwloc) == 0)
        return FERRY_OK;
    const char *file = getenv("HWLOC_XMLFILE");
    if (file != NULL)
        machine->survey->describe("hwloc cannot read \"%s\", which HWLOC_XMLFILE names; unset it, "
                                  "or write the file again with lstopo",
                                  file);
    else
        machine->survey->describe("hwloc cannot describe this machine: %s; is /sys mounted?",
                                  strerror(errno));
    return FERRY_E_SYSTEM;
}

/* Reading every PCI device's configuration is slow, above all in a guest, so the engines of a
 * process share one reading. Queries do not change it. */
static int load_or_share(struct machine *machine)
{
    static _Atomic(hwloc_topology_t) this_machine;
    if (getenv("HWLOC_XMLFILE") != NULL)
        return load(machine);
    hwloc_topology_t known = this_machine;
    if (known == NULL) {
        int status = load(machine);
        if (status != FERRY_OK ||
            !atomic_compare_exchange_strong(&this_machine, &known, machine->hwloc))
            return status;
    }
    machine->hwloc = this_machine;
    machine->shared = true;
    return FERRY_OK;
}

static void find_nics(struct machine *machine)
{
    for (size_t i = 0; i < machine->survey->nic_count; i++)
        if (*machine->survey->nics[i] != '\0')
            machine->all_nics |= NIC_BIT(i);
    for (hwloc_obj_t one = NULL; (one = hwloc_get_next_osdev(machine->hwloc, one)) != NULL;)
        for (uint64_t ports = is_nic(one) ? machine_nics_named(machine, one->name) : 0; ports != 0;
             ports &= ports - 1)
            machine->nics[__builtin_ctzll(ports)] = one;
}

static uint64_t bus_order(const void *gpu)
{
    const struct hwloc_pcidev_attr_s *pci = &(*(const hwloc_obj_t *)gpu)->attr->pcidev;
    return (uint64_t)pci->domain << 24 | (uint64_t)pci->bus << 16 | (uint64_t)pci->dev << 8 |
           pci->func;
}

static int by_bus(const void *one, const void *other)
{
    return (bus_order(one) > bus_order(other)) - (bus_order(one) < bus_order(other));
}

/* As in CUDA, the list ends at its first entry that is no GPU. Takes those it names from `all`. */
static void number_visible(struct machine *machine, const char *list, hwloc_obj_t *all,
                           size_t count)
{
    machine->why_unnumbered = "hidden by CUDA_VISIBLE_DEVICES";
    for (char *end = NULL;; list = end + 1) {
        list += strspn(list, " ");
        if (strncmp(list, "GPU-", 4) == 0 || strncmp(list, "MIG-", 4) == 0)
            machine->why_unnumbered = "not numbered, since CUDA_VISIBLE_DEVICES holds UUIDs";
        if (!isdigit((unsigned char)*list))
            return;
        unsigned long index = strtoul(list, &end, 10);
        if (index >= count || all[index] == NULL)
            return;
        machine->gpus[machine->gpu_count++] = all[index];
        all[index] = NULL;
        end += strspn(end, " ");
        if (*end != ',')
            return;
    }
}

static int find_gpus(struct machine *machine)
{
    size_t most =
        (size_t)hwloc_get_nbobjs_by_depth(machine->hwloc, HWLOC_TYPE_DEPTH_PCI_DEVICE) + 1;
    hwloc_obj_t *all = calloc(most, sizeof(hwloc_obj_t));
    if (all == NULL)
        return FERRY_E_NO_MEMORY;
    size_t count = 0;
    for (hwloc_obj_t one = NULL; (one = hwloc_get_next_pcidev(machine->hwloc, one)) != NULL;)
        if (is_gpu(one))
            all[count++] = one;
    qsort(all, count, sizeof(hwloc_obj_t), by_bus);

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible == NULL) {
        machine->gpus = all;
        machine->gpu_count = count;
        return FERRY_OK;
    }
    machine->gpus = calloc(most, sizeof(hwloc_obj_t));
    if (machine->gpus != NULL)
        number_visible(machine, visible, all, count);
    free(all);
    return machine->gpus != NULL ? FERRY_OK : FERRY_E_NO_MEMORY;
}

int machine_open(struct machine *machine, const struct survey *survey)
{
    *machine = (struct machine){.survey = survey, .why_unnumbered = ""};
    int status = load_or_share(machine);
    if (status != FERRY_OK)
        return status;
    find_nics(machine);
    return find_gpus(machine);
}

void machine_close(struct machine *machine)
{
    free(machine->gpus);
    if (machine->hwloc != NULL && !machine->shared)
        hwloc_topology_destroy(machine->hwloc);
}

#include "topology/nearest.h"

static uint64_t nics_below(const struct machine *machine, hwloc_obj_t bridge)
{
    uint64_t set = 0;
    for (size_t i = 0; i < MAX_NICS; i++)
        for (hwloc_obj_t above = machine->nics[i]; above != NULL; above = above->parent)
            if (above == bridge)
                set |= NIC_BIT(i);
    return set;
}

/* Homes are compared by their CPUs, which several NUMA nodes (DRAM and HBM) may share. */
static uint64_t nics_sharing(const struct machine *machine, hwloc_obj_t object,
                             hwloc_obj_type_t type)
{
    uint64_t set = 0;
    hwloc_obj_t home = machine_home(machine, object, type);
    for (size_t i = 0; home != NULL && i < machine->survey->nic_count; i++) {
        hwloc_obj_t other = machine_home(machine, machine->nics[i], type);
        if (other != NULL && hwloc_bitmap_isequal(other->cpuset, home->cpuset))
            set |= NIC_BIT(i);
    }
    return set & machine->all_nics;
}

static bool settle(struct site *site, uint64_t nics, const char *reason)
{
    site->location.nearest = nics;
    site->reason = reason;
    return nics != 0;
}

static bool settle_nearby(const struct machine *machine, struct site *site)
{
    hwloc_obj_t object = site->object;
    for (hwloc_obj_t above = object->parent; hwloc_obj_type_is_io(above->type);
         above = above->parent)
        if (settle(site, nics_below(machine, above),
                   is_host_bridge(above) ? "same host bridge" : "same PCIe switch"))
            return true;
    return settle(site, nics_sharing(machine, object, HWLOC_OBJ_NUMANODE), "same NUMA node") ||
           settle(site, nics_sharing(machine, object, HWLOC_OBJ_PACKAGE), "same package");
}

void nearest_choose(const struct machine *machine, struct site *site)
{
    site->location.usable = machine->all_nics;
    if (machine->all_nics == 0)
        settle(site, 0, "no NIC is in use");
    else if (site->object == NULL || !settle_nearby(machine, site))
        settle(site, machine->all_nics, "no NIC is known to be nearer than another");
}

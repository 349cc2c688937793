/* The machine as hwloc sees it, with the GPUs and the survey's NICs found in it. */
#ifndef FERRY_TOPOLOGY_MACHINE_H
#define FERRY_TOPOLOGY_MACHINE_H

#include <hwloc.h>
#include <stdbool.h>

#include "topology/topology.h"

#define NIC_BIT(index) (UINT64_C(1) << (index))

struct machine {
    const struct survey *survey;
    hwloc_topology_t hwloc;
    bool shared; /* `hwloc` is the process's, and lives for ever. */

    uint64_t all_nics;
    hwloc_obj_t nics[MAX_NICS]; /* By the survey's index. NULL for one of unknown place. */

    hwloc_obj_t *gpus; /* By CUDA's number: those that this process can see. */
    size_t gpu_count;
    const char *why_unnumbered; /* Of the other GPUs. */
};

/* Call machine_close() whatever this returns. */
int machine_open(struct machine *machine, const struct survey *survey);
void machine_close(struct machine *machine);

bool is_gpu(hwloc_obj_t object);
bool is_nic(hwloc_obj_t object);
bool is_host_bridge(hwloc_obj_t object);

/* The survey's NICs that are called `name`, or are ports of the device of that name. */
uint64_t machine_nics_named(const struct machine *machine, const char *name);

/* The smallest NUMA node or package that has all the CPUs near `object`, or NULL if none does. A
 * NULL object is of unknown place, and so is only ever in the machine's sole node or package. */
hwloc_obj_t machine_home(const struct machine *machine, hwloc_obj_t object, hwloc_obj_type_t type);

#endif

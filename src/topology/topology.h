/* Which NICs are nearest to each NUMA node and GPU. It needs hwloc, so it is a module that the
 * engine loads when it has NICs or is asked for the tree. Any thread may call. */
#ifndef FERRY_TOPOLOGY_H
#define FERRY_TOPOLOGY_H

#include <sched.h>

#include <ferry/engine.h>

#define TOPOLOGY_ABI 1
#define TOPOLOGY_MODULE "topology"
#define TOPOLOGY_SYMBOL "ferry_topology"

enum { MAX_NICS = 64, LOCATION_BYTES = 32 };

/* Where memory can be. Sets of NICs have a bit for each index into the survey's list. */
struct location {
    char name[LOCATION_BYTES]; /* "cpu:0", "cuda:3" */
    uint64_t nearest;          /* Used first. Empty only if `usable` is. */
    uint64_t usable;           /* Those, and the ones to use when they fail. */
};

struct topology {
    const struct location *locations;
    size_t location_count;
    cpu_set_t nic_cpus[MAX_NICS]; /* Of each NIC's NUMA node; empty if that is unknown. */

    const struct ferry_place *places;
    size_t place_count;
};

struct survey {
    /* The engine's devices by name: "mlx5_0", or "mlx5_0:2" for a second port. An empty name is
     * no NIC, and is in no set. */
    const char *const *nics;
    size_t nic_count;

    /* A priority matrix as JSON text or as the path of a file; empty for none. */
    const char *matrix;

    /* Sets the message for the failure that is about to be returned. */
    void (*describe)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};

struct topology_module {
    uint32_t abi;

    /* FERRY_E_SETTING for a bad matrix. The result is constant until it is released. */
    int (*survey)(const struct survey *survey, struct topology **out);
    void (*release)(struct topology *topology);
};

#endif

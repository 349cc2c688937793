/* Chooses NICs for a location by distance. */
#ifndef FERRY_TOPOLOGY_NEAREST_H
#define FERRY_TOPOLOGY_NEAREST_H

#include "topology/machine.h"

/* A location while the survey runs. */
struct site {
    struct location location;
    hwloc_obj_t object; /* A NUMA node or a GPU. NULL if only the priority matrix knows of it. */
    const char *reason;
};

/* Sets the site's NICs and its reason. */
void nearest_choose(const struct machine *machine, struct site *site);

#endif

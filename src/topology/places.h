/* The tree that ferry_engine_places() gives. */
#ifndef FERRY_TOPOLOGY_PLACES_H
#define FERRY_TOPOLOGY_PLACES_H

#include "topology/nearest.h"
#include "topology/texts.h"

/* The caller frees the array, whose strings are in `texts`. NULL if memory ran out. */
struct ferry_place *places_list(const struct machine *machine, const struct site *sites,
                                size_t site_count, struct texts *texts, size_t *count);

#endif

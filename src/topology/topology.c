/* The module's entry points: lists the locations, has NICs chosen for each, and keeps the result.
 */
#include "topology/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/matrix.h"
#include "topology/places.h"

struct result {
    struct topology topology; /* First, so that release() can find the rest. */
    struct location *locations;
    struct ferry_place *places;
    struct texts texts;
};

static void release(struct topology *topology)
{
    struct result *result = (struct result *)topology;
    if (result == NULL)
        return;
    texts_free(&result->texts);
    free(result->locations);
    free(result->places);
    free(result);
}

static bool has_site(const struct site *sites, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(sites[i].location.name, name) == 0)
            return true;
    return false;
}

/* NUMA nodes, then GPUs, then what only the matrix names. Returns how many there are. */
static size_t name_sites(const struct machine *machine, json_t *matrix, struct site *sites)
{
    size_t count = 0;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(machine->hwloc, HWLOC_OBJ_NUMANODE, node)); count++) {
        sites[count].object = node;
        snprintf(sites[count].location.name, LOCATION_BYTES, "cpu:%u", node->os_index);
    }
    for (size_t i = 0; i < machine->gpu_count; i++, count++) {
        sites[count].object = machine->gpus[i];
        snprintf(sites[count].location.name, LOCATION_BYTES, "cuda:%zu", i);
    }
    size_t found = count;
    for (void *at = json_object_iter(matrix); at != NULL; at = json_object_iter_next(matrix, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, MATRIX_ANY) != 0 && !has_site(sites, found, name))
            snprintf(sites[count++].location.name, LOCATION_BYTES, "%s", name);
    }
    return count;
}

static void find_nic_cpus(const struct machine *machine, struct topology *topology)
{
    for (size_t i = 0; i < MAX_NICS; i++) {
        hwloc_obj_t node = machine->nics[i] == NULL
                               ? NULL
                               : machine_home(machine, machine->nics[i], HWLOC_OBJ_NUMANODE);
        for (unsigned cpu = 0; node != NULL && cpu < CPU_SETSIZE; cpu++)
            if (hwloc_bitmap_isset(node->cpuset, cpu))
                CPU_SET(cpu, &topology->nic_cpus[i]);
    }
}

/* Returns false if memory ran out. */
static bool fill(struct result *result, const struct machine *machine, json_t *matrix)
{
    size_t most = (size_t)hwloc_get_nbobjs_by_type(machine->hwloc, HWLOC_OBJ_NUMANODE) +
                  machine->gpu_count + json_object_size(matrix);
    struct topology *topology = &result->topology;
    struct site *sites = calloc(most, sizeof(*sites));
    topology->locations = result->locations = calloc(most, sizeof(*result->locations));
    if (sites != NULL && result->locations != NULL) {
        topology->location_count = name_sites(machine, matrix, sites);
        for (size_t i = 0; i < topology->location_count; i++) {
            nearest_choose(machine, &sites[i]);
            matrix_apply(matrix, machine, &sites[i], &result->texts);
            result->locations[i] = sites[i].location;
        }
        topology->places = result->places = places_list(machine, sites, topology->location_count,
                                                        &result->texts, &topology->place_count);
        find_nic_cpus(machine, topology);
    }
    free(sites);
    return result->places != NULL && !result->texts.out_of_memory;
}

static int survey_machine(const struct survey *survey, json_t *matrix, struct topology **out)
{
    struct machine machine;
    int status = machine_open(&machine, survey);
    if (status == FERRY_OK) {
        struct result *result = calloc(1, sizeof(*result));
        if (result != NULL && fill(result, &machine, matrix)) {
            *out = &result->topology;
        } else {
            release((struct topology *)result);
            status = FERRY_E_NO_MEMORY;
        }
    }
    machine_close(&machine);
    return status;
}

static int run_survey(const struct survey *survey, struct topology **out)
{
    if (survey->nic_count > MAX_NICS) {
        survey->describe("the topology has room for %d NICs, not %zu; choose some with "
                         "FERRY_DEVICES",
                         MAX_NICS, survey->nic_count);
        return FERRY_E_LIMIT;
    }
    json_t *matrix = NULL;
    int status = matrix_read(survey, &matrix);
    if (status == FERRY_OK)
        status = survey_machine(survey, matrix, out);
    json_decref(matrix);
    if (status == FERRY_E_NO_MEMORY)
        survey->describe("no memory to describe this machine");
    return status;
}

FERRY_API const struct topology_module ferry_topology = {
    .abi = TOPOLOGY_ABI, .survey = run_survey, .release = release};

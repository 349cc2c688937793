/* A priority matrix: JSON that maps each location to the NICs to use first and those to use when
 * they fail, such as {"cpu:0": [["mlx5_0"], ["mlx5_1"]]}. */
#ifndef FERRY_TOPOLOGY_MATRIX_H
#define FERRY_TOPOLOGY_MATRIX_H

#include <jansson.h>

#include "topology/nearest.h"
#include "topology/texts.h"

/* As a location: each one that the matrix does not name. As a NIC: all of them. */
#define MATRIX_ANY "*"

/* Reads the survey's matrix and checks its shape; with none, *out is NULL. Every key but
 * MATRIX_ANY is a location's name and fits LOCATION_BYTES. Release it with json_decref(). */
int matrix_read(const struct survey *survey, json_t **out);

/* Overrides the choice that was made for the site, if the matrix has a row for it. */
void matrix_apply(const json_t *matrix, const struct machine *machine, struct site *site,
                  struct texts *texts);

#endif

/* Test data that any process can recompute: bytes to move, and an order to scatter them in. */
#ifndef FERRY_CLI_PATTERN_H
#define FERRY_CLI_PATTERN_H

#include <stdint.h>

/* Each seed names an endless stream of noise. Write `length` bytes of it, from `position`. */
void pattern_fill(void *memory, uint64_t length, uint64_t seed, uint64_t position);

/* The index of the first byte that pattern_fill() would change, or `length` if there is none. */
uint64_t pattern_mismatch(const void *memory, uint64_t length, uint64_t seed, uint64_t position);

/* Element `index` of a shuffle of 0 to count - 1, computed without a table. */
uint64_t pattern_shuffle(uint64_t index, uint64_t count, uint64_t seed);

#endif

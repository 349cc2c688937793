/*
 * Test memory and its contents. There is one endless, aperiodic stream of bytes; a pattern is a
 * position in it, so the bytes from offset n of pattern p are the pattern p + n.
 */
#ifndef HARNESS_MEMORY_H
#define HARNESS_MEMORY_H

#include "check.h"

#define PATTERN(number) ((uint64_t)(number) << 36)
#define MINE PATTERN(1)   /**< What the test process starts with. */
#define THEIRS PATTERN(2) /**< What a peer process starts with. */
#define MARKER PATTERN(3) /**< What reused memory is overwritten with. */

void pattern_fill(void *memory, uint64_t length, uint64_t pattern);
/** How many leading bytes match. */
uint64_t pattern_match(const void *memory, uint64_t length, uint64_t pattern);

void check_match(const char *file, int line, uint64_t matching, uint64_t length);
#define expect_pattern(memory, length, pattern)                                                    \
    check_match(HERE, pattern_match(memory, length, pattern), length)

uint64_t page_size(void);
/** Zeroed pages that last until the test ends, placed at @p hint if that is free. */
void *memory_zeroed(uint64_t length, uint64_t hint);
/** The same, or memory on the GPU that gpu.h says. */
void *memory_placed(uint64_t length, uint64_t hint);
/** memory_placed() that holds @p pattern. */
uint8_t *memory_private(uint64_t length, uint64_t pattern);
/** The same from ferry_alloc(), or on a GPU from its virtual-memory API. */
uint8_t *memory_shared(uint64_t length, uint64_t pattern);
/** Map a page where the test unmapped one, before anything else moves in. */
void memory_mend(void *page);
/** Tell ThreadSanitizer that accesses here overlap on purpose, or are ordered by another process.
 */
void memory_allow_races(const void *memory, uint64_t length);

static inline uint64_t address_of(const void *memory)
{
    return (uintptr_t)memory;
}

static inline void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

#endif

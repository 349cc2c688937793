/*
 * Test memory on a GPU, through whichever libcuda.so.1 the loader finds.
 *
 * FERRY_TEST_MY_GPU and FERRY_TEST_THEIR_GPU, each an ordinal, move what memory.h gives to a test
 * and to its peer processes there. No context stays current. Without a GPU the test is skipped.
 */
#ifndef HARNESS_GPU_H
#define HARNESS_GPU_H

#include "check.h"

enum { ON_HOST = -1 };

/** Set both variables, to an ordinal or ON_HOST, until the test ends. */
void gpu_place(int mine, int theirs);
/** Where this process puts its test memory. */
int gpu_placement(void);
/** Called once by a peer process. */
void gpu_become_peer(void);

/** Make the GPU's context current, until gpu_leave(). */
void gpu_enter(int ordinal);
void gpu_leave(void);

/** From cuMemAlloc(). It lasts until gpu_free() or the end of the test. */
void *gpu_allocate(int ordinal, uint64_t length);
/** The same from the virtual-memory API, with a handle for each granule. */
void *gpu_map(int ordinal, uint64_t length, bool shareable);
void gpu_free(void *memory);

/** Any thread may call these. The copy is from or to GPU memory, and waits for no other stream. */
bool gpu_holds(const void *memory);
void gpu_copy(void *to, const void *from, uint64_t length);

#endif

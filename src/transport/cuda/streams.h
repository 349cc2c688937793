/* Orders batches with the program's streams. Threads and failures are as in gpu.h. */
#ifndef FERRY_CUDA_STREAMS_H
#define FERRY_CUDA_STREAMS_H

#include "transport/cuda/gpus.h"

int stream_after(void *stream, uint64_t gpus, void (*done)(void *argument), void *argument);
int stream_hold(void *stream, uint64_t gpus, uint64_t deadline, struct gpu_hold **out);
void stream_release(struct gpu_hold *hold);

bool streams_are_held(void);

/* Unmapping and unpinning may wait for every stream, with the driver's locks taken, while a held
 * stream waits for copies that need those locks. So they go between these two calls: the first
 * waits until no stream is held, and until the second none can be. */
void holds_forbid(void);
void holds_allow(void);

#endif

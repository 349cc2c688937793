/* Copies many pieces with one launch. A copy is used by one thread at a time, and its GPU must have
 * been prepared. Failures are as in gpu.h. */
#ifndef FERRY_CUDA_COPY_H
#define FERRY_CUDA_COPY_H

#include "transport/cuda/gpus.h"

/* Adds to the GPU's pool of copies. Its context is current. */
int copies_grow(struct cuda_gpu *gpu);

/* Gives an empty copy, which copy_finish() returns to the pool whether or not it was launched. */
int copy_open(struct cuda_gpu *gpu, struct gpu_copy **out);

/* Both addresses are as the GPU's kernels see them. Returns how many leading bytes there was room
 * for. An empty copy has room for 64 MiB in WORK_SLICES pieces. */
uint64_t copy_add(struct gpu_copy *copy, cuda_address to, cuda_address from, uint64_t length);

/* Needs at least one piece. After a failure nothing is under way. */
int copy_launch(struct gpu_copy *copy, enum direction direction);

/* As in gpu.h. */
int copy_start(const struct gpu *gpu, bool to_gpu, void *pinned, const struct iovec *pieces,
               uint32_t count, struct gpu_copy **out);
bool copy_is_over(struct gpu_copy *copy);
int copy_finish(struct gpu_copy *copy);

/* Like copy_finish(), but leaves the thread's last error alone. */
void copy_discard(struct gpu_copy *copy);

#endif

/* Maps what a peer has shared. Any thread may call, and both calls may wait for the GPU. */
#ifndef FERRY_CUDA_MAPPING_H
#define FERRY_CUDA_MAPPING_H

#include "transport/cuda/gpus.h"
#include "transport/cuda/share.h"

struct mapping {
    uint8_t ticket[TICKET_BYTES];
    struct cuda_gpu *gpu; /* That reads it. */
    uint64_t start, end;  /* In the owner's addresses. */
    cuda_address reached; /* Where that GPU's kernels see `start`. */

    enum share_kind kind;
    cuda_address base; /* Of all that was mapped, */
    void *host_base;   /* and of a file, for the CPU. */
    uint64_t size;
};

/* Fills what follows the mapping's `gpu`. The caller closes @p fd. After a failure too, the mapping
 * is to be closed. */
cuda_result mapping_open(struct mapping *mapping, const struct share *share, int fd);

/* No copy may still read it. Waits until no stream is held. */
void mapping_close(const struct mapping *mapping);

#endif

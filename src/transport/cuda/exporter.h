/* The device of the cuda transport: it holds chunks, and tells peers how to map them. Threads and
 * failures are as in transport.h. */
#ifndef FERRY_CUDA_EXPORTER_H
#define FERRY_CUDA_EXPORTER_H

#include "transport/cuda/gpus.h"
#include "transport/cuda/share.h"

struct exporter {
    struct device device; /* Its `tend_fd` is the desk. */
    uint8_t desk_name[DESK_NAME_BYTES];

    pthread_mutex_t lock;
    struct list chunks;
};

/* The handle of a chunk. */
struct cuda_chunk {
    struct held_chunk held;
    struct list link;
    uint8_t ticket[TICKET_BYTES];
    uint64_t start, end;
    struct cuda_gpu *gpu; /* That copies into it. */
    cuda_address reached; /* Where that GPU's kernels see `start`. */
    int fd;               /* Of host memory, else -1. */
    uint64_t fd_offset;
};

static inline struct exporter *exporter_of(struct device *device)
{
    return container_of(device, struct exporter, device);
}

int exporter_register(struct device *device, const struct chunk *chunk, void **handle,
                      uint8_t *key);
void exporter_deregister(struct device *device, void *handle);

/* Answers the requests at the desk. */
uint64_t exporter_tend(struct device *device);

#endif

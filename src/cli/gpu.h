/* The program's own use of NVIDIA's driver, as any program that has GPU memory would make it.
 * For the main thread. A process that has called any of these must not fork and go on using them.
 */
#ifndef FERRY_CLI_GPU_H
#define FERRY_CLI_GPU_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/report.h"

/* The transport between GPUs of one host. */
#define GPU_TRANSPORT "cuda"

enum { MOST_GPUS = 64 };

struct gpu_info {
    char name[16]; /* "cuda:3" */
    char model[96];
    char bus[16];
    bool dma_buf, peer_memory; /* The ways in which a NIC could reach it on this host. */
};

struct gpus {
    char absence[256]; /* If there are none: what is missing. */
    bool broken;       /* A driver is installed and fails for another reason than having no GPU. */
    int driver;        /* The CUDA version that it supports, such as 12040, or 0. */
    unsigned count;
    struct gpu_info list[MOST_GPUS];
};

/* Initialises the driver, and creates no context. */
void gpus_find(struct gpus *out);

/* "12.4" */
struct figure gpus_driver_version(const struct gpus *gpus);

/* Chooses the GPU of this process's later allocations. It starts as 0. */
void gpu_choose(uint64_t ordinal);

/* Memory on that GPU, or pinned memory of the host's. It is not zeroed. */
int gpu_allocate(uint64_t length, bool pinned_host, void **out);
void gpu_free(void *memory, bool pinned_host);

/* One cuMemcpy, which has landed when this returns. */
int gpu_copy(void *to, const void *from, uint64_t length);

/* Times gpu_copy() of `length` bytes between new buffers, each on the GPU or else pinned. */
int gpu_time_copy(uint64_t length, bool from_gpu, bool to_gpu, uint64_t duration_ns,
                  double *bytes_per_second);

#endif

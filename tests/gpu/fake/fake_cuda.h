/*
 * A double of libcuda.so.1, and the handles that tests have on it. It implements <cuda.h>.
 *
 * Device memory faults when the CPU or a system call touches it. Queued work finishes late, in
 * stream order. What the driver refuses is refused with its error; what it leaves undefined prints
 * the reason and aborts. Any thread may call.
 *
 *   FAKE_CUDA_GPUS=2            how many GPUs the host has; CUDA_VISIBLE_DEVICES picks by number
 *   FAKE_CUDA_LACKS=dmabuf,...  the `lacks` that a process starts with
 *   FAKE_CUDA_INTERPRET=1       likewise `interprets`
 *   FAKE_CUDA_TRACE=1           prints each call
 */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Behaviour ---- */

/** Zero gives each field its usual value. */
struct fake_cuda_behaviour {
    uint64_t latency_ns; /**< From when a copy or kernel is queued until it touches memory. */
    bool stalled;        /**< Copies and kernels do not start at all. */
    bool interprets;     /**< Kernels run from their PTX, slowly, instead of from a model in C. */
    /** Any of: dmabuf, gpudirect, peer (between GPUs), ipc (opening handles), ordering (of a NIC's
     * writes), flush. */
    char lacks[64];
};

/** Work that is already queued keeps its latency. */
void fake_cuda_behave(const struct fake_cuda_behaviour *behaviour);
#define FAKE_CUDA_BEHAVE(...) fake_cuda_behave(&(struct fake_cuda_behaviour){__VA_ARGS__})

/** Calls whose name starts with @p prefix return @p result, until this is called with NULL. */
void fake_cuda_fail(const char *prefix, int result);
/** While broken, a GPU drops its queued work, and calls in its context fail. */
void fake_cuda_break(int ordinal, bool broken);

/* ---- What happened ---- */

struct fake_cuda_counts {
    bool initialised;
    uint64_t contexts;      /**< A bit for each GPU that has ever had one. */
    uint64_t imports;       /**< Mappings of other processes' memory, now. */
    uint64_t handles;       /**< Of the virtual-memory API, not yet released. */
    uint64_t pinned_bytes;  /**< Now. */
    uint64_t queued;        /**< Operations in all streams, now. */
    uint64_t queued_copies; /**< Those of them that move bytes. */
    uint64_t interpreted;   /**< Launches that ran from PTX. */
};

struct fake_cuda_counts fake_cuda_counts(void);
/** Calls so far whose name starts with @p prefix; "cu" counts all. */
uint64_t fake_cuda_calls(const char *prefix);

/* ---- For a double of a NIC ---- */

/** What a dma-buf of the double reads as. */
struct fake_cuda_dmabuf {
    uint64_t address, length;
};

bool fake_cuda_holds(uint64_t address);
/** A NIC's copy. Either end may be in host or in device memory. */
void fake_cuda_dma(uint64_t to, uint64_t from, uint64_t length);

#endif

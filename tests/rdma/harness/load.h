/* A thread that writes a pair's memory, reads it back and checks it, again and again. */
#ifndef RDMA_HARNESS_LOAD_H
#define RDMA_HARNESS_LOAD_H

#include "nics.h"

struct load;

/** Returns once a round has succeeded. */
struct load *load_start(const struct pair *pair);
/** Wait for a whole round that starts after this call. */
void load_await_round(struct load *load);
/** Wait until the device has carried more than probes could account for. */
void load_await_traffic(struct load *load, const char *nic);
/** Print the longest time that a batch made no progress, since the previous call. */
void load_report_stall(struct load *load, const char *event);
/** Every batch succeeded, and every byte was right. */
void load_finish(struct load *load);

#endif

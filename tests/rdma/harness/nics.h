/* This host's RDMA devices, shared out between the test's engine and its peer process. */
#ifndef RDMA_HARNESS_NICS_H
#define RDMA_HARNESS_NICS_H

#include "capture.h"

enum { MOST_NICS = 4 };

struct nics {
    size_t count;
    const char *names[MOST_NICS];
    const char *list; /**< With commas. */
};

/** The first half of the usable devices, and the second. A lone device is in both. */
struct nics our_nics(void);
struct nics their_nics(void);

/** PAIR(), with each side on its own devices. */
struct pair rdma_pair_open(struct pair_options options);
#define RDMA_PAIR(...) rdma_pair_open((struct pair_options){__VA_ARGS__})
/** A checked write and a checked read of the whole memory. @p route may be NULL. */
void expect_exact(const struct pair *pair, const char *route);

/** What @p engine says of a device, which it must have found. */
struct ferry_device_info nic_info(struct ferry_engine *engine, const char *name);
/** Wait until a new engine can use the device, and describes it with @p wanted. */
void await_nic_detail(const char *name, const char *wanted);
/** Packets sent and received, by the device's own count. */
uint64_t nic_packets(const char *name);
/** Bytes that @p engine has read and written through a transport's device, or all for NULL. */
uint64_t bytes_through(struct ferry_engine *engine, const char *transport_name, const char *device);
/** Resources of a kind, such as "qp" or "mr", that the kernel lists for a process. */
uint64_t kernel_resources(const char *kind, pid_t pid);

#endif

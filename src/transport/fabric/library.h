/* libfabric, loaded at run time. Any thread may call. */
#ifndef FERRY_FABRIC_LIBRARY_H
#define FERRY_FABRIC_LIBRARY_H

/* First, since libfabric defines container_of unless it is defined. */
#include "base/list.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>

/* The rest of its interface is inline, and calls through the objects that these make. */
struct libfabric {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    uint32_t api; /* The version to ask for. */
};

/* Constant once loaded. */
extern struct libfabric libfabric;

/* NULL, or why it cannot be loaded. Repeatable. */
const char *libfabric_load(void);

/* Bracket every use of its objects, without nesting. False, and nothing to leave, once the process
 * is exiting: the library then frees its providers under the threads that still run. */
bool libfabric_enter(void);
void libfabric_leave(void);

#endif

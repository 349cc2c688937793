/* Resolves a host name on a thread of its own, so that a slow name service delays nobody else. */
#ifndef FERRY_BASE_LOOKUP_H
#define FERRY_BASE_LOOKUP_H

#include "base/address.h"
#include "base/loop.h"

struct lookup;

/* Wakes @p task when the answer is in, unless the lookup was closed first. */
int lookup_start(const struct host_port *name, struct task *task, struct lookup **out);

/* FERRY_PENDING until the answer is in. */
int lookup_result(struct lookup *lookup, struct addresses *out);

/* Never waits for the answer. NULL is allowed. */
void lookup_close(struct lookup *lookup);

#endif

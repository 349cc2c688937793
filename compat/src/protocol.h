/* Mooncake's `protocol` argument. Unless it names a special network it does not narrow the
 * transports, there or here. Functions return a ferry_status, and log a failure. */
#ifndef DROPIN_PROTOCOL_H
#define DROPIN_PROTOCOL_H

#include <ferry/engine.h>

#include "variables.h"

/* Whether this build has the module of a transport. */
bool protocol_is_built(const char *transport);

/* Sets *is_ours unless a variable has already chosen the transports. */
int protocol_choose(struct choices *choices, const char *protocol, bool *is_ours);

/* Say what the engine uses in place of a network that it lacks, or fail if it should have it. */
int protocol_check(struct ferry_engine *engine, const char *protocol);

/* The engine's devices, to be freed. NULL, with a count of 0, if memory runs out. */
struct ferry_device_info *devices_list(struct ferry_engine *engine, size_t *count);

bool transport_is_used(struct ferry_engine *engine, const char *transport);

/* Such as "local, rdma/mlx5_0, tcp". Cut short if it does not fit. */
void transports_describe(struct ferry_engine *engine, char *text, size_t size);

#endif

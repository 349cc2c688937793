/* The engine is the target, and the input plays its callers. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include "script.h"

enum target_verb {
    CALL = SIDE_VERB, /* The operand is the wire, with ON_UNIX_SOCKET or not. */
    TOGGLE_REGION,    /* Registers or unregisters the region that the operand numbers. */
    REVOKE,
};

enum { ON_UNIX_SOCKET = WIRES };

/* Offsets in the arena of the regions, which do not start or end on a page boundary. The first
 * two touch, so that a range can run from one into the other. */
enum {
    REGION_BYTES = 12000,
    WRITABLE = 1000,
    READ_ONLY = WRITABLE + REGION_BYTES,
    LOCAL_ONLY = 32008,
    ALSO_WRITABLE = 48008,
};

/* These add steps. Sessions are on wire 0 and rails on wire 1. */
enum { SESSION, RAIL };

void say_hello(unsigned options, uint64_t serial, uint64_t attempt);
void open_rail(unsigned options, uint64_t id);
void put_range(struct buffer *script, uint64_t offset, uint32_t length);

#endif

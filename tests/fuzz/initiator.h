/* The engine is the initiator, and the input plays its peer and the batches submitted to it. */
#ifndef FUZZ_INITIATOR_H
#define FUZZ_INITIATOR_H

#include "script.h"

/* The operand numbers one of BATCHES places, each with memory of its own. */
enum initiator_verb {
    SUBMIT = SIDE_VERB, /* A u8 of submit_flag, then entries; see put_entry(). */
    CANCEL,
    QUERY,
    TOGGLE_REGION, /* Registers or unregisters that memory. */
};

enum { BATCHES = 4 };

enum submit_flag { NOTIFYING = 1, DRIVEN = 2, URGENT = 4 };

/* These add steps. The engine dials its session on wire 0, and its first rail on wire 1. */
enum { SESSION, RAIL };

struct buffer *submit(unsigned place, unsigned flags);
void put_entry(struct buffer *script, enum ferry_op op, uint64_t peer_offset, uint32_t length);

/* The peer's half of a handshake, once it has had @p received messages. */
void welcome(unsigned options, uint64_t attempt, uint64_t received);

/* Announces all of the peer's memory. */
void announce(unsigned options);

void accept_rail(unsigned options, uint64_t id);
void answer(uint64_t request);

#endif

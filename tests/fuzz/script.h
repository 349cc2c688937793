/*
 * An input is a byte of options and then a script of steps, each of which is what the peer sends
 * or what the engine's own caller does. A step is a marker, a verb, an operand and any bytes up
 * to the next marker, so that a mutation inside one step leaves the others as they were.
 *
 * A fuzzer is a side (target.c or initiator.c) and a file with its prelude and seeds.
 */
#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H

#include "arena.h"
#include "engine/protocol.h"
#include "simulation.h"
#include "transport/local/neighbour.h"
#include "transport/stream/frame.h"

enum option {
    WITH_TOKEN = 1,
    WITH_SEAMS = 2, /* Chunks of a page, and operations of at most SMALL_OPERATION bytes. */
    WITH_SMALL_BUFFERS = 4,
    WITH_TWO_STREAMS = 8,
    WITH_LOCAL = 16,   /* The local transport is allowed beside tcp. */
    WITH_MAPPING = 32, /* These two are the ways of reading it that a prelude's peer offers. */
    WITH_MEMORY = 64,
};

enum { SMALL_OPERATION = 1000 };

enum verb {
    SEND,
    SEND_FRAME, /* The same, after a u32 with the length. */
    HANG_UP,
    WAIT,      /* The operand is in tenths of a second. */
    SIDE_VERB, /* From here on they are the side's. */
    VERBS = 8,
};

/* Or-ed into a verb. */
enum manner {
    AT_ONCE = 0x40, /* The next step comes before the engine has run. */
    UNREAD = 0x80,  /* What the engine sends is left in its sockets. */
};

/* Stands in an input for this host's address on the local transport, with its length. */
#define THIS_HOST "$host"

/* ---- A side provides these. ---- */

void side_open(struct ferry_engine *opened);
void side_act(unsigned verb, unsigned operand, struct reader *bytes);

/* After each step; and after the last, before the engine closes. */
void side_observe(void);
void side_finish(void);

/* ---- A fuzzer provides these. ---- */

/* Adds the steps that are played before each input. */
void write_prelude(unsigned options);
void write_seeds(void);

/* ---- They are written with these. Put a step's bytes into the buffer that it gives. ---- */

struct buffer *step(unsigned verb, unsigned operand);
struct buffer *message(unsigned wire, enum message_type type);
struct buffer *stream_frame(unsigned wire, enum frame_type type, uint32_t value);

void put_filler(struct buffer *script, uint8_t byte, size_t length);

/* What @p prover sends, given the options and a challenge of RANDOM_BYTE. */
void put_proof_for(struct buffer *script, unsigned options, enum prover prover,
                   const struct hello *hello);

/* The set of enum reach that the options ask for. */
unsigned reach_of(unsigned options);

void seed_begin(unsigned options);

/* Plays the seed and saves it. It must take one of the engine's counters to @p least, so that a
 * seed cannot quietly stop reaching the code that it is for. */
void seed_end(const char *counter_name, uint64_t least);

#endif

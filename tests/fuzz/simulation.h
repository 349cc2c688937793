/* Runs a real engine on the calling thread, so that an input always does the same thing. Loops,
 * waits, time and randomness are simulated, and every socket is one end of a socketpair. */
#ifndef FUZZ_SIMULATION_H
#define FUZZ_SIMULATION_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* A broken promise is a finding, in any build type. */
#define require(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Every id, nonce and ticket is made of this byte. */
enum { RANDOM_BYTE = 0x5a };

/* Requires that the previous engine left no task behind. */
void simulation_reset(void);

/* Runs tasks until none has anything to do, and returns whether any had. */
bool simulation_run(void);

/* Lets time pass, and runs each timer when it is due. */
void simulation_wait(uint64_t nanoseconds);

/* The far ends of the engine's connections. One that the engine dials takes the lowest free wire,
 * and is refused if there is none. */
enum { WIRES = 8 };

/* Requires that the previous engine left no socket open. A small buffer makes for short sends. */
void wires_reset(bool small_buffers);

/* Calls the engine's port, or its Unix socket. */
void wire_call(unsigned wire, bool on_port);

/* These do nothing on a free wire. */
void wire_send(unsigned wire, const void *bytes, size_t length);
void wire_hang_up(unsigned wire);

/* Discards what the engine has sent, and frees the wires that it closed. False if nothing came. */
bool wires_drain(void);

#endif

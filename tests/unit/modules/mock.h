/*
 * The transport "mock": a strict stand-in for an RDMA card, between engines in one process. It is
 * one-sided, addresses by key and offset, needs registered memory, and finishes works late and
 * out of order. Each of its devices, "mock0" and "mock1", reaches the peer's of the same name.
 *
 * A test finds `mock_panel` with dlsym. Any thread may use it.
 */
#ifndef MODULES_MOCK_H
#define MODULES_MOCK_H

#include <stdatomic.h>

enum {
    MOCK_DEVICES = 2,
    MOCK_MAX_REGISTRATION = 64 << 10,
    MOCK_MAX_OPERATION = 5000,
};

enum mock_health {
    MOCK_HEALTHY,
    MOCK_FAILED,  /* Rails fail as soon as they are used. */
    MOCK_STALLED, /* They go silent. */
    MOCK_HOLDING, /* Likewise, and their writes land at the last moment: as the target fences. */
};

struct mock_panel {
    /* The test's. */
    _Atomic enum mock_health health[MOCK_DEVICES];
    atomic_int registrations_until_failure; /* The one that finds it at 0 fails; -1 for never. */
    atomic_bool slow_fences;                /* One with held writes lasts until this is cleared. */

    /* The module's. */
    atomic_int registrations, rails; /* That exist now. */
    atomic_int held_writes;
    atomic_int waiting_fences;
    const char *_Atomic violation; /* Of transport.h by the engine; NULL if there was none. */
};

#endif

/* The part of a host that other processes read. They take no lock, so an entry's id is set last
 * and cleared first, and a reader looks at it again after copying. */
#ifndef FAKE_TABLE_H
#define FAKE_TABLE_H

#include "core.h"

enum { PORT_SLOTS = 1 << 16 };

struct port_entry {
    _Atomic uint32_t id; /**< Its slot, under a generation. 0 while it is free. */
    _Atomic uint32_t polls;
    _Atomic uint64_t partner;
    int nic;
    struct terms terms;
    uint64_t doorbell_inode;
};

struct key_entry {
    _Atomic uint32_t id;
    struct grant grant;
};

struct table {
    _Atomic uint32_t down; /**< A bit for each NIC. */
    struct port_entry ports[PORT_SLOTS];
    struct key_entry keys[KEY_SLOTS];
};

extern struct table own_table;

/** Returns its id. */
uint32_t port_entry_open(int nic, struct terms terms);
void port_entry_close(uint32_t id);

static inline uint64_t partner_name(struct address address)
{
    return (uint64_t)address.pid << 32 | address.port;
}

#endif

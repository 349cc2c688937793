#include "table.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct slots {
    uint32_t capacity, used, free_count;
    uint32_t *free;
};

struct table own_table;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t free_ports[PORT_SLOTS], free_keys[KEY_SLOTS];
static struct slots ports = {PORT_SLOTS, 0, 0, free_ports}, keys = {KEY_SLOTS, 0, 0, free_keys};
static _Atomic uint64_t latest_secret;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

/* Slot 0 is never used, so that a zeroed key or address reaches nothing. */
static uint32_t slot_take(struct slots *slots)
{
    lock();
    uint32_t slot = slots->free_count > 0 ? slots->free[--slots->free_count] : ++slots->used;
    unlock();
    misuse_if(slot >= slots->capacity, "more than %u keys or ports are open", slots->capacity);
    return slot;
}

static void slot_give(struct slots *slots, uint32_t slot)
{
    lock();
    slots->free[slots->free_count++] = slot;
    unlock();
}

struct address host_address(uint32_t port)
{
    return (struct address){(uintptr_t)&own_table, getpid(), port};
}

uint32_t port_entry_open(int nic, struct terms terms)
{
    /* Under Yama only ancestors may read a process, unless it says otherwise. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    struct stat doorbell = {0};
    if (terms.doorbell != 0)
        fstat(terms.doorbell, &doorbell);

    uint32_t slot = slot_take(&ports);
    struct port_entry *entry = &own_table.ports[slot];
    entry->nic = nic;
    entry->terms = terms;
    entry->doorbell_inode = doorbell.st_ino;
    entry->partner = 0;
    entry->id = host_serial() * PORT_SLOTS + slot;
    return entry->id;
}

void port_entry_close(uint32_t id)
{
    own_table.ports[id % PORT_SLOTS].id = 0;
    slot_give(&ports, id % PORT_SLOTS);
}

uint32_t key_open(int nic, struct grant grant, bool writable)
{
    uint32_t slot = slot_take(&keys);
    own_table.keys[slot].grant = grant;
    own_table.keys[slot].id = host_serial();
    latest_secret = grant.secret;
    host_count(nic, FAKE_LIVE_KEYS, 1);
    host_count(nic, FAKE_WRITABLE_KEYS, writable);
    return slot;
}

void key_close(int nic, uint32_t slot)
{
    own_table.keys[slot].id = 0;
    slot_give(&keys, slot);
    host_count(nic, FAKE_LIVE_KEYS, -1);
}

uint64_t fake_latest_secret(void)
{
    return latest_secret;
}

void fake_set_down(int nic, bool down)
{
    uint32_t bits = nic == EVERY_NIC ? UINT32_MAX : 1U << nic;
    if (down)
        own_table.down |= bits;
    else
        own_table.down &= ~bits;
}

#include "arena.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simulation.h"
#include "transport/local/neighbour.h"

enum { GUARD_BYTE = 0xa5, COOKIE_BYTES = 16 };

static const char cookie[COOKIE_BYTES] = "the peer's own.";

static uint8_t *arena;
static uint8_t expected[ARENA_BYTES];
static int peer_file;
static uint64_t peer_inode;

static void *map_at(uintptr_t address, size_t length, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap((void *)address, length, PROT_READ | PROT_WRITE, flags, fd, 0);
    require(memory == (void *)address);
    return memory;
}

static void map_both(void)
{
    struct stat about;
    arena = map_at(ARENA_BASE, ARENA_BYTES, -1);
    peer_file = memfd_create("peer", MFD_ALLOW_SEALING);
    require(peer_file >= 0 && ftruncate(peer_file, PEER_BYTES) == 0);
    require(fcntl(peer_file, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && fstat(peer_file, &about) == 0);
    peer_inode = about.st_ino;
    memcpy(map_at(PEER_BASE, PEER_BYTES, peer_file), cookie, COOKIE_BYTES);
}

void arena_reset(void)
{
    if (arena == NULL)
        map_both();
    ASAN_UNPOISON_MEMORY_REGION(arena, ARENA_BYTES);
    memset(arena, GUARD_BYTE, ARENA_BYTES);
    memset(expected, GUARD_BYTE, ARENA_BYTES);
    ASAN_POISON_MEMORY_REGION(arena, ARENA_BYTES);
}

void *arena_lend(size_t offset, size_t length)
{
    require(offset % 8 == 0 && offset + length <= ARENA_BYTES);
    ASAN_UNPOISON_MEMORY_REGION(arena + offset, length);
    require(memcmp(arena + offset, expected + offset, length) == 0);
    return arena + offset;
}

void arena_take_back(size_t offset, size_t length, bool was_writable)
{
    if (was_writable)
        memcpy(expected + offset, arena + offset, length);
    ASAN_POISON_MEMORY_REGION(arena + offset, length);
}

void arena_check(void)
{
    arena_lend(0, ARENA_BYTES);
}

void put_peer_file(struct buffer *out)
{
    put_u32(out, (uint32_t)peer_file);
    put_u64(out, peer_inode);
}

void put_local_key(struct buffer *script, bool shared)
{
    static const uint8_t ordinary[LOCAL_KEY_BYTES];
    if (shared) {
        put_raw(script, PEER_FILE, strlen(PEER_FILE));
        put_u64(script, PEER_BASE);
    } else {
        put_raw(script, ordinary, sizeof(ordinary));
    }
}

void put_introduction(struct buffer *script, unsigned reach)
{
    put_u32(script, COOKIE_BYTES + 8 + LOCAL_KEY_BYTES);
    put_raw(script, cookie, COOKIE_BYTES);
    put_u64(script, reach & REACH_MEMORY ? PEER_BASE : 0);
    put_local_key(script, reach & REACH_MAPPING);
}

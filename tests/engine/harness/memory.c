#include "memory.h"

#include "cleanup.h"
#include "gpu.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Checking gigabytes under a sanitizer would take minutes and test only this file. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

enum { BOUNCE_BYTES = 128 * 1024 };

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

/* Present only when ThreadSanitizer is linked. */
void AnnotateBenignRaceSized(const char *file, int line, const volatile void *memory, size_t length,
                             const char *reason) __attribute__((weak));

UNINSTRUMENTED static inline uint64_t word_at(uint64_t position)
{
    uint64_t word = position / 8 * 0x9e3779b97f4a7c15U;
    return word ^ (word >> 29);
}

UNINSTRUMENTED static inline uint8_t byte_at(uint64_t position)
{
    return (uint8_t)(word_at(position) >> (position % 8 * 8));
}

UNINSTRUMENTED static void host_fill(void *memory, uint64_t length, uint64_t pattern)
{
    uint8_t *bytes = memory;
    uint64_t done = 0;
    for (; done < length && (pattern + done) % 8 != 0; done++)
        bytes[done] = byte_at(pattern + done);
    for (; length - done >= 8; done += 8)
        *(unaligned_word *)(bytes + done) = htole64(word_at(pattern + done));
    for (; done < length; done++)
        bytes[done] = byte_at(pattern + done);
}

UNINSTRUMENTED static uint64_t host_match(const void *memory, uint64_t length, uint64_t pattern)
{
    const uint8_t *bytes = memory;
    uint64_t done = 0;
    for (; done < length && (pattern + done) % 8 != 0; done++)
        if (bytes[done] != byte_at(pattern + done))
            return done;
    while (length - done >= 8 &&
           *(const unaligned_word *)(bytes + done) == htole64(word_at(pattern + done)))
        done += 8;
    while (done < length && bytes[done] == byte_at(pattern + done))
        done++;
    return done;
}

void pattern_fill(void *memory, uint64_t length, uint64_t pattern)
{
    if (!gpu_holds(memory)) {
        host_fill(memory, length, pattern);
        return;
    }
    uint8_t bounce[BOUNCE_BYTES];
    for (uint64_t done = 0; done < length; done += sizeof(bounce)) {
        uint64_t piece = MIN(length - done, sizeof(bounce));
        host_fill(bounce, piece, pattern + done);
        gpu_copy((uint8_t *)memory + done, bounce, piece);
    }
}

uint64_t pattern_match(const void *memory, uint64_t length, uint64_t pattern)
{
    if (!gpu_holds(memory))
        return host_match(memory, length, pattern);
    uint8_t bounce[BOUNCE_BYTES];
    for (uint64_t done = 0; done < length; done += sizeof(bounce)) {
        uint64_t piece = MIN(length - done, sizeof(bounce));
        gpu_copy(bounce, (const uint8_t *)memory + done, piece);
        uint64_t matching = host_match(bounce, piece, pattern + done);
        if (matching < piece)
            return done + matching;
    }
    return length;
}

void check_match(const char *file, int line, uint64_t matching, uint64_t length)
{
    if (matching != length)
        fail_at(file, line, "byte %" PRIu64 " of %" PRIu64 " is wrong", matching, length);
}

uint64_t page_size(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

struct mapping {
    void *base;
    uint64_t length;
};

static void unmap(void *object)
{
    struct mapping *mapping = object;
    munmap(mapping->base, mapping->length);
    free(mapping);
}

void *memory_zeroed(uint64_t length, uint64_t hint)
{
    void *base = mmap(pointer_to(hint), length, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(base != MAP_FAILED);
    madvise(base, length, MADV_HUGEPAGE);
    struct mapping *mapping = malloc(sizeof(*mapping));
    require(mapping != NULL);
    *mapping = (struct mapping){base, length};
    cleanup_add(CLEANUP_RESOURCES, unmap, mapping);
    return base;
}

void *memory_placed(uint64_t length, uint64_t hint)
{
    int gpu = gpu_placement();
    return gpu == ON_HOST ? memory_zeroed(length, hint) : gpu_allocate(gpu, length);
}

uint8_t *memory_private(uint64_t length, uint64_t pattern)
{
    uint8_t *memory = memory_placed(length, 0);
    pattern_fill(memory, length, pattern);
    return memory;
}

static void free_shared(void *memory)
{
    expect_ok(ferry_free(memory));
}

uint8_t *memory_shared(uint64_t length, uint64_t pattern)
{
    void *memory = NULL;
    if (gpu_placement() == ON_HOST) {
        expect_ok(ferry_alloc(length, &memory));
        cleanup_add(CLEANUP_RESOURCES, free_shared, memory);
    } else {
        memory = gpu_map(gpu_placement(), length, true);
    }
    pattern_fill(memory, length, pattern);
    return memory;
}

void memory_mend(void *page)
{
    require(mmap(page, page_size(), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page);
}

void memory_allow_races(const void *memory, uint64_t length)
{
    if (AnnotateBenignRaceSized != NULL)
        AnnotateBenignRaceSized(HERE, memory, length, "transfer memory");
}

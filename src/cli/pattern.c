#include "cli/pattern.h"

#include <endian.h>
#include <string.h>

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

void pattern_fill(void *memory, uint64_t length, uint64_t seed, uint64_t position)
{
    unsigned char *next = memory;
    uint64_t counter = mix(seed) + position / 8;
    for (uint64_t skip = position % 8; length > 0; skip = 0) {
        uint64_t word = htole64(mix(counter++));
        uint64_t part = length < 8 - skip ? length : 8 - skip;
        if (part == 8) /* A constant size compiles to one store. */
            memcpy(next, &word, 8);
        else
            memcpy(next, (unsigned char *)&word + skip, part);
        next += part;
        length -= part;
    }
}

uint64_t pattern_mismatch(const void *memory, uint64_t length, uint64_t seed, uint64_t position)
{
    unsigned char expected[4096];
    for (uint64_t done = 0; done < length; done += sizeof(expected)) {
        const unsigned char *actual = (const unsigned char *)memory + done;
        uint64_t part = length - done < sizeof(expected) ? length - done : sizeof(expected);
        pattern_fill(expected, part, seed, position + done);
        if (memcmp(actual, expected, part) == 0)
            continue;
        for (uint64_t i = 0; i < part; i++)
            if (actual[i] != expected[i])
                return done + i;
    }
    return length;
}

/* A Feistel network permutes the next power of four; repeating it walks back into range. */
uint64_t pattern_shuffle(uint64_t index, uint64_t count, uint64_t seed)
{
    unsigned half = (unsigned)(65 - __builtin_clzll(count)) / 2;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    uint64_t key = mix(seed);
    do {
        for (uint64_t round = 0; round < 4; round++) {
            uint64_t low = index & mask;
            index = low << half | ((index >> half ^ mix(key + (round << 32) + low)) & mask);
        }
    } while (index >= count);
    return index;
}

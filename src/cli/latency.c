#include "cli/latency.h"

/* A bucket is a tiny float: a shift, then the LATENCY_BITS bits after the leading one. */
static uint64_t bucket_of(uint64_t ns)
{
    unsigned shift = (unsigned)(63 - LATENCY_BITS - __builtin_clzll(ns | 1U << LATENCY_BITS));
    return ((uint64_t)shift << LATENCY_BITS) + (ns >> shift);
}

static uint64_t top_of(uint64_t bucket)
{
    uint64_t shift = bucket >> LATENCY_BITS > 0 ? (bucket >> LATENCY_BITS) - 1 : 0;
    return ((bucket - (shift << LATENCY_BITS) + 1) << shift) - 1;
}

void latency_add(struct latency *latency, uint64_t ns)
{
    latency->count++;
    latency->buckets[bucket_of(ns)]++;
    if (ns > latency->longest_ns)
        latency->longest_ns = ns;
}

void latency_merge(struct latency *into, const struct latency *from)
{
    into->count += from->count;
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
    if (from->longest_ns > into->longest_ns)
        into->longest_ns = from->longest_ns;
}

uint64_t latency_at(const struct latency *latency, uint64_t thousandths)
{
    uint64_t seen = 0;
    for (unsigned i = 0; i < LATENCY_BUCKETS && top_of(i) < latency->longest_ns; i++) {
        seen += latency->buckets[i];
        if (seen * 1000 >= latency->count * thousandths)
            return top_of(i);
    }
    return latency->longest_ns;
}

/* Linked into a conformance suite with --wrap, it registers the local memory of every pair. Most
 * tests leave that out, and CUDA IPC carries only registered memory. */
#include "harness/suite.h"

struct pair real_pair_open(struct pair_options options) __asm__("__real_pair_open");
struct pair registered_pair_open(struct pair_options options) __asm__("__wrap_pair_open");

struct pair registered_pair_open(struct pair_options options)
{
    struct pair pair = real_pair_open(options);
    if (!options.offered)
        expect_ok(ferry_register(pair.channel, pair.local, pair.length,
                                 REGION_OPTIONS(.access = FERRY_LOCAL_ONLY)));
    return pair;
}

#include "pair.h"

#include <sched.h>

struct pair pair_open(struct pair_options options)
{
    struct pair pair = {.length = options.length != 0 ? options.length : MIB};
    pair.process = process_start(&options.process);
    pair.remote =
        (options.shared ? remote_shared : remote_private)(pair.process, pair.length, THEIRS);
    remote_register(pair.process, pair.remote, pair.length, NULL, FERRY_READ_WRITE);

    pair.engine = engine_open(NULL, options.settings);
    pair.channel = ferry_engine_channel(pair.engine);
    pair.address = ferry_engine_address(pair.engine);
    pair.local = (options.shared ? memory_shared : memory_private)(pair.length, MINE);
    if (options.offered) {
        memory_allow_races(pair.local, pair.length);
        expect_ok(ferry_register(pair.channel, pair.local, pair.length, NULL));
    }
    bool isolated = options.process.namespaces & CLONE_NEWNET;
    if (options.proxied)
        pair.proxy = proxy_open(pair.process->address, isolated ? pair.process->pid : 0);
    pair.peer = peer_open(pair.channel,
                          options.proxied ? proxy_address(pair.proxy) : pair.process->address);
    return pair;
}

struct ferry_entry pair_entry(const struct pair *pair, uint32_t op, uint64_t offset,
                              uint64_t length)
{
    return (struct ferry_entry){pair->local + offset, pair->remote + offset, length, op, 0};
}

struct ferry_entry pair_whole(const struct pair *pair, uint32_t op)
{
    return pair_entry(pair, op, 0, pair->length);
}

struct ferry_entry pair_reversed(const struct pair *pair, uint32_t op)
{
    return (struct ferry_entry){pointer_to(pair->remote), address_of(pair->local), pair->length, op,
                                0};
}

struct ferry_batch *pair_start_endless(const struct pair *pair, uint32_t op)
{
    struct ferry_batch *batch = submit_endless(pair->peer, pair_whole(pair, op), NULL);
    await_progress(batch, 0);
    return batch;
}

void pair_refill(const struct pair *pair)
{
    pattern_fill(pair->local, pair->length, MINE);
    remote_fill(pair->process, pair->remote, pair->length, THEIRS);
}

static void expect_local(const struct pair *pair, uint64_t from, uint64_t to, uint64_t pattern)
{
    check_match(HERE, from + pattern_match(pair->local + from, to - from, pattern), to);
}

static void expect_remote(const struct pair *pair, uint64_t from, uint64_t to, uint64_t pattern)
{
    check_match(HERE, from + remote_match(pair->process, pair->remote + from, to - from, pattern),
                to);
}

void expect_untouched(const struct pair *pair)
{
    expect_local(pair, 0, pair->length, MINE);
    expect_remote(pair, 0, pair->length, THEIRS);
}

void expect_only_moved(const struct pair *pair, struct ferry_entry entry)
{
    uint64_t here = address_of(entry.local) - address_of(pair->local);
    uint64_t there = entry.remote - pair->remote;
    bool read = entry.op == FERRY_READ;
    expect_local(pair, 0, here, MINE);
    expect_local(pair, here, here + entry.length, read ? THEIRS + there : MINE + here);
    expect_local(pair, here + entry.length, pair->length, MINE + here + entry.length);
    expect_remote(pair, 0, there, THEIRS);
    expect_remote(pair, there, there + entry.length, read ? THEIRS + there : MINE + here);
    expect_remote(pair, there + entry.length, pair->length, THEIRS + there + entry.length);
}

void expect_working(struct ferry_peer *peer, struct process *process)
{
    struct pair pair = {.process = process, .length = 64 * KIB};
    pair.local = memory_private(pair.length, MINE);
    pair.remote = remote_region(process, pair.length, THEIRS);
    for_each_op (op) {
        pair_refill(&pair);
        expect_ok(transfer(peer, pair_whole(&pair, op)));
        expect_only_moved(&pair, pair_whole(&pair, op));
    }
}

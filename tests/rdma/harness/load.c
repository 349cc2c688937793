#include "load.h"

struct load {
    struct pair pair;
    pthread_t thread;
    atomic_bool stopping;
    _Atomic uint64_t rounds;
    _Atomic uint64_t longest_stall;
    atomic_bool failed; /* Set after `failure` is written. */
    char failure[512];
};

static int run_watched(struct load *load, uint32_t op)
{
    struct ferry_entry entry = pair_whole(&load->pair, op);
    struct ferry_batch *batch = NULL;
    int status = ferry_submit(load->pair.peer, &entry, 1, NULL, &batch);
    if (status != FERRY_OK)
        return status;
    uint64_t progress = 0;
    uint64_t moved_at = now();
    do {
        status = ferry_batch_wait(batch, 5 * MILLISECOND);
        if (now() - moved_at > load->longest_stall)
            load->longest_stall = now() - moved_at;
        if (ferry_batch_progress(batch) > progress) {
            progress = ferry_batch_progress(batch);
            moved_at = now();
        }
    } while (status == FERRY_PENDING);
    snprintf(load->failure, sizeof(load->failure), "%s", ferry_last_error());
    ferry_batch_free(batch);
    return status;
}

static bool run_round(struct load *load, uint64_t pattern)
{
    const struct pair *pair = &load->pair;
    pattern_fill(pair->local, pair->length, pattern);
    if (run_watched(load, FERRY_WRITE) != FERRY_OK)
        return false;
    memset(pair->local, 0, pair->length);
    if (run_watched(load, FERRY_READ) != FERRY_OK)
        return false;
    uint64_t matching = pattern_match(pair->local, pair->length, pattern);
    snprintf(load->failure, sizeof(load->failure), "byte %" PRIu64 " came back wrong", matching);
    return matching == pair->length;
}

static void *run_rounds(void *argument)
{
    struct load *load = argument;
    while (!load->stopping && !load->failed) {
        load->failed = !run_round(load, PATTERN(10 + load->rounds));
        load->rounds++;
    }
    return NULL;
}

static void stop(void *object)
{
    struct load *load = object;
    load->stopping = true;
    pthread_join(load->thread, NULL);
}

static void expect_no_failure(const struct load *load)
{
    if (load->failed)
        fail_at(HERE, "the load failed: %s", load->failure);
}

struct load *load_start(const struct pair *pair)
{
    struct load *load = memory_zeroed(sizeof(*load), 0);
    load->pair = *pair;
    load->thread = thread_start(run_rounds, load);
    cleanup_add(CLEANUP_ENGINES, stop, load);
    wait_until(load->rounds > 0);
    expect_no_failure(load);
    load->longest_stall = 0;
    return load;
}

void load_await_round(struct load *load)
{
    uint64_t wanted = load->rounds + 2;
    wait_until(load->rounds >= wanted || load->failed);
    expect_no_failure(load);
}

void load_await_traffic(struct load *load, const char *nic)
{
    enum { PACKETS = 500 };
    uint64_t wanted = nic_packets(nic) + PACKETS;
    /* Reading a counter is slow in the guest, and would itself hold up the load. */
    wait_until((pause_for(50 * MILLISECOND), nic_packets(nic) > wanted || load->failed));
    expect_no_failure(load);
}

void load_report_stall(struct load *load, const char *event)
{
    print_message("stall, %s: %" PRIu64 " ms\n", event,
                  atomic_exchange(&load->longest_stall, 0) / MILLISECOND);
}

void load_finish(struct load *load)
{
    cleanup_forget(load);
    stop(load);
    expect_no_failure(load);
}

/* Stopping, closing and being terminated, all with work in flight. */
#include "harness/suite.h"

#include <pthread.h>
#include <signal.h>

static void every_engine_has_its_own_id(void **state)
{
    uint64_t ids[] = {ferry_engine_id(engine_open(NULL, NULL)),
                      ferry_engine_id(engine_open(NULL, NULL)), PROCESS()->id, PROCESS()->id};
    for (size_t i = 0; i < COUNT(ids); i++) {
        assert_int_not_equal(ids[i], 0);
        for (size_t other = 0; other < i; other++)
            assert_int_not_equal(ids[i], ids[other]);
    }
}

struct waiter {
    struct ferry_batch *batch;
    struct ferry_channel *channel;
    struct ferry_peer *peer;
    int status;
};

static void *wait_for_ever(void *argument)
{
    struct waiter *waiter = argument;
    struct ferry_notification *notification = NULL;
    struct ferry_peer_info *info = NULL;
    if (waiter->batch != NULL)
        waiter->status = ferry_batch_wait(waiter->batch, FERRY_FOREVER);
    else if (waiter->channel != NULL)
        waiter->status = ferry_receive(waiter->channel, FERRY_FOREVER, &notification);
    else
        waiter->status = ferry_peer_query(waiter->peer, FERRY_FOREVER, &info);
    return NULL;
}

static void stop_wakes_every_waiter_and_leaves_memory_alone(void **state)
{
    struct pair pair = PAIR();
    struct ferry_batch *batch = pair_start_endless(&pair, FERRY_READ);
    process_freeze(pair.process);
    struct waiter waiters[] = {
        {.batch = batch}, {.batch = batch}, {.channel = pair.channel}, {.peer = pair.peer}};
    pthread_t threads[COUNT(waiters)];
    for (size_t i = 0; i < COUNT(waiters); i++)
        threads[i] = thread_start(wait_for_ever, &waiters[i]);
    linger();

    ferry_engine_stop(pair.engine);
    pattern_fill(pair.local, pair.length, MARKER);
    for (size_t i = 0; i < COUNT(waiters); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT(waiters); i++)
        expect_status(waiters[i].status, FERRY_E_CLOSED);
    process_thaw(pair.process);
    linger();
    expect_pattern(pair.local, pair.length, MARKER);
}

static void a_stopped_engine_refuses_everything_and_stops_listening(void **state)
{
    struct pair pair = PAIR(.offered = true);
    struct ferry_channel *channel = NULL;
    struct ferry_peer *peer = NULL;
    struct ferry_region_info region;
    expect_working(pair.peer, pair.process);
    ferry_engine_stop(pair.engine);
    ferry_engine_stop(pair.engine);
    endpoint_bind(port_of(pair.address));

    expect_status(transfer(pair.peer, pair_whole(&pair, FERRY_READ)), FERRY_E_CLOSED);
    expect_status(ferry_peer_region(pair.peer, "any", &region), FERRY_E_CLOSED);
    expect_status(ferry_peer_open(pair.channel, pair.address, NULL, &peer), FERRY_E_CLOSED);
    expect_status(ferry_channel_open(pair.engine, "late", &channel), FERRY_E_CLOSED);
    expect_status(ferry_register(pair.channel, memory_private(KIB, MINE), KIB, NULL),
                  FERRY_E_CLOSED);
    expect_status(ferry_revoke(pair.channel, FERRY_ALL_PEERS), FERRY_E_CLOSED);
    assert_true(readable(ferry_channel_fd(pair.channel), 0));
    assert_int_equal(counter(pair.engine, "batches_succeeded"), 2);
    ferry_peer_close(pair.peer);

    remote_submit(pair.process, pair.address, pair_reversed(&pair, FERRY_WRITE));
    expect_status(remote_finish(pair.process), FERRY_E_UNREACHABLE);
    expect_untouched(&pair);
}

static void stop_ends_a_peers_access_in_mid_transfer(void **state)
{
    for_each_op (op) {
        struct pair pair = PAIR(.offered = true, .shared = true);
        remote_submit_endless(pair.process, pair.address, pair_reversed(&pair, op));
        ferry_engine_stop(pair.engine);
        pattern_fill(pair.local, pair.length, MARKER);
        endpoint_bind(port_of(pair.address));
        expect_either(remote_finish(pair.process), FERRY_E_UNREACHABLE, FERRY_E_REVOKED);
        expect_pattern(pair.local, pair.length, MARKER);
    }
}

static void batches_and_notifications_outlive_their_engine(void **state)
{
    struct pair pair = PAIR();
    struct ferry_notification *notification = NULL;
    struct ferry_entry entry = pair_whole(&pair, FERRY_READ);
    struct ferry_batch *ended = submit(pair.peer, &entry, 1, NULL);
    expect_ok(finish(ended));
    expect_ok(notify(peer_open(pair.channel, pair.address), "kept"));
    expect_ok(ferry_receive(pair.channel, 0, &notification));
    struct ferry_batch *running = pair_start_endless(&pair, FERRY_WRITE);
    const char *address = text_of("%s", pair.address);
    engine_close(pair.engine);

    expect_ok(ferry_batch_wait(ended, 0));
    assert_memory_equal(ferry_batch_path(ended), transport(), strlen(transport()));
    ferry_batch_cancel(running);
    expect_status(ferry_batch_wait(running, 0), FERRY_E_CLOSED);
    assert_string_equal(notification->data, "kept");
    assert_string_equal(notification->sender, address);
    ferry_notification_free(notification);
}

static struct pair busy_in_both_directions(struct ferry_batch **batch)
{
    struct pair pair = PAIR(.offered = true);
    remote_submit_endless(pair.process, pair.address, pair_reversed(&pair, FERRY_READ));
    *batch = pair_start_endless(&pair, FERRY_WRITE);
    return pair;
}

static void expect_gone(const struct pair *pair, struct ferry_batch *batch, int wait_status)
{
    assert_int_equal(process_wait(pair->process), wait_status);
    endpoint_bind(port_of(pair->process->address));
    expect_either(finish(batch), FERRY_E_UNREACHABLE, FERRY_E_REVOKED);
}

static void sigterm_keeps_its_default_action(void **state)
{
    struct ferry_batch *batch = NULL;
    struct pair pair = busy_in_both_directions(&batch);
    require(kill(pair.process->pid, SIGTERM) == 0);
    expect_gone(&pair, batch, SIGTERM);
}

/* Blocked only now, so any thread of the engine that accepts signals would get this one. */
static int block_sigterm(struct ferry_engine *engine, void *set)
{
    return pthread_sigmask(SIG_BLOCK, set, NULL);
}

static int close_on_sigterm(struct ferry_engine *engine, void *set)
{
    int signal = 0;
    sigwait(set, &signal);
    cleanup_run();
    exit(EXIT_SUCCESS);
}

static void sigterm_reaches_the_program_which_closes_cleanly(void **state)
{
    struct ferry_batch *batch = NULL;
    struct pair pair = busy_in_both_directions(&batch);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    expect_ok(process_call(pair.process, block_sigterm, &set, sizeof(set)));
    require(kill(pair.process->pid, SIGTERM) == 0);
    process_begin(pair.process, close_on_sigterm, &set, sizeof(set));
    expect_gone(&pair, batch, 0);
}

static int exit_at_once(struct ferry_engine *engine, void *arguments)
{
    exit(EXIT_SUCCESS);
}

static void a_program_may_exit_without_closing(void **state)
{
    struct ferry_batch *batch = NULL;
    struct pair pair = busy_in_both_directions(&batch);
    process_begin(pair.process, exit_at_once, NULL, 0);
    expect_gone(&pair, batch, 0);
}

static void *stop_engine(void *engine)
{
    ferry_engine_stop(engine);
    return NULL;
}

static void unregister_during_a_stop_returns_only_when_the_memory_is_quiet(void **state)
{
    uint64_t length = 2 * MIB;
    uint8_t *source = memory_private(length, MINE);
    uint8_t *region = memory_private(length, THEIRS);
    struct ferry_channel *writer = ferry_engine_channel(engine_open(NULL, NULL));
    for (uint64_t round = 0; round < scaled_down(60); round++) {
        struct ferry_engine *target = engine_open(NULL, NULL);
        struct ferry_channel *channel = ferry_engine_channel(target);
        expect_ok(ferry_register(channel, region, length, NULL));
        struct ferry_entry entry = {source, address_of(region), length, FERRY_WRITE, 0};
        memory_allow_races(region, length);
        await_progress(submit_endless(peer_open(writer, ferry_engine_address(target)), entry, NULL),
                       0);
        pthread_t stopper;
        struct ferry_notification *none = NULL;
        require(pthread_create(&stopper, NULL, stop_engine, target) == 0);
        expect_status(ferry_receive(channel, FERRY_FOREVER, &none), FERRY_E_CLOSED);
        expect_status(ferry_unregister(channel, region), FERRY_E_CLOSED);
        uint64_t rails = counter(target, "rails_open");
        pattern_fill(region, length, MARKER);
        pthread_join(stopper, NULL);
        assert_int_equal(rails, 0);
        expect_pattern(region, length, MARKER);
        engine_close(target);
    }
}

/* A program that exits without closing has not joined the threads that had just finished. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0";
}

SUITE(TEST(unregister_during_a_stop_returns_only_when_the_memory_is_quiet),
      TEST(every_engine_has_its_own_id), TEST(stop_wakes_every_waiter_and_leaves_memory_alone),
      TEST(a_stopped_engine_refuses_everything_and_stops_listening),
      TEST(stop_ends_a_peers_access_in_mid_transfer),
      TEST(batches_and_notifications_outlive_their_engine), TEST(sigterm_keeps_its_default_action),
      TEST(sigterm_reaches_the_program_which_closes_cleanly),
      TEST(a_program_may_exit_without_closing))

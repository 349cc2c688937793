/* Any thread may call any function at any time. */
#include "harness/suite.h"

enum { WORKERS = 8 };
#define SLOT_BYTES (64 * KIB)

struct worker {
    const struct pair *pair;
    uint64_t index;
    int status; /**< The first failure. */
    uint64_t count;
    uint64_t wrong;
};

static bool succeeds(struct worker *worker, int status)
{
    if (worker->status == FERRY_OK)
        worker->status = status;
    return worker->status == FERRY_OK;
}

struct crew {
    struct worker workers[WORKERS];
    pthread_t threads[WORKERS];
};

static void crew_start(struct crew *crew, const struct pair *pair, void *(*work)(void *))
{
    for (uint64_t i = 0; i < WORKERS; i++) {
        crew->workers[i] = (struct worker){.pair = pair, .index = i};
        crew->threads[i] = thread_start(work, &crew->workers[i]);
    }
}

/* Every worker must end with @p status. Returns the sum of their counts. */
static uint64_t crew_finish(struct crew *crew, int status)
{
    uint64_t count = 0;
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(crew->threads[i], NULL);
    for (size_t i = 0; i < WORKERS; i++) {
        expect_status(crew->workers[i].status, status);
        assert_int_equal(crew->workers[i].wrong, 0);
        count += crew->workers[i].count;
    }
    return count;
}

static bool write_and_read_back(struct worker *worker, struct ferry_peer *peer,
                                struct ferry_entry entry)
{
    uint64_t pattern = PATTERN(10 + worker->count * WORKERS + worker->index);
    pattern_fill(entry.local, entry.length, pattern);
    entry.op = FERRY_WRITE;
    if (!succeeds(worker, transfer(peer, entry)))
        return false;
    pattern_fill(entry.local, entry.length, MARKER);
    entry.op = FERRY_READ;
    if (!succeeds(worker, transfer(peer, entry)))
        return false;
    worker->wrong += pattern_match(entry.local, entry.length, pattern) != entry.length;
    worker->count++;
    return true;
}

static struct ferry_entry own_slot(const struct worker *worker)
{
    uint64_t length = SLOT_BYTES >> worker->count % 12;
    return pair_entry(worker->pair, FERRY_READ, worker->index * SLOT_BYTES, length);
}

static void *transfer_many_times(void *argument)
{
    struct worker *worker = argument;
    while (worker->count < scaled_down(400) &&
           write_and_read_back(worker, worker->pair->peer, own_slot(worker)))
        continue;
    return NULL;
}

static void many_threads_share_one_peer(void **state)
{
    struct pair pair = PAIR();
    struct crew crew;
    crew_start(&crew, &pair, transfer_many_times);
    uint64_t rounds = crew_finish(&crew, FERRY_OK);
    assert_int_equal(counter(pair.engine, "batches_succeeded"), 2 * rounds);
    assert_int_equal(counter(pair.engine, "sessions_opened"), 1);
}

/* Through the engine's own address, so that both ends of every call race in one process. */
static void *use_every_call(void *argument)
{
    struct worker *worker = argument;
    const struct pair *pair = worker->pair;
    while (worker->count < scaled_down(60) && worker->status == FERRY_OK) {
        struct ferry_entry entry = own_slot(worker);
        struct ferry_peer *peer = NULL;
        struct ferry_peer_info *info = NULL;
        struct ferry_counter counters[4];
        struct ferry_session_info session;
        void *region = NULL;
        if (succeeds(worker, ferry_alloc(SLOT_BYTES, &region)) &&
            succeeds(worker, ferry_register(pair->channel, region, SLOT_BYTES, NULL)) &&
            succeeds(worker, ferry_peer_open(pair->channel, pair->address, NULL, &peer))) {
            entry.remote = address_of(region);
            write_and_read_back(worker, peer, entry);
            succeeds(worker, ferry_peer_query(peer, 0, &info));
            ferry_engine_counters(pair->engine, counters, COUNT(counters));
            ferry_channel_sessions(pair->channel, &session, 1);
            succeeds(worker, ferry_unregister(pair->channel, region));
        }
        ferry_peer_info_free(info);
        ferry_peer_close(peer);
        succeeds(worker, ferry_free(region));
    }
    return NULL;
}

static void regions_and_peers_come_and_go_on_many_threads(void **state)
{
    struct pair pair = PAIR();
    struct crew crew;
    crew_start(&crew, &pair, use_every_call);
    crew_finish(&crew, FERRY_OK);
    assert_int_equal(counter(pair.engine, "sessions_revoked"), 0);
}

static void *send_one_and_take_one(void *argument)
{
    struct worker *worker = argument;
    for (uint64_t round = 0; round < scaled_down(300); round++) {
        uint64_t number = round * WORKERS + worker->index;
        struct ferry_notification *notification = NULL;
        const struct ferry_batch_options *options =
            BATCH_OPTIONS(.notification = &number, .notification_length = sizeof(number));
        if (!succeeds(worker, ferry_transfer(worker->pair->peer, NULL, 0, options)) ||
            !succeeds(worker, ferry_receive(worker->pair->channel, patience(), &notification)))
            break;
        memcpy(&number, notification->data, sizeof(number));
        ferry_notification_free(notification);
        atomic_uchar *deliveries = (atomic_uchar *)worker->pair->local;
        worker->wrong += atomic_fetch_add(&deliveries[number], 1) != 0;
        worker->count++;
    }
    return NULL;
}

static void each_notification_goes_to_exactly_one_of_many_receivers(void **state)
{
    struct pair pair = PAIR();
    struct crew crew;
    pair.peer = peer_open(pair.channel, pair.address);
    pair.local = memory_zeroed(pair.length, 0);
    crew_start(&crew, &pair, send_one_and_take_one);
    assert_int_equal(crew_finish(&crew, FERRY_OK), WORKERS * scaled_down(300));
    expect_no_notification(pair.channel);
}

static void *transfer_until_refused(void *argument)
{
    struct worker *worker = argument;
    while (write_and_read_back(worker, worker->pair->peer, own_slot(worker)))
        continue;
    return NULL;
}

static void *stop_engine(void *engine)
{
    ferry_engine_stop(engine);
    return NULL;
}

static void stop_is_safe_while_other_threads_transfer_and_stop(void **state)
{
    for (uint64_t round = 0; round < 6; round++) {
        struct pair pair = PAIR();
        struct crew crew;
        crew_start(&crew, &pair, transfer_until_refused);
        pause_for(round * round * MILLISECOND);
        pthread_t rival = thread_start(stop_engine, pair.engine);
        ferry_engine_stop(pair.engine);
        pthread_join(rival, NULL);
        crew_finish(&crew, FERRY_E_CLOSED);
    }
}

static void *cancel_batch(void *batch)
{
    linger();
    ferry_batch_cancel(batch);
    return NULL;
}

static void a_cancel_from_another_thread_wakes_the_waiter(void **state)
{
    struct pair pair = PAIR();
    expect_working(pair.peer, pair.process);
    process_freeze(pair.process);
    struct ferry_entry entry = pair_entry(&pair, FERRY_WRITE, 0, 4 * KIB);
    struct ferry_batch *batch =
        submit(pair.peer, &entry, 1, BATCH_OPTIONS(.flags = FERRY_WILL_WAIT, NOTIFY("stuck")));
    pthread_t canceller = thread_start(cancel_batch, batch);
    int status = ferry_batch_wait(batch, FERRY_FOREVER);
    pthread_join(canceller, NULL);
    expect_status(status, FERRY_E_CANCELLED);
}

SUITE(TEST(many_threads_share_one_peer), TEST(regions_and_peers_come_and_go_on_many_threads),
      TEST(each_notification_goes_to_exactly_one_of_many_receivers),
      TEST(stop_is_safe_while_other_threads_transfer_and_stop),
      TEST(a_cancel_from_another_thread_wakes_the_waiter))

/* A path failure is not a transfer failure (P5), and no copy of a retried write lands late (P1). */
#include <pthread.h>

#include "modules/rig.h"

/* There is no event for something that must not happen. */
#define LINGER (200 * MILLISECOND)

static void set_health(enum mock_health first, enum mock_health second)
{
    rig.panel->health[0] = first;
    rig.panel->health[1] = second;
}

static bool carries_a_write(const char *device)
{
    uint64_t before = rig_counter("bytes_written", device);
    rig_transfer(FERRY_WRITE);
    return rig_counter("bytes_written", device) > before;
}

static void lose_one_device_then_both(enum mock_health trouble)
{
    rig_start(NULL, NULL);
    wait_until(carries_a_write("mock0"));

    set_health(trouble, MOCK_HEALTHY);
    wait_until(!carries_a_write("mock0") && rig_counter("rail_failures", "") > 0);
    assert_string_equal(rig_transfer(FERRY_READ), "mock");
    assert_int_equal(rig_counter("bytes_written", ""), 0);
    assert_int_equal(rig_counter("fallbacks", ""), 0);

    set_health(trouble, trouble);
    assert_string_equal(rig_transfer(FERRY_WRITE), "tcp");
    assert_string_equal(rig_transfer(FERRY_READ), "tcp");
    assert_int_equal(rig_counter("fallbacks", ""), 1);
    assert_int_equal(rig_counter("rail_failures", ""), 2);

    set_health(MOCK_HEALTHY, MOCK_HEALTHY);
    wait_until(carries_a_write("mock0"));
    wait_until(carries_a_write("mock1"));
    assert_false(carries_a_write(""));

    set_health(trouble, trouble);
    assert_string_equal(rig_transfer(FERRY_READ), "tcp");
    assert_int_equal(rig_counter("fallbacks", ""), 2);
}

static void failed_devices_hand_over_down_to_tcp_and_come_back(void **state)
{
    lose_one_device_then_both(MOCK_FAILED);
}

static void silent_devices_hand_over_down_to_tcp_and_come_back(void **state)
{
    lose_one_device_then_both(MOCK_STALLED);
}

static void with_no_path_left_a_batch_waits_for_one_or_names_the_failure(void **state)
{
    rig_start("transports=mock", NULL);
    set_health(MOCK_FAILED, MOCK_FAILED);
    rig_refill();
    struct ferry_batch *patient = rig_submit(FERRY_READ);
    wait_until(rig_counter("rail_failures", "") == MOCK_DEVICES);

    struct ferry_entry entry = {rig.local, (uintptr_t)rig.remote, 1, FERRY_READ, 0};
    struct ferry_batch_options hasty = FERRY_OPTIONS(ferry_batch_options, .timeout_ns = LINGER);
    expect_failure(ferry_transfer(rig.peer, &entry, 1, &hasty), FERRY_E_TIMEOUT, "is down");

    set_health(MOCK_FAILED, MOCK_HEALTHY);
    assert_string_equal(rig_finish(patient, FERRY_READ), "mock");
}

static void devices_that_come_and_go_lose_and_repeat_nothing(void **state)
{
    uint64_t seed = random_seed();
    rig_start("log=error", "log=error");
    for (int i = 0; i < 30 || rig_counter("retried_bytes", "") == 0; i++) {
        enum ferry_op op = i % 2 == 0 ? FERRY_WRITE : FERRY_READ;
        expect(i < 10000);
        rig_refill();
        struct ferry_batch *batch = rig_submit(op);
        do {
            enum mock_health health = random_below(&seed, 4) == 0 ? MOCK_FAILED : MOCK_HEALTHY;
            rig.panel->health[random_below(&seed, MOCK_DEVICES)] = health;
        } while (ferry_batch_wait(batch, 200 * MICROSECOND) == FERRY_PENDING);
        rig_finish(batch, op);
    }
}

/* Returns a write of which some is stuck in mock0, the only mock device. */
static struct ferry_batch *start_held_write(void)
{
    rig_start("devices=mock0", NULL);
    rig_transfer(FERRY_WRITE);
    rig_refill();
    rig.panel->slow_fences = true;
    set_health(MOCK_HOLDING, MOCK_HEALTHY);
    struct ferry_batch *batch = rig_submit(FERRY_WRITE);
    wait_until(rig.panel->held_writes > 0);
    return batch;
}

static void finish_after_the_fence(struct ferry_batch *batch)
{
    wait_until(rig.panel->waiting_fences > 0);
    set_health(MOCK_HEALTHY, MOCK_HEALTHY);
    assert_int_equal(ferry_batch_wait(batch, LINGER), FERRY_PENDING);
    rig.panel->slow_fences = false;
    rig_finish(batch, FERRY_WRITE);
    assert_int_equal(rig.panel->held_writes, 0);
}

static void a_retried_write_waits_for_the_fence(void **state)
{
    finish_after_the_fence(start_held_write());
    expect(rig_counter("retried_bytes", "") > 0);
}

static void the_write_after_a_cancelled_one_waits_for_the_fence(void **state)
{
    struct ferry_batch *cancelled = start_held_write();
    ferry_batch_cancel(cancelled);
    assert_int_equal(ferry_batch_wait(cancelled, FERRY_FOREVER), FERRY_E_CANCELLED);
    ferry_batch_free(cancelled);
    rig_refill();
    finish_after_the_fence(rig_submit(FERRY_WRITE));
}

static void *end_the_fence_late(void *unused)
{
    usleep(2 * LINGER / MICROSECOND);
    rig.panel->slow_fences = false;
    return unused;
}

static void nothing_held_is_left_when_unregister_returns(void **state)
{
    pthread_t thread;
    struct ferry_batch *batch = start_held_write();
    expect(pthread_create(&thread, NULL, end_the_fence_late, NULL) == 0);
    int status = ferry_unregister(ferry_engine_channel(rig.target), rig.remote);
    int held = rig.panel->held_writes;
    pthread_join(thread, NULL);
    expect_ok(status);
    assert_int_equal(held, 0);
    ferry_batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(failed_devices_hand_over_down_to_tcp_and_come_back),
        RIG_TEST(silent_devices_hand_over_down_to_tcp_and_come_back),
        RIG_TEST(with_no_path_left_a_batch_waits_for_one_or_names_the_failure),
        RIG_TEST(devices_that_come_and_go_lose_and_repeat_nothing),
        RIG_TEST(a_retried_write_waits_for_the_fence),
        RIG_TEST(the_write_after_a_cancelled_one_waits_for_the_fence),
        RIG_TEST(nothing_held_is_left_when_unregister_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

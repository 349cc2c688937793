/* A link dies under a checked load: no batch fails, and the link is used again when it returns. */
#include "harness/lab.h"
#include "harness/load.h"

#define WITH_TCP "transports=rdma,tcp"
#define LENGTH (6 * MIB) /* More than one rail's window, so that a batch needs both. */

typedef struct fault *cut_function(const char *nics);

static void survive_the_cut_of_one_rail(cut_function *cut, const char *nic, const char *event)
{
    lab_require();
    struct pair pair = RDMA_PAIR(.length = LENGTH, .offered = true);
    const char *name = text_of("rxe%s", nic);
    log_capture();
    struct load *load = load_start(&pair);
    load_await_traffic(load, name);
    load_report_stall(load, "no cut");

    uint64_t failures = counter(pair.engine, "rail_failures");
    struct fault *fault = cut(nic);
    wait_until(counter(pair.engine, "rail_failures") > failures);
    load_await_round(load);
    load_report_stall(load, event);

    fault_mend(fault);
    load_await_traffic(load, name);
    load_finish(load);
    expect_text(log_text(), "%s", name);
    assert_int_equal(counter(pair.engine, "sessions_opened"), 1);
}

static void a_local_link_goes_down(void **state)
{
    survive_the_cut_of_one_rail(cut_loudly, "1", "one local link down");
}

static void a_remote_link_goes_down(void **state)
{
    survive_the_cut_of_one_rail(cut_loudly, "2", "one remote link down");
}

static void a_link_drops_every_packet(void **state)
{
    survive_the_cut_of_one_rail(cut_silently, "1", "one link silent");
}

static void fall_back_to_tcp(cut_function *cut, const char *event)
{
    lab_require();
    struct pair pair = RDMA_PAIR(.length = LENGTH, .offered = true, .settings = WITH_TCP,
                                 .process.settings = WITH_TCP);
    log_capture();
    struct load *load = load_start(&pair);

    uint64_t by_tcp = bytes_through(pair.engine, "tcp", NULL);
    uint64_t fallbacks = counter(pair.engine, "fallbacks");
    struct fault *fault = cut(OUR_NICS);
    load_await_round(load);
    load_report_stall(load, event);
    assert_true(bytes_through(pair.engine, "tcp", NULL) - by_tcp >= 2 * LENGTH);
    assert_true(counter(pair.engine, "fallbacks") > fallbacks);
    assert_true(counter(pair.engine, "rail_failures") >= 2);
    expect_text(log_text(), "falling back to tcp");

    fault_mend(fault);
    load_await_traffic(load, "rxe0");
    load_await_traffic(load, "rxe1");
    wait_until(strstr(log_text(), "back on rdma/") != NULL);
    load_finish(load);
}

static void with_every_link_down_tcp_finishes_the_work(void **state)
{
    fall_back_to_tcp(cut_loudly, "every link down");
}

static void with_every_link_silent_tcp_finishes_the_work(void **state)
{
    fall_back_to_tcp(cut_silently, "every link silent");
}

static void with_no_other_transport_a_batch_waits_for_a_link_to_return(void **state)
{
    lab_require();
    struct pair pair = RDMA_PAIR(.offered = true);
    expect_exact(&pair, NULL);
    pair_refill(&pair);
    struct fault *fault = cut_silently(OUR_NICS);
    struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
    struct ferry_batch *batch = submit(pair.peer, &entry, 1, NULL);
    wait_until(counter(pair.engine, "rail_failures") >= 2);
    expect_status(ferry_batch_wait(batch, 0), FERRY_PENDING);
    fault_mend(fault);
    expect_ok(finish(batch));
    expect_only_moved(&pair, entry);
    assert_true(counter(pair.engine, "retried_bytes") > 0);
}

SUITE(TEST(a_local_link_goes_down), TEST(a_remote_link_goes_down), TEST(a_link_drops_every_packet),
      TEST(with_every_link_down_tcp_finishes_the_work),
      TEST(with_every_link_silent_tcp_finishes_the_work),
      TEST(with_no_other_transport_a_batch_waits_for_a_link_to_return))

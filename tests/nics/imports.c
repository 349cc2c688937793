/* UB: a reader imports each segment that it reads, and must let go of it with no further traffic.
 */
#include "rig.h"

/* Two rails have a jetty and the word that proves them each. */
enum { IMPORTS_OF_RAILS = 4 };

static void a_segment_is_imported_once_however_often_it_is_read(void **state)
{
    struct pair pair = PAIR(.offered = true);
    for (int round = 0; round < 10; round++)
        expect_exact(&pair, FERRY_READ);
    uint64_t chunks = pair.length / CHUNK;
    assert_in_range(nics_count(FAKE_IMPORTS), chunks, IMPORTS_OF_RAILS + 2 * (chunks + 1));
}

static void a_reader_releases_what_its_peer_unregisters(void **state)
{
    struct pair pair = PAIR(.offered = true, .length = 8 * CHUNK);
    expect_exact(&pair, FERRY_READ);
    assert_true(nics_count(FAKE_IMPORTS) > IMPORTS_OF_RAILS);
    remote_unregister(pair.process, pair.remote);
    wait_until(nics_count(FAKE_IMPORTS) <= IMPORTS_OF_RAILS);
}

static void a_target_releases_the_source_that_a_writer_unregisters(void **state)
{
    struct pair pair = PAIR(.offered = true, .length = 8 * CHUNK);
    expect_exact_from_peer(&pair, FERRY_WRITE);
    assert_true(nics_count(FAKE_IMPORTS) > IMPORTS_OF_RAILS);
    remote_unregister(pair.process, pair.remote);
    wait_until(nics_count(FAKE_IMPORTS) <= IMPORTS_OF_RAILS);
}

static void everything_of_a_killed_peer_is_released(void **state)
{
    struct pair pair = PAIR(.offered = true);
    expect_exact(&pair, FERRY_READ);
    expect_exact_from_peer(&pair, FERRY_WRITE);
    process_kill(pair.process);
    wait_until(nics_count(FAKE_IMPORTS) == 0 && nics_count(FAKE_PORTS) == 0);
}

SUITE(TEST(a_segment_is_imported_once_however_often_it_is_read),
      TEST(a_reader_releases_what_its_peer_unregisters),
      TEST(a_target_releases_the_source_that_a_writer_unregisters),
      TEST(everything_of_a_killed_peer_is_released))

/* A peer whose name moves to another address, as a restarted pod's does. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdatomic.h>
#include <string.h>

#include "harness/suite.h"

static const char *_Atomic home = "127.0.0.1";

/* Stands in for the resolver, so that no query leaves the host. */
__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *req,
                                                       struct addrinfo **pai)
{
    __typeof__(getaddrinfo) *real = (__typeof__(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo");
    bool ours =
        name != NULL && strcmp(name, "pod.invalid") == 0 && !(req->ai_flags & AI_NUMERICHOST);
    return real(ours ? home : name, service, req, pai);
}

static void a_busy_session_follows_its_name_when_the_old_address_goes_silent(void **state)
{
    struct pair pair = PAIR();
    const char *port = strrchr(pair.process->address, ':');
    struct ferry_peer *peer = peer_open(pair.channel, text_of("pod.invalid%s", port));
    expect_ok(notify(peer, "first life"));
    process_freeze(pair.process);
    struct ferry_engine *moved = engine_open(text_of("127.0.0.2%s", port), NULL);
    home = "127.0.0.2";

    struct ferry_batch *stuck = submit(peer, NULL, 0, BATCH_OPTIONS(.timeout_ns = 120 * SECOND));
    expect_status(ferry_batch_wait(stuck, FERRY_FOREVER), FERRY_E_STALE);
    expect_ok(notify(peer, "second life"));
    expect_notification(ferry_engine_channel(moved), "second life");
}

SUITE(TEST(a_busy_session_follows_its_name_when_the_old_address_goes_silent))

#include "rig.h"

#include <dlfcn.h>

enum { LOCAL_LEAD = 40, REMOTE_LEAD = 3000 };

struct rig rig;

static _Alignas(4096) uint8_t local_pages[LOCAL_LEAD + RIG_BYTES];
static _Alignas(4096) uint8_t remote_pages[REMOTE_LEAD + RIG_BYTES];

/* A pattern in which no run of bytes comes twice. Each side's starts at a place of its own. */
static uint8_t pattern[2 * RIG_BYTES];
static const uint8_t *local_pattern, *remote_pattern;

/* ThreadSanitizer's, and NULL without it. */
void AnnotateBenignRaceSized(const char *file, int line, const volatile void *memory, size_t size,
                             const char *why) __attribute__((weak));

int rig_set_up(void **state)
{
    if (AnnotateBenignRaceSized != NULL)
        AnnotateBenignRaceSized(__FILE__, __LINE__, remote_pages, sizeof(remote_pages),
                                "the checker does not see the order that a TCP connection gives");
    void *module = dlopen(MODULES "/sound/mock.so", RTLD_NOW);
    expect(module != NULL);
    rig = (struct rig){.panel = dlsym(module, "mock_panel"),
                       .local = local_pages + LOCAL_LEAD,
                       .remote = remote_pages + REMOTE_LEAD};
    *rig.panel = (struct mock_panel){.registrations_until_failure = -1};
    uint64_t seed = 1;
    for (size_t at = 0; at < sizeof(pattern); at += sizeof(seed))
        memcpy(pattern + at, &(uint64_t){random_below(&seed, UINT64_MAX)}, sizeof(seed));
    return clear_settings(state);
}

int rig_tear_down(void **state)
{
    (void)state;
    rig.panel->slow_fences = false;
    ferry_engine_close(rig.initiator);
    ferry_engine_close(rig.target);
    const char *violation = rig.panel->violation;
    assert_string_equal(violation == NULL ? "" : violation, "");
    assert_int_equal(rig.panel->registrations, 0);
    assert_int_equal(rig.panel->rails, 0);
    return 0;
}

int rig_open_engine(const char *setting, const char *another, struct ferry_engine **out)
{
    static const char folder[] = "module_path=" MODULES "/sound";
    const char *settings[] = {folder, "transports=mock,tcp", "threads=2", setting, another, NULL};
    return ferry_engine_open(
        &(struct ferry_engine_options)FERRY_OPTIONS(ferry_engine_options, .settings = settings),
        out);
}

void rig_start(const char *initiator_setting, const char *target_setting)
{
    expect_ok(rig_open_engine(initiator_setting, NULL, &rig.initiator));
    expect_ok(rig_open_engine(target_setting, NULL, &rig.target));
    struct ferry_channel *channel = ferry_engine_channel(rig.initiator);
    expect_ok(ferry_register(channel, rig.local, RIG_BYTES, NULL));
    expect_ok(ferry_register(ferry_engine_channel(rig.target), rig.remote, RIG_BYTES, NULL));
    expect_ok(ferry_peer_open(channel, ferry_engine_address(rig.target), NULL, &rig.peer));
}

void rig_refill(void)
{
    static size_t refills;
    local_pattern = pattern + ++refills * 2 % RIG_BYTES;
    remote_pattern = local_pattern + 1;
    memcpy(rig.local, local_pattern, RIG_BYTES);
    memcpy(rig.remote, remote_pattern, RIG_BYTES);
}

struct ferry_batch *rig_submit(enum ferry_op op)
{
    struct ferry_batch *batch = NULL;
    struct ferry_entry entry = {rig.local, (uintptr_t)rig.remote, RIG_BYTES, op, 0};
    expect_ok(ferry_submit(rig.peer, &entry, 1, NULL, &batch));
    return batch;
}

const char *rig_finish(struct ferry_batch *batch, enum ferry_op op)
{
    const uint8_t *source = op == FERRY_WRITE ? local_pattern : remote_pattern;
    expect_ok(ferry_batch_wait(batch, FERRY_FOREVER));
    assert_int_equal(ferry_batch_progress(batch), RIG_BYTES);
    expect(memcmp(rig.local, source, RIG_BYTES) == 0);
    expect(memcmp(rig.remote, source, RIG_BYTES) == 0);
    const char *path = ferry_batch_path(batch);
    ferry_batch_free(batch);
    return path;
}

const char *rig_transfer(enum ferry_op op)
{
    rig_refill();
    return rig_finish(rig_submit(op), op);
}

uint64_t rig_counter(const char *name, const char *device)
{
    struct ferry_counter counters[64];
    size_t count = ferry_engine_counters(rig.initiator, counters, COUNT_OF(counters));
    for (size_t i = 0; i < count && i < COUNT_OF(counters); i++)
        if (strcmp(counters[i].name, name) == 0 && strcmp(counters[i].device, device) == 0)
            return counters[i].value;
    fail_msg("there is no counter %s of \"%s\"", name, device);
    return 0;
}

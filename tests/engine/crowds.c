/* Very many peers: all at once, one after another, and more than the limit. */
#include "harness/suite.h"

#include <sys/resource.h>

enum { MESH = 64 };
#define SLOT_BYTES (4 * KIB)

struct mesh {
    uint64_t size;
    uint64_t self;
    uint64_t memory; /**< The same in every process: a slot per writer, then the source. */
    char addresses[MESH][64];
};

static int write_to_everyone(struct ferry_engine *engine, void *arguments)
{
    const struct mesh *mesh = arguments;
    struct ferry_batch *batches[MESH];
    struct ferry_entry entry = {pointer_to(mesh->memory + MESH * SLOT_BYTES),
                                mesh->memory + mesh->self * SLOT_BYTES, SLOT_BYTES, FERRY_WRITE, 0};
    pattern_fill(entry.local, SLOT_BYTES, MINE + mesh->self * SLOT_BYTES);
    for (uint64_t i = 0; i < mesh->size; i++)
        batches[i] =
            submit(peer_open(ferry_engine_channel(engine), mesh->addresses[i]), &entry, 1, NULL);
    for (uint64_t i = 0; i < mesh->size; i++)
        expect_ok(ferry_batch_wait(batches[i], FERRY_FOREVER));
    return FERRY_OK;
}

static void sixty_four_peers_all_connect_to_each_other_at_once(void **state)
{
    const uint64_t size = scaled_down(MESH);
    struct mesh mesh = {.size = size};
    struct process *processes[MESH];
    network_isolate();
    for (uint64_t i = 0; i < size; i++) {
        processes[i] = PROCESS();
        mesh.memory = remote_region(processes[i], (MESH + 1) * SLOT_BYTES, THEIRS);
        memcpy(mesh.addresses[i], processes[i]->address, sizeof(mesh.addresses[i]));
    }
    for (mesh.self = 0; mesh.self < size; mesh.self++)
        process_begin(processes[mesh.self], write_to_everyone, &mesh, sizeof(mesh));
    for (uint64_t i = 0; i < size; i++)
        expect_ok(process_result(processes[i], &mesh, sizeof(mesh)));
    for (uint64_t i = 0; i < size; i++) {
        expect_remote_pattern(processes[i], mesh.memory, size * SLOT_BYTES, MINE);
        assert_int_equal(remote_session_count(processes[i]), size);
    }
}

static void visit(const struct pair *pair, uint64_t visitors)
{
    for (uint64_t i = 0; i < visitors; i++) {
        struct ferry_engine *engine = NULL;
        expect_ok(engine_try_open(NULL, "threads=1 streams=1", &engine));
        struct ferry_peer *peer = peer_open(ferry_engine_channel(engine), pair->process->address);
        int status = transfer(peer, pair_whole(pair, i % 2 ? FERRY_READ : FERRY_WRITE));
        ferry_engine_close(engine);
        expect_ok(status);
    }
    wait_until(remote_session_count(pair->process) == 0);
}

static void ten_thousand_peers_come_and_go_and_leave_nothing(void **state)
{
    network_isolate();
    struct pair pair = PAIR(.length = 16 * KIB, .process.settings = "idle_timeout=1s");
    pid_t target = pair.process->pid;
    size_t descriptors = usage_descriptors(target);
    size_t mappings = usage_shared_mappings(target);
    visit(&pair, 50);
    uint64_t resident = usage_resident_bytes(target);

    visit(&pair, scaled_down(10000));
    assert_int_equal(remote_counter(pair.process, "sessions_accepted"), 50 + scaled_down(10000));
    wait_until(usage_descriptors(target) == descriptors);
    wait_until(usage_shared_mappings(target) == mappings);
    wait_until(SANITIZED || usage_resident_bytes(target) < resident + MIB);
}

static struct ferry_channel *numbered_channel(struct ferry_engine *engine, unsigned number)
{
    return number == 0 ? ferry_engine_channel(engine) : channel_open(engine, text_of("%u", number));
}

static int hold_a_session_per_channel(struct ferry_engine *engine, void *address)
{
    for (unsigned i = 0; i < FERRY_MAX_CHANNELS; i++)
        expect_ok(ferry_transfer(peer_open(numbered_channel(engine, i), address), NULL, 0, NULL));
    return FERRY_OK;
}

static void an_engine_holds_the_stated_number_of_sessions(void **state)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (limit.rlim_cur < FERRY_MAX_SESSIONS + 1024)
        skip_because("the limit on open files is below the limit on sessions");
    network_isolate();
    struct ferry_engine *target = engine_open(NULL, NULL);
    struct process *holder = NULL;
    char address[64];
    snprintf(address, sizeof(address), "%s", ferry_engine_address(target));
    for (unsigned i = 0; i < FERRY_MAX_CHANNELS; i++)
        numbered_channel(target, i);
    for (unsigned held = 0; held < FERRY_MAX_SESSIONS; held += FERRY_MAX_CHANNELS) {
        holder = PROCESS(.settings = "idle_timeout=3600s");
        expect_ok(process_call(holder, hold_a_session_per_channel, address, sizeof(address)));
    }

    struct ferry_peer *late = peer_open(ferry_engine_channel(engine_open(NULL, NULL)), address);
    expect_status(notify(late, "one too many"), FERRY_E_LIMIT);
    expect_message("%u", FERRY_MAX_SESSIONS);
    expect_ok(ferry_revoke(ferry_engine_channel(target), holder->id));
    expect_ok(notify(late, "room again"));
}

SUITE(TEST(sixty_four_peers_all_connect_to_each_other_at_once),
      TEST(ten_thousand_peers_come_and_go_and_leave_nothing),
      TEST(an_engine_holds_the_stated_number_of_sessions))

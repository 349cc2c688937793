/* What either end of a pulled rail reads from its socket. An input is a byte of options, then
 * frames that each have a length of one byte. */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "engine/inbound.h"
#include "engine/pull.h"
#include "simulation.h"

enum { AS_INITIATOR = 1, WITH_GRANTS = 2, SLOW_READER = 4 };
enum { KEY_BYTES = 4, WRITES = 3, REGION_BYTES = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t region[REGION_BYTES];
static struct rail reader;
static struct list posted;
static bool reader_is_slow;
static size_t claims;

/* ---- In place of the session, which grants one region. ---- */

int __wrap_inbound_rail_claim(struct rail *rail, struct claim *claim);
void __wrap_inbound_rail_release(struct rail *rail, struct claim *claim);

int __wrap_inbound_rail_claim(struct rail *rail, struct claim *claim)
{
    (void)rail;
    struct work *work = &claim->work;
    require(work->count > 0 && work->count <= WORK_SLICES);
    for (struct slice *slice = work->slices; slice < work->slices + work->count; slice++) {
        if (slice->remote > REGION_BYTES || slice->length > REGION_BYTES - slice->remote)
            return fail(FERRY_E_RANGE, "out of range");
        slice->local = region + slice->remote;
    }
    work->gpu = NULL;
    claims++;
    return FERRY_OK;
}

void __wrap_inbound_rail_release(struct rail *rail, struct claim *claim)
{
    (void)rail;
    (void)claim;
    require(claims-- > 0);
}

/* ---- A transport whose every remote word holds its own address. ---- */

static int register_chunk(struct device *device, const struct chunk *chunk, void **handle,
                          uint8_t *key)
{
    static struct held_chunk held;
    (void)device;
    (void)chunk;
    memset(key, 1, KEY_BYTES);
    *handle = &held;
    return FERRY_OK;
}

static int open_rail(struct device *device, bool initiator, struct rail **out, struct blob *blob)
{
    (void)device;
    (void)initiator;
    (void)blob;
    list_init(&posted);
    *out = &reader;
    return FERRY_OK;
}

static void post(struct rail *rail, struct work *work)
{
    (void)rail;
    require(work->op == FERRY_READ);
    list_append(&posted, &work->link);
}

static int progress(struct rail *rail)
{
    for (; !reader_is_slow && !list_empty(&posted); list_move(&rail->finished, posted.previous)) {
        const struct work *work = container_of(posted.previous, struct work, link);
        for (const struct slice *slice = work->slices; slice < work->slices + work->count;
             slice++) {
            require(slice->remote_key != NULL);
            memset(slice->local, slice->remote_key[KEY_BYTES - 1], slice->length);
            memcpy(slice->local, &slice->remote, MIN(slice->length, sizeof(slice->remote)));
        }
    }
    return FERRY_OK;
}

static void close_rail(struct rail *rail)
{
    (void)rail;
}

static struct adapter *adapter_for(unsigned options)
{
    static const struct transport transport = {.name = "stub",
                                               .pulls = true,
                                               .register_chunk = register_chunk,
                                               .open_rail = open_rail,
                                               .post = post,
                                               .progress = progress,
                                               .close_rail = close_rail};
    static struct adapter adapter = {.transport = &transport};
    static struct device device = {.key_bytes = KEY_BYTES, .window_works = 4, .owner = &adapter};
    static struct grants *grants;
    adapter.device = &device;
    require(grants != NULL || grants_open(&adapter, &grants) == FERRY_OK);
    adapter.grants = options & WITH_GRANTS ? grants : NULL;
    return &adapter;
}

static void post_writes(struct rail *rail)
{
    static struct held_chunk held;
    static struct work writes[WRITES];
    for (struct work *work = writes; work < writes + WRITES; work++) {
        work->op = FERRY_WRITE;
        work->count = 1;
        work->slices[0] = (struct slice){.local = region, .local_handle = &held, .length = 1};
        pull_rails.post(rail, work);
    }
}

static int run(struct rail *rail)
{
    int status = RAIL_AGAIN;
    for (int turn = 0; status == RAIL_AGAIN; turn++) {
        require(turn < 100);
        status = pull_rails.progress(rail);
    }
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = {data, MIN(size, 2048), false};
    unsigned options = get_u8(&input);
    struct adapter *adapter = adapter_for(options);
    struct rail *rail = NULL;
    struct blob introduction = {0};
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    require(pull_rails.open_rail(adapter->device, options & AS_INITIATOR, &rail, &introduction) ==
            FERRY_OK);
    list_init(&rail->finished);
    pull_rails.connect(rail, &introduction, ends[0]);
    container_of(rail, struct pull_rail, rail)->connected = true;
    if (options & AS_INITIATOR)
        post_writes(rail);

    claims = 0;
    for (unsigned turn = 1; input.left > 0 && run(rail) == FERRY_OK; turn++) {
        uint8_t frame[4 + UINT8_MAX];
        size_t length = get_u8(&input);
        length = MIN(length, input.left);
        store_u32(frame, (uint32_t)length);
        get_copy(&input, frame + 4, length);
        if (send(ends[1], frame, 4 + length, 0) < 0)
            break;
        reader_is_slow = (options & SLOW_READER) && turn % 16 != 0;
    }
    size_t finished = 0;
    list_each (work, &rail->finished, struct work, link)
        require(++finished <= WRITES && work->op == FERRY_WRITE);
    pull_rails.close_rail(rail);
    close(ends[0]);
    close(ends[1]);
    return 0;
}

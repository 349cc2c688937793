#include "target.h"

static struct {
    size_t offset;
    enum ferry_access access;
    void *memory; /* NULL unless registered. */
} regions[] = {
    {WRITABLE, FERRY_READ_WRITE, NULL},
    {READ_ONLY, FERRY_READ_ONLY, NULL},
    {LOCAL_ONLY, FERRY_LOCAL_ONLY, NULL},
    {ALSO_WRITABLE, FERRY_READ_WRITE, NULL},
};

static struct ferry_channel *channel;

static void take_back(size_t i)
{
    arena_take_back(regions[i].offset, REGION_BYTES, regions[i].access == FERRY_READ_WRITE);
    regions[i].memory = NULL;
}

static void toggle_region(size_t i)
{
    if (regions[i].memory != NULL) {
        require(ferry_unregister(channel, regions[i].memory) == FERRY_OK);
        take_back(i);
        return;
    }
    struct ferry_region_options options =
        FERRY_OPTIONS(ferry_region_options, .access = regions[i].access);
    regions[i].memory = arena_lend(regions[i].offset, REGION_BYTES);
    require(ferry_register(channel, regions[i].memory, REGION_BYTES, &options) == FERRY_OK);
    /* No peer may even read it. */
    if (regions[i].access == FERRY_LOCAL_ONLY)
        arena_take_back(regions[i].offset, REGION_BYTES, false);
}

void side_observe(void)
{
    struct ferry_notification *notification = NULL;
    while (ferry_receive(channel, 0, &notification) == FERRY_OK) {
        require(((const char *)notification->data)[notification->length] == '\0');
        require(notification->sender_id != FERRY_ALL_PEERS);
        require(strlen(notification->sender) <= FERRY_MAX_ADDRESS);
        ferry_notification_free(notification);
    }
}

void side_open(struct ferry_engine *opened)
{
    channel = ferry_engine_channel(opened);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        toggle_region(i);
}

void side_act(unsigned verb, unsigned operand, struct reader *bytes)
{
    (void)bytes;
    if (verb == CALL)
        wire_call(operand % WIRES, !(operand & ON_UNIX_SOCKET));
    else if (verb == TOGGLE_REGION)
        toggle_region(operand % COUNT_OF(regions));
    else if (verb == REVOKE)
        require(ferry_revoke(channel, operand) == FERRY_OK);
}

void side_finish(void)
{
    ferry_channel_close(channel);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        if (regions[i].memory != NULL)
            take_back(i);
}

void say_hello(unsigned options, uint64_t serial, uint64_t attempt)
{
    const struct hello hello = {
        .engine_id = 1, .serial = serial, .attempt = attempt, .address = "0.0.0.0:7"};
    step(CALL, SESSION);
    put_preamble(step(SEND, SESSION));
    put_hello(message(SESSION, MESSAGE_HELLO), &hello);
    put_proof_for(message(SESSION, MESSAGE_PROOF), options, INITIATOR_PROVES, &hello);
}

/* Device 0 is the local transport's where that is allowed. */
void open_rail(unsigned options, uint64_t id)
{
    struct buffer *script = message(SESSION, MESSAGE_OPEN_RAIL);
    put_u64(script, id);
    put_u32(script, 0);
    put_introduction(script, reach_of(options));
    step(CALL, options & WITH_LOCAL ? RAIL | ON_UNIX_SOCKET : RAIL);
    put_preamble(step(SEND, RAIL));
    put_filler(message(RAIL, MESSAGE_ATTACH), RANDOM_BYTE, TICKET_BYTES);
}

void put_range(struct buffer *script, uint64_t offset, uint32_t length)
{
    put_u64(script, ARENA_BASE + offset);
    put_u32(script, length);
}

#include "remote.h"

#include "engines.h"

#include <stdio.h>

/* Unused at start-up, and open to applications under every sanitizer. */
#define FIRST_ADDRESS (256 * MIB)
#define LAST_ADDRESS (1536 * MIB)

struct request {
    uint64_t address;
    uint64_t length;
    uint64_t value;
    struct ferry_entry entry;
    char text[80];
};

/* In the peer: what it submitted last. */
static struct ferry_batch *current_batch;

static struct request ask(struct process *process, process_function *function,
                          struct request request, const char *text)
{
    snprintf(request.text, sizeof(request.text), "%s", text != NULL ? text : "");
    expect_ok(process_call(process, function, &request, sizeof(request)));
    return request;
}

static struct request span(uint64_t address, uint64_t length, uint64_t value)
{
    return (struct request){.address = address, .length = length, .value = value};
}

static int serve_private(struct ferry_engine *engine, void *arguments)
{
    static uint64_t next = FIRST_ADDRESS;
    struct request *request = arguments;
    uint64_t hint = next + request->length <= LAST_ADDRESS ? next : 0;
    next += (request->length / MIB + 2) * MIB;
    void *memory = memory_placed(request->length, hint);
    memory_allow_races(memory, request->length);
    pattern_fill(memory, request->length, request->value);
    request->address = address_of(memory);
    return FERRY_OK;
}

uint64_t remote_private(struct process *process, uint64_t length, uint64_t pattern)
{
    return ask(process, serve_private, span(0, length, pattern), NULL).address;
}

static int serve_shared(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    void *memory = memory_shared(request->length, request->value);
    memory_allow_races(memory, request->length);
    request->address = address_of(memory);
    return FERRY_OK;
}

uint64_t remote_shared(struct process *process, uint64_t length, uint64_t pattern)
{
    return ask(process, serve_shared, span(0, length, pattern), NULL).address;
}

static int serve_fill(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    pattern_fill(pointer_to(request->address), request->length, request->value);
    return FERRY_OK;
}

void remote_fill(struct process *process, uint64_t address, uint64_t length, uint64_t pattern)
{
    ask(process, serve_fill, span(address, length, pattern), NULL);
}

static int serve_match(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    request->value = pattern_match(pointer_to(request->address), request->length, request->value);
    return FERRY_OK;
}

uint64_t remote_match(struct process *process, uint64_t address, uint64_t length, uint64_t pattern)
{
    return ask(process, serve_match, span(address, length, pattern), NULL).value;
}

static int serve_register(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    return ferry_register(ferry_engine_channel(engine), pointer_to(request->address),
                          request->length,
                          REGION_OPTIONS(.name = request->text, .access = request->value));
}

void remote_register(struct process *process, uint64_t address, uint64_t length, const char *name,
                     uint64_t access)
{
    ask(process, serve_register, span(address, length, access), name);
}

uint64_t remote_region(struct process *process, uint64_t length, uint64_t pattern)
{
    uint64_t address = remote_private(process, length, pattern);
    remote_register(process, address, length, NULL, FERRY_READ_WRITE);
    return address;
}

static int serve_unregister(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    return ferry_unregister(ferry_engine_channel(engine), pointer_to(request->address));
}

void remote_unregister(struct process *process, uint64_t address)
{
    ask(process, serve_unregister, span(address, 0, 0), NULL);
}

static int serve_revoke(struct ferry_engine *engine, void *arguments)
{
    return ferry_revoke(ferry_engine_channel(engine), *(uint64_t *)arguments);
}

void remote_revoke(struct process *process, uint64_t peer_id)
{
    expect_ok(process_call(process, serve_revoke, &peer_id, sizeof(peer_id)));
}

static int serve_counter(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    request->value = counter(engine, request->text);
    return FERRY_OK;
}

uint64_t remote_counter(struct process *process, const char *name)
{
    return ask(process, serve_counter, (struct request){0}, name).value;
}

static int serve_session_count(struct ferry_engine *engine, void *arguments)
{
    return (int)session_count(ferry_engine_channel(engine));
}

size_t remote_session_count(struct process *process)
{
    return (size_t)process_call(process, serve_session_count, NULL, 0);
}

static int serve_submit(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    struct ferry_peer *peer = peer_open(ferry_engine_channel(engine), request->text);
    current_batch = submit(peer, &request->entry, 1, NULL);
    return FERRY_OK;
}

void remote_submit(struct process *process, const char *target, struct ferry_entry entry)
{
    ask(process, serve_submit, (struct request){.entry = entry}, target);
}

static int serve_submit_endless(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    struct ferry_peer *peer = peer_open(ferry_engine_channel(engine), request->text);
    current_batch = submit_endless(peer, request->entry, NULL);
    await_progress(current_batch, 0);
    return FERRY_OK;
}

void remote_submit_endless(struct process *process, const char *target, struct ferry_entry entry)
{
    ask(process, serve_submit_endless, (struct request){.entry = entry}, target);
}

static int serve_finish(struct ferry_engine *engine, void *arguments)
{
    return finish(current_batch);
}

int remote_finish(struct process *process)
{
    return process_call(process, serve_finish, NULL, 0);
}

static int serve_path(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    snprintf(request->text, sizeof(request->text), "%s", ferry_batch_path(current_batch));
    return FERRY_OK;
}

const char *remote_path(struct process *process)
{
    static struct request reply;
    reply = ask(process, serve_path, (struct request){0}, NULL);
    return reply.text;
}

static int serve_receive(struct ferry_engine *engine, void *arguments)
{
    struct request *request = arguments;
    struct ferry_notification *notification = NULL;
    int status = ferry_receive(ferry_engine_channel(engine), 0, &notification);
    request->value = status == FERRY_OK;
    if (status == FERRY_OK)
        snprintf(request->text, sizeof(request->text), "%s", (const char *)notification->data);
    ferry_notification_free(notification);
    return status == FERRY_PENDING ? FERRY_OK : status;
}

const char *remote_receive(struct process *process)
{
    static struct request reply;
    reply = ask(process, serve_receive, (struct request){0}, NULL);
    return reply.value ? reply.text : NULL;
}

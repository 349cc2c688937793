/* The end of a pulled rail that checks the initiator's writes and fetches their bytes. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "engine/inbound.h"
#include "engine/pull.h"
#include "engine/slicer.h"

/* An initiator that does not take its answers is not served. */
enum { MOST_UNSENT_BYTES = 4 << 10, MOST_SPARE = 4 };

struct request {
    struct list link;
    bool fetched;
    struct claim claim; /* The destinations. */
    struct work fetch;  /* From the sources into them. */
    uint8_t keys[];     /* Room for one a slice. */
};

void pull_target_start(struct pull_rail *self)
{
    list_init(&self->target.requests);
    list_init(&self->target.spare);
}

void pull_target_release(struct pull_rail *self)
{
    list_each (request, &self->target.requests, struct request, link)
        free(request);
    list_each (request, &self->target.spare, struct request, link)
        free(request);
}

void pull_target_greet(struct pull_rail *self)
{
    struct buffer *out = &self->connection.out;
    size_t mark = pull_begin(self, PULL_GREETING);
    if (self->word != NULL) {
        uint64_t value = 0;
        while (value == 0)
            random_fill(&value, sizeof(value));
        *self->word = htole64(value);
        put_u64(out, (uintptr_t)self->word);
        put_u64(out, value);
        put_held_chunk(out, grants_chunk(self->adapter->grants), self->adapter->device->key_bytes);
    }
    frame_end(out, mark);
}

static void get_slices(struct reader *body, uint32_t key_bytes, struct request *request)
{
    uint32_t count = get_u32(body);
    uint8_t *next_key = request->keys;
    const uint8_t *key = NULL;
    uint64_t base = 0;
    body->failed |= count == 0 || count > WORK_SLICES;
    for (uint32_t i = 0; i < count && !body->failed; i++) {
        struct slice *to = &request->claim.work.slices[i];
        struct slice *from = &request->fetch.slices[i];
        to->remote = get_u64(body);
        from->remote = get_u64(body);
        to->length = from->length = get_u32(body);
        if (get_u8(body) != 0) {
            base = get_u64(body);
            get_copy(body, next_key, key_bytes);
            key = next_key;
            next_key += key_bytes;
        }
        from->remote_offset = from->remote - base;
        from->remote_key = key;
        body->failed |= key == NULL || from->remote < base;
    }
    request->claim.work.op = FERRY_WRITE;
    request->claim.work.count = request->fetch.count = count;
}

static int start_request(struct pull_rail *self, struct reader *body)
{
    uint32_t key_bytes = self->adapter->device->key_bytes;
    struct request *request = list_pop(&self->target.spare, struct request, link);
    if (request == NULL && (request = malloc(sizeof(*request) + WORK_SLICES * key_bytes)) == NULL)
        return fail_no_memory();
    list_append(&self->target.requests, &request->link);
    self->target.request_count++;
    struct work *fetch = &request->fetch;
    request->fetched = false;
    work_reset(fetch, self->adapter->transport->name);
    get_slices(body, key_bytes, request);
    int status = check_message(body, PULL_WRITE);
    if (status != FERRY_OK)
        return status;
    status = inbound_rail_claim(&self->rail, &request->claim);
    fetch->at_fault = status != FERRY_OK && status != FERRY_E_REVOKED;
    if (status != FERRY_OK)
        return status;
    const struct work *granted = &request->claim.work;
    fetch->op = FERRY_READ;
    fetch->gpu = granted->gpu;
    fetch->bytes = granted->bytes;
    fetch->max_operation = self->adapter->max_operation;
    for (uint32_t i = 0; i < fetch->count; i++) {
        fetch->slices[i].local = granted->slices[i].local;
        fetch->slices[i].local_handle = granted->slices[i].local_handle;
    }
    self->adapter->transport->post(self->reader, fetch);
    return FERRY_OK;
}

static bool has_room(const struct pull_rail *self)
{
    return self->target.request_count < 2 * (size_t)self->adapter->device->window_works &&
           buffer_length(&self->connection.out) < MOST_UNSENT_BYTES;
}

static int take_requests(struct pull_rail *self)
{
    struct message message;
    for (int turn = 0; turn < WORK_SLICES && has_room(self); turn++) {
        int status = pull_next_message(self, &message);
        if (status == FERRY_OK && message.type == PULL_WRITE) {
            status = start_request(self, &message.body);
        } else if (status == FERRY_OK) {
            message.body.failed = message.type != PULL_READING;
            status = check_message(&message.body, message.type);
            device_stir(self->adapter->device);
        }
        if (status != FERRY_OK)
            return status == FERRY_PENDING ? FERRY_OK : status;
    }
    return has_room(self) ? RAIL_AGAIN : FERRY_OK;
}

static void send_done(struct pull_rail *self, uint32_t count)
{
    size_t mark = pull_begin(self, PULL_DONE);
    put_u32(&self->connection.out, count);
    frame_end(&self->connection.out, mark);
    self->target.next_sign_of_life = clock_now() + self->adapter->device->stall_ns / 4;
}

/* Fetches finish in any order, and are acknowledged in the order of their requests. */
static int finish_requests(struct pull_rail *self)
{
    struct pull_target *end = &self->target;
    int status = FERRY_OK;
    for (struct work *fetch = NULL;
         status == FERRY_OK && (fetch = list_pop(&self->reader->finished, struct work, link));) {
        status = staging_flush(self->adapter, fetch);
        container_of(fetch, struct request, fetch)->fetched = status == FERRY_OK;
    }
    uint32_t count = 0;
    for (struct request *request = NULL;
         (request = list_first(&end->requests, struct request, link)) && request->fetched;) {
        inbound_rail_release(&self->rail, &request->claim);
        list_remove(&request->link);
        if (end->request_count-- > MOST_SPARE)
            free(request);
        else
            list_append(&end->spare, &request->link);
        count++;
    }
    if (count > 0 || (self->rail.moved && clock_now() >= end->next_sign_of_life))
        send_done(self, count);
    return status;
}

/* Tells the initiator why the rail fails, as far as the socket takes it. */
static int report(struct pull_rail *self, int status)
{
    struct error cause = {0};
    error_keep(&cause, status);
    uint32_t index = 0;
    uint8_t blame = BLAME_PATH;
    list_each (request, &self->target.requests, struct request, link) {
        if (request->fetch.at_fault || request->fetch.unfit) {
            blame = request->fetch.at_fault ? BLAME_WORK : BLAME_MEMORY;
            break;
        }
        index++;
    }
    struct buffer *out = &self->connection.out;
    size_t mark = pull_begin(self, PULL_FAILED);
    put_u32(out, index);
    put_u8(out, blame);
    put_status(out, status);
    frame_end(out, mark);
    connection_flush(&self->connection);
    return fail(status, "%s", cause.message);
}

int pull_target_progress(struct pull_rail *self)
{
    int taken = take_requests(self);
    bool was_full = !has_room(self);
    int status = taken < 0 ? taken : pull_run_reader(self);
    int finished = status < 0 ? status : finish_requests(self);
    if (finished < 0)
        return finished == FERRY_E_REVOKED ? finished : report(self, finished);
    if (was_full && connection_flush(&self->connection) == FERRY_OK && has_room(self))
        taken = RAIL_AGAIN;
    self->rail.events = has_room(self) ? EPOLLIN : 0;
    return taken == RAIL_AGAIN ? RAIL_AGAIN : status;
}

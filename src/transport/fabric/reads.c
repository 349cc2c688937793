/* The data path: the rails of a NIC post their slices on its one reading endpoint, and whichever
 * runs next reaps the completions of all. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/wire.h"
#include "transport/fabric/fabric.h"

/* A closing rail waits this long for its reads, to spare the others a new endpoint. */
#define DRAIN_TIME MILLISECOND

enum { MOST_READS = 1024, MOST_UNUSED_PEERS = 1024, COMPLETIONS_PER_POLL = 64, POLLS_PER_TURN = 4 };

/* A server that is in use, by rails or by the reads that they left behind. */
struct peer {
    struct list link;
    struct blob name;
    fi_addr_t address; /* FI_ADDR_NOTAVAIL until it is in the present endpoint's vector. */
    size_t users;
};

/* A work that is being posted or awaited. */
struct job {
    struct list link;
    struct work *work;
    uint32_t posted, completed; /* Slices. */
};

struct read {
    struct fi_context2 context;
    struct list link;         /* Among the spare, or its rail's. */
    struct fabric_rail *rail; /* NULL for an orphan. */
    struct job *job;
    struct peer *peer;
};

struct fabric_rail {
    struct rail rail;
    struct nic *nic;
    uint64_t active_at, stopped_at;
    struct list waiting; /* Works without a job. */

    /* Under the reader's lock, since other rails reap for this one. */
    struct list link;
    struct peer *peer;
    struct list jobs, spare_jobs, reads;
    size_t read_count;
    bool has_news;
    int failure; /* Of the first read that failed: an errno, and the provider's own code. */
    int provider_code;
    struct job job_space[2 * WINDOW_WORKS + 1];
};

static struct fabric_rail *fabric_rail_of(struct rail *rail)
{
    return container_of(rail, struct fabric_rail, rail);
}

static void leave_peer(struct read_queue *reader, struct peer *peer)
{
    if (--peer->users > 0)
        return;
    if (peer->address != FI_ADDR_NOTAVAIL &&
        container_of(reader, struct nic, reader)->provider->keeps_addresses) {
        reader->unused_peers++;
        return;
    }
    if (peer->address != FI_ADDR_NOTAVAIL)
        fi_av_remove(reader->endpoint.addresses, &peer->address, 1, 0);
    list_remove(&peer->link);
    free(peer);
}

static void retire(struct read_queue *reader, struct read *read)
{
    if (read->rail != NULL) {
        read->rail->read_count--;
    } else {
        reader->orphans--;
        leave_peer(reader, read->peer);
    }
    read->peer = NULL;
    list_move(&reader->spare, &read->link);
    reader->spare_count++;
}

static void hang_up(struct read_queue *reader)
{
    const struct nic *nic = container_of(reader, struct nic, reader);
    size_t left = reader->depth - reader->spare_count;
    bool awaited = false;
    if (left == 0 || nic->provider->hang_up == NULL)
        return;
    list_each (peer, &reader->peers, struct peer, link)
        awaited |= nic->provider->hang_up(nic, &peer->name);
    for (uint64_t limit = clock_now() + SECOND; awaited && left > 0 && clock_now() < limit;) {
        struct fi_cq_entry completion;
        struct fi_cq_err_entry failure = {0};
        ssize_t count = fi_cq_read(reader->endpoint.completions, &completion, 1);
        if (count == -FI_EAVAIL)
            count = fi_cq_readerr(reader->endpoint.completions, &failure, 0);
        left -= count > 0;
    }
}

static void *close_old_endpoint(void *argument)
{
    struct read_queue *reader = argument;
    endpoint_close(&reader->old);
    reader->closer_busy = false;
    libfabric_leave();
    return NULL;
}

/* Nothing that was posted can land any more, so unfinished jobs start again. */
static void forget_reads(struct read_queue *reader)
{
    for (struct read *read = reader->reads; read < reader->reads + reader->depth; read++)
        if (read->peer != NULL)
            retire(reader, read);
    list_each (rail, &reader->rails, struct fabric_rail, link)
        list_each (job, &rail->jobs, struct job, link)
            if (job->completed < job->work->count)
                job->posted = job->completed = 0;
}

static void finish_closing(struct read_queue *reader)
{
    if (!reader->closing)
        return;
    pthread_join(reader->closer, NULL);
    reader->closing = false;
    forget_reads(reader);
}

static void begin_closing(struct read_queue *reader)
{
    if (reader->endpoint.ep == NULL)
        return;
    hang_up(reader);
    list_each (peer, &reader->peers, struct peer, link) {
        peer->address = FI_ADDR_NOTAVAIL;
        if (peer->users == 0) {
            list_remove(&peer->link);
            free(peer);
        }
    }
    reader->unused_peers = 0;
    reader->old = reader->endpoint;
    reader->endpoint = (struct endpoint){0};
    if (reader->spare_count < reader->depth && libfabric_enter()) {
        reader->closer_busy = true;
        reader->closing = pthread_create(&reader->closer, NULL, close_old_endpoint, reader) == 0;
        if (reader->closing)
            return;
        reader->closer_busy = false;
        libfabric_leave();
    }
    endpoint_close(&reader->old);
    forget_reads(reader);
}

static void complete(struct read_queue *reader, struct read *read)
{
    if (read->rail != NULL) {
        read->job->completed++;
        read->rail->has_news = true;
    }
    retire(reader, read);
}

static void take_failure(struct read_queue *reader)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(reader->endpoint.completions, &failure, 0) <= 0)
        return;
    /* Providers also report failures of their own traffic, with any context. */
    size_t offset = (uintptr_t)failure.op_context - (uintptr_t)reader->reads;
    struct read *read = failure.op_context;
    if (offset >= reader->depth * sizeof(*read) || read->peer == NULL)
        return;
    if (read->rail != NULL && read->rail->failure == 0) {
        read->rail->failure = failure.err == 0 ? FI_EOTHER : abs(failure.err);
        read->rail->provider_code = failure.prov_errno;
        read->job->work->at_fault = read->rail->failure == EFAULT;
    }
    retire(reader, read);
}

static void reap(struct read_queue *reader)
{
    struct fi_cq_entry completions[COMPLETIONS_PER_POLL];
    if (!reader->closer_busy)
        finish_closing(reader);
    for (int poll = 0; poll < POLLS_PER_TURN && reader->endpoint.ep != NULL; poll++) {
        ssize_t count = fi_cq_read(reader->endpoint.completions, completions, COMPLETIONS_PER_POLL);
        for (ssize_t i = 0; i < count; i++)
            complete(reader, completions[i].op_context);
        if (count == -FI_EAVAIL)
            take_failure(reader);
        else if (count < 0 && count != -FI_EAGAIN)
            begin_closing(reader);
        else if (count <= 0)
            return;
    }
}

int reader_init(struct nic *nic)
{
    struct read_queue *reader = &nic->reader;
    pthread_mutex_init(&reader->lock, NULL);
    list_init(&reader->spare);
    list_init(&reader->rails);
    list_init(&reader->peers);
    size_t depth = MAX(MIN(nic->info->tx_attr->size, MOST_READS), 1);
    if ((reader->reads = calloc(depth, sizeof(struct read))) == NULL)
        return host_fail(nic->host, FERRY_E_NO_MEMORY, "out of memory");
    reader->depth = reader->spare_count = depth;
    for (size_t i = 0; i < depth; i++)
        list_append(&reader->spare, &reader->reads[i].link);
    return FERRY_OK;
}

void reader_release(struct nic *nic)
{
    begin_closing(&nic->reader);
    finish_closing(&nic->reader);
    free(nic->reader.reads);
    pthread_mutex_destroy(&nic->reader.lock);
}

/* An endpoint holds many megabytes, which an unused NIC gives back. */
void reader_tend(struct nic *nic, bool may_wait)
{
    struct read_queue *reader = &nic->reader;
    if ((may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&reader->lock) != 0)
        return;
    if (list_empty(&reader->rails)) {
        begin_closing(reader);
        if (may_wait)
            finish_closing(reader);
    }
    reap(reader);
    pthread_mutex_unlock(&reader->lock);
}

int reads_open_rail(struct device *device, bool initiator, struct rail **out,
                    struct blob *introduction)
{
    (void)initiator;
    struct nic *nic = nic_of(device);
    struct fabric_rail *self = calloc(1, sizeof(*self));
    if (self == NULL)
        return host_fail(nic->host, FERRY_E_NO_MEMORY, "out of memory");
    self->nic = nic;
    list_init(&self->waiting);
    list_init(&self->jobs);
    list_init(&self->spare_jobs);
    list_init(&self->reads);
    for (size_t i = 0; i < COUNT_OF(self->job_space); i++)
        list_append(&self->spare_jobs, &self->job_space[i].link);
    *introduction = nic->name;
    *out = &self->rail;
    return FERRY_OK;
}

static struct peer *find_peer(struct read_queue *reader, const struct blob *name)
{
    list_each (peer, &reader->peers, struct peer, link)
        if (peer->name.length == name->length &&
            memcmp(peer->name.bytes, name->bytes, name->length) == 0) {
            reader->unused_peers -= peer->users == 0;
            return peer;
        }
    struct peer *peer = malloc(sizeof(*peer));
    if (peer != NULL) {
        *peer = (struct peer){.name = *name, .address = FI_ADDR_NOTAVAIL};
        list_append(&reader->peers, &peer->link);
    }
    return peer;
}

int reads_connect(struct rail *rail, const struct blob *their_introduction, int socket)
{
    (void)socket;
    struct fabric_rail *self = fabric_rail_of(rail);
    struct nic *nic = self->nic;
    size_t length = their_introduction->length;
    if (nic->info->addr_format == FI_ADDR_STR
            ? memchr(their_introduction->bytes, '\0', length) == NULL
            : length != nic->name.length)
        return host_fail(nic->host, FERRY_E_PROTOCOL, "its address has another format than ours");
    pthread_mutex_lock(&nic->reader.lock);
    if ((self->peer = find_peer(&nic->reader, their_introduction)) != NULL) {
        self->peer->users++;
        list_append(&nic->reader.rails, &self->link);
    }
    pthread_mutex_unlock(&nic->reader.lock);
    return self->peer != NULL ? FERRY_OK : host_fail(nic->host, FERRY_E_NO_MEMORY, "out of memory");
}

void reads_post(struct rail *rail, struct work *work)
{
    list_append(&fabric_rail_of(rail)->waiting, &work->link);
}

static int reach_peer(struct nic *nic, struct peer *peer)
{
    struct endpoint *endpoint = &nic->reader.endpoint;
    int status = endpoint->ep == NULL ? endpoint_open(nic, endpoint, NULL) : FERRY_OK;
    if (status != FERRY_OK || peer->address != FI_ADDR_NOTAVAIL)
        return status;
    int result = fi_av_insert(endpoint->addresses, peer->name.bytes, 1, &peer->address, 0, NULL);
    if (result == 1)
        return FERRY_OK;
    peer->address = FI_ADDR_NOTAVAIL;
    return nic_fail(nic, FERRY_E_UNREACHABLE, "resolve the peer's address",
                    result < 0 ? result : -FI_EADDRNOTAVAIL);
}

static ssize_t post_slice(struct fabric_rail *self, struct job *job)
{
    struct read_queue *reader = &self->nic->reader;
    const struct slice *slice = &job->work->slices[job->posted];
    struct read *read = list_first(&reader->spare, struct read, link);
    void *descriptor = ((const struct memory *)slice->local_handle)->descriptor;
    bool by_pointer = self->nic->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    struct iovec local = {slice->local, slice->length};
    struct fi_rma_iov remote = {by_pointer ? slice->remote : slice->remote_offset, slice->length,
                                load_u64(slice->remote_key)};
    struct fi_msg_rma message = {.msg_iov = &local,
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = self->peer->address,
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = read};
    ssize_t result = fi_readmsg(reader->endpoint.ep, &message, FI_COMPLETION);
    if (result != 0)
        return result;
    read->rail = self;
    read->job = job;
    read->peer = self->peer;
    list_move(&self->reads, &read->link);
    reader->spare_count--;
    self->read_count++;
    job->posted++;
    return 0;
}

/* A rail leaves as many places in the queue as it holds, so stalled peers cannot take them all. */
static int post_jobs(struct fabric_rail *self)
{
    struct nic *nic = self->nic;
    while (!list_empty(&self->waiting) && !list_empty(&self->spare_jobs)) {
        struct job *job = list_pop(&self->spare_jobs, struct job, link);
        *job = (struct job){.work = list_pop(&self->waiting, struct work, link)};
        list_append(&self->jobs, &job->link);
        self->active_at = clock_now();
    }
    if (list_empty(&self->jobs) || nic->reader.closing)
        return FERRY_OK;
    int status = reach_peer(nic, self->peer);
    ssize_t result = 0;
    list_each (job, &self->jobs, struct job, link)
        while (status == FERRY_OK && result == 0 && job->posted < job->work->count &&
               self->read_count < nic->reader.spare_count)
            result = post_slice(self, job);
    if (result != 0 && result != -FI_EAGAIN)
        return nic_fail(nic, FERRY_E_UNREACHABLE, "post a read", result);
    return status;
}

static int take_news(struct fabric_rail *self)
{
    if (self->failure != 0)
        return host_fail(self->nic->host,
                         self->failure == EFAULT ? FERRY_E_FAULT : FERRY_E_UNREACHABLE,
                         "a read failed: %s (provider's code %d)",
                         libfabric.strerror(self->failure), self->provider_code);
    if (!self->has_news)
        return FERRY_OK;
    self->has_news = false;
    self->rail.moved = true;
    self->active_at = clock_now();
    list_each (job, &self->jobs, struct job, link) {
        if (job->completed == job->work->count) {
            list_append(&self->rail.finished, &job->work->link);
            list_move(&self->spare_jobs, &job->link);
        }
    }
    return FERRY_OK;
}

int reads_progress(struct rail *rail)
{
    struct fabric_rail *self = fabric_rail_of(rail);
    struct read_queue *reader = &self->nic->reader;
    if ((list_empty(&self->waiting) && list_empty(&self->jobs)) || !libfabric_enter())
        return FERRY_OK;
    pthread_mutex_lock(&reader->lock);
    int status = self->failure == 0 ? post_jobs(self) : FERRY_OK;
    /* The wait is no fault of this rail's path. */
    rail->moved |= reader->closing;
    if (status == FERRY_OK) {
        reap(reader);
        status = take_news(self);
    }
    pthread_mutex_unlock(&reader->lock);
    libfabric_leave();
    if (!list_empty(&self->waiting) || !list_empty(&self->jobs))
        rail->due = poll_due(clock_now(), self->active_at);
    return status;
}

static bool may_do_harm(struct fabric_rail *self)
{
    list_each (read, &self->reads, struct read, link)
        if (!read->job->work->harmless)
            return true;
    return false;
}

bool reads_wind_down(struct rail *rail)
{
    struct fabric_rail *self = fabric_rail_of(rail);
    struct read_queue *reader = &self->nic->reader;
    if (self->peer == NULL || !libfabric_enter())
        return true;
    if (self->stopped_at == 0)
        self->stopped_at = clock_now();
    pthread_mutex_lock(&reader->lock);
    reap(reader);
    bool harmful = may_do_harm(self);
    if (harmful && clock_now() - self->stopped_at >= DRAIN_TIME)
        begin_closing(reader);
    pthread_mutex_unlock(&reader->lock);
    libfabric_leave();
    return !harmful;
}

/* A dead path is probed again and again, which should not cost the others an endpoint each time. */
static void leave_reads_behind(struct fabric_rail *self)
{
    struct read_queue *reader = &self->nic->reader;
    list_each (read, &self->reads, struct read, link) {
        list_remove(&read->link);
        read->rail = NULL;
        read->peer->users++;
        reader->orphans++;
    }
    if (reader->orphans > reader->depth / 4 || reader->unused_peers > MOST_UNUSED_PEERS)
        begin_closing(reader);
}

void reads_close_rail(struct rail *rail)
{
    struct fabric_rail *self = fabric_rail_of(rail);
    struct read_queue *reader = &self->nic->reader;
    while (!reads_wind_down(rail))
        usleep(100);
    if (self->peer != NULL && libfabric_enter()) {
        pthread_mutex_lock(&reader->lock);
        leave_reads_behind(self);
        list_remove(&self->link);
        leave_peer(reader, self->peer);
        pthread_mutex_unlock(&reader->lock);
        libfabric_leave();
    } else if (self->peer != NULL) {
        return; /* The process exits, and another thread may still reap for it. */
    }
    free(self);
}

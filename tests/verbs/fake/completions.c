/* Completion queues and their channels. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "model.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    LOCK_MODEL();
    int events = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    if (events < 0)
        return NULL;
    struct ibv_comp_channel *channel = allocate(sizeof(*channel));
    *channel = (struct ibv_comp_channel){.context = context, .fd = events};
    ((struct context *)context)->children++;
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    LOCK_MODEL();
    if (channel->refcnt > 0)
        return violate(EBUSY, "a completion channel was destroyed before its queue");
    ((struct context *)channel->context)->children--;
    close(channel->fd);
    free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    LOCK_MODEL();
    if (cqe < 1 || cqe > device_of(context)->limits.max_cqe || comp_vector < 0 ||
        comp_vector >= context->num_comp_vectors) {
        violate(EINVAL, "a completion queue of %d entries on vector %d", cqe, comp_vector);
        return NULL;
    }
    struct completion_queue *self = allocate(sizeof(*self) + (size_t)cqe * sizeof(self->ring[0]));
    self->verbs = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    if (channel != NULL)
        channel->refcnt++;
    ((struct context *)context)->children++;
    LIST_INSERT_HEAD(&model.completion_queues, self, link);
    return &self->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    LOCK_MODEL();
    struct completion_queue *self = (struct completion_queue *)cq;
    if (self->users > 0)
        return violate(EBUSY, "a completion queue was destroyed before its queue pair");
    events_await_acknowledgement(&self->unacknowledged_events, "completion queue");
    if (cq->channel != NULL)
        cq->channel->refcnt--;
    ((struct context *)cq->context)->children--;
    LIST_REMOVE(self, link);
    free(self);
    return 0;
}

static struct completion *entry_at(struct completion_queue *queue, uint64_t position)
{
    return &queue->ring[position % (uint64_t)queue->verbs.cqe];
}

void completion_add(struct queue_pair *self, const struct ibv_send_wr *request,
                    enum ibv_wc_status status)
{
    self->completed++;
    if (status == IBV_WC_SUCCESS && !self->signals_all &&
        !(request->send_flags & IBV_SEND_SIGNALED))
        return;
    struct completion_queue *queue = (struct completion_queue *)self->verbs.send_cq;
    if (queue->added - queue->polled == (uint64_t)queue->verbs.cqe) {
        violate(0, "a completion queue of %d entries overran", queue->verbs.cqe);
        return;
    }
    struct ibv_wc result = {
        .wr_id = request->wr_id, .status = status, .qp_num = self->verbs.qp_num};
    if (status == IBV_WC_SUCCESS)
        result.opcode = request->opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
    *entry_at(queue, queue->added++) = (struct completion){result, self, self->completed};
    if (queue->armed && queue->verbs.channel != NULL) {
        queue->armed = false;
        queue->undelivered_events++;
        device_of(self->verbs.context)->counts.interrupts++;
        eventfd_write(queue->verbs.channel->fd, 1);
    }
}

void completions_orphan(const struct queue_pair *self)
{
    struct completion_queue *queue = (struct completion_queue *)self->verbs.send_cq;
    for (uint64_t position = queue->polled; position < queue->added; position++)
        if (entry_at(queue, position)->queue_pair == self)
            entry_at(queue, position)->queue_pair = NULL;
}

int completions_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *out)
{
    LOCK_MODEL();
    struct completion_queue *queue = (struct completion_queue *)cq;
    int count = 0;
    while (count < capacity && queue->polled < queue->added) {
        const struct completion *entry = entry_at(queue, queue->polled++);
        if (entry->queue_pair == NULL)
            continue;
        entry->queue_pair->retired = entry->retires;
        out[count++] = entry->verbs;
    }
    return count;
}

/* Only a completion that is added later raises the event. */
int completions_arm(struct ibv_cq *cq, int solicited_only)
{
    LOCK_MODEL();
    ((struct completion_queue *)cq)->armed |= !solicited_only;
    return 0;
}

static struct ibv_cq *take_event(const struct ibv_comp_channel *channel)
{
    LOCK_MODEL();
    struct completion_queue *queue = NULL;
    LIST_FOREACH (queue, &model.completion_queues, link) {
        if (queue->verbs.channel == channel && queue->undelivered_events > 0) {
            queue->undelivered_events--;
            queue->unacknowledged_events++;
            return &queue->verbs;
        }
    }
    return NULL;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    for (eventfd_t one = 0; eventfd_read(channel->fd, &one) == 0;) {
        if ((*cq = take_event(channel)) != NULL) {
            *cq_context = (*cq)->cq_context;
            return 0;
        }
    }
    return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    LOCK_MODEL();
    ((struct completion_queue *)cq)->unacknowledged_events -= nevents;
    pthread_cond_broadcast(&model.acknowledged);
}

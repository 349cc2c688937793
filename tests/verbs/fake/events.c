/* Asynchronous events. A context's descriptor counts them, and blocks unless told otherwise. */
#include <sys/eventfd.h>

#include "model.h"

enum { ACKNOWLEDGEMENT_SECONDS = 5 };

static struct queue_pair *subject_of(const struct ibv_async_event *event)
{
    return event->event_type == IBV_EVENT_QP_FATAL ? (struct queue_pair *)event->element.qp : NULL;
}

/* An event about a port does not say whose it is, so each thread remembers its latest. */
static _Thread_local struct device *latest_source;

void event_raise(struct ibv_context *context, struct ibv_async_event event)
{
    struct event *queued = allocate(sizeof(*queued));
    queued->verbs = event;
    TAILQ_INSERT_TAIL(&((struct context *)context)->events, queued, link);
    device_of(context)->counts.unacknowledged_events++;
    eventfd_write(context->async_fd, 1);
}

void events_discard(struct ibv_context *context, const struct ibv_qp *queue_pair)
{
    struct context *self = (struct context *)context;
    for (struct event *event = TAILQ_FIRST(&self->events), *next; event != NULL; event = next) {
        next = TAILQ_NEXT(event, link);
        if (queue_pair != NULL && (const struct ibv_qp *)subject_of(&event->verbs) != queue_pair)
            continue;
        TAILQ_REMOVE(&self->events, event, link);
        device_of(context)->counts.unacknowledged_events--;
        free(event);
    }
}

/* The real library waits for ever. */
void events_await_acknowledgement(const unsigned *unacknowledged, const char *object)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += ACKNOWLEDGEMENT_SECONDS;
    while (*unacknowledged > 0) {
        if (pthread_cond_timedwait(&model.acknowledged, &model.lock, &limit) == ETIMEDOUT) {
            violate(EDEADLK, "destroying a %s hangs on an unacknowledged event", object);
            return;
        }
    }
}

static bool take_event(struct context *self, struct ibv_async_event *out)
{
    LOCK_MODEL();
    struct event *event = TAILQ_FIRST(&self->events);
    if (event == NULL)
        return false;
    TAILQ_REMOVE(&self->events, event, link);
    *out = event->verbs;
    free(event);
    latest_source = device_of(&self->verbs);
    if (subject_of(out) != NULL)
        subject_of(out)->unacknowledged_events++;
    return true;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    for (eventfd_t one = 0; eventfd_read(context->async_fd, &one) == 0;)
        if (take_event((struct context *)context, event))
            return 0;
    return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    LOCK_MODEL();
    latest_source->counts.unacknowledged_events--;
    if (subject_of(event) != NULL)
        subject_of(event)->unacknowledged_events--;
    pthread_cond_broadcast(&model.acknowledged);
}

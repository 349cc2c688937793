/* Attends to devices: polls those that need it, and when one says that its link is down, fails its
 * rails without waiting for a stall. */
#include <sys/epoll.h>

#include "engine/inbound.h"
#include "engine/session.h"

static void break_rails(struct ferry_engine *engine, const struct adapter *adapter)
{
    char name[ADAPTER_TEXT];
    struct error cause = {0};
    error_keep(&cause, fail(FERRY_E_UNREACHABLE, "%s: %s", adapter_format(adapter, name),
                            ferry_last_error()));
    log_line(LOG_WARN, "%s", cause.message);
    list_each (channel, &engine->channels, struct ferry_channel, link) {
        list_each (session, &channel->inbound, struct inbound, link)
            inbound_rails_break(session, adapter, &cause);
        list_each (peer, &channel->peers, struct ferry_peer, link) {
            pthread_mutex_lock(&peer->lock);
            if (peer->current != NULL)
                lanes_break(peer->current, adapter, &cause);
            pthread_mutex_unlock(&peer->lock);
        }
    }
}

static void run(struct task *task)
{
    struct adapter *adapter = container_of(task, struct adapter, events);
    struct ferry_engine *engine = adapter->engine;
    bool broken = adapter->transport->take_events(adapter->device);
    pthread_mutex_lock(&engine->lock);
    if (broken)
        break_rails(engine, adapter);
    /* By edges, since a device that was removed stays readable for ever. */
    if (engine->state == ENGINE_RUNNING)
        task_watch(task, adapter->device->event_fd, EPOLLIN | EPOLLET);
    else
        task_finish(task);
    pthread_mutex_unlock(&engine->lock);
}

static void tend(struct task *task)
{
    struct adapter *adapter = container_of(task, struct adapter, tending);
    if (!adapter->watched) {
        task_finish(task);
        return;
    }
    uint64_t due = adapter->transport->tend(adapter->device);
    if (task_watch(task, adapter->device->tend_fd, EPOLLIN) != FERRY_OK)
        due = clock_now() + MILLISECOND;
    task_run_at(task, due);
}

static void leave(struct task *task)
{
    (void)task; /* It is part of the adapter. */
}

void device_stir(struct device *device)
{
    struct adapter *adapter = device->owner;
    if (adapter->transport->tend != NULL)
        task_wake(&adapter->tending);
}

static void wake_tasks(struct adapter *adapter)
{
    if (adapter->transport->take_events != NULL)
        task_wake(&adapter->events);
    device_stir(adapter->device);
}

void device_events_start(struct ferry_engine *engine)
{
    for (size_t i = 0; i < engine->adapter_count; i++) {
        struct adapter *adapter = &engine->adapters[i];
        adapter->watched = true;
        if (adapter->transport->take_events != NULL)
            task_init(&adapter->events, engine->control, run, leave);
        if (adapter->transport->tend != NULL)
            task_init(&adapter->tending, engine_next_worker(engine, adapter), tend, leave);
        wake_tasks(adapter);
    }
}

void device_events_stop(struct ferry_engine *engine)
{
    for (size_t i = 0; i < engine->adapter_count; i++)
        if (atomic_exchange(&engine->adapters[i].watched, false))
            wake_tasks(&engine->adapters[i]);
}

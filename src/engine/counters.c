#include "engine/engine.h"

static const char *const engine_names[ENGINE_COUNTERS] = {
    [BATCHES_SUCCEEDED] = "batches_succeeded",
    [BATCHES_FAILED] = "batches_failed",
    [NOTIFICATIONS_SENT] = "notifications_sent",
    [NOTIFICATIONS_RECEIVED] = "notifications_received",
    [SESSIONS_OPENED] = "sessions_opened",
    [SESSIONS_ACCEPTED] = "sessions_accepted",
    [SESSIONS_RESUMED] = "sessions_resumed",
    [SESSIONS_REVOKED] = "sessions_revoked",
    [CONNECTIONS_REFUSED] = "connections_refused",
    [RAIL_FAILURES] = "rail_failures",
    [RETRIED_BYTES] = "retried_bytes",
    [FALLBACKS] = "fallbacks",
    [STAGED_BYTES] = "staged_bytes",
};

static const char *const adapter_names[ADAPTER_COUNTERS] = {
    [BYTES_READ] = "bytes_read", [BYTES_WRITTEN] = "bytes_written", [BYTES_SERVED] = "bytes_served",
    [SLICES] = "slices",         [RAILS_OPEN] = "rails_open",
};

static struct ferry_counter counter_at(struct ferry_engine *engine, size_t index)
{
    if (index < ENGINE_COUNTERS)
        return (struct ferry_counter){engine_names[index], "", "", engine->counters[index], {0}};
    struct adapter *adapter = &engine->adapters[(index - ENGINE_COUNTERS) / ADAPTER_COUNTERS];
    size_t which = (index - ENGINE_COUNTERS) % ADAPTER_COUNTERS;
    return (struct ferry_counter){adapter_names[which],
                                  adapter->transport->name,
                                  adapter->device->name,
                                  adapter->counters[which],
                                  {0}};
}

size_t ferry_engine_counters(struct ferry_engine *engine, struct ferry_counter *counters,
                             size_t capacity)
{
    size_t total = ENGINE_COUNTERS + engine->adapter_count * ADAPTER_COUNTERS;
    for (size_t i = 0; i < total && i < capacity; i++)
        counters[i] = counter_at(engine, i);
    return total;
}

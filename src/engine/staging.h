/* One bounded pool of host memory that carries the bytes which a rail cannot reach where they
 * are. Any thread may call; a bounce belongs to whoever took it. */
#ifndef FERRY_ENGINE_STAGING_H
#define FERRY_ENGINE_STAGING_H

#include <pthread.h>

#include "transport/transport.h"

struct adapter;
struct bounce;

struct staging {
    uint32_t bounce_bytes; /* Fits one work and one chunk of every device that may need it. */
    pthread_mutex_t lock;
    struct list spare;
    size_t count;
};

void staging_init(struct staging *staging, const struct adapter *adapters, size_t count);

/* Once every bounce has been given back. */
void staging_release(struct staging *staging, const struct adapter *adapters);

/* FERRY_PENDING if all are in use. */
int staging_take(struct staging *staging, struct bounce **out);

/* Once no device touches it. NULL is allowed. */
void staging_give(struct staging *staging, struct bounce *bounce);

/* Either copy may fail with FERRY_E_FAULT, and then marks the work as at fault.
 * Before a work is posted: points its slices into the bounce, and copies a write's bytes there. */
int bounce_load(struct bounce *bounce, const struct adapter *adapter, struct work *work);

/* After it has finished: copies a read's bytes to where they were wanted. */
int bounce_unload(const struct bounce *bounce, struct work *work);

#endif

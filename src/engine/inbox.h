/* A channel's queue of notifications. Any thread may call. */
#ifndef FERRY_ENGINE_INBOX_H
#define FERRY_ENGINE_INBOX_H

#include <pthread.h>
#include <stdint.h>

#include <ferry/engine.h>

#include "base/list.h"

struct inbox {
    int flag; /* Raised while a receive would not wait. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list letters;
    size_t count, bytes;
    size_t waiters;
    bool closed;
};

int inbox_init(struct inbox *inbox);

/* Once it is closed. Waits for the threads that were woken by that to leave. */
void inbox_destroy(struct inbox *inbox);

/* Closing drops what is queued and wakes whoever waits. */
void inbox_set_closed(struct inbox *inbox, bool closed);

/* Copies the notification; FERRY_E_BUSY if the inbox is full. */
int inbox_put(struct inbox *inbox, const struct ferry_notification *notification);

#endif

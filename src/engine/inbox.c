#include "engine/inbox.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/engine.h"

enum { MAX_LETTERS = 65536, MAX_LETTER_BYTES = 64 << 20 };

struct letter {
    struct ferry_notification notification;
    struct list link;
    char text[]; /* The data, then the sender. */
};

int inbox_init(struct inbox *inbox)
{
    pthread_mutex_init(&inbox->lock, NULL);
    condition_init(&inbox->changed);
    list_init(&inbox->letters);
    return flag_open(&inbox->flag);
}

void inbox_destroy(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    while (inbox->waiters > 0)
        condition_wait(&inbox->changed, &inbox->lock, NEVER);
    pthread_mutex_unlock(&inbox->lock);
    pthread_cond_destroy(&inbox->changed);
    pthread_mutex_destroy(&inbox->lock);
    close(inbox->flag);
}

void inbox_set_closed(struct inbox *inbox, bool closed)
{
    pthread_mutex_lock(&inbox->lock);
    list_each (letter, &inbox->letters, struct letter, link)
        free(letter);
    list_init(&inbox->letters);
    inbox->count = inbox->bytes = 0;
    inbox->closed = closed;
    (closed ? flag_raise : flag_lower)(inbox->flag);
    pthread_cond_broadcast(&inbox->changed);
    pthread_mutex_unlock(&inbox->lock);
}

static struct letter *letter_new(const struct ferry_notification *notification)
{
    size_t length = notification->length;
    size_t sender_size = strlen(notification->sender) + 1;
    struct letter *letter = malloc(sizeof(*letter) + length + 1 + sender_size);
    if (letter == NULL)
        return NULL;
    memcpy(letter->text, notification->data, length);
    letter->text[length] = '\0';
    memcpy(letter->text + length + 1, notification->sender, sender_size);
    letter->notification = *notification;
    letter->notification.data = letter->text;
    letter->notification.sender = letter->text + length + 1;
    return letter;
}

int inbox_put(struct inbox *inbox, const struct ferry_notification *notification)
{
    int status = FERRY_OK;
    struct letter *letter = NULL;
    pthread_mutex_lock(&inbox->lock);
    if (inbox->count == MAX_LETTERS || inbox->bytes + notification->length > MAX_LETTER_BYTES) {
        status = fail(FERRY_E_BUSY,
                      "it holds %zu notifications of %zu bytes that nobody has received, and the "
                      "limits are %d and %d; the data has arrived",
                      inbox->count, inbox->bytes, MAX_LETTERS, MAX_LETTER_BYTES);
    } else if ((letter = letter_new(notification)) == NULL) {
        status = fail_no_memory();
    } else {
        list_append(&inbox->letters, &letter->link);
        inbox->bytes += notification->length;
        if (inbox->count++ == 0)
            flag_raise(inbox->flag);
        pthread_cond_signal(&inbox->changed);
    }
    pthread_mutex_unlock(&inbox->lock);
    return status;
}

static int take(struct inbox *inbox, struct ferry_notification **out)
{
    if (inbox->closed) {
        pthread_cond_broadcast(&inbox->changed);
        return fail(FERRY_E_CLOSED, "the channel is closed");
    }
    struct letter *letter = list_pop(&inbox->letters, struct letter, link);
    if (letter == NULL)
        return FERRY_PENDING;
    inbox->bytes -= letter->notification.length;
    if (--inbox->count == 0)
        flag_lower(inbox->flag);
    *out = &letter->notification;
    return FERRY_OK;
}

int ferry_receive(struct ferry_channel *channel, uint64_t timeout_ns,
                  struct ferry_notification **out)
{
    int status = channel_check(channel);
    if (status != FERRY_OK)
        return status;
    if (out == NULL)
        return fail(FERRY_E_INVALID, "ferry_receive needs an output");
    struct inbox *inbox = &channel->inbox;
    uint64_t deadline = clock_add(clock_now(), timeout_ns);
    pthread_mutex_lock(&inbox->lock);
    inbox->waiters++;
    for (bool in_time = timeout_ns > 0; in_time && inbox->count == 0 && !inbox->closed;)
        in_time = condition_wait(&inbox->changed, &inbox->lock, deadline);
    inbox->waiters--;
    status = take(inbox, out);
    pthread_mutex_unlock(&inbox->lock);
    if (status == FERRY_OK)
        gpus_flush();
    return status;
}

void ferry_notification_free(struct ferry_notification *notification)
{
    if (notification != NULL)
        free(container_of(notification, struct letter, notification));
}

int ferry_channel_fd(const struct ferry_channel *channel)
{
    int status = process_check(channel->engine->generation);
    return status != FERRY_OK ? status : channel->inbox.flag;
}

/*
 * Stream a KV cache layer by layer from an event loop. The sender learns from a queue that
 * its batches have ended, and the receiver learns from notifications that a layer is ready.
 * One poll() serves both here; usually they are two processes.
 */
#include <errno.h>
#include <ferry/engine.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 8, LAYER_BYTES = 1 << 20 };

static unsigned char computed[LAYERS][LAYER_BYTES];
static unsigned char received[LAYERS][LAYER_BYTES];

static void fail(const char *message)
{
    fprintf(stderr, "event_loop: %s\n", message);
    exit(EXIT_FAILURE);
}

static int check(int status)
{
    if (status < 0)
        fail(ferry_last_error());
    return status;
}

static struct ferry_batch *send_layer(struct ferry_peer *peer, uint64_t cache, uint8_t layer)
{
    memset(computed[layer], 'a' + layer, LAYER_BYTES);
    struct ferry_entry entry = {
        .local = computed[layer],
        .remote = cache + (uint64_t)layer * LAYER_BYTES,
        .length = LAYER_BYTES,
        .op = FERRY_WRITE,
    };
    struct ferry_batch_options options = FERRY_OPTIONS(ferry_batch_options, .notification = &layer,
                                                       .notification_length = sizeof(layer));
    struct ferry_batch *batch;
    check(ferry_submit(peer, &entry, 1, &options, &batch));
    return batch;
}

/* Returns how many batches had ended. */
static int reap_batches(struct ferry_queue *queue, struct ferry_batch *const *batches)
{
    int count = 0;
    for (uint64_t layer; ferry_queue_take(queue, &layer, 1) == 1; count++) {
        check(ferry_batch_wait(batches[layer], 0));
        ferry_batch_free(batches[layer]);
    }
    return count;
}

/* Returns how many layers were ready. */
static int use_layers(struct ferry_channel *channel)
{
    int count = 0;
    for (struct ferry_notification *note; check(ferry_receive(channel, 0, &note)) == FERRY_OK;
         count++) {
        uint8_t layer = *(const uint8_t *)note->data;
        /* A notification never overtakes its data, so the whole layer is here. */
        if (layer >= LAYERS || memcmp(received[layer], computed[layer], LAYER_BYTES) != 0)
            fail("a layer differs from what was sent");
        printf("layer %d is ready, from %s\n", layer, note->sender);
        ferry_notification_free(note);
    }
    return count;
}

int main(void)
{
    struct ferry_engine *receiver;
    check(ferry_engine_open(NULL, &receiver));
    struct ferry_channel *inbox = ferry_engine_channel(receiver);
    struct ferry_region_options named = FERRY_OPTIONS(ferry_region_options, .name = "kv");
    check(ferry_register(inbox, received, sizeof(received), &named));

    struct ferry_engine *sender;
    struct ferry_peer *peer;
    struct ferry_region_info cache;
    struct ferry_queue *queue;
    check(ferry_engine_open(NULL, &sender));
    check(
        ferry_peer_open(ferry_engine_channel(sender), ferry_engine_address(receiver), NULL, &peer));
    check(ferry_peer_region(peer, "kv", &cache));
    check(ferry_queue_open(&queue));

    struct ferry_batch *batches[LAYERS];
    for (int layer = 0; layer < LAYERS; layer++) {
        batches[layer] = send_layer(peer, cache.address, (uint8_t)layer);
        check(ferry_queue_watch(queue, batches[layer], (uint64_t)layer));
    }

    struct pollfd watched[] = {
        {.fd = ferry_queue_fd(queue), .events = POLLIN},
        {.fd = ferry_channel_fd(inbox), .events = POLLIN},
    };
    for (int sent = 0, ready = 0; sent < LAYERS || ready < LAYERS;) {
        /* No timeout is needed: every batch ends by its deadline, and that wakes the queue. */
        if (poll(watched, 2, -1) < 0 && errno != EINTR)
            fail(strerror(errno));
        sent += reap_batches(queue, batches);
        ready += use_layers(inbox);
    }
    printf("all %d layers arrived intact\n", LAYERS);

    ferry_queue_close(queue);
    ferry_peer_close(peer);
    ferry_engine_close(sender);
    ferry_engine_close(receiver);
    return EXIT_SUCCESS;
}

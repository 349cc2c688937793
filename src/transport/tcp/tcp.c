/* The transport that reaches every peer: a few streams over the engine's one port. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/stream/stream.h"

struct tcp_device {
    struct device device;
    const struct transport_host *host;
};

static const struct transport_host *host_of(struct device *device)
{
    return container_of(device, struct tcp_device, device)->host;
}

static int tcp_open(const struct transport_host *host, struct device **devices, size_t capacity)
{
    (void)capacity;
    struct tcp_device *tcp = calloc(1, sizeof(*tcp));
    if (tcp == NULL)
        return fail_no_memory();
    tcp->host = host;
    stream_describe_device(&tcp->device);
    devices[0] = &tcp->device;
    return 1;
}

static void tcp_close(struct device *device)
{
    free(container_of(device, struct tcp_device, device));
}

static unsigned tcp_route(struct device *device, const struct blob *remote_address)
{
    (void)remote_address;
    return (unsigned)host_of(device)->settings->streams;
}

static int tcp_open_rail(struct device *device, bool initiator, struct rail **out,
                         struct blob *introduction)
{
    struct stream *stream = calloc(1, sizeof(*stream));
    if (stream == NULL)
        return fail_no_memory();
    stream->host = host_of(device);
    stream->is_initiator = initiator;
    introduction->length = 0;
    *out = &stream->rail;
    return FERRY_OK;
}

static int tcp_connect(struct rail *rail, const struct blob *their_introduction, int socket)
{
    (void)their_introduction;
    stream_connect(container_of(rail, struct stream, rail), socket);
    return FERRY_OK;
}

static void tcp_close_rail(struct rail *rail)
{
    free(container_of(rail, struct stream, rail));
}

const struct transport tcp_transport = {
    .abi = TRANSPORT_ABI,
    .name = "tcp",
    .rank = 100,
    .socket = RAIL_TCP_SOCKET,
    .open = tcp_open,
    .close = tcp_close,
    .route = tcp_route,
    .open_rail = tcp_open_rail,
    .connect = tcp_connect,
    .post = stream_post,
    .progress = stream_progress,
    .close_rail = tcp_close_rail,
};

#include "proxy.h"

#include "cleanup.h"
#include "network.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_LINKS = 128, SEGMENT_BYTES = 65536, MAX_QUEUED = 1 << 20 };
enum side { INITIATOR, TARGET, SIDES };

struct segment {
    struct segment *next;
    uint64_t due;
    size_t length;
    size_t sent;
    uint8_t bytes[];
};

/* What was read from one side and waits to be written to the other. */
struct flow {
    struct segment *first;
    struct segment *last;
    uint64_t queued;
    bool source_ended;
    bool finished;
};

struct link {
    int fd[SIDES]; /**< The initiator's is -1 once stranded. */
    struct flow from[SIDES];
    uint64_t carried;
    bool silenced;
    bool cut;
};

struct proxy {
    struct endpoint listener;
    uint16_t target_port;
    int target_network; /**< -1 if it is ours. */
    int wake;
    pthread_t thread;
    pthread_mutex_t lock; /**< Guards the rest. */
    bool closing;
    struct proxy_faults faults;
    struct proxy_totals totals;
    uint64_t seed;
    size_t link_count;
    struct link links[MAX_LINKS]; /**< Oldest first. */
};

static void reset_socket(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    /* Disconnect first: close() alone does nothing while the proxy's thread polls the socket. */
    (void)connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    close(fd);
}

static void drop_first(struct flow *flow)
{
    struct segment *segment = flow->first;
    flow->first = segment->next;
    flow->queued -= segment->length;
    free(segment);
}

static void link_close(struct link *link)
{
    for (int side = 0; side < SIDES; side++) {
        while (link->from[side].first != NULL)
            drop_first(&link->from[side]);
        if (link->fd[side] >= 0 && link->cut)
            reset_socket(link->fd[side]);
        else if (link->fd[side] >= 0)
            close(link->fd[side]);
    }
}

static bool can_take(const struct flow *flow)
{
    return !flow->source_ended && flow->queued < MAX_QUEUED;
}

static bool is_held(const struct proxy *proxy, const struct link *link, int side)
{
    return link->silenced ||
           (side == INITIATOR ? proxy->faults.hold_requests : proxy->faults.hold_replies);
}

static void take(struct proxy *proxy, struct link *link, int side)
{
    struct flow *flow = &link->from[side];
    uint8_t bytes[SEGMENT_BYTES];
    ssize_t length = recv(link->fd[side], bytes, sizeof(bytes), MSG_DONTWAIT);
    if (length <= 0) {
        flow->source_ended = length == 0 || errno != EAGAIN;
        return;
    }
    struct segment *segment = malloc(sizeof(*segment) + (size_t)length);
    if (segment == NULL)
        abort();
    *segment = (struct segment){.due = now() + proxy->faults.delay_ns, .length = (size_t)length};
    memcpy(segment->bytes, bytes, segment->length);
    if (flow->first != NULL && flow->last->due > segment->due)
        segment->due = flow->last->due;
    if (proxy->faults.bytes_per_second != 0)
        segment->due += segment->length * SECOND / proxy->faults.bytes_per_second;
    *(flow->first == NULL ? &flow->first : &flow->last->next) = segment;
    flow->last = segment;
    flow->queued += segment->length;
    link->carried += segment->length;
}

static void deliver(struct proxy *proxy, struct link *link, int side)
{
    struct flow *flow = &link->from[side];
    int sink = link->fd[!side];
    while (!link->cut && flow->first != NULL && flow->first->due <= now()) {
        struct segment *segment = flow->first;
        size_t length = segment->length - segment->sent;
        if (proxy->faults.cut_one_in != 0 &&
            random_below(&proxy->seed, proxy->faults.cut_one_in) == 0) {
            length = random_below(&proxy->seed, length + 1);
            link->cut = true;
            proxy->totals.cuts++;
        }
        ssize_t sent =
            send(sink, segment->bytes + segment->sent, length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return;
        /* Bytes for a side that has gone are lost. */
        segment->sent += sent < 0 ? length : (size_t)sent;
        if (segment->sent == segment->length)
            drop_first(flow);
    }
    if (flow->first == NULL && flow->source_ended && !flow->finished) {
        shutdown(sink, SHUT_WR);
        flow->finished = true;
    }
}

static void accept_link(struct proxy *proxy)
{
    struct link link = {.fd = {accept4(proxy->listener.fd, NULL, NULL, SOCK_CLOEXEC), -1}};
    if (link.fd[INITIATOR] < 0)
        return;
    proxy->totals.accepted++;
    link.fd[TARGET] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in target = loopback(proxy->target_port);
    if (proxy->faults.down || proxy->link_count == MAX_LINKS ||
        connect(link.fd[TARGET], (struct sockaddr *)&target, sizeof(target)) != 0) {
        link.cut = true;
        link_close(&link);
        return;
    }
    for (int side = 0; side < SIDES; side++)
        setsockopt(link.fd[side], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    proxy->links[proxy->link_count++] = link;
}

static void remove_ended_links(struct proxy *proxy)
{
    size_t kept = 0;
    for (size_t i = 0; i < proxy->link_count; i++) {
        struct link *link = &proxy->links[i];
        if (link->cut || (link->from[INITIATOR].finished && link->from[TARGET].finished))
            link_close(link);
        else
            proxy->links[kept++] = *link;
    }
    proxy->link_count = kept;
}

static void move_bytes(struct proxy *proxy)
{
    for (struct link *link = proxy->links; link < proxy->links + proxy->link_count; link++) {
        for (int side = 0; side < SIDES; side++) {
            if (can_take(&link->from[side]))
                take(proxy, link, side);
            if (!is_held(proxy, link, side))
                deliver(proxy, link, side);
        }
    }
    remove_ended_links(proxy);
}

/* Sleeps, without the lock, until there may be something to do. */
static void await_work(struct proxy *proxy)
{
    struct pollfd watched[2 + 4 * MAX_LINKS] = {{.fd = proxy->wake, .events = POLLIN},
                                                {.fd = proxy->listener.fd, .events = POLLIN}};
    nfds_t count = 2;
    int timeout_ms = -1;
    for (struct link *link = proxy->links; link < proxy->links + proxy->link_count; link++) {
        for (int side = 0; side < SIDES; side++) {
            struct flow *flow = &link->from[side];
            if (can_take(flow))
                watched[count++] = (struct pollfd){.fd = link->fd[side], .events = POLLIN};
            if (flow->first == NULL || is_held(proxy, link, side))
                continue;
            if (flow->first->due > now() || link->fd[!side] < 0)
                timeout_ms = 1;
            else
                watched[count++] = (struct pollfd){.fd = link->fd[!side], .events = POLLOUT};
        }
    }
    pthread_mutex_unlock(&proxy->lock);
    poll(watched, count, timeout_ms);
    eventfd_read(proxy->wake, &(eventfd_t){0});
    pthread_mutex_lock(&proxy->lock);
}

static void *run(void *argument)
{
    struct proxy *proxy = argument;
    if (proxy->target_network >= 0 && setns(proxy->target_network, CLONE_NEWNET) != 0)
        abort();
    pthread_mutex_lock(&proxy->lock);
    while (!proxy->closing) {
        accept_link(proxy);
        move_bytes(proxy);
        await_work(proxy);
    }
    pthread_mutex_unlock(&proxy->lock);
    return NULL;
}

static void unlock_and_wake(struct proxy *proxy)
{
    pthread_mutex_unlock(&proxy->lock);
    eventfd_write(proxy->wake, 1);
}

static void proxy_close(void *object)
{
    struct proxy *proxy = object;
    pthread_mutex_lock(&proxy->lock);
    proxy->closing = true;
    unlock_and_wake(proxy);
    pthread_join(proxy->thread, NULL);
    proxy_cut(proxy);
    free(proxy);
}

struct proxy *proxy_open(const char *target, pid_t namespace_of)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy));
    require(proxy != NULL);
    proxy->listener = endpoint_listen(MAX_LINKS);
    require(fcntl(proxy->listener.fd, F_SETFL, O_NONBLOCK) == 0);
    proxy->target_port = port_of(target);
    proxy->target_network = -1;
    if (namespace_of != 0) {
        char path[64];
        snprintf(path, sizeof(path), "/proc/%d/ns/net", namespace_of);
        proxy->target_network = cleanup_descriptor(open(path, O_RDONLY | O_CLOEXEC));
    }
    proxy->wake = cleanup_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    pthread_mutex_init(&proxy->lock, NULL);
    require(pthread_create(&proxy->thread, NULL, run, proxy) == 0);
    cleanup_add(CLEANUP_PROCESSES, proxy_close, proxy);
    return proxy;
}

const char *proxy_address(const struct proxy *proxy)
{
    return proxy->listener.address;
}

void proxy_set(struct proxy *proxy, struct proxy_faults faults)
{
    pthread_mutex_lock(&proxy->lock);
    proxy->faults = faults;
    unlock_and_wake(proxy);
    if (faults.down)
        proxy_cut(proxy);
}

void proxy_heal(struct proxy *proxy)
{
    proxy_set(proxy, (struct proxy_faults){0});
}

void proxy_cut(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    for (size_t i = 0; i < proxy->link_count; i++)
        proxy->links[i].cut = true;
    proxy->totals.cuts += proxy->link_count;
    remove_ended_links(proxy);
    unlock_and_wake(proxy);
}

static void silence(struct proxy *proxy, enum proxy_links which, bool strand)
{
    pthread_mutex_lock(&proxy->lock);
    for (size_t i = 0; i < proxy->link_count; i++) {
        struct link *link = &proxy->links[i];
        if ((which == SESSION_LINK && i > 0) || (which == STREAM_LINKS && i == 0) ||
            (which == LOADED_LINKS && link->from[INITIATOR].queued == 0))
            continue;
        link->silenced = true;
        if (strand && link->fd[INITIATOR] >= 0) {
            reset_socket(link->fd[INITIATOR]);
            link->fd[INITIATOR] = -1;
            link->from[INITIATOR].source_ended = true;
        }
    }
    unlock_and_wake(proxy);
}

void proxy_silence(struct proxy *proxy, enum proxy_links which)
{
    silence(proxy, which, false);
}

void proxy_strand(struct proxy *proxy, enum proxy_links which)
{
    silence(proxy, which, true);
}

void proxy_release(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    for (size_t i = 0; i < proxy->link_count; i++)
        proxy->links[i].silenced = false;
    unlock_and_wake(proxy);
    wait_until(proxy_totals(proxy).stranded == 0);
}

struct proxy_totals proxy_totals(struct proxy *proxy)
{
    pthread_mutex_lock(&proxy->lock);
    struct proxy_totals totals = proxy->totals;
    for (struct link *link = proxy->links; link < proxy->links + proxy->link_count; link++) {
        totals.held_bytes += link->from[INITIATOR].queued + link->from[TARGET].queued;
        totals.stranded += link->fd[INITIATOR] < 0;
        totals.busy += link->carried >= MIB;
    }
    pthread_mutex_unlock(&proxy->lock);
    return totals;
}

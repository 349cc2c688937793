/* Reliable queue pairs and their states. */
#include <sys/param.h>

#include "model.h"

enum {
    INIT_MASK = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    RTR_MASK = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    RTS_MASK = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
               IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
};

static int check_capacity(const struct fake_device *limits, const struct ibv_qp_init_attr *wanted)
{
    const struct ibv_qp_cap *cap = &wanted->cap;
    if (wanted->qp_type != IBV_QPT_RC)
        return violate(EINVAL, "the double has only reliable queue pairs");
    if (MAX(cap->max_send_wr, cap->max_recv_wr) > (uint32_t)limits->max_qp_wr ||
        MAX(cap->max_send_sge, cap->max_recv_sge) > (uint32_t)MIN(limits->max_sge, MOST_SGES))
        return violate(EINVAL, "%s has no queue of %u requests with %u pieces", limits->name,
                       cap->max_send_wr, cap->max_send_sge);
    /* No query gives this limit, so a caller has to try. */
    return cap->max_inline_data > (uint32_t)MAX(limits->max_inline, 0) ? EINVAL : 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    static uint32_t latest_number;
    LOCK_MODEL();
    struct device *device = device_of(pd->context);
    if ((errno = check_capacity(&device->limits, qp_init_attr)) != 0)
        return NULL;
    struct queue_pair *self = allocate(sizeof(*self));
    self->verbs = (struct ibv_qp){.context = pd->context,
                                  .pd = pd,
                                  .send_cq = qp_init_attr->send_cq,
                                  .recv_cq = qp_init_attr->recv_cq,
                                  .qp_num = ++latest_number,
                                  .state = IBV_QPS_RESET,
                                  .qp_type = IBV_QPT_RC};
    self->capacity = qp_init_attr->cap;
    self->signals_all = qp_init_attr->sq_sig_all != 0;
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->unlanded);
    LIST_INSERT_HEAD(&model.queue_pairs, self, link);
    ((struct domain *)pd)->children++;
    ((struct completion_queue *)self->verbs.send_cq)->users++;
    ((struct completion_queue *)self->verbs.recv_cq)->users++;
    device->counts.queue_pairs++;
    return &self->verbs;
}

static int initialise(struct queue_pair *self, const struct ibv_qp_attr *wanted)
{
    if (wanted->port_num < 1 ||
        wanted->port_num > device_of(self->verbs.context)->limits.port_count)
        return violate(EINVAL, "there is no port %u", wanted->port_num);
    self->attributes.port_num = wanted->port_num;
    self->attributes.qp_access_flags = wanted->qp_access_flags;
    return 0;
}

static int start_receiving(struct queue_pair *self, const struct ibv_qp_attr *wanted)
{
    const struct port *port = port_of_queue_pair(self);
    const struct ibv_ah_attr *path = &wanted->ah_attr;
    if (path->port_num != self->attributes.port_num || (!port->infiniband && !path->is_global) ||
        (path->is_global && path->grh.hop_limit <= 1))
        return violate(EINVAL, "an address vector names another port, or cannot be routed");
    if (wanted->path_mtu < IBV_MTU_256 || wanted->path_mtu > port->mtu)
        return violate(EINVAL, "path MTU %d on a port of MTU %d", wanted->path_mtu, port->mtu);
    if (wanted->max_dest_rd_atomic > port->device->limits.max_rd_atom)
        return violate(EINVAL, "cannot serve %u reads at once", wanted->max_dest_rd_atomic);
    if (path->is_global) {
        /* No violation: the table may have changed a moment ago. */
        if (path->grh.sgid_index >= FAKE_GIDS ||
            (!port->infiniband && port->gids[path->grh.sgid_index].ndev_ifindex == 0))
            return ENODATA;
        self->source = port->gids[path->grh.sgid_index];
    }
    self->attributes.ah_attr = port->device->counts.path = *path;
    self->attributes.path_mtu = port->device->counts.path_mtu = wanted->path_mtu;
    self->attributes.dest_qp_num = wanted->dest_qp_num;
    self->attributes.rq_psn = wanted->rq_psn & SEQUENCE_MASK;
    self->attributes.max_dest_rd_atomic = wanted->max_dest_rd_atomic;
    return 0;
}

static int start_sending(struct queue_pair *self, const struct ibv_qp_attr *wanted)
{
    if (wanted->max_rd_atomic > device_of(self->verbs.context)->limits.max_rd_atom)
        return violate(EINVAL, "cannot have %u reads outstanding", wanted->max_rd_atomic);
    if (wanted->retry_cnt > 7 || wanted->rnr_retry > 7 || wanted->timeout > 31)
        return violate(EINVAL, "a retry count or the timeout does not fit its field");
    self->attributes.sq_psn = wanted->sq_psn & SEQUENCE_MASK;
    self->attributes.max_rd_atomic = wanted->max_rd_atomic;
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    static const struct step {
        enum ibv_qp_state from, to;
        int mask;
        int (*take)(struct queue_pair *self, const struct ibv_qp_attr *wanted);
    } steps[] = {
        {IBV_QPS_RESET, IBV_QPS_INIT, INIT_MASK, initialise},
        {IBV_QPS_INIT, IBV_QPS_RTR, RTR_MASK, start_receiving},
        {IBV_QPS_RTR, IBV_QPS_RTS, RTS_MASK, start_sending},
    };
    struct fake_behaviour behaviour = current_behaviour();
    if (behaviour.before_connection != NULL && attr->qp_state == IBV_QPS_RTR)
        behaviour.before_connection(qp->context->device->name);
    LOCK_MODEL();
    struct queue_pair *self = (struct queue_pair *)qp;
    if (attr_mask == IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR) {
        requests_flush(self);
        return 0;
    }
    for (const struct step *step = steps; step < steps + sizeof(steps) / sizeof(*steps); step++) {
        if (step->from != qp->state || step->to != attr->qp_state || step->mask != attr_mask)
            continue;
        int error = step->take(self, attr);
        if (error == 0)
            qp->state = step->to;
        return error;
    }
    return violate(EINVAL, "a queue pair cannot go from state %d to %d with the mask %#x",
                   qp->state, attr->qp_state, (unsigned)attr_mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    LOCK_MODEL();
    struct queue_pair *self = (struct queue_pair *)qp;
    requests_flush(self);
    completions_orphan(self);
    LIST_REMOVE(self, link);
    events_discard(qp->context, qp);
    events_await_acknowledgement(&self->unacknowledged_events, "queue pair");
    ((struct domain *)qp->pd)->children--;
    ((struct completion_queue *)qp->send_cq)->users--;
    ((struct completion_queue *)qp->recv_cq)->users--;
    device_of(qp->context)->counts.queue_pairs--;
    free(self);
    return 0;
}

void fake_break_queue_pairs(const char *device)
{
    LOCK_MODEL();
    const struct device *broken = device_named(device);
    struct queue_pair *self = NULL;
    LIST_FOREACH (self, &model.queue_pairs, link) {
        if (device_of(self->verbs.context) != broken || self->verbs.state != IBV_QPS_RTS)
            continue;
        requests_flush(self);
        event_raise(
            self->verbs.context,
            (struct ibv_async_event){.element.qp = &self->verbs, .event_type = IBV_EVENT_QP_FATAL});
    }
}

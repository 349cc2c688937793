/* Posting reads, their completions, and draining. Reads land in any order and complete in order. */
#include "urma.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Reads go on landing for this long after the jetty was told to stop. */
#define STOPPING_NS 150000

static struct read translate(const struct jetty *jetty, const struct urma_jfs_wr *wr)
{
    const struct context *context = jetty->jfc->context;
    const struct urma_sge *remote = wr->src.sge;
    const struct urma_sge *local = wr->dst.sge;
    misuse_if(wr->opcode != URMA_OPC_READ || wr->src.count != 1 || wr->dst.count != 1,
              "only reads of one piece are simulated");
    misuse_if(jetty->remote == NULL || wr->tjetty != jetty->remote,
              "a read is posted to a jetty that is not the bound one");
    misuse_if(remote->tseg == NULL || !remote->tseg->imported || remote->tseg->context != context,
              "a read's source is not a segment that its context imported");
    misuse_if(local->tseg == NULL || local->tseg->imported || local->tseg->context != context,
              "a read's destination is not a segment that its context registered");
    struct read read = {
        .target = address_of(jetty->remote->id),
        .slot = remote->tseg->visible.token_id,
        .secret = remote->tseg->token,
        .remote = remote->addr,
        .length = local->len,
        .local = (uint8_t *)(uintptr_t)local->addr,
        .region = &local->tseg->region,
        .context = wr->user_ctx,
        .silent = !wr->complete_enable,
    };
    if (memcmp(&remote->tseg->visible, &jetty->remote->id, sizeof(struct urma_eid)) != 0)
        read.outcome = READ_BAD_REMOTE;
    if (local->len != remote->len || local->len > context->limits.max_operation)
        read.outcome = READ_BAD_LENGTH;
    return read;
}

int urma_post_jetty_send_wr(struct jetty *jetty, struct urma_jfs_wr *wr, struct urma_jfs_wr **bad)
{
    misuse_if(jetty->state != JETTY_READY, "a read is posted to a stopped jetty");
    for (; wr != NULL; wr = wr->next) {
        if (jetty->port.read_count + jetty->unreported == jetty->depth || fault_in_post()) {
            host_count(jetty->port.nic, FAKE_POSTS_REFUSED, 1);
            *bad = wr;
            return ENOMEM;
        }
        struct read read = translate(jetty, wr);
        port_post(&jetty->port, &read);
    }
    return 0;
}

static struct urma_cr report(struct jetty *jetty, struct read *read, uint32_t status)
{
    struct urma_cr record = {status, read->context, .local_id = jetty->visible.id.id};
    jetty->unreported = 0;
    free(read);
    return record;
}

/* Half of the reads get a completion before the marker; the others are left for the flush. */
static struct urma_cr next_of_drain(struct jetty *jetty)
{
    if (jetty->port.read_count > jetty->left_to_flush)
        return report(jetty, port_drop(&jetty->port), URMA_CR_WR_FLUSH_ERR);
    jetty->state = JETTY_FLUSHED;
    /* Junk that a careless caller takes for an index, or else for a pointer. */
    uint64_t junk = jetty->visible.id.id % 2 == 0 ? 0 : UINT64_C(0xdeadbeefdeadbeef);
    return (struct urma_cr){URMA_CR_WR_FLUSH_ERR_DONE, junk, .local_id = jetty->visible.id.id};
}

int urma_poll_jfc(struct jfc *jfc, int capacity, struct urma_cr *records)
{
    static const uint32_t statuses[] = {
        [READ_DONE] = URMA_CR_SUCCESS,
        [READ_BAD_LENGTH] = URMA_CR_LOC_LEN_ERR,
        [READ_BAD_LOCAL] = URMA_CR_LOC_ACCESS_ERR,
        [READ_BAD_REMOTE] = URMA_CR_REM_ACCESS_ABORT_ERR,
        [READ_BROKEN] = URMA_CR_ACK_TIMEOUT_ERR,
    };
    struct jetty *jetty = jfc->jetty;
    misuse_if(capacity <= 0 || capacity > 16, "%d completions are asked for at once", capacity);
    if (jetty == NULL)
        return 0;
    int count = 0;
    if (jetty->state != JETTY_READY && host_now() >= jetty->stops_at && !fault_in_stopping()) {
        while (count < capacity && jetty->state == JETTY_STOPPING)
            records[count++] = next_of_drain(jetty);
        return count;
    }
    port_advance(&jetty->port);
    for (struct read *read; count < capacity && (read = port_take(&jetty->port, true)) != NULL;) {
        if (read->silent && read->outcome == READ_DONE) {
            jetty->unreported++;
            free(read);
        } else {
            records[count++] = report(jetty, read, statuses[read->outcome]);
        }
    }
    return count;
}

int urma_modify_jetty(struct jetty *jetty, struct urma_jetty_attr *attr)
{
    if ((attr->mask & URMA_MASK_JETTY_STATE) == 0)
        return EINVAL;
    if (attr->state != URMA_JETTY_STATE_ERROR || jetty->state != JETTY_READY)
        return URMA_FAIL;
    jetty->state = JETTY_STOPPING;
    jetty->stops_at = host_now() + STOPPING_NS;
    jetty->left_to_flush = jetty->port.read_count / 2;
    return 0;
}

int urma_flush_jetty(struct jetty *jetty, int capacity, struct urma_cr *records)
{
    if (capacity <= 0 || (uint32_t)capacity > jetty->depth)
        return -EINVAL;
    int count = 0;
    while (count < capacity && jetty->state == JETTY_FLUSHED && jetty->port.read_count > 0)
        records[count++] = report(jetty, port_drop(&jetty->port), URMA_CR_WR_UNHANDLED);
    return count;
}

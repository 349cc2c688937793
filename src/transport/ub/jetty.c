/* A rail's queues: opening them, binding them to the other end's, and draining them to close. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/wire.h"
#include "transport/ub/ub.h"

/* Longer than the device takes to give up on a silent peer. */
#define DRAIN_PATIENCE (5 * SECOND)

enum {
    INTRODUCTION_UASID = 16, /* After the EID. */
    INTRODUCTION_ID = 20,
    INTRODUCTION_BYTES = 24,

    /* The vendor's typical values. The timeout is 4.096 us times two to this power: 0.5 s. */
    ACK_TIMEOUT = 17,
    RNR_RETRIES = 7,
    RNR_TIMER = 12,
};

/* Returns what could not be created, or NULL. */
static const char *create_queues(struct ub_rail *self)
{
    struct ub_context *context = self->nic->context;
    struct ub_jfc_cfg completions = {.depth = self->nic->depth + 1};
    self->completions = liburma.create_jfc(context, &completions);
    if (self->completions == NULL)
        return "completion queue";
    struct ub_jfr_cfg receives = {.depth = 1,
                                  .trans_mode = UB_TM_RC,
                                  .max_sge = 1,
                                  .min_rnr_timer = RNR_TIMER,
                                  .jfc = self->completions};
    self->receives = liburma.create_jfr(context, &receives);
    if (self->receives == NULL)
        return "receive queue";
    struct ub_jetty_cfg jetty = {
        .flag = UB_JETTY_SHARES_JFR,
        .jfs_cfg = {.depth = self->nic->depth,
                    .trans_mode = UB_TM_RC,
                    .max_sge = 1,
                    .max_rsge = 1,
                    .rnr_retry = RNR_RETRIES,
                    .err_timeout = ACK_TIMEOUT,
                    .jfc = self->completions},
        .shared = {self->receives, self->completions},
    };
    self->jetty = liburma.create_jetty(context, &jetty);
    return self->jetty == NULL ? "jetty" : NULL;
}

int jetty_open(struct device *device, bool initiator, struct rail **out, struct blob *introduction)
{
    (void)initiator;
    struct ub_nic *nic = ub_nic_of(device);
    if (nic->dead)
        return ub_fail(nic, FERRY_E_UNREACHABLE, "the device has failed");
    struct ub_rail *self = calloc(1, sizeof(*self));
    if (self == NULL)
        return ub_fail(nic, FERRY_E_NO_MEMORY, "out of memory");
    self->nic = nic;
    self->rail.fd = -1;
    list_init(&self->waiting);
    errno = 0;
    const char *missing = create_queues(self);
    if (missing != NULL) {
        nic->host->describe("cannot create a %s: %s", missing, urma_cause(errno));
        jetty_close(&self->rail);
        return FERRY_E_SYSTEM;
    }
    const struct ub_jetty_id *name = &self->jetty->jetty_id;
    introduction->length = INTRODUCTION_BYTES;
    memcpy(introduction->bytes, name->eid.raw, sizeof(name->eid.raw));
    store_u32(introduction->bytes + INTRODUCTION_UASID, name->uasid);
    store_u32(introduction->bytes + INTRODUCTION_ID, name->id);
    *out = &self->rail;
    return FERRY_OK;
}

/* Binding waits for the other host's kernel. */
int jetty_connect(struct rail *rail, const struct blob *their_introduction, int socket)
{
    (void)socket;
    struct ub_rail *self = ub_rail_of(rail);
    const uint8_t *bytes = their_introduction->bytes;
    if (their_introduction->length != INTRODUCTION_BYTES)
        return ub_fail(self->nic, FERRY_E_PROTOCOL, "a jetty's name has %zu bytes instead of %d",
                       their_introduction->length, INTRODUCTION_BYTES);
    struct ub_rjetty theirs = {
        .jetty_id = {.uasid = load_u32(bytes + INTRODUCTION_UASID),
                     .id = load_u32(bytes + INTRODUCTION_ID)},
        .trans_mode = UB_TM_RC,
        .type = UB_JETTY,
    };
    memcpy(theirs.jetty_id.eid.raw, bytes, sizeof(theirs.jetty_id.eid.raw));
    struct ub_token no_token = {0};
    errno = 0;
    self->remote = liburma.import_jetty(self->nic->context, &theirs, &no_token);
    int status = self->remote == NULL ? errno : liburma.bind_jetty(self->jetty, self->remote);
    if (self->remote == NULL || status != 0)
        return ub_fail(self->nic, FERRY_E_UNREACHABLE,
                       "cannot %s the peer's jetty: %s; check that both devices are on one fabric "
                       "and offer its reliable transport (RTP)",
                       self->remote == NULL ? "import" : "bind", urma_cause(status));
    self->bound = true;
    rail->ready = true;
    return FERRY_OK;
}

/* True once the device has confirmed that it is done with every request, or will not. */
bool jetty_wind_down(struct rail *rail)
{
    struct ub_rail *self = ub_rail_of(rail);
    if (self->outstanding == 0)
        return true;
    if (self->stopped_at == 0) {
        struct ub_jetty_attr stop = {.mask = UB_MASK_STATE, .state = UB_JETTY_STATE_ERROR};
        /* This may fail on a jetty that has stopped by itself, whose marker comes all the same. */
        liburma.modify_jetty(self->jetty, &stop);
        self->stopped_at = clock_now();
    }
    struct ub_cr records[COMPLETIONS_PER_POLL];
    while (!self->flushed) {
        int count = liburma.poll_jfc(self->completions, COMPLETIONS_PER_POLL, records);
        if (count <= 0)
            return count < 0 || self->nic->dead || clock_now() - self->stopped_at > DRAIN_PATIENCE;
        for (int i = 0; i < count; i++)
            self->flushed |= records[i].status == UB_CR_WR_FLUSH_ERR_DONE;
    }
    /* The library refuses to flush more at once than the jetty holds. */
    int most = (int)MIN(COMPLETIONS_PER_POLL, self->nic->depth);
    while (liburma.flush_jetty(self->jetty, most, records) > 0)
        continue;
    self->outstanding = 0;
    return true;
}

static void delete_jetty(struct ub_rail *self)
{
    const struct ub_nic *nic = self->nic;
    while (!jetty_wind_down(&self->rail))
        usleep(100);
    bool quiet = self->outstanding == 0;
    if (self->bound)
        liburma.unbind_jetty(self->jetty);
    if (self->remote != NULL)
        liburma.unimport_jetty(self->remote);
    /* Where the drain failed, deleting the jetty is what stops its reads. */
    int status = liburma.delete_jetty(self->jetty);
    if (status != 0)
        nic->host->log(LOG_ERROR, "%s cannot delete a jetty%s: %s", nic->device.name,
                       quiet ? "" : " whose reads may still land", urma_cause(status));
}

void jetty_close(struct rail *rail)
{
    struct ub_rail *self = ub_rail_of(rail);
    if (self->jetty != NULL)
        delete_jetty(self);
    imports_release(self);
    if (self->receives != NULL)
        liburma.delete_jfr(self->receives);
    if (self->completions != NULL)
        liburma.delete_jfc(self->completions);
    free(self);
}

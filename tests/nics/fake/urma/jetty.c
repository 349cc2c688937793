/* Creating queues and jetties, and binding them. */
#include "urma.h"

#include <errno.h>

struct jfc *urma_create_jfc(struct context *context, struct urma_jfc_cfg *cfg)
{
    if (cfg->depth == 0 || cfg->depth > 4 * context->limits.depth || cfg->jfce != NULL)
        return refuse(EINVAL);
    struct jfc *jfc = child_new(context, sizeof(*jfc));
    *jfc = (struct jfc){.context = context, .depth = cfg->depth};
    return jfc;
}

int urma_delete_jfc(struct jfc *jfc)
{
    misuse_if(jfc->users > 0, "a JFC is deleted before the queues that use it");
    child_free(jfc->context, jfc);
    return 0;
}

struct jfr *urma_create_jfr(struct context *context, struct urma_jfr_cfg *cfg)
{
    if (cfg->jfc == NULL || cfg->trans_mode != URMA_TM_RC || cfg->depth == 0 ||
        cfg->depth > context->limits.depth || cfg->max_sge > 1)
        return refuse(EINVAL);
    struct jfr *jfr = child_new(context, sizeof(*jfr));
    jfr->jfc = cfg->jfc;
    jfr->jfc->users++;
    return jfr;
}

int urma_delete_jfr(struct jfr *jfr)
{
    misuse_if(jfr->users > 0, "a JFR is deleted before its jetty");
    jfr->jfc->users--;
    child_free(jfr->jfc->context, jfr);
    return 0;
}

struct jetty *urma_create_jetty(struct context *context, struct urma_jetty_cfg *cfg)
{
    struct jfc *jfc = cfg->jfs.jfc;
    if (!cfg->share_jfr || cfg->jfr == NULL || jfc == NULL || cfg->jfs.trans_mode != URMA_TM_RC ||
        cfg->jfs.depth == 0 || cfg->jfs.depth > context->limits.depth || cfg->jfs.max_sge > 1 ||
        cfg->jfs.max_rsge > 1 || cfg->jfs.rnr_retry > 7 || cfg->jfs.err_timeout > 31)
        return refuse(EINVAL);
    misuse_if(jfc->jetty != NULL || cfg->jfs.other_flags != 0,
              "a shared JFC and a jetty's further flags are not simulated");
    misuse_if(jfc->depth <= cfg->jfs.depth, "a JFC lacks room for its jetty's drain marker");
    struct jetty *jetty = child_new(context, sizeof(*jetty));
    *jetty = (struct jetty){.jfc = jfc, .jfr = cfg->jfr, .depth = cfg->jfs.depth};
    port_open(&jetty->port, context->nic, (struct terms){.scope = context->scope, .paired = true});
    jetty->visible = (struct urma_jetty){
        &context->visible, {eid_of(context->nic), context->scope, jetty->port.address.port}};
    jfc->jetty = jetty;
    jfc->users++;
    jetty->jfr->users++;
    return jetty;
}

int urma_delete_jetty(struct jetty *jetty)
{
    misuse_if(jetty->remote != NULL, "a jetty is deleted while it is bound");
    port_close(&jetty->port);
    jetty->jfc->jetty = NULL;
    jetty->jfc->users--;
    jetty->jfr->users--;
    child_free(jetty->jfc->context, jetty);
    return 0;
}

struct remote_jetty *urma_import_jetty(struct context *context, struct urma_rjetty *rjetty,
                                       uint32_t *token)
{
    if (rjetty->trans_mode != URMA_TM_RC || rjetty->type != URMA_JETTY || rjetty->flag != 0 ||
        rjetty->tp_type != URMA_RTP)
        return refuse(EINVAL);
    struct remote_jetty *remote = child_new(context, sizeof(*remote));
    *remote = (struct remote_jetty){.context = context, .id = rjetty->id};
    host_count(context->nic, FAKE_IMPORTS, 1);
    return remote;
}

int urma_unimport_jetty(struct remote_jetty *remote)
{
    misuse_if(remote->bound, "a jetty is unimported while it is bound");
    host_count(remote->context->nic, FAKE_IMPORTS, -1);
    child_free(remote->context, remote);
    return 0;
}

int urma_bind_jetty(struct jetty *jetty, struct remote_jetty *remote)
{
    if (jetty->remote != NULL)
        return EEXIST;
    if (remote->bound || remote->context != jetty->jfc->context)
        return EINVAL;
    struct address partner = address_of(remote->id);
    port_pair(&jetty->port, &partner);
    jetty->remote = remote;
    remote->bound = true;
    return 0;
}

int urma_unbind_jetty(struct jetty *jetty)
{
    if (jetty->remote == NULL)
        return EINVAL;
    misuse_if(jetty->port.read_count > 0, "a jetty is unbound with %u reads that were not drained",
              jetty->port.read_count);
    port_pair(&jetty->port, NULL);
    jetty->remote->bound = false;
    jetty->remote = NULL;
    return 0;
}

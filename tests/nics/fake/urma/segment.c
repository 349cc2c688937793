/* Segments. A token id is reused at once, so only the token tells a new segment from the last. */
#include "urma.h"

#include <errno.h>
#include <unistd.h>

static bool is_legal(unsigned access)
{
    return access == URMA_LOCAL_ONLY || access == URMA_READ || access == (URMA_READ | URMA_WRITE) ||
           access == (URMA_READ | URMA_WRITE | URMA_ATOMIC);
}

struct segment *urma_register_seg(struct context *context, struct urma_seg_cfg *cfg)
{
    const struct urma_seg_flag flag = cfg->flag;
    if (cfg->va == 0 || cfg->va % (uint64_t)getpagesize() != 0 || cfg->token_id != NULL ||
        !is_legal(flag.access) || flag.token_policy > URMA_TOKEN_PLAIN_TEXT || flag.others != 0)
        return refuse(EINVAL);
    struct segment *segment = child_new(context, sizeof(*segment));
    *segment = (struct segment){
        .visible = {{eid_of(context->nic), context->scope, cfg->va}, cfg->len, flag, 0},
        .context = context,
        .region = {.nic = context->nic,
                   .base = (uint8_t *)(uintptr_t)cfg->va,
                   .length = cfg->len,
                   .writable = flag.access != URMA_READ},
    };
    int error = region_map(&segment->region, context->limits.max_registration, UINT64_MAX);
    if (error != 0) {
        child_free(context, segment);
        return refuse(error);
    }
    /* The guide gives the owner every right, whatever peers have. */
    segment->region.writable = true;
    if (flag.access != URMA_LOCAL_ONLY) {
        uint32_t secret = flag.token_policy == URMA_TOKEN_NONE ? 0 : cfg->token;
        struct grant grant = {context->scope, secret, cfg->va, cfg->va, cfg->len};
        segment->visible.token_id = key_open(context->nic, grant, flag.access != URMA_READ);
    }
    return segment;
}

int urma_unregister_seg(struct segment *segment)
{
    misuse_if(segment->imported, "an imported segment is unregistered");
    if (segment->visible.token_id != 0)
        key_close(segment->context->nic, segment->visible.token_id);
    region_unmap(&segment->region);
    child_free(segment->context, segment);
    return 0;
}

/* The owner is not asked: a wrong name or token shows only when a read fails. */
struct segment *urma_import_seg(struct context *context, struct urma_seg *seg, uint32_t *token,
                                uint64_t address, uint32_t flag)
{
    bool guarded = seg->attr.token_policy != URMA_TOKEN_NONE;
    if (seg->attr.token_policy > URMA_TOKEN_PLAIN_TEXT || (guarded && token == NULL))
        return refuse(EINVAL);
    struct segment *segment = child_new(context, sizeof(*segment));
    *segment = (struct segment){*seg, context, .imported = true, .token = guarded ? *token : 0};
    host_count(context->nic, FAKE_IMPORTS, 1);
    return segment;
}

int urma_unimport_seg(struct segment *segment)
{
    misuse_if(!segment->imported, "a registered segment is unimported");
    host_count(segment->context->nic, FAKE_IMPORTS, -1);
    child_free(segment->context, segment);
    return 0;
}

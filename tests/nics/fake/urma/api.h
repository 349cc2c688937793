/*
 * The part of liburma's interface that the double has, with the layouts of UMDK 26.06. It shares no
 * declaration with Ferry's module, so that a slip in one shows against the other. Objects that the
 * library owns are given only as far as callers read them.
 */
#ifndef FAKE_URMA_API_H
#define FAKE_URMA_API_H

#include <stddef.h>
#include <stdint.h>

enum { URMA_FAIL = 0x1000, URMA_OPC_READ = 0x10, URMA_TM_RC = 2, URMA_RTP = 0, URMA_JETTY = 1 };
enum { URMA_JETTY_STATE_ERROR = 3, URMA_MASK_JETTY_STATE = 2 };
enum { URMA_TOKEN_NONE, URMA_TOKEN_PLAIN_TEXT };
enum { URMA_LOCAL_ONLY = 1, URMA_READ = 2, URMA_WRITE = 4, URMA_ATOMIC = 8 };
enum {
    URMA_CR_SUCCESS = 0,
    URMA_CR_LOC_LEN_ERR = 2,
    URMA_CR_LOC_ACCESS_ERR = 4,
    URMA_CR_REM_ACCESS_ABORT_ERR = 8,
    URMA_CR_ACK_TIMEOUT_ERR = 9,
    URMA_CR_WR_FLUSH_ERR = 11,
    URMA_CR_WR_FLUSH_ERR_DONE = 13,
    URMA_CR_WR_UNHANDLED = 14,
};

struct urma_eid {
    uint64_t words[2];
};

struct urma_eid_info {
    struct urma_eid eid;
    uint32_t index;
};

struct urma_device {
    char name[64];
};

struct urma_device_attr {
    uint8_t guid[16];
    uint32_t feature, max_jfc, max_jfs, max_jfr, max_jetty, max_groups, max_group_size;
    uint32_t max_jfc_depth, max_jfs_depth, max_jfr_depth, max_inline;
    uint32_t max_jfs_sge, max_jfs_rsge, max_jfr_sge;
    uint64_t max_msg_size;
    uint32_t max_read_size, max_write_size, atomics[8];
    uint16_t trans_mode;
    uint8_t rest[374];
};

struct urma_context {
    struct urma_device *device;
    void *ops;
    int dev_fd, async_fd;
};

struct urma_jfc_cfg {
    uint32_t depth, flag, ceqn;
    void *jfce;
    uint64_t user_ctx;
};

struct urma_jfr_cfg {
    uint32_t id, depth, flag, trans_mode;
    uint8_t max_sge, min_rnr_timer;
    struct jfc *jfc;
    uint32_t token;
    uint64_t user_ctx;
};

struct urma_jetty_cfg {
    uint32_t id, share_jfr : 1, : 31;
    struct {
        uint32_t depth, lock_free : 1, other_flags : 31, trans_mode;
        uint8_t priority, max_sge, max_rsge;
        uint32_t max_inline;
        uint8_t rnr_retry, err_timeout;
        struct jfc *jfc;
        uint64_t user_ctx;
    } jfs;
    struct jfr *jfr;
    struct jfc *jfr_jfc;
    void *group;
    uint64_t user_ctx;
};

struct urma_jetty_id {
    struct urma_eid eid;
    uint32_t uasid, id;
};

struct urma_jetty {
    struct urma_context *context;
    struct urma_jetty_id id;
};

struct urma_rjetty {
    struct urma_jetty_id id;
    uint32_t trans_mode, policy, type, flag, tp_type;
};

struct urma_jetty_attr {
    uint32_t mask, rx_threshold, state;
};

struct urma_seg_flag {
    uint32_t token_policy : 3, cacheable : 1, dsva : 1, access : 6, others : 21;
};

struct urma_seg_cfg {
    uint64_t va, len;
    void *token_id;
    uint32_t token;
    struct urma_seg_flag flag;
    uint64_t user_ctx, iova;
};

struct urma_seg {
    struct __attribute__((packed)) {
        struct urma_eid eid;
        uint32_t uasid;
        uint64_t va;
    } ubva;
    uint64_t len;
    struct urma_seg_flag attr;
    uint32_t token_id;
};

struct urma_sg {
    struct urma_sge {
        uint64_t addr;
        uint32_t len;
        struct segment *tseg;
        void *user_tseg;
    } * sge;
    uint32_t count;
};

struct urma_jfs_wr {
    uint32_t opcode, ordering : 5, complete_enable : 1, other_flags : 26;
    struct remote_jetty *tjetty;
    uint64_t user_ctx;
    struct urma_sg src, dst;
    uint8_t target_hint;
    uint64_t notify_data;
    struct urma_jfs_wr *next;
};

struct urma_cr {
    uint32_t status;
    uint64_t user_ctx;
    uint32_t opcode;
    uint8_t flag;
    uint32_t completion_len, local_id;
    struct urma_jetty_id remote_id;
    uint64_t imm_data;
    uint32_t tpn;
    uintptr_t user_data;
};

#define LAYOUT(type, size, member, offset)                                                         \
    _Static_assert(sizeof(struct type) == (size) && offsetof(struct type, member) == (offset),     \
                   #type)
LAYOUT(urma_device_attr, 496, trans_mode, 120);
LAYOUT(urma_jfc_cfg, 32, jfce, 16);
LAYOUT(urma_jfr_cfg, 48, token, 32);
LAYOUT(urma_jetty_cfg, 80, jfr, 48);
LAYOUT(urma_rjetty, 48, tp_type, 40);
LAYOUT(urma_seg_cfg, 48, flag, 28);
LAYOUT(urma_seg, 48, token_id, 44);
LAYOUT(urma_jfs_wr, 80, dst, 40);
LAYOUT(urma_cr, 80, local_id, 28);

int urma_init(void *attr);
struct urma_device **urma_get_device_list(int *count);
void urma_free_device_list(struct urma_device **list);
int urma_query_device(struct urma_device *device, struct urma_device_attr *attr);
struct urma_eid_info *urma_get_eid_list(struct urma_device *device, uint32_t *count);
void urma_free_eid_list(struct urma_eid_info *list);
struct context *urma_create_context(struct urma_device *device, uint32_t eid_index);
int urma_delete_context(struct context *context);
int urma_get_async_event(struct context *context, void *event);
void urma_ack_async_event(void *event);
/** Here only because it tells this release from older ones. */
int urma_set_tp_attr(void);

struct segment *urma_register_seg(struct context *context, struct urma_seg_cfg *cfg);
int urma_unregister_seg(struct segment *segment);
struct segment *urma_import_seg(struct context *context, struct urma_seg *seg, uint32_t *token,
                                uint64_t address, uint32_t flag);
int urma_unimport_seg(struct segment *segment);

struct jfc *urma_create_jfc(struct context *context, struct urma_jfc_cfg *cfg);
int urma_delete_jfc(struct jfc *jfc);
struct jfr *urma_create_jfr(struct context *context, struct urma_jfr_cfg *cfg);
int urma_delete_jfr(struct jfr *jfr);
struct jetty *urma_create_jetty(struct context *context, struct urma_jetty_cfg *cfg);
int urma_delete_jetty(struct jetty *jetty);
struct remote_jetty *urma_import_jetty(struct context *context, struct urma_rjetty *rjetty,
                                       uint32_t *token);
int urma_unimport_jetty(struct remote_jetty *remote);
int urma_bind_jetty(struct jetty *jetty, struct remote_jetty *remote);
int urma_unbind_jetty(struct jetty *jetty);

int urma_post_jetty_send_wr(struct jetty *jetty, struct urma_jfs_wr *wr, struct urma_jfs_wr **bad);
int urma_poll_jfc(struct jfc *jfc, int capacity, struct urma_cr *records);
int urma_modify_jetty(struct jetty *jetty, struct urma_jetty_attr *attr);
int urma_flush_jetty(struct jetty *jetty, int capacity, struct urma_cr *records);

#endif

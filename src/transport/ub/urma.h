/*
 * The part of UMDK's URMA interface that is the same in every release since 25.12, so that the
 * module builds without the vendor's headers. Members have the vendor's names. layout.h pins every
 * offset, and vendor_check.c compares all of this with those headers where they are installed.
 */
#ifndef FERRY_UB_URMA_H
#define FERRY_UB_URMA_H

#include <stdint.h>

#define UB_CONSTANTS(X)                                                                            \
    X(TM_RC, 2)                                                                                    \
    X(RTP, 0)                                                                                      \
    X(JETTY, 1)                                                                                    \
    X(JETTY_STATE_ERROR, 3)                                                                        \
    X(OPC_READ, 0x10)                                                                              \
    X(TOKEN_PLAIN_TEXT, 1)                                                                         \
    X(ACCESS_READ, 2)                                                                              \
    X(CR_SUCCESS, 0)                                                                               \
    X(CR_LOC_LEN_ERR, 2)                                                                           \
    X(CR_LOC_ACCESS_ERR, 4)                                                                        \
    X(CR_REM_OPERATION_ERR, 7)                                                                     \
    X(CR_REM_ACCESS_ABORT_ERR, 8)                                                                  \
    X(CR_ACK_TIMEOUT_ERR, 9)                                                                       \
    X(CR_WR_FLUSH_ERR, 11)                                                                         \
    X(CR_WR_SUSPEND_DONE, 12)                                                                      \
    X(CR_WR_FLUSH_ERR_DONE, 13)                                                                    \
    X(EVENT_PORT_DOWN, 8)                                                                          \
    X(EVENT_DEV_FATAL, 9)                                                                          \
    X(EVENT_EID_CHANGE, 10)                                                                        \
    X(FAIL, 0x1000)

#define UB_ENUMERATOR(name, value) UB_##name = (value),
enum { UB_CONSTANTS(UB_ENUMERATOR) };

/* Values of the `flag`, `attr` and `mask` words. */
enum {
    UB_SEG_READ_WITH_TOKEN = UB_TOKEN_PLAIN_TEXT | UB_ACCESS_READ << 5,
    UB_IMPORT_READ = UB_ACCESS_READ << 1,
    UB_JETTY_SHARES_JFR = 1,
    UB_WR_COMPLETES = 1 << 5,
    UB_MASK_STATE = 2,
};

/* The library allocates these, and they are longer than what is declared. */

struct ub_jfc;          /* A completion queue. */
struct ub_jfr;          /* A receive queue. */
struct ub_target_jetty; /* The other end of a connection. */
struct ub_init_attr;

struct ub_eid {
    _Alignas(8) uint8_t raw[16];
};

struct ub_jetty_id {
    struct ub_eid eid;
    uint32_t uasid, id;
};

struct ub_seg {
    struct __attribute__((packed)) {
        uint8_t eid[16];
        uint32_t uasid;
        uint64_t va;
    } ubva;
    uint64_t len;
    uint32_t attr, token_id;
};

struct ub_device {
    char name[64];
};

struct ub_context {
    void *dev, *ops;
    int dev_fd, async_fd;
};

struct ub_jetty {
    void *urma_ctx;
    struct ub_jetty_id jetty_id;
};

struct ub_target_seg {
    struct ub_seg seg;
};

/* These two differ between releases past what is named, so they have zeroed room to spare. */

struct ub_device_attr {
    uint8_t guid[16];
    struct {
        uint32_t unused_counts[7];
        uint32_t max_jfc_depth, max_jfs_depth;
        uint32_t unused_limits[5];
        uint64_t max_msg_size;
        uint32_t max_read_size;
        uint32_t unused_sizes[9];
        uint16_t trans_mode;
    } dev_cap;
    uint8_t room[3968];
};

struct ub_rjetty {
    struct ub_jetty_id jetty_id;
    uint32_t trans_mode, policy, type;
    uint8_t room[92]; /* Zero says: no token, and the reliable transport (RTP). */
};

/* The rest are whole. */

struct ub_token {
    uint32_t token;
};

struct ub_import_seg_flag {
    uint32_t value;
};

struct ub_eid_info {
    struct ub_eid eid;
    uint32_t eid_index;
};

struct ub_jfc_cfg {
    uint32_t depth, flag, ceqn;
    void *jfce;
    uint64_t user_ctx;
};

struct ub_jfr_cfg {
    uint32_t id, depth, flag, trans_mode;
    uint8_t max_sge, min_rnr_timer;
    struct ub_jfc *jfc;
    struct ub_token token_value;
    uint64_t user_ctx;
};

struct ub_jfs_cfg {
    uint32_t depth, flag, trans_mode;
    uint8_t priority, max_sge, max_rsge;
    uint32_t max_inline_data;
    uint8_t rnr_retry, err_timeout;
    struct ub_jfc *jfc;
    uint64_t user_ctx;
};

struct ub_jetty_cfg {
    uint32_t id, flag;
    struct ub_jfs_cfg jfs_cfg;
    struct {
        struct ub_jfr *jfr;
        struct ub_jfc *jfc;
    } shared;
    void *jetty_grp;
    uint64_t user_ctx;
};

struct ub_jetty_attr {
    uint32_t mask, rx_threshold, state;
};

struct ub_seg_cfg {
    uint64_t va, len;
    void *token_id;
    struct ub_token token_value;
    uint32_t flag;
    uint64_t user_ctx, iova;
};

struct ub_sge {
    uint64_t addr;
    uint32_t len;
    struct ub_target_seg *tseg;
    void *user_tseg;
};

struct ub_sg {
    struct ub_sge *sge;
    uint32_t num_sge;
};

struct ub_jfs_wr {
    uint32_t opcode, flag;
    struct ub_target_jetty *tjetty;
    uint64_t user_ctx;
    struct {
        struct ub_sg src, dst;
        uint8_t target_hint;
        uint64_t notify_data;
    } rw;
    struct ub_jfs_wr *next;
};

struct ub_cr {
    uint32_t status;
    uint64_t user_ctx;
    uint64_t unused[8];
};

struct ub_async_event {
    const void *urma_ctx;
    union {
        void *jetty;
        uint32_t port_id, eid_idx;
    } element;
    uint32_t event_type;
    void *priv;
};

/* X(result, name after "urma_", parameters), where T(name) spells one of the types above. An int
 * is 0, a positive errno value or UB_FAIL, except that polling and flushing give a count. */
// clang-format off
#define UB_FUNCTIONS(X, T)                                                                         \
    X(int, init, (T(init_attr) *))                                                                 \
    X(T(device) **, get_device_list, (int *))                                                      \
    X(void, free_device_list, (T(device) **))                                                      \
    X(int, query_device, (T(device) *, T(device_attr) *))                                          \
    X(T(eid_info) *, get_eid_list, (T(device) *, uint32_t *))                                      \
    X(void, free_eid_list, (T(eid_info) *))                                                        \
    X(T(context) *, create_context, (T(device) *, uint32_t))                                       \
    X(int, delete_context, (T(context) *))                                                         \
    X(int, get_async_event, (T(context) *, T(async_event) *))                                      \
    X(void, ack_async_event, (T(async_event) *))                                                   \
    X(T(jfc) *, create_jfc, (T(context) *, T(jfc_cfg) *))                                          \
    X(int, delete_jfc, (T(jfc) *))                                                                 \
    X(T(jfr) *, create_jfr, (T(context) *, T(jfr_cfg) *))                                          \
    X(int, delete_jfr, (T(jfr) *))                                                                 \
    X(T(jetty) *, create_jetty, (T(context) *, T(jetty_cfg) *))                                    \
    X(int, modify_jetty, (T(jetty) *, T(jetty_attr) *))                                            \
    X(int, flush_jetty, (T(jetty) *, int, T(cr) *))                                                \
    X(int, delete_jetty, (T(jetty) *))                                                             \
    X(T(target_jetty) *, import_jetty, (T(context) *, T(rjetty) *, T(token) *))                    \
    X(int, unimport_jetty, (T(target_jetty) *))                                                    \
    X(int, bind_jetty, (T(jetty) *, T(target_jetty) *))                                            \
    X(int, unbind_jetty, (T(jetty) *))                                                             \
    X(T(target_seg) *, register_seg, (T(context) *, T(seg_cfg) *))                                 \
    X(int, unregister_seg, (T(target_seg) *))                                                      \
    X(T(target_seg) *, import_seg,                                                                 \
      (T(context) *, T(seg) *, T(token) *, uint64_t, T(import_seg_flag)))                          \
    X(int, unimport_seg, (T(target_seg) *))                                                        \
    X(int, post_jetty_send_wr, (T(jetty) *, T(jfs_wr) *, T(jfs_wr) **))                            \
    X(int, poll_jfc, (T(jfc) *, int, T(cr) *))
// clang-format on

#endif

/**
 * The C interface of Mooncake's Transfer Engine, served by Ferry. Link with -ltransfer_engine.
 *
 * Names, layouts and codes are Mooncake's, so a program that was built against its header runs
 * with this library too. Ferry's own interface is <ferry/engine.h>.
 *
 * Threads   Any thread may call, except that an engine or a batch must not be in use while it is
 *           destroyed or freed.
 * Lifetime  No string or array is kept after the call that took it.
 * Failure   0 is success. Calls on batches fail with a positive code, and the others with a
 *           negative one. The cause goes to standard error.
 */
#ifndef TRANSFER_ENGINE_C
#define TRANSFER_ENGINE_C

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* ---- Engines ----------------------------------------------------------------------------- */

typedef void *transfer_engine_t;
typedef void *transport_t;

/**
 * Start an engine on every transport that the host has; NULL on failure.
 *
 * @p metadata is "P2PHANDSHAKE", and @p server_name then this host's address; or it is a registry's
 * URL, and @p server_name the name to publish. The other arguments have no effect.
 */
transfer_engine_t createTransferEngine(const char *metadata, const char *server_name,
                                       const char *host, uint64_t rpc_port, int auto_discover);

/** End all transfers, and free the engine. Its batches must have been freed. NULL is allowed. */
void destroyTransferEngine(transfer_engine_t engine);

/** Write the `host:port` that peers dial. Fails if it does not fit. */
int getLocalIpAndPort(transfer_engine_t engine, char *text, size_t size);

/** Non-NULL if the engine already uses that transport. @p args are not read. */
transport_t installTransport(transfer_engine_t engine, const char *protocol, void **args);

/** Write the transports and devices in use, as text or as JSON. Cut short if it does not fit. */
int showLinks(transfer_engine_t engine, char *text, size_t size, int json);

typedef struct nic_load_stat {
    char device_name[64];
    uint64_t inflight_bytes;
    double ewma_bandwidth_bps;
} nic_load_stat_t;

/** Sets *count to 0: Ferry keeps no estimate of a NIC's load. */
int getNicLoadStats(transfer_engine_t engine, nic_load_stat_t *stats, size_t *count);

/* ---- Segments ---------------------------------------------------------------------------- */

/* Macros, since callers may test for them. */
#define segment_id_t int32_t
#define segment_handle_t int32_t
#define LOCAL_SEGMENT (0)

/** The id of a peer, valid as long as the engine, or a negative code if it does not answer. */
segment_id_t openSegment(transfer_engine_t engine, const char *name);

/** The same, but asks even a peer that has answered before. */
segment_id_t openSegmentNoCache(transfer_engine_t engine, const char *name);

/* ---- Memory ------------------------------------------------------------------------------ */

typedef struct buffer_entry {
    void *addr;
    size_t length;
} buffer_entry_t;

/** Host or GPU memory; @p location is usually "*". -7 if it overlaps a registered buffer. */
int registerLocalMemory(transfer_engine_t engine, void *address, size_t length,
                        const char *location, int remote_accessible);

/** All or nothing. */
int registerLocalMemoryBatch(transfer_engine_t engine, buffer_entry_t *buffers, size_t count,
                             const char *location);

/** Nothing lands in the memory once this returns. -3 if no buffer starts there. */
int unregisterLocalMemory(transfer_engine_t engine, void *address);

/** Tries every one, and returns the first failure. */
int unregisterLocalMemoryBatch(transfer_engine_t engine, void **addresses, size_t count);

/* ---- Notifications ----------------------------------------------------------------------- */

typedef struct notify_msg {
    char *name;
    char *msg;
} notify_msg_t;

/** Send a notification to a segment, and wait until it is queued there. */
int genNotifyInEngine(transfer_engine_t engine, uint64_t segment, notify_msg_t notification);

/** Take those that have arrived, oldest first. NULL, with a count of 0, if there is none. */
notify_msg_t *getNotifsFromEngine(transfer_engine_t engine, int *count);

/** Free what getNotifsFromEngine() gave. NULL is allowed. */
int freeNotifsMsgBuf(notify_msg_t *notifications, int count);

/* ---- Batches ----------------------------------------------------------------------------- */

#define batch_id_t uint64_t
#define INVALID_BATCH UINT64_MAX

#define OPCODE_READ (0)
#define OPCODE_WRITE (1)

typedef struct transfer_request {
    int opcode;
    void *source; /**< The local side, in both directions. */
    segment_id_t target_id;
    uint64_t target_offset; /**< An address in the peer. */
    uint64_t length;
} transfer_request_t;

/* Only WAITING, COMPLETED and FAILED are reported: callers take the others for success. */
#define STATUS_WAITING (0)
#define STATUS_PENDING (1)
#define STATUS_INVALID (2)
#define STATUS_CANCELED (3)
#define STATUS_COMPLETED (4)
#define STATUS_TIMEOUT (5)
#define STATUS_FAILED (6)

typedef struct transfer_status {
    int status;
    uint64_t transferred_bytes; /**< Of the requests that have completed. */
} transfer_status_t;

/** An empty batch, or INVALID_BATCH. It takes any number of requests, whatever @p capacity is. */
batch_id_t allocateBatchID(transfer_engine_t engine, size_t capacity);

/**
 * Add requests to the batch and start them. They are numbered from 0 across calls.
 * Returns 1, having added nothing, if one has a bad opcode or segment.
 */
int submitTransfer(transfer_engine_t engine, batch_id_t batch, transfer_request_t *requests,
                   size_t count);

/**
 * The same, and notify the first request's segment once all that the batch holds so far has
 * arrived. These requests complete only when the notification is queued there. If the batch has
 * other requests running, or several segments, asking for a status is what sends it.
 */
int submitTransferWithNotify(transfer_engine_t engine, batch_id_t batch,
                             transfer_request_t *requests, size_t count, notify_msg_t notification);

/** After COMPLETED or FAILED, Ferry no longer touches the request's local memory. */
int getTransferStatus(transfer_engine_t engine, batch_id_t batch, size_t request,
                      transfer_status_t *status);

/** WAITING until every request has ended; then COMPLETED, or FAILED if any has failed. */
int getBatchTransferStatus(transfer_engine_t engine, batch_id_t batch, transfer_status_t *status);

/** Returns 4, and keeps the batch, while any of its requests runs. */
int freeBatchID(transfer_engine_t engine, batch_id_t batch);

/* ---- Calls that have nothing to do: Ferry finds devices, and follows peers, unasked -------- */

int discoverTopology(transfer_engine_t engine);
int uninstallTransport(transfer_engine_t engine, const char *protocol);
int closeSegment(transfer_engine_t engine, segment_id_t segment);
int removeLocalSegment(transfer_engine_t engine, const char *name);
int warmupEfaSegment(transfer_engine_t engine, const char *name);
int syncSegmentCache(transfer_engine_t engine);
void enableGracefulShutdown(transfer_engine_t engine);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

/* What tests commonly ask of a peer process. All of it concerns the default channel. */
#ifndef HARNESS_REMOTE_H
#define HARNESS_REMOTE_H

#include "memory.h"
#include "process.h"

/** Memory that holds @p pattern. Processes that ask for the same sizes get the same addresses. */
uint64_t remote_private(struct process *process, uint64_t length, uint64_t pattern);
/** The same from ferry_alloc(), at any address. */
uint64_t remote_shared(struct process *process, uint64_t length, uint64_t pattern);
void remote_fill(struct process *process, uint64_t address, uint64_t length, uint64_t pattern);
uint64_t remote_match(struct process *process, uint64_t address, uint64_t length, uint64_t pattern);
#define expect_remote_pattern(process, address, length, pattern)                                   \
    check_match(HERE, remote_match(process, address, length, pattern), length)

void remote_register(struct process *process, uint64_t address, uint64_t length, const char *name,
                     uint64_t access);
/** remote_private(), registered for reading and writing. */
uint64_t remote_region(struct process *process, uint64_t length, uint64_t pattern);
void remote_unregister(struct process *process, uint64_t address);
void remote_revoke(struct process *process, uint64_t peer_id);
uint64_t remote_counter(struct process *process, const char *name);
size_t remote_session_count(struct process *process);

/** Have the process submit one entry to the engine at @p target. It has one batch at a time. */
void remote_submit(struct process *process, const char *target, struct ferry_entry entry);
/** The same with submit_endless(); returns once bytes are moving. */
void remote_submit_endless(struct process *process, const char *target, struct ferry_entry entry);
int remote_finish(struct process *process);
/** The ferry_batch_path() of that batch, valid until the next call. */
const char *remote_path(struct process *process);

/** The next notification as text, or NULL if none is queued. Valid until the next call. */
const char *remote_receive(struct process *process);

#endif

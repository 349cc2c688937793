/* State that belongs to the process, and what becomes of it in a forked child. */
#ifndef FERRY_BASE_PROCESS_H
#define FERRY_BASE_PROCESS_H

/* Differs between a process and its forked child. Costs no system call. */
unsigned process_generation(void);

/* FERRY_E_FORKED unless a handle made in @p generation is this process's own. */
int process_check(unsigned generation);

/* Guards process-wide tables. No fork happens while it is held. Innermost of all locks. */
void process_lock(void);
void process_unlock(void);

/* A child closes its copy of a marked descriptor, so that it keeps no port or connection alive.
 * Hold the lock from before the descriptor is made, and until it is closed. Marking may fail
 * for lack of memory. */
int process_mark_descriptor(int fd);
void process_unmark_descriptor(int fd);

#endif

/*
 * Faults in the guest of scripts/rdma-lab. Anywhere else each of these skips the test, so a real
 * host's links and device nodes are never touched.
 *
 * The test's engine has rxe0 and rxe1, and the peer process rxe2 and rxe3. A set of NICs is a
 * string of their numbers, such as "0 1".
 */
#ifndef RDMA_HARNESS_LAB_H
#define RDMA_HARNESS_LAB_H

#include "nics.h"

#define OUR_NICS "0 1"
#define THEIR_NICS "2 3"
#define ALL_NICS "0 1 2 3"

struct fault;

bool in_lab(void);
/** Skip the test outside the guest. Inside, wait until earlier faults have worn off. */
void lab_require(void);
/** Run a shell command for each of @p nics, as $n. */
void lab_run(const char *nics, const char *command);
/** The same, with a command that undoes it in fault_mend() or when the test ends. */
struct fault *fault_cause(const char *nics, const char *command, const char *undo);
void fault_mend(struct fault *fault);

/** The link goes down, and the device says so. */
struct fault *cut_loudly(const char *nics);
/** Packets vanish, and the port stays active. */
struct fault *cut_silently(const char *nics);
/** The switch keeps the packets for these NICs, and delivers them all when it is mended. */
struct fault *hold_packets_to(const char *nics);

#endif

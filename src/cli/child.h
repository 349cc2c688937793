/* One child process that never outlives this one, and a loopback TCP connection to it. */
#ifndef FERRY_CLI_CHILD_H
#define FERRY_CLI_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int link;
    const char *name; /* For messages: "the prefill process". */
};

/* Fork, and exit there with `run(link, context)`, which should return once the link has closed.
 * Call before any thread starts. This side waits `patience_ns` at most for any read. */
int child_start(struct child *child, const char *name, uint64_t patience_ns,
                int (*run)(int link, void *context), void *context);

/* End the child and reap it. `code` is this side's outcome: with 0 the child may finish by itself
 * and must succeed, and otherwise it is killed. Returns the outcome of both. */
int child_finish(struct child *child, int code);

/* Explain why the child did not answer. */
int child_fail(const struct child *child);

/* Whole messages, for either side. False if the other has gone or kept silent for too long. */
bool link_send(int link, const void *message, size_t length);
bool link_receive(int link, void *message, size_t length);

#endif

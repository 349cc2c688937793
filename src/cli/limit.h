/* What the machine does with no protocol at all: one thread, and the primitive under a path. */
#ifndef FERRY_CLI_LIMIT_H
#define FERRY_CLI_LIMIT_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

enum limit_kind { LIMIT_UNKNOWN, LIMIT_TCP, LIMIT_PROCESS_VM, LIMIT_MEMCPY };

/* `path` is from ferry_batch_path(). */
enum limit_kind limit_for_path(const char *path);
const char *limit_name(enum limit_kind kind);

/* Each moves `count` pages. Those that return false leave the reason in errno. */
bool limit_send(int stream, const struct iovec *pages, size_t count);
bool limit_receive(int stream, const struct iovec *pages, size_t count);
bool limit_read_process(pid_t pid, const struct iovec *to, const struct iovec *from, size_t count);
void limit_copy(const struct iovec *to, const struct iovec *from, size_t count);

#endif

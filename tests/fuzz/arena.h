/* The memory of both ends, at fixed addresses so that a saved input means the same in every run.
 * The engine may touch only what it has been lent: ASan reports any other read or write, and a
 * comparison at the end catches what the kernel wrote unseen. */
#ifndef FUZZ_ARENA_H
#define FUZZ_ARENA_H

#include <stdbool.h>

#include "base/wire.h"

enum { ARENA_BASE = 0x20000000, ARENA_BYTES = 128 << 10 };

/* The peer's memory: a sealed file, like ferry_alloc's, that starts with the peer's cookie. */
enum { PEER_BASE = 0x30000000, PEER_BYTES = 64 << 10 };

/* Stands in an input for that file's u32 descriptor and u64 inode, which differ in each run. */
#define PEER_FILE "$file"

/* Takes everything back. */
void arena_reset(void);

/* Offsets are multiples of 8, which is what ASan can tell apart. */
void *arena_lend(size_t offset, size_t length);
void arena_take_back(size_t offset, size_t length, bool was_writable);

/* Requires that nothing has changed but what was writable while it was lent. */
void arena_check(void);

/* What PEER_FILE stands for. */
void put_peer_file(struct buffer *out);

/* For an input: the local transport's key for the peer's memory, or for ordinary memory. */
void put_local_key(struct buffer *script, bool shared);

/* For an input: the peer's introduction, which offers @p reach, a set of enum reach. */
void put_introduction(struct buffer *script, unsigned reach);

#endif

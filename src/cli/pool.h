/* Memory to transfer from and to. */
#ifndef FERRY_CLI_POOL_H
#define FERRY_CLI_POOL_H

#include <stdint.h>

#include "cli/flags.h"

enum pool_kind {
    POOL_ORDINARY, /* Private and anonymous, as a tensor library allocates it. */
    POOL_SHARED,   /* From ferry_alloc(). */
};

/* By pool_kind, NULL-terminated. */
extern const char *const pool_kind_names[];

struct pool {
    unsigned char *base;
    uint64_t length;
    uint64_t kind; /* A pool_kind. */
};

/* The --memory flag. */
struct flag pool_flag(uint64_t *kind);

/* Fail if the host lacks the memory for `count` pools, which beats being killed for using it. */
int pool_check_room(uint64_t length, uint64_t count);

/* Zeroed, with no page touched yet. */
int pool_open(struct pool *pool, uint64_t kind, uint64_t length);

int pool_register(const struct pool *pool, struct ferry_engine *engine, const char *name,
                  enum ferry_access access);

/* It must not be registered any more. A zeroed struct is allowed. */
void pool_close(struct pool *pool);

#endif

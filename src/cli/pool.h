/* Memory to transfer from and to. */
#ifndef FERRY_CLI_POOL_H
#define FERRY_CLI_POOL_H

#include <stdint.h>

#include "cli/flags.h"

enum pool_kind {
    POOL_ORDINARY, /* Private and anonymous, as a tensor library allocates it. */
    POOL_SHARED,   /* From ferry_alloc(). */
    POOL_PINNED,   /* The same, and pinned by NVIDIA's driver. */
    POOL_GPU,      /* On the GPU of gpu_choose(). */
};

/* By pool_kind, NULL-terminated. */
extern const char *const pool_kind_names[];

struct pool {
    unsigned char *base;
    uint64_t length;
    uint64_t kind; /* A pool_kind. */
    /* What the CPU may touch: the memory itself, or else a copy that pool_store() and pool_load()
     * keep in step with it. */
    unsigned char *view;
};

/* The --memory flag, for the first two kinds only. */
struct flag pool_flag(uint64_t *kind);

/* What --memory, --gpu and --gpu-index say. */
struct pool_choice {
    uint64_t kind, gpu, gpu_index;
};

/* Those three rows of a table of flags. */
#define POOL_FLAGS(choice)                                                                         \
    {"memory",                                                                                     \
     FLAG_CHOICE,                                                                                  \
     "ordinary",                                                                                   \
     "Use ordinary private memory, shared memory from ferry_alloc(), the same pinned for a "       \
     "GPU, or a GPU's own.",                                                                       \
     .value = &(choice)->kind,                                                                     \
     .choices = pool_kind_names},                                                                  \
        {"gpu", FLAG_SWITCH, NULL, "The same as --memory gpu.", .value = &(choice)->gpu},          \
    {                                                                                              \
        "gpu-index", FLAG_INDEX, "0", "Which GPU, as CUDA counts them.",                           \
            .value = &(choice)->gpu_index                                                          \
    }

/* After parsing: settles `kind`, and chooses the GPU. */
int pool_choose(struct pool_choice *choice);

/* Fail if the host lacks the memory for `count` pools, which beats being killed for using it. */
int pool_check_room(uint64_t length, uint64_t count);

/* The first two kinds are zeroed, with no page touched yet. */
int pool_open(struct pool *pool, uint64_t kind, uint64_t length);

/* Copy a range from the view to the memory, and the other way. */
int pool_store(const struct pool *pool, uint64_t offset, uint64_t length);
int pool_load(const struct pool *pool, uint64_t offset, uint64_t length);

int pool_register(const struct pool *pool, struct ferry_engine *engine, const char *name,
                  enum ferry_access access);

/* Before the engine closes: has peers drop their mappings of memory that is CUDA's to free. */
void pool_withdraw(const struct pool *pool, struct ferry_engine *engine);

/* It must not be registered any more. A zeroed struct is allowed. */
void pool_close(struct pool *pool);

#endif

#include "engine/grants.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/engine.h"

enum { WORDS = 2 * FERRY_MAX_SESSIONS, TABLE_BYTES = WORDS * sizeof(uint64_t) };

struct grants {
    _Atomic uint64_t *words;
    void *handle;
    atomic_size_t next; /* They take turns, since a check that was given up may yet land in one. */
    atomic_bool taken[WORDS];
};

int grants_open(const struct adapter *adapter, struct grants **out)
{
    struct grants *grants = calloc(1, sizeof(*grants));
    if (grants == NULL)
        return fail_no_memory();
    void *table =
        mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct chunk chunk = {.base = table, .length = TABLE_BYTES, .fd = -1};
    uint8_t key[BLOB_BYTES] = {0};
    int status = table == MAP_FAILED ? fail_no_memory()
                                     : chunk_register(adapter, &chunk, &grants->handle, key);
    if (status != FERRY_OK) {
        if (table != MAP_FAILED)
            munmap(table, TABLE_BYTES);
        free(grants);
        return status;
    }
    grants->words = table;
    *out = grants;
    return FERRY_OK;
}

void grants_close(struct grants *grants, const struct adapter *adapter)
{
    if (grants == NULL)
        return;
    adapter->transport->deregister_chunk(adapter->device, grants->handle);
    munmap((void *)grants->words, TABLE_BYTES);
    free(grants);
}

void *grants_chunk(const struct grants *grants)
{
    return grants->handle;
}

int grants_take(struct grants *grants, _Atomic uint64_t **out)
{
    for (size_t tries = 0; tries < WORDS; tries++) {
        size_t index = grants->next++ % WORDS;
        if (!atomic_exchange(&grants->taken[index], true)) {
            *out = &grants->words[index];
            return FERRY_OK;
        }
    }
    return fail(FERRY_E_LIMIT, "the device has reached its limit of %d rails", WORDS);
}

void grants_give(struct grants *grants, _Atomic uint64_t *word)
{
    if (word == NULL)
        return;
    *word = 0;
    grants->taken[word - grants->words] = false;
}

/* Words of registered memory, one for each pulled rail of a device. Any thread may call. */
#ifndef FERRY_ENGINE_GRANTS_H
#define FERRY_ENGINE_GRANTS_H

#include <stdatomic.h>
#include <stdint.h>

struct adapter;
struct grants;

int grants_open(const struct adapter *adapter, struct grants **out);

/* Once the device's rails have closed. NULL is allowed. */
void grants_close(struct grants *grants, const struct adapter *adapter);

/* The handle of the chunk that holds them all. */
void *grants_chunk(const struct grants *grants);

/* FERRY_E_LIMIT if all are taken. */
int grants_take(struct grants *grants, _Atomic uint64_t **out);

/* Clears the word before any later store of this thread. A NULL word is allowed. */
void grants_give(struct grants *grants, _Atomic uint64_t *word);

#endif

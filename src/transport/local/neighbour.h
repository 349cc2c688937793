/* Another process on this host, and the ways that the kernel allows of reading its memory.
 * Nothing here ever writes to it. Any thread may call. */
#ifndef FERRY_LOCAL_NEIGHBOUR_H
#define FERRY_LOCAL_NEIGHBOUR_H

#include <pthread.h>

#include "transport/transport.h"

/* A chunk's key: u32 descriptor, u64 inode, u64 address at which the owner maps the file's start.
 * All zero for memory that is no shared file. */
enum { LOCAL_KEY_BYTES = 20 };

enum reach {
    REACH_MAPPING = 1, /* Its shared files can be mapped. */
    REACH_MEMORY = 2,  /* process_vm_readv works. */
};

/* This process as its neighbours see it, and those that it has rails with. */
struct neighbourhood {
    uint8_t cookie[16]; /* Random. Whoever finds it at our address has found our memory. */
    int cookie_file;    /* Likewise for our descriptors. */
    pthread_mutex_t lock;
    struct list neighbours;
};

struct neighbour;

/* Where one slice's bytes are, in the neighbour's own terms. */
struct source {
    uint64_t address;
    const uint8_t *key;
};

int neighbourhood_open(struct neighbourhood *here);
void neighbourhood_close(struct neighbourhood *here);
void neighbourhood_introduce(const struct neighbourhood *here, struct blob *introduction);

/* Finds out how the process at the other end of a Unix socket can be read: sets *reach to a set
 * of ways, which may be empty. Close the neighbour whatever the set is. */
int neighbour_open(struct neighbourhood *here, int socket, const struct blob *introduction,
                   struct neighbour **out, unsigned *reach);

/* The last close unmaps its memory. NULL is allowed. */
void neighbour_close(struct neighbourhood *here, struct neighbour *neighbour);

/* Now and then unmaps the files that it has freed, whose huge pages the mappings would hold. */
void neighbour_sweep(struct neighbour *neighbour);

/* Fills the key of a chunk that is part of a shared file. */
int local_key_make(const struct chunk *chunk, uint8_t *key);
bool local_key_is_shared(const uint8_t *key);

/* Each copies from one source per slice into the slices' local memory. Whether the sources were
 * still granted is for the caller to check afterwards. */
int neighbour_copy_mapped(struct neighbour *neighbour, const struct work *work,
                          const struct source *sources);
int neighbour_copy_memory(const struct neighbour *neighbour, const struct work *work,
                          const struct source *sources);

#endif

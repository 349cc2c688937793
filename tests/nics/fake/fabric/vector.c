/* Address vectors. As in both providers, inserting an address again gives the same entry. */
#include "fabric.h"

#include <stdlib.h>
#include <string.h>

static size_t entry_for(struct vector *vector, struct address address)
{
    size_t vacant = vector->count;
    for (size_t i = 0; i < vector->count; i++) {
        bool same = memcmp(&vector->entries[i].address, &address, sizeof(address)) == 0;
        if (vector->entries[i].insertions > 0 && same)
            return i;
        misuse_if(same && vector->domain->provider == EFA,
                  "a removed address is inserted again, and would wait for a second handshake");
        if (vector->entries[i].insertions == 0 && vector->domain->provider != EFA)
            vacant = i;
    }
    if (vacant == vector->count)
        vector->entries = reallocarray(vector->entries, ++vector->count, sizeof(*vector->entries));
    misuse_if(vector->entries == NULL, "out of memory");
    vector->entries[vacant] = (struct vector_entry){.address = address};
    return vacant;
}

static int vector_insert(struct fid_av *fid, const void *name, size_t count, fi_addr_t *out,
                         uint64_t flags, void *context)
{
    struct vector *vector = (struct vector *)fid;
    struct address address;
    misuse_if(count != 1 || flags != 0, "only plain insertions of one address are simulated");
    memcpy(&address, name, sizeof(address));
    domain_lock(vector->domain);
    *out = entry_for(vector, address);
    vector->entries[*out].insertions++;
    domain_unlock(vector->domain);
    return 1;
}

static bool is_being_read(const struct vector *vector, const struct address *address)
{
    for (const struct endpoint *endpoint = LIST_FIRST(&vector->domain->endpoints); endpoint != NULL;
         endpoint = LIST_NEXT(endpoint, link))
        for (const struct read *read = TAILQ_FIRST(&endpoint->port.reads);
             read != NULL && endpoint->vector == vector; read = TAILQ_NEXT(read, link))
            if (memcmp(&read->target, address, sizeof(*address)) == 0)
                return true;
    return false;
}

static int vector_remove(struct fid_av *fid, fi_addr_t *index, size_t count, uint64_t flags)
{
    struct vector *vector = (struct vector *)fid;
    domain_lock(vector->domain);
    misuse_if(count != 1 || *index >= vector->count || vector->entries[*index].insertions == 0,
              "an address is removed that is not in the vector");
    struct vector_entry *entry = &vector->entries[*index];
    /* EFA does not count insertions: the first removal takes the entry from everybody. */
    entry->insertions = vector->domain->provider == EFA ? 0 : entry->insertions - 1;
    misuse_if(entry->insertions == 0 && is_being_read(vector, &entry->address),
              "an address is removed while reads from it are in flight");
    domain_unlock(vector->domain);
    return 0;
}

static int vector_close(struct fid *fid)
{
    struct vector *vector = (struct vector *)fid;
    misuse_if(vector->users > 0, "an address vector is closed before its endpoints");
    free(vector->entries);
    child_free(vector->domain, vector);
    return 0;
}

int vector_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **out, void *context)
{
    static struct fi_ops base = {sizeof(base), .close = vector_close};
    static struct fi_ops_av ops = {sizeof(ops), .insert = vector_insert, .remove = vector_remove};
    if (attr->name != NULL || attr->flags != 0)
        return -FI_ENOSYS;
    struct vector *vector = child_new((struct domain *)fid, sizeof(*vector));
    vector->fid = (struct fid_av){{FI_CLASS_AV, context, &base}, &ops};
    vector->domain = (struct domain *)fid;
    *out = &vector->fid;
    return 0;
}

/* Strings that are freed together. Start from a zeroed struct. */
#ifndef FERRY_TOPOLOGY_TEXTS_H
#define FERRY_TOPOLOGY_TEXTS_H

#include <stdbool.h>

struct texts {
    struct text *newest;
    bool out_of_memory;
};

/* Never NULL: on failure it gives "" and sets `out_of_memory`, for one check at the end. */
const char *texts_add(struct texts *texts, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Both with the separator between them, or the one that is not empty. */
const char *texts_join(struct texts *texts, const char *first, const char *separator,
                       const char *second);

void texts_free(struct texts *texts);

#endif

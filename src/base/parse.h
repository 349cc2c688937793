/* Numbers and lists as people type them. Pure functions; each parser returns false and leaves *out
 * alone if the text is not wholly a value that fits. Letter case and surrounding white space do not
 * matter. */
#ifndef FERRY_BASE_PARSE_H
#define FERRY_BASE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* "12" */
bool parse_count(const char *text, uint64_t *out);

/* "4096", "64k", "4gb", "1.5 GiB". Every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *out);

/* "30" (seconds), "1.5s", "250 ms", "2min", as nanoseconds. */
bool parse_duration(const char *text, uint64_t *out);

/* Steps through a list such as "rdma, tcp": returns the next word's length, or 0 at the end. */
size_t words_next(const char **list, const char **word);

/* Whether the list names @p name, in any letter case. An empty list allows everything. */
bool words_allow(const char *list, const char *name);

#endif

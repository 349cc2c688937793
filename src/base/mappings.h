/* What this process may do with its own memory. */
#ifndef FERRY_BASE_MAPPINGS_H
#define FERRY_BASE_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>

/* The first address of the range that cannot be read, or with @p write written; else its end, as
 * also where there is no /proc to ask. Any thread may call. */
uintptr_t mappings_first_denied(uintptr_t start, uintptr_t end, bool write);

#endif

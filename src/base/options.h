/* Option structs that start with their size, from callers built against any release. */
#ifndef FERRY_BASE_OPTIONS_H
#define FERRY_BASE_OPTIONS_H

#include <string.h>

#include "base/error.h"

/* Copies @p given, which may be NULL, older or newer, into @p known. Fields that the caller's
 * release lacks are zero; a field that this release lacks must be. */
static inline int options_read(void *known, size_t known_size, const void *given)
{
    enum { LARGEST = 4096 };
    memset(known, 0, known_size);
    if (given == NULL)
        return FERRY_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof(size) || size > LARGEST || size % sizeof(size) != 0)
        return fail(FERRY_E_INVALID, "the options' size is %zu: declare them with FERRY_OPTIONS()",
                    size);
    for (size_t at = known_size; at < size; at++)
        if (((const char *)given)[at] != 0)
            return fail(FERRY_E_INVALID, "the option at byte %zu needs a release newer than %s", at,
                        ferry_version());
    memcpy(known, given, size < known_size ? size : known_size);
    return FERRY_OK;
}

#endif

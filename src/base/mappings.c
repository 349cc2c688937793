#include "base/mappings.h"

#include <stdio.h>
#include <stdlib.h>

uintptr_t mappings_first_denied(uintptr_t start, uintptr_t end, bool write)
{
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    if (maps == NULL)
        return end;
    char *line = NULL;
    size_t capacity = 0;
    /* Lines start "7f00-7f08 rw-p", and come by address. */
    while (start < end && getline(&line, &capacity, maps) > 0) {
        char *rest = NULL;
        uintptr_t from = strtoull(line, &rest, 16);
        uintptr_t to = strtoull(rest + 1, &rest, 16);
        if (to <= start)
            continue;
        if (from > start || rest[1] != 'r' || (write && rest[2] != 'w'))
            break;
        start = to;
    }
    free(line);
    (void)fclose(maps);
    return start < end ? start : end;
}

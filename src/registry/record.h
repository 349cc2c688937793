/* An engine's record as JSON; docs/registry.md gives the fields. Pure. */
#ifndef FERRY_REGISTRY_RECORD_H
#define FERRY_REGISTRY_RECORD_H

#include "registry/registry.h"

/* False if the host is not UTF-8, or memory has run out. */
bool record_encode(const struct record *record, struct registry_value *out);

/* NULL, or what is wrong with the value, such as "is not JSON". */
const char *record_decode(const struct registry_value *value, struct record *out);

#endif

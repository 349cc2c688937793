#include "registry/record.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECORD_VERSION = 1, ID_DIGITS = 16 };

bool record_encode(const struct record *record, struct registry_value *out)
{
    char id[ID_DIGITS + 1];
    (void)snprintf(id, sizeof(id), "%016" PRIx64, record->engine_id);
    json_t *json =
        json_pack("{si ss ss si}", "ferry", RECORD_VERSION, "engine", id, "ip_or_host_name",
                  record->address.host, "rpc_port", (int)record->address.port);
    size_t length = json == NULL ? 0 : json_dumpb(json, out->text, MAX_RECORD, JSON_COMPACT);
    json_decref(json);
    if (length == 0 || length > MAX_RECORD)
        return false;
    out->text[length] = '\0';
    out->length = length;
    return true;
}

static const char *read_fields(json_t *json, struct record *out)
{
    json_t *version = json_object_get(json, "ferry");
    if (version != NULL && json_integer_value(version) != RECORD_VERSION)
        return "is of another version than 1, which this release of Ferry reads";
    const char *host = "";
    json_int_t port = 0;
    if (json_unpack(json, "{ss sI}", "ip_or_host_name", &host, "rpc_port", &port) != 0 ||
        *host == '\0' || strlen(host) >= sizeof(out->address.host) || port < 1 || port > UINT16_MAX)
        return "lacks a valid host or port";
    uint64_t engine_id = 0;
    const char *id = json_string_value(json_object_get(json, "engine"));
    if (id != NULL && strlen(id) == ID_DIGITS && strspn(id, "0123456789abcdef") == ID_DIGITS)
        engine_id = strtoull(id, NULL, 16);
    if (version != NULL && engine_id == 0)
        return "lacks a valid engine id";
    *out = (struct record){version != NULL ? engine_id : 0, {.port = (uint16_t)port}};
    memcpy(out->address.host, host, strlen(host));
    return NULL;
}

const char *record_decode(const struct registry_value *value, struct record *out)
{
    _Static_assert(MAX_RECORD == 1024, "the message gives the limit");
    if (value->length > MAX_RECORD)
        return "is longer than 1024 bytes";
    json_t *json = json_loadb(value->text, value->length, 0, NULL);
    /* The parser may stop at a zero byte, and values are compared as strings. */
    bool whole = json != NULL && strlen(value->text) == value->length;
    const char *fault = whole ? read_fields(json, out) : "is not JSON";
    json_decref(json);
    return fault;
}

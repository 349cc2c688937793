/* The HTTP metadata server: the module registry/server.so, which `ferry registry` loads. */
#ifndef FERRY_REGISTRY_SERVER_H
#define FERRY_REGISTRY_SERVER_H

#include <ferry/engine.h>

#define REGISTRY_SERVER ferry_registry_server_1
#define REGISTRY_SERVER_SYMBOL "ferry_registry_server_1"

/* On every answer, to tell clients that the values they put with a ttl do expire. */
#define EXPIRY_HEADER "Ferry-Expiry"

struct server;

struct registry_server {
    /* Serves on a thread of its own. @p address is as for an engine, but with no port it takes
     * 8080. Returns NULL, or else why it failed. */
    const char *(*start)(const char *address, char bound[FERRY_MAX_ADDRESS + 1],
                         struct server **out);
    void (*stop)(struct server *server);
};

#endif

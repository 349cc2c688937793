/* Where an engine listens, and the address that it gives to peers.
 *
 * The advertised address is the one that Mooncake would choose. Mooncake then listens on every
 * interface; this does so only where the advertised address alone would not be enough. */
#ifndef DROPIN_ENDPOINT_H
#define DROPIN_ENDPOINT_H

#include <ferry/engine.h>
#include <stdbool.h>

enum { HOST_TEXT = 256, ENDPOINT_TEXT = FERRY_MAX_ADDRESS + 1 };

struct endpoint {
    char advertised_host[HOST_TEXT];
    char bound_host[HOST_TEXT]; /* Numeric. */
    unsigned first_port, last_port;
};

/* @p server_name is Mooncake's local_server_name. Returns a ferry_status, and logs a failure. */
int endpoint_plan(const char *server_name, bool has_registry, struct endpoint *out);

/* A port of the range that is free at the moment. Returns a ferry_status, and logs a failure. */
int endpoint_draw_port(const struct endpoint *endpoint, unsigned *out);

void endpoint_format(const char *host, unsigned port, char out[ENDPOINT_TEXT]);

#endif

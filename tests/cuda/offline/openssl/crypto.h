/* Stands in for libcrypto where scripts/test-gpu builds without it. There is no HMAC, so an engine
 * that has a FERRY_TOKEN fails every handshake. */
#ifndef OFFLINE_CRYPTO_H
#define OFFLINE_CRYPTO_H

#include <stddef.h>

#define OPENSSL_init_crypto(options, settings) ((void)0)
#define HMAC(digest, key, key_length, data, data_length, out, out_length)                          \
    ((void)(key), (out)[0] = 0, NULL)

static inline int CRYPTO_memcmp(const void *one, const void *other, size_t length)
{
    int difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= ((const unsigned char *)one)[i] ^ ((const unsigned char *)other)[i];
    return difference;
}

#endif

/* cc quickstart.c $(pkg-config --cflags --libs ferry) */
#include <ferry/engine.h>
#include <stdio.h>

int main(void)
{
    static char cache[4096] = "KV cache", copy[4096];
    struct ferry_entry entry = {copy, (uintptr_t)cache, sizeof(cache), FERRY_READ, 0};
    struct ferry_engine *prefill = NULL, *decode = NULL; /* Usually in two processes. */
    struct ferry_peer *peer = NULL;

    int failed =
        ferry_engine_open(NULL, &prefill) || ferry_engine_open(NULL, &decode) ||
        ferry_register(ferry_engine_channel(prefill), cache, sizeof(cache), NULL) ||
        ferry_peer_open(ferry_engine_channel(decode), ferry_engine_address(prefill), NULL, &peer) ||
        ferry_transfer(peer, &entry, 1, NULL);
    if (failed)
        fprintf(stderr, "%s\n", ferry_last_error());
    else
        printf("read: %s\n", copy);

    ferry_engine_close(decode); /* Frees its peers too. */
    ferry_engine_close(prefill);
    return failed;
}

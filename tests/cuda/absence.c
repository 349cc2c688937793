/* Usage: cuda_absence TEXT
 *
 * With a driver that is absent or unusable, an engine moves host memory, and gives a reason that
 * contains TEXT for having no cuda transport. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ferry/engine.h>

enum { EXIT_SKIPPED = 77, MOST_DEVICES = 128 };

static int gives_reason(struct ferry_engine *engine, const char *text)
{
    struct ferry_device_info devices[MOST_DEVICES];
    size_t count = ferry_engine_devices(engine, devices, MOST_DEVICES);
    for (size_t i = 0; i < count && i < MOST_DEVICES; i++) {
        if (strcmp(devices[i].transport, "cuda") == 0) {
            puts(devices[i].detail);
            return devices[i].status != FERRY_OK && strstr(devices[i].detail, text) != NULL;
        }
    }
    return 0;
}

static int moves_bytes(struct ferry_engine *engine)
{
    static char theirs[] = "some bytes";
    char mine[sizeof(theirs)] = "";
    struct ferry_entry entry = {mine, (uintptr_t)theirs, sizeof(mine), FERRY_READ, 0};
    struct ferry_channel *channel = ferry_engine_channel(engine);
    struct ferry_peer *itself = NULL;
    int moved = ferry_register(channel, theirs, sizeof(theirs), NULL) == FERRY_OK &&
                ferry_peer_open(channel, ferry_engine_address(engine), NULL, &itself) == FERRY_OK &&
                ferry_transfer(itself, &entry, 1, NULL) == FERRY_OK;
    ferry_peer_close(itself);
    return moved && strcmp(mine, theirs) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    if (strstr(argv[1], "No such file") != NULL && dlopen("libcuda.so.1", RTLD_NOW) != NULL) {
        puts("skipped: this host has a driver");
        return EXIT_SKIPPED;
    }
    struct ferry_engine *engine = NULL;
    int passed = ferry_engine_open(NULL, &engine) == FERRY_OK && gives_reason(engine, argv[1]) &&
                 moves_bytes(engine);
    if (!passed)
        printf("failed; the last error was: %s\n", ferry_last_error());
    ferry_engine_close(engine);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

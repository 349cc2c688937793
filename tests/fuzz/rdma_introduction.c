/* What the RDMA module reads from a peer: a device's address and a rail's introduction. The input
 * is xor-ed onto a real introduction, so that small inputs reach a connected queue pair. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/error.h"
#include "fake/fake.h"
#include "transport/transport.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ignore_skip(const struct transport_host *host, const char *device)
{
    (void)host;
    (void)device;
}

static struct device **open_devices(void)
{
    static struct settings settings;
    static const struct transport_host host = {
        .settings = &settings, .describe = error_describe, .log = log_line, .skip = ignore_skip};
    static struct device *devices[2];
    if (devices[0] != NULL)
        return devices;
    FAKE_ADD(.name = "a0");
    FAKE_ADD(.name = "b0");
    if (settings_load(&settings, (const char *[]){"devices=a0,b0", NULL}) != FERRY_OK ||
        ferry_transport.open(&host, devices, 2) != 2)
        abort();
    return devices;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return -1;
    struct device **devices = open_devices();
    struct rail *rails[2];
    struct blob introductions[2] = {{0}};
    for (int end = 0; end < 2; end++) {
        if (ferry_transport.open_rail(devices[end], end, &rails[end], &introductions[end]) !=
            FERRY_OK)
            abort();
        list_init(&rails[end]->finished);
    }
    struct blob *forged = &introductions[data[0] & 1];
    forged->length = (forged->length ^ data[1]) % (BLOB_BYTES + 1);
    for (size_t i = 0; i < MIN(size - 2, BLOB_BYTES); i++)
        forged->bytes[i] ^= data[2 + i];
    ferry_transport.route(devices[0], forged);
    for (int end = 0; end < 2; end++)
        if (ferry_transport.connect(rails[end], &introductions[!end], -1) == FERRY_OK)
            ferry_transport.progress(rails[end]);
    for (int end = 0; end < 2; end++)
        ferry_transport.close_rail(rails[end]);
    if (fake_counts("a0").queue_pairs + fake_counts("b0").queue_pairs != 0)
        abort();
    return 0;
}

#include "nics.h"

enum { MOST_DEVICES = 64 };

static char usable_names[MOST_DEVICES][FERRY_MAX_NAME + 1];
static size_t usable;

static void find_usable_nics(void)
{
    struct ferry_engine *engine = engine_open(NULL, "transports=rdma log=off");
    struct ferry_device_info devices[MOST_DEVICES];
    size_t found = ferry_engine_devices(engine, devices, COUNT(devices));
    for (size_t i = 0; i < found && i < COUNT(devices); i++)
        if (devices[i].status == FERRY_OK)
            snprintf(usable_names[usable++], sizeof(usable_names[0]), "%s", devices[i].name);
    engine_close(engine);
}

static struct nics half_of_the_nics(bool second)
{
    if (usable == 0)
        find_usable_nics();
    size_t half = usable / 2;
    struct nics nics = {.count = half == 0 ? 1 : half < MOST_NICS ? half : MOST_NICS, .list = ""};
    for (size_t i = 0; i < nics.count; i++) {
        nics.names[i] = usable_names[(second ? half : 0) + i];
        nics.list = text_of("%s%s%s", nics.list, i > 0 ? "," : "", nics.names[i]);
    }
    return nics;
}

struct nics our_nics(void)
{
    return half_of_the_nics(false);
}

struct nics their_nics(void)
{
    return half_of_the_nics(true);
}

struct pair rdma_pair_open(struct pair_options options)
{
    char *theirs = options.process.settings;
    const char *both = text_of("devices=%s %s", their_nics().list, theirs);
    require(strlen(both) < sizeof(options.process.settings));
    snprintf(theirs, sizeof(options.process.settings), "%s", both);
    options.settings =
        text_of("devices=%s %s", our_nics().list, options.settings != NULL ? options.settings : "");
    return pair_open(options);
}

void expect_exact(const struct pair *pair, const char *route)
{
    for_each_op (op) {
        struct ferry_entry entry = pair_whole(pair, op);
        pair_refill(pair);
        expect_ok(ferry_transfer(pair->peer, &entry, 1, BATCH_OPTIONS(.route = route)));
        expect_only_moved(pair, entry);
    }
}

struct ferry_device_info nic_info(struct ferry_engine *engine, const char *name)
{
    struct ferry_device_info devices[MOST_DEVICES];
    size_t count = ferry_engine_devices(engine, devices, COUNT(devices));
    for (size_t i = 0; i < count && i < COUNT(devices); i++)
        if (strcmp(devices[i].name, name) == 0)
            return devices[i];
    fail_at(HERE, "the engine says nothing of %s", name);
}

static bool is_described_with(const char *name, const char *wanted)
{
    struct ferry_engine *engine = NULL;
    if (engine_try_open(NULL, text_of("transports=rdma log=off devices=%s", name), &engine) != 0)
        return false;
    bool described = strstr(nic_info(engine, name).detail, wanted) != NULL;
    ferry_engine_close(engine);
    return described;
}

void await_nic_detail(const char *name, const char *wanted)
{
    wait_until(is_described_with(name, wanted));
}

uint64_t nic_packets(const char *name)
{
    /* Soft-RoCE has the first two, and hardware the others. */
    static const char *const files[] = {"hw_counters/sent_pkts", "hw_counters/rcvd_pkts",
                                        "counters/port_xmit_packets", "counters/port_rcv_packets"};
    int length = (int)strcspn(name, ":");
    const char *port = text_of("/sys/class/infiniband/%.*s/ports/%s", length, name,
                               name[length] == ':' ? name + length + 1 : "1");
    uint64_t sum = 0;
    bool counted = false;
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *text = file_text(text_of("%s/%s", port, files[i]));
        counted |= *text != '\0';
        sum += strtoull(text, NULL, 10);
    }
    if (!counted)
        skip_because("the device does not count packets");
    return sum;
}

uint64_t bytes_through(struct ferry_engine *engine, const char *transport_name, const char *device)
{
    struct ferry_counter counters[512];
    size_t count = ferry_engine_counters(engine, counters, COUNT(counters));
    require(count <= COUNT(counters));
    uint64_t sum = 0;
    for (const struct ferry_counter *one = counters; one < counters + count; one++)
        if ((strcmp(one->name, "bytes_read") == 0 || strcmp(one->name, "bytes_written") == 0) &&
            strcmp(one->transport, transport_name) == 0 &&
            (device == NULL || strcmp(one->device, device) == 0))
            sum += one->value;
    return sum;
}

uint64_t kernel_resources(const char *kind, pid_t pid)
{
    struct output output = shell(text_of("rdma resource show %s", kind));
    if (output.status != 0)
        skip_because("`rdma resource show` does not work here");
    /* The kernel names the thread that made each one. */
    static const char label[] = " pid ";
    uint64_t count = 0;
    for (const char *at = output.text; (at = strstr(at, label)) != NULL; at++) {
        long thread = strtol(at + strlen(label), NULL, 10);
        count += access(text_of("/proc/%d/task/%ld", pid, thread), F_OK) == 0;
    }
    return count;
}

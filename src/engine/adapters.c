/* Finds the transports, built in and in modules, and opens the devices of those allowed. */
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "engine/engine.h"
#include "engine/inbound.h"

enum { MAX_TRANSPORTS = 16 };

/* A transport, or a module that should have been one. */
struct candidate {
    char name[NAME_BYTES];
    const struct transport *transport;
    struct error error; /* Why it has no devices. */
};

struct catalogue {
    struct candidate list[MAX_TRANSPORTS];
    size_t count;
};

static struct candidate *add_candidate(struct catalogue *catalogue, const char *name, size_t length)
{
    struct candidate *candidate = &catalogue->list[catalogue->count++];
    memcpy(candidate->name, name, MIN(length, NAME_BYTES - 1));
    return candidate;
}

static const struct candidate *find_candidate(const struct catalogue *catalogue, const char *name,
                                              size_t length)
{
    for (size_t i = 0; i < catalogue->count; i++)
        if (strlen(catalogue->list[i].name) == length &&
            strncasecmp(catalogue->list[i].name, name, length) == 0)
            return &catalogue->list[i];
    return NULL;
}

/* A module is never unloaded: callers hold its strings for ever. */
static int load_module(const char *folder, struct candidate *candidate)
{
    char path[PATH_MAX + NAME_BYTES + 8];
    (void)snprintf(path, sizeof(path), "%s/%s.so", folder, candidate->name);
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (module == NULL)
        return fail(FERRY_E_NO_TRANSPORT, "%s", dlerror());
    const struct transport *transport = dlsym(module, TRANSPORT_SYMBOL);
    if (transport == NULL || transport->abi != TRANSPORT_ABI ||
        strcmp(transport->name, candidate->name) != 0)
        return fail(FERRY_E_NO_TRANSPORT, "%s is not a module of this build of Ferry", path);
    candidate->transport = transport;
    return FERRY_OK;
}

static void default_module_folder(char folder[PATH_MAX])
{
    static const char anchor = 0;
    Dl_info library = {0};
    dladdr(&anchor, &library);
    const char *slash = library.dli_fname == NULL ? NULL : strrchr(library.dli_fname, '/');
    *folder = '\0';
    if (slash != NULL)
        (void)snprintf(folder, PATH_MAX, "%.*s/ferry", (int)(slash - library.dli_fname),
                       library.dli_fname);
}

/* Each NAME.so is the transport NAME. One that is not allowed is not even loaded. */
static int find_modules(const struct settings *settings, struct catalogue *catalogue)
{
    char folder[PATH_MAX];
    if (*settings->module_path != '\0')
        (void)snprintf(folder, sizeof(folder), "%s", settings->module_path);
    else
        default_module_folder(folder);
    DIR *listing = opendir(folder);
    if (listing == NULL && *settings->module_path != '\0')
        return fail(FERRY_E_SETTING, "FERRY_MODULE_PATH is \"%s\": %m", folder);
    if (listing == NULL)
        return FERRY_OK;
    for (const struct dirent *file = NULL;
         catalogue->count < MAX_TRANSPORTS && (file = readdir(listing)) != NULL;) {
        size_t length = strcspn(file->d_name, ".");
        if (strcmp(file->d_name + length, ".so") != 0 ||
            find_candidate(catalogue, file->d_name, length) != NULL)
            continue;
        struct candidate *candidate = add_candidate(catalogue, file->d_name, length);
        if (words_allow(settings->transports, candidate->name))
            error_keep(&candidate->error, load_module(folder, candidate));
    }
    closedir(listing);
    return FERRY_OK;
}

static int check_names(const char *allowed, const struct catalogue *catalogue)
{
    const char *word = NULL;
    for (size_t length = 0; (length = words_next(&allowed, &word)) > 0;) {
        if (find_candidate(catalogue, word, length) != NULL)
            continue;
        error_describe("FERRY_TRANSPORTS names \"%.*s\", but this build has only",
                       (int)MIN(length, NAME_BYTES), word);
        for (size_t i = 0; i < catalogue->count; i++)
            error_describe("%s%s %s", ferry_last_error(), i ? "," : "", catalogue->list[i].name);
        return FERRY_E_SETTING;
    }
    return FERRY_OK;
}

static int by_rank(const void *one, const void *other)
{
    const struct candidate *a = one;
    const struct candidate *b = other;
    int difference =
        (a->transport ? a->transport->rank : 0) - (b->transport ? b->transport->rank : 0);
    return difference != 0 ? difference : strcmp(a->name, b->name);
}

/* Of two limits, where 0 is none. */
static uint64_t tighter(uint64_t one, uint64_t other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

static int open_devices(struct ferry_engine *engine, const struct transport *transport)
{
    struct device *devices[MAX_DEVICES];
    /* One place is kept for tcp, which comes last. */
    size_t capacity = MAX_DEVICES - (transport == &tcp_transport ? 0U : 1U) - engine->adapter_count;
    if (capacity == 0)
        return fail(FERRY_E_LIMIT, "an engine has at most %d devices", MAX_DEVICES);
    int count = transport->open(&engine->host, devices, capacity);
    for (int i = 0; i < count; i++) {
        struct adapter *adapter = &engine->adapters[engine->adapter_count];
        adapter->transport = transport;
        adapter->device = devices[i];
        adapter->index = engine->adapter_count++;
        adapter->max_registration =
            tighter(devices[i]->max_registration, engine->settings.max_registration);
        adapter->max_operation =
            tighter(tighter(devices[i]->max_operation, UINT32_MAX), engine->settings.max_operation);
        engine->key_bytes[adapter->index] = devices[i]->key_bytes;
    }
    return MIN(count, FERRY_OK);
}

static int open_allowed(struct ferry_engine *engine, struct catalogue *catalogue)
{
    const char *allowed = engine->settings.transports;
    const struct candidate *missing = NULL;
    qsort(catalogue->list, catalogue->count, sizeof(catalogue->list[0]), by_rank);
    for (struct candidate *one = catalogue->list; one < catalogue->list + catalogue->count; one++) {
        if (!words_allow(allowed, one->name))
            continue;
        if (one->transport != NULL)
            error_keep(&one->error, open_devices(engine, one->transport));
        if (one->error.status == FERRY_OK)
            continue;
        if (one->error.status == FERRY_E_SETTING || one->error.status == FERRY_E_NO_MEMORY)
            return fail(one->error.status, "%s", one->error.message);
        missing = one;
        log_line(*allowed != '\0' ? LOG_WARN : LOG_INFO, "the transport %s is unavailable: %s",
                 one->name, one->error.message);
    }
    if (engine->adapter_count == 0 && missing != NULL)
        return fail(FERRY_E_NO_TRANSPORT,
                    "FERRY_TRANSPORTS allows only \"%s\", and %s is unavailable: %s", allowed,
                    missing->name, missing->error.message);
    return FERRY_OK;
}

int adapters_open(struct ferry_engine *engine)
{
    static const struct transport *const built_in[] = {&local_transport, &tcp_transport};
    engine->host = (struct transport_host){
        .settings = &engine->settings,
        .describe = error_describe,
        .log = log_line,
        .claim = inbound_rail_claim,
        .release = inbound_rail_release,
    };
    struct catalogue catalogue = {0};
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        add_candidate(&catalogue, built_in[i]->name, strlen(built_in[i]->name))->transport =
            built_in[i];
    int status = find_modules(&engine->settings, &catalogue);
    if (status == FERRY_OK)
        status = check_names(engine->settings.transports, &catalogue);
    return status != FERRY_OK ? status : open_allowed(engine, &catalogue);
}

void adapters_close(struct ferry_engine *engine)
{
    for (size_t i = engine->adapter_count; i-- > 0;)
        engine->adapters[i].transport->close(engine->adapters[i].device);
}

const char *adapter_format(const struct adapter *adapter, char text[ADAPTER_TEXT])
{
    const char *device = adapter->device->name;
    (void)snprintf(text, ADAPTER_TEXT, "%s%s%s", adapter->transport->name, *device ? " " : "",
                   device);
    return text;
}

/* Loads liburma. It stays initialised for ever, since the program may be using it too. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "transport/ub/ub.h"

#define WHOLE(type, size) _Static_assert(sizeof(struct ub_##type) == (size), #type);
#define ROOMY WHOLE
#define AT(type, member, offset)                                                                   \
    _Static_assert(offsetof(struct ub_##type, member) == (offset), #type "." #member);
#include "transport/ub/layout.h"

struct urma liburma;

static char obstacle[384]; /* Empty if it loaded. */

const char *urma_cause(int status)
{
    return status == 0 || status == UB_FAIL ? "liburma's log in syslog has the cause"
                                            : strerror(status);
}

/* Before 25.12.0.B081 the library had no versioned name. */
static void *open_library(void)
{
    void *library = dlopen("liburma.so.0", RTLD_NOW | RTLD_LOCAL);
    if (library != NULL)
        return library;
    (void)snprintf(obstacle, sizeof(obstacle), "UMDK is absent (%s)", dlerror());
    return dlopen("liburma.so", RTLD_NOW | RTLD_LOCAL);
}

/* Returns the name of one that is missing, or NULL. */
static const char *find_functions(void *library)
{
#define SYMBOL(result, name, parameters) {"urma_" #name, &liburma.name},
    static const struct {
        const char *name;
        void *pointer;
    } symbols[] = {UB_FUNCTIONS(SYMBOL, UB_OURS)};
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (function == NULL)
            return symbols[i].name;
        memcpy(symbols[i].pointer, &function, sizeof(function));
    }
    /* Older releases have other layouts under the same version number, and lack this function. */
    return dlsym(library, "urma_set_tp_attr") == NULL ? "urma_set_tp_attr" : NULL;
}

static void load_once(void)
{
    void *library = open_library();
    if (library == NULL)
        return;
    const char *missing = find_functions(library);
    int status = missing == NULL ? liburma.init(NULL) : 0;
    if (missing != NULL)
        (void)snprintf(obstacle, sizeof(obstacle), "liburma lacks %s; install UMDK 25.12 or later",
                       missing);
    else if (status != 0 && status != EEXIST)
        (void)snprintf(obstacle, sizeof(obstacle),
                       "liburma does not start (%s); check that its udma provider is installed",
                       urma_cause(status));
    else
        obstacle[0] = '\0';
}

int urma_load(const struct transport_host *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (obstacle[0] == '\0')
        return FERRY_OK;
    host->describe("%s", obstacle);
    return FERRY_E_NO_TRANSPORT;
}

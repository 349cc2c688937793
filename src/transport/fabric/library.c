#include "transport/fabric/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

/* EFA reads with its hardware only from 1.18 on, and dma-buf came with 1.20. Only the latter
 * changes a struct that we fill, so the former may be newer than our headers. */
#ifdef FI_MR_DMABUF
#define WANTED_API FI_VERSION(1, 20)
#else
#define WANTED_API FI_VERSION(1, 18)
#endif

struct libfabric libfabric;

static char failure[256];
static _Atomic pid_t owner;
static atomic_bool exiting;
static atomic_uint users;

bool libfabric_enter(void)
{
    users++;
    if (!exiting)
        return true;
    users--;
    return false;
}

void libfabric_leave(void)
{
    users--;
}

static void await_users(void)
{
    exiting = true;
    for (int tries = 0; owner == getpid() && users > 0 && tries < 2000; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* Distributions link it with libinfinipath, which takes over the program's fatal signals. */
static void *open_keeping_signals(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    struct sigaction before[COUNT_OF(signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &before[i]);
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return library;
}

#define FIND(name) (*(void **)&libfabric.name = dlsym(library, "fi_" #name))

static void load(void)
{
    void *library = open_keeping_signals();
    if (library == NULL || !FIND(version) || !FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) ||
        !FIND(fabric) || !FIND(strerror)) {
        (void)snprintf(failure, sizeof(failure),
                       "%s; install libfabric, or add it to LD_LIBRARY_PATH", dlerror());
        return;
    }
    libfabric.api = MIN(libfabric.version(), WANTED_API);
    (void)atexit(await_users);
}

const char *libfabric_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    /* In a forked child, the parent's threads never leave. */
    if (atomic_exchange(&owner, getpid()) != getpid())
        users = 0;
    return *failure == '\0' ? NULL : failure;
}

#include "transport/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"

enum { OLDEST_VERSION = 12000 };

struct cuda_driver cuda;

static char absence[400];

#define ENTRY_POINT(name, suffix, ...) {"cu" #name suffix, &cuda.name},
static const struct {
    const char *symbol;
    void *slot;
} entry_points[] = {CUDA_FUNCTIONS(ENTRY_POINT)};

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        (void)snprintf(absence, sizeof(absence),
                       "NVIDIA's driver is absent (%s); install it, or in a container pass --gpus",
                       dlerror());
        return;
    }
    const char *missing = NULL;
    for (size_t i = 0; i < sizeof(entry_points) / sizeof(*entry_points); i++) {
        void *function = dlsym(library, entry_points[i].symbol);
        memcpy(entry_points[i].slot, &function, sizeof(function));
        if (function == NULL)
            missing = entry_points[i].symbol;
    }
    int version = 0;
    if (missing != NULL)
        (void)snprintf(absence, sizeof(absence),
                       LIBRARY " lacks %s; install a driver for CUDA 12 or later", missing);
    else if (cuda.DriverGetVersion(&version) == CUDA_ERROR_STUB_LIBRARY)
        (void)snprintf(absence, sizeof(absence),
                       "NVIDIA's driver is absent: " LIBRARY " is the toolkit's stub; install the "
                       "driver, and take the stubs folder off LD_LIBRARY_PATH");
    else if (version < OLDEST_VERSION)
        (void)snprintf(absence, sizeof(absence),
                       LIBRARY " is for CUDA %d.%d; install a driver for CUDA 12 or later",
                       version / 1000, version % 1000 / 10);
}

const char *cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *absence == '\0' ? NULL : absence;
}

const char *cuda_result_name(cuda_result result)
{
    const char *name = NULL;
    return cuda.GetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown CUDA error";
}

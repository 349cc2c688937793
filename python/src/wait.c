/* The library's waits ignore signals, so Python's are cut into slices. */
#include "native.h"

#include <time.h>

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

int wait_interruptibly(int (*wait)(void *context, uint64_t timeout_ns), void *context,
                       uint64_t timeout_ns, int *status)
{
    uint64_t start = now_ns();
    uint64_t waited = 0;
    do {
        if (PyErr_CheckSignals() < 0)
            return -1;
        uint64_t left = timeout_ns - waited;
        WITHOUT_GIL(*status = wait(context, left < WAIT_SLICE_NS ? left : WAIT_SLICE_NS));
    } while (*status == FERRY_PENDING && (waited = now_ns() - start) < timeout_ns);
    return 0;
}

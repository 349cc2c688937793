#include "cleanup.h"

#include "check.h"

#include <stdlib.h>
#include <unistd.h>

struct cleanup {
    struct cleanup *older;
    void (*release)(void *);
    void *object;
};

static struct cleanup *newest[CLEANUP_STAGES];

void cleanup_add(enum cleanup_stage stage, void (*release)(void *), void *object)
{
    struct cleanup *cleanup = malloc(sizeof(*cleanup));
    require(cleanup != NULL);
    *cleanup = (struct cleanup){newest[stage], release, object};
    newest[stage] = cleanup;
}

void cleanup_forget(void *object)
{
    for (int stage = 0; stage < CLEANUP_STAGES; stage++)
        for (struct cleanup *cleanup = newest[stage]; cleanup != NULL; cleanup = cleanup->older)
            if (cleanup->object == object)
                cleanup->release = NULL;
}

void cleanup_run(void)
{
    for (int stage = 0; stage < CLEANUP_STAGES; stage++) {
        while (newest[stage] != NULL) {
            struct cleanup cleanup = *newest[stage];
            free(newest[stage]);
            newest[stage] = cleanup.older;
            if (cleanup.release != NULL)
                cleanup.release(cleanup.object);
        }
    }
}

static void close_descriptor(void *object)
{
    close(*(int *)object);
    free(object);
}

int cleanup_descriptor(int fd)
{
    require(fd >= 0);
    int *copy = malloc(sizeof(*copy));
    require(copy != NULL);
    *copy = fd;
    cleanup_add(CLEANUP_RESOURCES, close_descriptor, copy);
    return fd;
}

#include "base/process.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned generation_now; /* Written only in a child, while it has one thread. */
static bool *marked;            /* By descriptor. */
static size_t marked_capacity;

void process_lock(void)
{
    pthread_mutex_lock(&lock);
}

void process_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void enter_child(void)
{
    generation_now++;
    for (size_t fd = 0; fd < marked_capacity; fd++) {
        if (marked[fd])
            close((int)fd);
        marked[fd] = false;
    }
    process_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(process_lock, process_unlock, enter_child);
}

unsigned process_generation(void)
{
    return generation_now;
}

int process_check(unsigned generation)
{
    if (generation == generation_now)
        return FERRY_OK;
    return fail(FERRY_E_FORKED,
                "this handle was inherited across a fork; open a new engine in the child");
}

int process_mark_descriptor(int fd)
{
    if ((size_t)fd >= marked_capacity) {
        size_t capacity = 2 * (size_t)fd + 64;
        bool *larger = realloc(marked, capacity);
        if (larger == NULL)
            return fail_no_memory();
        memset(larger + marked_capacity, 0, capacity - marked_capacity);
        marked = larger;
        marked_capacity = capacity;
    }
    marked[fd] = true;
    return FERRY_OK;
}

void process_unmark_descriptor(int fd)
{
    if ((size_t)fd < marked_capacity)
        marked[fd] = false;
}

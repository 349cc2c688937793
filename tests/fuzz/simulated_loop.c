/* base/loop.h without threads. Whoever would block runs the tasks instead. */
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/thread.h"
#include "simulation.h"

/* An engine that is still busy after this many rounds with no new input is spinning. */
enum { MAX_ROUNDS = 20000, MAX_WATCHED = 4 * WIRES };

/* Time moves whenever it is read, so that polling for a moment comes to an end. */
#define TICK (10 * MICROSECOND)

/* Every task is on `tasks`, by its timer_link. */
static struct list tasks = {&tasks, &tasks};
static uint64_t now;

static void wake_readable(void)
{
    struct pollfd watched[MAX_WATCHED];
    struct task *watchers[MAX_WATCHED];
    size_t count = 0;
    list_each (task, &tasks, struct task, timer_link) {
        if (task->fd < 0)
            continue;
        require(count < MAX_WATCHED);
        watchers[count] = task;
        watched[count++] = (struct pollfd){.fd = task->fd, .events = (short)task->events};
    }
    if (poll(watched, count, 0) <= 0)
        return;
    for (size_t i = 0; i < count; i++) {
        require(!(watched[i].revents & POLLNVAL));
        watchers[i]->woken |= watched[i].revents != 0;
    }
}

static bool run_round(void)
{
    bool ran = false;
    wake_readable();
    list_each (task, &tasks, struct task, timer_link) {
        if (task->due <= now) {
            task->due = NEVER;
            task->woken = true;
        }
        ran |= task->finished || task->woken;
        if (task->finished) {
            list_remove(&task->timer_link);
            task->destroy(task);
        } else if (task->woken) {
            task->woken = false;
            task->run(task);
        }
    }
    return ran;
}

void simulation_reset(void)
{
    require(list_empty(&tasks));
    now = SECOND;
}

bool simulation_run(void)
{
    unsigned rounds = 0;
    while (run_round())
        require(++rounds < MAX_ROUNDS);
    return rounds > 0;
}

/* Returns false once the deadline has come. */
static bool run_or_sleep(uint64_t deadline)
{
    if (!simulation_run()) {
        uint64_t due = deadline;
        list_each (task, &tasks, struct task, timer_link)
            due = MIN(due, task->due);
        require(due != NEVER);
        now = MAX(now, due);
    }
    return now < deadline;
}

void simulation_wait(uint64_t nanoseconds)
{
    for (uint64_t deadline = now + nanoseconds; run_or_sleep(deadline);)
        continue;
    simulation_run();
}

int loop_open(const char *name, uint64_t spin, struct loop **out)
{
    (void)name;
    (void)spin;
    *out = NULL;
    return 0;
}

void loop_close(struct loop *loop)
{
    (void)loop;
    simulation_run();
}

void loop_confine(struct loop *loop, const cpu_set_t *cpus)
{
    (void)loop;
    (void)cpus;
}

void task_init(struct task *task, struct loop *loop, void (*run)(struct task *),
               void (*destroy)(struct task *))
{
    *task = (struct task){.run = run, .destroy = destroy, .loop = loop, .fd = -1, .due = NEVER};
    list_append(&tasks, &task->timer_link);
}

void task_wake(struct task *task)
{
    task->woken = true;
}

void task_wake_at(struct task *task, uint64_t due)
{
    task->due = MIN(task->due, due);
}

bool task_borrow(struct task *task)
{
    task->woken = false;
    return true;
}

void task_return(struct task *task)
{
    (void)task;
}

int task_watch(struct task *task, int fd, uint32_t events)
{
    task->fd = fd;
    task->events = events;
    return 0;
}

void task_finish(struct task *task)
{
    task->fd = -1;
    task->finished = true;
}

/* The linker sends calls to these names here; see CMakeLists.txt. */
__typeof__(clock_gettime) __wrap_clock_gettime, __real_clock_gettime;
__typeof__(condition_wait) __wrap_condition_wait;
__typeof__(futex_wait) __wrap_futex_wait;
__typeof__(countdown_await) __wrap_countdown_await;
__typeof__(random_fill) __wrap_random_fill;

/* libFuzzer keeps time by the wall clock. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *out)
{
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, out);
    now += TICK;
    *out = clock_timespec(now);
    return 0;
}

bool __wrap_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    (void)condition;
    pthread_mutex_unlock(mutex);
    bool in_time = run_or_sleep(deadline);
    pthread_mutex_lock(mutex);
    return in_time;
}

bool __wrap_futex_wait(atomic_uint *word, unsigned seen, uint64_t deadline)
{
    return *word != seen || run_or_sleep(deadline);
}

void __wrap_countdown_await(atomic_uint *count)
{
    while (*count != 0)
        run_or_sleep(NEVER);
}

void __wrap_random_fill(void *bytes, size_t length)
{
    memset(bytes, RANDOM_BYTE, length);
}

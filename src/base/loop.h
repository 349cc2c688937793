/* An event loop: one thread that runs tasks when they are woken, their descriptor is ready or
 * their time has come. One thread holds a task at a time; it is the loop's unless another
 * borrows the task. A task may be run with nothing to do.
 *
 * A loop's lock is taken after any of the engine's, and is not held while a task runs. */
#ifndef FERRY_BASE_LOOP_H
#define FERRY_BASE_LOOP_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/list.h"

struct loop;

struct task {
    void (*run)(struct task *task);
    void (*destroy)(struct task *task); /* On the loop's thread, after task_finish(). */
    struct loop *loop;

    /* The holder's. */
    int fd;
    uint32_t events;
    bool finished;

    /* Under the loop's lock. */
    struct list ready_link, timer_link;
    uint64_t due;
    bool held, woken;
};

/* After running a task the thread polls for @p spin nanoseconds before it sleeps. */
int loop_open(const char *name, uint64_t spin, struct loop **out);

/* Runs what has been woken, then ends the thread. Every task must have finished, or finish in
 * that run. NULL is allowed. */
void loop_close(struct loop *loop);

/* Keeps the thread on these CPUs, as far as the kernel allows. */
void loop_confine(struct loop *loop, const cpu_set_t *cpus);

/* The task first runs when it is woken. */
void task_init(struct task *task, struct loop *loop, void (*run)(struct task *),
               void (*destroy)(struct task *));

/* Any thread that knows the task has not finished, and its holder. */
void task_wake(struct task *task);

/* Likewise; at @p due or sooner. Only the earliest request is kept, so ask again on each run. */
void task_wake_at(struct task *task, uint64_t due);

/* Likewise, and with no timer's delay if @p due has come. */
static inline void task_run_at(struct task *task, uint64_t due)
{
    if (due <= clock_now())
        task_wake(task);
    else
        task_wake_at(task, due);
}

/* Holds the task on this thread, if nobody does, until task_return(). */
bool task_borrow(struct task *task);
void task_return(struct task *task);

/* Holder only. Level-triggered epoll events of one descriptor; -1 for none, which must be set
 * before the descriptor is closed. */
int task_watch(struct task *task, int fd, uint32_t events);

/* Holder only. The task is not run again, and nobody may wake it from here on. */
void task_finish(struct task *task);

#endif

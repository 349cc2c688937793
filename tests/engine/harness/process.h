/*
 * Peer processes. Each is a new execution of the test program that opens an engine and then runs
 * the functions that the test names. The kernel kills it if the test dies.
 */
#ifndef HARNESS_PROCESS_H
#define HARNESS_PROCESS_H

#include "check.h"

#include <sys/types.h>

struct process_options {
    char address[64];   /**< Where to listen; empty for the default. */
    char settings[128]; /**< Separated by spaces. */
    int namespaces;     /**< CLONE_NEWPID, CLONE_NEWNET. */
    bool other_user;
    bool forbid_process_vm_readv;
};

struct process {
    pid_t pid; /**< 0 once it has ended. */
    int commands;
    uint64_t id;
    char address[64];
    struct process_options options;
};

/** Runs in the peer. @p arguments is a copy, and is copied back, so it must hold no pointers. */
typedef int process_function(struct ferry_engine *engine, void *arguments);

/** Skips the test if the host does not allow the confinement that @p options ask for. */
struct process *process_start(const struct process_options *options);
#define PROCESS(...) process_start(&(struct process_options){__VA_ARGS__})

/** Run @p function in the peer and return its result. */
int process_call(struct process *process, process_function *function, void *arguments, size_t size);
/** The two halves of process_call(), for a function that runs while the test goes on. */
void process_begin(struct process *process, process_function *function, const void *arguments,
                   size_t size);
int process_result(struct process *process, void *arguments, size_t size);
/** For a function in the peer: whether process_interrupt() has asked it to return. */
bool process_interrupted(void);
int process_interrupt(struct process *process, void *arguments, size_t size);

/** Returns when every thread has stopped. */
void process_freeze(struct process *process);
void process_thaw(struct process *process);
/** SIGKILL. Its port stays reserved, and refuses connections. */
void process_kill(struct process *process);
/** Start a killed process again, on the same port. */
void process_restart(struct process *process);
/** Wait for the process to end, and return its wait status. */
int process_wait(struct process *process);

#define PEER_ARGUMENT "--peer"
/** The main function of a peer. */
int process_serve(void);

#endif

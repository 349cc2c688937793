#include "process.h"

#include "cleanup.h"
#include "engines.h"
#include "gpu.h"
#include "network.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, MAX_ARGUMENTS = 16384 };

/* One datagram each way. Both ends run one program, so an offset in it names a function. */
struct message {
    int64_t value; /**< A function's offset, or its result. */
    uint8_t arguments[MAX_ARGUMENTS];
};

struct greeting {
    uint64_t id;
    char address[64];
};

static bool send_message(int fd, int64_t value, const void *arguments, size_t size)
{
    struct message message;
    require(size <= sizeof(message.arguments));
    message.value = value;
    if (size > 0)
        memcpy(message.arguments, arguments, size);
    return send(fd, &message, sizeof(value) + size, MSG_NOSIGNAL) > 0;
}

/* ---- In the peer ---- */

static bool forbid_process_vm_readv(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool become_another_user(void)
{
    /* A change of user clears the signal for the parent's death. */
    return getuid() != NOBODY && setgid(NOBODY) == 0 && setuid(NOBODY) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static bool confine(const struct process_options *options)
{
    return (!(options->namespaces & CLONE_NEWNET) || loopback_enable()) &&
           (!options->other_user || become_another_user()) &&
           (!options->forbid_process_vm_readv || forbid_process_vm_readv());
}

int process_serve(void)
{
    struct process_options options;
    if (recv(STDIN_FILENO, &options, sizeof(options), 0) != sizeof(options))
        return EXIT_FAILURE;
    gpu_become_peer();
    struct greeting greeting = {0};
    if (!confine(&options)) {
        send_message(STDIN_FILENO, false, &greeting, sizeof(greeting));
        _exit(EXIT_SUCCESS);
    }
    struct ferry_engine *engine =
        engine_open(options.address[0] != '\0' ? options.address : NULL, options.settings);
    greeting.id = ferry_engine_id(engine);
    snprintf(greeting.address, sizeof(greeting.address), "%s", ferry_engine_address(engine));
    send_message(STDIN_FILENO, true, &greeting, sizeof(greeting));

    static struct message message;
    ssize_t size;
    while ((size = recv(STDIN_FILENO, &message, sizeof(message), 0)) > 0) {
        process_function *function = (process_function *)((intptr_t)process_serve + message.value);
        int result = function(engine, message.arguments);
        send_message(STDIN_FILENO, result, message.arguments, (size_t)size - sizeof(message.value));
    }
    cleanup_run();
    /* LeakSanitizer cannot inspect a process that /proc does not show as its own. */
    if (options.other_user || (options.namespaces & CLONE_NEWPID))
        _exit(EXIT_SUCCESS);
    return EXIT_SUCCESS;
}

bool process_interrupted(void)
{
    return readable(STDIN_FILENO, 0);
}

/* ---- In the test ---- */

/* Raw system calls only: the copy has one thread, and others may have held any lock. */
__attribute__((no_sanitize("address", "thread"))) static pid_t spawn(int namespaces, int commands)
{
    char *arguments[] = {program_invocation_name, PEER_ARGUMENT, NULL};
    long pid = syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0) {
        syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        syscall(SYS_dup3, commands, STDIN_FILENO, 0);
        syscall(SYS_execve, "/proc/self/exe", arguments, environ);
        syscall(SYS_exit_group, EXIT_FAILURE);
    }
    return (pid_t)pid;
}

static void launch(struct process *process)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    process->commands = cleanup_descriptor(ends[0]);
    pid_t pid = spawn(process->options.namespaces, ends[1]);
    if (pid < 0 && process->options.namespaces == CLONE_NEWPID)
        pid = spawn(CLONE_NEWPID | CLONE_NEWUSER, ends[1]);
    close(ends[1]);
    if (pid < 0 && process->options.namespaces != 0)
        skip_because("this user may not create namespaces");
    require(pid > 0);
    process->pid = pid;

    require(send(process->commands, &process->options, sizeof(process->options), MSG_NOSIGNAL) > 0);
    struct greeting greeting;
    if (!process_result(process, &greeting, sizeof(greeting)))
        skip_because("this user may not change user, filter system calls or set up a network");
    process->id = greeting.id;
    memcpy(process->address, greeting.address, sizeof(process->address));
}

/* A peer that crashed, hangs in closing or has a sanitizer's finding fails the test. */
static void dismiss(void *object)
{
    struct process process = *(struct process *)object;
    free(object);
    if (process.pid == 0)
        return;
    process_thaw(&process);
    shutdown(process.commands, SHUT_WR);
    assert_int_equal(process_wait(&process), 0);
}

struct process *process_start(const struct process_options *options)
{
    struct process *process = calloc(1, sizeof(*process));
    require(process != NULL);
    process->options = *options;
    cleanup_add(CLEANUP_PROCESSES, dismiss, process);
    launch(process);
    return process;
}

void process_begin(struct process *process, process_function *function, const void *arguments,
                   size_t size)
{
    require(send_message(process->commands, (intptr_t)function - (intptr_t)process_serve, arguments,
                         size));
}

int process_result(struct process *process, void *arguments, size_t size)
{
    struct message message;
    if (!readable(process->commands, 4 * patience()))
        fail_at(HERE, "the peer process does not answer");
    if (recv(process->commands, &message, sizeof(message), 0) !=
        (ssize_t)(sizeof(message.value) + size))
        fail_at(HERE, "the peer process ended unasked");
    if (size > 0)
        memcpy(arguments, message.arguments, size);
    return (int)message.value;
}

int process_call(struct process *process, process_function *function, void *arguments, size_t size)
{
    process_begin(process, function, arguments, size);
    return process_result(process, arguments, size);
}

static int do_nothing(struct ferry_engine *engine, void *arguments)
{
    return 0;
}

int process_interrupt(struct process *process, void *arguments, size_t size)
{
    process_begin(process, do_nothing, NULL, 0);
    int result = process_result(process, arguments, size);
    process_result(process, NULL, 0);
    return result;
}

void process_freeze(struct process *process)
{
    int status = 0;
    require(process->pid > 0 && kill(process->pid, SIGSTOP) == 0);
    require(waitpid(process->pid, &status, WUNTRACED) == process->pid && WIFSTOPPED(status));
}

void process_thaw(struct process *process)
{
    require(process->pid > 0 && kill(process->pid, SIGCONT) == 0);
}

int process_wait(struct process *process)
{
    int status = 0;
    pid_t pid = process->pid;
    require(pid > 0);
    process->pid = 0;
    for (uint64_t give_up = now() + patience(); waitpid(pid, &status, WNOHANG) == 0;) {
        if (now() > give_up) {
            kill(pid, SIGKILL);
            waitpid(pid, NULL, 0);
            fail_at(HERE, "the peer process does not end");
        }
        pause_for(200 * MICROSECOND);
    }
    return status;
}

void process_kill(struct process *process)
{
    require(process->pid > 0 && kill(process->pid, SIGKILL) == 0);
    assert_int_equal(process_wait(process), SIGKILL);
    endpoint_bind(port_of(process->address));
}

void process_restart(struct process *process)
{
    require(process->pid == 0);
    memcpy(process->options.address, process->address, sizeof(process->address));
    launch(process);
}

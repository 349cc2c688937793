#include "lab.h"

struct fault {
    const char *nics;
    const char *undo;
};

bool in_lab(void)
{
    return access("/run/rdma-lab/init", F_OK) == 0;
}

static void skip_outside_the_lab(void)
{
    if (!in_lab())
        skip_because("it changes links or device nodes, which only the guest allows");
}

static bool is_as_booted(int nic)
{
    const char *port = text_of("/sys/class/infiniband/rxe%d/ports/1", nic);
    const char *ipv4_gid = text_of(":ffff:c000:02%02x", 10 + nic);
    return strstr(file_text(text_of("%s/state", port)), "ACTIVE") != NULL &&
           strstr(file_text(text_of("%s/gids/1", port)), ipv4_gid) != NULL;
}

void lab_require(void)
{
    skip_outside_the_lab();
    wait_until(is_as_booted(0) && is_as_booted(1) && is_as_booted(2) && is_as_booted(3));
    /* The devices are shared out once, and that must precede any fault. */
    assert_string_equal(our_nics().list, "rxe0,rxe1");
}

void lab_run(const char *nics, const char *command)
{
    skip_outside_the_lab();
    struct output output = shell(text_of("for n in %s; do %s; done", nics, command));
    if (output.status != 0)
        fail_at(HERE, "`%s` failed: %s", command, output.text);
}

static void undo_fault(void *object)
{
    struct fault fault = *(struct fault *)object;
    free(object);
    lab_run(fault.nics, fault.undo);
}

struct fault *fault_cause(const char *nics, const char *command, const char *undo)
{
    lab_run(nics, command);
    struct fault *fault = malloc(sizeof(*fault));
    require(fault != NULL);
    *fault = (struct fault){nics, undo};
    cleanup_add(CLEANUP_RESOURCES, undo_fault, fault);
    return fault;
}

void fault_mend(struct fault *fault)
{
    cleanup_forget(fault);
    undo_fault(fault);
}

struct fault *cut_loudly(const char *nics)
{
    return fault_cause(nics, "ip link set veth$n down", "ip link set veth$n up");
}

struct fault *cut_silently(const char *nics)
{
    return fault_cause(nics, "ip link set port$n nomaster", "ip link set port$n master br0");
}

struct fault *hold_packets_to(const char *nics)
{
    /* A packet keeps its soft-RoCE queue pair from being destroyed, until netem takes it over.
     * Deleting a queue drops what it holds, so it drains first. */
    return fault_cause(nics,
                       "tc qdisc add dev port$n root handle 1: netem delay 1us limit 100000;"
                       "tc qdisc add dev port$n parent 1:1 handle 2: plug limit 100000000",
                       "tc qdisc change dev port$n parent 1:1 handle 2: plug release_indefinite;"
                       "while tc -s qdisc show dev port$n | grep -q 'backlog [1-9]'; do :; done;"
                       "tc qdisc del dev port$n root");
}

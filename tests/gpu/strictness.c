/* The double itself: the other suites prove something only while it is this strict. */
#include "rig.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static void a_call_needs_initialisation_and_then_a_context(void **state)
{
    CUdeviceptr memory = 0;
    expect_result(cuMemAlloc(&memory, MIB), CUDA_ERROR_NOT_INITIALIZED);
    expect_cuda(cuInit(0));
    expect_result(cuMemAlloc(&memory, MIB), CUDA_ERROR_INVALID_CONTEXT);
    assert_int_equal(fake_cuda_counts().contexts, 0);
    gpu_allocate(1, MIB);
    assert_int_equal(fake_cuda_counts().contexts, 1 << 1);
}

static void the_host_cannot_touch_device_memory(void **state)
{
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0);
    cleanup_descriptor(ends[0]);
    cleanup_descriptor(ends[1]);
    assert_int_equal(write(ends[1], memory_on(0, KIB, MINE), KIB), -1);
    assert_int_equal(errno, EFAULT);
}

static void work_finishes_late_and_in_stream_order(void **state)
{
    uint8_t *memory = memory_on(0, MIB, MINE);
    CUstream stream = stream_open(0);
    struct gate *gate = gate_close(0, stream);
    stream_fill(0, stream, memory, MIB, THEIRS);
    const uint8_t *between = stream_snapshot(0, stream, memory, MIB);
    stream_fill(0, stream, memory, MIB, MARKER);
    expect_result(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    expect_pattern(memory, MIB, MINE);
    gate_open(gate);
    stream_finish(0, stream);
    expect_pattern(between, MIB, THEIRS);
    expect_pattern(memory, MIB, MARKER);
}

static void only_blocking_streams_wait_for_the_default_one(void **state)
{
    uint8_t *memory = memory_on(0, 2 * KIB, MINE);
    CUstream apart = stream_open(0), blocking = NULL;
    gpu_enter(0);
    expect_cuda(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    gpu_leave();
    struct gate *gate = gate_close(0, NULL);
    stream_fill(0, blocking, memory, KIB, THEIRS);
    stream_fill(0, apart, memory + KIB, KIB, THEIRS);
    stream_finish(0, apart);
    expect_pattern(memory, KIB, MINE);
    gate_open(gate);
    stream_finish(0, blocking);
    expect_pattern(memory, KIB, THEIRS);
}

static int open_and_match(struct ferry_engine *engine, void *handle)
{
    CUdeviceptr memory = 0;
    gpu_enter(1);
    expect_cuda(
        cuIpcOpenMemHandle(&memory, *(CUipcMemHandle *)handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    expect_pattern(pointer_to(memory), 5000, MINE);
    return FERRY_OK;
}

static void another_process_opens_a_handle_and_the_owner_cannot(void **state)
{
    CUipcMemHandle handle;
    CUdeviceptr own = 0;
    uint8_t *memory = memory_on(0, 5000, MINE);
    gpu_enter(0);
    expect_cuda(cuIpcGetMemHandle(&handle, address_of(memory)));
    expect_result(cuIpcOpenMemHandle(&own, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                  CUDA_ERROR_INVALID_CONTEXT);
    gpu_leave();
    struct process *importer = PROCESS();
    expect_ok(process_call(importer, open_and_match, &handle, sizeof(handle)));
    assert_int_equal(remote_counts(importer).imports, 1);
}

static void prepare_to_abort(void)
{
    require(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    require(dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO) == STDERR_FILENO);
    gpu_enter(0);
}

static void expect_abort(struct process *process, process_function *function)
{
    process_begin(process, function, NULL, 0);
    int status = process_wait(process);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static uint8_t *exported;

static int export_memory(struct ferry_engine *engine, void *handle)
{
    prepare_to_abort();
    exported = memory_on(0, 5000, MINE);
    return (int)cuIpcGetMemHandle(handle, address_of(exported));
}

static int free_exported(struct ferry_engine *engine, void *unused)
{
    gpu_free(exported);
    return FERRY_OK;
}

static void freeing_what_another_process_maps_aborts(void **state)
{
    CUipcMemHandle handle = {0};
    struct process *owner = PROCESS();
    expect_ok(process_call(owner, export_memory, &handle, sizeof(handle)));
    expect_ok(process_call(PROCESS(), open_and_match, &handle, sizeof(handle)));
    expect_abort(owner, free_exported);
}

static int free_under_a_copy(struct ferry_engine *engine, void *unused)
{
    prepare_to_abort();
    uint8_t *memory = gpu_allocate(0, KIB);
    BEHAVE(.latency_ns = short_deadline());
    stream_fill(0, NULL, memory, KIB, MINE);
    gpu_free(memory);
    return FERRY_OK;
}

static void call_the_driver(void *unused)
{
    cuInit(0);
}

static int call_from_a_host_function(struct ferry_engine *engine, void *unused)
{
    prepare_to_abort();
    expect_cuda(cuLaunchHostFunc(NULL, call_the_driver, NULL));
    return (int)cuCtxSynchronize();
}

static void undefined_use_of_a_stream_aborts(void **state)
{
    expect_abort(PROCESS(), free_under_a_copy);
    expect_abort(PROCESS(), call_from_a_host_function);
}

static void a_forked_child_cannot_use_the_driver(void **state)
{
    expect_cuda(cuInit(0));
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit((int)cuDeviceGetCount(&status));
    require(waitpid(child, &status, 0) == child);
    assert_int_equal(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

SUITE(TEST(a_call_needs_initialisation_and_then_a_context),
      TEST(the_host_cannot_touch_device_memory), TEST(work_finishes_late_and_in_stream_order),
      TEST(only_blocking_streams_wait_for_the_default_one),
      TEST(another_process_opens_a_handle_and_the_owner_cannot),
      TEST(freeing_what_another_process_maps_aborts), TEST(undefined_use_of_a_stream_aborts),
      TEST(a_forked_child_cannot_use_the_driver))

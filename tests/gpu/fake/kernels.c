/* Modules and launches. The one kernel that the double knows is Ferry's. */
#include "ptx.h"

#define KERNEL_NAME "ferry_copy"

enum { KERNEL_THREADS = 256 };

struct CUfunc_st {
    CUcontext context;
    char *text;
    struct program *program; /* Once it has been interpreted. */
};

struct CUmod_st {
    struct CUfunc_st kernel;
    LIST_ENTRY(CUmod_st) link;
};

struct launch {
    struct operation operation;
    uint64_t tiles;
    unsigned blocks;
    const struct program *program;
};

/* They last as long as the process. */
static LIST_HEAD(, CUmod_st) modules;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(strstr(image, ".entry " KERNEL_NAME) != NULL, INVALID_PTX);
    queue_await_context(current_context());
    CUmodule self = allocate(sizeof(*self));
    self->kernel.context = current_context();
    self->kernel.text = strdup(image);
    LIST_INSERT_HEAD(&modules, self, link);
    *module = self;
    return CUDA_SUCCESS;
}

/* Only reported: no launch here waits for a module to load. */
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *mode)
{
    ENTER(NEEDS_INIT);
    const char *chosen = getenv("CUDA_MODULE_LOADING");
    bool eager = chosen != NULL && strcmp(chosen, "EAGER") == 0;
    *mode = eager ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REFUSE_UNLESS(strcmp(name, KERNEL_NAME) == 0, NOT_FOUND);
    *hfunc = &hmod->kernel;
    return CUDA_SUCCESS;
}

/* Blocks and threads run last to first, since no order is promised. */
static void run_program(struct operation *operation)
{
    struct launch *self = (struct launch *)operation;
    for (unsigned block = self->blocks; block-- > 0;)
        for (unsigned thread = KERNEL_THREADS; thread-- > 0;)
            ptx_run_thread(self->program, operation->stream->context, self->tiles, block, thread);
}

/* What the PTX is meant to do: block i copies tile i. */
static void run_model(struct operation *operation)
{
    struct launch *self = (struct launch *)operation;
    CUcontext context = operation->stream->context;
    for (unsigned i = self->blocks; i-- > 0;) {
        struct {
            uint64_t to, from, length;
        } tile;
        uint64_t address = self->tiles + i * sizeof(tile), length = sizeof(tile);
        const char *bytes = gpu_view(context, BY_KERNEL, false, address, &length);
        if (length != sizeof(tile) || address % sizeof(uint64_t) != 0)
            misuse("the tile at %#" PRIx64 " is misaligned or cut short", address);
        memcpy(&tile, bytes, sizeof(tile));
        gpu_move(context, BY_KERNEL, tile.to, tile.from, tile.length);
    }
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER(NEEDS_CONTEXT);
    CUresult result = stream_resolve(&hStream);
    if (result != CUDA_SUCCESS)
        return result;
    REFUSE_UNLESS(f != NULL && f->context == current_context() && f->context == hStream->context,
                  INVALID_HANDLE);
    REFUSE_UNLESS(gridDimX > 0 && gridDimX <= INT32_MAX && kernelParams != NULL && extra == NULL,
                  INVALID_VALUE);
    if (gridDimY != 1 || gridDimZ != 1 || blockDimX != KERNEL_THREADS || blockDimY != 1 ||
        blockDimZ != 1)
        misuse(KERNEL_NAME " was launched in a shape that it is not written for");
    struct launch *self = allocate(sizeof(*self));
    *self = (struct launch){{.run = run_model, .moves_bytes = true}, .blocks = gridDimX};
    memcpy(&self->tiles, kernelParams[0], sizeof(self->tiles));
    if (model.behaviour.interprets) {
        if (f->program == NULL)
            f->program = ptx_parse(f->text);
        self->program = f->program;
        self->operation.run = run_program;
        model.counts.interpreted++;
    }
    queue_add(hStream, &self->operation);
    return CUDA_SUCCESS;
}

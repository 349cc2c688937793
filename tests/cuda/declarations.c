/* Checks Ferry's declarations of the driver API against NVIDIA's cuda.h: values, layouts and
 * parameters when it is compiled, and the versions of symbols when it runs. */
#include <stdio.h>
#include <string.h>

#include <cuda.h>

#include "transport/cuda/api.h"

_Static_assert(CUDA_VERSION / 1000 == EXPECTED_MAJOR, "the header is of another CUDA");

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
CUDA_CONSTANTS(SAME_VALUE)

#define SAME_SIZE(ours, theirs)                                                                    \
    _Static_assert(sizeof(struct ours) == sizeof(theirs), #theirs);                                \
    _Static_assert(_Alignof(struct ours) == _Alignof(theirs), #theirs)
#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field) &&                \
                       sizeof((struct ours){0}.field) == sizeof((theirs){0}.their_field),          \
                   #their_field)

SAME_SIZE(cuda_ipc_handle, CUipcMemHandle);
SAME_SIZE(cuda_location, CUmemLocation);
SAME_FIELD(cuda_location, type, CUmemLocation, type);
SAME_FIELD(cuda_location, id, CUmemLocation, id);
SAME_SIZE(cuda_access, CUmemAccessDesc);
SAME_FIELD(cuda_access, location, CUmemAccessDesc, location);
SAME_FIELD(cuda_access, flags, CUmemAccessDesc, flags);
SAME_SIZE(cuda_properties, CUmemAllocationProp);
SAME_FIELD(cuda_properties, type, CUmemAllocationProp, type);
SAME_FIELD(cuda_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(cuda_properties, location, CUmemAllocationProp, location);
SAME_FIELD(cuda_properties, compression, CUmemAllocationProp, allocFlags.compressionType);
SAME_FIELD(cuda_properties, rdma_capable, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);

/* The layouts agree, so from here on our structs stand for theirs. */
#define cuda_ipc_handle CUipcMemHandle_st
#define cuda_access CUmemAccessDesc_st
#define cuda_properties CUmemAllocationProp_st

#define SAME_TYPE(name, suffix, ...)                                                               \
    _Static_assert(__builtin_types_compatible_p(__typeof__(cu##name), cuda_result(__VA_ARGS__)),   \
                   "cu" #name);
CUDA_FUNCTIONS(SAME_TYPE)

/* cuda.h defines each name as a macro for the symbol that has the type checked above. */
#define QUOTED(symbol) #symbol
#define EXPANDED(name) QUOTED(name)
#define SYMBOLS(name, suffix, ...) {"cu" #name suffix, EXPANDED(cu##name)},

int main(void)
{
    static const struct {
        const char *ours, *theirs;
    } symbols[] = {CUDA_FUNCTIONS(SYMBOLS)};
    int wrong = 0;
    for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
        if (strcmp(symbols[i].ours, symbols[i].theirs) != 0) {
            printf("Ferry loads %s, but CUDA %d has %s\n", symbols[i].ours, CUDA_VERSION,
                   symbols[i].theirs);
            wrong = 1;
        }
    }
    return wrong;
}

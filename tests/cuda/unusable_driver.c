/* A libcuda.so.1 that has every entry point and no GPU behind it. Each gives UNUSABLE_RESULT, and
 * its version is 0. */
#include "transport/cuda/api.h"

#define REFUSE(name, suffix, ...)                                                                  \
    cuda_result refuse_##name(__VA_ARGS__) __asm__("cu" #name suffix);                             \
    cuda_result refuse_##name(__VA_ARGS__)                                                         \
    {                                                                                              \
        return UNUSABLE_RESULT;                                                                    \
    }

CUDA_FUNCTIONS(REFUSE)

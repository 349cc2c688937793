/* NVIDIA's driver, loaded at run time. Any thread may call. */
#ifndef FERRY_CUDA_DRIVER_H
#define FERRY_CUDA_DRIVER_H

#include "transport/cuda/api.h"

#define CUDA_ENUMERATOR(name, value) name = (value),
enum { CUDA_CONSTANTS(CUDA_ENUMERATOR) };

// NOLINTNEXTLINE(bugprone-macro-parentheses): name is a declarator
#define CUDA_MEMBER(name, suffix, ...) cuda_result (*name)(__VA_ARGS__);
struct cuda_driver {
    CUDA_FUNCTIONS(CUDA_MEMBER)
};

/* cuda.MemAlloc is cuMemAlloc, and so on. Usable once cuda_load() has succeeded. */
extern struct cuda_driver cuda;

/* Loads libcuda.so.1 the first time, and does not initialise it. Returns NULL, or static text that
 * says what is absent and the remedy. */
const char *cuda_load(void);

/* Static text, such as "CUDA_ERROR_OUT_OF_MEMORY". */
const char *cuda_result_name(cuda_result result);

#endif

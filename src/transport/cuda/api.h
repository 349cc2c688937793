/* The part of NVIDIA's driver API that Ferry uses, so that building needs no toolkit.
 * tests/cuda/declarations.c checks every line against the real cuda.h of CUDA 12 and 13. */
#ifndef FERRY_CUDA_API_H
#define FERRY_CUDA_API_H

#include <stddef.h>

/* NVIDIA's enumerations are passed as unsigned, and a device as int. */
typedef unsigned cuda_result;
typedef unsigned long long cuda_address;
typedef unsigned long long cuda_allocation;
typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;

struct cuda_ipc_handle {
    char bytes[64];
};

struct cuda_location {
    unsigned type;
    int id;
};

struct cuda_access {
    struct cuda_location location;
    unsigned flags;
};

struct cuda_properties {
    unsigned type;
    unsigned handle_types;
    struct cuda_location location;
    void *windows_only;
    unsigned char compression;
    unsigned char rdma_capable;
    unsigned char unused[6];
};

#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                                                 \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116)                                          \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 117)                               \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, 118)                                    \
    X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)                                                  \
    X(CU_EVENT_BLOCKING_SYNC, 1)                                                                   \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST, 1)                                              \
    X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, 0)                                       \
    X(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER, 100)                                               \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                                       \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                                       \
    X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)                                                         \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                                            \
    X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                                                 \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                                              \
    X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)                                                      \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                                \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                                              \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                                             \
    X(CU_MEMORYTYPE_HOST, 1)                                                                       \
    X(CU_MEMORYTYPE_DEVICE, 2)                                                                     \
    X(CU_MODULE_LAZY_LOADING, 2)                                                                   \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                         \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                      \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                          \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                      \
    X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                                         \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                                   \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                         \
    X(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18)                                                       \
    X(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19)                                                  \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                           \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                            \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_WAIT_VALUE_GEQ, 0)

/* The name without its "cu", the suffix of its symbol, and its parameters. */
// clang-format off
#define CUDA_FUNCTIONS(X)                                                                          \
    X(Init, "", unsigned flags)                                                                    \
    X(DriverGetVersion, "", int *version)                                                          \
    X(GetErrorName, "", cuda_result result, const char **name)                                     \
    X(DeviceGet, "", int *device, int ordinal)                                                     \
    X(DeviceGetCount, "", int *count)                                                              \
    X(DeviceGetName, "", char *name, int capacity, int device)                                     \
    X(DeviceGetPCIBusId, "", char *bus, int capacity, int device)                                  \
    X(DeviceGetAttribute, "", int *value, unsigned attribute, int device)                          \
    X(DevicePrimaryCtxRetain, "", cuda_context *context, int device)                               \
    X(DevicePrimaryCtxGetState, "", int device, unsigned *flags, int *active)                      \
    X(CtxPushCurrent, "_v2", cuda_context context)                                                 \
    X(CtxPopCurrent, "_v2", cuda_context *context)                                                 \
    X(CtxSetCurrent, "", cuda_context context)                                                     \
    X(CtxGetDevice, "", int *device)                                                               \
    X(CtxEnablePeerAccess, "", cuda_context peer, unsigned flags)                                  \
    X(CtxGetStreamPriorityRange, "", int *least, int *greatest)                                    \
    X(ThreadExchangeStreamCaptureMode, "", unsigned *mode)                                         \
    X(PointerGetAttribute, "", void *value, unsigned attribute, cuda_address address)              \
    X(PointerGetAttributes, "", unsigned count, unsigned *attributes, void **values,               \
      cuda_address address)                                                                        \
    X(MemGetAddressRange, "_v2", cuda_address *base, size_t *size, cuda_address address)           \
    X(MemAlloc, "_v2", cuda_address *base, size_t size)                                            \
    X(MemFree, "_v2", cuda_address base)                                                           \
    X(MemHostAlloc, "", void **base, size_t size, unsigned flags)                                  \
    X(MemFreeHost, "", void *base)                                                                 \
    X(MemHostRegister, "_v2", void *base, size_t size, unsigned flags)                             \
    X(MemHostUnregister, "", void *base)                                                           \
    X(Memcpy, "", cuda_address to, cuda_address from, size_t size)                                 \
    X(MemcpyAsync, "", cuda_address to, cuda_address from, size_t size, cuda_stream stream)        \
    X(StreamCreateWithPriority, "", cuda_stream *stream, unsigned flags, int priority)             \
    X(StreamQuery, "", cuda_stream stream)                                                         \
    X(StreamSynchronize, "", cuda_stream stream)                                                   \
    X(StreamGetCtx, "", cuda_stream stream, cuda_context *context)                                 \
    X(StreamIsCapturing, "", cuda_stream stream, unsigned *status)                                 \
    X(StreamWaitValue32, "_v2", cuda_stream stream, cuda_address word, unsigned value,             \
      unsigned flags)                                                                              \
    X(LaunchHostFunc, "", cuda_stream stream, void (*function)(void *), void *argument)            \
    X(EventCreate, "", cuda_event *event, unsigned flags)                                          \
    X(EventRecord, "", cuda_event event, cuda_stream stream)                                       \
    X(EventQuery, "", cuda_event event)                                                            \
    X(EventSynchronize, "", cuda_event event)                                                      \
    X(ModuleGetLoadingMode, "", unsigned *mode)                                                    \
    X(ModuleLoadData, "", cuda_module *module, const void *image)                                  \
    X(ModuleGetFunction, "", cuda_function *function, cuda_module module, const char *name)        \
    X(LaunchKernel, "", cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,                 \
      cuda_stream stream, void **parameters, void **extra)                                         \
    X(IpcGetMemHandle, "", struct cuda_ipc_handle *handle, cuda_address base)                      \
    X(IpcOpenMemHandle, "_v2", cuda_address *base, struct cuda_ipc_handle handle, unsigned flags)  \
    X(IpcCloseMemHandle, "", cuda_address base)                                                    \
    X(MemGetHandleForAddressRange, "", void *handle, cuda_address base, size_t size,               \
      unsigned type, unsigned long long flags)                                                     \
    X(FlushGPUDirectRDMAWrites, "", unsigned target, unsigned scope)                               \
    X(MemGetAllocationGranularity, "", size_t *granularity,                                        \
      const struct cuda_properties *properties, unsigned option)                                   \
    X(MemCreate, "", cuda_allocation *allocation, size_t size,                                     \
      const struct cuda_properties *properties, unsigned long long flags)                          \
    X(MemRetainAllocationHandle, "", cuda_allocation *allocation, void *address)                   \
    X(MemRelease, "", cuda_allocation allocation)                                                  \
    X(MemExportToShareableHandle, "", void *handle, cuda_allocation allocation, unsigned type,     \
      unsigned long long flags)                                                                    \
    X(MemImportFromShareableHandle, "", cuda_allocation *allocation, void *handle, unsigned type)  \
    X(MemAddressReserve, "", cuda_address *base, size_t size, size_t alignment, cuda_address hint, \
      unsigned long long flags)                                                                    \
    X(MemAddressFree, "", cuda_address base, size_t size)                                          \
    X(MemMap, "", cuda_address base, size_t size, size_t offset, cuda_allocation allocation,       \
      unsigned long long flags)                                                                    \
    X(MemUnmap, "", cuda_address base, size_t size)                                                \
    X(MemSetAccess, "", cuda_address base, size_t size, const struct cuda_access *access,          \
      size_t count)
// clang-format on

#endif

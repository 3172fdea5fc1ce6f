// cuda.h: the part of the CUDA driver's interface that Kiln uses, so that nothing of CUDA is needed
// to build. A test holds these numbers and layouts against NVIDIA's own header.
#ifndef KILN_RUNTIME_CUDA_H
#define KILN_RUNTIME_CUDA_H

#include "kiln.h"

typedef int CudaStatus; // 0 is success

enum {
  CUDA_DEVICE_MAX_THREADS = 1,
  CUDA_DEVICE_WARP_SIZE = 10,
  CUDA_DEVICE_REGISTERS = 12,
  CUDA_DEVICE_CLOCK = 13,
  CUDA_DEVICE_MULTIPROCESSORS = 16,
  CUDA_DEVICE_MEMORY_CLOCK = 36,
  CUDA_DEVICE_MEMORY_BUS = 37,
  CUDA_DEVICE_MAJOR = 75,
  CUDA_DEVICE_MINOR = 76,
  CUDA_DEVICE_SHARED_BYTES = 97, // the most that a block may ask for
};

enum {
  CUDA_FUNCTION_MAX_THREADS = 0,
  CUDA_FUNCTION_STATIC_SHARED = 1,
  CUDA_FUNCTION_LOCAL_BYTES = 3,
  CUDA_FUNCTION_REGISTERS = 4,
  CUDA_FUNCTION_DYNAMIC_SHARED = 8,
  CUDA_FUNCTION_LARGE_CLUSTERS = 14,
};

enum { CUDA_LAUNCH_COOPERATIVE = 2, CUDA_LAUNCH_CLUSTER = 4, CUDA_LAUNCH_DEPENDENT = 6 };
enum { CUDA_JIT_ERROR_LOG = 5, CUDA_JIT_ERROR_LOG_SIZE = 6, CUDA_JIT_LINE_INFO = 13 };
enum { CUDA_POINTER_ON_DEVICE = 3 };
enum { CUDA_CAPTURE_RELAXED = 2 };
enum { CUDA_SWIZZLE_128 = 3, CUDA_PROMOTE_128 = 2 };

enum {
  CUDA_MAP_U8,
  CUDA_MAP_U16,
  CUDA_MAP_U32,
  CUDA_MAP_I32,
  CUDA_MAP_U64,
  CUDA_MAP_I64,
  CUDA_MAP_F16,
  CUDA_MAP_F32,
  CUDA_MAP_F64,
  CUDA_MAP_BF16,
  CUDA_MAP_TF32 = 11,
  CUDA_MAP_GAPPED_U4 = 14,
};

typedef struct {
  int id;
  _Alignas(8) unsigned value[16];
} CudaLaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  CudaLaunchAttribute *attributes;
  unsigned attribute_count;
} CudaLaunchConfig;

// field, symbol, parameters. Handles and device addresses are all pointers here.
#define CUDA_FUNCTIONS(X)                                                                          \
  X(init, cuInit, (unsigned))                                                                      \
  X(version, cuDriverGetVersion, (int *))                                                          \
  X(error_name, cuGetErrorName, (CudaStatus, const char **))                                       \
  X(error_string, cuGetErrorString, (CudaStatus, const char **))                                   \
  X(device_count, cuDeviceGetCount, (int *))                                                       \
  X(device, cuDeviceGet, (int *, int))                                                             \
  X(device_name, cuDeviceGetName, (char *, int, int))                                              \
  X(device_attribute, cuDeviceGetAttribute, (int *, int, int))                                     \
  X(retain_context, cuDevicePrimaryCtxRetain, (void **, int))                                      \
  X(release_context, cuDevicePrimaryCtxRelease_v2, (int))                                          \
  X(current_context, cuCtxGetCurrent, (void **))                                                   \
  X(context_device, cuCtxGetDevice, (int *))                                                       \
  X(push_context, cuCtxPushCurrent_v2, (void *))                                                   \
  X(pop_context, cuCtxPopCurrent_v2, (void **))                                                    \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int *))                             \
  X(load_module, cuModuleLoadDataEx, (void **, const void *, unsigned, int *, void **))            \
  X(unload_module, cuModuleUnload, (void *))                                                       \
  X(module_function, cuModuleGetFunction, (void **, void *, const char *))                         \
  X(function_attribute, cuFuncGetAttribute, (int *, int, void *))                                  \
  X(set_function_attribute, cuFuncSetAttribute, (void *, int, int))                                \
  X(launch, cuLaunchKernelEx, (const CudaLaunchConfig *, void *, void **, void **))                \
  X(allocate, cuMemAlloc_v2, (void **, size_t))                                                    \
  X(release, cuMemFree_v2, (void *))                                                               \
  X(allocate_in_stream, cuMemAllocAsync, (void **, size_t, void *))                                \
  X(release_in_stream, cuMemFreeAsync, (void *, void *))                                           \
  X(copy, cuMemcpy, (void *, const void *, size_t))                                                \
  X(synchronize, cuStreamSynchronize, (void *))                                                    \
  X(pointer_attribute, cuPointerGetAttribute, (void *, int, const void *))                         \
  X(encode_tiled, cuTensorMapEncodeTiled,                                                          \
    (void *, int, unsigned, void *, const uint64_t *, const uint64_t *, const uint32_t *,          \
     const uint32_t *, int, int, int, int))                                                        \
  X(encode_im2col, cuTensorMapEncodeIm2col,                                                        \
    (void *, int, unsigned, void *, const uint64_t *, const uint64_t *, const int *, const int *,  \
     uint32_t, uint32_t, const uint32_t *, int, int, int, int))

#define AS_CUDA_FIELD(field, symbol, parameters) CudaStatus(*field) parameters;
typedef struct {
  CUDA_FUNCTIONS(AS_CUDA_FIELD)
} Cuda;

// Opens and initialises $KILN_LIBCUDA, or else the system's driver. It then stays in the process.
KilnError *open_cuda(Cuda *cuda);
// NULL for success. `action` completes "cannot ...".
KilnError *cuda_error(const Cuda *cuda, CudaStatus status, const char *action);

#endif

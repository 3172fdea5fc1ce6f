// hip.h: the part of AMD's HIP runtime that Kiln uses, so that nothing of ROCm is needed to build.
// A test holds these numbers and layouts against AMD's own header.
#ifndef KILN_RUNTIME_HIP_H
#define KILN_RUNTIME_HIP_H

#include "kiln.h"

typedef int HipStatus; // 0 is success

enum {
  HIP_DEVICE_CLOCK = 5,
  HIP_DEVICE_MAX_THREADS = 56,
  HIP_DEVICE_MEMORY_BUS = 59,
  HIP_DEVICE_MEMORY_CLOCK = 60,
  HIP_DEVICE_MULTIPROCESSORS = 63,
  HIP_DEVICE_REGISTERS = 71,
  HIP_DEVICE_SHARED_BYTES = 74,
  HIP_DEVICE_WARP_SIZE = 87,
};

enum { HIP_FUNCTION_MAX_THREADS = 0, HIP_FUNCTION_LOCAL_BYTES = 3, HIP_FUNCTION_REGISTERS = 4 };
enum { HIP_POINTER_ON_DEVICE = 3, HIP_COPY_BY_ADDRESS = 4, HIP_CAPTURE_RELAXED = 2 };

// The layout that ROCm 6.0 fixed.
typedef struct {
  _Alignas(8) char name[256];
  char unread[904];
  char architecture[256]; // "gfx942:sramecc+:xnack-"
  char more_unread[56];
} HipProperties;

#define HIP_LAUNCH_PARAMETERS                                                                      \
  void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **

// result, field, symbol, parameters. Handles are all pointers here.
#define HIP_FUNCTIONS(X)                                                                           \
  X(HipStatus, version, hipDriverGetVersion, (int *))                                              \
  X(HipStatus, take_last_error, hipGetLastError, (void))                                           \
  X(const char *, error_string, hipGetErrorString, (HipStatus))                                    \
  X(HipStatus, device_count, hipGetDeviceCount, (int *))                                           \
  X(HipStatus, current_device, hipGetDevice, (int *))                                              \
  X(HipStatus, set_device, hipSetDevice, (int))                                                    \
  X(HipStatus, properties, hipGetDevicePropertiesR0600, (HipProperties *, int))                    \
  X(HipStatus, device_attribute, hipDeviceGetAttribute, (int *, int, int))                         \
  X(HipStatus, exchange_capture_mode, hipThreadExchangeStreamCaptureMode, (int *))                 \
  X(HipStatus, load_module, hipModuleLoadData, (void **, const void *))                            \
  X(HipStatus, unload_module, hipModuleUnload, (void *))                                           \
  X(HipStatus, module_function, hipModuleGetFunction, (void **, void *, const char *))             \
  X(HipStatus, function_attribute, hipFuncGetAttribute, (int *, int, void *))                      \
  X(HipStatus, launch, hipModuleLaunchKernel, (HIP_LAUNCH_PARAMETERS, void **))                    \
  X(HipStatus, launch_together, hipModuleLaunchCooperativeKernel, (HIP_LAUNCH_PARAMETERS))         \
  X(HipStatus, allocate, hipMalloc, (void **, size_t))                                             \
  X(HipStatus, release, hipFree, (void *))                                                         \
  X(HipStatus, allocate_in_stream, hipMallocAsync, (void **, size_t, void *))                      \
  X(HipStatus, release_in_stream, hipFreeAsync, (void *, void *))                                  \
  X(HipStatus, copy, hipMemcpy, (void *, const void *, size_t, int))                               \
  X(HipStatus, synchronize, hipStreamSynchronize, (void *))                                        \
  X(HipStatus, pointer_attribute, hipPointerGetAttribute, (void *, int, const void *))

#define AS_HIP_FIELD(Result, field, symbol, parameters) Result(*field) parameters;
typedef struct {
  HIP_FUNCTIONS(AS_HIP_FIELD)
} Hip;

// Opens $KILN_LIBHIP, or else the runtime that the process or the system has.
KilnError *open_hip(Hip *hip);
// NULL for success. `action` completes "cannot ...".
KilnError *hip_error(const Hip *hip, HipStatus status, const char *action);

#endif

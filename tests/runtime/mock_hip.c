// mock_hip.c: a HIP runtime with two GPUs that run nothing, but tell what they were asked to
// launch.
//
// It is written against AMD's own header, so that it shares no declaration with Kiln's runtime.
// test_hip.py builds it, with the header that Triton's wheel brings.
#define _GNU_SOURCE // memmem
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<hip/hip_runtime_api.h>)
#include <hip/hip_runtime_api.h>

enum { GPUS = 2, MEMORY_START = 0x10000, MEMORY_END = 0x20000 };

struct ihipModule_t {
  const char *image; // like the real one, it is not copied
  int device;
};

static int current;
static hipError_t last_error;

#define REQUIRE(condition, error)                                                                  \
  do {                                                                                             \
    if (!(condition)) return last_error = hipError##error;                                         \
  } while (0)

hipError_t hipDriverGetVersion(int *version) {
  *version = HIP_VERSION;
  return hipSuccess;
}

hipError_t hipGetLastError(void) {
  hipError_t error = last_error;
  last_error = hipSuccess;
  return error;
}

const char *hipGetErrorString(hipError_t error) { return error ? "refused by the mock" : "none"; }

hipError_t hipGetDeviceCount(int *count) {
  *count = GPUS;
  return hipSuccess;
}

hipError_t hipGetDevice(int *device) {
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  REQUIRE(device >= 0 && device < GPUS, InvalidDevice);
  current = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  *properties = (hipDeviceProp_t){.gcnArchName = "gfx942:sramecc+:xnack-"};
  snprintf(properties->name, sizeof properties->name, "Mock AMD GPU %d", device);
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  switch (attribute) {
  case hipDeviceAttributeWarpSize: *value = 64; break;
  case hipDeviceAttributeMaxThreadsPerBlock: *value = 1024; break;
  case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 65536; break;
  case hipDeviceAttributeMaxRegistersPerBlock: *value = 131072; break;
  case hipDeviceAttributeMultiprocessorCount: *value = 304 - device; break;
  case hipDeviceAttributeClockRate: *value = 2100000; break;
  case hipDeviceAttributeMemoryClockRate: *value = 1300000; break;
  case hipDeviceAttributeMemoryBusWidth: *value = 8192; break;
  default: REQUIRE(0, InvalidValue);
  }
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  static hipStreamCaptureMode held;
  hipStreamCaptureMode previous = held;
  held = *mode;
  *mode = previous;
  return hipSuccess;
}

static int is_code_object(const void *image) {
  return memcmp(image, ELFMAG, SELFMAG) == 0 && ((const Elf64_Ehdr *)image)->e_type == ET_DYN &&
         ((const Elf64_Ehdr *)image)->e_machine == EM_AMDGPU;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  REQUIRE(is_code_object(image), InvalidImage);
  *module = malloc(sizeof **module);
  **module = (struct ihipModule_t){image, current};
  return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
  free(module);
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  char symbol[256];
  size_t length = (size_t)snprintf(symbol, sizeof symbol, "%s.kd", name);
  REQUIRE(memmem(module->image, ((const Elf64_Ehdr *)module->image)->e_shoff, symbol, length),
          NotFound);
  *function = (hipFunction_t)module;
  return hipSuccess;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute,
                               hipFunction_t function) {
  REQUIRE(function, InvalidHandle);
  *value = attribute == HIP_FUNC_ATTRIBUTE_NUM_REGS                ? 40
           : attribute == HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES      ? 8
           : attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 512
                                                                   : -1;
  return hipSuccess;
}

// Prints the launch of a kernel that takes a pointer, a float and an integer.
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                 unsigned threads, unsigned threads_y, unsigned threads_z,
                                 unsigned shared, hipStream_t stream, void **parameters,
                                 void **extra) {
  hipModule_t module = (hipModule_t)function;
  REQUIRE(module->device == current && is_code_object(module->image), InvalidHandle);
  REQUIRE(threads_y == 1 && threads_z == 1 && !extra, InvalidValue);
  printf("gpu %d grid %u %u %u threads %u shared %d stream %zu: %zu %g %d\n", current, x, y, z,
         threads, shared > 0, (size_t)stream, *(size_t *)parameters[0], *(float *)parameters[1],
         *(int *)parameters[2]);
  return hipSuccess;
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned x, unsigned y,
                                            unsigned z, unsigned threads, unsigned threads_y,
                                            unsigned threads_z, unsigned shared, hipStream_t stream,
                                            void **parameters) {
  printf("cooperative ");
  return hipModuleLaunchKernel(function, x, y, z, threads, threads_y, threads_z, shared, stream,
                               parameters, NULL);
}

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute,
                                  hipDeviceptr_t address) {
  REQUIRE(attribute == HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, InvalidValue);
  REQUIRE((size_t)address >= MEMORY_START && (size_t)address < MEMORY_END, InvalidValue);
  *(void **)value = address;
  return hipSuccess;
}

hipError_t hipMalloc(void **memory, size_t size) {
  *memory = malloc(size);
  return hipSuccess;
}

hipError_t hipFree(void *memory) {
  free(memory);
  return hipSuccess;
}

hipError_t hipMallocAsync(void **memory, size_t size, hipStream_t stream) {
  (void)stream;
  return hipMalloc(memory, size);
}

hipError_t hipFreeAsync(void *memory, hipStream_t stream) {
  (void)stream;
  return hipFree(memory);
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
  REQUIRE(kind == hipMemcpyDefault, InvalidValue);
  memcpy(to, from, size);
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  (void)stream;
  return hipSuccess;
}

#endif

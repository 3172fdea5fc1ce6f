// mock_cuda.c: a CUDA driver whose GPUs are the simulator.
//
// It is written against NVIDIA's own header and refuses what the driver's manual says that the
// driver refuses, so that it shares no declaration with Kiln's runtime. A cubin runs from the PTX
// that `ptxas -lineinfo` embeds in it. It serves one thread at a time. Its settings:
//   MOCK_CUDA_GPUS     the compute capabilities, such as "90,80" (default "90")
//   MOCK_CUDA_VERSION  the driver's version (default 13000)
//   MOCK_CUDA_DRY      if set, a launch returns at once
#include <cuda.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mock_cuda.h"
#include "sim/sim.h"

enum { MAX_GPUS = 4, MAX_ALLOCATIONS = 256, MAX_MAPS = 64, MAX_DEPTH = 8 };
static const cuuint64_t FAULTY_BIT = (cuuint64_t)1 << 21;

struct CUctx_st {
  int references;
};

struct CUfunc_st {
  struct CUmod_st *module;
  const SimEntry *entry;
  int dynamic_shared_limit, large_clusters;
};

struct CUmod_st {
  CUcontext context;
  SimModule *code;
  struct CUfunc_st function;
};

MockCuda mock_cuda;
static struct CUctx_st contexts[MAX_GPUS];
static CUcontext stack[MAX_DEPTH];
static int depth, map_count;
static bool started;
static CUresult sticky_error;
static CUstreamCaptureMode capture_mode;
static SimRange allocations[MAX_ALLOCATIONS];
static CUtensorMap maps[MAX_MAPS];

#define REQUIRE(condition, error)                                                                  \
  do {                                                                                             \
    if (!(condition)) return CUDA_ERROR_##error;                                                   \
  } while (0)
#define NEEDS_CONTEXT() REQUIRE(depth &&stack[depth - 1]->references, INVALID_CONTEXT)
#define NOT_WHILE_CAPTURING()                                                                      \
  REQUIRE(!mock_cuda.capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,                  \
          STREAM_CAPTURE_UNSUPPORTED)

// 0 past the last GPU.
static int capability(int ordinal) {
  char *list = getenv("MOCK_CUDA_GPUS") ? getenv("MOCK_CUDA_GPUS") : "90";
  int found = 0;
  for (int i = 0; i <= ordinal; i++, list += *list == ',') found = (int)strtol(list, &list, 10);
  return found;
}

static int driver_version(void) {
  return getenv("MOCK_CUDA_VERSION") ? (int)strtol(getenv("MOCK_CUDA_VERSION"), NULL, 10) : 13000;
}

static int current_device(void) { return (int)(stack[depth - 1] - contexts); }

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(capability(0), NO_DEVICE);
  started = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(started, NOT_INITIALIZED);
  for (*count = 0; *count < MAX_GPUS && capability(*count);) ++*count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(started, NOT_INITIALIZED);
  REQUIRE(ordinal >= 0 && capability(ordinal), INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, (size_t)size, "Mock GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  int version = capability(device);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = version / 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = version % 10; break;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *value = 65536; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 114; break;
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = 1755000; break;
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 1593000; break;
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 5120; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    *value = version == 90 || version == 100 ? 232448 : version == 80 ? 166912 : 101376;
    break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

// Contexts.

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &contexts[device];
  contexts[device].references++;
  mock_cuda.live_objects++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  REQUIRE(contexts[device].references, INVALID_CONTEXT);
  if (--contexts[device].references == 0) sticky_error = CUDA_SUCCESS;
  mock_cuda.live_objects--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = depth ? stack[depth - 1] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  mock_cuda.calls_without_context += !depth;
  NEEDS_CONTEXT();
  *device = current_device();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  REQUIRE(context && depth < MAX_DEPTH, INVALID_VALUE);
  stack[depth++] = context;
  mock_cuda.live_objects++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  REQUIRE(depth, INVALID_CONTEXT);
  *context = stack[--depth];
  mock_cuda.live_objects--;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode previous = capture_mode;
  capture_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  (void)stream;
  NEEDS_CONTEXT();
  REQUIRE(!mock_cuda.capturing, STREAM_CAPTURE_UNSUPPORTED);
  return sticky_error;
}

// Memory.

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  (void)stream;
  NEEDS_CONTEXT();
  REQUIRE(size, INVALID_VALUE);
  SimRange *slot = allocations;
  while (slot < allocations + MAX_ALLOCATIONS && slot->base) slot++;
  REQUIRE(slot < allocations + MAX_ALLOCATIONS && size < (size_t)1 << 32, OUT_OF_MEMORY);
  REQUIRE(posix_memalign(&slot->base, 256, size + 1) == 0, OUT_OF_MEMORY);
  slot->size = size;
  *address = (CUdeviceptr)slot->base;
  mock_cuda.live_objects++;
  return CUDA_SUCCESS;
}

static SimRange *allocation_at(CUdeviceptr address) {
  for (SimRange *slot = allocations; slot < allocations + MAX_ALLOCATIONS; slot++)
    if (address - (CUdeviceptr)slot->base < slot->size) return slot;
  return NULL;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  (void)stream;
  NEEDS_CONTEXT();
  SimRange *slot = allocation_at(address);
  REQUIRE(slot && (CUdeviceptr)slot->base == address, INVALID_VALUE);
  free(slot->base);
  *slot = (SimRange){0};
  mock_cuda.live_objects--;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  NOT_WHILE_CAPTURING();
  return cuMemAllocAsync(address, size, NULL);
}

CUresult cuMemFree(CUdeviceptr address) {
  NOT_WHILE_CAPTURING();
  return cuMemFreeAsync(address, NULL);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  NEEDS_CONTEXT();
  NOT_WHILE_CAPTURING();
  memcpy((void *)to, (const void *)from, size);
  return sticky_error;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  NEEDS_CONTEXT();
  REQUIRE(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && allocation_at(address),
          INVALID_VALUE);
  *(CUdeviceptr *)value = address;
  return CUDA_SUCCESS;
}

// A map is an index into `maps`. Like the real ones, old drivers set a bit that must be cleared.
static CUresult encode_map(CUtensorMap *map, SimTensorMapArguments *a, const cuuint64_t *extents,
                           const cuuint64_t *strides, const cuuint32_t *steps) {
  NEEDS_CONTEXT();
  REQUIRE((uintptr_t)map % 64 == 0, INVALID_VALUE);
  REQUIRE(capability(current_device()) >= 90, NOT_SUPPORTED);
  memcpy(a->extents, extents, a->rank * sizeof *extents);
  memcpy(a->strides, strides, (a->rank - 1) * sizeof *strides);
  memcpy(a->element_strides, steps, a->rank * sizeof *steps);
  int index = map_count++ % MAX_MAPS;
  REQUIRE(!sim_encode_tensor_map(&maps[index], a), INVALID_VALUE);
  const SimRange *tensor = allocation_at((CUdeviceptr)a->address);
  bool faulty = driver_version() <= 13010 && tensor && tensor->size < 128 << 10;
  cuuint64_t words[16] = {(cuuint64_t)index, faulty ? FAULTY_BIT : 0};
  memcpy(map, words, sizeof words);
  return CUDA_SUCCESS;
}

#define MAP_ARGUMENTS                                                                              \
  .data_type = type, .rank = rank, .address = address, .interleave = interleave,                   \
  .swizzle = swizzle, .l2_promotion = promotion, .oob_fill = fill

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  REQUIRE(rank >= 1 && rank <= 5, INVALID_VALUE);
  SimTensorMapArguments a = {MAP_ARGUMENTS};
  memcpy(a.box, box, rank * sizeof *box);
  return encode_map(map, &a, extents, strides, steps);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                 void *address, const cuuint64_t *extents,
                                 const cuuint64_t *strides, const int *lower, const int *upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t *steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  REQUIRE(rank >= 3 && rank <= 5, INVALID_VALUE);
  SimTensorMapArguments a = {MAP_ARGUMENTS, .im2col = true, .channels = channels, .pixels = pixels};
  memcpy(a.lower_corner, lower, (rank - 2) * sizeof *lower);
  memcpy(a.upper_corner, upper, (rank - 2) * sizeof *upper);
  return encode_map(map, &a, extents, strides, steps);
}

// Modules.

// From malloc, or NULL. The section holds the lines with zero bytes between them.
static char *embedded_ptx(const char *image) {
  const Elf64_Ehdr *head = (const Elf64_Ehdr *)image;
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + head->e_shoff);
  const char *names = image + sections[head->e_shstrndx].sh_offset;
  for (const Elf64_Shdr *s = sections; s < sections + head->e_shnum; s++) {
    if (strcmp(names + s->sh_name, ".nv_debug_ptx_txt") != 0) continue;
    char *text = calloc(s->sh_size + 1, 1);
    for (size_t i = 0; i < s->sh_size; i++)
      text[i] = image[s->sh_offset + i] ? image[s->sh_offset + i] : '\n';
    return text;
  }
  return NULL;
}

static bool runs_here(const char *ptx, bool is_cubin) {
  const char *target = strstr(ptx, ".target sm_");
  if (!target) return false;
  char *suffix;
  long wanted = strtol(target + strlen(".target sm_"), &suffix, 10);
  int own = capability(current_device());
  if (*suffix == 'a') return wanted == own;
  return wanted <= own && (!is_cubin || wanted / 10 == own / 10);
}

static void write_log(const char *text, unsigned count, const CUjit_option *options,
                      void **values) {
  char *log = NULL;
  size_t size = 0;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = (size_t)values[i];
  }
  if (log) snprintf(log, size, "%s", text);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  NEEDS_CONTEXT();
  NOT_WHILE_CAPTURING();
  bool is_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
  char *ptx = is_cubin ? embedded_ptx(image) : strdup(image);
  REQUIRE(ptx, INVALID_IMAGE);
  SimFault fault;
  bool fits = runs_here(ptx, is_cubin);
  SimModule *code = fits ? sim_load(ptx, strlen(ptx), &fault) : NULL;
  free(ptx);
  REQUIRE(fits, NO_BINARY_FOR_GPU);
  if (!code) write_log(fault.message, count, options, values);
  REQUIRE(code, INVALID_PTX);
  *module = calloc(1, sizeof **module);
  **module = (struct CUmod_st){.context = stack[depth - 1], .code = code};
  mock_cuda.loaded_cubin = is_cubin;
  mock_cuda.live_objects++;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(CUmodule module) {
  NEEDS_CONTEXT();
  NOT_WHILE_CAPTURING();
  sim_unload(module->code);
  free(module);
  mock_cuda.live_objects--;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  const SimEntry *entry = sim_entry(module->code, name);
  REQUIRE(entry, NOT_FOUND);
  module->function = (struct CUfunc_st){module, entry, .dynamic_shared_limit = 48 << 10};
  *function = &module->function;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  (void)function;
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 768; break;
  case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 80; break;
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = 16; break;
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = 0; break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  int limit;
  cuDeviceGetAttribute(&limit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                       (int)(function->module->context - contexts));
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= limit)
    function->dynamic_shared_limit = value;
  else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    function->large_clusters = value;
  else return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}

// Launches.

static CUresult read_attributes(const CUlaunchConfig *config, SimLaunch *launch) {
  mock_cuda.cooperative = mock_cuda.dependent = false;
  for (const CUlaunchAttribute *a = config->attrs; a && a < config->attrs + config->numAttrs; a++) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) mock_cuda.cooperative = a->value.cooperative;
    else if (a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      mock_cuda.dependent = a->value.programmaticStreamSerializationAllowed;
    else if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      memcpy(launch->cluster, &a->value.clusterDim, sizeof launch->cluster);
    else return CUDA_ERROR_INVALID_VALUE;
  }
  mock_cuda.stream = config->hStream;
  mock_cuda.cluster_blocks = launch->cluster[0];
  return CUDA_SUCCESS;
}

static void gather_parameters(const SimEntry *entry, void **parameters, char *values) {
  for (int i = 0; i < entry->parameter_count; i++) {
    const void *value = parameters[i];
    if (entry->parameters[i].size == sizeof(CUtensorMap)) {
      const cuuint64_t *words = value;
      if (words[1] & FAULTY_BIT) sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
      value = &maps[words[0]];
    }
    memcpy(values + entry->parameters[i].offset, value, entry->parameters[i].size);
  }
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
  NEEDS_CONTEXT();
  REQUIRE(function->module->context == stack[depth - 1], INVALID_HANDLE);
  REQUIRE(!extra && config->gridDimX && config->gridDimY && config->gridDimZ, INVALID_VALUE);
  REQUIRE(config->sharedMemBytes <= (unsigned)function->dynamic_shared_limit, INVALID_VALUE);
  _Alignas(128) char values[1 << 15];
  SimLaunch launch = {.entry = function->entry,
                      .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                      .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                      .shared_bytes = config->sharedMemBytes,
                      .parameters = values,
                      .parameter_bytes = function->entry->parameter_bytes,
                      .ranges = allocations,
                      .range_count = MAX_ALLOCATIONS};
  REQUIRE(read_attributes(config, &launch) == CUDA_SUCCESS, INVALID_VALUE);
  REQUIRE(launch.cluster[0] <= 8 || function->large_clusters, INVALID_CLUSTER_SIZE);
  gather_parameters(function->entry, parameters, values);
  SimFault fault;
  if (getenv("MOCK_CUDA_DRY") || sim_launch(function->module->code, &launch, &fault))
    return CUDA_SUCCESS;
  sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS; // a fault shows at the next wait
  return CUDA_SUCCESS;
}

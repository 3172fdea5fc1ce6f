#include "runtime/device.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/kernel.h"

static const uint32_t max_blocks[3] = {INT32_MAX, 65535, 65535};

static Device *inner(const KilnDevice *device) { return (Device *)device; }

void kiln_device_close(const KilnDevice *device) {
  if (device) inner(device)->operations->close(inner(device));
}

KilnError *kiln_allocate(const KilnDevice *device, size_t size, void **memory) {
  *memory = NULL;
  return inner(device)->operations->allocate(inner(device), size, memory);
}

void kiln_release(const KilnDevice *device, void *memory) {
  if (memory) inner(device)->operations->release(inner(device), memory);
}

KilnError *kiln_copy(const KilnDevice *device, void *to, const void *from, size_t size) {
  return size ? inner(device)->operations->copy(inner(device), to, from, size) : NULL;
}

KilnError *kiln_synchronize(const KilnDevice *device, void *stream) {
  return inner(device)->operations->synchronize(inner(device), stream);
}

void *kiln_device_pointer(const KilnDevice *device, const void *pointer) {
  return inner(device)->operations->reach(inner(device), pointer);
}

KilnError *kiln_encode_tensor_map(const KilnDevice *device, KilnScalar element,
                                  const KilnMapForm *form, const KilnDescriptor *descriptor,
                                  void *map) {
  alignas(TENSOR_MAP_ALIGNMENT) char aligned[KILN_TENSOR_MAP_BYTES];
  if (!kiln_scalar_name(element))
    return new_error(KILN_ERROR_USAGE, "%d is not a KilnScalar", (int)element);
  TRY(encode_descriptor(inner(device), "descriptor", element, form, descriptor, aligned));
  memcpy(map, aligned, sizeof aligned);
  return NULL;
}

static KilnError *place_parameters(const KilnKernel *kernel, Function *function) {
  if (kernel->parameter_count > MAX_PARAMETERS)
    return resource_error("parameters", kernel->parameter_count, MAX_PARAMETERS);
  size_t end = 0;
  for (int i = 0; i < kernel->parameter_count; i++) {
    size_t size = parameter_size(&kernel->parameters[i]);
    size_t alignment = size < TENSOR_MAP_ALIGNMENT ? size : TENSOR_MAP_ALIGNMENT;
    size_t offset = (end + alignment - 1) / alignment * alignment;
    function->offsets[i] = (uint16_t)offset;
    end = offset + size;
  }
  function->parameter_bytes = end;
  if (end <= MAX_PARAMETER_BYTES) return NULL;
  return resource_error("bytes of parameters", (int64_t)end, MAX_PARAMETER_BYTES);
}

static KilnError *copy_toolchain(const KilnToolchain *from, KilnToolchain *to) {
  *to = *from;
  const char **strings[] = {&to->assembler, &to->search_path, &to->cache_dir, &to->options};
  bool copied = true;
  for (int i = 0; i < COUNT_OF(strings); i++) {
    if (!*strings[i]) continue;
    *strings[i] = strdup(*strings[i]);
    if (!*strings[i]) copied = false;
  }
  return copied ? NULL : memory_error();
}

static void free_toolchain(const KilnToolchain *toolchain) {
  const char *strings[] = {toolchain->assembler, toolchain->search_path, toolchain->cache_dir,
                           toolchain->options};
  for (int i = 0; i < COUNT_OF(strings); i++) free((void *)strings[i]);
}

KilnError *kiln_load(const KilnDevice *device, const KilnKernel *kernel,
                     const KilnToolchain *toolchain, const KilnFunction **function) {
  *function = NULL;
  Function *loaded = calloc(1, sizeof *loaded + kernel->parameter_count * sizeof *loaded->offsets);
  if (!loaded) return memory_error();
  loaded->public.device = device;
  loaded->public.kernel = retain_kernel(kernel);
  atomic_init(&loaded->fallback, NULL);
  atomic_init(&loaded->fallback_launches, 0);
  KilnError *error = place_parameters(kernel, loaded);
  if (!error && kernel->fallback && toolchain)
    error = copy_toolchain(toolchain, &loaded->toolchain);
  if (!error) error = inner(device)->operations->load(inner(device), toolchain, loaded);
  if (error) kiln_function_free(&loaded->public);
  else *function = &loaded->public;
  return error;
}

void kiln_function_free(const KilnFunction *function) {
  if (!function) return;
  Function *loaded = (Function *)function;
  Device *device = inner(function->device);
  if (loaded->module) device->operations->unload(device, loaded->module);
  kiln_binary_free(loaded->binary);
  kiln_function_free(atomic_load(&loaded->fallback));
  free_toolchain(&loaded->toolchain);
  kiln_kernel_free(function->kernel);
  free(loaded);
}

static void keep_resident(const KilnFunction *function, unsigned blocks[3]) {
  const KilnKernel *kernel = function->kernel;
  uint64_t wanted = (uint64_t)blocks[0] * blocks[1] * blocks[2];
  uint64_t room = (uint64_t)kernel->resident_blocks * function->device->target.multiprocessors;
  uint64_t clusters = (wanted < room ? wanted : room) / kernel->cluster_blocks;
  blocks[0] = (unsigned)((clusters ? clusters : 1) * kernel->cluster_blocks);
  blocks[1] = blocks[2] = 1;
}

static KilnError *measure_grid(const KilnFunction *function, Dispatch *dispatch) {
  const KilnKernel *kernel = function->kernel;
  for (int axis = 0; axis < 3; axis++) {
    uint64_t blocks = (uint64_t)dispatch->request->grid[axis] * (axis ? 1 : kernel->cluster_blocks);
    if (blocks > max_blocks[axis])
      return new_error(KILN_ERROR_USAGE,
                       "the grid of `%s` has %" PRIu64
                       " blocks along %c, and the limit is %" PRIu32,
                       kernel->name, blocks, "xyz"[axis], max_blocks[axis]);
    dispatch->blocks[axis] = (unsigned)blocks;
  }
  if (kernel->resident_blocks) keep_resident(function, dispatch->blocks);
  uint64_t blocks = (uint64_t)dispatch->blocks[0] * dispatch->blocks[1] * dispatch->blocks[2];
  bool overflows = __builtin_mul_overflow(blocks, kernel->scratch_bytes, &dispatch->scratch_bytes);
  return overflows ? memory_error() : NULL;
}

// Threads that first need the fallback at the same time each load it, and one copy is kept.
static KilnError *launch_fallback(Function *function, KilnLaunch launch,
                                  const KilnArgument *arguments) {
  const KilnKernel *kernel = function->public.kernel;
  const KilnFunction *fallback = atomic_load(&function->fallback), *loaded;
  if (!fallback) {
    TRY(kiln_load(function->public.device, kernel->fallback, &function->toolchain, &loaded));
    if (atomic_compare_exchange_strong(&function->fallback, &fallback, loaded)) fallback = loaded;
    else kiln_function_free(loaded);
  }
  atomic_fetch_add(&function->fallback_launches, 1);
  if (kernel->fallback->scratch_bytes > kernel->scratch_bytes) launch.scratch = NULL;
  return kiln_launch(fallback, &launch, arguments, kernel->argument_count);
}

KilnError *kiln_launch(const KilnFunction *function, const KilnLaunch *launch,
                       const KilnArgument *arguments, int argument_count) {
  const KilnKernel *kernel = function->kernel;
  if (argument_count != kernel->argument_count)
    return new_error(KILN_ERROR_USAGE, "`%s` takes %d arguments at run time, not %d", kernel->name,
                     kernel->argument_count, argument_count);
  if (!launch->grid[0] || !launch->grid[1] || !launch->grid[2]) return NULL;
  if (kernel->scratch_alignment && (uintptr_t)launch->scratch % kernel->scratch_alignment)
    return new_error(KILN_ERROR_USAGE, "the scratch memory of `%s` must be aligned to %d bytes",
                     kernel->name, kernel->scratch_alignment);
  Dispatch dispatch; // too large to clear at every launch
  dispatch.request = launch;
  dispatch.arguments = arguments;
  TRY(measure_grid(function, &dispatch));
  if (kernel->fallback && !meet_premises(function, &dispatch))
    return launch_fallback((Function *)function, *launch, arguments);
  Device *device = inner(function->device);
  return device->operations->launch(device, (const Function *)function, &dispatch);
}

uint64_t kiln_fallback_launches(const KilnFunction *function) {
  return atomic_load(&((Function *)function)->fallback_launches);
}

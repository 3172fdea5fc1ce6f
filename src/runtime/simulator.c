// simulator.c: the simulator as a device. Its memory is the host's, and its launches are
// synchronous.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/files.h"

enum { MEMORY_ALIGNMENT = 256 }; // as on a GPU

typedef struct Allocation {
  struct Allocation *next;
  void *memory;
  size_t size;
} Allocation;

typedef struct {
  Device device;
  pthread_mutex_t lock; // guards the allocations
  Allocation *allocations;
} Simulator;

static KilnError *fault_error(const SimFault *fault) {
  if (fault->kind == SIM_NO_MEMORY) return memory_error();
  KilnError draft = {.kind =
                         fault->kind == SIM_INTERRUPTED ? KILN_ERROR_INTERRUPTED : KILN_ERROR_FAULT,
                     .message = fault->message,
                     .cause = fault->message,
                     .fault = sim_fault_name(fault->kind)};
  if (fault->place_count && fault->places[0].path[0]) {
    draft.path = fault->places[0].path;
    draft.line = fault->places[0].line;
    draft.column = fault->places[0].column;
  }
  return copy_error(&draft);
}

static void close_simulator(Device *device) {
  pthread_mutex_destroy(&((Simulator *)device)->lock);
  free(device);
}

// A spare byte keeps neighbours apart, so that an overrun never lands in another buffer.
static void *aligned_memory(size_t size) {
  void *memory;
  return size < SIZE_MAX && posix_memalign(&memory, MEMORY_ALIGNMENT, size + 1) == 0 ? memory
                                                                                     : NULL;
}

static KilnError *allocate_known(Device *device, size_t size, void **memory) {
  Simulator *simulator = (Simulator *)device;
  Allocation *allocation = malloc(sizeof *allocation);
  *memory = allocation ? aligned_memory(size) : NULL;
  if (!*memory) {
    free(allocation);
    return memory_error();
  }
  pthread_mutex_lock(&simulator->lock);
  *allocation = (Allocation){simulator->allocations, *memory, size};
  simulator->allocations = allocation;
  pthread_mutex_unlock(&simulator->lock);
  return NULL;
}

static void release_known(Device *device, void *memory) {
  Simulator *simulator = (Simulator *)device;
  pthread_mutex_lock(&simulator->lock);
  Allocation **link = &simulator->allocations;
  while (*link && (*link)->memory != memory) link = &(*link)->next;
  Allocation *found = *link;
  if (found) *link = found->next;
  pthread_mutex_unlock(&simulator->lock);
  if (found) free(memory);
  free(found);
}

static KilnError *copy_memory(Device *device, void *to, const void *from, size_t size) {
  (void)device;
  memmove(to, from, size);
  return NULL;
}

static KilnError *nothing_pending(Device *device, void *stream) {
  (void)device, (void)stream;
  return NULL;
}

static void *same_address(Device *device, const void *pointer) {
  (void)device;
  return (void *)pointer;
}

static KilnError *encode_map(Device *device, const SimTensorMapArguments *arguments, void *map) {
  (void)device;
  const char *broken_rule = sim_encode_tensor_map(map, arguments);
  return broken_rule ? new_error(KILN_ERROR_USAGE, "cannot encode a tensor map: %s", broken_rule)
                     : NULL;
}

static KilnError *match_parameters(const SimEntry *entry, Function *function) {
  const KilnKernel *kernel = function->public.kernel;
  if (entry->parameter_count != kernel->parameter_count)
    return new_error(KILN_ERROR_USAGE, "the code of `%s` has %d parameters, its description %d",
                     kernel->name, entry->parameter_count, kernel->parameter_count);
  if (entry->parameter_bytes > MAX_PARAMETER_BYTES)
    return resource_error("bytes of parameters", (int64_t)entry->parameter_bytes,
                          MAX_PARAMETER_BYTES);
  for (int i = 0; i < kernel->parameter_count; i++) {
    size_t size = parameter_size(&kernel->parameters[i]);
    if (entry->parameters[i].size != size)
      return new_error(KILN_ERROR_USAGE,
                       "parameter %d of `%s` has %zu bytes in the code, %zu in its description", i,
                       kernel->name, entry->parameters[i].size, size);
    function->offsets[i] = (uint16_t)entry->parameters[i].offset;
  }
  function->parameter_bytes = entry->parameter_bytes;
  return NULL;
}

static KilnError *load_text(Device *device, const KilnToolchain *toolchain, Function *function) {
  (void)toolchain;
  const KilnKernel *kernel = function->public.kernel;
  SimFault fault;
  function->module = sim_load(kernel->code, strlen(kernel->code), &fault);
  if (!function->module) return fault_error(&fault);
  function->public.max_threads = device->public.target.max_threads;
  const SimEntry *entry = sim_entry(function->module, kernel->name);
  if (!entry) return new_error(KILN_ERROR_USAGE, "the code has no entry `%s`", kernel->name);
  return match_parameters(entry, function);
}

static void unload_text(Device *device, void *module) {
  (void)device;
  sim_unload(module);
}

// All that the kernel may touch, from malloc: the caller's buffers, the device's, and the scratch.
static SimRange *gather_ranges(Simulator *simulator, const KilnSimulation *simulation,
                               SimRange scratch, int *count) {
  pthread_mutex_lock(&simulator->lock);
  size_t capacity = (size_t)simulation->buffer_count + 1;
  for (const Allocation *a = simulator->allocations; a; a = a->next) capacity++;
  SimRange *ranges = calloc(capacity, sizeof *ranges);
  *count = 0;
  if (ranges) {
    for (int i = 0; i < simulation->buffer_count; i++) {
      const KilnBuffer *b = &simulation->buffers[i];
      ranges[(*count)++] = (SimRange){b->start, b->size, b->name, b->read_only};
    }
    for (const Allocation *a = simulator->allocations; a; a = a->next)
      ranges[(*count)++] = (SimRange){.base = a->memory, .size = a->size};
    if (scratch.size) ranges[(*count)++] = scratch;
  }
  pthread_mutex_unlock(&simulator->lock);
  return ranges;
}

static KilnError *choose_check(const KilnSimulation *simulation, SimCheck *check) {
  const char *asked = simulation->strict ? "strict" : setting("KILN_CHECK");
  if (!asked || strcmp(asked, "default") == 0) *check = SIM_CHECK_DEFAULT;
  else if (strcmp(asked, "strict") == 0) *check = SIM_CHECK_STRICT;
  else if (strcmp(asked, "off") == 0) *check = SIM_CHECK_OFF;
  else
    return new_error(KILN_ERROR_USAGE, "KILN_CHECK must be default, strict or off, not \"%s\"",
                     asked);
  return NULL;
}

static KilnError *simulate(Simulator *simulator, const Function *function, const Dispatch *dispatch,
                           void *scratch) {
  static const KilnSimulation defaults = {0};
  const KilnSimulation *simulation =
      dispatch->request->simulation ? dispatch->request->simulation : &defaults;
  const KilnKernel *kernel = function->public.kernel;
  PackedParameters packed;
  memset(packed.values, 0, function->parameter_bytes);
  TRY(pack_parameters(function, dispatch, scratch, &packed));
  SimLaunch launch = {
      .entry = sim_entry(function->module, kernel->name),
      .grid = {dispatch->blocks[0], dispatch->blocks[1], dispatch->blocks[2]},
      .block = {(unsigned)kernel->threads},
      .shared_bytes = (size_t)kernel->shared_bytes,
      .parameters = packed.values,
      .parameter_bytes = function->parameter_bytes,
      .multiprocessors = simulator->device.public.target.multiprocessors,
      .host_threads = simulation->threads,
      .user = simulation->user,
      .interrupted = simulation->interrupted,
      .print = simulation->print,
  };
  if (kernel->cluster_blocks > 1) {
    launch.cluster[0] = (unsigned)kernel->cluster_blocks;
    launch.cluster[1] = launch.cluster[2] = 1;
  }
  TRY(choose_check(simulation, &launch.check));
  SimRange scratch_range = {.base = scratch, .size = dispatch->scratch_bytes, .name = "scratch"};
  SimRange *ranges = gather_ranges(simulator, simulation, scratch_range, &launch.range_count);
  if (!ranges) return memory_error();
  launch.ranges = ranges;
  SimFault fault;
  bool finished = sim_launch(function->module, &launch, &fault);
  free(ranges);
  return finished ? NULL : fault_error(&fault);
}

static KilnError *launch_text(Device *device, const Function *function, const Dispatch *dispatch) {
  void *given = dispatch->request->scratch, *own = NULL;
  if (dispatch->scratch_bytes && !given) {
    own = aligned_memory(dispatch->scratch_bytes);
    if (!own) return memory_error();
  }
  KilnError *error = simulate((Simulator *)device, function, dispatch, given ? given : own);
  free(own);
  return error;
}

KilnError *open_simulator(const KilnTarget *target, Device **device) {
  static const DeviceOperations operations = {
      .close = close_simulator,
      .allocate = allocate_known,
      .release = release_known,
      .copy = copy_memory,
      .synchronize = nothing_pending,
      .reach = same_address,
      .encode = encode_map,
      .load = load_text,
      .unload = unload_text,
      .launch = launch_text,
  };
  Simulator *simulator = calloc(1, sizeof *simulator);
  if (!simulator) return memory_error();
  pthread_mutex_init(&simulator->lock, NULL);
  simulator->device.operations = &operations;
  simulator->device.public =
      (KilnDevice){.ordinal = KILN_SIMULATOR, .name = "Kiln simulator", .target = *target};
  *device = &simulator->device;
  return NULL;
}

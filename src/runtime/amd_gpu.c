// amd_gpu.c: an AMD GPU as a device.
//
// Every operation leaves the calling thread's current device as it found it.
#include <stdlib.h>
#include <string.h>

#include "runtime/assembler.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hip.h"

typedef struct {
  Device device;
  Hip hip;
  HipProperties properties;
} Gpu;

// A stay on the GPU. The calls inside are made only while `status` is success.
typedef struct {
  const Hip *hip;
  HipStatus status;
  int origin; // the device to go back to, or -1
} Visit;

static Visit enter(Device *device) {
  Visit visit = {.hip = &((Gpu *)device)->hip, .origin = -1};
  int current;
  visit.status = visit.hip->current_device(&current);
  if (visit.status || current == device->public.ordinal) return visit;
  visit.status = visit.hip->set_device(device->public.ordinal);
  visit.origin = current;
  return visit;
}

static KilnError *leave(Visit visit, const char *action) {
  if (visit.origin >= 0) visit.hip->set_device(visit.origin);
  return hip_error(visit.hip, visit.status, action);
}

static void close_gpu(Device *device) { free(device); }

static KilnError *allocate_on_gpu(Device *device, size_t size, void **memory) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.hip->allocate(memory, size ? size : 1);
  return leave(visit, "allocate GPU memory");
}

static void release_on_gpu(Device *device, void *memory) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.hip->release(memory);
  kiln_error_free(leave(visit, "free GPU memory"));
}

static KilnError *copy_on_gpu(Device *device, void *to, const void *from, size_t size) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.hip->copy(to, from, size, HIP_COPY_BY_ADDRESS);
  if (!visit.status) visit.status = visit.hip->synchronize(NULL); // the copy may return early
  return leave(visit, "copy memory");
}

static KilnError *wait_for_stream(Device *device, void *stream) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.hip->synchronize(stream);
  return leave(visit, "finish the stream's work");
}

static void *address_on_gpu(Device *device, const void *pointer) {
  void *address = NULL;
  Visit visit = enter(device);
  if (!visit.status)
    visit.status = visit.hip->pointer_attribute(&address, HIP_POINTER_ON_DEVICE, pointer);
  kiln_error_free(leave(visit, "reach memory"));
  return visit.status ? NULL : address;
}

static KilnError *refuse_map(Device *device, const SimTensorMapArguments *arguments, void *map) {
  (void)arguments, (void)map;
  return new_error(KILN_ERROR_USAGE, "%s has no tensor maps", device->public.name);
}

static HipStatus load_binary(const Hip *hip, Function *function) {
  KilnFunction *f = &function->public;
  void *module = NULL;
  HipStatus status = hip->load_module(&module, function->binary->bytes);
  if (status) return status;
  function->module = module;
  status = hip->module_function(&f->handle, module, f->kernel->name);
  const AttributeQuery queries[] = {{HIP_FUNCTION_MAX_THREADS, &f->max_threads},
                                    {HIP_FUNCTION_REGISTERS, &f->registers},
                                    {HIP_FUNCTION_LOCAL_BYTES, &f->local_bytes}};
  for (int i = 0; !status && i < COUNT_OF(queries); i++)
    status = hip->function_attribute(queries[i].value, queries[i].attribute, f->handle);
  return status;
}

static KilnError *load_on_gpu(Device *device, const KilnToolchain *toolchain, Function *function) {
  const KilnKernel *kernel = function->public.kernel;
  const KilnTarget *target = &device->public.target;
  if (strcmp(kernel->target, target->name) != 0)
    return new_error(KILN_ERROR_USAGE, "`%s` was compiled for %s, which %s (%s) cannot run",
                     kernel->name, kernel->target, device->public.name, target->name);
  if (kernel->shared_bytes > target->shared_bytes)
    return resource_error("shared memory", kernel->shared_bytes, target->shared_bytes);
  TRY(kiln_assemble(kernel, toolchain, &function->binary));
  int mode = HIP_CAPTURE_RELAXED;
  Visit visit = enter(device);
  visit.hip->exchange_capture_mode(&mode);
  if (!visit.status) visit.status = load_binary(visit.hip, function);
  visit.hip->exchange_capture_mode(&mode);
  return leave(visit, "load a kernel");
}

static void unload_from_gpu(Device *device, void *module) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.hip->unload_module(module);
  kiln_error_free(leave(visit, "unload a kernel"));
}

static HipStatus queue_kernel(const Hip *hip, const Function *function, const Dispatch *dispatch,
                              void **parameters) {
  const KilnFunction *f = &function->public;
  const unsigned *blocks = dispatch->blocks;
  unsigned threads = (unsigned)f->kernel->threads, shared = (unsigned)f->kernel->shared_bytes;
  void *stream = dispatch->request->stream;
  // A dependent launch only permits an early start, so an ordinary one serves.
  if (dispatch->request->flags & KILN_LAUNCH_COOPERATIVE)
    return hip->launch_together(f->handle, blocks[0], blocks[1], blocks[2], threads, 1, 1, shared,
                                stream, parameters);
  return hip->launch(f->handle, blocks[0], blocks[1], blocks[2], threads, 1, 1, shared, stream,
                     parameters, NULL);
}

static KilnError *launch_on_gpu(Device *device, const Function *function,
                                const Dispatch *dispatch) {
  void *scratch = dispatch->request->scratch, *stream = dispatch->request->stream, *own = NULL;
  Visit visit = enter(device);
  if (!visit.status && dispatch->scratch_bytes && !scratch)
    visit.status = visit.hip->allocate_in_stream(&own, dispatch->scratch_bytes, stream);
  if (visit.status) return leave(visit, "prepare a launch");
  PackedParameters packed;
  KilnError *error = pack_parameters(function, dispatch, own ? own : scratch, &packed);
  if (!error) visit.status = queue_kernel(visit.hip, function, dispatch, packed.addresses);
  if (own) visit.hip->release_in_stream(own, stream);
  KilnError *refusal = leave(visit, "launch a kernel");
  return error ? error : refusal;
}

static KilnError *describe_gpu(Gpu *gpu) {
  TRY(open_hip(&gpu->hip));
  const Hip *hip = &gpu->hip;
  KilnDevice *d = &gpu->device.public;
  const AttributeQuery queries[] = {{HIP_DEVICE_WARP_SIZE, &d->target.warp_size},
                                    {HIP_DEVICE_MAX_THREADS, &d->target.max_threads},
                                    {HIP_DEVICE_SHARED_BYTES, &d->target.shared_bytes},
                                    {HIP_DEVICE_REGISTERS, &d->target.registers},
                                    {HIP_DEVICE_MULTIPROCESSORS, &d->target.multiprocessors},
                                    {HIP_DEVICE_CLOCK, &d->clock_khz},
                                    {HIP_DEVICE_MEMORY_CLOCK, &d->memory_clock_khz},
                                    {HIP_DEVICE_MEMORY_BUS, &d->memory_bus_bits}};
  HipStatus status = hip->version(&d->driver_version);
  if (!status) status = hip->properties(&gpu->properties, d->ordinal);
  for (int i = 0; !status && i < COUNT_OF(queries); i++)
    status = hip->device_attribute(queries[i].value, queries[i].attribute, d->ordinal);
  char *architecture = gpu->properties.architecture;
  architecture[strcspn(architecture, ":")] = '\0';
  d->name = gpu->properties.name;
  d->target.name = architecture;
  d->target.vendor = "amd";
  return hip_error(hip, status, "query a GPU");
}

KilnError *open_amd_gpu(int ordinal, Device **device) {
  static const DeviceOperations operations = {
      .close = close_gpu,
      .allocate = allocate_on_gpu,
      .release = release_on_gpu,
      .copy = copy_on_gpu,
      .synchronize = wait_for_stream,
      .reach = address_on_gpu,
      .encode = refuse_map,
      .load = load_on_gpu,
      .unload = unload_from_gpu,
      .launch = launch_on_gpu,
  };
  Gpu *gpu = calloc(1, sizeof *gpu);
  if (!gpu) return memory_error();
  gpu->device.operations = &operations;
  gpu->device.public.ordinal = ordinal;
  KilnError *error = describe_gpu(gpu);
  if (error) free(gpu);
  else *device = &gpu->device;
  return error;
}

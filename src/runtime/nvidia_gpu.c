// nvidia_gpu.c: an NVIDIA GPU as a device.
//
// Every operation leaves the calling thread's context as it found it. None that a framework may
// reach while it captures a graph (load, unload, launch) breaks the capture.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/assembler.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"

enum { SHARED_BYTES_UNASKED = 48 << 10, PORTABLE_CLUSTER = 8 };

typedef struct {
  Device device;
  Cuda cuda;
  int handle;
  // Retained on first use: a context takes hundreds of megabytes of the GPU's memory, and programs
  // ask what GPU 0 is before they choose their own.
  _Atomic(void *) context;
  char name[256], target_name[16];
} Gpu;

// A stay in the GPU's context. The calls inside are made only while `status` is success.
typedef struct {
  const Cuda *cuda;
  CudaStatus status;
  bool pushed;
} Visit;

static CudaStatus retain_context(Gpu *gpu, void **context) {
  void *none = NULL;
  CudaStatus status = gpu->cuda.retain_context(context, gpu->handle);
  if (!status && !atomic_compare_exchange_strong(&gpu->context, &none, *context))
    gpu->cuda.release_context(gpu->handle); // another thread was first, with the same context
  return status;
}

static Visit enter(Device *device) {
  Gpu *gpu = (Gpu *)device;
  Visit visit = {.cuda = &gpu->cuda};
  void *context = atomic_load(&gpu->context), *current = NULL;
  if (!context) visit.status = retain_context(gpu, &context);
  if (!visit.status) visit.status = gpu->cuda.current_context(&current);
  if (visit.status || current == context) return visit;
  visit.status = gpu->cuda.push_context(context);
  visit.pushed = !visit.status;
  return visit;
}

static void leave(Visit visit) {
  void *popped;
  if (visit.pushed) visit.cuda->pop_context(&popped);
}

static KilnError *leave_with_outcome(Visit visit, const char *action) {
  leave(visit);
  return cuda_error(visit.cuda, visit.status, action);
}

static void close_gpu(Device *device) {
  Gpu *gpu = (Gpu *)device;
  if (atomic_load(&gpu->context)) gpu->cuda.release_context(gpu->handle);
  free(gpu);
}

static KilnError *allocate_on_gpu(Device *device, size_t size, void **memory) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.cuda->allocate(memory, size ? size : 1);
  return leave_with_outcome(visit, "allocate GPU memory");
}

static void release_on_gpu(Device *device, void *memory) {
  Visit visit = enter(device);
  if (!visit.status) visit.cuda->release(memory);
  leave(visit);
}

static KilnError *copy_on_gpu(Device *device, void *to, const void *from, size_t size) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.cuda->copy(to, from, size);
  if (!visit.status) visit.status = visit.cuda->synchronize(NULL); // the copy may return early
  return leave_with_outcome(visit, "copy memory");
}

static KilnError *wait_for_stream(Device *device, void *stream) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = visit.cuda->synchronize(stream);
  return leave_with_outcome(visit, "finish the stream's work");
}

static void *address_on_gpu(Device *device, const void *pointer) {
  void *address = NULL;
  Visit visit = enter(device);
  if (!visit.status)
    visit.status = visit.cuda->pointer_attribute(&address, CUDA_POINTER_ON_DEVICE, pointer);
  leave(visit);
  return visit.status ? NULL : address;
}

// Drivers up to CUDA 13.1 may set a bit that makes copies from a tensor under 128 KiB fault.
// NVIDIA's own libraries clear it.
static void mend_small_map(const Gpu *gpu, const SimTensorMapArguments *a, uint64_t *map) {
  static const int element_bits[] = {
      [CUDA_MAP_U8] = 8,   [CUDA_MAP_U16] = 16,  [CUDA_MAP_U32] = 32,  [CUDA_MAP_I32] = 32,
      [CUDA_MAP_U64] = 64, [CUDA_MAP_I64] = 64,  [CUDA_MAP_F16] = 16,  [CUDA_MAP_F32] = 32,
      [CUDA_MAP_F64] = 64, [CUDA_MAP_BF16] = 16, [CUDA_MAP_TF32] = 32, [CUDA_MAP_GAPPED_U4] = 4};
  if (gpu->device.public.driver_version > 13010) return;
  double span = (double)a->extents[0] * element_bits[a->data_type] / 8;
  for (unsigned i = 1; i < a->rank; i++) span += (double)(a->extents[i] - 1) * a->strides[i - 1];
  if (span < 128 * 1024) map[1] &= ~((uint64_t)1 << 21);
}

static CudaStatus encode_map(const Cuda *cuda, const SimTensorMapArguments *a, void *map) {
  if (a->im2col)
    return cuda->encode_im2col(map, a->data_type, a->rank, a->address, a->extents, a->strides,
                               a->lower_corner, a->upper_corner, a->channels, a->pixels,
                               a->element_strides, a->interleave, a->swizzle, a->l2_promotion,
                               a->oob_fill);
  return cuda->encode_tiled(map, a->data_type, a->rank, a->address, a->extents, a->strides, a->box,
                            a->element_strides, a->interleave, a->swizzle, a->l2_promotion,
                            a->oob_fill);
}

static KilnError *encode_on_gpu(Device *device, const SimTensorMapArguments *a, void *map) {
  Visit visit = enter(device);
  if (!visit.status) visit.status = encode_map(visit.cuda, a, map);
  if (!visit.status) mend_small_map((Gpu *)device, a, map);
  return leave_with_outcome(visit, "encode a tensor map");
}

// Loading.

// `*binary` stays NULL where the driver is to compile the PTX: without a fitting ptxas, or for a
// newer card than the code names. A ptxas that the user named is never passed over.
static KilnError *assemble_for(const Gpu *gpu, const KilnKernel *kernel,
                               const KilnToolchain *toolchain, const KilnBinary **binary) {
  CodeHead head;
  TRY(read_code_head(kernel, &head));
  char *suffix;
  long version = strtol(head.target + strlen("sm_"), &suffix, 10);
  int own = gpu->device.public.target.version;
  if (!head.is_ptx || version > own || (version < own && *suffix == 'a'))
    return new_error(KILN_ERROR_USAGE, "`%s` was compiled for %s, which %s (sm_%d) cannot run",
                     kernel->name, kernel->target, gpu->name, own);
  if (version < own) return NULL;
  Assembler ptxas;
  KilnError *error = find_assembler(toolchain, &head, gpu->device.public.driver_version, &ptxas);
  if (!error) return run_assembler(&ptxas, kernel, binary);
  if (ptxas.named || error->kind != KILN_ERROR_ASSEMBLER) return error;
  kiln_error_free(error);
  return NULL;
}

static KilnError *load_module(const Gpu *gpu, const KilnBinary *binary, Function *function) {
  const KilnKernel *kernel = function->public.kernel;
  char log[4096] = "";
  int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_SIZE, CUDA_JIT_LINE_INFO};
  void *values[] = {log, (void *)(sizeof log - 1), (void *)1};
  void *module = NULL;
  CudaStatus status = gpu->cuda.load_module(&module, binary ? binary->bytes : kernel->code,
                                            binary ? 0 : COUNT_OF(options), options, values);
  if (!status) function->module = module;
  KilnError *error = cuda_error(&gpu->cuda, status, "load a kernel");
  if (!error || binary) return error;
  KilnError *explained =
      new_error(KILN_ERROR_ASSEMBLER,
                "%s\n%s\nhint: the driver was compiling the PTX itself, for want "
                "of a ptxas that fits it; KILN_PTXAS names one",
                error->cause, log);
  kiln_error_free(error);
  return explained;
}

static KilnError *prepare_function(const Gpu *gpu, Function *function) {
  const Cuda *cuda = &gpu->cuda;
  KilnFunction *f = &function->public;
  const KilnKernel *kernel = f->kernel;
  TRY(cuda_error(cuda, cuda->module_function(&f->handle, function->module, kernel->name),
                 "find the kernel's entry"));
  int static_bytes;
  const AttributeQuery queries[] = {{CUDA_FUNCTION_MAX_THREADS, &f->max_threads},
                                    {CUDA_FUNCTION_REGISTERS, &f->registers},
                                    {CUDA_FUNCTION_LOCAL_BYTES, &f->local_bytes},
                                    {CUDA_FUNCTION_STATIC_SHARED, &static_bytes}};
  for (int i = 0; i < COUNT_OF(queries); i++)
    TRY(cuda_error(cuda,
                   cuda->function_attribute(queries[i].value, queries[i].attribute, f->handle),
                   "query a kernel"));

  int64_t shared_bytes = (int64_t)kernel->shared_bytes + static_bytes;
  if (shared_bytes > gpu->device.public.target.shared_bytes)
    return resource_error("shared memory", shared_bytes, gpu->device.public.target.shared_bytes);
  if (kernel->threads > f->max_threads)
    return resource_error("threads", kernel->threads, f->max_threads);
  CudaStatus status = 0;
  if (shared_bytes > SHARED_BYTES_UNASKED)
    status =
        cuda->set_function_attribute(f->handle, CUDA_FUNCTION_DYNAMIC_SHARED, kernel->shared_bytes);
  if (!status && kernel->cluster_blocks > PORTABLE_CLUSTER)
    status = cuda->set_function_attribute(f->handle, CUDA_FUNCTION_LARGE_CLUSTERS, 1);
  return cuda_error(cuda, status, "reserve a kernel's shared memory and cluster");
}

static KilnError *load_on_gpu(Device *device, const KilnToolchain *toolchain, Function *function) {
  const Gpu *gpu = (Gpu *)device;
  const KilnBinary *binary = NULL;
  TRY(assemble_for(gpu, function->public.kernel, toolchain, &binary));
  int mode = CUDA_CAPTURE_RELAXED;
  Visit visit = enter(device);
  gpu->cuda.exchange_capture_mode(&mode);
  KilnError *error = cuda_error(visit.cuda, visit.status, "enter a GPU's context");
  if (!error) error = load_module(gpu, binary, function);
  if (!error) error = prepare_function(gpu, function);
  gpu->cuda.exchange_capture_mode(&mode);
  leave(visit);
  kiln_binary_free(binary);
  return error;
}

static void unload_from_gpu(Device *device, void *module) {
  const Gpu *gpu = (Gpu *)device;
  int mode = CUDA_CAPTURE_RELAXED;
  Visit visit = enter(device);
  gpu->cuda.exchange_capture_mode(&mode);
  if (!visit.status) gpu->cuda.unload_module(module);
  gpu->cuda.exchange_capture_mode(&mode);
  leave(visit);
}

// Launching.

static KilnError *queue_kernel(const Gpu *gpu, const Function *function, const Dispatch *dispatch,
                               void *scratch) {
  const KilnKernel *kernel = function->public.kernel;
  PackedParameters packed;
  TRY(pack_parameters(function, dispatch, scratch, &packed));

  CudaLaunchAttribute attributes[3];
  unsigned count = 0, flags = dispatch->request->flags;
  if (kernel->cluster_blocks > 1)
    attributes[count++] =
        (CudaLaunchAttribute){CUDA_LAUNCH_CLUSTER, {(unsigned)kernel->cluster_blocks, 1, 1}};
  if (flags & KILN_LAUNCH_COOPERATIVE)
    attributes[count++] = (CudaLaunchAttribute){CUDA_LAUNCH_COOPERATIVE, {1}};
  if (flags & KILN_LAUNCH_DEPENDENT)
    attributes[count++] = (CudaLaunchAttribute){CUDA_LAUNCH_DEPENDENT, {1}};
  CudaLaunchConfig config = {
      .grid = {dispatch->blocks[0], dispatch->blocks[1], dispatch->blocks[2]},
      .block = {(unsigned)kernel->threads, 1, 1},
      .shared_bytes = (unsigned)kernel->shared_bytes,
      .stream = dispatch->request->stream,
      .attributes = count ? attributes : NULL,
      .attribute_count = count,
  };
  return cuda_error(&gpu->cuda,
                    gpu->cuda.launch(&config, function->public.handle, packed.addresses, NULL),
                    "launch a kernel");
}

// Memory that is taken and given back in the stream's order becomes part of a captured graph.
static KilnError *queue_with_scratch(const Gpu *gpu, const Function *function,
                                     const Dispatch *dispatch) {
  void *scratch, *stream = dispatch->request->stream;
  TRY(cuda_error(&gpu->cuda,
                 gpu->cuda.allocate_in_stream(&scratch, dispatch->scratch_bytes, stream),
                 "allocate a kernel's scratch memory"));
  KilnError *error = queue_kernel(gpu, function, dispatch, scratch);
  gpu->cuda.release_in_stream(scratch, stream);
  return error;
}

static KilnError *launch_on_gpu(Device *device, const Function *function,
                                const Dispatch *dispatch) {
  const Gpu *gpu = (Gpu *)device;
  void *scratch = dispatch->request->scratch;
  Visit visit = enter(device);
  if (visit.status) return leave_with_outcome(visit, "enter a GPU's context");
  KilnError *error = dispatch->scratch_bytes && !scratch
                         ? queue_with_scratch(gpu, function, dispatch)
                         : queue_kernel(gpu, function, dispatch, scratch);
  leave(visit);
  return error;
}

// Opening.

static KilnError *describe_gpu(Gpu *gpu) {
  const Cuda *cuda = &gpu->cuda;
  KilnDevice *d = &gpu->device.public;
  int major = 0, minor = 0;
  const AttributeQuery queries[] = {{CUDA_DEVICE_MAJOR, &major},
                                    {CUDA_DEVICE_MINOR, &minor},
                                    {CUDA_DEVICE_WARP_SIZE, &d->target.warp_size},
                                    {CUDA_DEVICE_MAX_THREADS, &d->target.max_threads},
                                    {CUDA_DEVICE_SHARED_BYTES, &d->target.shared_bytes},
                                    {CUDA_DEVICE_REGISTERS, &d->target.registers},
                                    {CUDA_DEVICE_MULTIPROCESSORS, &d->target.multiprocessors},
                                    {CUDA_DEVICE_CLOCK, &d->clock_khz},
                                    {CUDA_DEVICE_MEMORY_CLOCK, &d->memory_clock_khz},
                                    {CUDA_DEVICE_MEMORY_BUS, &d->memory_bus_bits}};
  CudaStatus status = cuda->version(&d->driver_version);
  if (!status) status = cuda->device_name(gpu->name, sizeof gpu->name - 1, gpu->handle);
  for (int i = 0; !status && i < COUNT_OF(queries); i++)
    status = cuda->device_attribute(queries[i].value, queries[i].attribute, gpu->handle);
  d->name = gpu->name;
  d->target.version = major * 10 + minor;
  snprintf(gpu->target_name, sizeof gpu->target_name, "sm_%d", d->target.version);
  d->target.name = gpu->target_name;
  d->target.vendor = "nvidia";
  return cuda_error(cuda, status, "query a GPU");
}

static KilnError *attach(Gpu *gpu, int ordinal) {
  const Cuda *cuda = &gpu->cuda;
  TRY(open_cuda(&gpu->cuda));
  TRY(cuda_error(cuda, cuda->device(&gpu->handle, ordinal), "open a GPU"));
  return describe_gpu(gpu);
}

KilnError *open_nvidia_gpu(int ordinal, Device **device) {
  static const DeviceOperations operations = {
      .close = close_gpu,
      .allocate = allocate_on_gpu,
      .release = release_on_gpu,
      .copy = copy_on_gpu,
      .synchronize = wait_for_stream,
      .reach = address_on_gpu,
      .encode = encode_on_gpu,
      .load = load_on_gpu,
      .unload = unload_from_gpu,
      .launch = launch_on_gpu,
  };
  Gpu *gpu = calloc(1, sizeof *gpu);
  if (!gpu) return memory_error();
  gpu->device.operations = &operations;
  gpu->device.public.ordinal = ordinal;
  atomic_init(&gpu->context, NULL);
  KilnError *error = attach(gpu, ordinal);
  if (error) free(gpu);
  else *device = &gpu->device;
  return error;
}

// The GPU's path through the runtime, against the mock driver.
#include <cuda.h>
#include <stdlib.h>

#include "../c/kernels.h"
#include "mock_cuda.h"

static const KilnToolchain uncached = {.cache_dir = ""};
static const KilnLaunch three_blocks = {.grid = {3, 1, 1}};

static const KilnDevice *open_device(const char *capabilities, int ordinal) {
  setenv("MOCK_CUDA_GPUS", capabilities, true);
  const KilnDevice *device;
  succeeds(kiln_device_open(ordinal, &device));
  return device;
}

static KilnError *try_load(const KilnDevice *device, const KilnKernel *description,
                           const KilnToolchain *toolchain, const KilnFunction **function) {
  const KilnKernel *kernel;
  succeeds(kiln_import(description, &kernel));
  KilnError *error = kiln_load(device, kernel, toolchain, function);
  kiln_kernel_free(kernel);
  return error;
}

static const KilnFunction *load_fill(const KilnDevice *device, const char *architecture) {
  char code[2048];
  KilnKernel description = describe_fill(architecture, code);
  const KilnFunction *function;
  succeeds(try_load(device, &description, &uncached, &function));
  return function;
}

static void finish(const KilnFunction *function) {
  const KilnDevice *device = function->device;
  kiln_function_free(function);
  kiln_device_close(device);
}

static int nothing_is_left(void **state) {
  (void)state;
  unsetenv("MOCK_CUDA_VERSION");
  return mock_cuda.live_objects;
}

static void a_cubin_runs_with_the_launch_options(void **state) {
  (void)state;
  const KilnDevice *device = open_device("90", KILN_DEFAULT_DEVICE);
  assert_string_equal(device->name, "Mock GPU 0");
  assert_string_equal(device->target.name, "sm_90");
  assert_int_equal(device->target.multiprocessors, 114);
  assert_int_equal(device->memory_bus_bits, 5120);
  assert_int_equal(mock_cuda.live_objects, 0); // no context yet
  const KilnFunction *function = load_fill(device, "sm_90a");
  assert_true(mock_cuda.loaded_cubin);
  assert_int_equal(function->registers, 80);
  assert_int_equal(function->local_bytes, 16);
  check_fill(function, (KilnLaunch){{3, 1, 1}, &mock_cuda, .flags = KILN_LAUNCH_DEPENDENT});
  assert_true(mock_cuda.stream == &mock_cuda && mock_cuda.dependent && !mock_cuda.cooperative);
  check_fill(function, (KilnLaunch){{1, 1, 1}, .flags = KILN_LAUNCH_COOPERATIVE});
  assert_true(!mock_cuda.stream && !mock_cuda.dependent && mock_cuda.cooperative);
  succeeds(launch_fill(function, (KilnLaunch){.grid = {3, 0, 1}}, NULL));
  finish(function);
}

static void large_clusters_and_shared_memory_are_asked_for(void **state) {
  (void)state;
  const KilnDevice *device = open_device("90", 0);
  char code[2048];
  KilnKernel description = describe_fill("sm_90a", code);
  description.cluster_blocks = 16;
  description.shared_bytes = 232448;
  const KilnFunction *function, *refused;
  succeeds(try_load(device, &description, &uncached, &function));
  check_fill(function, (KilnLaunch){.grid = {2, 1, 1}});
  assert_int_equal(mock_cuda.cluster_blocks, 16);
  description.threads = 1024;
  fails(try_load(device, &description, &uncached, &refused), KILN_ERROR_RESOURCES, "threads");
  description.shared_bytes++;
  fails(try_load(device, &description, &uncached, &refused), KILN_ERROR_RESOURCES, "232449");
  finish(function);
}

static void the_driver_compiles_when_ptxas_is_too_new(void **state) {
  (void)state;
  setenv("MOCK_CUDA_VERSION", "11080", true);
  const KilnFunction *function = load_fill(open_device("90", 0), "sm_90a"), *refused;
  assert_false(mock_cuda.loaded_cubin);
  check_fill(function, three_blocks);
  fails(kiln_load(function->device, function->kernel, &(KilnToolchain){.assembler = "/no/ptxas"},
                  &refused),
        KILN_ERROR_ASSEMBLER, "/no/ptxas");
  KilnKernel broken = *function->kernel;
  broken.code = ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry fill(";
  fails(try_load(function->device, &broken, &uncached, &refused), KILN_ERROR_ASSEMBLER,
        "compiling the PTX itself");
  finish(function);
}

static void an_unknown_card_gets_portable_code(void **state) {
  (void)state;
  const KilnDevice *device = open_device("990", 0);
  assert_string_equal(device->target.name, "sm_89");
  const KilnFunction *function = load_fill(device, "sm_89"), *refused;
  check_fill(function, three_blocks);
  char code[2048];
  KilnKernel for_hopper = describe_fill("sm_90a", code);
  fails(try_load(device, &for_hopper, &uncached, &refused), KILN_ERROR_USAGE, "cannot run");
  finish(function);
}

static void missing_and_old_cards_are_refused(void **state) {
  (void)state;
  const KilnDevice *device = open_device("", KILN_DEFAULT_DEVICE);
  assert_int_equal(device->ordinal, KILN_SIMULATOR);
  kiln_device_close(device);
  fails(kiln_device_open(0, &device), KILN_ERROR_SYSTEM, "cannot start the CUDA driver");
  setenv("MOCK_CUDA_GPUS", "75", true);
  fails(kiln_device_open(0, &device), KILN_ERROR_USAGE, "sm_75");
  fails(kiln_device_open(1, &device), KILN_ERROR_USAGE, "no GPU 1");
}

static void the_callers_context_is_kept(void **state) {
  (void)state;
  const KilnFunction *function = load_fill(open_device("80,90", 0), "sm_80");
  CUcontext other, current;
  assert_int_equal(cuDevicePrimaryCtxRetain(&other, 1), CUDA_SUCCESS);
  assert_int_equal(cuCtxPushCurrent(other), CUDA_SUCCESS);
  check_fill(function, three_blocks);
  finish(function);
  assert_int_equal(kiln_gpu_count(), 2);
  assert_int_equal(kiln_current_gpu(), 1);
  assert_int_equal(cuCtxPopCurrent(&current), CUDA_SUCCESS);
  assert_ptr_equal(current, other);
  assert_int_equal(kiln_current_gpu(), 0);
  assert_int_equal(mock_cuda.calls_without_context, 0);
  cuDevicePrimaryCtxRelease(1);
}

static void loading_and_launching_leave_a_capture_whole(void **state) {
  (void)state;
  const KilnDevice *device = open_device("90", 0);
  void *out, *refused;
  succeeds(kiln_allocate(device, 3 * 128, &out));
  mock_cuda.capturing = true;
  const KilnFunction *function = load_fill(device, "sm_90a");
  succeeds(launch_fill(function, three_blocks, out));
  kiln_function_free(function);
  fails(kiln_allocate(device, 1, &refused), KILN_ERROR_SYSTEM, "cannot allocate");
  mock_cuda.capturing = false;
  kiln_release(device, out);
  kiln_device_close(device);
}

static void host_memory_is_told_apart_and_faults(void **state) {
  (void)state;
  const KilnFunction *function = load_fill(open_device("90", 0), "sm_90a");
  int32_t on_host[96];
  void *on_gpu;
  succeeds(kiln_allocate(function->device, 8, &on_gpu));
  assert_ptr_equal(kiln_device_pointer(function->device, on_gpu), on_gpu);
  assert_null(kiln_device_pointer(function->device, on_host));
  kiln_release(function->device, on_gpu);
  succeeds(launch_fill(function, three_blocks, on_host));
  fails(kiln_synchronize(function->device, NULL), KILN_ERROR_SYSTEM, "ILLEGAL_ADDRESS");
  finish(function);
}

static void only_a_small_tensors_map_is_mended(void **state) {
  (void)state;
  const KilnDevice *device = open_device("90", 0);
  const KilnMapForm form = {.rank = 1, .box = {32}};
  void *small; // so the driver sets the bit in each map
  succeeds(kiln_allocate(device, 1024, &small));
  for (int rounds = 0; rounds < 2; rounds++)
    for (int is_large = 0; is_large < 2; is_large++) {
      KilnDescriptor descriptor = {small, 1, {32767 + is_large}, {1}, .rounds_to_tf32 = rounds};
      uint64_t map[KILN_TENSOR_MAP_BYTES / sizeof(uint64_t)];
      succeeds(kiln_encode_tensor_map(device, KILN_F32, &form, &descriptor, map));
      assert_int_equal(map[1] >> 21 & 1, is_large);
    }
  kiln_release(device, small);
  kiln_device_close(device);
}

int main(void) {
  unsetenv("KILN_DEVICE");
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(a_cubin_runs_with_the_launch_options, nothing_is_left),
      cmocka_unit_test_teardown(large_clusters_and_shared_memory_are_asked_for, nothing_is_left),
      cmocka_unit_test_teardown(the_driver_compiles_when_ptxas_is_too_new, nothing_is_left),
      cmocka_unit_test_teardown(an_unknown_card_gets_portable_code, nothing_is_left),
      cmocka_unit_test_teardown(missing_and_old_cards_are_refused, nothing_is_left),
      cmocka_unit_test_teardown(the_callers_context_is_kept, nothing_is_left),
      cmocka_unit_test_teardown(loading_and_launching_leave_a_capture_whole, nothing_is_left),
      cmocka_unit_test_teardown(only_a_small_tensors_map_is_mended, nothing_is_left),
      cmocka_unit_test_teardown(host_memory_is_told_apart_and_faults, nothing_is_left),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

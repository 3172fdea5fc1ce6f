// Kernels, launches in the simulator and the stored formats, through kiln.h.
#include <stdlib.h>

#include "kernels.h"
#include "runtime/sha256.h"

static int load_fill(void **state) {
  const KilnDevice *device;
  const KilnKernel *kernel = import_fill("sm_90a");
  succeeds(kiln_device_open(KILN_SIMULATOR, &device));
  succeeds(kiln_load(device, kernel, NULL, (const KilnFunction **)state));
  kiln_kernel_free(kernel);
  return 0;
}

static int unload_fill(void **state) {
  const KilnDevice *device = ((const KilnFunction *)*state)->device;
  kiln_function_free(*state);
  kiln_device_close(device);
  return 0;
}

static void imported_code_runs(void **state) {
  check_fill(*state, (KilnLaunch){.grid = {5, 1, 1}});
}

static void resident_blocks_are_told_the_grid(void **state) {
  const KilnDevice *device = ((const KilnFunction *)*state)->device;
  char code[2048];
  KilnKernel description = describe_fill("sm_90a", code);
  KilnParameter parameters[3];
  memcpy(parameters, description.parameters, sizeof parameters);
  parameters[1] = (KilnParameter){.kind = KILN_PARAMETER_PROGRAMS, .dim = 1};
  description.parameters = parameters;
  description.resident_blocks = 2;
  const KilnKernel *kernel;
  const KilnFunction *function;
  succeeds(kiln_import(&description, &kernel));
  succeeds(kiln_load(device, kernel, NULL, &function));
  static int32_t out[1000][32];
  KilnSimulation simulation = {&(KilnBuffer){out, .size = sizeof out}, .buffer_count = 1};
  for (int rows = 7; rows <= 700; rows *= 10) {
    KilnLaunch launch = {{3, (uint32_t)rows, 1}, .simulation = &simulation};
    succeeds(kiln_launch(function, &launch,
                         &(KilnArgument){KILN_ARGUMENT_POINTER, {.pointer = out}}, 1));
    int blocks = rows == 700 ? 2 * device->target.multiprocessors : 3 * rows;
    assert_int_equal(out[blocks - 1][0], rows + blocks - 1);
    assert_int_equal(out[blocks][0], 0);
  }
  kiln_function_free(function);
  kiln_kernel_free(kernel);
}

static void a_fault_names_its_line_and_buffer(void **state) {
  int32_t out[64];
  KilnBuffer buffer = {out, sizeof out - 4, .name = "the output"};
  KilnLaunch launch = {{2, 1, 1}, .simulation = &(KilnSimulation){&buffer, .buffer_count = 1}};
  KilnError *error = launch_fill(*state, launch, out);
  assert_non_null(error);
  assert_string_equal(error->fault, "out-of-bounds");
  assert_string_equal(error->path, "fill.py");
  assert_int_equal(error->line, 7);
  fails(error, KILN_ERROR_FAULT, "the output");
  buffer.size = sizeof out;
  succeeds(launch_fill(*state, launch, out));
  assert_int_equal(out[63] + 4, 0);
}

static void wrong_launches_are_named(void **state) {
  KilnLaunch launch = {.grid = {1, 1, 1}};
  KilnArgument reals[] = {{KILN_ARGUMENT_POINTER, {0}}, {KILN_ARGUMENT_REAL, {.real = 0.5}}};
  fails(kiln_launch(*state, &launch, reals, 1), KILN_ERROR_USAGE, "takes 2 arguments");
  fails(kiln_launch(*state, &launch, reals, 2), KILN_ERROR_USAGE, "`value` must be an integer");
  fails(launch_fill(*state, (KilnLaunch){.grid = {1, 65536, 1}}, NULL), KILN_ERROR_USAGE,
        "along y");
  fails(launch_fill(*state, (KilnLaunch){{1, 1, 1}, .scratch = (void *)8}, NULL), KILN_ERROR_USAGE,
        "aligned to 16");
}

static void wrong_descriptors_are_named(void **state) {
  const KilnDevice *device = ((const KilnFunction *)*state)->device;
  const KilnMapForm form = {.rank = 2, .box = {8, 32}, .swizzle_bytes = 64};
  const struct {
    KilnDescriptor descriptor;
    const char *complaint;
  } cases[] = {
      {{(void *)256, 2, {10, 40}, {40, 1}, .pads_nan = false}, NULL},
      {{(void *)256, 2, {1, 33}, {33, 1}, .pads_nan = false}, NULL},
      {{(void *)256, 2, {2, 33}, {33, 1}, .pads_nan = false}, "multiple of 16 bytes"},
      {{(void *)256, 2, {10, 40}, {-40, 1}, .pads_nan = false}, "strides[0]"},
      {{(void *)256, 2, {10, 40}, {80, 2}, .pads_nan = false}, "last stride"},
      {{(void *)258, 2, {10, 40}, {40, 1}, .pads_nan = false}, "aligned to 16"},
      {{(void *)256, 2, {0, 40}, {40, 1}, .pads_nan = false}, "shape[0]"},
      {{(void *)256, 1, {40}, {1}, .pads_nan = false}, "dimensions"},
      {{(void *)256, 2, {10, 40}, {40, 1}, .pads_nan = true}, "with NaN"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char map[KILN_TENSOR_MAP_BYTES + 1];
    KilnError *error =
        kiln_encode_tensor_map(device, KILN_I16, &form, &cases[i].descriptor, map + 1);
    if (cases[i].complaint) fails(error, KILN_ERROR_USAGE, cases[i].complaint);
    else succeeds(error);
  }
}

static void a_description_must_match_its_code(void **state) {
  const KilnFunction *function = *state, *refused;
  KilnKernel description = *function->kernel;
  const KilnKernel *kernel;
  description.parameter_count = 2;
  succeeds(kiln_import(&description, &kernel));
  fails(kiln_load(function->device, kernel, NULL, &refused), KILN_ERROR_USAGE, "has 3 parameters");
  kiln_kernel_free(kernel);
  description.threads = 0;
  fails(kiln_import(&description, &kernel), KILN_ERROR_USAGE, "out of range");
}

static void a_serialized_kernel_comes_back_whole_or_not_at_all(void **state) {
  const KilnFunction *original = *state, *function;
  const KilnKernel *kernel;
  void *bytes;
  size_t size;
  succeeds(kiln_serialize(original->kernel, &bytes, &size));
  for (size_t at = 0; at < size; at += 7) {
    fails(kiln_deserialize(bytes, at, &kernel), KILN_ERROR_USAGE, "damaged");
    ((char *)bytes)[at] ^= 4;
    fails(kiln_deserialize(bytes, size, &kernel), KILN_ERROR_USAGE, "damaged");
    ((char *)bytes)[at] ^= 4;
  }
  succeeds(kiln_deserialize(bytes, size, &kernel));
  free(bytes);
  succeeds(kiln_load(original->device, kernel, NULL, &function));
  kiln_kernel_free(kernel);
  check_fill(function, (KilnLaunch){.grid = {2, 1, 1}});
  kiln_function_free(function);
}

// The examples of FIPS 180.
static void sha256_gives_the_published_digests(void **state) {
  (void)state;
  const char *two_blocks = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
  Digest digest = sha256("abc", 3);
  assert_memory_equal(&digest, "\xba\x78\x16\xbf\x8f\x01\xcf\xea", 8);
  digest = sha256(two_blocks, strlen(two_blocks));
  assert_memory_equal(&digest, "\x24\x8d\x6a\x61\xd2\x06\x38\xb8", 8);
  char *million = memset(malloc(1000000), 'a', 1000000);
  digest = sha256(million, 1000000);
  assert_memory_equal(&digest, "\xcd\xc7\x6e\x5c\x99\x14\xfb\x92", 8);
  free(million);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(imported_code_runs),
      cmocka_unit_test(resident_blocks_are_told_the_grid),
      cmocka_unit_test(a_fault_names_its_line_and_buffer),
      cmocka_unit_test(wrong_launches_are_named),
      cmocka_unit_test(wrong_descriptors_are_named),
      cmocka_unit_test(a_description_must_match_its_code),
      cmocka_unit_test(a_serialized_kernel_comes_back_whole_or_not_at_all),
      cmocka_unit_test(sha256_gives_the_published_digests),
  };
  return cmocka_run_group_tests(tests, load_fill, unload_fill);
}

// kernels.h: a kernel written by hand in PTX, and checks of errors, for the tests of the runtime.
#ifndef KILN_TESTS_KERNELS_H
#define KILN_TESTS_KERNELS_H

#include <stdio.h>
#include <string.h>

#include "harness.h"
#include "kiln.h"

static inline void succeeds(KilnError *error) {
  if (!error) return;
  print_error("%s\n", error->message);
  assert_null(error);
}

static inline void fails(KilnError *error, KilnErrorKind kind, const char *words) {
  assert_non_null(error);
  if (error->kind != kind || !strstr(error->message, words)) succeeds(error);
  kiln_error_free(error);
}

// fill(out, value): thread t of block b writes value + b to out[32 b + t], by way of the scratch
// memory. `code` receives the text.
static inline KilnKernel describe_fill(const char *architecture, char code[static 2048]) {
  static const KilnParameter parameters[] = {
      {.kind = KILN_PARAMETER_POINTER, .name = "out", .argument = 0, .element = KILN_I32},
      {.kind = KILN_PARAMETER_SCALAR, .name = "value", .argument = 1, .element = KILN_I32},
      {.kind = KILN_PARAMETER_SCRATCH},
  };
  snprintf(code, 2048, ".version 8.0\n.target %s\n%s", architecture,
           ".address_size 64\n"
           ".visible .entry fill(.param .u64 out, .param .u32 value, .param .u64 scratch) {\n"
           "  .reg .b64 %o, %s, %at;\n  .reg .b32 %v, %t, %b;\n"
           "  .loc 1 7 5\n"
           "  ld.param.u64 %o, [out];\n  ld.param.u32 %v, [value];\n"
           "  ld.param.u64 %s, [scratch];\n"
           "  mov.u32 %t, %tid.x;\n  mov.u32 %b, %ctaid.x;\n"
           "  mad.lo.u32 %t, %b, 32, %t;\n  mul.wide.u32 %at, %t, 4;\n"
           "  add.u64 %o, %o, %at;\n  add.u64 %s, %s, %at;\n  add.u32 %v, %v, %b;\n"
           "  st.global.u32 [%s], %v;\n  ld.global.u32 %t, [%s];\n  st.global.u32 [%o], %t;\n"
           "  ret;\n}\n.file 1 \"fill.py\"\n");
  return (KilnKernel){.name = "fill",
                      .target = architecture,
                      .code = code,
                      .parameters = parameters,
                      .parameter_count = 3,
                      .threads = 32,
                      .scratch_bytes = 128,
                      .scratch_alignment = 16};
}

static inline const KilnKernel *import_fill(const char *architecture) {
  char code[2048];
  KilnKernel description = describe_fill(architecture, code);
  const KilnKernel *kernel;
  succeeds(kiln_import(&description, &kernel));
  return kernel;
}

static inline KilnError *launch_fill(const KilnFunction *function, KilnLaunch launch, void *out) {
  KilnArgument arguments[] = {{KILN_ARGUMENT_POINTER, {.pointer = out}},
                              {KILN_ARGUMENT_INTEGER, {.integer = -5}}};
  return kiln_launch(function, &launch, arguments, 2);
}

static inline void check_fill(const KilnFunction *function, KilnLaunch launch) {
  int32_t found[32 * 32];
  int count = 32 * (int)launch.grid[0] * function->kernel->cluster_blocks;
  void *out;
  succeeds(kiln_allocate(function->device, count * sizeof *found, &out));
  succeeds(launch_fill(function, launch, out));
  succeeds(kiln_copy(function->device, found, out, count * sizeof *found));
  kiln_release(function->device, out);
  for (int i = 0; i < count; i++) assert_int_equal(found[i] + 5, i / 32);
}

#endif

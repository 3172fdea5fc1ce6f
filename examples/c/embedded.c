// Compiles a kernel with libkiln and runs it: on the GPU if there is one, else in the simulator.
//
//   cc embedded.c $(pkg-config --cflags --libs kiln) -o embedded && ./embedded kernels.py
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 100, COLUMNS = 72, BLOCK = 32 };

static void check(KilnError *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", error->message);
  kiln_error_free(error);
  exit(1);
}

static const KilnFunction *load_transpose(const KilnDevice *device, const char *path) {
  KilnSource source = {.path = path,
                       .kernel = "transpose",
                       .signature = "tensordesc<fp32[32,32]>, tensordesc<fp32[32,32]>, fp32"};
  const KilnKernel *kernel;
  const KilnFunction *function;
  check(kiln_compile(&source, &(KilnOptions){.target = device->target.name}, &kernel));
  check(kiln_load(device, kernel, NULL, &function));
  kiln_kernel_free(kernel);
  return function;
}

int main(int count, char **words) {
  static float input[ROWS][COLUMNS], output[COLUMNS][ROWS];
  for (int i = 0; i < ROWS * COLUMNS; i++) input[i / COLUMNS][i % COLUMNS] = (float)i;

  const KilnDevice *device;
  check(kiln_device_open(KILN_DEFAULT_DEVICE, &device));
  const KilnFunction *transpose = load_transpose(device, count > 1 ? words[1] : "kernels.py");

  KilnDescriptor source = {.rank = 2, .shape = {ROWS, COLUMNS}, .strides = {COLUMNS, 1}};
  KilnDescriptor target = {.rank = 2, .shape = {COLUMNS, ROWS}, .strides = {ROWS, 1}};
  check(kiln_allocate(device, sizeof input, &source.base));
  check(kiln_allocate(device, sizeof output, &target.base));
  check(kiln_copy(device, source.base, input, sizeof input));

  KilnLaunch launch = {.grid = {(ROWS + BLOCK - 1) / BLOCK, (COLUMNS + BLOCK - 1) / BLOCK, 1}};
  KilnArgument arguments[] = {{KILN_ARGUMENT_DESCRIPTOR, {.descriptor = &source}},
                              {KILN_ARGUMENT_DESCRIPTOR, {.descriptor = &target}},
                              {KILN_ARGUMENT_REAL, {.real = 0.5}}};
  check(kiln_launch(transpose, &launch, arguments, 3));
  check(kiln_copy(device, output, target.base, sizeof output));

  int wrong = 0;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    wrong += output[i % COLUMNS][i / COLUMNS] != (float)i / 2;
  printf("%s: the result is %s\n", device->name, wrong ? "WRONG" : "right");

  kiln_release(device, source.base);
  kiln_release(device, target.base);
  kiln_function_free(transpose);
  kiln_device_close(device);
  return wrong != 0;
}

// Runs a kernel that was compiled into this program. It needs the CUDA driver and nothing of Kiln.
// CMakeLists.txt has the command that writes transpose.c and transpose.h.
#include <stdio.h>
#include <stdlib.h>

#include "transpose.h"

enum { ROWS = 100, COLUMNS = 72, BLOCK = 32 };

#define CHECK(call) check(call, #call)

static void check(CUresult status, const char *call) {
  if (status == CUDA_SUCCESS) return;
  fprintf(stderr, "%s failed with CUDA error %d\n", call, (int)status);
  exit(1);
}

int main(void) {
  static float input[ROWS][COLUMNS], output[COLUMNS][ROWS];
  for (int i = 0; i < ROWS * COLUMNS; i++) input[i / COLUMNS][i % COLUMNS] = (float)i;

  CUdevice device;
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxPushCurrent(context));
  transpose_kernel kernel;
  CHECK(transpose_load(&kernel));

  transpose_descriptor source = {.shape = {ROWS, COLUMNS}, .strides = {COLUMNS, 1}};
  transpose_descriptor target = {.shape = {COLUMNS, ROWS}, .strides = {ROWS, 1}};
  CHECK(cuMemAlloc(&source.base, sizeof input));
  CHECK(cuMemAlloc(&target.base, sizeof output));
  CHECK(cuMemcpy(source.base, (CUdeviceptr)input, sizeof input));
  CHECK(transpose_launch(&kernel, NULL, (ROWS + BLOCK - 1) / BLOCK, (COLUMNS + BLOCK - 1) / BLOCK,
                         1, &source, &target, 0.5f));
  CHECK(cuMemcpy((CUdeviceptr)output, target.base, sizeof output));

  int wrong = 0;
  for (int i = 0; i < ROWS * COLUMNS; i++)
    wrong += output[i % COLUMNS][i / COLUMNS] != (float)i / 2;
  printf("the result is %s\n", wrong ? "WRONG" : "right");

  CHECK(cuMemFree(source.base));
  CHECK(cuMemFree(target.base));
  CHECK(transpose_unload(&kernel));
  CHECK(cuDevicePrimaryCtxRelease(device));
  return wrong != 0;
}

#include "runtime/cuda.h"

#include "runtime/driver.h"
#include "runtime/error.h"

#define AS_CUDA_SYMBOL(field, symbol, parameters) {#symbol, offsetof(Cuda, field)},

KilnError *open_cuda(Cuda *cuda) {
  static const char *const paths[] = {"libcuda.so.1", NULL};
  static const DriverSymbol symbols[] = {CUDA_FUNCTIONS(AS_CUDA_SYMBOL)};
  static const Driver driver = {"the CUDA driver", "CUDA 12.0",      "KILN_LIBCUDA", paths,
                                symbols,           COUNT_OF(symbols)};
  TRY(bind_driver(&driver, cuda));
  return cuda_error(cuda, cuda->init(0), "start the CUDA driver");
}

KilnError *cuda_error(const Cuda *cuda, CudaStatus status, const char *action) {
  if (!status) return NULL;
  const char *name = NULL, *meaning = NULL;
  cuda->error_name(status, &name);
  cuda->error_string(status, &meaning);
  return new_error(KILN_ERROR_SYSTEM, "cannot %s: %s (%s, %d)", action,
                   meaning ? meaning : "unknown error", name ? name : "CUDA error", status);
}

#include "runtime/cuda.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/files.h"

#define AS_CUDA_SYMBOL(field, symbol, parameters) {#symbol, offsetof(Cuda, field)},
static const struct {
  const char *name;
  size_t offset;
} symbols[] = {CUDA_FUNCTIONS(AS_CUDA_SYMBOL)};

static KilnError *bind_symbols(void *library, Cuda *cuda) {
  for (int i = 0; i < COUNT_OF(symbols); i++) {
    void *function = dlsym(library, symbols[i].name);
    if (!function)
      return new_error(KILN_ERROR_SYSTEM, "the CUDA driver lacks %s: Kiln needs CUDA 12.0 or later",
                       symbols[i].name);
    memcpy((char *)cuda + symbols[i].offset, &function, sizeof function);
  }
  return NULL;
}

KilnError *open_cuda(Cuda *cuda) {
  const char *path = setting("KILN_LIBCUDA") ? setting("KILN_LIBCUDA") : "libcuda.so.1";
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (!library)
    return new_error(KILN_ERROR_SYSTEM,
                     "cannot open the CUDA driver: %s\nhint: KILN_DEVICE=sim needs no GPU",
                     dlerror());
  KilnError *error = bind_symbols(library, cuda);
  dlclose(library);
  return error ? error : cuda_error(cuda, cuda->init(0), "start the CUDA driver");
}

KilnError *cuda_error(const Cuda *cuda, CudaStatus status, const char *action) {
  if (!status) return NULL;
  const char *name = NULL, *meaning = NULL;
  cuda->error_name(status, &name);
  cuda->error_string(status, &meaning);
  return new_error(KILN_ERROR_SYSTEM, "cannot %s: %s (%s, %d)", action,
                   meaning ? meaning : "unknown error", name ? name : "CUDA error", status);
}

static bool has_driver(Cuda *cuda) {
  KilnError *error = open_cuda(cuda);
  kiln_error_free(error);
  return !error;
}

int kiln_gpu_count(void) {
  Cuda cuda;
  int count;
  return has_driver(&cuda) && cuda.device_count(&count) == 0 ? count : 0;
}

// Callers ask before each launch, so the driver's function, which never moves, is looked up once.
int kiln_current_gpu(void) {
  typedef CudaStatus (*Query)(int *);
  static _Atomic(Query) known;
  Query query = atomic_load(&known);
  if (!query) {
    Cuda cuda;
    if (!has_driver(&cuda)) return 0;
    query = cuda.context_device;
    atomic_store(&known, query);
  }
  int ordinal;
  return query(&ordinal) == 0 ? ordinal : 0;
}

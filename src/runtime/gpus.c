// gpus.c: the machine's GPUs are NVIDIA's if it has any, and otherwise AMD's.
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hip.h"

typedef int (*Query)(int *answer); // returns 0 for success

typedef struct {
  int count;
  Query current;
  KilnError *(*open)(int ordinal, Device **device);
} Gpus;

static bool succeeded(KilnError *error) {
  kiln_error_free(error);
  return !error;
}

// Where there is none, opening one explains what is wrong with NVIDIA's driver.
static Gpus find_gpus(void) {
  Cuda cuda;
  Hip hip;
  int count;
  if (succeeded(open_cuda(&cuda)) && cuda.device_count(&count) == 0 && count)
    return (Gpus){count, cuda.context_device, open_nvidia_gpu};
  if (succeeded(open_hip(&hip)) && hip.device_count(&count) == 0 && count)
    return (Gpus){count, hip.current_device, open_amd_gpu};
  return (Gpus){.open = open_nvidia_gpu};
}

int kiln_gpu_count(void) { return find_gpus().count; }

// Callers ask before each launch, so the driver's function, which never moves, is looked up once.
int kiln_current_gpu(void) {
  static _Atomic(Query) known;
  Query query = atomic_load(&known);
  if (!query) {
    query = find_gpus().current;
    atomic_store(&known, query);
  }
  int ordinal;
  return query && query(&ordinal) == 0 ? ordinal : 0;
}

KilnError *open_gpu(int ordinal, Device **device) {
  Gpus gpus = find_gpus();
  if (gpus.count && (ordinal < 0 || ordinal >= gpus.count))
    return new_error(KILN_ERROR_USAGE, "there is no GPU %d: the driver sees %d", ordinal,
                     gpus.count);
  return gpus.open(ordinal, device);
}

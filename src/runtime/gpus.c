// gpus.c: the machine's GPUs are NVIDIA's if it has any, and otherwise AMD's.
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hip.h"

// The driver's functions return 0 for success.
typedef int (*DeviceQuery)(int *ordinal);
typedef int (*ContextQuery)(void **context);

typedef struct {
  int count;
  DeviceQuery current;
  ContextQuery context; // NULL if a thread always has a current device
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
    return (Gpus){count, cuda.context_device, cuda.current_context, open_nvidia_gpu};
  if (succeeded(open_hip(&hip)) && hip.device_count(&count) == 0 && count)
    return (Gpus){count, hip.current_device, NULL, open_amd_gpu};
  return (Gpus){.open = open_nvidia_gpu};
}

int kiln_gpu_count(void) { return find_gpus().count; }

// Callers ask before each launch, so the driver's functions, which never move, are looked up once.
// To ask for the device of a thread without a context is an error, which compute-sanitizer reports.
int kiln_current_gpu(void) {
  static _Atomic(DeviceQuery) known_device;
  static _Atomic(ContextQuery) known_context;
  if (!atomic_load(&known_device)) {
    Gpus gpus = find_gpus();
    if (!gpus.count) return 0;
    atomic_store(&known_context, gpus.context);
    atomic_store(&known_device, gpus.current);
  }
  DeviceQuery ask_device = atomic_load(&known_device);
  ContextQuery ask_context = atomic_load(&known_context);
  void *context = NULL;
  if (ask_context && (ask_context(&context) != 0 || !context)) return 0;
  int ordinal;
  return ask_device(&ordinal) == 0 ? ordinal : 0;
}

KilnError *open_gpu(int ordinal, Device **device) {
  Gpus gpus = find_gpus();
  if (gpus.count && (ordinal < 0 || ordinal >= gpus.count))
    return new_error(KILN_ERROR_USAGE, "there is no GPU %d: the driver sees %d", ordinal,
                     gpus.count);
  return gpus.open(ordinal, device);
}

// device.h: what a GPU and the simulator have in common. Each extends Device and Function with
// fields of its own, and device.c does for both what does not depend on which it is.
#ifndef KILN_RUNTIME_DEVICE_H
#define KILN_RUNTIME_DEVICE_H

#include <stdatomic.h>

#include "base/formula.h"
#include "kiln.h"
#include "sim/sim.h"

// The limits let a launch work on the stack.
enum { MAX_PARAMETERS = 1024, MAX_PARAMETER_BYTES = 1 << 14 };
enum { TENSOR_MAP_ALIGNMENT = 64 };

typedef struct Device Device;

typedef struct {
  KilnFunction public;
  void *module;
  const KilnBinary *binary; // if the driver may still read it while the module is loaded
  _Atomic(const KilnFunction *) fallback; // once a launch has needed it
  _Atomic uint64_t fallback_launches;
  KilnToolchain toolchain; // to load it with; the strings are from malloc
  size_t parameter_bytes;
  uint16_t offsets[]; // of each parameter, in a launch's block of values
} Function;

// A launch whose shape has been checked.
typedef struct {
  const KilnLaunch *request;
  const KilnArgument *arguments;
  unsigned blocks[3];
  size_t scratch_bytes; // for the whole grid
  _Alignas(TENSOR_MAP_ALIGNMENT) char derived_maps[MAX_DERIVED_MAPS][KILN_TENSOR_MAP_BYTES];
} Dispatch;

typedef struct {
  void (*close)(Device *device);
  KilnError *(*allocate)(Device *device, size_t size, void **memory);
  void (*release)(Device *device, void *memory);
  KilnError *(*copy)(Device *device, void *to, const void *from, size_t size);
  KilnError *(*synchronize)(Device *device, void *stream);
  void *(*reach)(Device *device, const void *pointer);
  // `map` is aligned to TENSOR_MAP_ALIGNMENT.
  KilnError *(*encode)(Device *device, const SimTensorMapArguments *arguments, void *map);
  // Sets `module` as soon as there is one, and may change the offsets.
  KilnError *(*load)(Device *device, const KilnToolchain *toolchain, Function *function);
  void (*unload)(Device *device, void *module);
  KilnError *(*launch)(Device *device, const Function *function, const Dispatch *dispatch);
} DeviceOperations;

struct Device {
  KilnDevice public;
  const DeviceOperations *operations;
};

// A number to ask a driver for, and where to put it.
typedef struct {
  int attribute, *value;
} AttributeQuery;

// The target's name is the card's own, which need not be a chip that Kiln knows.
KilnError *open_gpu(int ordinal, Device **device);
KilnError *open_nvidia_gpu(int ordinal, Device **device);
KilnError *open_amd_gpu(int ordinal, Device **device);
KilnError *open_simulator(const KilnTarget *target, Device **device);

// For a kernel with a fallback. If its premises hold, also fills the derived maps.
bool meet_premises(const KilnFunction *function, Dispatch *dispatch);

typedef struct {
  _Alignas(TENSOR_MAP_ALIGNMENT) char values[MAX_PARAMETER_BYTES]; // each at its offset
  void *addresses[MAX_PARAMETERS];                                 // of each in `values`
} PackedParameters;

size_t parameter_size(const KilnParameter *parameter);
KilnError *pack_parameters(const Function *function, const Dispatch *dispatch, void *scratch,
                           PackedParameters *packed);
// `name` is the argument's, for messages.
KilnError *encode_descriptor(Device *device, const char *name, KilnScalar element,
                             const KilnMapForm *form, const KilnDescriptor *descriptor, void *map);

#endif

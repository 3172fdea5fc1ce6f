// sim.h: runs PTX, or LLVM IR for gfx942, on the CPU, in place on host memory, and checks what it
// does.
//
// A device address is a host address. A module is immutable once loaded, apart from its own global
// variables, so any number of threads may launch it at once.
#ifndef KILN_SIM_SIM_H
#define KILN_SIM_SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// id, name
#define SIM_FAULTS(X)                                                                              \
  X(OUT_OF_BOUNDS, "out-of-bounds")                                                                \
  X(MISALIGNED, "misaligned")                                                                      \
  X(RACE, "race")                                                                                  \
  X(MISSING_FENCE, "missing-fence")                                                                \
  X(UNINITIALIZED, "uninitialized")                                                                \
  X(DEADLOCK, "deadlock")                                                                          \
  X(ASSERT, "assert")                                                                              \
  X(UNSUPPORTED, "unsupported")                                                                    \
  X(OVERFLOW, "overflow")                                                                          \
  X(INVALID, "invalid")         /* malformed PTX, or a launch that a driver would refuse */        \
  X(INTERRUPTED, "interrupted") /* `SimLaunch.interrupted` said so */                              \
  X(NO_MEMORY, "no-memory")

#define AS_SIM_FAULT(id, name) SIM_##id,
typedef enum { SIM_FAULTS(AS_SIM_FAULT) } SimFaultKind;

const char *sim_fault_name(SimFaultKind kind);

// An instruction that a fault involves.
typedef struct {
  char path[512]; // from `.file` and `.loc`; empty without them
  int line, column;
  int ptx_line;
} SimPlace;

typedef struct {
  SimFaultKind kind;
  char message[4096]; // the whole report, with every place in it as "path:line"
  SimPlace places[2]; // the faulting instruction, then the one that it conflicts with
  int place_count;
} SimFault;

typedef struct SimModule SimModule;

// Reads and decodes PTX or LLVM IR, keeping no pointer into `text`. Returns NULL with `fault`
// filled. An instruction that the simulator lacks faults only when it is reached.
SimModule *sim_load(const char *text, size_t length, SimFault *fault);
void sim_unload(SimModule *module);

// Where a kernel expects a parameter within `SimLaunch.parameters`.
typedef struct {
  size_t offset, size;
} SimParameter;

typedef struct {
  const char *name;
  const SimParameter *parameters; // in order, each at the next multiple of its alignment
  int parameter_count;
  size_t parameter_bytes;
} SimEntry;

// The kernel of this name, or the module's first for NULL. NULL if there is none.
const SimEntry *sim_entry(const SimModule *module, const char *name);

typedef enum {
  SIM_CHECK_DEFAULT, // all checks, accepting what vendors' code does and hardware honours
  SIM_CHECK_STRICT,  // the letter of the ISA, races in global memory, and overflow in addresses
  SIM_CHECK_OFF,     // only bounds, alignment, assertions and deadlock
} SimCheck;

// Host memory that a kernel may touch. Ranges may overlap, and come in any order.
typedef struct {
  void *base;
  size_t size;
  const char *name; // for reports; may be NULL
  bool read_only;
} SimRange;

// A zeroed field takes its default. Callbacks run only on the thread that calls `sim_launch`.
typedef struct {
  const SimEntry *entry;
  unsigned grid[3];    // in blocks, as for cuLaunchKernel; a zero extent launches nothing
  unsigned block[3];   // in threads; zero counts as one
  unsigned cluster[3]; // in blocks; zero: as the kernel declares, or one
  size_t shared_bytes; // dynamic shared memory
  const void *parameters;
  size_t parameter_bytes;
  const SimRange *ranges;
  int range_count;
  SimCheck check;
  int multiprocessors; // %nsmid, and the blocks sure to be resident together; by default 132
  int host_threads;    // the most to use; by default one for each core
  void *user;
  bool (*interrupted)(void *user);                            // polled every few milliseconds
  void (*print)(void *user, const char *text, size_t length); // by default, standard output
} SimLaunch;

// Runs a kernel to its end. Returns false with `fault` filled.
bool sim_launch(const SimModule *module, const SimLaunch *launch, SimFault *fault);

enum { SIM_TENSOR_MAP_BYTES = 128 };

// The arguments of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, innermost dimension first.
// Enumerations have the driver's values.
typedef struct {
  int data_type; // CUtensorMapDataType
  unsigned rank;
  void *address;
  uint64_t extents[5];
  uint64_t strides[4]; // in bytes, of dimensions 1 and up
  uint32_t box[5];     // tiled maps only
  uint32_t element_strides[5];
  int interleave, swizzle, l2_promotion, oob_fill;
  bool im2col;
  int lower_corner[3], upper_corner[3];
  uint32_t channels, pixels;
} SimTensorMapArguments;

// Writes a tensor map that only the simulator can read. Returns NULL, or the rule of the driver's
// that the arguments break, as a static string.
const char *sim_encode_tensor_map(void *map, const SimTensorMapArguments *arguments);

#endif

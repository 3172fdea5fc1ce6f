// kiln.h: compile tile kernels, and launch them on a GPU or in the simulator.
//
//   kiln_compile → KilnKernel → kiln_load (on a KilnDevice) → KilnFunction → kiln_launch
//
// A call that can fail returns NULL on success, and otherwise an error that the caller frees. The
// library never exits, and prints only what a kernel prints. Every call may be made from any
// thread, on shared objects too, until the object is freed. A zeroed option or a NULL set of
// options asks for the default. Every `free` and `close` accepts NULL.
#ifndef KILN_H
#define KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KILN_VERSION "0.1.0"
#define KILN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// Errors.

typedef enum {
  KILN_ERROR_PROGRAM,   // the kernel is wrong, or asks for what Kiln cannot do
  KILN_ERROR_ASSERTION, // a static_assert does not hold
  KILN_ERROR_RESOURCES, // the kernel needs more than the chip has
  KILN_ERROR_HOST,      // a host callback failed, and the host holds the cause
  KILN_ERROR_USAGE,     // a wrong option, signature or argument
  KILN_ERROR_SYSTEM,    // memory, files or the driver
  KILN_ERROR_INTERNAL,  // a fault in Kiln
  KILN_ERROR_ASSEMBLER, // the assembler is missing, refused the code, crashed or hung
  KILN_ERROR_FAULT,     // the simulator caught the kernel doing wrong
  KILN_ERROR_INTERRUPTED,
} KilnErrorKind;

typedef struct {
  KilnErrorKind kind;
  const char *message;     // the whole report: place, cause, source line, caret, callers, hint
  const char *cause;       // the cause and hint alone
  const char *path;        // NULL if there is no place
  int line, column;        // from 1; 0 if unknown
  const char *fault;       // KILN_ERROR_FAULT: "out-of-bounds", "race", "deadlock", ...
  const char *resource;    // KILN_ERROR_RESOURCES: what ran out,
  int64_t required, limit; // and by how much
} KilnError;

KILN_API void kiln_error_free(KilnError *error);

// Targets.

typedef struct {
  const char *name;                                    // "sm_90"
  const char *vendor;                                  // "nvidia" or "amd"
  int version;                                         // compute capability, or the gfx number
  int warp_size, max_threads, shared_bytes, registers; // the last three for one block
  int multiprocessors; // $KILN_MULTIPROCESSORS overrides it, except on a real GPU
} KilnTarget;

// A NULL name stands for $KILN_TARGET, or else "sm_90". The name of a card that is not among the
// targets, such as "sm_103", gives the newest one whose code runs on it.
KILN_API KilnError *kiln_target(const char *name, KilnTarget *target);

// Compiling.

enum {
  KILN_DEBUG = 1 << 0,        // keep device_assert
  KILN_NO_FUSION = 1 << 1,    // never fuse a multiply with an add
  KILN_NO_AUTO_SYNC = 1 << 2, // insert no barriers between Gluon ops; also KILN_AUTO_SYNC=0
  KILN_NO_LINE_INFO = 1 << 3,
  KILN_VERIFY = 1 << 4,         // check the IR after each pass; also KILN_VERIFY=1
  KILN_KEEP_IR = 1 << 5,        // fill KilnKernel's `ir`
  KILN_KEEP_REPORT = 1 << 6,    // fill its `report`, which kiln_inspect needs
  KILN_EJECT = 1 << 7,          // fill its `ir` with the planned kernel as Gluon source instead
  KILN_ALLOW_OVERFLOW = 1 << 8, // KILN_DEBUG adds no assertions against integer overflow
  // For kernels that only kiln_launch will launch: the code may rest on premises about the
  // arguments, such as that no index is negative. A launch that breaks one runs the `fallback`.
  KILN_CHECKED_LAUNCH = 1 << 9,
  // Likewise, and loads through pointers may become tensor-map copies, which adds parameters.
  KILN_DERIVED_MAPS = 1 << 10,
  // Offsets and their masks are 64-bit wherever 32 bits might wrap; also KILN_WIDE_ADDRESSES=1.
  KILN_WIDE_ADDRESSES = 1 << 11,
};

typedef struct {
  const char *target; // as for kiln_target
  int warps;          // default 4
  int stages;         // default 3
  int cluster_blocks; // Triton's num_ctas; default 1
  int max_registers;  // for a thread; default no limit
  unsigned flags;
  const char *dot_precision; // of fp32 dots that name none; default TRITON_F32_DEFAULT, or "tf32"
  // If set, called at most once: after it the compilation makes no more calls to a host, so an
  // interpreter may give up its lock there.
  void (*after_front_end)(void *user);
  void *user;
} KilnOptions;

typedef struct {
  const char *path;   // names the file in messages; its imports are looked for beside it
  const char *text;   // NULL: read the file
  const char *kernel; // the function's name
  // One item for each parameter, such as "*fp32:16, i32, tensordesc<fp16[128,64]>, BLOCK=1024".
  // ":16" promises divisibility, a literal is a constexpr, and "NAME=" gives an item by name.
  const char *signature;
  // A number in the signature is then a constexpr only where the parameter is annotated as one.
  // Elsewhere it stands for a run-time argument of the number's type.
  bool numbers_are_samples;
  void (*print)(void *user, const char *line); // shows a line from static_print; may be NULL
  void *user;
} KilnSource;

typedef enum {
  KILN_I1,
  KILN_I8,
  KILN_I16,
  KILN_I32,
  KILN_I64,
  KILN_U8,
  KILN_U16,
  KILN_U32,
  KILN_U64,
  KILN_F8E4M3,
  KILN_F8E5M2,
  KILN_F8E4B15,
  KILN_F8E4B8,
  KILN_F8E5B16,
  KILN_F16,
  KILN_BF16,
  KILN_F32,
  KILN_F64,
} KilnScalar;

// The type's name in a signature, such as "fp32", or NULL past the last type.
KILN_API const char *kiln_scalar_name(KilnScalar scalar);

enum { KILN_MAX_RANK = 5, KILN_TENSOR_MAP_BYTES = 128 };

// An argument is a leaf of the call that exists at run time: tuples are flattened, constexprs left
// out. A parameter is what the machine code takes. A descriptor argument feeds several parameters.
typedef enum {
  KILN_PARAMETER_SCALAR,     // the argument, as `element`; a bool takes a byte
  KILN_PARAMETER_POINTER,    // the argument's address, or a descriptor's base
  KILN_PARAMETER_TENSOR_MAP, // a descriptor encoded for the copy engine, by value
  KILN_PARAMETER_EXTENT,     // a descriptor's shape[dim], 32 bits
  KILN_PARAMETER_STRIDE,     // a descriptor's strides[dim], 64 bits
  KILN_PARAMETER_PADS_NAN,   // a descriptor's pads_nan, a byte
  KILN_PARAMETER_SCRATCH,    // the address of the launch's scratch memory
  KILN_PARAMETER_PROGRAMS,   // the grid[dim] that the launch asked for, 32 bits
} KilnParameterKind;

// The part of a tensor map that the compiler fixes.
typedef struct {
  int rank;
  int box[KILN_MAX_RANK]; // elements in one copy, outermost first
  int swizzle_bytes;      // 0, 32, 64 or 128
  bool is_im2col;         // the box is then pixels and channels, whatever the rank
  bool has_gaps;          // bytes are pairs of 4 bits, and every 8 of them land with 8 unused ones
} KilnMapForm;

typedef struct {
  KilnParameterKind kind;
  const char *name; // of the argument
  int argument;     // its index; -1 for the last two kinds, which no argument feeds
  KilnScalar element;
  int dim;
  KilnMapForm map;
  bool is_read, is_written; // may the kernel do so at an address that it computes from this?
  bool is_derived;          // a tensor map that the launch makes from a pointer argument
} KilnParameter;

// A decision of the compiler's that the author may want to know of.
typedef struct {
  const char *path, *text;
  int line;
} KilnRemark;

// Read-only. All that it points to lives until kiln_kernel_free.
typedef struct KilnKernel {
  const char *name, *target;
  const char *code;   // PTX, or LLVM IR for AMD
  const char *ir;     // the final tile IR with KILN_KEEP_IR, else NULL
  const char *report; // with KILN_KEEP_REPORT, else NULL
  const KilnParameter *parameters;
  const KilnRemark *remarks;
  int parameter_count, argument_count, remark_count;
  int threads;                          // in a block
  int shared_bytes;                     // of dynamic shared memory
  int cluster_blocks;                   // blocks along x that make one program
  int scratch_bytes, scratch_alignment; // of global memory, for each block
  // If not 0, the blocks share out the programs among themselves: a launch starts a row of at most
  // this many for each multiprocessor.
  int resident_blocks;
  const struct KilnKernel *fallback; // NULL unless the code rests on premises; may have its own
} KilnKernel;

// kiln_host.h compiles functions that live in another language's interpreter.
KILN_API KilnError *kiln_compile(const KilnSource *source, const KilnOptions *options,
                                 const KilnKernel **kernel);
// Makes a kernel from a copy of `description`, which the caller filled: code that was compiled
// earlier, or by another compiler. `argument_count` is worked out. It can have no fallback.
KILN_API KilnError *kiln_import(const KilnKernel *description, const KilnKernel **kernel);
KILN_API void kiln_kernel_free(const KilnKernel *kernel);

// The kernel as one string of bytes with a version and a checksum, which the caller gives to
// `free`.
KILN_API KilnError *kiln_serialize(const KilnKernel *kernel, void **bytes, size_t *size);
KILN_API KilnError *kiln_deserialize(const void *bytes, size_t size, const KilnKernel **kernel);

// Assembling. Results are kept in a disk cache, keyed by the code and the assembler's version.

typedef struct {
  // ptxas, or Clang for AMD. By default $KILN_PTXAS or $KILN_CLANG, or else the first that fits in
  // the folders of `search_path` (between colons), $PATH and the vendor's toolkit.
  const char *assembler, *search_path;
  const char *cache_dir; // default $KILN_CACHE_DIR, or ~/.cache/kiln; "" for no cache
  const char *options;   // more arguments for the assembler, between spaces
  int time_limit;        // in seconds; default $KILN_ASSEMBLER_TIMEOUT, or 300
} KilnToolchain;

typedef struct {
  const void *bytes; // a cubin, or a code object for AMD
  size_t size;
  const char *log;            // all that the assembler printed
  int registers, spill_bytes; // for a thread
  bool from_cache;
} KilnBinary;

KILN_API KilnError *kiln_assemble(const KilnKernel *kernel, const KilnToolchain *toolchain,
                                  const KilnBinary **binary);
KILN_API void kiln_binary_free(const KilnBinary *binary);

// Seeing inside. The caller gives the results to `free`.

// One HTML page that needs no other file. It has registers and spills if there is an assembler.
KILN_API KilnError *kiln_inspect(const KilnKernel *kernel, const KilnToolchain *toolchain,
                                 char **page);

typedef enum { KILN_DRAW_TEXT, KILN_DRAW_COLOURED_TEXT, KILN_DRAW_SVG } KilnDrawing;

typedef struct {
  const char *layout; // in Gluon, such as "BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0])"
  const int64_t *shape;
  int rank;
  KilnScalar element; // of a buffer in shared memory
} KilnTile;

KILN_API KilnError *kiln_draw_layout(const KilnTile *tile, const char *target, KilnDrawing drawing,
                                     char **picture);

// Devices.

enum {
  KILN_SIMULATOR = -1,
  KILN_DEFAULT_DEVICE = -2, // GPU 0; the simulator with KILN_DEVICE=sim or without a GPU
};

// Read-only.
typedef struct {
  int ordinal; // of the GPU, or KILN_SIMULATOR
  const char *name;
  KilnTarget target;  // to compile for, with this card's own limits
  int driver_version; // 12080 for CUDA 12.8
  int clock_khz, memory_clock_khz, memory_bus_bits;
} KilnDevice;

// NVIDIA's, or if there are none AMD's. 0 without a driver.
KILN_API int kiln_gpu_count(void);
// The calling thread's current GPU, or 0 if it has none.
KILN_API int kiln_current_gpu(void);
// An NVIDIA GPU is used through its primary context, as the CUDA runtime and PyTorch use it.
KILN_API KilnError *kiln_device_open(int ordinal, const KilnDevice **device);
// Free the device's functions and memory first.
KILN_API void kiln_device_close(const KilnDevice *device);

// For programs without CUDA calls of their own. The simulator knows the bounds of this memory.
KILN_API KilnError *kiln_allocate(const KilnDevice *device, size_t size, void **memory);
KILN_API void kiln_release(const KilnDevice *device, void *memory);
// Either side may be the host's memory. Ordered with the default stream; returns when done.
KILN_API KilnError *kiln_copy(const KilnDevice *device, void *to, const void *from, size_t size);
KILN_API KilnError *kiln_synchronize(const KilnDevice *device, void *stream);
// The address at which kernels reach `pointer`, or NULL if it is the host's unpinned memory.
KILN_API void *kiln_device_pointer(const KilnDevice *device, const void *pointer);

// Launching.

// Read-only. It keeps its kernel alive.
typedef struct {
  const KilnDevice *device;
  const KilnKernel *kernel;
  void *handle;               // the CUfunction or hipFunction_t; NULL in the simulator
  int registers, local_bytes; // for a thread; 0 in the simulator
  int max_threads;
} KilnFunction;

// A GPU gets the assembler's binary; if no ptxas fits NVIDIA's driver, that compiles the PTX
// itself. The simulator needs no assembler, and takes a kernel for any of NVIDIA's targets.
KILN_API KilnError *kiln_load(const KilnDevice *device, const KilnKernel *kernel,
                              const KilnToolchain *toolchain, const KilnFunction **function);
// Not while a graph that captured the function may still run.
KILN_API void kiln_function_free(const KilnFunction *function);

typedef struct {
  void *base;
  int rank;
  int64_t shape[KILN_MAX_RANK], strides[KILN_MAX_RANK]; // in elements, outermost first
  bool pads_nan;       // reads outside the shape give NaN, not zero
  bool rounds_to_tf32; // reads of fp32 are rounded; only a tensor map can do that
  // For im2col only: the step along each dimension, and how far the walk over an image starts from
  // its first pixel and ends from its last, along each dimension between the batch and the
  // channels.
  int64_t steps[KILN_MAX_RANK], lower_corner[KILN_MAX_RANK], upper_corner[KILN_MAX_RANK];
} KilnDescriptor;

// Writes KILN_TENSOR_MAP_BYTES to `map`. A launch does this by itself for descriptor arguments.
KILN_API KilnError *kiln_encode_tensor_map(const KilnDevice *device, KilnScalar element,
                                           const KilnMapForm *form,
                                           const KilnDescriptor *descriptor, void *map);

typedef enum {
  KILN_ARGUMENT_INTEGER, // also feeds a float or a pointer; cut to the parameter's width
  KILN_ARGUMENT_REAL,
  KILN_ARGUMENT_POINTER,
  KILN_ARGUMENT_DESCRIPTOR,
  KILN_ARGUMENT_TENSOR_MAP, // `pointer` is a map from kiln_encode_tensor_map, in host memory
} KilnArgumentKind;

typedef struct {
  KilnArgumentKind kind;
  union {
    int64_t integer;
    double real;
    const void *pointer;
    const KilnDescriptor *descriptor;
  } as;
} KilnArgument;

// Memory that a simulated kernel may touch. Buffers may overlap.
typedef struct {
  void *start;
  size_t size;
  const char *name; // for messages; may be NULL
  bool read_only;
} KilnBuffer;

typedef struct {
  const KilnBuffer *buffers; // besides the memory from kiln_allocate
  int buffer_count;
  bool strict; // hold the code to the letter of the ISA; also KILN_CHECK=strict
  int threads; // of the host; default one for each core
  // Both are optional, and are called on the launching thread only.
  void (*print)(void *user, const char *text, size_t length); // in place of standard output
  bool (*interrupted)(void *user);                            // polled; true ends the launch
  void *user;
} KilnSimulation;

enum {
  KILN_LAUNCH_COOPERATIVE = 1 << 0, // all blocks are resident together
  KILN_LAUNCH_DEPENDENT = 1 << 1,   // may start before the stream's previous kernel ends
};

typedef struct {
  uint32_t grid[3]; // programs; with a zero among them nothing runs
  void *stream;     // a CUstream or hipStream_t
  unsigned flags;
  // scratch_bytes for each block. If NULL and needed, it is allocated in the stream's order.
  void *scratch;
  const KilnSimulation *simulation; // ignored by a GPU
} KilnLaunch;

// On a GPU this queues the kernel, takes no lock and no heap memory, and may be captured in a
// graph; a fallback is loaded when first needed. The simulator runs the kernel to its end.
KILN_API KilnError *kiln_launch(const KilnFunction *function, const KilnLaunch *launch,
                                const KilnArgument *arguments, int argument_count);
// How many of its launches broke a premise, and so ran the fallback.
KILN_API uint64_t kiln_fallback_launches(const KilnFunction *function);

#ifdef __cplusplus
}
#endif

#endif

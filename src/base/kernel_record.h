// kernel_record.h: what a launcher must know of a compiled kernel.
//
// An argument is a leaf of the call that exists at run time: tuples are flattened, constexprs left
// out. A parameter is what the machine code takes. A descriptor argument feeds several parameters.
#ifndef KILN_BASE_KERNEL_RECORD_H
#define KILN_BASE_KERNEL_RECORD_H

#include "base/formula.h"
#include "base/list.h"
#include "base/scalar.h"

enum { MAX_MAP_RANK = 5, TENSOR_MAP_BYTES = 128 };

typedef enum {
  PARAMETER_SCALAR,     // the argument, as `element`; a bool takes a byte
  PARAMETER_POINTER,    // the argument's address, or a descriptor's base
  PARAMETER_TENSOR_MAP, // a descriptor encoded for the copy engine, by value, 64-byte aligned
  PARAMETER_EXTENT,     // a descriptor's shape[dim], 32 bits
  PARAMETER_STRIDE,     // a descriptor's strides[dim] in elements, 64 bits
  PARAMETER_PADS_NAN,   // a byte: does the descriptor read NaN outside its shape?
  PARAMETER_SCRATCH,    // the address of `scratch_bytes` for each block; fed by no argument
  PARAMETER_PROGRAMS,   // the grid[dim] that the launch asked for, 32 bits; fed by no argument
} ParameterKind;

// The part of a tensor map that the compiler fixes.
typedef struct {
  int rank;
  int box[MAX_MAP_RANK]; // elements in one copy, outermost first
  int swizzle_bytes;     // 0, 32, 64 or 128
  bool is_im2col;        // the box is then pixels and channels, whatever the rank
  bool has_gaps;         // bytes are pairs of 4 bits, and every 8 of them land with 8 unused ones
} TensorMapForm;

// A tensor map that the compiler derived from a pointer argument, which is its base. The entries
// number terms of the kernel's formula, whose greatest values count; strides are in elements.
typedef struct {
  bool is_present;
  bool follows_write; // a program may write before it reads the window, so the two must be apart
  int extent[MAX_MAP_RANK], stride[MAX_MAP_RANK];
} Window;

typedef struct {
  ParameterKind kind;
  const char *name; // of the argument, for messages
  int argument;
  Scalar element;
  int dim;
  int likely_divisor; // of a scalar, from a sample; once the kernel has guessed, what it relies on
  TensorMapForm map;
  Window window;
  bool is_read, is_written; // the memory behind it
} Parameter;

typedef struct {
  const char *name; // of the entry point
  LIST(Parameter) parameters;
  LIST(FormulaTerm) premises; // empty unless the kernel needs a fallback
  int threads;                // in a block, all roles counted
  int shared_bytes;
  int cluster_blocks; // blocks along x that make one program
  // If not 0, a launch starts a row of at most this many blocks for each multiprocessor, and they
  // share out the programs among themselves.
  int resident_blocks;
  int scratch_bytes, scratch_alignment;
} KernelRecord;

#endif

// alias.h: which accesses to global memory may touch the same bytes.
//
// Pointers that come from different arguments, or from different integers, count as apart. Where it
// reads ahead in a loop Triton assumes as much, and of all pointers.
#ifndef KILN_ANALYSIS_ALIAS_H
#define KILN_ANALYSIS_ALIAS_H

#include "ir/ir.h"

// The argument or integer that a pointer or descriptor comes from, or NULL if it may be any.
Value *pointer_origin(Value *pointer);

// What some code does to global memory.
typedef struct {
  Values read, written; // the origins of the pointers and descriptors; NULL may be any
  bool synchronizes;    // it may wait for another thread's writes, or publish its own
} Footprint;

// Adds what the node, with its regions, does.
void add_to_footprint(Context *ctx, Footprint *footprint, const Node *node);
Footprint kernel_footprint(const Kernel *kernel);
// Might a read through the pointer or descriptor have to stay after that code?
bool may_overwrite(const Footprint *footprint, Value *pointer);
// Might that code depend on a write through the pointer or descriptor having landed?
bool may_observe(const Footprint *footprint, Value *pointer);

#endif

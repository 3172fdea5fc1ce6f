// tensor_map.h: how the copy engine moves a descriptor's block.
#ifndef KILN_IR_TENSOR_MAP_H
#define KILN_IR_TENSOR_MAP_H

#include "ir/ir.h"

// The swizzle and the box of a descriptor type, whose block is then a whole number of boxes.
// Returns false if no tensor map writes the block in the type's shared layout.
bool tensor_map_form(const Type *descriptor, TensorMapForm *form);

#endif

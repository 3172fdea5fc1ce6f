// tensor_map.h: how the copy engine moves a descriptor's block.
#ifndef KILN_IR_TENSOR_MAP_H
#define KILN_IR_TENSOR_MAP_H

#include "ir/ir.h"

// The part of a descriptor's block, or of a buffer, that one block of a cluster holds.
Type block_part(const Type *type, SharedLayout *storage);
// The swizzle and the box of a descriptor type, whose part is then a whole number of boxes.
// Returns false if no tensor map writes the block in the type's shared layout.
bool tensor_map_form(const Type *whole, TensorMapForm *form);
// Likewise for a block of pixels by channels, from images of this rank. A box has all the pixels.
bool im2col_form(const Type *descriptor, int rank, TensorMapForm *form);
// The descriptor with the widest swizzle for this block; NULL if the copy engine cannot move it.
const Type *choose_map_type(Kernel *kernel, Scalar element, const Shape *block);

#endif

// block_pointer.h: a block of a strided array, as a tile of pointers and a mask.
#ifndef KILN_LANG_TL_BLOCK_POINTER_H
#define KILN_LANG_TL_BLOCK_POINTER_H

#include "lang/tl/tensor.h"

extern const RecordClass block_pointer_class;

// The sequence at `index` as a tuple of `count` integer scalars of one type.
Object *scalars_argument(Evaluator *ev, const Call *call, int index, int count, Scalar element);
// Is the `padding_option` at `index` "nan"? Fails if the pointer's elements have none.
bool pads_with_nan(Evaluator *ev, const Call *call, int index, const Object *pointer);

// `count` coordinates from `start` on, in its type.
Object *coordinates_from(Evaluator *ev, Object *start, int count);
// `array` has the fields `base`, `shape` and `strides`, and `lines` a 1-D tensor of coordinates for
// each dimension. The mask keeps those in the bit set `checked` inside the shape.
PointerAccess strided_access(Evaluator *ev, const Object *array, Object *const *lines,
                             uint32_t checked);
// For the block pointer that is argument 0, with `boundary_check` at `check_index`.
PointerAccess block_pointer_access(Evaluator *ev, const Call *call, int check_index);

#endif

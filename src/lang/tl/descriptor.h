// descriptor.h: tensor descriptors, as records.
//
// One that the copy engine serves has the fields `handle` (a tensor whose value is the tensor map),
// `shape`, `strides`, `block_type` and `layout` (None in plain Triton). Any other has no handle but
// `base` and `pads_nan`, and its accesses are ordinary masked ones.
#ifndef KILN_LANG_TL_DESCRIPTOR_H
#define KILN_LANG_TL_DESCRIPTOR_H

#include "lang/tl/tensor.h"

extern const RecordClass descriptor_class;

typedef struct {
  Object *base, *shape, *strides;
  Shape block;
  Object *layout; // a named shared layout, or NULL to let Kiln choose
  bool pads_nan;
} DescriptorRequest;

// From the parameters `base, shape, strides, block_shape, ..., padding_option`; without a layout.
DescriptorRequest descriptor_request(Evaluator *ev, const Call *call);
// A descriptor that the kernel makes for itself.
Object *make_descriptor(Evaluator *ev, const DescriptorRequest *request);
// Adds the parameters of a descriptor that the host makes.
Object *bind_descriptor(Evaluator *ev, const KernelArgument *described);
// Appends one i32 for each of the descriptor's dimensions.
void push_block_offsets(Evaluator *ev, const Object *descriptor, Object *offsets, Values *to);
// Fails unless the copy engine can combine elements of this type so.
void check_descriptor_atomic(Evaluator *ev, Atomic kind, Scalar element);

// Adds a parameter to the kernel's record and body. Defined in arguments.c.
Object *add_kernel_parameter(Evaluator *ev, const KernelArgument *described, Parameter parameter,
                             const Type *type);

#endif

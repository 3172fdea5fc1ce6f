#include <string.h>

#include "base/bits.h"
#include "ir/ir.h"

const Layout *intern_layout(Kernel *kernel, const Layout *layout) {
  return layout ? intern(kernel->ctx, &kernel->interned, layout, sizeof *layout) : NULL;
}

const SharedLayout *intern_shared(Kernel *kernel, const SharedLayout *layout) {
  return layout ? intern(kernel->ctx, &kernel->interned, layout, sizeof *layout) : NULL;
}

const Type *intern_type(Kernel *kernel, Type draft) {
  Type type;
  memset(&type, 0, sizeof type);
  type.kind = draft.kind;
  type.element = draft.element;
  type.pointer_depth = draft.pointer_depth;
  type.shape.rank = draft.shape.rank;
  for (int d = 0; d < draft.shape.rank; d++) type.shape.extent[d] = draft.shape.extent[d];
  type.layout = draft.shape.rank ? intern_layout(kernel, draft.layout) : NULL;
  type.shared = intern_shared(kernel, draft.shared);
  return intern(kernel->ctx, &kernel->interned, &type, sizeof type);
}

const Type *scalar_type(Kernel *kernel, Scalar element) {
  return intern_type(kernel, (Type){.element = element});
}

const Type *buffer_type(Kernel *kernel, Scalar element, const Shape *shape,
                        const SharedLayout *shared) {
  return intern_type(
      kernel, (Type){.kind = TYPE_BUFFER, .element = element, .shape = *shape, .shared = shared});
}

const Type *with_element(Kernel *kernel, const Type *type, Scalar element) {
  Type draft = *type;
  draft.element = element;
  draft.pointer_depth = 0;
  return intern_type(kernel, draft);
}

const Type *with_layout(Kernel *kernel, const Type *type, const Layout *layout) {
  return with_shape(kernel, type, &type->shape, layout);
}

const Type *with_shape(Kernel *kernel, const Type *type, const Shape *shape, const Layout *layout) {
  return intern_type(kernel, (Type){.element = type->element,
                                    .pointer_depth = type->pointer_depth,
                                    .shape = *shape,
                                    .layout = layout});
}

const Type *element_type(Kernel *kernel, const Type *type) {
  return with_shape(kernel, type, &(Shape){0}, NULL);
}

const Type *pointee_type(Kernel *kernel, const Type *type) {
  Type draft = *type;
  draft.pointer_depth--;
  return intern_type(kernel, draft);
}

// A buffer whose layout covers its first dimension too is indexed as a slice at the start.
static SharedLayout slot_layout(const Type *buffer) {
  const SharedLayout *whole = buffer->shared;
  if (whole->dims.rank < buffer->shape.rank) return *whole;
  SharedLayout slot = shared_slice(whole, 0, 0, 1);
  Dims dims = {.rank = max_int(whole->dims.rank - 1, 1)};
  for (int d = 1; d < whole->dims.rank; d++) dims.bits[d - 1] = whole->dims.bits[d];
  return shared_reshape(&slot, &dims);
}

const Type *slot_type(Kernel *kernel, const Type *buffer) {
  SharedLayout layout = slot_layout(buffer);
  Type draft = *buffer;
  draft.shape = (Shape){.rank = max_int(buffer->shape.rank - 1, 1), .extent = {1}};
  for (int d = 1; d < buffer->shape.rank; d++) draft.shape.extent[d - 1] = buffer->shape.extent[d];
  draft.shared = &layout;
  return intern_type(kernel, draft);
}

int element_bits(const Type *type) { return type->pointer_depth ? 64 : scalar_bits(type->element); }

int element_bytes(const Type *type) { return divide_up(element_bits(type), 8); }

// Saturates, so that an absurd buffer is reported as too large and never wraps to a small one.
static int bytes_from(const Type *buffer, int first_dim) {
  int64_t bytes = (int64_t)shared_footprint(buffer->shared) * element_bytes(buffer);
  int slot_dims = buffer->shape.rank - buffer->shared->dims.rank;
  for (int d = first_dim; d < slot_dims && bytes < 1 << 30; d++) bytes *= buffer->shape.extent[d];
  return bytes < 1 << 30 ? (int)bytes : 1 << 30;
}

int slot_stride(const Type *buffer) {
  const SharedLayout *layout = buffer->shared;
  if (layout->dims.rank < buffer->shape.rank) return bytes_from(buffer, 1);
  uint32_t first_step = UINT32_C(1) << dim_shift(&layout->dims, 0);
  return padded_offset(layout, (int)apply_bases(&layout->offsets, first_step)) *
         element_bytes(buffer);
}

int buffer_bytes(const Type *buffer) { return bytes_from(buffer, 0); }

// Hardware swizzles by address bits, and its widest pattern repeats after 1,024 bytes. The copy
// engine wants 128 whatever the size, which only a barrier is excused from.
int buffer_alignment(const Type *buffer) {
  int slot_bytes = shared_footprint(buffer->shared) * element_bytes(buffer);
  if (slot_bytes < 16) return 16;
  return min_int(max_int(1 << log2_ceil((uint64_t)slot_bytes), 128), 1024);
}

const char *type_text(Context *ctx, const Type *type) {
  static const char *const kinds[] = {"", "shared ", "descriptor "};
  Text text = {.ctx = ctx};
  text_put(&text, in_tensor_memory(type) ? "tensor memory " : kinds[type->kind]);
  for (int i = 0; i < type->pointer_depth; i++) text_put(&text, "*");
  text_put(&text, scalar_info[type->element].signature_name);
  if (type->shape.rank) text_put(&text, shape_text(ctx, &type->shape));
  return text_string(&text);
}

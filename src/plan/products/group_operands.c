// group_operands.c: the buffers from which the matrix units read their operands.
#include "plan/pipeline/streams.h"
#include "plan/products/dots.h"

Value *transposed_view(Builder *b, Value *buffer) {
  const Type *type = buffer->type;
  Shape shape = {2, {type->shape.extent[1], type->shape.extent[0]}};
  SharedLayout layout = shared_permute(type->shared, (const int[]){1, 0});
  return build_unary(b, OP_BUFFER_VIEW, buffer_type(b->kernel, type->element, &shape, &layout),
                     buffer);
}

// Warpgroups read swizzled rows; rows along M or N only of 16-bit elements. Beside tensor memory
// 8 bits will do, but not the pairs of 4 that a u8 stands for.
static bool group_can_read(const Kernel *kernel, const Type *type, int fast_dim, int depth_dim) {
  bool can_turn =
      element_bits(type) == 16 || (chip_has(kernel->chip, FEATURE_TENSOR_MEMORY) &&
                                   element_bits(type) == 8 && type->element != SCALAR_U8);
  return matrix_swizzle(type, fast_dim) && (fast_dim == depth_dim || can_turn);
}

// The buffer that the tile was loaded from, if a warpgroup can read it there.
static Value *staged_buffer(Builder *b, const Value *tile, int depth_dim) {
  const Node *load = staging_load(tile);
  if (!load) return NULL;
  Value *buffer = operand(load, 0);
  Dims dims = dims_of(&tile->type->shape);
  SharedLayout layout = shared_reshape(buffer->type->shared, &dims);
  const Type *type = buffer_type(b->kernel, tile->type->element, &tile->type->shape, &layout);
  for (int fast_dim = 0; fast_dim < 2; fast_dim++)
    for (int swizzle = matrix_swizzle(tile->type, fast_dim); swizzle >= DEPTH_BYTES; swizzle /= 2) {
      SharedLayout readable =
          swizzled_shared_layout(&dims, 8 * element_bytes(type), swizzle, fast_dim == 0);
      if (group_can_read(b->kernel, tile->type, fast_dim, depth_dim) &&
          type->shared == intern_shared(b->kernel, &readable))
        return type == buffer->type ? buffer : build_unary(b, OP_BUFFER_VIEW, type, buffer);
    }
  return NULL;
}

// Stores the tile where it is defined, so that a loop does not store an invariant again.
static Value *stored_buffer(Dots *d, Value *tile, int depth_dim, Span at) {
  int fast_dim = likely_fast_dim(d, tile);
  if (!group_can_read(d->kernel, tile->type, fast_dim, depth_dim)) fast_dim = depth_dim;
  const Type *type = staging_type(d->kernel, tile->type, fast_dim);
  const void *key[] = {tile, type};
  void **slot = map_slot(d->kernel->ctx, &d->buffers, key, sizeof key);
  if (*slot) return *slot;
  Builder b = tile->node ? builder_after(d->kernel, tile->node)
                         : builder_before(d->kernel, tile->region->first);
  b.at = at;
  b.reason = "the matrix units read this operand from shared memory";
  Value *buffer = build_allocate(&b, type);
  build_node(&b, OP_BUFFER_STORE, OPERANDS(buffer, tile));
  return *slot = buffer;
}

Value *warp_operand(Dots *d, Builder *b, Value *tile, int side, const Layout *layout) {
  enum { MOST_HELD_BYTES = 256 }; // by one thread, round a loop
  bool is_transposed;
  Value *source = before_transposes(tile, &is_transposed);
  const Node *loop = b->region->owner;
  if (loop && loop->op == OP_FOR && !is_inside(defining_region(source), loop) &&
      source->type->shape.rank == 2 &&
      register_count(layout) * element_bytes(tile->type) > MOST_HELD_BYTES) {
    Value *buffer = stored_buffer(d, source, (1 - side) ^ is_transposed, b->at);
    tile = build_unary(b, OP_BUFFER_LOAD, tile->type,
                       is_transposed ? transposed_view(b, buffer) : buffer);
  }
  return convert_operand(d, b, tile, layout);
}

Value *group_operand(Dots *d, Builder *b, Value *tile, int side, const Layout *direct) {
  bool is_transposed;
  Value *source = before_transposes(tile, &is_transposed);
  int depth_dim = (1 - side) ^ is_transposed;
  Value *buffer = staged_buffer(b, source, depth_dim);
  bool is_computed = !made_by(source, OP_LOAD) && defining_region(source) == b->region;
  if (!buffer && direct && is_computed && (!is_transposed || is_unpacked(d, tile)))
    return build_convert(b, tile, direct);
  if (!buffer) buffer = stored_buffer(d, source, depth_dim, b->at);
  return is_transposed ? transposed_view(b, buffer) : buffer;
}

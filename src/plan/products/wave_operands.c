// wave_operands.c: the way from global memory to the operands of AMD's matrix cores.
#include "base/bits.h"
#include "layout/transfer.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/streams.h"
#include "plan/products/dots.h"

// A thread that loads neighbours along K can store them to shared memory together, however the
// tile lies in global memory.
static Layout loading_layout(const Dots *d, const Node *load, int depth_dim) {
  Layout layout = coalesced_layout(d->kernel, load, d->facts, 0);
  Bases *registers = &layout.level[LEVEL_REGISTER];
  uint32_t depth = dim_mask(&layout.dims, depth_dim), wanted = depth & -depth;
  for (int i = 0; i < registers->count && !(registers->basis[0] & depth); i++) {
    if (!(registers->basis[i] & depth)) continue;
    for (Bases *bases = layout.level; bases < layout.level + LEVEL_BLOCK; bases++)
      for (int j = 0; j < bases->count; j++)
        if (bases->basis[j] == wanted) bases->basis[j] = registers->basis[i];
    registers->basis[i] = wanted;
    wanted <<= 1;
  }
  return layout;
}

// The buffer through which a loaded tile reaches `needed`. While there is room, it keeps its bytes
// for a loop's whole trip, so that the barriers of the other operands also order its reuse.
static Value *loaded_buffer(Dots *d, Value *tile, int depth_dim, const Layout *needed) {
  enum { ROOM_FOR_SCRATCH = 4096 };
  const void *key[] = {tile, depth_dim ? d : NULL};
  Value *buffer = map_get(&d->buffers, key, sizeof key);
  if (buffer) return buffer;
  Layout layout = loading_layout(d, tile->node, depth_dim);
  SharedLayout shared = scratch_layout(&layout, needed, element_bytes(tile->type), false, false);
  const Type *type = buffer_type(d->kernel, tile->type->element, &tile->type->shape, &shared);
  Region *body = tile->node->parent;
  int64_t bytes = ROOM_FOR_SCRATCH + buffer_bytes(type);
  for (const Node *node = body->first; node; node = node->next)
    if (node->op == OP_ALLOCATE) bytes += buffer_bytes(result(node, 0)->type);
  bool stays = bytes <= d->kernel->chip->shared_bytes;
  Builder b = builder_after(d->kernel, tile->node), start = builder_before(d->kernel, body->first),
          end = builder_before(d->kernel, body->last);
  start.at = end.at = b.at;
  start.reason = b.reason = "the matrix cores need this operand in another layout";
  buffer = build_allocate(stays ? &start : &b, type);
  build_node(&b, OP_BUFFER_STORE, OPERANDS(buffer, build_convert(&b, tile, &layout)));
  if (stays) build_node(&end, OP_DEALLOCATE, OPERANDS(buffer));
  return *map_slot(d->kernel->ctx, &d->buffers, key, sizeof key) = buffer;
}

// A lane takes 16 bytes along K at once, or the runs of four in which a product left them.
Value *wave_operand(Dots *d, Builder *b, const Node *dot, Value *tile, const MatrixTiling *tiling,
                    int side) {
  Dims dims = dims_of(&tile->type->shape);
  int depth_dim = dims.rank - 1 - side, lanes = d->kernel->chip->warp_size / tiling->mfma_side;
  int width = d->chained[dot->id] & FED_BY_DOT ? 4 : 16 / element_bytes(tile->type);
  Layout layout =
      operand_layout(tiling, side, min_int(width, (1 << dims.bits[depth_dim]) / lanes), &dims);
  bool is_transposed;
  Value *source = before_transposes(tile, &is_transposed);
  bool is_streamed = dims.rank == 2 && made_by(source, OP_LOAD) &&
                     operand(source->node, 0)->id < d->known_values &&
                     source->node->parent == b->region && b->region->owner &&
                     b->region->owner->op == OP_FOR && is_innermost(b->region->owner);
  if (!is_streamed) return build_convert(b, tile, &layout);
  Layout stored = is_transposed ? layout_permute(&layout, (const int[]){1, 0}) : layout;
  Value *buffer = loaded_buffer(d, source, depth_dim ^ is_transposed, &stored);
  return build_unary(b, OP_BUFFER_LOAD, with_layout(b->kernel, tile->type, &layout),
                     is_transposed ? transposed_view(b, buffer) : buffer);
}

// holding.c: a left operand that every trip reads again, such as attention's queries, moves from
// its buffer into spare registers. The products then take a third less of shared memory's
// bandwidth.
#include "plan/pipeline/holding.h"

#include "base/bits.h"
#include "layout/matrix.h"
#include "plan/pipeline/pressure.h"

// The tile's type in registers; NULL if warps share rows, and so would hold them twice.
static const Type *held_type(Kernel *kernel, const Node *product) {
  const Type *left = operand(product, 0)->type, *sums = result(product, 0)->type;
  Dims dims = dims_of(&sums->shape), own = dims_of(&left->shape);
  MatrixTiling tiling = {.warpgroup = true,
                         .warp_bits = {log2_floor((uint64_t)kernel->options.warps)},
                         .instruction_n = 1 << min_int(dims.bits[1], 8)};
  Layout by_rows = accumulator_layout(&tiling, &dims);
  if (sums->shape.extent[0] < 16 * kernel->options.warps ||
      with_layout(kernel, sums, &by_rows) != sums)
    return NULL;
  Layout layout = operand_layout(&tiling, 0, 4 / element_bytes(left), &own);
  return with_shape(kernel, scalar_type(kernel, left->element), &left->shape, &layout);
}

static Value *view_again(Builder *b, Value *buffer) {
  if (!made_by(buffer, OP_BUFFER_VIEW)) return buffer;
  return build_unary(b, OP_BUFFER_VIEW, buffer->type, view_again(b, operand(buffer->node, 0)));
}

// `plan` fills an operand's buffer once, where it allocates it.
static bool reads_invariant(const Node *product) {
  const Node *loop = product->parent->owner;
  return is_buffer(operand(product, 0)) && loop && loop->op == OP_FOR &&
         !is_inside(defining_region(viewed_buffer(operand(product, 0))), loop);
}

bool hold_left_operands(Kernel *kernel, int spare_registers) {
  LIST(Node *) products = {0};
  int reserved = 0; // for an operand that is to stay in flight: see skew.c
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_GROUP_MMA) continue;
    if (reads_invariant(node)) PUSH(kernel->ctx, products, node);
    if (is_tile(operand(node, 0)))
      reserved = max_int(reserved, tile_registers(operand(node, 0)->type));
  }
  Map held = {0};
  bool has_changed = false;
  for (int i = 0; i < products.count; i++) {
    Node *product = products.items[i];
    const Type *type = held_type(kernel, product);
    if (!type) continue;
    const Value *buffer = viewed_buffer(operand(product, 0));
    const void *key[] = {buffer, operand(product, 0)->type, type};
    void **tile = map_slot(kernel->ctx, &held, key, sizeof key);
    if (!*tile) {
      if (tile_registers(type) > spare_registers - reserved) continue;
      spare_registers -= tile_registers(type);
      Builder b = builder_before(kernel, ancestor_in(defining_region(buffer), product));
      b.reason = "the products of every trip read this operand from registers";
      *tile = build_unary(&b, OP_BUFFER_LOAD, type, view_again(&b, operand(product, 0)));
    }
    product->operands.items[0] = *tile;
    has_changed = true;
  }
  return has_changed;
}

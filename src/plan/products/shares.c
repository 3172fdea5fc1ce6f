// shares.c: a loop's product of a few rows gives each warp a share of K, and not of the columns.
//
// A warp then reads only its share of the left operand, where it would read all of it. The warps'
// sums are added after the loop.
#include "base/bits.h"
#include "plan/layouts/costs.h"
#include "plan/products/dots.h"

enum { SUMS = 2, MOST_ROWS = 32, MOST_SUMS = 2048, FIRST_STATE = 3 };

static bool only_accumulates(Kernel *kernel, const Node *dot) {
  const Value *state = operand(dot, SUMS), *sums = result(dot, 0);
  const Node *loop = dot->parent->owner;
  if (!loop || loop->op != OP_FOR || state->region != dot->parent ||
      operand(dot->parent->last, state->index - 1) != sums)
    return false;
  const int *uses = count_uses(kernel);
  return uses[state->id] == 1 && uses[sums->id] == 1;
}

static bool gains_by_shares(Kernel *kernel, const Node *dot, int warps) {
  const Type *left = operand(dot, 0)->type, *sums = result(dot, 0)->type;
  if (sums->shape.rank != 2 || element_bits(sums) != 32 || warps == 1) return false;
  int rows = sums->shape.extent[0], columns = sums->shape.extent[1], depth = left->shape.extent[1];
  return rows <= MOST_ROWS && rows * columns <= MOST_SUMS && columns < 2 * rows * warps &&
         is_power_of_two((uint64_t)depth) && depth * element_bytes(left) >= warps * DEPTH_BYTES &&
         only_accumulates(kernel, dot);
}

// Cuts dimension `dim` of a matrix into shares, and puts them first.
static Value *in_shares(Builder *b, Value *matrix, int dim, int count, bool is_transposed) {
  static const int orders[2][2][3] = {{{0, 1, 2}, {0, 2, 1}}, {{1, 0, 2}, {1, 2, 0}}};
  const int *extent = matrix->type->shape.extent;
  Shape cut = dim ? (Shape){3, {extent[0], count, extent[1] / count}}
                  : (Shape){3, {count, extent[0] / count, extent[1]}};
  return permuted(b, reshaped(b, matrix, cut), orders[dim][is_transposed]);
}

// One exchange brings each element's shares to one thread.
static Value *build_sum_of_shares(Builder *b, Value *shares, bool is_transposed) {
  static const int swapped[] = {0, 2, 1};
  if (is_transposed) shares = permuted(b, shares, swapped);
  Dims dims = dims_of(&shares->type->shape);
  Layout together = row_major_layout(b->kernel, b->region, shares->type, dim_mask(&dims, 0));
  return summed(b, build_convert(b, build_convert(b, shares, &together), NULL), 0);
}

// Unpacked weights go on the left: that operand's registers interleave two rows, as no load does.
void share_depth(const Dots *d, Node *dot) {
  Kernel *kernel = d->kernel;
  int warps = warps_at(kernel, dot->parent);
  if (!gains_by_shares(kernel, dot, warps)) return;
  const int *extent = result(dot, 0)->type->shape.extent;
  bool swaps = is_unpacked(d, operand(dot, 1)) && extent[1] >= 16;
  Builder b = builder_before(kernel, dot);
  Value *cut[] = {in_shares(&b, operand(dot, 0), 1, warps, swaps),
                  in_shares(&b, operand(dot, 1), 0, warps, swaps)};
  for (int side = 0; side < 2; side++) dot->operands.items[side] = cut[side ^ swaps];

  Shape shape = {3, {warps, extent[swaps], extent[!swaps]}};
  const Type *shared = with_shape(kernel, result(dot, 0)->type, &shape, NULL);
  Node *loop = dot->parent->owner;
  int slot = operand(dot, SUMS)->index - 1;
  b = builder_after(kernel, loop);
  Node *total = build_node(&b, OP_ADD, OPERANDS(operand(loop, FIRST_STATE + slot), NULL));
  Value *shares = hand_on(kernel, result(loop, slot), total);
  shares->type = operand(dot, SUMS)->type = result(dot, 0)->type = shared;
  b = builder_before(kernel, total);
  total->operands.items[1] = build_sum_of_shares(&b, shares, swaps);
  b = builder_before(kernel, loop);
  loop->operands.items[FIRST_STATE + slot] = build_bits(&b, shared, 0);
  add_remark(kernel, dot->at, "each warp takes a share of the depth");
}

// columns.c: lets the narrow accesses of a row share one address.
//
// In `base + (start + column)` the 32-bit sum may wrap between any two columns unless `start` is
// aligned, so each element needs an address of its own. On the premise that it does not, this
// becomes `(base + start) + column`, and the columns go into the instructions as constants.
#include <stdlib.h>

#include "analysis/facts.h"
#include "plan/premises.h"
#include "plan/steps.h"

// A row that wrapped would end below FLOOR, since it reaches no further than that.
enum { FLOOR = -(1 << 30), WIDE_BYTES = 16, FEWEST_ADDRESSES = 16 };

// From one element to the next along `dim`, or 0 if that varies.
static int even_step(const Facts *offsets, const Dims *dims, int dim) {
  int first = dim_shift(dims, dim), step = dims->bits[dim] ? offsets->step[first] : 0;
  for (int i = 0; i < dims->bits[dim]; i++)
    if (!(offsets->exact >> (first + i) & 1) ||
        offsets->step[first + i] != step * (INT64_C(1) << i))
      return 0;
  return llabs(step) << dims->bits[dim] < -FLOOR ? step : 0;
}

// Does a thread work out many addresses along `dim`, each for a few bytes?
static bool has_many_addresses(Kernel *kernel, const Value *pointers, const Facts *facts, int dim) {
  const Layout *layout = pointers->type->layout;
  const Bases *registers = &layout->level[LEVEL_REGISTER];
  int addresses = 1, bytes = element_bytes(pointee_type(kernel, pointers->type));
  for (int i = 0; i < registers->count; i++) {
    uint32_t along = registers->basis[i] & dim_mask(&layout->dims, dim);
    if (along & ~facts[pointers->id].exact) addresses *= 2;
    else if (along) bytes *= 2;
  }
  return addresses >= FEWEST_ADDRESSES && bytes < WIDE_BYTES;
}

static void split_off_columns(Kernel *kernel, Node *node, int dim, int step) {
  Builder b = builder_before(kernel, node);
  Value *offsets = operand(node, 1);
  Value *columns = build_binary(&b, OP_MUL, build_coordinate(&b, offsets->type, dim),
                                build_number(&b, offsets->type, step));
  Value *starts = build_binary(&b, OP_SUB, offsets, columns);
  node->operands.items[0] = build_binary(&b, OP_OFFSET, operand(node, 0), starts);
  node->operands.items[1] = columns;
}

void share_row_addresses(Kernel *kernel) {
  if (!kernel->options.may_assume) return;
  const Facts *facts = find_facts(kernel);
  Premises premises = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_OFFSET || !is_tile(result(node, 0))) continue;
    const Value *offsets = operand(node, 1);
    Dims dims = dims_of(&offsets->type->shape);
    for (int d = dims.rank - 1; d >= 0 && offsets->type->element == SCALAR_I32; d--) {
      int step = even_step(&facts[offsets->id], &dims, d);
      if (!step || !has_many_addresses(kernel, result(node, 0), facts, d)) continue;
      if (launch_knowledge(&premises, offsets) != KNOWN_NOT &&
          try_assuming_at_least(&premises, offsets, FLOOR))
        split_off_columns(kernel, node, d, step);
      break;
    }
  }
}

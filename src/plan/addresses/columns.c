// columns.c: lets the narrow accesses of a row share one address.
//
// In `base + (start + column)` the 32-bit sum may wrap between any two columns unless `start` is
// aligned, so each element needs an address of its own. On the premise that it does not, this
// becomes `(base + start) + column`, and the columns go into the instructions as constants.
#include "plan/addresses/columns.h"

#include <stdlib.h>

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

static int column_step(const Value *pointers, const Facts *facts, int dim) {
  const Value *offsets = made_by(pointers, OP_OFFSET) ? operand(pointers->node, 1) : NULL;
  if (!offsets || offsets->type->element != SCALAR_I32) return 0;
  Dims dims = dims_of(&offsets->type->shape);
  return even_step(&facts[offsets->id], &dims, dim);
}

bool split_off_columns(Premises *premises, const Value *pointers, const Facts *facts, int dim) {
  int step = column_step(pointers, facts, dim);
  if (!step || !premises->kernel->options.may_assume) return false;
  Node *node = pointers->node;
  Value *offsets = operand(node, 1);
  if (launch_knowledge(premises, offsets) == KNOWN_NOT ||
      !try_assuming_at_least(premises, offsets, FLOOR))
    return false;
  Builder b = builder_before(premises->kernel, node);
  Value *columns = build_binary(&b, OP_MUL, build_coordinate(&b, offsets->type, dim),
                                build_number(&b, offsets->type, step));
  Value *starts = build_binary(&b, OP_SUB, offsets, columns);
  node->operands.items[0] = build_binary(&b, OP_OFFSET, operand(node, 0), starts);
  node->operands.items[1] = columns;
  return true;
}

void share_row_addresses(Kernel *kernel) {
  if (!kernel->options.may_assume) return;
  const Facts *facts = find_facts(kernel);
  Premises premises = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_OFFSET || !is_tile(result(node, 0))) continue;
    const Value *pointers = result(node, 0);
    for (int d = pointers->type->shape.rank - 1; d >= 0; d--) {
      if (!column_step(pointers, facts, d) || !has_many_addresses(kernel, pointers, facts, d))
        continue;
      split_off_columns(&premises, pointers, facts, d);
      break;
    }
  }
}

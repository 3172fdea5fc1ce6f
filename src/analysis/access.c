#include "analysis/access.h"

#include "base/bits.h"

enum { WIDEST_ACCESS_BYTES = 16 };

static bool takes_pointers(const Node *node) {
  return node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC ||
         node->op == OP_COPY_ASYNC;
}

bool is_tile_access(const Node *node) { return takes_pointers(node) && is_tile(operand(node, 0)); }

int accessed_bytes(const Node *access) {
  const Type *pointer = operand(access, 0)->type;
  return pointer->pointer_depth > 1 ? 8 : scalar_bytes(pointer->element);
}

// The index bits that never lead from an element into padding.
static uint32_t unpadded_bits(const Shape *shape) {
  Dims dims = dims_of(shape);
  uint32_t bits = 0;
  for (int d = 0; d < shape->rank; d++)
    bits |= (uint32_t)low_bits(trailing_zeros((uint64_t)shape->extent[d])) << dim_shift(&dims, d);
  return bits;
}

static int bits_under(const Value *mask, bool may_straddle, const Node *access, const Facts *facts,
                      const Bases *bases) {
  const Facts *pointer = &facts[operand(access, 0)->id];
  uint32_t usable = pointer->exact & unpadded_bits(&operand(access, 0)->type->shape);
  if (mask) usable &= constant_bits(&facts[mask->id]);
  uint32_t run = 0;
  int count = 0;
  for (int bytes = accessed_bytes(access); count < bases->count && bytes < WIDEST_ACCESS_BYTES;
       count++, bytes *= 2) {
    uint32_t basis = bases->basis[count];
    run |= basis;
    if (!is_power_of_two(basis) || !(usable & basis) ||
        pointer->step[trailing_zeros(basis)] != bytes ||
        (!may_straddle && zeros_outside(pointer, run) <= log2_floor((uint64_t)bytes)))
      break;
  }
  return count;
}

int vector_bits(const Node *access, const Facts *facts, const Bases *bases) {
  return bits_under(operand(access, 1), false, access, facts, bases);
}

// Is it made of bounds on an index, which are the same for all elements?
static bool is_interval(const Value *mask, const Facts *facts, uint32_t bits, int depth) {
  enum { MOST_DEPTH = 6 };
  const Node *node = mask->node;
  if (!(bits & ~constant_bits(&facts[mask->id]))) return true;
  if (!node || depth == MOST_DEPTH) return false;
  if (node->op == OP_RESHAPE || node->op == OP_CONVERT)
    return is_interval(operand(node, 0), facts, bits, depth + 1);
  if (node->op == OP_AND)
    return is_interval(operand(node, 0), facts, bits, depth + 1) &&
           is_interval(operand(node, 1), facts, bits, depth + 1);
  if (node->op != OP_LT && node->op != OP_LE) return false;
  return !(bits & ~(facts[operand(node, 0)->id].exact & facts[operand(node, 1)->id].exact));
}

bool has_ragged_end(const Node *access, const Facts *facts) {
  enum { LONG_ROW = 512 };
  const Value *mask = operand(access, 1);
  if (!mask || (access->op != OP_LOAD && access->op != OP_STORE) ||
      access->attributes.flags & FLAG_VOLATILE)
    return false;
  const Shape *shape = &mask->type->shape;
  Dims dims = dims_of(shape);
  bool is_row = false;
  for (int d = 0; d < shape->rank; d++)
    is_row |= shape->extent[d] >= LONG_ROW && dims.bits[d] == index_bits(&dims);
  if (!is_row || !is_interval(mask, facts, (uint32_t)low_bits(index_bits(&dims)), 0)) return false;
  Bases order = {0};
  while (order.count < index_bits(&dims)) add_basis(&order, UINT32_C(1) << order.count);
  return bits_under(NULL, false, access, facts, &order) > vector_bits(access, facts, &order);
}

int whole_vector_bits(const Node *access, const Facts *facts, const Bases *bases) {
  bool straddles = access->attributes.flags & FLAG_STRADDLES;
  const Value *mask = straddles || has_ragged_end(access, facts) ? NULL : operand(access, 1);
  return bits_under(mask, straddles, access, facts, bases);
}

// A run of registers ascends through memory only if no other basis flips the run's bits.
static int undisturbed_bits(const Layout *layout, int count) {
  uint32_t others = 0;
  for (int level = 0; level < LEVEL_COUNT; level++)
    for (int i = level == LEVEL_REGISTER ? count : 0; i < layout->level[level].count; i++)
      others |= layout->level[level].basis[i];
  int kept = 0;
  while (kept < count && !(layout->level[LEVEL_REGISTER].basis[kept] & others)) kept++;
  return kept;
}

void measure_access(Node *node, const Facts *facts) {
  const Layout *layout = operand(node, 0)->type->layout;
  Access *access = &node->attributes.access;
  access->vector = access->whole_vector = 1;
  if (!layout) return;
  const Bases *registers = &layout->level[LEVEL_REGISTER];
  access->vector <<= undisturbed_bits(layout, vector_bits(node, facts, registers));
  access->whole_vector <<= undisturbed_bits(layout, whole_vector_bits(node, facts, registers));
}

// Its maker has aligned its pointers.
static bool is_odd_copy(const Node *node) {
  return node->op == OP_COPY_ASYNC && node->attributes.flags & FLAG_STRADDLES;
}

void measure_accesses(Kernel *kernel) {
  const Facts *facts = find_facts(kernel);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (takes_pointers(node) && !is_odd_copy(node)) measure_access(node, facts);
}

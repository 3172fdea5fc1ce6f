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

int vector_bits(const Node *access, const Facts *facts, const Bases *bases) {
  const Value *mask = operand(access, 1);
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
        zeros_outside(pointer, run) <= log2_floor((uint64_t)bytes))
      break;
  }
  return count;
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

void measure_accesses(Kernel *kernel) {
  const Facts *facts = find_facts(kernel);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!takes_pointers(node)) continue;
    const Layout *layout = operand(node, 0)->type->layout;
    int bits = 0;
    if (layout)
      bits = undisturbed_bits(layout, vector_bits(node, facts, &layout->level[LEVEL_REGISTER]));
    node->attributes.access.vector = 1 << bits;
  }
}

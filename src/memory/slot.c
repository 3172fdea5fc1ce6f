#include "memory/slot.h"

#include "base/bits.h"

enum { MAX_DEPTH = 8, MAX_CONSTANT = 1 << 16 };

// Euclid's, so 0 (an exact equality) gives way to any modulus.
static int common_modulus(int a, int b) { return b ? common_modulus(b, a % b) : a; }

static bool small_constant(const Value *value, int *number) {
  int64_t wide;
  if (!constant_integer(value, &wide) || wide < -MAX_CONSTANT || wide > MAX_CONSTANT) return false;
  *number = (int)wide;
  return true;
}

static Slot moved(Slot slot, int by) {
  slot.offset += by;
  if (slot.modulus) slot.offset = (slot.offset % slot.modulus + slot.modulus) % slot.modulus;
  return slot;
}

static Slot reduced(Slot slot, int modulus) {
  slot.modulus = common_modulus(slot.modulus, modulus);
  return moved(slot, 0);
}

// The n of `x == n ? 0 : x` or `x != n ? x : 0`, which is congruent to x. Else 0.
static int wrap_point(const Node *select, const Value **x) {
  const Value *condition = operand(select, 0);
  if (!made_by(condition, OP_EQ) && !made_by(condition, OP_NE)) return 0;
  int zero_at = made_by(condition, OP_EQ) ? 1 : 2, zero, limit;
  *x = operand(select, 3 - zero_at);
  if (!small_constant(operand(select, zero_at), &zero) || zero != 0) return 0;
  for (int i = 0; i < 2; i++)
    if (operand(condition->node, i) == *x && small_constant(operand(condition->node, !i), &limit))
      return max_int(limit, 0);
  return 0;
}

static Slot describe(const Value *index, int depth) {
  const Node *node = index->node;
  Slot itself = {.symbol = index};
  if (!node || depth == MAX_DEPTH) return itself;
  if (node->op == OP_SELECT) {
    const Value *x;
    int modulus = wrap_point(node, &x);
    return modulus ? reduced(describe(x, depth + 1), modulus) : itself;
  }
  if (node->operands.count != 2 || !has_trait(node, ELEMENTWISE)) return itself;
  int n, variable = has_trait(node, COMMUTES) && made_by(operand(node, 0), OP_CONST);
  if (!small_constant(operand(node, !variable), &n)) return itself;
  Slot inner = describe(operand(node, variable), depth + 1);
  if (node->op == OP_ADD) return moved(inner, n);
  if (node->op == OP_SUB) return moved(inner, -n);
  if (node->op == OP_REM && n > 0) return reduced(inner, n);
  if (node->op == OP_AND && n > 0 && is_power_of_two((uint64_t)n + 1)) return reduced(inner, n + 1);
  if (node->op == OP_XOR && n == 1) return reduced(moved(inner, 1), 2);
  return itself;
}

// A modulus keeps the offsets finite, so that the analysis of a loop comes to an end.
Slot slot_of(const Value *index, int count) {
  Slot slot = describe(index, 0);
  return slot.modulus ? slot : reduced(slot, count);
}

bool slots_differ(Slot a, Slot b) {
  return a.symbol && a.symbol == b.symbol &&
         (a.offset - b.offset) % common_modulus(a.modulus, b.modulus) != 0;
}

Slot slot_on_next_trip(Slot slot, const Node *loop) {
  const Value *symbol = slot.symbol;
  if (!symbol || !is_inside(defining_region(symbol), loop)) return slot;
  if (loop->op != OP_FOR || symbol->region != region(loop, 0)) return (Slot){0};
  Slot next = {.symbol = symbol};
  if (symbol->index > 0) next = describe(operand(symbol->region->last, symbol->index - 1), 0);
  else if (!small_constant(operand(loop, 2), &next.offset)) return (Slot){0};
  if (next.symbol != symbol) return (Slot){0};
  return reduced(moved(slot, -next.offset), next.modulus);
}

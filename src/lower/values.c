// values.c: ops that make values from nothing, or only rename the registers of others.
#include "layout/tensor_memory.h"
#include "lower/ops.h"

void lower_nothing(Lowering *l, const Node *node) {
  (void)l;
  (void)node;
}

bool is_uniform(const Value *x) {
  while (is_tile(x) && x->node && (x->node->op == OP_BROADCAST || x->node->op == OP_RESHAPE))
    x = operand(x->node, 0);
  return !is_tile(x) || made_by(x, OP_CONST);
}

void lower_same(Lowering *l, const Node *node) {
  l->terms[result(node, 0)->id] = terms_of(l, operand(node, 0));
}

// The compiler's own loops and roles hold the whole kernel; the author's control flow may not run.
static bool is_unconditional(const Node *node) {
  for (const Node *owner = node->parent->owner; owner; owner = owner->parent->owner)
    if (owner->op != OP_ROLES && !(owner->op == OP_FOR && owner->reason)) return false;
  return true;
}

// Only a promise about a parameter holds for its term everywhere.
void lower_hint(Lowering *l, const Node *node) {
  lower_same(l, node);
  const Value *x = operand(node, 0);
  if (node->attributes.mode != HINT_MULTIPLE_OF || is_float(x->type)) return;
  if (x->region != l->kernel->body || !is_unconditional(node)) return;
  uint64_t unit = (uint64_t)node->attributes.list[0];
  if (unit) narrow_bounds(term_of(l, x), (Bounds){~low_bits(trailing_zeros(unit)), UINT64_MAX});
}

void lower_constant(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  Term *value = term_constant(l->thread, term_bits(type), (uint64_t)node->attributes.number);
  if (node->attributes.flags & FLAG_UNDEFINED) value = term_undefined(l->thread, term_bits(type));
  Term **out = define_terms(l, result(node, 0));
  EACH_REGISTER (reg, l, type) out[reg] = value;
}

void lower_range(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  Term **out = define_terms(l, result(node, 0));
  Term *shared = thread_part(l, type->layout);
  EACH_REGISTER (reg, l, type) {
    uint32_t own = apply_bases(&type->layout->level[LEVEL_REGISTER], (uint32_t)reg);
    Term *index = term_with(l->thread, T_XOR, shared, own);
    out[reg] = term_with(l->thread, T_ADD, index, node->attributes.number);
  }
}

void lower_program(Lowering *l, const Node *node) {
  Special which = node->op == OP_PROGRAM_ID ? SPECIAL_PROGRAM : SPECIAL_PROGRAMS;
  define_term(l, result(node, 0), l->target->special(l, which, node->attributes.axis));
}

static int address_unit(const Type *buffer) { return in_tensor_memory(buffer) ? COLUMN_STEP : 1; }

void lower_allocate(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  Term *base = in_tensor_memory(type) ? term_of(l, operand(node, 0)) : l->target->shared_base(l);
  define_term(l, result(node, 0),
              term_with(l->thread, T_ADD, base, node->attributes.number / address_unit(type)));
}

void lower_buffer_index(Lowering *l, const Node *node) {
  const Value *buffer = operand(node, 0);
  Term *slot = term_resize(l->thread, term_of(l, operand(node, 1)), 32, true);
  Term *offset =
      term_with(l->thread, T_MUL, slot, slot_stride(buffer->type) / address_unit(buffer->type));
  define_term(l, result(node, 0), term_add(l->thread, term_of(l, buffer), offset));
}

void lower_barrier(Lowering *l, const Node *node) {
  (void)node;
  l->target->barrier(l);
}

// Rearranging.

static uint32_t broadcast_bits(const Type *from, const Type *to) {
  uint32_t bits = 0;
  for (int dim = 0; dim < to->shape.rank; dim++)
    if (from->shape.extent[dim] == 1) bits |= dim_mask(&to->layout->dims, dim);
  return bits;
}

// The linear part of the map from an index of the result to one of the operand.
static uint32_t source_index(const Node *node, uint32_t index) {
  const Type *from = operand(node, 0)->type, *to = result(node, 0)->type;
  switch (node->op) {
  case OP_BROADCAST: return squeeze_bits(index, broadcast_bits(from, to));
  case OP_JOIN: return index >> 1;
  case OP_SPLIT: return index << 1;
  case OP_PERMUTE: {
    int inverse[MAX_RANK];
    for (int dim = 0; dim < to->shape.rank; dim++) inverse[node->attributes.list[dim]] = dim;
    return permute_index(&to->layout->dims, inverse, index);
  }
  default: return index;
  }
}

static bool stays_in_thread(const Node *node, const Layout *from, const Layout *to) {
  for (Level level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < to->level[level].count; i++) {
      uint32_t basis = to->level[level].basis[i];
      if (source_index(node, basis) != from->level[level].basis[i]) return false;
      if (node->op == OP_JOIN && basis & 1) return false;
    }
  return true;
}

static uint32_t register_holding(Lowering *l, const Span2 *registers, uint32_t index) {
  uint64_t reg = 0;
  REQUIRE(l->ctx, l->thread->at, span_solve(registers, index, &reg));
  return (uint32_t)reg;
}

// Each register bit of the result selects some register bits of the operand.
static void rearrange_result(Lowering *l, const Node *node, int which) {
  static const Layout scalar_layout;
  const Type *type = result(node, which)->type;
  const Layout *from = operand(node, 0)->type->layout;
  const Layout *to = type->layout ? type->layout : &scalar_layout;
  Term **out = define_terms(l, result(node, which));
  Bases sources = {0};
  uint32_t first = 0;
  if (from) {
    REQUIRE(l->ctx, node->at, stays_in_thread(node, from, to));
    Span2 registers = span_of(&from->level[LEVEL_REGISTER]);
    for (int i = 0; i < to->level[LEVEL_REGISTER].count; i++) {
      uint32_t index = source_index(node, to->level[LEVEL_REGISTER].basis[i]);
      add_basis(&sources, register_holding(l, &registers, index));
    }
    first = register_holding(l, &registers, (uint32_t)which);
  }
  EACH_REGISTER (reg, l, type) {
    int side = node->op == OP_JOIN && apply_bases(&to->level[LEVEL_REGISTER], (uint32_t)reg) & 1;
    out[reg] = terms_of(l, operand(node, side))[first ^ apply_bases(&sources, (uint32_t)reg)];
  }
}

void lower_rearrange(Lowering *l, const Node *node) {
  for (int i = 0; i < node->results.count; i++) rearrange_result(l, node, i);
}

#include "plan/layouts/relations.h"

#include "base/bits.h"

static bool shrinks(const Node *node) {
  return node->op == OP_REDUCE || node->op == OP_SPLIT || node->op == OP_HISTOGRAM;
}

static bool passes_values(const Node *node) {
  return is_control_flow(node) || node->op == OP_YIELD || node->op == OP_GROUP_WAIT;
}

Value *principal_tile(const Node *node) {
  if (passes_values(node)) return NULL;
  Value *tile = node->results.count ? result(node, 0) : NULL;
  if (shrinks(node) || node->op == OP_STORE || node->op == OP_COPY_ASYNC ||
      (!tile && node->operands.count && has_trait(node, ELEMENTWISE)))
    tile = operand(node, 0);
  return is_tile(tile) ? tile : NULL;
}

static bool shares_own_layout(const Node *node, int i) {
  if (node->op == OP_GATHER || node->op == OP_BUFFER_GATHER) return i == 1;
  return has_trait(node, ELEMENTWISE | READS_GLOBAL | WRITES_GLOBAL) || shrinks(node) ||
         node->op == OP_SCAN || node->op == OP_CONVERT;
}

static Dims operand_dims(const Node *node) { return dims_of(&operand(node, 0)->type->shape); }
static Dims result_dims(const Node *node) { return dims_of(&result(node, 0)->type->shape); }

static const Layout *kept(Kernel *kernel, Layout layout) { return intern_layout(kernel, &layout); }

const Layout *layout_of_operand(Kernel *kernel, const Node *node, int i, const Layout *own) {
  if (!is_tile(operand(node, i))) return NULL;
  if (shares_own_layout(node, i)) return own;
  Dims dims = operand_dims(node);
  int inverse[MAX_RANK];
  uint32_t opened = 0;
  switch (node->op) {
  case OP_RESHAPE:
  case OP_RESIZE: return kept(kernel, layout_reshape(own, &dims));
  case OP_JOIN: return kept(kernel, layout_squeeze(own, 1, &dims));
  case OP_PERMUTE:
    for (int d = 0; d < dims.rank; d++) inverse[node->attributes.list[d]] = d;
    return kept(kernel, layout_permute(own, inverse));
  case OP_BROADCAST:
    for (int d = 0; d < dims.rank; d++)
      if (dims.bits[d] != own->dims.bits[d]) opened |= dim_mask(&own->dims, d);
    return kept(kernel, layout_squeeze(own, opened, &dims));
  default: return NULL;
  }
}

const Layout *layout_of_results(Kernel *kernel, const Node *node, const Layout *own) {
  if (!node->results.count || !is_tile(result(node, 0)) || node->op == OP_HISTOGRAM) return NULL;
  if (!shrinks(node)) return own;
  Dims dims = result_dims(node);
  uint32_t dropped = node->op == OP_SPLIT ? 1 : dim_mask(&own->dims, node->attributes.axis);
  return kept(kernel, layout_squeeze(own, dropped, &dims));
}

const Layout *own_from_operand(Kernel *kernel, const Node *node, int i, const Layout *given) {
  if (shares_own_layout(node, i)) return given;
  Dims dims = result_dims(node);
  switch (node->op) {
  case OP_RESHAPE:
  case OP_RESIZE: return kept(kernel, layout_reshape(given, &dims));
  case OP_PERMUTE: return kept(kernel, layout_permute(given, node->attributes.list));
  case OP_JOIN: return kept(kernel, layout_spread(given, 1, &dims, true));
  default: return NULL;
  }
}

const Layout *own_from_result(Kernel *kernel, const Node *node, const Layout *given) {
  if (node->op != OP_SPLIT) return shrinks(node) ? NULL : given;
  Dims dims = operand_dims(node);
  return kept(kernel, layout_spread(given, 1, &dims, true));
}

// Packed assembly may mix the bits of its elements, which authors take to be neighbours in a row.
// Threads that differed in the pack's bits take over the last registers instead.
static Layout with_whole_packs(const Layout *wish, uint32_t pack) {
  uint32_t mask = (pack - 1) & (uint32_t)low_bits(index_bits(&wish->dims));
  Layout packs = layout_squeeze(wish, mask, &wish->dims);
  Bases *registers = &packs.level[LEVEL_REGISTER];
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < packs.level[level].count && registers->count; i++) {
      if (packs.level[level].basis[i] || !wish->level[level].basis[i]) continue;
      packs.level[level].basis[i] = registers->basis[--registers->count];
      registers->basis[registers->count] = 0;
    }
  return layout_spread(&packs, mask, &wish->dims, true);
}

// Joining and splitting need both halves of a pair in one thread.
const Layout *legal_own_layout(Kernel *kernel, const Node *node, const Layout *wish) {
  bool is_packed = (node->op == OP_ASM || node->op == OP_MAP) && node->attributes.number > 1;
  if (is_packed && !kernel->is_gluon && is_power_of_two((uint64_t)node->attributes.number))
    return kept(kernel, with_whole_packs(wish, (uint32_t)node->attributes.number));
  if (node->op != OP_JOIN && node->op != OP_SPLIT) return wish;
  Layout layout = *wish;
  Bases *registers = &layout.level[LEVEL_REGISTER];
  int mentions = 0;
  uint32_t *pair = NULL;
  for (Bases *bases = layout.level; bases < layout.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++) {
      mentions += (int)(bases->basis[i] & 1);
      if (bases->basis[i] == 1) pair = &bases->basis[i];
    }
  if (mentions != 1 || !pair || !registers->count) {
    Layout halves = layout_squeeze(wish, 1, &wish->dims);
    return kept(kernel, layout_spread(&halves, 1, &wish->dims, true));
  }
  Span2 held = span_of(registers);
  if (span_solve(&held, 1, NULL)) return wish;
  *pair = registers->basis[0];
  registers->basis[0] = 1;
  return kept(kernel, layout);
}

static Value *yielded_to(const Node *yield, int i) {
  const Node *owner = yield->parent->owner;
  if (!owner || !passes_values(owner)) return NULL;
  if (owner->op == OP_FOR) return argument(yield->parent, 1 + i);
  if (owner->op != OP_WHILE) return result(owner, i);
  if (yield->parent == region(owner, 1)) return argument(region(owner, 0), i);
  return i ? argument(region(owner, 1), i - 1) : NULL;
}

Value *passed_to(const Node *node, int i) {
  switch (node->op) {
  case OP_FOR: return i < 3 ? NULL : argument(region(node, 0), i - 2);
  case OP_WHILE: return argument(region(node, 0), i);
  case OP_GROUP_WAIT: return result(node, i);
  case OP_YIELD: return yielded_to(node, i);
  default: return NULL;
  }
}

Value *twin_of(const Value *value) {
  const Node *loop = value->node ? value->node : value->region->owner;
  if (!loop || (loop->op != OP_FOR && loop->op != OP_WHILE)) return NULL;
  const Region *body = region(loop, loop->regions.count - 1);
  int first = loop->op == OP_FOR;
  if (value->node) return argument(body, first + value->index);
  return value->region == body ? result(loop, value->index - first) : NULL;
}

#include "expand/expand.h"

#include "expand/expansion.h"

// Larger buffers save a few barriers, and cost the blocks that would run side by side.
enum { MIN_SCRATCH_BUDGET = 2 << 10, MAX_SCRATCH_BUDGET = 32 << 10 };

static const struct {
  Expander *expand;
  const char *reason;
} expansions[OP_COUNT] = {
    [OP_CONVERT] = {expand_convert, "a change of layout"},
    [OP_REDUCE] = {expand_reduce, "a reduction across warps"},
    [OP_SCAN] = {expand_scan, "a scan across warps"},
    [OP_GATHER] = {expand_gather, "a gather across warps"},
    [OP_HISTOGRAM] = {expand_histogram, "a histogram's bins"},
    [OP_BUFFER_LOAD] = {expand_buffer_load, "a load from other blocks"},
    [OP_BUFFER_STORE] = {expand_buffer_store, "a store for other blocks"},
    [OP_TMA_LOAD] = {expand_tma_load, "other blocks must have initialised their mbarriers"},
    [OP_TRY_CANCEL] = {expand_try_cancel, "other blocks must have initialised their mbarriers"},
    [OP_MBARRIER_EXPECT] = {expand_mbarrier_arrive, "another block keeps the mbarrier"},
    [OP_MBARRIER_ARRIVE] = {expand_mbarrier_arrive, "another block keeps the mbarrier"},
    [OP_ATOMIC] = {expand_atomic, "an atomic's old value goes to the threads that repeat it"},
    [OP_BUFFER_GATHER] = {expand_indexed_access, "a gather from other blocks"},
    [OP_BUFFER_SCATTER] = {expand_indexed_access,
                           "a scatter that concerns other threads or blocks"},
};

static int allocated_bytes(const Value *buffer) {
  if (in_tensor_memory(buffer->type)) return 0;
  return buffer_bytes(buffer->type) + buffer_alignment(buffer->type);
}

static int roles_with_tiles(const Node *roles) {
  int count = 0;
  for (int i = 0; i < roles->regions.count; i++) {
    const Node *node = region(roles, i)->first;
    while (node && !(node->results.count && is_tile(result(node, 0))))
      node = next_nested(node, region(roles, i));
    count += node != NULL;
  }
  return count;
}

// What is left for a node of the kernel's body if all the buffers in it are live at once, and every
// role that works on tiles converts at once. Keeps count of the bytes `held` outside it.
static int scratch_budget(const Kernel *kernel, const Node *outer, int64_t *held) {
  if (outer->op == OP_ALLOCATE) *held += allocated_bytes(result(outer, 0));
  if (outer->op == OP_DEALLOCATE && made_by(operand(outer, 0), OP_ALLOCATE))
    *held -= allocated_bytes(operand(outer, 0));
  int64_t left = kernel->shared_budget - *held;
  int roles = 1;
  for (const Node *node = outer; node != outer->next; node = next_nested(node, kernel->body)) {
    if (node->op == OP_ROLES) roles = max_int(roles, roles_with_tiles(node));
    if (node->op == OP_ALLOCATE && node != outer) left -= allocated_bytes(result(node, 0));
  }
  return min_int(max_int(left > 0 ? (int)left / roles : 0, MIN_SCRATCH_BUDGET), MAX_SCRATCH_BUDGET);
}

static void expand_node(Expansion *e, Node *node) {
  for (int i = 0; i < node->operands.count; i++)
    node->operands.items[i] = current(operand(node, i));
  e->builder = builder_before(e->kernel, node);
  e->builder.reason = node->reason ? node->reason : expansions[node->op].reason;
  Expander *expand = expansions[node->op].expand;
  Values fresh =
      must_skip_padding(node) ? expand_without_padding(e, node, expand) : expand(e, node);
  if (!fresh.count) return;
  for (int i = 0; i < fresh.count; i++) replace_value(result(node, i), fresh.items[i]);
  remove_node(node);
}

static void expand_region(Expansion *e, Region *body) {
  int64_t held = 0;
  EACH_NODE (node, body) {
    if (!body->owner) e->scratch_budget = scratch_budget(e->kernel, node, &held);
    for (int i = 0; i < node->regions.count; i++) expand_region(e, region(node, i));
    if (expansions[node->op].expand) expand_node(e, node);
  }
}

void expand_kernel(Kernel *kernel) {
  // Stores to a buffer are never dropped, so nothing that is dead may be expanded.
  clean_up(kernel);
  Expansion e = {.kernel = kernel, .ctx = kernel->ctx, .uses = count_uses(kernel)};
  expand_region(&e, kernel->body);
  apply_replacements(kernel->body);
  expand_role_barriers(&e);
}

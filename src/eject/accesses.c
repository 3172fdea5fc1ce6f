// accesses.c: ops on global and shared memory, and those that order them.
#include <inttypes.h>

#include "eject/writer.h"

static const char *keyword(Writer *w, const char *name, const char *source) {
  return source ? FORMAT(w, ", %s=%s", name, source) : "";
}

static const char *condition(Writer *w, const char *name, const Value *when) {
  return keyword(w, name, when ? number_source(w, when) : NULL);
}

static const char *numbers_source(Writer *w, const Node *node, int first, int end) {
  Words words = {0};
  for (int i = first; i < end; i++) PUSH(w->ctx, words, number_source(w, operand(node, i)));
  return FORMAT(w, "[%s]", words_source(w, words));
}

static const char *cache_keywords(Writer *w, const Node *node) {
  static const char *const caches[] = {NULL,      "\".ca\"", "\".cg\"", "\".cs\"",
                                       "\".cv\"", "\".wb\"", "\".wt\""};
  static const char *const evictions[] = {NULL, "\"evict_first\"", "\"evict_last\""};
  const Access *access = &node->attributes.access;
  return FORMAT(w, "%s%s%s", keyword(w, "cache_modifier", caches[access->cache]),
                keyword(w, "eviction_policy", evictions[access->eviction]),
                node->attributes.flags & FLAG_VOLATILE ? ", volatile=True" : "");
}

static Phrase through_pointers(Writer *w, const Node *node) {
  static const char *const orders[] = {"relaxed", "acquire", "release", "acq_rel"};
  static const char *const scopes[] = {NULL, "\"cta\"", "\"sys\""};
  const Attributes *a = &node->attributes;
  Phrase x[4] = {0}, out = {.binding = BINDS_ALL};
  int count = node->op == OP_COPY_ASYNC ? 2 : node->op == OP_LOAD ? 3 : node->operands.count;
  out.layout = phrase_together(w, count, node->operands.items, FIRST_IS_WHOLE, x);
  const char *pointer = x[0].text, *mask = keyword(w, "mask", x[1].text),
             *cache = cache_keywords(w, node);
  if (node->op == OP_LOAD) {
    out.text = FORMAT(w, "gl.load(%s%s%s%s)", pointer, mask, keyword(w, "other", x[2].text), cache);
  } else if (node->op == OP_STORE) {
    out.text = FORMAT(w, "gl.store(%s, %s%s%s)", pointer, x[2].text, mask, cache);
  } else if (node->op == OP_COPY_ASYNC) {
    out.text = FORMAT(w, "%s.async_copy_global_to_shared(%s, %s%s%s)", imported(w, IMPORT_COPY),
                      operand_source(w, node, 2), pointer, mask, cache);
  } else {
    const char *values = x[3].text ? FORMAT(w, "%s, %s", x[3].text, x[2].text) : x[2].text;
    out.text =
        FORMAT(w, "gl.atomic_%s(%s, %s%s, sem=\"%s\"%s)", atomic_names[a->mode], pointer, values,
               mask, orders[a->access.order], keyword(w, "scope", scopes[a->access.scope]));
    out.layout = NULL;
  }
  return out;
}

// Buffers.

// Has `plan` ordered all of the buffer's accesses against each other?
static bool is_ordered_by_plan(const Writer *w, const Value *buffer) {
  const Region *body = w->kernel->body;
  bool is_used = false;
  for (const Node *node = buffer->node; node; node = next_nested(node, body)) {
    if (has_trait(node, VIEW) || node->op == OP_DEALLOCATE || node->op == OP_MBARRIER_INIT ||
        node->op == OP_MBARRIER_INVALIDATE)
      continue;
    for (int i = 0; i < node->operands.count; i++) {
      if (!is_buffer(operand(node, i)) || viewed_buffer(operand(node, i)) != buffer) continue;
      if (!(node->attributes.flags & FLAG_PLANNED)) return false;
      is_used = true;
    }
  }
  return is_used;
}

static const char *allocation(Writer *w, const Node *node) {
  const Value *buffer = result(node, 0);
  return FORMAT(w, "gl.allocate_shared_memory(%s, %s, %s%s)", dtype_source(w, buffer->type),
                shape_source(w, buffer->type), shared_layout_source(w, node, buffer->type),
                is_ordered_by_plan(w, buffer) ? ", auto_sync=False" : "");
}

static bool gives(Writer *w, SharedLayout layout, const Type *view) {
  return intern_shared(w->kernel, &layout) == view->shared;
}

static const char *slice_method(Writer *w, const Type *from, const Type *to) {
  for (int dim = 0; dim < from->shape.rank; dim++) {
    int length = to->shape.extent[dim], unit = 1 << to->shared->dims.bits[dim];
    for (int start = 0;
         length < from->shape.extent[dim] && start + length <= from->shape.extent[dim];
         start += unit)
      if (gives(w, shared_slice(from->shared, dim, start, length), to))
        return FORMAT(w, "slice(%d, %d, dim=%d)", start, length, dim);
  }
  return NULL;
}

static const char *view_method(Writer *w, const Node *node) {
  const Type *from = operand(node, 0)->type, *to = result(node, 0)->type;
  const SharedLayout *layout = from->shared;
  bool is_one_slot =
      layout->dims.rank == from->shape.rank && to->shared->dims.rank == to->shape.rank;
  if (is_one_slot && from->element == to->element) {
    if (from->shape.rank == 2 && from->shape.extent[0] == to->shape.extent[1] &&
        from->shape.extent[1] == to->shape.extent[0] &&
        gives(w, shared_permute(layout, (int[]){1, 0}), to))
      return "permute([1, 0])";
    if (shape_elements(&from->shape) == shape_elements(&to->shape) &&
        !shape_is_padded(&to->shape) && gives(w, shared_reshape(layout, &to->shared->dims), to))
      return FORMAT(w, "reshape(%s)", shape_source(w, to));
    const char *slice = from->shape.rank == to->shape.rank ? slice_method(w, from, to) : NULL;
    if (slice) return slice;
  }
  if (layout->origin) cannot_eject(w, node, "this view of a slice");
  return FORMAT(w, "_reinterpret(%s, %s, %s)", dtype_source(w, to), shape_source(w, to),
                shared_layout_source(w, node, to));
}

static const char *buffer_call(Writer *w, const Node *node) {
  switch (node->op) {
  case OP_BUFFER_INDEX: return FORMAT(w, "index(%s)", number_source(w, operand(node, 1)));
  case OP_BUFFER_VIEW: return view_method(w, node);
  case OP_TENSOR_LOAD:
  case OP_BUFFER_LOAD:
    return FORMAT(w, "load(%s)", layout_source(w, layout_name_for(w, result(node, 0))));
  case OP_TENSOR_STORE:
  case OP_BUFFER_STORE: return FORMAT(w, "store(%s)", operand_source(w, node, 1));
  case OP_BUFFER_GATHER:
    return FORMAT(w, "gather(%s, %d)", operand_source(w, node, 1), node->attributes.axis);
  case OP_BUFFER_SCATTER:
    return FORMAT(w, "scatter(%s, %s, %d)", operand_source(w, node, 3), operand_source(w, node, 1),
                  node->attributes.axis);
  case OP_DEALLOCATE: return "_keep_alive()";
  default: return NULL;
  }
}

// The functions of Gluon's submodules. Each returns NULL for another's op.

static const char *mbarrier_call(Writer *w, const Node *node) {
  int64_t number = node->attributes.number;
  switch (node->op) {
  case OP_MBARRIER_INIT:
    return FORMAT(w, "init(%s, count=%" PRId64 ")", operand_source(w, node, 0), number);
  case OP_MBARRIER_INVALIDATE: return FORMAT(w, "invalidate(%s)", operand_source(w, node, 0));
  case OP_MBARRIER_EXPECT:
    return FORMAT(w, "expect(%s, %" PRId64 "%s)", operand_source(w, node, 0), number,
                  condition(w, "pred", operand(node, 1)));
  case OP_MBARRIER_ARRIVE:
    return FORMAT(w, "arrive(%s%s%s%s)", operand_source(w, node, 0),
                  number == 1 ? "" : FORMAT(w, ", count=%" PRId64, number),
                  condition(w, "pred", operand(node, 1)),
                  node->attributes.flags & FLAG_EACH_WARP ? ", each_warp=True" : "");
  case OP_MBARRIER_WAIT:
    return FORMAT(w, "wait(%s, %s%s%s)", operand_source(w, node, 0),
                  number_source(w, operand(node, 2)), condition(w, "pred", operand(node, 1)),
                  node->attributes.flags & FLAG_COMPLETE ? ", is_last=True" : "");
  default: return NULL;
  }
}

// Where a TMA load's block starts; or a list of that, if it stacks several.
static const char *blocks_source(Writer *w, const Node *load) {
  int rank = operand(load, 0)->type->shape.rank;
  Words blocks = {0};
  for (int i = 4; i < load->operands.count; i += rank)
    PUSH(w->ctx, blocks, numbers_source(w, load, i, i + rank));
  return blocks.count == 1 ? blocks.items[0] : FORMAT(w, "[%s]", words_source(w, blocks));
}

static const char *tma_call(Writer *w, const Node *node) {
  const Attributes *a = &node->attributes;
  int count = node->operands.count;
  switch (node->op) {
  case OP_MAKE_DESCRIPTOR: {
    const Type *type = result(node, 0)->type;
    int rank = type->shape.rank;
    return FORMAT(w, "make_tensor_descriptor(%s, %s, %s, %s, %s%s)", operand_source(w, node, 0),
                  numbers_source(w, node, 1, 1 + rank), numbers_source(w, node, 1 + rank, count),
                  shape_source(w, type), shared_layout_source(w, node, type),
                  a->flags & FLAG_PADS_NAN ? ", \"nan\"" : "");
  }
  case OP_TMA_LOAD:
    return FORMAT(w, "async_copy_global_to_shared(%s, %s, %s, %s%s)", operand_source(w, node, 0),
                  blocks_source(w, node), operand_source(w, node, 2), operand_source(w, node, 1),
                  condition(w, "pred", operand(node, 3)));
  case OP_TMA_STORE:
    return FORMAT(w, "async_%s%s(%s, %s, %s)", a->mode ? "atomic_" : "copy_shared_to_global",
                  atomic_names[a->mode], operand_source(w, node, 0),
                  numbers_source(w, node, 2, count), operand_source(w, node, 1));
  case OP_TMA_WAIT:
    return FORMAT(w, "store_wait(%" PRId64 "%s)", a->number,
                  a->flags & FLAG_COMPLETE ? ", read_only=False" : "");
  default: return NULL;
  }
}

static const char *copy_call(Writer *w, const Node *node) {
  switch (node->op) {
  case OP_COPY_COMMIT: return "commit_group()";
  case OP_COPY_WAIT: return FORMAT(w, "wait_group(%" PRId64 ")", node->attributes.number);
  case OP_COPY_ARRIVE:
    return FORMAT(w, "mbarrier_arrive(%s%s)", operand_source(w, node, 0),
                  node->attributes.flags & FLAG_COUNTED ? ", increment_count=False" : "");
  default: return NULL;
  }
}

static const char *all_operands(Writer *w, const Node *node) {
  Words words = {0};
  for (int i = 0; i < node->operands.count; i++) PUSH(w->ctx, words, operand_source(w, node, i));
  return words_source(w, words);
}

static const char *hopper_call(Writer *w, const Node *node) {
  static const char *const turns[] = {"open_turns()", "take_turn()", "pass_turn()",
                                      "close_turns()"};
  switch (node->op) {
  case OP_TURN: return turns[node->attributes.mode];
  case OP_PROXY_FENCE: return "fence_async_shared()";
  case OP_GROUP_MMA:
    return FORMAT(w, "warpgroup_mma(%s, %s, %s%s, is_async=True)", operand_source(w, node, 0),
                  operand_source(w, node, 1), operand_source(w, node, 2),
                  condition(w, "use_acc", operand(node, 3)));
  case OP_GROUP_WAIT:
    return FORMAT(w, "warpgroup_mma_wait(%" PRId64 ", deps=[%s])", node->attributes.number,
                  all_operands(w, node));
  default: return NULL;
  }
}

static const char *other_call(Writer *w, const Node *node) {
  const Attributes *a = &node->attributes;
  switch (node->op) {
  case OP_ALLOCATE: return allocation(w, node);
  case OP_BARRIER: return "gl.thread_barrier()";
  case OP_ASSERT:
    return FORMAT(w, "gl.device_assert(%s, %s)", operand_source(w, node, 0),
                  string_source(w, a->text));
  case OP_PRINT:
    return FORMAT(w, "gl.device_print(%s%s%s%s)", string_source(w, a->text),
                  node->operands.count ? ", " : "", all_operands(w, node),
                  a->flags & FLAG_HEX ? ", hex=True" : "");
  case OP_AS_DESCRIPTOR:
    return FORMAT(w, "%s._experimental_reinterpret_tensor_descriptor(%s, %s, %s)",
                  imported(w, IMPORT_TL), operand_source(w, node, 0),
                  shape_source(w, result(node, 0)->type), dtype_source(w, result(node, 0)->type));
  default: return NULL;
  }
}

Phrase access_phrase(Writer *w, const Node *node) {
  static const struct {
    const char *(*call)(Writer *w, const Node *node);
    Import module;
  } modules[] = {{mbarrier_call, IMPORT_MBARRIER},
                 {tma_call, IMPORT_TMA},
                 {copy_call, IMPORT_COPY},
                 {hopper_call, IMPORT_HOPPER}};
  if (node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC ||
      node->op == OP_COPY_ASYNC)
    return through_pointers(w, node);
  const char *call = tensor_memory_source(w, node);
  if (call) return (Phrase){call, BINDS_ALL, NULL};
  call = buffer_call(w, node);
  if (call)
    return (Phrase){FORMAT(w, "%s.%s", operand_source(w, node, 0), call), BINDS_ALL,
                    node->op == OP_BUFFER_LOAD ? layout_name_for(w, result(node, 0)) : NULL};
  for (int i = 0; i < COUNT_OF(modules); i++)
    if ((call = modules[i].call(w, node)))
      return (Phrase){FORMAT(w, "%s.%s", imported(w, modules[i].module), call), BINDS_ALL, NULL};
  return (Phrase){other_call(w, node), BINDS_ALL, NULL};
}

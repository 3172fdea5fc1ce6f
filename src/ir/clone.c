// clone.c: copies nodes and regions.
#include "ir/build.h"

void set_copy(Kernel *kernel, Copies *copies, const Value *original, Value *copy) {
  *map_slot(kernel->ctx, &copies->values, &original->id, sizeof original->id) = copy;
}

Value *copy_of(const Copies *copies, Value *original) {
  if (!original) return NULL;
  original = current(original);
  Value *copy = map_get(&copies->values, &original->id, sizeof original->id);
  return copy ? current(copy) : original;
}

static void pair(Kernel *kernel, Copies *copies, const Value *original, Value *copy) {
  copy->name = original->name;
  set_copy(kernel, copies, original, copy);
}

Node *clone_node(Builder *b, const Node *node, Copies *copies) {
  Node *copy = build_node(b, node->op, node->operands.count, node->operands.items);
  for (int i = 0; i < copy->operands.count; i++)
    copy->operands.items[i] = copy_of(copies, operand(node, i));
  copy->attributes = node->attributes;
  copy->at = node->at;
  copy->reason = node->reason;
  for (int i = 0; i < node->regions.count; i++)
    clone_region(b->kernel, region(node, i), copy, copies);
  for (int i = 0; i < node->results.count; i++)
    pair(b->kernel, copies, result(node, i), add_result(b->kernel, copy, result(node, i)->type));
  return copy;
}

static void fill_region(Kernel *kernel, const Region *original, Region *copy, Copies *copies) {
  copy->warps = original->warps;
  copy->registers = original->registers;
  for (int i = 0; i < original->arguments.count; i++) {
    const Value *given = argument(original, i);
    pair(kernel, copies, given, add_argument(kernel, copy, given->type));
  }
  Builder b = {.kernel = kernel, .region = copy};
  for (const Node *node = original->first; node; node = node->next) clone_node(&b, node, copies);
}

Region *clone_region(Kernel *kernel, const Region *original, Node *to, Copies *copies) {
  Region *copy = add_region(kernel, to);
  fill_region(kernel, original, copy, copies);
  return copy;
}

Values inline_region(Builder *b, const Region *original, Value *const *arguments) {
  Copies copies = {0};
  for (int i = 0; i < original->arguments.count; i++)
    set_copy(b->kernel, &copies, argument(original, i), arguments[i]);
  for (const Node *node = original->first; node != original->last; node = node->next)
    clone_node(b, node, &copies);
  Values yielded = {0};
  for (int i = 0; i < original->last->operands.count; i++)
    PUSH(b->kernel->ctx, yielded, copy_of(&copies, operand(original->last, i)));
  return yielded;
}

#define COPY_LIST(ctx, list)                                                                       \
  ((list).capacity = (list).count,                                                                 \
   (list).items = duplicate(ctx, (list).items, (size_t)(list).count * sizeof *(list).items))

Kernel *clone_kernel(const Kernel *original) {
  Context *ctx = original->ctx;
  Kernel *copy = duplicate(ctx, original, sizeof *original);
  COPY_LIST(ctx, copy->record.parameters);
  COPY_LIST(ctx, copy->record.premises);
  COPY_LIST(ctx, copy->remarks);
  copy->interned = copy_map(ctx, &original->interned);
  copy->value_count = copy->node_count = 0;
  copy->body = NEW(ctx, Region);
  Copies copies = {0};
  fill_region(copy, original->body, copy->body, &copies);
  return copy;
}

// reloads.c: a tile that is needed in two layouts is read from its buffer twice, and not converted.
//
// At this point each of `plan`'s buffers is written once, before it is first read.
#include "plan/steps.h"

// The buffer that `tile` was loaded from in this region, seen as the tile is; or NULL.
static Value *source_buffer(Builder *b, const Value *tile) {
  const Node *node = tile->node;
  if (!node || node->parent != b->region) return NULL;
  if (node->op == OP_BUFFER_LOAD) return operand(node, 0);
  if (node->op != OP_CONVERT && node->op != OP_PERMUTE) return NULL;
  Value *buffer = source_buffer(b, operand(node, 0));
  if (!buffer || node->op == OP_CONVERT) return buffer;
  SharedLayout layout = shared_permute(buffer->type->shared, node->attributes.list);
  return build_unary(b, OP_BUFFER_VIEW,
                     buffer_type(b->kernel, tile->type->element, &tile->type->shape, &layout),
                     buffer);
}

void reload_conversions(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_CONVERT || !is_tile(result(node, 0))) continue;
    const Type *type = result(node, 0)->type;
    if (conversion_level(operand(node, 0)->type->layout, type->layout) == LEVEL_REGISTER) continue;
    Builder b = builder_before(kernel, node);
    Value *buffer = source_buffer(&b, operand(node, 0));
    if (buffer) replace_value(result(node, 0), build_unary(&b, OP_BUFFER_LOAD, type, buffer));
  }
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
}

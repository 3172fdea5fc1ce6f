// shapes.c: ops that make tiles, move their elements, or combine them.
#include <inttypes.h>

#include "eject/writer.h"

const Layout *inferred_layout(Writer *w, const Node *node) {
  if (!node->results.count || !is_tile(result(node, 0)) || !node->operands.count ||
      !is_tile(operand(node, 0)))
    return NULL;
  const Layout *from = operand(node, 0)->type->layout, *to = result(node, 0)->type->layout;
  int axis = node->op == OP_SPLIT ? from->dims.rank - 1 : node->attributes.axis;
  Layout inferred;
  switch (node->op) {
  case OP_RESHAPE:
  case OP_RESIZE:
  case OP_SCAN: inferred = layout_reshape(from, &to->dims); break;
  case OP_PERMUTE: inferred = layout_permute(from, node->attributes.list); break;
  case OP_JOIN: inferred = layout_spread(from, 1, &to->dims, true); break;
  case OP_SPLIT:
  case OP_REDUCE: inferred = layout_squeeze(from, dim_mask(&from->dims, axis), &to->dims); break;
  default: return NULL;
  }
  return layout_equal(&inferred, to) ? NULL : intern_layout(w->kernel, &inferred);
}

static Phrase made(const char *text) { return (Phrase){text, BINDS_ALL, NULL}; }

static Phrase method(Writer *w, const Node *node, const char *name, const char *arguments) {
  return made(
      FORMAT(w, "%s.%s(%s)", bound(w, phrase_of(w, operand(node, 0)), BINDS_ALL), name, arguments));
}

static Phrase reshaped(Writer *w, const Node *node) {
  const Value *out = result(node, 0);
  int axis = added_axis(node);
  if (!is_tile(operand(node, 0)))
    return converted(w, method(w, node, "reshape", shape_source(w, out->type)), out);
  if (axis < 0) return method(w, node, "reshape", shape_source(w, out->type));
  Phrase x = phrase_of(w, operand(node, 0));
  Words subscripts = {0};
  for (int d = 0; d < out->type->shape.rank; d++)
    PUSH(w->ctx, subscripts, d == axis ? "None" : ":");
  const LayoutName *name = name_with_axis(x.layout, axis);
  return (Phrase){FORMAT(w, "%s[%s]", bound(w, x, BINDS_ALL), words_source(w, subscripts)),
                  BINDS_ALL, name_fits(name, out->type) ? name : NULL};
}

// The standard functions widen narrow types first, so they serve only for wide ones.
static const char *standard_reduction(const Node *node) {
  const Region *body = region(node, 0);
  const Node *only = body->first;
  if (node->op != OP_REDUCE || node->operands.count != 1 || only->next != body->last ||
      only->operands.count != 2 || operand(only, 0) != argument(body, 0) ||
      operand(only, 1) != argument(body, 1) || only->attributes.flags ||
      only->attributes.rounding || element_bits(operand(node, 0)->type) < 32)
    return NULL;
  return only->op == OP_ADD   ? "sum"
         : only->op == OP_MAX ? "max"
         : only->op == OP_MIN ? "min"
                              : NULL;
}

static Phrase combined(Writer *w, const Node *node) {
  int axis = node->attributes.axis;
  Words inputs = {0};
  Phrase first = {0};
  for (int i = 0; i < node->operands.count; i++) {
    Phrase x = phrase_of(w, operand(node, i));
    if (!i) first = x;
    PUSH(w->ctx, inputs, x.text);
  }
  const char *standard = standard_reduction(node);
  const char *input = inputs.count == 1 ? first.text : FORMAT(w, "(%s)", words_source(w, inputs));
  Phrase out =
      made(standard ? FORMAT(w, "gl.%s(%s, %d)", standard, input, axis)
                    : FORMAT(w, "gl.%s(%s, %d, %s%s)",
                             node->op == OP_REDUCE ? "reduce" : "associative_scan", input, axis,
                             function_source(w, region(node, 0)),
                             node->attributes.flags & FLAG_REVERSE ? ", reverse=True" : ""));
  const LayoutName *name = node->op == OP_REDUCE ? name_without_axis(w, first.layout, axis) : NULL;
  if (name_fits(name, result(node, 0)->type)) out.layout = name;
  return out;
}

static Phrase laid_out(Writer *w, const Node *node, const char *call) {
  const LayoutName *name = layout_name_for(w, result(node, 0));
  return (Phrase){FORMAT(w, "%s, %s)", call, layout_source(w, name)), BINDS_ALL, name};
}

static Phrase product(Writer *w, const Node *node, const char *function) {
  return made(FORMAT(w, "%s(%s, %s, %s)", function, operand_source(w, node, 0),
                     operand_source(w, node, 1), operand_source(w, node, 2)));
}

Phrase shape_phrase(Writer *w, const Node *node) {
  const Attributes *a = &node->attributes;
  const Value *out = node->results.count ? result(node, 0) : NULL;
  if (!out) return (Phrase){0};
  const Shape *shape = &out->type->shape;
  switch (node->op) {
  case OP_PROGRAM_ID:
  case OP_NUM_PROGRAMS: return made(FORMAT(w, "gl.%s(%d)", op_info[node->op].name, a->axis));
  case OP_SHARE: return made(a->mode ? "gl.program_step()" : "gl.first_program()");
  case OP_RANGE:
    return laid_out(
        w, node,
        FORMAT(w, "gl.arange(%" PRId64 ", %" PRId64, a->number, a->number + shape->extent[0]));
  case OP_CONVERT: return converted(w, phrase_of(w, operand(node, 0)), out);
  case OP_RESHAPE: return reshaped(w, node);
  case OP_PERMUTE: return method(w, node, "permute", list_source(w, shape->rank, a->list));
  case OP_RESIZE:
    return made(
        FORMAT(w, "gl._resize(%s, %s)", operand_source(w, node, 0), shape_source(w, out->type)));
  case OP_JOIN:
    return made(
        FORMAT(w, "gl.join(%s, %s)", operand_source(w, node, 0), operand_source(w, node, 1)));
  case OP_SPLIT: return made(FORMAT(w, "gl.split(%s)", operand_source(w, node, 0)));
  case OP_REDUCE:
  case OP_SCAN: return combined(w, node);
  case OP_GATHER:
    return made(FORMAT(w, "gl.gather(%s, %s, %d)", operand_source(w, node, 0),
                       operand_source(w, node, 1), a->axis));
  case OP_HISTOGRAM:
    return laid_out(w, node,
                    FORMAT(w, "gl.histogram(%s, %d, %s", operand_source(w, node, 0),
                           shape->extent[0], operand_source(w, node, 1)));
  case OP_WARP_MMA:
    if (chip_has(w->kernel->chip, FEATURE_MFMA)) return product(w, node, "gl.amd.cdna3.mfma");
    return product(w, node, FORMAT(w, "%s.mma_v2", imported(w, IMPORT_AMPERE)));
  case OP_SCALAR_DOT: return product(w, node, "gl.dot_fma");
  default: return (Phrase){0};
  }
}

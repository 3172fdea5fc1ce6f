// print.c: the tile IR as text, one node to a line, with its layouts listed at the end.
#include <inttypes.h>

#include "ir/ir.h"

typedef struct {
  Text *out;
  Context *ctx;
  Map layout_names;
  Text legend;
} Printer;

static const char *layout_name(Printer *p, const Type *type) {
  const void *layout = type->layout ? (const void *)type->layout : (const void *)type->shared;
  if (!layout) return NULL;
  void **name = map_slot(p->ctx, &p->layout_names, &layout, sizeof layout);
  if (!*name) {
    *name = (void *)format_string(p->ctx, "#%zu", p->layout_names.count);
    text_printf(&p->legend, "%s = %s\n", (const char *)*name,
                type->layout ? layout_text(p->ctx, type->layout)
                             : shared_layout_text(p->ctx, type->shared));
  }
  return *name;
}

static void print_values(Printer *p, const Values *values, bool with_types) {
  for (int i = 0; i < values->count; i++) {
    const Value *value = values->items[i];
    if (i) text_put(p->out, ", ");
    if (!value) text_put(p->out, "_");
    else
      text_printf(p->out, "%%%s%s%d", value->name ? value->name : "", value->name ? "." : "",
                  value->id);
    if (!value || !with_types) continue;
    text_printf(p->out, ": %s", type_text(p->ctx, value->type));
    const char *layout = layout_name(p, value->type);
    if (layout) text_printf(p->out, " %s", layout);
  }
}

static void print_constant(Printer *p, const Node *node) {
  const Value *value = result(node, 0);
  int64_t integer;
  if (constant_integer(value, &integer)) text_printf(p->out, "%" PRId64, integer);
  else
    text_printf(p->out, "%.9g",
                decode_float(value->type->element, (uint64_t)node->attributes.number));
}

static void print_attributes(Printer *p, const Node *node) {
  const Attributes *a = &node->attributes;
  const struct {
    const char *name;
    int64_t value;
  } fields[] = {{"number", a->number},     {"axis", a->axis},
                {"mode", a->mode},         {"flags", a->flags},
                {"rounding", a->rounding}, {"vector", a->access.whole_vector}};
  for (int i = 0; i < COUNT_OF(fields); i++)
    if (fields[i].value) text_printf(p->out, " %s=%" PRId64, fields[i].name, fields[i].value);
  if (!a->list || !node->results.count) return;
  Shape list = {.rank = result(node, 0)->type->shape.rank};
  for (int d = 0; d < list.rank; d++) list.extent[d] = a->list[d];
  text_printf(p->out, " %s", shape_text(p->ctx, &list));
}

static void print_region(Printer *p, const Region *body, int depth) {
  for (const Node *node = body->first; node; node = node->next) {
    text_printf(p->out, "%*s", 2 * depth, "");
    print_values(p, &node->results, true);
    text_printf(p->out, "%s%s ", node->results.count ? " = " : "", op_info[node->op].name);
    print_values(p, &node->operands, false);
    if (node->op == OP_CONST) print_constant(p, node);
    else print_attributes(p, node);
    if (node->at) text_printf(p->out, "  ; line %d", node->at->line);
    if (node->reason) text_printf(p->out, "  ; %s", node->reason);
    text_put(p->out, "\n");
    for (int i = 0; i < node->regions.count; i++) {
      const Region *inner = region(node, i);
      text_printf(p->out, "%*s(", 2 * depth + 1, "");
      print_values(p, &inner->arguments, true);
      text_put(p->out, "):");
      if (inner->warps) text_printf(p->out, " warps=%d", inner->warps);
      text_put(p->out, "\n");
      print_region(p, inner, depth + 1);
    }
  }
}

void print_kernel(Text *out, Kernel *kernel) {
  Printer p = {.out = out, .ctx = kernel->ctx, .legend.ctx = kernel->ctx};
  text_printf(out, "kernel %s(", kernel->record.name ? kernel->record.name : "");
  print_values(&p, &kernel->body->arguments, true);
  text_put(out, "):\n");
  print_region(&p, kernel->body, 1);
  text_put(out, text_string(&p.legend));
}

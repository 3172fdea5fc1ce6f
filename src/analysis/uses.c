// uses.c: follows each address back to the parameters that it comes from.
#include "analysis/uses.h"

enum { USE_READ = 1, USE_WRITE = 2 };
enum { LOOP_BOUNDS = 3 }; // the operands of a FOR before its initial values

typedef struct {
  Context *ctx;
  unsigned char *uses; // by value
  Values pending;      // a value comes again only with a new use, so at most twice
} Trace;

static void mark(Trace *trace, Value *value, unsigned uses) {
  if (!value || !(uses & ~trace->uses[value->id])) return;
  trace->uses[value->id] |= uses;
  PUSH(trace->ctx, trace->pending, value);
}

static void mark_operands(Trace *trace, const Node *node, unsigned uses) {
  for (int i = 0; i < node->operands.count; i++) mark(trace, operand(node, i), uses);
}

static void mark_yielded(Trace *trace, const Region *from, int index, unsigned uses) {
  if (index < from->last->operands.count) mark(trace, operand(from->last, index), uses);
}

// `value` is a result of `node`, or an argument of one of its regions.
static void mark_sources(Trace *trace, const Value *value, const Node *node, unsigned uses) {
  int index = value->index;
  switch (node->op) {
  case OP_OFFSET:
  case OP_MAKE_DESCRIPTOR: mark(trace, operand(node, 0), uses); break;
  case OP_FOR:
    if (!value->node && index-- == 0) {
      for (int i = 0; i < LOOP_BOUNDS; i++) mark(trace, operand(node, i), uses);
      break;
    }
    mark(trace, operand(node, LOOP_BOUNDS + index), uses);
    mark_yielded(trace, region(node, 0), index, uses);
    break;
  case OP_WHILE:
    if (value->node || value->region != region(node, 0)) {
      mark_yielded(trace, region(node, 0), index + 1, uses);
      break;
    }
    mark(trace, operand(node, index), uses);
    mark_yielded(trace, region(node, 1), index, uses);
    break;
  case OP_IF:
  case OP_ROLES:
    for (int i = 0; i < node->regions.count; i++) mark_yielded(trace, region(node, i), index, uses);
    break;
  default:
    if (has_trait(node, READS_GLOBAL | READS_BUFFER)) break;
    mark_operands(trace, node, uses);
    for (int i = 0; i < node->regions.count; i++) mark_operands(trace, region(node, i)->last, uses);
  }
}

static void mark_accesses(Trace *trace, const Node *node) {
  if (node->op == OP_ASM) // its text is not read
    mark_operands(trace, node, USE_READ | (node->attributes.flags & FLAG_IMPURE ? USE_WRITE : 0));
  if (node->op == OP_MAKE_DESCRIPTOR) return; // writes only scratch memory
  if (has_trait(node, READS_GLOBAL)) mark(trace, operand(node, 0), USE_READ);
  if (has_trait(node, WRITES_GLOBAL)) mark(trace, operand(node, 0), USE_WRITE);
  if (has_trait(node, WRITES_GLOBAL) && node->op != OP_STORE &&
      node->attributes.mode != ATOMIC_NONE)
    mark(trace, operand(node, 0), USE_READ);
}

void find_parameter_uses(Kernel *kernel) {
  Context *ctx = kernel->ctx;
  Trace trace = {.ctx = ctx, .uses = NEW_ARRAY(ctx, unsigned char, kernel->value_count)};
  const Region *body = kernel->body;
  for (const Node *node = body->first; node; node = next_nested(node, body))
    mark_accesses(&trace, node);
  while (trace.pending.count) {
    const Value *value = trace.pending.items[--trace.pending.count];
    const Node *source = value->node ? value->node : value->region->owner;
    if (source) mark_sources(&trace, value, source, trace.uses[value->id]);
  }
  for (int i = 0; i < body->arguments.count; i++) {
    Parameter *parameter = &kernel->record.parameters.items[i];
    parameter->is_read = trace.uses[argument(body, i)->id] & USE_READ;
    parameter->is_written = trace.uses[argument(body, i)->id] & USE_WRITE;
  }
}

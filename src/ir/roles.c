#include "ir/roles.h"

enum { MAX_DEPTH = 64 };

typedef enum { SOURCE_UNKNOWN, SOURCE_ARGUMENTS, SOURCE_RUN } Provenance;

typedef struct {
  Kernel *kernel;
  uint8_t *sources; // by value id
  bool *is_captured;
  Captures captures;
} Finder;

// Does the value follow from the kernel's parameters by scalar arithmetic alone?
static bool follows_from_arguments(Finder *f, const Value *value, int depth) {
  const Node *node = value->node;
  if (!node) return value->region == f->kernel->body;
  if (f->sources[value->id]) return f->sources[value->id] == SOURCE_ARGUMENTS;
  bool follows = node->op == OP_ALLOCATE || node->op == OP_CONST || node->op == OP_PROGRAM_ID ||
                 node->op == OP_NUM_PROGRAMS;
  if (has_trait(node, ELEMENTWISE | VIEW) && node->op != OP_ASM && !node->regions.count) {
    follows = depth < MAX_DEPTH;
    for (int i = 0; follows && i < node->operands.count; i++)
      follows = follows_from_arguments(f, operand(node, i), depth + 1);
  }
  f->sources[value->id] = follows ? SOURCE_ARGUMENTS : SOURCE_RUN;
  return follows;
}

static void capture(Finder *f, Value *value) {
  if (value->region == f->kernel->body || f->is_captured[value->id]) return;
  f->is_captured[value->id] = true;
  if (!follows_from_arguments(f, value, 0)) {
    PUSH(f->kernel->ctx, f->captures.mailed, value);
    return;
  }
  for (int i = 0; i < value->node->operands.count; i++) capture(f, operand(value->node, i));
  PUSH(f->kernel->ctx, f->captures.recomputed, value->node);
}

Captures find_captures(Kernel *kernel, const Node *roles) {
  Finder f = {.kernel = kernel,
              .sources = NEW_ARRAY(kernel->ctx, uint8_t, kernel->value_count),
              .is_captured = NEW_ARRAY(kernel->ctx, bool, kernel->value_count)};
  for (int r = 1; r < roles->regions.count; r++) {
    const Region *role = region(roles, r);
    for (const Node *node = role->first; node; node = next_nested(node, role))
      for (int i = 0; i < node->operands.count; i++) {
        Value *value = operand(node, i);
        if (!value || is_inside(defining_region(value), roles)) continue;
        if (is_tile(value))
          fail(kernel->ctx, node->at,
               "a worker partition cannot use a tensor from outside\n"
               "hint: pass it through shared memory");
        capture(&f, value);
      }
  }
  return f.captures;
}

bool needs_every_warp(const Kernel *kernel, const Node *node) {
  return node->op == OP_ROLES || (node->op == OP_BARRIER && node->attributes.flags & FLAG_CLUSTER &&
                                  kernel->record.cluster_blocks > 1);
}

bool roles_run_once(const Kernel *kernel, const Node *roles) {
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_ROLES && node != roles) return false;
    if (needs_every_warp(kernel, node) && node->parent != kernel->body) return false;
  }
  return true;
}

int mailbox_bytes(Kernel *kernel, const Node *roles) {
  int words = find_captures(kernel, roles).mailed.count + !roles_run_once(kernel, roles);
  return words * MAILBOX_WORD_BYTES;
}

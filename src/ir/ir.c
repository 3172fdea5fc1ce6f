#include "ir/ir.h"

#include <string.h>

#include "base/bits.h"

#define AS_OP_INFO(id, name, arity, traits) {name, arity, traits},
const OpInfo op_info[OP_COUNT] = {KILN_OPS(AS_OP_INFO)};

Kernel *new_kernel(Context *ctx, const Chip *chip, const Options *options) {
  Kernel *kernel = NEW(ctx, Kernel);
  *kernel = (Kernel){.ctx = ctx, .chip = chip, .options = *options, .body = NEW(ctx, Region)};
  kernel->record.threads = options->warps * chip->warp_size;
  kernel->record.cluster_blocks = 1;
  kernel->shared_budget = chip->shared_bytes;
  return kernel;
}

void add_remark(Kernel *kernel, Span at, const char *text) {
  PUSH(kernel->ctx, kernel->remarks, (Remark){at, text});
}

static Node *first_in_regions(const Node *node, int from) {
  for (int i = from; i < node->regions.count; i++)
    if (region(node, i)->first) return region(node, i)->first;
  return NULL;
}

Node *next_nested(const Node *node, const Region *within) {
  Node *inner = first_in_regions(node, 0);
  if (inner) return inner;
  while (!node->next && node->parent != within) {
    const Node *owner = node->parent->owner;
    int finished = 0;
    while (region(owner, finished) != node->parent) finished++;
    Node *sibling = first_in_regions(owner, finished + 1);
    if (sibling) return sibling;
    node = owner;
  }
  return node->next;
}

Region *defining_region(const Value *value) {
  return value->node ? value->node->parent : value->region;
}

const char *const atomic_names[] = {"", "add", "min", "max", "and", "or", "xor", "xchg", "cas"};

bool is_inside(const Region *inner, const Node *owner) {
  for (; inner && inner->owner; inner = inner->owner->parent)
    if (inner->owner == owner) return true;
  return false;
}

bool encloses(const Region *outer, const Region *inner) {
  while (inner != outer && inner->owner) inner = inner->owner->parent;
  return inner == outer;
}

Node *ancestor_in(const Region *within, Node *node) {
  while (node && node->parent != within) node = node->parent->owner;
  return node;
}

Node *loop_around(const Node *node) {
  Node *loop = node->parent->owner;
  while (loop && loop->op != OP_FOR) loop = loop->parent->owner;
  return loop;
}

int loop_depth(const Region *where) {
  int depth = 0;
  for (; where->owner; where = where->owner->parent)
    depth += where->owner->op == OP_FOR || where->owner->op == OP_WHILE;
  return depth;
}

int warps_at(const Kernel *kernel, const Region *where) {
  for (; where->owner; where = where->owner->parent)
    if (where->warps) return where->warps;
  return kernel->options.warps;
}

bool is_control_flow(const Node *node) {
  return node->op == OP_FOR || node->op == OP_WHILE || node->op == OP_IF || node->op == OP_ROLES;
}

bool has_own_effects(const Node *node) {
  return has_trait(node, WRITES_GLOBAL | WRITES_BUFFER | ORDERED) ||
         (node->attributes.flags & (FLAG_IMPURE | FLAG_VOLATILE));
}

bool has_effects(const Node *node) {
  if (has_own_effects(node)) return true;
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (has_effects(inner)) return true;
  return false;
}

bool needs_real_operands(const Node *node) {
  if (has_own_effects(node) || has_trait(node, READS_GLOBAL | READS_BUFFER)) return true;
  if (node->op == OP_ASM) return strchr(node->attributes.text, '['); // an address
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (inner->regions.count || needs_real_operands(inner)) return true;
  return false;
}

bool constant_integer(const Value *value, int64_t *number) {
  if (!made_by(value, OP_CONST) || is_float(value->type)) return false;
  *number = value->node->attributes.number;
  if (scalar_is_signed(value->type->element))
    *number = sign_extend((uint64_t)*number, element_bits(value->type));
  return true;
}

Value *viewed_buffer(Value *buffer) {
  while (buffer->node && has_trait(buffer->node, VIEW)) buffer = operand(buffer->node, 0);
  return buffer;
}

int *count_uses(Kernel *kernel) {
  int *uses = NEW_ARRAY(kernel->ctx, int, kernel->value_count);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    for (int i = 0; i < node->operands.count; i++)
      if (operand(node, i)) uses[operand(node, i)->id]++;
  return uses;
}

static Value *add_value(Kernel *kernel, Values *list, const Type *type) {
  Value *value = NEW(kernel->ctx, Value);
  *value = (Value){.type = type, .index = list->count, .id = kernel->value_count++};
  PUSH(kernel->ctx, *list, value);
  return value;
}

Value *add_result(Kernel *kernel, Node *node, const Type *type) {
  Value *value = add_value(kernel, &node->results, type);
  value->node = node;
  return value;
}

Value *add_argument(Kernel *kernel, Region *to, const Type *type) {
  Value *value = add_value(kernel, &to->arguments, type);
  value->region = to;
  return value;
}

Region *add_region(Kernel *kernel, Node *node) {
  Region *added = NEW(kernel->ctx, Region);
  added->owner = node;
  PUSH(kernel->ctx, node->regions, added);
  return added;
}

void remove_node(Node *node) {
  *(node->previous ? &node->previous->next : &node->parent->first) = node->next;
  *(node->next ? &node->next->previous : &node->parent->last) = node->previous;
}

void replace_value(Value *old, Value *fresh) {
  fresh = current(fresh);
  if (fresh == old) return;
  old->replacement = fresh;
  if (!fresh->name) fresh->name = old->name;
}

Value *current(Value *value) {
  while (value && value->replacement) value = value->replacement;
  return value;
}

void apply_replacements(Region *within) {
  for (Node *node = within->first; node; node = next_nested(node, within))
    for (int i = 0; i < node->operands.count; i++)
      node->operands.items[i] = current(operand(node, i));
}

bool is_native_fp8(const Kernel *kernel, Scalar format) {
  if (format == SCALAR_F8E4B8 || format == SCALAR_F8E5B16)
    return chip_has(kernel->chip, FEATURE_MFMA);
  return (format == SCALAR_F8E4M3 || format == SCALAR_F8E5M2) &&
         chip_has(kernel->chip, FEATURE_FP8);
}

void require_features(Kernel *kernel, Span at, unsigned features, const char *what) {
  if (chip_has(kernel->chip, features)) return;
  Text able = {.ctx = kernel->ctx};
  for (int i = 0; i < chip_count; i++)
    if (chip_has(&chips[i], features))
      text_printf(&able, "%s%s", able.length ? ", " : "", chips[i].name);
  fail(kernel->ctx, at, "%s is not available on %s; chips that have it: %s", what,
       kernel->chip->name, able.length ? able.bytes : "none that Kiln compiles for");
}

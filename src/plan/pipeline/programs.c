// programs.c: chooses which block runs which program, and when.
//
// Programs that do not wait for each other may run in any order, and several on one block.
#include <string.h>

#include "analysis/alias.h"
#include "plan/pipeline/programs.h"
#include "plan/pipeline/stores.h"
#include "plan/premises.h"
#include "plan/steps.h"

enum { AXES = 3, OUTER_AXIS_MASK = 0xffff };

static bool programs_are_independent(Kernel *kernel) {
  Footprint footprint = kernel_footprint(kernel);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_WHILE || node->op == OP_PRINT || node->op == OP_ASSERT ||
        (node->attributes.flags & FLAG_VOLATILE) ||
        (node->op == OP_ASM && strstr(node->attributes.text, "ctaid")))
      return false;
  return !footprint.synchronizes && kernel->record.cluster_blocks == 1;
}

static Value *build_grid_value(Builder *b, Op op, int axis) {
  return build_value(b, op, scalar_type(b->kernel, SCALAR_I32), &(Attributes){.axis = axis}, 0,
                     NULL);
}

static void replace_grid_values(Kernel *kernel, Node *from, Op op, int axis, Value *fresh) {
  for (Node *node = from; node; node = next_nested(node, kernel->body))
    if (node->op == op && node->attributes.axis == axis) replace_value(result(node, 0), fresh);
}

static int sign_of(int number) { return (number > 0) - (number < 0); }

// A guess at whether a scalar grows or shrinks along an axis of the grid, if factors are positive.
static int trend_of(const Node *node, const int8_t *trends, int axis) {
  int x = node->operands.count > 0 && operand(node, 0) ? trends[operand(node, 0)->id] : 0;
  int y = node->operands.count > 1 && operand(node, 1) ? trends[operand(node, 1)->id] : 0;
  switch (node->op) {
  case OP_PROGRAM_ID: return node->attributes.axis == axis;
  case OP_ADD:
  case OP_MUL:
  case OP_MIN:
  case OP_MAX: return sign_of(x + y);
  case OP_SUB: return sign_of(x - y);
  case OP_DIV:
  case OP_SHL:
  case OP_SHR:
  case OP_CAST:
  case OP_HINT: return x;
  default: return 0;
  }
}

static bool work_grows_along(Kernel *kernel, int axis) {
  int8_t *trends = NEW_ARRAY(kernel->ctx, int8_t, kernel->value_count);
  int growth = 0;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->results.count == 1)
      trends[result(node, 0)->id] = (int8_t)trend_of(node, trends, axis);
    const Node *loop = node->parent->owner;
    if (node->op == OP_DOT && loop && loop->op == OP_FOR &&
        !(loop->attributes.flags & FLAG_DESCENDS))
      growth += trends[operand(loop, 1)->id] - trends[operand(loop, 0)->id];
  }
  return growth > 0;
}

void start_longest_programs_first(Kernel *kernel) {
  for (int axis = 0; axis < AXES; axis++) {
    if (!work_grows_along(kernel, axis) || !programs_are_independent(kernel)) continue;
    Node *first = kernel->body->first;
    Builder b = builder_before(kernel, first);
    Value *count = build_grid_value(&b, OP_NUM_PROGRAMS, axis);
    Value *last = build_with(&b, OP_SUB, count, 1);
    Value *mirrored = build_binary(&b, OP_SUB, last, build_grid_value(&b, OP_PROGRAM_ID, axis));
    mirrored = build_with(&b, OP_MAX, mirrored, 0); // keeps its bounds known
    replace_grid_values(kernel, first, OP_PROGRAM_ID, axis, mirrored);
    apply_replacements(kernel->body);
    add_remark(
        kernel, kernel->at,
        format_string(kernel->ctx, "programs start from the end of axis %d, the longest", axis));
  }
}

// Dealing programs round the blocks is only fair if each takes as long as any other.
bool can_keep_blocks_resident(Kernel *kernel) {
  Premises premises = {.kernel = kernel};
  if (!kernel->options.may_add_parameters || !programs_are_independent(kernel)) return false;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_MAKE_DESCRIPTOR) return false; // the block has room for one of each
    if (node->op != OP_FOR) continue;
    if (node->parent->owner && node->parent->owner->op != OP_FOR) return false;
    for (int i = 0; i < 3; i++)
      if (launch_knowledge(&premises, operand(node, i)) != KNOWN_EXACTLY) return false;
  }
  return true;
}

static Value *add_count_parameter(Kernel *kernel, int axis) {
  PUSH(kernel->ctx, kernel->record.parameters,
       (Parameter){
           .kind = PARAMETER_PROGRAMS, .name = "programs", .element = SCALAR_I32, .dim = axis});
  return add_argument(kernel, kernel->body, scalar_type(kernel, SCALAR_I32));
}

static Value *build_quotient(Builder *b, Op op, Value *x, Value *y) {
  return build_value(b, op, x->type, &(Attributes){.flags = FLAG_NOT_NEGATIVE}, OPERANDS(x, y));
}

bool keep_blocks_resident(Kernel *kernel, int blocks) {
  Node *first = kernel->body->first;
  Builder b = builder_before(kernel, first);
  Value *counts[AXES], *total = build_i32(&b, 1), *asked = total;
  for (int axis = 0; axis < AXES; axis++) {
    counts[axis] = add_count_parameter(kernel, axis);
    total = build_binary(&b, OP_MUL, total, counts[axis]);
    asked = build_binary(&b, OP_MUL, asked, build_grid_value(&b, OP_NUM_PROGRAMS, axis));
  }
  Premises premises = {.kernel = kernel};
  assume_at_least(&premises, asked, 1);
  Value *start = build_grid_value(&b, OP_PROGRAM_ID, 0);
  Node *loop =
      build_node(&b, OP_FOR, OPERANDS(start, total, build_grid_value(&b, OP_NUM_PROGRAMS, 0)));
  loop->reason = "the block stays, so that a program's loads overlap the end of the one before";
  b = builder_in(&b, add_region(kernel, loop));
  Value *rest = add_argument(kernel, b.region, start->type);
  rest->name = "program";
  for (int axis = 0; axis < AXES; axis++) {
    Value *id = build_quotient(&b, OP_REM, rest, counts[axis]);
    id = build_with(&b, OP_AND, id, axis ? OUTER_AXIS_MASK : INT32_MAX);
    rest = build_quotient(&b, OP_DIV, rest, counts[axis]);
    replace_grid_values(kernel, first, OP_PROGRAM_ID, axis, id);
    replace_grid_values(kernel, first, OP_NUM_PROGRAMS, axis, counts[axis]);
  }
  while (loop->next->op != OP_YIELD) move_node(&b, loop->next);
  build_node(&b, OP_YIELD, 0, NULL);
  keep_store_buffers(kernel, loop);
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
  kernel->record.resident_blocks = blocks;
  return !premises_are_full(&premises);
}

// With a block for each program, a block's share is its own program.
static void share_among_all_blocks(Builder *b, Value **first, Value **step) {
  *first = build_i32(b, 0);
  *step = build_i32(b, 1);
  for (int axis = 0; axis < AXES; axis++) {
    Value *id = build_grid_value(b, OP_PROGRAM_ID, axis);
    *first = build_binary(b, OP_ADD, *first, build_binary(b, OP_MUL, id, *step));
    *step = build_binary(b, OP_MUL, *step, build_grid_value(b, OP_NUM_PROGRAMS, axis));
  }
}

void settle_shares(Kernel *kernel) {
  if (!kernel->options.resident_blocks) return;
  Node *start = kernel->body->first;
  Builder b = builder_before(kernel, start);
  Value *first, *step;
  if (kernel->options.may_add_parameters && kernel->record.cluster_blocks == 1) {
    first = build_grid_value(&b, OP_PROGRAM_ID, 0);
    step = build_grid_value(&b, OP_NUM_PROGRAMS, 0);
    for (int axis = 0; axis < AXES; axis++)
      replace_grid_values(kernel, start, OP_NUM_PROGRAMS, axis, add_count_parameter(kernel, axis));
    kernel->record.resident_blocks = kernel->options.resident_blocks;
  } else {
    share_among_all_blocks(&b, &first, &step);
  }
  for (Node *node = start; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_SHARE) replace_value(result(node, 0), node->attributes.mode ? step : first);
    if (node->op == OP_PROGRAM_ID)
      fail(kernel->ctx, node->at,
           "a resident block runs many programs, so it has no program_id\n"
           "hint: work it out from the numbers that first_program and program_step give");
  }
  apply_replacements(kernel->body);
}

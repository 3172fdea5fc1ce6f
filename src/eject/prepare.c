// prepare.c: a plan is not all in its ops. This puts the rest there, so that the source has it too.
#include "analysis/access.h"
#include "eject/writer.h"

// Derived tensor maps become descriptors that the kernel makes, and which `plan` derives again.

typedef struct {
  Builder b;
  Value *ends[MAX_FORMULA_TERMS][2]; // each term's least and greatest value
} Bounds;

static Value *term_end(Bounds *bounds, int index, bool greatest);

static Value *widened(Builder *b, Value *x, Scalar element) {
  return build_unary(b, OP_CAST, scalar_type(b->kernel, element), x);
}

static Value *combine(Builder *b, Op op, Value *x, Value *y) {
  if (x == y && (op == OP_MIN || op == OP_MAX)) return x;
  Scalar element = x->type == y->type ? x->type->element : SCALAR_I64;
  return build_binary(b, op, widened(b, x, element), widened(b, y, element));
}

// Indices are taken not to be negative, but a constant factor may be.
static bool is_negative(const Builder *b, int index) {
  return b->kernel->record.premises.items[index].limits.high < 0;
}

static Value *build_end(Bounds *bounds, const FormulaTerm *term, bool greatest) {
  Builder *b = &bounds->b;
  const Type *i32 = scalar_type(b->kernel, SCALAR_I32);
  if (term->op == FORMULA_LIMITS) {
    int64_t number = greatest ? term->limits.high : term->limits.low;
    return build_number(b, number == (int32_t)number ? i32 : scalar_type(b->kernel, SCALAR_I64),
                        number);
  }
  if (term->op == FORMULA_INPUT && term->x < FIRST_PARAMETER_INPUT)
    return build_value(b, OP_NUM_PROGRAMS, i32, &(Attributes){.axis = term->x}, 0, NULL);
  if (term->op == FORMULA_INPUT) {
    Value *input = argument(b->kernel->body, term->x - FIRST_PARAMETER_INPUT);
    return input->type == i32 ? input : widened(b, input, SCALAR_I64);
  }
  bool scales = term->op == FORMULA_MUL;
  Value *x = term_end(bounds, term->x, greatest != (scales && is_negative(b, term->y)));
  bool opposes =
      term->op == FORMULA_SUB || term->op == FORMULA_DIV || (scales && is_negative(b, term->x));
  Value *y = term_end(bounds, term->y, greatest != opposes);
  switch (term->op) {
  case FORMULA_ADD: return combine(b, OP_ADD, x, y);
  case FORMULA_SUB: return combine(b, OP_SUB, x, y);
  case FORMULA_MUL: return combine(b, OP_MUL, x, y);
  case FORMULA_DIV: return combine(b, OP_DIV, x, y);
  case FORMULA_MIN: return combine(b, OP_MIN, x, y);
  case FORMULA_MAX: return combine(b, OP_MAX, x, y);
  case FORMULA_EITHER: return combine(b, greatest ? OP_MAX : OP_MIN, x, y);
  case FORMULA_REM:
    return greatest ? combine(b, OP_MIN, x, combine(b, OP_SUB, y, build_i32(b, 1)))
                    : build_i32(b, 0);
  default:
    return greatest ? combine(b, OP_MAX, combine(b, OP_SUB, y, build_i32(b, 1)),
                              term_end(bounds, term->x, false))
                    : x;
  }
}

static Value *term_end(Bounds *bounds, int index, bool greatest) {
  const FormulaTerm *term = &bounds->b.kernel->record.premises.items[index];
  if (!bounds->ends[index][greatest])
    bounds->ends[index][greatest] = build_end(bounds, term, greatest);
  return bounds->ends[index][greatest];
}

static Value *base_of(const Kernel *kernel, const Parameter *map) {
  int index = 0;
  while (kernel->record.parameters.items[index].argument != map->argument) index++;
  return argument(kernel->body, index);
}

static void make_derived_maps(Kernel *kernel) {
  Bounds *bounds = NEW(kernel->ctx, Bounds);
  Builder *b = &bounds->b;
  *b = builder_before(kernel, kernel->body->first);
  b->reason = NULL;
  for (int i = 0; i < kernel->record.parameters.count; i++) {
    const Parameter *parameter = &kernel->record.parameters.items[i];
    if (!parameter->window.is_present) continue;
    Value *map = argument(kernel->body, i);
    Values operands = {0};
    PUSH(kernel->ctx, operands, base_of(kernel, parameter));
    for (int d = 0; d < map->type->shape.rank; d++)
      PUSH(kernel->ctx, operands, term_end(bounds, parameter->window.extent[d], true));
    for (int d = 0; d < map->type->shape.rank; d++)
      PUSH(kernel->ctx, operands, term_end(bounds, parameter->window.stride[d], true));
    replace_value(
        map, build_value(b, OP_MAKE_DESCRIPTOR, map->type, NULL, operands.count, operands.items));
  }
  apply_replacements(kernel->body);
}

// The grid of resident blocks becomes their shares, and that of the launch takes its place.

static void share_out_programs(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_PROGRAM_ID && node->op != OP_NUM_PROGRAMS) continue;
    node->attributes.mode = node->op == OP_NUM_PROGRAMS;
    node->op = OP_SHARE;
  }
}

static void ask_for_programs(Kernel *kernel) {
  Builder b = builder_before(kernel, kernel->body->first);
  for (int i = 0; i < kernel->record.parameters.count; i++) {
    const Parameter *parameter = &kernel->record.parameters.items[i];
    Value *count = argument(kernel->body, i);
    if (parameter->kind == PARAMETER_PROGRAMS)
      replace_value(count, build_value(&b, OP_NUM_PROGRAMS, count->type,
                                       &(Attributes){.axis = parameter->dim}, 0, NULL));
  }
  apply_replacements(kernel->body);
}

// An access that `plan` proved wide before it moved it gets hints that say so.

static Value *hinted(Builder *b, Value *tile, Hint hint, int dim, int count) {
  int *list = NEW_ARRAY(b->kernel->ctx, int, MAX_RANK);
  for (int d = 0; d < MAX_RANK; d++) list[d] = d == dim || hint == HINT_MULTIPLE_OF ? count : 1;
  return build_value(b, OP_HINT, tile->type, &(Attributes){.mode = (int)hint, .list = list},
                     OPERANDS(tile));
}

static void hint_width(Kernel *kernel, Node *access, const Facts *facts) {
  Value *pointer = operand(access, 0), *mask = operand(access, 1);
  const Layout *layout = pointer->type->layout;
  const Bases *registers = &layout->level[LEVEL_REGISTER];
  int width = access->attributes.access.vector, dim = 0;
  while (!coordinate(&layout->dims, registers->basis[0], dim)) dim++;
  Builder b = builder_before(kernel, access);
  b.reason = NULL;
  access->operands.items[1] = NULL;
  if (1 << vector_bits(access, facts, registers) < width) {
    pointer = hinted(&b, pointer, HINT_MULTIPLE_OF, dim, width * accessed_bytes(access));
    access->operands.items[0] = hinted(&b, pointer, HINT_CONTIGUOUS, dim, width);
  }
  if (mask && (uint32_t)(width - 1) * registers->basis[0] & ~constant_bits(&facts[mask->id]))
    mask = hinted(&b, mask, HINT_CONSTANT, dim, width);
  access->operands.items[1] = mask;
}

void prepare_for_gluon(Kernel *kernel) {
  if (kernel->record.resident_blocks) share_out_programs(kernel);
  make_derived_maps(kernel);
  ask_for_programs(kernel);
  clean_up(kernel);
  const Facts *facts = find_facts(kernel);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (is_tile_access(node) && node->attributes.access.vector > 1) hint_width(kernel, node, facts);
}

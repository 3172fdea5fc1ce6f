// repeats.c: a load whose neighbours share an address, such as `words[k // 8]`, reads each one
// once.
//
// Its address and mask are worked out again for the first element of each run, and the smaller tile
// is broadcast over the runs.
#include "analysis/access.h"
#include "base/bits.h"
#include "plan/addresses/polynomial.h"
#include "plan/steps.h"

enum { MAX_DEPTH = 64 };

typedef struct {
  Builder b;
  Map thinned;
  int depth;
} Thinner;

// Here an entry of Axes is the count of low bits that a dimension loses.
static int lost_bits(const Axes *runs, int dim) { return max_int(runs->dim[dim], 0); }

static const Type *thinned_type(Kernel *kernel, const Type *type, const Axes *runs) {
  Shape shape = type->shape;
  for (int d = 0; d < shape.rank; d++) shape.extent[d] >>= lost_bits(runs, d);
  return with_shape(kernel, type, &shape, NULL);
}

static Value *thin(Thinner *t, Value *tile, const Axes *runs);

static Value *thin_node(Thinner *t, const Node *node, const Type *type, const Axes *runs) {
  if (node->op == OP_RANGE) {
    Value *count = build_value(&t->b, OP_RANGE, type, NULL, 0, NULL);
    Value *run = build_number(&t->b, type, 1 << lost_bits(runs, 0));
    Value *steps = build_binary(&t->b, OP_MUL, count, run);
    return build_with(&t->b, OP_ADD, steps, node->attributes.number);
  }
  if (node->op == OP_HINT) return thin(t, operand(node, 0), runs);
  Axes moved = *runs;
  Value *operands[3];
  bool is_plain = node->op == OP_CONST || (has_trait(node, ELEMENTWISE) && node->op != OP_ASM) ||
                  (has_trait(node, REARRANGES) && operand_axes(node, runs, &moved));
  if (!is_plain || node->regions.count) return NULL;
  for (int i = 0; i < node->operands.count; i++)
    if (!(operands[i] = thin(t, operand(node, i), &moved))) return NULL;
  return build_value(&t->b, node->op, type, &node->attributes, node->operands.count, operands);
}

// The first element of each run; NULL unless the tile follows from indices and scalars.
static Value *thin(Thinner *t, Value *tile, const Axes *runs) {
  tile = current(tile);
  if (!is_tile(tile)) return tile;
  const Type *type = thinned_type(t->b.kernel, tile->type, runs);
  if (type == tile->type) return tile;
  const void *key[] = {tile, type};
  Value *known = map_get(&t->thinned, key, sizeof key);
  if (known || !tile->node || t->depth == MAX_DEPTH) return known;
  t->depth++;
  known = thin_node(t, tile->node, type, runs);
  t->depth--;
  return *map_slot(t->b.kernel->ctx, &t->thinned, key, sizeof key) = known;
}

static Axes find_runs(const Node *load, const Facts *facts) {
  const Shape *shape = &result(load, 0)->type->shape;
  Dims dims = dims_of(shape);
  uint32_t constant = constant_bits(&facts[operand(load, 0)->id]);
  if (operand(load, 1)) constant &= constant_bits(&facts[operand(load, 1)->id]);
  const Value *other = operand(load, 2);
  if (other && !made_by(other, OP_CONST)) constant = 0;
  Axes runs = {{0}};
  for (int d = 0; d < shape->rank; d++)
    runs.dim[d] = min_int(trailing_zeros(~(uint64_t)(constant >> dim_shift(&dims, d))),
                          trailing_zeros((uint64_t)shape->extent[d]));
  return runs;
}

static Value *spread_over_runs(Builder *b, Value *thinned, const Type *whole, const Axes *runs) {
  Shape narrow = {.rank = 2 * whole->shape.rank}, wide = narrow;
  for (int d = 0; d < narrow.rank; d++) {
    narrow.extent[d] = d % 2 ? 1 : thinned->type->shape.extent[d / 2];
    wide.extent[d] = d % 2 ? 1 << runs->dim[d / 2] : narrow.extent[d];
  }
  thinned = build_unary(b, OP_RESHAPE, with_shape(b->kernel, whole, &narrow, NULL), thinned);
  thinned = build_unary(b, OP_BROADCAST, with_shape(b->kernel, whole, &wide, NULL), thinned);
  return build_unary(b, OP_RESHAPE, whole, thinned);
}

static void thin_load(Kernel *kernel, Node *load, const Axes *runs) {
  const Type *whole = result(load, 0)->type, *type = thinned_type(kernel, whole, runs);
  if (type == whole || 2 * whole->shape.rank > MAX_RANK) return;
  Thinner t = {.b = builder_before(kernel, load)};
  Value *operands[3] = {0};
  for (int i = 0; i < COUNT_OF(operands); i++)
    if (operand(load, i) && !(operands[i] = thin(&t, operand(load, i), runs))) return;
  Value *loaded = build_value(&t.b, OP_LOAD, type, &load->attributes, 3, operands);
  loaded->name = result(load, 0)->name;
  replace_value(result(load, 0), spread_over_runs(&t.b, loaded, whole, runs));
}

void thin_loads(Kernel *kernel) {
  const Facts *facts = find_facts(kernel);
  int nodes = kernel->node_count;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_LOAD || !is_tile_access(node) || has_effects(node)) continue;
    Axes runs = find_runs(node, facts);
    thin_load(kernel, node, &runs);
  }
  if (kernel->node_count != nodes) clean_up(kernel);
}

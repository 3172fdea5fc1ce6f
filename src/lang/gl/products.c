// products.c: matrix products with their instructions spelled out.
//
// Shapes are checked here. Whether the types and layouts fit an instruction is the target's to say.
#include <string.h>

#include "lang/gl/gluon.h"

enum { A, B, ACC };

void check_product_shapes(Evaluator *ev, const Shape *a, const Shape *b, const Shape *acc) {
  int rank = acc->rank;
  bool fit = (rank == 2 || rank == 3) && a->rank == rank && b->rank == rank &&
             a->extent[rank - 2] == acc->extent[rank - 2] &&
             a->extent[rank - 1] == b->extent[rank - 2] &&
             b->extent[rank - 1] == acc->extent[rank - 1] &&
             (rank == 2 || (a->extent[0] == acc->extent[0] && b->extent[0] == acc->extent[0]));
  if (!fit)
    REJECT(ev, "cannot multiply %s by %s into %s", shape_text(ev->ctx, a), shape_text(ev->ctx, b),
           shape_text(ev->ctx, acc));
}

Object *register_product(Evaluator *ev, const Call *call, Op op, Value *a, Value *b) {
  Value *acc = laid_out_argument(ev, call, ACC);
  check_product_shapes(ev, &a->type->shape, &b->type->shape, &acc->type->shape);
  if (op == OP_WARP_MMA) {
    a = build_whole_depth(ev->b, a, acc->type->shape.rank - 1);
    b = build_whole_depth(ev->b, b, acc->type->shape.rank - 2);
  }
  Value *sum = build_value(ev->b, op, acc->type, NULL, OPERANDS(a, b, acc));
  return tensor_object(ev, sum, call->args[ACC]);
}

static Object *mma_v2(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_WARP_MMA, "mma_v2");
  return register_product(ev, call, OP_WARP_MMA, laid_out_argument(ev, call, A),
                          laid_out_argument(ev, call, B));
}

// Each thread must hold the whole rows, or columns, that its results need.
static Value *scalar_dot_operand(Evaluator *ev, const Call *call, int side) {
  const Layout *own = call->args[side]->type->layout, *acc = call->args[ACC]->type->layout;
  int k = own->dims.rank - 1 - side;
  Layout wanted = layout_squeeze(acc, dim_mask(&acc->dims, k), &own->dims);
  wanted = layout_spread(&wanted, dim_mask(&own->dims, k), &own->dims, true);
  if (memcmp(own->level + LEVEL_LANE, wanted.level + LEVEL_LANE, sizeof(Bases[LEVEL_COUNT - 1])) !=
          0 ||
      conversion_level(own, &wanted) != LEVEL_REGISTER)
    reject_argument(ev, call, side, "in the DotOperandLayout of the accumulator");
  return cast_to(ev, call->args[side], call->args[ACC]->type->element)->value;
}

static Object *dot_fma(Evaluator *ev, const Call *call) {
  for (int i = A; i <= ACC; i++) laid_out_argument(ev, call, i);
  check_product_shapes(ev, shape_of(call->args[A]), shape_of(call->args[B]),
                       shape_of(call->args[ACC]));
  Value *a = scalar_dot_operand(ev, call, A);
  return register_product(ev, call, OP_SCALAR_DOT, a, scalar_dot_operand(ev, call, B));
}

static const Builtin scalar_dot_builtins[] = {{"dot_fma(a, b, acc)", dot_fma, 0}};
static const Builtin warp_mma_builtins[] = {{"mma_v2(a, b, acc, input_precision=None)", mma_v2, 0}};

const BuiltinTable scalar_dot_table = {GLUON, BUILTINS(scalar_dot_builtins), NULL};
const BuiltinTable warp_mma_table = {GLUON ".nvidia.ampere", BUILTINS(warp_mma_builtins), NULL};

// An accumulator in flight is a tensor like any other here: `plan` checks where it goes.
static Object *accumulator_class(Evaluator *ev, const Call *call) {
  (void)call;
  return find_named(ev, GLUON ".tensor");
}

static Object *warpgroup_mma_init(Evaluator *ev, const Call *call) {
  laid_out_argument(ev, call, 0);
  return call->args[0];
}

// Returns a tuple of the dependencies, safe to use.
static Object *wait_for_products(Evaluator *ev, int pending, Object *dependencies) {
  Object *pattern = tuple_object(ev, dependencies->count, dependencies->items);
  Values values = {0};
  flatten_object(ev, pattern, &values);
  Node *wait = build_node(ev->b, OP_GROUP_WAIT, values.count, values.items);
  wait->attributes.number = pending;
  for (int i = 0; i < values.count; i++) add_result(ev->kernel, wait, values.items[i]->type);
  Value *const *results = wait->results.items;
  return rebuild_object(ev, pattern, &results);
}

static Object *finish(Evaluator *ev, Object *acc) {
  return wait_for_products(ev, 0, tuple_object(ev, OBJECTS(acc)))->items[0];
}

static Object *warpgroup_mma_wait(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_WARPGROUP_MMA, "warpgroup_mma_wait");
  if (is_none(call->args[1])) reject_argument(ev, call, 1, "given");
  Object *done = wait_for_products(ev, count_argument(ev, call, 0), sequence_argument(ev, call, 1));
  return done->count == 1 ? done->items[0] : done;
}

static Value *value_of(Object *x) { return is_tensor(x) ? x->value : x->items[0]->value; }

// A buffer's padding may be another view's data, so the zeros go into a copy.
static Value *with_whole_depth(Evaluator *ev, Value *matrix, int side) {
  Builder b = *ev->b;
  b.reason = "K is no whole number of matrix instructions, so zeros must follow it";
  if (!is_buffer(matrix)) return build_whole_depth(&b, matrix, !side);
  const Type *open = with_shape(ev->kernel, matrix->type, &matrix->type->shape, NULL);
  Value *tile = build_whole_depth(&b, build_unary(&b, OP_BUFFER_LOAD, open, matrix), !side);
  Dims dims = dims_of(&open->shape);
  int swizzle = min_int(element_bytes(open) << dims.bits[!side], 128);
  SharedLayout layout = swizzled_shared_layout(&dims, element_bits(open), swizzle, side == B);
  Value *copy =
      build_allocate(&b, buffer_type(ev->kernel, open->element, &tile->type->shape, &layout));
  build_node(&b, OP_BUFFER_STORE, OPERANDS(copy, tile));
  return copy;
}

static Object *start_product(Evaluator *ev, Object *a, Object *b, Object *acc, Value *use_acc) {
  Value *x[] = {value_of(a), value_of(b)};
  bool is_copied = lacks_depth(x[B]->type, 0);
  for (int side = A; is_copied && side <= B; side++) x[side] = with_whole_depth(ev, x[side], side);
  if (is_copied) add_remark(ev->kernel, ev->b->at, "copied, to fill K up with zeros");
  Node *product = build_node(ev->b, OP_GROUP_MMA, OPERANDS(x[A], x[B], acc->value, use_acc));
  acc = tensor_object(ev, add_result(ev->kernel, product, acc->type), acc);
  return is_copied ? finish(ev, acc) : acc; // the next trip of a loop reuses the copies
}

// The tensor cores add products of fp8 in less than fp32. So each `depth` of K is summed apart.
static Object *multiply_in_parts(Evaluator *ev, Object *a, Object *b, Object *acc, Value *use_acc,
                                 int depth) {
  int k = value_of(b)->type->shape.extent[0];
  if (is_tensor(a) && depth < k)
    REJECT(ev, "max_num_imprecise_acc below K needs operand a in shared memory");
  Object *zero = tensor_object(ev, build_bits(ev->b, acc->type, 0), acc);
  acc = finish(ev, acc);
  if (use_acc) acc = select_tensor(ev, tensor_object(ev, use_acc, NULL), acc, zero);
  for (int start = 0; start < k; start += depth) {
    int length = min_int(depth, k - start);
    Object *part = start_product(ev, is_tensor(a) ? a : slice_buffer(ev, a, 1, start, length),
                                 slice_buffer(ev, b, 0, start, length), zero, NULL);
    acc = elementwise(ev, OP_ADD, NULL, OBJECTS(acc, finish(ev, part)));
  }
  return acc;
}

static Object *warpgroup_mma(Evaluator *ev, const Call *call) {
  enum { USE_ACC = 3, PRECISION, IMPRECISE_DEPTH, IS_ASYNC };
  require_features(ev->kernel, ev->b->at, FEATURE_WARPGROUP_MMA, "warpgroup_mma");
  if (warps_at(ev->kernel, ev->b->region) < 4) REJECT(ev, "warpgroup_mma needs at least 4 warps");
  const Value *a = (is_tensor(call->args[A]) ? laid_out_argument : buffer_argument)(ev, call, A);
  const Value *b = buffer_argument(ev, call, B);
  Object *acc = call->args[ACC];
  if (!is_tensor(acc) || !acc->type->layout || rank_of(acc) != 2)
    reject_argument(ev, call, ACC, "a matrix with an NVMMADistributedLayout");
  check_product_shapes(ev, &a->type->shape, &b->type->shape, shape_of(acc));
  Value *use_acc = predicate_argument(ev, call, USE_ACC);
  bool is_imprecise =
      is_float(b->type) && element_bits(b->type) == 8 && has_element(acc, SCALAR_F32);
  bool is_async = bool_argument(ev, call, IS_ASYNC);
  if (is_imprecise && !is_none(call->args[IMPRECISE_DEPTH])) {
    int depth = count_argument(ev, call, IMPRECISE_DEPTH);
    if (depth > b->type->shape.extent[0]) reject_argument(ev, call, IMPRECISE_DEPTH, "at most K");
    acc = multiply_in_parts(ev, call->args[A], call->args[B], acc, use_acc,
                            1 << log2_floor((uint64_t)max_int(depth, 32)));
  } else {
    acc = start_product(ev, call->args[A], call->args[B], acc, use_acc);
    if (!is_async) acc = finish(ev, acc);
  }
  return acc;
}

static Object *turn(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_WARPGROUP_MMA, call->name);
  build_node(ev->b, OP_TURN, 0, NULL)->attributes.mode = call->variant;
  return NULL;
}

static const Builtin warpgroup_builtins[] = {
    {"open_turns()", turn, TURNS_OPEN},
    {"take_turn()", turn, TURN_TAKE},
    {"pass_turn()", turn, TURN_PASS},
    {"close_turns()", turn, TURNS_CLOSE},
    {"warpgroup_mma(a, b, acc, *, use_acc=True, precision=None, max_num_imprecise_acc=None, "
     "is_async=False)",
     warpgroup_mma, 0},
    {"warpgroup_mma_init(value)", warpgroup_mma_init, 0},
    {"warpgroup_mma_accumulator", accumulator_class, 0},
    {"warpgroup_mma_wait(num_outstanding=0, deps=None)", warpgroup_mma_wait, 0},
};

const BuiltinTable warpgroup_table = {GLUON ".nvidia.hopper", BUILTINS(warpgroup_builtins),
                                      GLUON ".nvidia.ampere"};

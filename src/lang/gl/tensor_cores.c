// tensor_cores.c: the work that the tensor cores do on tensor memory, and how its end is signalled.
#include "lang/gl/gluon.h"

enum { A, B, ACC, A_SCALE, B_SCALE, A_TYPE, B_TYPE };
// The keywords, which come last.
enum { USE_ACC, WHEN, MULTICAST, MBARRIERS, MBARRIER_WHENS, KEYWORD_COUNT };

// A call whose arguments are the items of one of another's.
static Call items_as_call(Evaluator *ev, const Call *call, int index) {
  const Object *items =
      is_none(call->args[index]) ? list_object(ev, 0, NULL) : sequence_argument(ev, call, index);
  const char **names = NEW_ARRAY(ev->ctx, const char *, items->count);
  for (int i = 0; i < items->count; i++) names[i] = call->parameter_names[index];
  return (Call){call->name, 0, items->count, items->items, names};
}

// The blocks that hold a copy of the first one's part of any of these buffers, one bit for each. A
// pair counts as its first block.
static uint32_t blocks_sharing(Evaluator *ev, const Call *buffers, bool is_paired) {
  uint32_t set = 1;
  for (int i = 0; i < buffers->count; i++) {
    if (is_tensor_memory(buffers->args[i])) continue;
    uint32_t dividing = dividing_blocks(buffer_argument(ev, buffers, i)->type->shared) | is_paired;
    for (int block = 0; block < ev->kernel->record.cluster_blocks; block++)
      set |= (uint32_t) !((uint32_t)block & dividing) << block;
  }
  return set;
}

static Object *barrier_count(Evaluator *ev, const Call *call) {
  Call buffers = items_as_call(ev, call, 0);
  if (!bool_argument(ev, call, 1)) return integer_object(ev, 1);
  return integer_object(
      ev, __builtin_popcount(blocks_sharing(ev, &buffers, bool_argument(ev, call, 2))));
}

static void build_commit(Evaluator *ev, Value *mbarrier, Value *when, uint32_t blocks) {
  build_node(ev->b, OP_TENSOR_COMMIT, OPERANDS(mbarrier, when))->attributes.number = blocks & ~1u;
}

static Object *commit(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TENSOR_MEMORY, call->name);
  Call buffers = items_as_call(ev, call, 2);
  Value *mbarrier = own_mbarrier_argument(ev, call, 0), *when = predicate_argument(ev, call, 1);
  build_commit(ev, mbarrier, when, blocks_sharing(ev, &buffers, false));
  return NULL;
}

static void commit_product(Evaluator *ev, const Call *call, Value *when) {
  int first = call->count - KEYWORD_COUNT;
  Call mbarriers = items_as_call(ev, call, first + MBARRIERS);
  Call whens = items_as_call(ev, call, first + MBARRIER_WHENS), factors = *call;
  if (!is_none(call->args[first + MBARRIER_WHENS]) && whens.count != mbarriers.count)
    reject_argument(ev, call, first + MBARRIER_WHENS, "one condition for each mbarrier");
  factors.count = bool_argument(ev, call, first + MULTICAST) ? 2 : 0;
  for (int i = 0; i < mbarriers.count; i++) {
    Value *own = whens.count ? predicate_argument(ev, &whens, i) : NULL;
    if (own && when) own = build_binary(ev->b, OP_AND, own, when);
    build_commit(ev, own_mbarrier_argument(ev, &mbarriers, i), own ? own : when,
                 blocks_sharing(ev, &factors, false));
  }
}

// The factor under the type that its format names; e2m1 comes two to a byte.
static Value *in_format(Evaluator *ev, const Call *call, int side, Value *factor) {
  static const char *const formats[] = {"e2m1", "e4m3", "e5m2", NULL};
  static const Scalar elements[] = {SCALAR_U8, SCALAR_F8E4M3, SCALAR_F8E5M2};
  if (element_bits(factor->type) != 8) reject_argument(ev, call, side, "a buffer of bytes");
  Scalar element = elements[choice_argument(ev, call, A_TYPE + side, formats, 0)];
  return build_unary(ev->b, OP_BUFFER_VIEW, with_element(ev->kernel, factor->type, element),
                     factor);
}

static void check_scales(Evaluator *ev, const Call *call, Value *const *scales, const Type *acc) {
  if (acc->element != SCALAR_F32) reject_argument(ev, call, ACC, "of float32");
  for (int side = A; side <= B; side++) {
    const Type *type = scales[side]->type, *first = scales[A]->type;
    if (type->shape.extent[0] != acc->shape.extent[side] ||
        type->shape.extent[1] != first->shape.extent[1] || element_bits(type) != 8 ||
        is_float(type) != is_float(first) || (is_float(type) && type->element != SCALAR_F8E4M3))
      reject_argument(ev, call, A_SCALE + side,
                      format_string(ev->ctx,
                                    "%d rows of e8m0 or e4m3, as long as the other scales'",
                                    acc->shape.extent[side]));
  }
}

static Object *multiply(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TENSOR_MEMORY, call->name);
  int first = call->count - KEYWORD_COUNT;
  Value *x[] = {
      (is_tensor_memory(call->args[A]) ? tensor_memory_argument : buffer_argument)(ev, call, A),
      buffer_argument(ev, call, B), tensor_memory_argument(ev, call, ACC)};
  Value *scales[2] = {NULL, NULL};
  Shape shapes[] = {x[A]->type->shape, x[B]->type->shape};
  for (int side = A; side <= B && call->variant; side++) {
    x[side] = in_format(ev, call, side, x[side]);
    if (!is_float(x[side]->type)) shapes[side].extent[!side] *= 2;
    scales[side] = tensor_memory_argument(ev, call, A_SCALE + side);
  }
  check_product_shapes(ev, &shapes[A], &shapes[B], &x[ACC]->type->shape);
  if (call->variant) check_scales(ev, call, scales, x[ACC]->type);
  Object *two_ctas = field_of(field_of(call->args[ACC], "layout"), "two_ctas");
  bool is_paired = two_ctas && truth_of(ev, two_ctas);
  if (is_paired && !(dividing_blocks(x[ACC]->type->shared) & 1))
    REJECT(ev, "two_ctas needs an accumulator whose rows are divided between the CTAs of a pair");
  Value *use_acc = predicate_argument(ev, call, first + USE_ACC);
  Value *when = predicate_argument(ev, call, first + WHEN);
  build_node(ev->b, OP_TENSOR_MMA,
             OPERANDS(x[A], x[B], x[ACC], use_acc, when, scales[A], scales[B]))
      ->attributes.flags = is_paired ? FLAG_PAIRED : 0;
  commit_product(ev, call, when);
  return NULL;
}

static Object *copy(Evaluator *ev, const Call *call) {
  Value *from = buffer_argument(ev, call, 0), *to = tensor_memory_argument(ev, call, 1);
  bool fits = shape_equal(&from->type->shape, &to->type->shape) &&
              from->type->shared->dims.rank == 2 &&
              element_bits(from->type) == element_bits(to->type);
  for (int bit = 0; fits && bit < to->type->shared->offsets.count; bit++)
    fits = from->type->shared->blocks.basis[bit] == to->type->shared->blocks.basis[bit];
  if (!fits)
    REJECT(ev, "cannot copy %s into %s: shapes, widths and CTAs must agree",
           type_text(ev->ctx, from->type), type_text(ev->ctx, to->type));
  build_node(ev->b, OP_TENSOR_COPY, OPERANDS(from, to));
  return NULL;
}

#define KEYWORDS "*, use_acc=True, pred=True, multicast=False, mbarriers=None, mbarrier_preds=None)"

static const Builtin builtins[] = {
    {"tcgen05_mma(a, b, acc, " KEYWORDS, multiply, false},
    {"tcgen05_mma_scaled(a, b, acc, a_scale, b_scale, a_type, b_type, " KEYWORDS, multiply, true},
    {"tcgen05_copy(src, dst)", copy, 0},
    {"tcgen05_commit(barrier, pred=True, descs=())", commit, 0},
    {"tcgen05_mma_barrier_count(smems, multicast, two_ctas)", barrier_count, 0},
};

const BuiltinTable tensor_core_table = {BLACKWELL, BUILTINS(builtins), NULL};

// named_layout.c: Gluon's layouts as compile-time records. They mean something only together with
// a shape: see distributed_layout.c and shared_layout.c.
#include <string.h>

#include "lang/gl/gluon.h"

static Object *rank_property(Evaluator *ev, const Call *call) {
  return integer_object(ev, named_layout_rank(ev, call->args[0]));
}

// A slice has its parent's, less one dimension; an operand has it with nothing along K.
static Object *derived_cga_layout(Evaluator *ev, const Call *call) {
  Object *named = call->args[0];
  Object *bases = find_attribute(ev, field_of(named, "parent"), "cga_layout");
  if (!bases) return list_object(ev, 0, NULL);
  bool is_slice = named_layout_kind(named) == NAMED_SLICE;
  int dim = is_slice ? integer_field(ev, named, "dim")
                     : named_layout_rank(ev, named) - 1 - integer_field(ev, named, "operand_index");
  Objects derived = {0};
  for (int i = 0; i < bases->count; i++) {
    Objects basis = {0};
    for (int d = 0; d < bases->items[i]->count; d++)
      if (d != dim || !is_slice)
        PUSH(ev->ctx, basis, d == dim ? integer_object(ev, 0) : bases->items[i]->items[d]);
    PUSH(ev->ctx, derived, list_object(ev, basis.count, basis.items));
  }
  return list_object(ev, derived.count, derived.items);
}

// The bases count whole parts, whichever way they were given.
static Object *padded_cga_layout(Evaluator *ev, const Call *call) {
  Object *named = call->args[0];
  Dims whole = {.rank = named_layout_rank(ev, named)}, grid = whole;
  Dims part = spanned_dims(ev, named, whole.rank, (const char *[]){"offset_bases", NULL});
  int bits[MAX_RANK];
  powers_field(ev, named, "shape", whole.rank, bits);
  uint32_t within = 0;
  for (int d = 0; d < whole.rank; d++) whole.bits[d] = (uint8_t)bits[d];
  for (int d = 0; d < whole.rank; d++) {
    grid.bits[d] = (uint8_t)max_int(bits[d] - part.bits[d], 0);
    within |= (uint32_t)low_bits(part.bits[d]) << dim_shift(&whole, d);
  }
  Bases blocks = bases_field(ev, named, "block_bases", &whole);
  for (int i = 0; i < blocks.count; i++) {
    if (blocks.basis[i] & within) return field_of(named, "block_bases");
    blocks.basis[i] = squeeze_bits(blocks.basis[i], within);
  }
  return bases_object(ev, &blocks, &grid);
}

static Object *spanned_shape(Evaluator *ev, const Call *call) {
  Dims dims = spanned_dims(ev, call->args[0], named_layout_rank(ev, call->args[0]),
                           (const char *[]){"offset_bases", "block_bases", NULL});
  return extents_list(ev, &dims);
}

#define VIEWS                                                                                      \
  {"format_tensor_view(self, shape)", format_layout_view, false}, {                                \
    "format_hardware_view(self, shape)", format_layout_view, true                                  \
  }
#define RANKED                                                                                     \
  VIEWS, { "rank", rank_property, 0 }

static const Builtin unranked[] = {VIEWS};
static const Builtin ranked[] = {RANKED};
static const Builtin derived[] = {RANKED, {"cga_layout", derived_cga_layout, 0}};
static const Builtin padded_members[] = {RANKED, {"cga_layout", padded_cga_layout, 0}};
static const Builtin shared_linear_members[] = {RANKED, {"shape", spanned_shape, 0}};

enum { MAX_FIELDS = 9 };

static const struct {
  RecordClass record;
  const char *fields[MAX_FIELDS];
} classes[NAMED_NONE] = {
    [NAMED_AUTO] = {{"AutoLayout", "DistributedLayout", BUILTINS(unranked)}, {0}},
    [NAMED_COALESCED] = {{"CoalescedLayout", "DistributedLayout", BUILTINS(unranked)}, {0}},
    [NAMED_BLOCKED] = {{"BlockedLayout", "DistributedLayout", BUILTINS(ranked)},
                       {"size_per_thread", "threads_per_warp", "warps_per_cta", "order",
                        "cga_layout"}},
    [NAMED_SLICE] = {{"SliceLayout", "DistributedLayout", BUILTINS(derived)}, {"dim", "parent"}},
    [NAMED_LINEAR] = {{"DistributedLinearLayout", "DistributedLayout", BUILTINS(ranked)},
                      {"reg_bases", "lane_bases", "warp_bases", "block_bases", "shape"}},
    [NAMED_DOT_OPERAND] = {{"DotOperandLayout", "DistributedLayout", BUILTINS(derived)},
                           {"operand_index", "parent", "k_width"}},
    [NAMED_MMA] = {{"NVMMADistributedLayout", "DistributedLayout", BUILTINS(ranked)},
                   {"version", "warps_per_cta", "instr_shape", "cga_layout"}},
    [NAMED_MFMA] = {{"AMDMFMALayout", "DistributedLayout", BUILTINS(ranked)},
                    {"version", "instr_shape", "transposed", "warps_per_cta", "element_bitwidth",
                     "tiles_per_warp", "cga_layout"}},
    [NAMED_WMMA] = {{"AMDWMMALayout", "DistributedLayout", BUILTINS(ranked)},
                    {"version", "transposed", "warps_per_cta", "instr_shape", "tiles_per_warp",
                     "cga_layout", "warp_bases", "reg_bases", "rank"}},
    [NAMED_MMA_SHARED] = {{"NVMMASharedLayout", "SharedLayout", BUILTINS(unranked)},
                          {"swizzle_byte_width", "element_bitwidth", "rank", "transposed",
                           "fp4_padded", "cga_layout"}},
    [NAMED_SWIZZLED] = {{"SwizzledSharedLayout", "SharedLayout MBarrierLayout", BUILTINS(ranked)},
                        {"vec", "per_phase", "max_phase", "order", "cga_layout"}},
    [NAMED_PADDED] = {{"PaddedSharedLayout", "SharedLayout", BUILTINS(padded_members)},
                      {"interval_padding_pairs", "offset_bases", "block_bases", "shape"}},
    [NAMED_SHARED_LINEAR] = {{"SharedLinearLayout", "SharedLayout",
                              BUILTINS(shared_linear_members)},
                             {"offset_bases", "block_bases", "alignment"}},
};

NamedLayout named_layout_kind(const Object *object) {
  NamedLayout kind = 0;
  while (kind < NAMED_NONE && !is_record(object, &classes[kind].record)) kind++;
  return kind;
}

static bool is_open(NamedLayout kind) { return kind == NAMED_AUTO || kind == NAMED_COALESCED; }

static int length_of(Evaluator *ev, const Object *named, const char *field) {
  const Object *list = field_of(named, field);
  if (!is_sequence(list) || !list->count || list->count > MAX_RANK)
    reject_field(ev, named, field, "a list with one integer for each dimension");
  return list->count;
}

static Object *parent_of(Evaluator *ev, Object *named) {
  Object *parent = field_of(named, "parent");
  if (named_layout_kind(parent) >= NAMED_MMA_SHARED)
    reject_field(ev, named, "parent", "a distributed layout");
  return parent;
}

int named_layout_rank(Evaluator *ev, Object *named) {
  const Object *bases = field_of(named, "offset_bases");
  switch (named_layout_kind(named)) {
  case NAMED_BLOCKED:
  case NAMED_SWIZZLED: return length_of(ev, named, "order");
  case NAMED_SLICE: return named_layout_rank(ev, parent_of(ev, named)) - 1;
  case NAMED_DOT_OPERAND: return named_layout_rank(ev, parent_of(ev, named));
  case NAMED_LINEAR:
  case NAMED_PADDED: return length_of(ev, named, "shape");
  case NAMED_MFMA:
  case NAMED_MMA: return length_of(ev, named, "warps_per_cta");
  case NAMED_WMMA:
  case NAMED_MMA_SHARED: return integer_field(ev, named, "rank");
  case NAMED_SHARED_LINEAR:
    if (!bases->count || !bases->items[0]->count || bases->items[0]->count > MAX_RANK)
      reject_field(ev, named, "offset_bases", "lists of coordinates, and at least one");
    return bases->items[0]->count;
  default: REJECT(ev, "%s has no rank", class_name_of(named));
  }
}

Object *as_lists(Evaluator *ev, Object *object) {
  if (!is_sequence(object)) return object;
  Object **items = NEW_ARRAY(ev->ctx, Object *, object->count);
  for (int i = 0; i < object->count; i++) items[i] = as_lists(ev, object->items[i]);
  return list_object(ev, object->count, items);
}

Object *make_named_layout(Evaluator *ev, NamedLayout kind, int count, Object *const *fields) {
  Object *items[MAX_FIELDS] = {0};
  for (int i = 0; i < count; i++) {
    const char *name = classes[kind].fields[i];
    if (fields[i]->is_dynamic)
      REJECT(ev, "%s's %s must be known at compile time", classes[kind].record.name, name);
    bool is_absent = is_none(fields[i]) && strcmp(name, "cga_layout") == 0;
    items[i] = is_absent ? list_object(ev, 0, NULL) : as_lists(ev, fields[i]);
  }
  return record_object(ev, &classes[kind].record, classes[kind].fields, count, items);
}

static Object *construct(Evaluator *ev, const Call *call) {
  return make_named_layout(ev, (NamedLayout)call->variant, call->count, call->args);
}

// Triton 3.8 calls the third field `cga_layout`.
static Object *construct_padded(Evaluator *ev, const Call *call) {
  Object *const *args = call->args;
  Object *blocks = is_none(args[2]) ? args[4] : args[2];
  if (is_none(args[3])) reject_argument(ev, call, 3, "given");
  return make_named_layout(
      ev, NAMED_PADDED,
      OBJECTS(args[0], args[1], is_none(blocks) ? list_object(ev, 0, NULL) : blocks, args[3]));
}

Object *distributed_layout_argument(Evaluator *ev, const Call *call, int index) {
  if (named_layout_kind(call->args[index]) >= NAMED_MMA_SHARED)
    reject_argument(ev, call, index, "a distributed layout");
  return call->args[index];
}

Object *shared_layout_argument(Evaluator *ev, const Call *call, int index) {
  NamedLayout kind = named_layout_kind(call->args[index]);
  if (kind < NAMED_MMA_SHARED || kind == NAMED_NONE)
    reject_argument(ev, call, index, "a shared layout");
  return call->args[index];
}

static Object *default_mma_shared(Evaluator *ev, const Call *call) {
  enum { SHAPE, DTYPE, TRANSPOSED, FP4_PADDED, CGA };
  Shape shape = shape_argument(ev, call, SHAPE);
  int bits = 8 * element_bytes(type_argument(ev, call, DTYPE)->type);
  bool transposed = bool_argument(ev, call, TRANSPOSED),
       padded = bool_argument(ev, call, FP4_PADDED);
  if (!shape.rank) reject_argument(ev, call, SHAPE, "a shape of at least one dimension");
  Object *layout = make_named_layout(
      ev, NAMED_MMA_SHARED,
      OBJECTS(integer_object(ev, 0), integer_object(ev, bits), integer_object(ev, shape.rank),
              bool_object(ev, transposed), bool_object(ev, padded), call->args[CGA]));
  Dims dims = dims_of(&shape), part = split_by_cluster(ev, layout, &dims).part;
  int fastest = transposed ? 0 : shape.rank - 1;
  int row = shape.extent[fastest] >> (dims.bits[fastest] - part.bits[fastest]);
  int swizzle = 1 << min_int(trailing_zeros((uint64_t)row * (uint64_t)(bits / 8) << padded), 7);
  if (swizzle < 32 || index_bits(&part) - part.bits[fastest] < 3) swizzle = 0;
  return with_item(ev, layout, 0, integer_object(ev, swizzle));
}

static Object *identity_padded(Evaluator *ev, const Call *call) {
  enum { PAIRS, SHAPE, ORDER, CGA };
  Shape shape = shape_argument(ev, call, SHAPE);
  Dims dims = dims_of(&shape);
  Object *one = integer_object(ev, 1);
  Object *dense = make_named_layout(ev, NAMED_SWIZZLED,
                                    OBJECTS(one, one, one, call->args[ORDER], call->args[CGA]));
  SharedLayout layout = linear_shared_layout_of(ev, dense, &dims);
  Object *linear = name_shared_layout(ev, &layout);
  return make_named_layout(
      ev, NAMED_PADDED,
      OBJECTS(call->args[PAIRS], linear->items[0], linear->items[1], call->args[SHAPE]));
}

static Object *to_linear_layout(Evaluator *ev, const Call *call) {
  Object *named = call->args[0];
  NamedLayout kind = named_layout_kind(named);
  if (kind == NAMED_NONE) reject_argument(ev, call, 0, "a layout");
  if (is_open(kind) || kind == NAMED_LINEAR) return named;
  Shape shape = shape_argument(ev, call, 1);
  Dims dims = dims_of(&shape);
  if (kind >= NAMED_MMA_SHARED) {
    SharedLayout shared = linear_shared_layout_of(ev, named, &dims);
    shared.padding_count = 0;
    return name_shared_layout(ev, &shared);
  }
  Layout layout = linear_layout_of(ev, named, &dims);
  return name_linear_layout(ev, &layout);
}

// The classes that only `isinstance` asks for.
static Object *abstract_class(Evaluator *ev, const Call *call) {
  REJECT(ev, "%s is a family of layouts; make one of its members", call->name);
}

static const Builtin builtins[] = {
    {"AutoLayout()", construct, NAMED_AUTO},
    {"CoalescedLayout()", construct, NAMED_COALESCED},
    {"BlockedLayout(size_per_thread, threads_per_warp, warps_per_cta, order, cga_layout=None)",
     construct, NAMED_BLOCKED},
    {"SliceLayout(dim, parent)", construct, NAMED_SLICE},
    {"DistributedLinearLayout(reg_bases, lane_bases, warp_bases, block_bases, shape)", construct,
     NAMED_LINEAR},
    {"DotOperandLayout(operand_index, parent, k_width)", construct, NAMED_DOT_OPERAND},
    {"NVMMADistributedLayout(version, warps_per_cta, instr_shape, cga_layout=None)", construct,
     NAMED_MMA},
    {"NVMMASharedLayout(swizzle_byte_width, element_bitwidth, rank=2, transposed=False, "
     "fp4_padded=False, cga_layout=None)",
     construct, NAMED_MMA_SHARED},
    {"NVMMASharedLayout.get_default_for(block_shape, dtype, transposed=False, fp4_padded=False, "
     "cga_layout=None)",
     default_mma_shared, 0},
    {"SwizzledSharedLayout(vec, per_phase, max_phase, order, cga_layout=None)", construct,
     NAMED_SWIZZLED},
    {"PaddedSharedLayout(interval_padding_pairs, offset_bases, block_bases=None, shape=None, "
     "cga_layout=None)",
     construct_padded, 0},
    {"PaddedSharedLayout.with_identity_for(interval_padding_pairs, shape, order, cga_layout=None)",
     identity_padded, 0},
    {"SharedLinearLayout(offset_bases, block_bases=(), alignment=16)", construct,
     NAMED_SHARED_LINEAR},
    {"DistributedLayout()", abstract_class, 0},
    {"DistributedLayout.format_tensor_view(self, shape)", format_layout_view, false},
    {"DistributedLayout.format_hardware_view(self, shape)", format_layout_view, true},
    {"SharedLayout()", abstract_class, 0},
    {"to_linear_layout(layout, shape)", to_linear_layout, 0},
};

const BuiltinTable named_layout_table = {GLUON, BUILTINS(builtins), NULL};

static const Builtin amd_builtins[] = {
    {"AMDMFMALayout(version, instr_shape, transposed, warps_per_cta, element_bitwidth=None, "
     "tiles_per_warp=None, cga_layout=None)",
     construct, NAMED_MFMA},
    {"AMDWMMALayout(version, transposed, warps_per_cta=None, instr_shape=None, "
     "tiles_per_warp=None, "
     "cga_layout=None, warp_bases=None, reg_bases=None, rank=2)",
     construct, NAMED_WMMA},
};

const BuiltinTable amd_layout_table = {GLUON ".amd", BUILTINS(amd_builtins), NULL};

// tensor_memory.c: buffers in tensor memory, their layouts and their views.
#include "layout/tensor_memory.h"

#include <string.h>

#include "lang/gl/gluon.h"

static const char *const matrix_fields[] = {"block", "col_stride", "cga_layout", "two_ctas",
                                            "fp4_padded"};
static const char *const scales_fields[] = {"cga_layout", "block_rep_order"};
static const char *const descriptor_fields[] = {"handle", "layout"};
static const char *const type_fields[] = {"element_ty", "shape", "layout", "alloc_shape"};
static const RecordClass tensor_memory_class, type_class;

// Layouts.

static Object *split_property(Evaluator *ev, const Call *call) {
  if (!field_of(call->args[0], "cga_layout")->count) return NULL;
  Dims grid = spanned_dims(ev, call->args[0], 2, (const char *[]){"cga_layout", NULL});
  return integers_object(ev, 2, (int[]){1 << grid.bits[0], 1 << grid.bits[1]});
}

static const Builtin layout_members[] = {{"cta_split_num", split_property, 0}};
static const RecordClass matrix_class = {"TensorMemoryLayout", NULL, BUILTINS(layout_members)};
static const RecordClass scales_class = {"TensorMemoryScalesLayout", NULL,
                                         BUILTINS(layout_members)};

// The older spelling counts the parts along each dimension. A pair of blocks lies along M; else
// the blocks run along N first.
static Object *cluster_argument(Evaluator *ev, const Call *call, int index, bool is_paired) {
  if (!is_none(call->args[call->count - 1])) index = call->count - 1;
  Object *given = call->args[index];
  if (is_none(given)) return list_object(ev, 0, NULL);
  if (!is_sequence(given) || !given->count || is_sequence(given->items[0]))
    return as_lists(ev, given);
  int parts[2];
  if (ints_argument(ev, call, index, parts, 2) != 2 || !is_power_of_two((uint64_t)parts[0]) ||
      !is_power_of_two((uint64_t)parts[1]))
    reject_argument(ev, call, index, "a list of bases, or two powers of two");
  Objects bases = {0};
  for (int turn = 0, dim = !is_paired; turn < 2; turn++, dim = !dim)
    for (int64_t step = 1; step < parts[dim]; step *= 2)
      PUSH(ev->ctx, bases, integer_list(ev, 2, (int[]){dim ? 0 : (int)step, dim ? (int)step : 0}));
  return list_object(ev, bases.count, bases.items);
}

static Object *make_matrix_layout(Evaluator *ev, const Call *call) {
  int block[2], spacing = int_argument(ev, call, 1);
  if (ints_argument(ev, call, 0, block, 2) != 2 || (block[0] != 64 && block[0] != 128) ||
      block[1] < 1 || !is_power_of_two((uint64_t)block[1]))
    reject_argument(ev, call, 0, "64 or 128 rows by a power of two of columns");
  if (spacing != 1 && spacing != 2 && spacing != 4) reject_argument(ev, call, 1, "1, 2 or 4");
  bool is_paired = bool_argument(ev, call, 3);
  return record_object(ev, &matrix_class, matrix_fields,
                       OBJECTS(integers_object(ev, 2, block), call->args[1],
                               cluster_argument(ev, call, 2, is_paired), bool_object(ev, is_paired),
                               bool_object(ev, bool_argument(ev, call, 4))));
}

static Object *make_scales_layout(Evaluator *ev, const Call *call) {
  choice_argument(ev, call, 1, (const char *[]){"mnThenK", "kThenMn", NULL}, 0);
  return record_object(ev, &scales_class, scales_fields,
                       OBJECTS(cluster_argument(ev, call, 0, false), call->args[1]));
}

static SharedLayout part_layout(Evaluator *ev, Object *named, const Dims *dims, int bytes) {
  if (is_record(named, &scales_class)) {
    if (bytes != 1) REJECT(ev, "a TensorMemoryScalesLayout holds elements of one byte");
    return tensor_scales_layout(dims, !strcmp(object_str(ev, named->items[1]), "kThenMn"));
  }
  int bits[2];
  powers_field(ev, named, "block", 2, bits);
  TensorTile tile = {bits[0], bits[1], integer_field(ev, named, "col_stride"),
                     truth_of(ev, field_of(named, "two_ctas"))};
  tile.spacing <<= truth_of(ev, field_of(named, "fp4_padded"));
  if (bytes * tile.spacing > LANE_STEP)
    REJECT(ev, "a word of tensor memory cannot hold %d elements of %d bytes", tile.spacing, bytes);
  if (dims->bits[0] < tile.row_bits)
    REJECT(ev, "each CTA needs at least the %d rows of the layout's block, and has %d",
           1 << tile.row_bits, 1 << dims->bits[0]);
  return tensor_matrix_layout(dims, bytes, tile);
}

// Dimensions before the last two count slots.
static Type described_type(Evaluator *ev, const Call *call, int first, SharedLayout *layout) {
  const Type *dtype = type_argument(ev, call, first)->type;
  Type type = {.kind = TYPE_BUFFER, .shape = shape_argument(ev, call, first + 1), .shared = layout};
  Object *named = call->args[first + 2];
  if (!dtype || dtype->shape.rank || dtype->pointer_depth)
    reject_argument(ev, call, first, "a dtype of numbers");
  if (type.shape.rank < 2) reject_argument(ev, call, first + 1, "a shape of 2 dimensions or more");
  if (!is_record(named, &matrix_class) && !is_record(named, &scales_class))
    reject_argument(ev, call, first + 2, "a layout of tensor memory");
  type.element = dtype->element;
  const int *extents = type.shape.extent + type.shape.rank - 2;
  Dims dims = dims_of(&(Shape){2, {extents[0], extents[1]}});
  ClusterSplit split = split_by_cluster(ev, named, &dims);
  SharedLayout part = part_layout(ev, named, &split.part, element_bytes(dtype));
  *layout = (SharedLayout){
      .dims = dims, .offsets.count = index_bits(&dims), .column_elements = part.column_elements};
  Span2 blocks = span_of(&split.blocks);
  layout->blocks.count = blocks.rank ? layout->offsets.count : 0;
  for (int bit = 0; bit < layout->offsets.count; bit++) {
    uint32_t index = UINT32_C(1) << bit, own = repack_index(&dims, &split.part, index);
    uint64_t block = 0;
    if (!own && !span_solve(&blocks, index, &block))
      reject_field(ev, named, "cga_layout", "bases that reach every part");
    layout->offsets.basis[bit] = apply_bases(&part.offsets, own);
    layout->blocks.basis[bit] = (uint32_t)block;
  }
  if (buffer_bytes(&type) > TENSOR_COLUMNS * COLUMN_STEP)
    fail_resources(ev->ctx, ev->b->at, "tensor memory", buffer_bytes(&type) / COLUMN_STEP,
                   TENSOR_COLUMNS);
  return type;
}

// Layouts of registers.

// Has the last register hold the right half of the columns, so that splitting there is free.
static void split_columns_last(Layout *layout) {
  Bases *registers = &layout->level[LEVEL_REGISTER];
  uint32_t half = (UINT32_C(1) << layout->dims.bits[1]) / 2;
  for (Bases *bases = layout->level + LEVEL_LANE; half && bases <= layout->level + LEVEL_WARP;
       bases++)
    for (int i = 0; i < bases->count; i++) {
      if (bases->basis[i] != half) continue;
      if (!registers->count) add_basis(registers, 0);
      bases->basis[i] = registers->basis[registers->count - 1];
      registers->basis[registers->count - 1] = half;
    }
}

static Layout register_layout(Evaluator *ev, const Type *buffer, int warps, const char *variant,
                              int block_bits) {
  static const char *const variants[] = {"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"};
  bool splits = !strcmp(variant, "32x32b_splitn");
  int atom = 0;
  while (!splits && strcmp(variant, variants[atom]) != 0)
    if (++atom == COUNT_OF(variants)) REJECT(ev, "unknown instr_variant: %s", variant);
  if (warps < 4 || warps > 32 || !is_power_of_two((uint64_t)warps))
    REJECT(ev, "tensor memory is reached by 4, 8, 16 or 32 warps, not %d", warps);
  if (buffer->shape.rank != 2) REJECT(ev, "a buffer of several slots must be indexed first");
  Layout layout;
  if (!tensor_register_layout(buffer->shared, (TensorAtom)atom, log2_floor((uint64_t)warps),
                              block_bits, &layout))
    REJECT(ev, "TMEM layout '%s' unsupported for shape %s and num_warps %d", variant,
           shape_text(ev->ctx, &buffer->shape), warps);
  if (splits) split_columns_last(&layout);
  return layout;
}

// The first three arguments describe the buffer.
static Object *name_register_layout(Evaluator *ev, const Call *call, int warps, const char *variant,
                                    const Object *cga_layout) {
  Object *arguments[] = {call->args[0], call->args[1], call->args[2]};
  Call described = *call;
  described.args = arguments;
  if (cga_layout && cga_layout->count && field_of(arguments[2], "cga_layout"))
    arguments[2] = with_item(ev, arguments[2], is_record(arguments[2], &matrix_class) ? 2 : 0,
                             (Object *)cga_layout);
  Type type = described_type(ev, &described, 0, &(SharedLayout){0});
  Layout layout =
      register_layout(ev, &type, warps, variant, field_of(arguments[2], "cga_layout")->count);
  return name_linear_layout(ev, &layout);
}

static Object *get_tmem_reg_layout(Evaluator *ev, const Call *call) {
  return name_register_layout(ev, call, int_argument(ev, call, 3), string_argument(ev, call, 4),
                              call->args[5]);
}

static int warps_argument(Evaluator *ev, const Call *call, int index) {
  return is_none(call->args[index]) ? warps_at(ev->kernel, ev->b->region)
                                    : int_argument(ev, call, index);
}

static Object *type_register_layout(Evaluator *ev, const Call *call) {
  Call fields = {.name = type_class.name,
                 .count = 3,
                 .args = call->args[0]->items,
                 .parameter_names = type_fields};
  return name_register_layout(ev, &fields, warps_argument(ev, call, 1),
                              string_argument(ev, call, 2), NULL);
}

// Buffers.

static Object *buffer_object(Evaluator *ev, Value *buffer, Object *named) {
  return record_object(ev, &tensor_memory_class, descriptor_fields,
                       OBJECTS(tensor_object(ev, buffer, NULL), named));
}

static Value *buffer_of(const Call *call) { return call->args[0]->items[0]->value; }
static Object *name_of(const Call *call) { return call->args[0]->items[1]; }

bool is_tensor_memory(const Object *object) { return is_record(object, &tensor_memory_class); }

Value *tensor_memory_argument(Evaluator *ev, const Call *call, int index) {
  if (!is_tensor_memory(call->args[index]) || rank_of(call->args[index]->items[0]) != 2)
    reject_argument(ev, call, index, "a matrix in tensor memory");
  return call->args[index]->items[0]->value;
}

static Layout own_register_layout(Evaluator *ev, const Type *buffer, int warps,
                                  const char *variant) {
  return register_layout(ev, buffer, warps, variant,
                         log2_floor((uint64_t)ev->kernel->record.cluster_blocks));
}

static Object *get_reg_layout(Evaluator *ev, const Call *call) {
  Layout layout = own_register_layout(ev, buffer_of(call)->type, warps_argument(ev, call, 1),
                                      string_argument(ev, call, 2));
  return name_linear_layout(ev, &layout);
}

// The wanted layout if an instruction moves it; else one from which to convert.
static Layout movable_layout(Evaluator *ev, const Type *buffer, const Layout *wanted) {
  if (wanted && buffer->shape.rank == 2 &&
      plan_tensor_transfer(wanted, buffer->shared, &(TensorTransfer){0}))
    return *wanted;
  if (wanted)
    add_remark(ev->kernel, ev->b->at, "converted: tensor memory cannot move this layout directly");
  return own_register_layout(ev, buffer, warps_at(ev->kernel, ev->b->region), "32x32b");
}

static void store_into(Evaluator *ev, Value *buffer, Object *x, Value *when) {
  if (is_tensor(x) && is_integer(x) && !is_float(buffer->type) &&
      element_bits(x->type) == element_bits(buffer->type))
    x = cast_to(ev, x, buffer->type->element);
  if (!is_tensor(x) || !shape_equal(shape_of(x), &buffer->type->shape) ||
      !has_element(x, buffer->type->element))
    REJECT(ev, "cannot store %s in %s",
           is_tensor(x) ? type_text(ev->ctx, x->type) : class_name_of(x),
           type_text(ev->ctx, buffer->type));
  Layout layout = movable_layout(ev, buffer->type, x->type->layout);
  Value *tile = build_convert(ev->b, x->value, &layout);
  Builder b = *ev->b;
  Node *branch = when ? build_node(&b, OP_IF, OPERANDS(when)) : NULL;
  for (int arm = 0; branch && arm < 2; arm++) {
    Builder inside = builder_in(ev->b, add_region(ev->kernel, branch));
    inside.before = build_node(&inside, OP_YIELD, 0, NULL);
    if (!arm) b = inside;
  }
  build_node(&b, OP_TENSOR_STORE, OPERANDS(buffer, tile));
}

static Object *store(Evaluator *ev, const Call *call) {
  store_into(ev, buffer_of(call), call->args[1], predicate_argument(ev, call, 2));
  return NULL;
}

static Object *load(Evaluator *ev, const Call *call) {
  const Type *buffer = buffer_of(call)->type;
  Object *named = is_none(call->args[1]) ? NULL : distributed_layout_argument(ev, call, 1);
  const Layout *wanted = named ? resolve_layout(ev, named, &buffer->shape) : NULL;
  Layout moved = movable_layout(ev, buffer, wanted);
  Value *tile =
      build_unary(ev->b, OP_TENSOR_LOAD, with_shape(ev->kernel, buffer, &buffer->shape, &moved),
                  buffer_of(call));
  if (!named) return tensor_in_layout(ev, tile, name_linear_layout(ev, &moved));
  return tensor_in_layout(ev, build_convert(ev->b, tile, wanted), named);
}

static Object *load_and_reduce(Evaluator *ev, const Call *call) {
  Object *tile = load(ev, call);
  const char *name = call->variant == OP_MIN ? "row_minima" : "row_maxima";
  Object *extremes = call_named(ev, format_string(ev->ctx, BLACKWELL "._rows.%s", name),
                                OBJECTS(tile, call->args[2], call->args[3]));
  return tuple_object(ev, OBJECTS(tile, extremes));
}

static Object *view_as(Evaluator *ev, Value *buffer, Type draft, Object *named) {
  return buffer_object(
      ev, build_unary(ev->b, OP_BUFFER_VIEW, intern_type(ev->kernel, draft), buffer), named);
}

static Object *slice(Evaluator *ev, const Call *call) {
  Type draft = *tensor_memory_argument(ev, call, 0)->type;
  int start = int_argument(ev, call, 1), length = int_argument(ev, call, 2);
  if (start < 0 || length < 1 || length > draft.shape.extent[1] - start)
    REJECT(ev, "a slice of %d from %d does not lie within the extent %d", length, start,
           draft.shape.extent[1]);
  const SharedLayout *whole = draft.shared;
  uint32_t first = tensor_byte(whole, (uint32_t)start);
  bool fits = is_power_of_two((uint64_t)length) && first % LANE_STEP == 0 &&
              !(tensor_byte(whole, (uint32_t)length) % LANE_STEP);
  for (uint32_t i = 0; fits && i < (uint32_t)length; i++)
    fits = tensor_byte(whole, (uint32_t)start + i) == first + tensor_byte(whole, i) &&
           apply_bases(&whole->blocks, (uint32_t)start + i) == apply_bases(&whole->blocks, i);
  if (!fits)
    REJECT(ev,
           "a slice of tensor memory is a power of two of columns, in whole words, that lie as "
           "the first ones do; %d from %d is not",
           length, start);
  SharedLayout layout = shared_slice(whole, 1, 0, length);
  layout.origin += apply_bases(&whole->offsets, (uint32_t)start);
  draft.shape.extent[1] = length;
  draft.shared = &layout;
  return view_as(ev, buffer_of(call), draft, name_of(call));
}

static Object *index_buffer(Evaluator *ev, const Call *call) {
  const Shape *shape = &buffer_of(call)->type->shape;
  Object *index = tensor_argument(ev, call, 1);
  if (rank_of(index) || !is_integer(index)) reject_argument(ev, call, 1, "an integer scalar");
  if (shape->rank == 2) REJECT(ev, "only the slots of tensor memory can be indexed, not its rows");
  if (is_number(call->args[1]) &&
      (call->args[1]->integer < 0 || call->args[1]->integer >= shape->extent[0]))
    REJECT(ev, "index %s is out of range for the extent %d", object_repr(ev, call->args[1]),
           shape->extent[0]);
  Value *slot = build_slot(ev->b, buffer_of(call), cast_to(ev, index, SCALAR_I32)->value);
  return buffer_object(ev, slot, name_of(call));
}

static Object *type_property(Evaluator *ev, const Call *call) {
  const Type *type = buffer_of(call)->type;
  Object *extents = integer_list(ev, type->shape.rank, type->shape.extent);
  return record_object(ev, &type_class, type_fields,
                       OBJECTS(dtype_object(ev, type->element), extents, name_of(call), extents));
}

static Object *field_property(Evaluator *ev, const Call *call) {
  return type_property(ev, call)->items[call->variant];
}

static Object *rank_property(Evaluator *ev, const Call *call) {
  return integer_object(ev, buffer_of(call)->type->shape.rank);
}

static Object *reinterpret(Evaluator *ev, const Call *call) {
  const Object *old = type_property(ev, call);
  Object *arguments[4] = {call->args[0]};
  for (int i = 1; i < 4; i++)
    arguments[i] = is_none(call->args[i]) ? old->items[i - 1] : call->args[i];
  Call described = *call;
  described.args = arguments;
  SharedLayout layout;
  Type draft = described_type(ev, &described, 1, &layout);
  const Value *buffer = buffer_of(call), *whole = viewed_buffer(buffer_of(call));
  uint32_t origin = buffer->type->shared->origin * (uint32_t)element_bytes(buffer->type);
  layout.origin = origin / (uint32_t)element_bytes(&draft);
  if ((origin & tensor_byte(&layout, UINT32_MAX)) % COLUMN_STEP ||
      (origin && draft.shape.rank > 2) ||
      (made_by(whole, OP_ALLOCATE) && buffer_bytes(&draft) > buffer_bytes(whole->type)))
    REJECT(ev, "%s does not fit where %s starts", type_text(ev->ctx, &draft),
           type_text(ev->ctx, buffer->type));
  return view_as(ev, buffer_of(call), draft, arguments[3]);
}

#define REDUCING_PARAMETERS "(self, layout=None, abs=False, propagate_nan=PropagateNan.NONE)"

static const Builtin members[] = {
    {"dtype", field_property, 0},
    {"shape", field_property, 1},
    {"rank", rank_property, 0},
    {"type", type_property, 0},
    {"get_reg_layout(self, num_warps=None, instr_variant='32x32b')", get_reg_layout, 0},
    {"load(self, layout=None)", load, 0},
    {"load_min" REDUCING_PARAMETERS, load_and_reduce, OP_MIN},
    {"load_max" REDUCING_PARAMETERS, load_and_reduce, OP_MAX},
    {"store(self, value, pred=True)", store, 0},
    {"slice(self, start, length)", slice, 0},
    {"index(self, index)", index_buffer, 0},
    {"_reinterpret(self, dtype=None, shape=None, layout=None)", reinterpret, 0},
};
static const Builtin type_members[] = {
    {"get_reg_layout(self, num_warps=None, instr_variant='32x32b')", type_register_layout, 0}};

static const RecordClass tensor_memory_class = {"tensor_memory_descriptor", "base_value",
                                                BUILTINS(members)};
static const RecordClass type_class = {"tensor_memory_descriptor_type", "base_type",
                                       BUILTINS(type_members)};

static Object *allocate_tensor_memory(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TENSOR_MEMORY, "tensor memory");
  Type type = described_type(ev, call, 0, &(SharedLayout){0});
  if (dividing_blocks(type.shared) >= (uint32_t)ev->kernel->record.cluster_blocks)
    REJECT(ev, "the layout needs more CTAs than num_ctas, which is %d",
           ev->kernel->record.cluster_blocks);
  Value *buffer = build_allocate(ev->b, intern_type(ev->kernel, type));
  if (!is_none(call->args[3])) store_into(ev, buffer, call->args[3], NULL);
  return buffer_object(ev, buffer, call->args[2]);
}

static Object *make_type(Evaluator *ev, const Call *call) {
  return record_object(ev, &type_class, type_fields, call->count, call->args);
}

static Object *make_descriptor_directly(Evaluator *ev, const Call *call) {
  REJECT(ev, "a %s comes from allocate_tensor_memory", call->name);
}

static const Builtin builtins[] = {
    {"TensorMemoryLayout(block, col_stride, cga_layout=None, two_ctas=False, fp4_padded=False, *, "
     "cta_split_num=None)",
     make_matrix_layout, 0},
    {"TensorMemoryScalesLayout(cga_layout=None, block_rep_order='mnThenK', *, cta_split_num=None)",
     make_scales_layout, 0},
    {"get_tmem_reg_layout(element_ty, shape, layout, num_warps, instr_variant='32x32b', "
     "cga_layout=())",
     get_tmem_reg_layout, 0},
    {"allocate_tensor_memory(element_ty, shape, layout, value=None)", allocate_tensor_memory, 0},
    {"tensor_memory_descriptor(*fields)", make_descriptor_directly, 0},
    {"tensor_memory_descriptor_type(element_ty, shape, layout, alloc_shape)", make_type, 0},
};

const BuiltinTable tensor_memory_table = {BLACKWELL, BUILTINS(builtins), GLUON ".nvidia.ampere"};

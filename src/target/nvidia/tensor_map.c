// tensor_map.c: tensor maps that a kernel makes for itself.
//
// The role's first warp fills one in, in shared memory, and publishes it in the block's part of the
// global scratch. The leader is in that warp, so its copies need no barrier.
#include "ir/tensor_map.h"

#include "target/nvidia/async.h"

enum { TENSOR_MAP_VERSION = 83, GAPPED_U4 = 14 };

TensorMapForm form_of_descriptor(Lowering *l, const Type *descriptor, Span at) {
  TensorMapForm form;
  if (!tensor_map_form(descriptor, &form))
    fail(l->ctx, at, "the copy engine cannot move a block of %s in this shared layout",
         type_text(l->ctx, descriptor));
  return form;
}

static void map_effect(Lowering *l, Term *when, const char *text, int count,
                       Term *const *operands) {
  VendorInstr instr = {.text = text,
                       .when = when,
                       .operand_count = count,
                       .operands = operands,
                       .version =
                           chip_has(l->chip, FEATURE_TENSOR_MEMORY) ? 87 : TENSOR_MAP_VERSION};
  add_vendor(l->thread, &instr);
}

void acquire_tensor_map(Lowering *l, Term *address) {
  map_effect(l, NULL, "fence.proxy.tensormap::generic.acquire.gpu [$0], 128", TERMS(address));
}

void ptx_lower_as_descriptor(Lowering *l, const Node *node) {
  Term *address = term_of(l, operand(node, 0));
  acquire_tensor_map(l, address);
  define_term(l, result(node, 0), address);
}

static int element_code(Scalar element) {
  switch (element) {
  case SCALAR_I16:
  case SCALAR_U16: return 1;
  case SCALAR_U32: return 2;
  case SCALAR_I32: return 3;
  case SCALAR_U64: return 4;
  case SCALAR_I64: return 5;
  case SCALAR_F16: return 6;
  case SCALAR_F32: return 7;
  case SCALAR_F64: return 9;
  case SCALAR_BF16: return 10;
  default: return 0;
  }
}

typedef struct {
  Lowering *l;
  Term *staging, *when;
} MapWriter;

// `ordinal` is negative for a field that the whole map has once.
static void set_field(const MapWriter *w, const char *field, int ordinal, Term *value) {
  Context *ctx = w->l->ctx;
  bool is_immediate = is_constant(value) && ordinal < 0 && value->bits == 32;
  const char *text =
      format_string(ctx, "tensormap.replace.tile.%s.shared::cta.b1024.b%d $[0], %s%s", field,
                    value->bits, ordinal < 0 ? "" : format_string(ctx, "%d, ", ordinal),
                    is_immediate ? format_string(ctx, "%d", (int)value->possible) : "$1");
  map_effect(w->l, w->when, text, is_immediate ? 1 : 2, (Term *[]){w->staging, value});
}

static void fill_in(Lowering *l, const Node *node, Term *staging) {
  Thread *t = l->thread;
  const Type *type = result(node, 0)->type;
  TensorMapForm form = form_of_descriptor(l, type, node->at);
  MapWriter w = {l, staging, elect_lane(l)};
  set_field(&w, "global_address", -1, term_of(l, operand(node, 0)));
  set_field(&w, "rank", -1, term_i32(t, form.rank - 1));
  for (int ordinal = 0; ordinal < form.rank; ordinal++) {
    int dim = form.rank - 1 - ordinal, halves = form.has_gaps && !ordinal;
    set_field(&w, "box_dim", ordinal, term_i32(t, form.box[dim] << halves));
    set_field(&w, "global_dim", ordinal,
              term_with(t, T_SHL, term_of(l, operand(node, 1 + dim)), halves));
    set_field(&w, "element_stride", ordinal, term_i32(t, 1));
    if (!ordinal) continue;
    Term *stride = term_of(l, operand(node, 1 + form.rank + dim));
    set_field(&w, "global_stride", ordinal - 1, term_with(t, T_MUL, stride, element_bytes(type)));
  }
  int swizzle_code = form.swizzle_bytes ? log2_floor((uint64_t)form.swizzle_bytes / 16) : 0;
  set_field(&w, "elemtype", -1,
            term_i32(t, form.has_gaps ? GAPPED_U4 : element_code(type->element)));
  set_field(&w, "interleave_layout", -1, term_i32(t, 0));
  set_field(&w, "swizzle_mode", -1, term_i32(t, swizzle_code));
  set_field(&w, "fill_mode", -1, term_i32(t, (node->attributes.flags & FLAG_PADS_NAN) != 0));
}

static Term *wide_special(Lowering *l, Special which, int axis) {
  return term_resize(l->thread, l->target->special(l, which, axis), 64, false);
}

static Term *block_scratch(Lowering *l, Span at) {
  Thread *t = l->thread;
  const KernelRecord *record = &l->kernel->record;
  int parameter = record->parameters.count - 1;
  while (parameter >= 0 && record->parameters.items[parameter].kind != PARAMETER_SCRATCH)
    parameter--;
  REQUIRE(l->ctx, at, parameter >= 0);
  Term *block = wide_special(l, SPECIAL_PROGRAM, 2);
  for (int axis = 1; axis >= 0; axis--)
    block = term_add(t, term_unsigned(t, T_MUL, block, wide_special(l, SPECIAL_PROGRAMS, axis)),
                     wide_special(l, SPECIAL_PROGRAM, axis));
  if (record->cluster_blocks > 1)
    block = term_add(t, term_with(t, T_MUL, block, record->cluster_blocks),
                     wide_special(l, SPECIAL_BLOCK, 0));
  return term_add(t, term_of(l, argument(l->kernel->body, parameter)),
                  term_with(t, T_MUL, block, record->scratch_bytes));
}

void ptx_lower_make_descriptor(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term *staging = term_of(l, operand(node, node->operands.count - 1));
  Term *address = term_with(t, T_ADD, block_scratch(l, node->at), node->attributes.number);
  Instr *first_warp = begin_first_warps(l, 1, NULL);
  store_shared(l, term_add(t, staging, term_with(t, T_SHL, lane_number(l), 2)), NULL,
               TERMS(term_i32(t, 0)));
  sync_warp(l);
  fill_in(l, node, staging);
  // In a loop, the stores of the last trip may have yet to read the map that this one replaces.
  ptx_effect(l, NULL, "cp.async.bulk.wait_group.read 0", 0, NULL);
  sync_warp(l);
  map_effect(l, NULL,
             "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
             ".sync.aligned [$0], [$1], 128",
             TERMS(address, staging));
  acquire_tensor_map(l, address);
  // The copy out of shared memory is a bulk copy underneath, which ptxas does not wait for.
  ptx_effect(l, NULL, "cp.async.bulk.commit_group", 0, NULL);
  ptx_effect(l, NULL, "cp.async.bulk.wait_group.read 0", 0, NULL);
  end_if(t, first_warp, NULL);
  const Shape *block = &result(node, 0)->type->shape;
  if (block->rank == 2 && block->extent[0] == 1 && l->role.warps > 1) { // every warp may gather
    l->target->barrier(l);
    acquire_tensor_map(l, address);
  }
  define_term(l, result(node, 0), address);
}

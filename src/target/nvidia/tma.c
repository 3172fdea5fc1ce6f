// tma.c: copies by the tensor memory accelerator, one instruction for each box of a block.
#include <string.h>

#include "ir/tensor_map.h"
#include "target/nvidia/async.h"

typedef struct {
  const Type *descriptor, *buffer; // the parts that this block of the cluster moves
  Dims dims;                       // of the block
  TensorMapForm form;
  int box_count;
} Boxes;

// The buffer may be a slice of a larger one, so only its boxes must be laid out as the block's are.
static bool boxes_fit(const Boxes *boxes) {
  const SharedLayout *wanted = boxes->descriptor->shared, *layout = boxes->buffer->shared;
  if (layout->padding_count || layout->offsets.count != wanted->offsets.count) return false;
  for (int d = 0; d < boxes->dims.rank; d++)
    for (int bit = 0; bit < log2_ceil((uint64_t)boxes->form.box[d]); bit++) {
      int at = dim_shift(&boxes->dims, d) + bit;
      if (layout->offsets.basis[at] != wanted->offsets.basis[at]) return false;
    }
  return true;
}

static const Type *own_part(Lowering *l, const Value *value) {
  SharedLayout storage;
  return intern_type(l->kernel, block_part(value->type, &storage));
}

// Where this block's part starts along a dimension of the descriptor's block.
static Term *part_start(Lowering *l, const Node *node, int dim) {
  const SharedLayout *layout = operand(node, 0)->type->shared;
  Bases starts = {.count = log2_ceil((uint64_t)l->kernel->record.cluster_blocks)};
  for (int bit = 0; bit < layout->dims.bits[dim]; bit++) {
    uint32_t block = layout->blocks.basis[dim_shift(&layout->dims, dim) + bit];
    if (block) starts.basis[log2_floor(block)] = UINT32_C(1) << bit;
  }
  return apply_bases_to(l, &starts, l->target->special(l, SPECIAL_BLOCK, 0));
}

// The bits of a block's number that only repeat the copy. In plain Triton each block is on its own.
static uint32_t repeating_blocks(const Lowering *l, const Node *node) {
  uint32_t all = l->kernel->is_gluon ? (uint32_t)l->kernel->record.cluster_blocks - 1 : 0;
  return all & ~dividing_blocks(operand(node, 0)->type->shared);
}

static bool divided_alike(const SharedLayout *a, const SharedLayout *b) {
  return !memcmp(a->blocks.basis, b->blocks.basis, sizeof a->blocks.basis);
}

static Boxes find_boxes(Lowering *l, const Node *node) {
  Boxes boxes = {.descriptor = own_part(l, operand(node, 0)),
                 .buffer = own_part(l, operand(node, 1))};
  const Shape *block = &boxes.descriptor->shape;
  boxes.dims = dims_of(block);
  boxes.form = form_of_descriptor(l, boxes.descriptor, node->at);
  if (node->op == OP_TMA_LOAD && node->attributes.mode)
    im2col_form(boxes.descriptor, node->attributes.mode, &boxes.form);
  if (shape_elements(block) != shape_elements(&boxes.buffer->shape) ||
      element_bytes(boxes.descriptor) != element_bytes(boxes.buffer))
    fail(l->ctx, node->at, "a TMA copy needs a buffer like its block: %s against %s",
         type_text(l->ctx, boxes.buffer), type_text(l->ctx, boxes.descriptor));
  if (!boxes_fit(&boxes) ||
      !divided_alike(operand(node, 0)->type->shared, operand(node, 1)->type->shared))
    fail(l->ctx, node->at,
         "the buffer of a TMA copy is not laid out as its descriptor says\n"
         "hint: allocate it with the descriptor's layout");
  boxes.box_count = 1;
  for (int d = 0; d < block->rank; d++) boxes.box_count *= block->extent[d] / boxes.form.box[d];
  return boxes;
}

// Fills `operands` with a box's shared address, the tensor map, and its coordinates from the
// innermost on. `first` is the node's operand that holds the block's outermost coordinate.
static void box_operands(Lowering *l, const Node *node, const Boxes *boxes, int box, int first,
                         Term **operands) {
  int rank = boxes->dims.rank, bytes = element_bytes(boxes->buffer);
  uint32_t index = 0;
  for (int d = rank - 1; d >= 0; d--) {
    int count = boxes->descriptor->shape.extent[d] / boxes->form.box[d];
    int start = box % count * boxes->form.box[d];
    box /= count;
    index |= (uint32_t)start << dim_shift(&boxes->dims, d);
    Term *corner =
        term_add(l->thread, term_of(l, operand(node, first + d)), part_start(l, node, d));
    operands[2 + rank - 1 - d] = term_with(l->thread, T_ADD, corner, start);
  }
  const SharedLayout *layout = boxes->buffer->shared;
  uint32_t offset = (layout->origin ^ apply_bases(&layout->offsets, index)) * (uint32_t)bytes;
  offset = unswizzle(offset, boxes->form.swizzle_bytes);
  if (offset % 128)
    fail(l->ctx, node->at, "a TMA copy needs a shared address that is a multiple of 128 bytes");
  operands[0] = term_with(l->thread, T_ADD, term_of(l, operand(node, 1)), offset);
  operands[1] = term_of(l, operand(node, 0));
}

static const char *load_instruction(Lowering *l, int rank, int offsets, bool multicasts) {
  Text text = {.ctx = l->ctx};
  text_printf(&text,
              "cp.async.bulk.tensor.%dd.shared::cluster.global%s.mbarrier::complete_tx::bytes%s "
              "$[0], [$1, ${2-%d}], $[%d]",
              rank, offsets ? ".im2col" : "", multicasts ? ".multicast::cluster" : "", rank + 1,
              rank + 2);
  if (offsets) text_printf(&text, ", ${%d-%d}", rank + 3, rank + 2 + offsets);
  if (multicasts) text_printf(&text, ", $%d", rank + 3 + offsets);
  return text_string(&text);
}

// An im2col block's two dimensions stand for the image's last two; the others come as they are.
void ptx_lower_tma_load(Lowering *l, const Node *node) {
  enum { MBARRIER = 2, WHEN, COORDINATES };
  Boxes boxes = find_boxes(l, node);
  int rank = node->attributes.mode ? node->attributes.mode : boxes.dims.rank;
  int outer = rank - boxes.dims.rank; // as many as there are offsets
  uint32_t sharing = node->attributes.flags & FLAG_CLUSTER ? repeating_blocks(l, node) : 0;
  const char *text = load_instruction(l, rank, outer, sharing);
  Term *when = term_and(l->thread, term_of(l, operand(node, WHEN)), leads_blocks(l, sharing));
  Term *leader = leader_predicate(l, when);
  for (int box = 0; box < boxes.box_count; box++) {
    Term *operands[2 * MAX_MAP_RANK + 2];
    int count = 2 + boxes.dims.rank;
    box_operands(l, node, &boxes, box, COORDINATES + outer, operands);
    for (int d = outer - 1; d >= 0; d--)
      operands[count++] = term_of(l, operand(node, COORDINATES + d));
    operands[count++] = term_of(l, operand(node, MBARRIER));
    for (int d = outer - 1; d >= 0; d--)
      operands[count++] = term_of(l, operand(node, COORDINATES + rank + d));
    if (sharing) operands[count++] = multicast_mask(l, sharing);
    ptx_effect(l, leader, text, count, operands);
  }
}

static const char *store_instruction(Lowering *l, const Node *node, int rank) {
  static const char *const reductions[] = {
      [ATOMIC_ADD] = "add", [ATOMIC_MIN] = "min", [ATOMIC_MAX] = "max",
      [ATOMIC_AND] = "and", [ATOMIC_OR] = "or",   [ATOMIC_XOR] = "xor"};
  int kind = node->attributes.mode;
  if (kind == ATOMIC_NONE)
    return format_string(l->ctx, "cp.async.bulk.tensor.%dd.global.shared::cta", rank);
  REQUIRE(l->ctx, node->at, kind < COUNT_OF(reductions));
  return format_string(l->ctx, "cp.reduce.async.bulk.tensor.%dd.global.shared::cta.%s", rank,
                       reductions[kind]);
}

void ptx_lower_tma_store(Lowering *l, const Node *node) {
  Boxes boxes = find_boxes(l, node);
  int rank = boxes.dims.rank;
  const char *text = format_string(l->ctx, "%s.bulk_group [$1, ${2-%d}], $[0]",
                                   store_instruction(l, node, rank), rank + 1);
  Term *leader = leader_predicate(l, leads_blocks(l, repeating_blocks(l, node)));
  for (int box = 0; box < boxes.box_count; box++) {
    Term *operands[MAX_MAP_RANK + 2];
    box_operands(l, node, &boxes, box, 2, operands);
    ptx_effect(l, leader, text, rank + 2, operands);
  }
  ptx_effect(l, NULL, "cp.async.bulk.commit_group", 0, NULL);
}

void ptx_lower_tma_wait(Lowering *l, const Node *node) {
  const char *text = format_string(l->ctx, "cp.async.bulk.wait_group%s %d",
                                   node->attributes.flags & FLAG_COMPLETE ? "" : ".read",
                                   (int)node->attributes.number);
  ptx_effect(l, NULL, text, 0, NULL);
}

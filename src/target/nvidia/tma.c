// tma.c: copies by the tensor memory accelerator, one instruction for each box of a block.
#include "target/nvidia/async.h"

typedef struct {
  const Type *descriptor, *buffer;
  Dims dims; // of the block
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

static Boxes find_boxes(Lowering *l, const Node *node) {
  Boxes boxes = {.descriptor = operand(node, 0)->type, .buffer = operand(node, 1)->type};
  const Shape *block = &boxes.descriptor->shape;
  boxes.dims = dims_of(block);
  boxes.form = form_of_descriptor(l, boxes.descriptor, node->at);
  if (shape_elements(block) != shape_elements(&boxes.buffer->shape) ||
      element_bytes(boxes.descriptor) != element_bytes(boxes.buffer))
    fail(l->ctx, node->at, "a TMA copy needs a buffer like its block: %s against %s",
         type_text(l->ctx, boxes.buffer), type_text(l->ctx, boxes.descriptor));
  if (!boxes_fit(&boxes))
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
    operands[2 + rank - 1 - d] =
        term_with(l->thread, T_ADD, term_of(l, operand(node, first + d)), start);
  }
  const SharedLayout *layout = boxes->buffer->shared;
  uint32_t offset = (layout->origin ^ apply_bases(&layout->offsets, index)) * (uint32_t)bytes;
  offset = unswizzle(offset, boxes->form.swizzle_bytes);
  if (offset % 128)
    fail(l->ctx, node->at, "a TMA copy needs a shared address that is a multiple of 128 bytes");
  operands[0] = term_with(l->thread, T_ADD, term_of(l, operand(node, 1)), offset);
  operands[1] = term_of(l, operand(node, 0));
}

void ptx_lower_tma_load(Lowering *l, const Node *node) {
  Boxes boxes = find_boxes(l, node);
  int rank = boxes.dims.rank;
  const char *text = format_string(l->ctx,
                                   "cp.async.bulk.tensor.%dd.shared::cluster.global"
                                   ".mbarrier::complete_tx::bytes $[0], [$1, ${2-%d}], $[%d]",
                                   rank, rank + 1, rank + 2);
  Term *leader = leader_predicate(l, term_of(l, operand(node, 3)));
  for (int box = 0; box < boxes.box_count; box++) {
    Term *operands[MAX_MAP_RANK + 3];
    box_operands(l, node, &boxes, box, 4, operands);
    operands[rank + 2] = term_of(l, operand(node, 2));
    ptx_effect(l, leader, text, rank + 3, operands);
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
  Term *leader = leader_predicate(l, NULL);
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

// tma.c: copies by the tensor memory accelerator, one instruction for each box of a block.
#include <string.h>

#include "ir/tensor_map.h"
#include "target/nvidia/async.h"

enum { MBARRIER = 2, WHEN, LOAD_COORDINATES, STORE_COORDINATES = 2 };

typedef struct {
  const Type *descriptor, *buffer; // the parts that this block of the cluster moves
  Dims dims;                       // of the block
  TensorMapForm form;
  int block_count, box_count; // the blocks are stacked in the buffer; the boxes are of them all
} Boxes;

// The buffer may be a slice of a larger one, so only its boxes must be laid out as the block's are.
static bool boxes_fit(const Boxes *boxes) {
  const SharedLayout *wanted = boxes->descriptor->shared, *layout = boxes->buffer->shared;
  if (layout->padding_count ||
      layout->offsets.count != wanted->offsets.count + log2_ceil((uint64_t)boxes->block_count))
    return false;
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

// Where this block's part starts along a dimension of a descriptor's block, or of a buffer.
static Term *part_start(Lowering *l, const Value *whole, int dim) {
  const SharedLayout *layout = whole->type->shared;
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
  return all & ~dividing_blocks(operand(node, 1)->type->shared);
}

static bool divided_alike(const SharedLayout *a, const SharedLayout *b) {
  return !memcmp(a->blocks.basis, b->blocks.basis, sizeof a->blocks.basis);
}

// A buffer may take fewer boxes than the descriptor's block has.
static void narrow_to_buffer(Lowering *l, Boxes *boxes) {
  Type narrow = *boxes->descriptor;
  const Shape *shape = &boxes->buffer->shape;
  if (shape->rank != narrow.shape.rank || shape->rank != narrow.shared->dims.rank) return;
  SharedLayout layout = *narrow.shared;
  for (int d = 0; d < shape->rank; d++) {
    if (shape->extent[d] > narrow.shape.extent[d] || shape->extent[d] % boxes->form.box[d]) return;
    if (shape->extent[d] < narrow.shape.extent[d])
      layout = shared_slice(&layout, d, 0, shape->extent[d]);
  }
  narrow.shape = *shape;
  narrow.shared = &layout;
  boxes->descriptor = intern_type(l->kernel, narrow);
}

static Boxes find_boxes(Lowering *l, const Node *node) {
  Boxes boxes = {.descriptor = own_part(l, operand(node, 0)),
                 .buffer = own_part(l, operand(node, 1))};
  boxes.form = form_of_descriptor(l, boxes.descriptor, node->at);
  if (node->op == OP_TMA_LOAD && node->attributes.mode)
    im2col_form(boxes.descriptor, node->attributes.mode, &boxes.form);
  if (!dividing_blocks(operand(node, 0)->type->shared)) narrow_to_buffer(l, &boxes);
  const Shape *block = &boxes.descriptor->shape;
  boxes.dims = dims_of(block);
  bool may_stack = node->op == OP_TMA_LOAD && !node->attributes.mode;
  boxes.block_count = may_stack ? (node->operands.count - LOAD_COORDINATES) / block->rank : 1;
  if (shape_elements(block) * boxes.block_count != shape_elements(&boxes.buffer->shape) ||
      element_bytes(boxes.descriptor) != element_bytes(boxes.buffer))
    fail(l->ctx, node->at, "a TMA copy needs a buffer like its block: %s against %s",
         type_text(l->ctx, boxes.buffer), type_text(l->ctx, boxes.descriptor));
  if (!boxes_fit(&boxes) ||
      !divided_alike(operand(node, 0)->type->shared, operand(node, 1)->type->shared))
    fail(l->ctx, node->at,
         "the buffer of a TMA copy is not laid out as its descriptor says\n"
         "hint: allocate it with the descriptor's layout");
  if (boxes.form.has_gaps && node->op == OP_TMA_STORE)
    fail(l->ctx, node->at, "the copy engine cannot store from an fp4_padded layout");
  boxes.box_count = boxes.block_count;
  for (int d = 0; d < block->rank; d++) boxes.box_count *= block->extent[d] / boxes.form.box[d];
  return boxes;
}

// Bytes from the buffer's address to the box that starts at an index.
static uint32_t box_offset(const Boxes *boxes, uint32_t index) {
  const SharedLayout *layout = boxes->buffer->shared;
  uint32_t element = layout->origin ^ apply_bases(&layout->offsets, index);
  return unswizzle(element * (uint32_t)element_bytes(boxes->buffer), boxes->form.swizzle_bytes);
}

// Fills `operands` with a box's shared address, the tensor map, and its coordinates from the
// innermost on. `first` is the node's operand that holds the block's outermost coordinate.
static void box_operands(Lowering *l, const Node *node, const Boxes *boxes, int box, int first,
                         Term **operands) {
  int rank = boxes->dims.rank;
  int block = box / (boxes->box_count / boxes->block_count);
  uint32_t index = (uint32_t)block << index_bits(&boxes->dims);
  first += block * rank;
  for (int d = rank - 1; d >= 0; d--) {
    int count = boxes->descriptor->shape.extent[d] / boxes->form.box[d];
    int start = box % count * boxes->form.box[d];
    box /= count;
    index |= (uint32_t)start << dim_shift(&boxes->dims, d);
    Term *corner = term_add(l->thread, term_of(l, operand(node, first + d)),
                            part_start(l, operand(node, 0), d));
    operands[2 + rank - 1 - d] = term_with(l->thread, T_ADD, corner, start);
  }
  operands[2] = term_with(l->thread, T_SHL, operands[2], boxes->form.has_gaps);
  uint32_t offset = box_offset(boxes, index);
  if (offset % 128)
    fail(l->ctx, node->at, "a TMA copy needs a shared address that is a multiple of 128 bytes");
  operands[0] = term_with(l->thread, T_ADD, term_of(l, operand(node, 1)), offset);
  operands[1] = term_of(l, operand(node, 0));
}

// Makes one instruction from operands that start as `box_operands` leaves them.
typedef struct {
  Lowering *l;
  const Node *node;
  const char *text;
  int coordinates, offsets; // the latter of im2col
  uint32_t sharing;         // the bits of a block's number over which a load is multicast
  Term *when;
} Issuer;

enum { MAX_OPERANDS = 2 * MAX_MAP_RANK + 2, ROWS_AT_ONCE = 4 };
enum { GROUPED_BLOCK_BITS = 3 }; // blocks that share an operand are neighbours, or about 8 apart

static void issue(const Issuer *issuer, Term **operands) {
  Lowering *l = issuer->l;
  const Node *node = issuer->node;
  int count = 2 + issuer->coordinates;
  if (node->op == OP_TMA_LOAD) {
    operands[count++] =
        leader_address(l, term_of(l, operand(node, MBARRIER)), (uint32_t)node->attributes.axis);
    for (int d = 1; d <= issuer->offsets; d++)
      operands[count++] = term_of(l, operand(node, node->operands.count - d));
    if (issuer->sharing) operands[count++] = multicast_mask(l, issuer->sharing);
  }
  ptx_effect(l, issuer->when, issuer->text, count, operands);
}

// Bytes from the buffer's address to an element, before the swizzle.
static uint32_t plain_offset(const Type *buffer, const TensorMapForm *form, int row, int column) {
  const SharedLayout *layout = buffer->shared;
  uint32_t index = (uint32_t)row << dim_shift(&layout->dims, 0) | (uint32_t)column;
  return unswizzle(apply_bases(&layout->offsets, index) * (uint32_t)element_bytes(buffer),
                   form->swizzle_bytes);
}

static bool rows_fit(const Type *part, const TensorMapForm *form) {
  uint32_t size = (uint32_t)element_bytes(part), row_bytes = size * (uint32_t)form->box[1];
  bool fits = part->shape.extent[1] % form->box[1] == 0 && row_bytes >= 32 && !form->has_gaps &&
              !part->shared->padding_count;
  for (int column = 1; column < form->box[1]; column *= 2)
    fits &= plain_offset(part, form, 0, column) == size * (uint32_t)column;
  for (int row = 1; row <= ROWS_AT_ONCE && row < part->shape.extent[0]; row *= 2)
    fits &= plain_offset(part, form, row, 0) == row_bytes * (uint32_t)row;
  return fits;
}

// Each warp that has rows of its own gathers or scatters them, four at a time.
static void issue_rows(Issuer *issuer, int first, Term *when) {
  Lowering *l = issuer->l;
  Thread *t = l->thread;
  const Value *descriptor = operand(issuer->node, 0), *buffer = operand(issuer->node, 1);
  const Value *rows = operand(issuer->node, first);
  const Layout *layout = rows->type->layout;
  const Type *part = own_part(l, buffer);
  TensorMapForm form = form_of_descriptor(l, descriptor->type, issuer->node->at);
  uint32_t origin =
      unswizzle(part->shared->origin * (uint32_t)element_bytes(part), form.swizzle_bytes);
  if (!rows_fit(part, &form) || origin % 128)
    fail(l->ctx, issuer->node->at,
         "the rows of the buffer are not laid out as the descriptor says\n"
         "hint: allocate it with the descriptor's layout, and rows of 32 bytes or more");
  Bases starts = layout->level[LEVEL_WARP];
  for (int i = 0; i < starts.count; i++)
    starts.basis[i] = plain_offset(part, &form, (int)starts.basis[i], 0);
  Term *start = term_add(t, term_of(l, buffer), apply_bases_to(l, &starts, warp_number(l)));
  Term *left = term_add(t, term_of(l, operand(issuer->node, first + 1)), part_start(l, buffer, 1));
  Term *repeats = term_with(t, T_AND, warp_number(l), repeating_bits(layout, LEVEL_WARP));
  issuer->when = term_and(t, term_and(t, when, term_with(t, T_EQ, repeats, 0)), elect_lane(l));
  for (int reg = 0; reg < register_count(layout); reg += ROWS_AT_ONCE)
    for (int column = 0; column < part->shape.extent[1]; column += form.box[1]) {
      int row = (int)apply_bases(&layout->level[LEVEL_REGISTER], (uint32_t)reg);
      Term *operands[MAX_OPERANDS] = {
          term_with(t, T_ADD, start, origin + plain_offset(part, &form, row, column)),
          term_of(l, descriptor), term_with(t, T_ADD, left, column)};
      for (int i = 0; i < ROWS_AT_ONCE; i++) operands[3 + i] = terms_of(l, rows)[reg + i];
      issue(issuer, operands);
    }
}

// The bytes from each box to the next, if there are several and they stand side by side; or 0.
static uint32_t box_pitch(const Boxes *boxes) {
  int count = boxes->box_count, last = boxes->dims.rank - 1, width = boxes->form.box[last];
  if (boxes->form.has_gaps || count == 1 || !is_power_of_two((uint64_t)count) ||
      boxes->descriptor->shape.extent[last] != count * width || boxes->block_count > 1)
    return 0;
  uint32_t start = box_offset(boxes, 0), pitch = box_offset(boxes, (uint32_t)width) - start;
  for (int box = 2; box < count; box++)
    if (box_offset(boxes, (uint32_t)(box * width)) != start + (uint32_t)box * pitch) return 0;
  return pitch;
}

// Turns the operands of the first of such boxes into those of another.
static void move_to_box(Thread *t, const Boxes *boxes, uint32_t pitch, Term *box, Term **operands) {
  int width = boxes->form.box[boxes->dims.rank - 1];
  operands[0] = term_add(t, operands[0], term_with(t, T_MUL, box, pitch));
  operands[2] = term_add(t, operands[2], term_with(t, T_MUL, box, width));
}

// Does the loop around a node start each trip with a product of the last one still running?
static bool overlaps_products(const Node *node) {
  const Node *loop = loop_around(node);
  bool runs = false;
  for (node = loop ? region(loop, 0)->first : NULL; node; node = node->next) {
    if (node->op == OP_GROUP_MMA || node->op == OP_TENSOR_MMA) runs = true;
    if (node->op == OP_GROUP_WAIT && !node->attributes.number) runs = false;
  }
  return runs;
}

// Blocks that ask for the same lines at the same moment queue at one slice of the cache, so each
// starts at another box. That slows a loop that stands still for its loads, and a producer runs too
// far ahead to gain from it.
static Term *first_box(const Issuer *issuer) {
  Lowering *l = issuer->l;
  Thread *t = l->thread;
  if (issuer->node->op != OP_TMA_LOAD || issuer->offsets || issuer->sharing || l->role.warps == 1 ||
      !overlaps_products(issuer->node))
    return NULL;
  Term *x = l->target->special(l, SPECIAL_PROGRAM, 0);
  return term_add(t, term_add(t, x, term_with(t, T_SHR, x, GROUPED_BLOCK_BITS)),
                  l->target->special(l, SPECIAL_PROGRAM, 1));
}

// An im2col block's two dimensions stand for the image's last two; the others come as they are.
static void issue_boxes(Issuer *issuer, int first, Term *when) {
  Lowering *l = issuer->l;
  Thread *t = l->thread;
  Boxes boxes = find_boxes(l, issuer->node);
  uint32_t pitch = box_pitch(&boxes);
  bool is_spread =
      pitch && issuer->node->attributes.flags & FLAG_EACH_WARP && boxes.box_count <= l->role.warps;
  int warps = is_spread ? boxes.box_count : 1;
  Term *turn = pitch ? first_box(issuer) : NULL;
  // Under a test of the warp's number that is no branch, ptxas keeps the operands out of its
  // uniform registers, and every warp spends a dozen instructions on each box.
  bool is_alone = l->role.warps == 1;
  Instr *branch = is_alone ? NULL : begin_first_warps(l, warps, when);
  issuer->when = is_alone ? leader_predicate(l, when) : elect_lane(l);
  for (int box = 0; box < boxes.box_count / warps; box++) {
    Term *operands[MAX_OPERANDS];
    box_operands(l, issuer->node, &boxes, turn ? 0 : box, first + issuer->offsets, operands);
    if (is_spread) move_to_box(t, &boxes, pitch, warp_number(l), operands);
    if (turn)
      move_to_box(t, &boxes, pitch,
                  term_with(t, T_AND, term_with(t, T_ADD, turn, box), boxes.box_count - 1),
                  operands);
    for (int d = 0; d < issuer->offsets; d++)
      operands[1 + issuer->coordinates - d] = term_of(l, operand(issuer->node, first + d));
    issue(issuer, operands);
  }
  if (branch) end_if(t, branch, NULL);
}

void ptx_lower_tma_load(Lowering *l, const Node *node) {
  bool gathers = is_tile(operand(node, LOAD_COORDINATES));
  int block_rank = operand(node, 0)->type->shape.rank;
  int rank = node->attributes.mode ? node->attributes.mode : block_rank;
  Issuer issuer = {.l = l,
                   .node = node,
                   .coordinates = gathers ? 1 + ROWS_AT_ONCE : rank,
                   .offsets = rank - block_rank,
                   .sharing =
                       node->attributes.flags & FLAG_CLUSTER ? repeating_blocks(l, node) : 0};
  int mbarrier = 2 + issuer.coordinates;
  Text text = {.ctx = l->ctx};
  // On sm_120 a copy that might reach another block is a call into the driver. Hopper's PTX
  // predates the other form.
  bool stays = l->chip->version >= 120 && !issuer.sharing && !node->attributes.axis;
  text_printf(&text,
              "cp.async.bulk.tensor.%dd.shared::%s.global%s.mbarrier::complete_tx::bytes%s%s "
              "$[0], [$1, ${2-%d}], $[%d]",
              rank, stays ? "cta" : "cluster",
              gathers          ? ".tile::gather4"
              : issuer.offsets ? ".im2col"
                               : "",
              issuer.sharing ? ".multicast::cluster" : "",
              node->attributes.axis ? ".cta_group::2" : "", mbarrier - 1, mbarrier);
  if (issuer.offsets) text_printf(&text, ", ${%d-%d}", mbarrier + 1, mbarrier + issuer.offsets);
  if (issuer.sharing) text_printf(&text, ", $%d", mbarrier + 1 + issuer.offsets);
  issuer.text = text_string(&text);
  Term *when =
      term_and(l->thread, term_of(l, operand(node, WHEN)), leads_blocks(l, issuer.sharing));
  (gathers ? issue_rows : issue_boxes)(&issuer, LOAD_COORDINATES, when);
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
  bool scatters = is_tile(operand(node, STORE_COORDINATES));
  int rank = operand(node, 0)->type->shape.rank;
  Issuer issuer = {.l = l, .node = node, .coordinates = scatters ? 1 + ROWS_AT_ONCE : rank};
  issuer.text =
      format_string(l->ctx, "%s%s.bulk_group [$1, ${2-%d}], $[0]", store_instruction(l, node, rank),
                    scatters ? ".tile::scatter4" : "", issuer.coordinates + 1);
  (scatters ? issue_rows : issue_boxes)(&issuer, STORE_COORDINATES,
                                        leads_blocks(l, repeating_blocks(l, node)));
  ptx_effect(l, NULL, "cp.async.bulk.commit_group", 0, NULL);
}

void ptx_lower_tma_wait(Lowering *l, const Node *node) {
  const char *text = format_string(l->ctx, "cp.async.bulk.wait_group%s %d",
                                   node->attributes.flags & FLAG_COMPLETE ? "" : ".read",
                                   (int)node->attributes.number);
  ptx_effect(l, NULL, text, 0, NULL);
}

// tensor_memory.c: reserving tensor memory, and moving data in and out of it (tcgen05).
//
// Every access is complete and fenced within its op, so that barriers and mbarriers order tensor
// memory just as they order shared memory. The fences only keep ptxas from moving instructions.
#include "layout/tensor_memory.h"

#include "target/nvidia/matrix_descriptor.h"

enum { MAX_WORDS = 32 };

static void tensor_effect(Lowering *l, Term *when, const char *text, int count,
                          Term *const *operands) {
  add_vendor(l->thread, &(VendorInstr){.text = text,
                                       .when = when,
                                       .operand_count = count,
                                       .operands = operands,
                                       .version = TENSOR_CORE_VERSION});
}

static void fence_before_sync(Lowering *l) {
  tensor_effect(l, NULL, "tcgen05.fence::before_thread_sync", 0, NULL);
}

static void fence_after_sync(Lowering *l) {
  tensor_effect(l, NULL, "tcgen05.fence::after_thread_sync", 0, NULL);
}

int tensor_core_blocks(const Lowering *l) { return ptx_module(l)->pairs_blocks ? 2 : 1; }

Instr *begin_tensor_core_work(Lowering *l, Term *when) {
  Term *leads = leads_blocks(l, (uint32_t)tensor_core_blocks(l) - 1);
  Instr *branch = begin_first_warps(l, 1, term_and(l->thread, when, leads));
  fence_after_sync(l);
  return branch;
}

static uint32_t lane_and_column(uint32_t byte) {
  return byte % COLUMN_STEP / LANE_STEP << 16 | byte / COLUMN_STEP;
}

uint32_t tensor_origin(const Type *buffer) {
  return buffer->shared->origin * (uint32_t)element_bytes(buffer);
}

Term *tensor_address(Lowering *l, const Value *buffer, uint32_t index) {
  uint32_t byte = tensor_origin(buffer->type) + tensor_byte(buffer->type->shared, index);
  return term_with(l->thread, T_ADD, term_of(l, buffer), lane_and_column(byte));
}

static void manage(Lowering *l, const char *verb, const char *rest, int count,
                   Term *const *operands) {
  tensor_effect(l, NULL,
                format_string(l->ctx, "tcgen05.%s.cta_group::%d.sync.aligned%s", verb,
                              tensor_core_blocks(l), rest),
                count, operands);
}

void ptx_lower_tensor_reserve(Lowering *l, const Node *node) {
  Term *word = term_of(l, operand(node, 0)), *start;
  ptx_module(l)->uses_tensor_memory = true;
  ptx_module(l)->pairs_blocks = node->attributes.flags & FLAG_PAIRED;
  Instr *branch = begin_first_warps(l, 1, NULL);
  manage(l, "alloc",
         format_string(l->ctx, ".shared::cta.b32 $[0], %d", (int)node->attributes.number),
         TERMS(word));
  manage(l, "relinquish_alloc_permit", "", 0, NULL);
  end_if(l->thread, branch, NULL);
  fence_before_sync(l);
  l->target->barrier(l);
  load_shared(l, word, NULL, 32, 1, &start);
  define_term(l, result(node, 0), l->target->uniform(l, start));
}

void ptx_lower_tensor_release(Lowering *l, const Node *node) {
  Instr *branch = begin_first_warps(l, 1, NULL);
  fence_after_sync(l);
  manage(l, "dealloc", format_string(l->ctx, ".b32 $0, %d", (int)node->attributes.number),
         TERMS(term_of(l, operand(node, 0))));
  end_if(l->thread, branch, NULL);
}

typedef struct {
  Lowering *l;
  const Value *buffer;
  const Type *tile;
  TensorTransfer plan;
  Term *warp_start; // from the buffer's address
} Mover;

static Mover start_moving(Lowering *l, const Node *node, const Type *tile) {
  Mover m = {.l = l, .buffer = operand(node, 0), .tile = tile};
  const SharedLayout *shared = m.buffer->type->shared;
  REQUIRE(l->ctx, node->at, plan_tensor_transfer(tile->layout, shared, &m.plan));
  Bases starts = tile->layout->level[LEVEL_WARP];
  for (int i = 0; i < starts.count; i++)
    starts.basis[i] =
        lane_and_column(i < 2 ? (uint32_t)QUARTER_STEP << i : tensor_byte(shared, starts.basis[i]));
  m.warp_start = apply_bases_to(l, &starts, warp_number(l));
  fence_after_sync(l);
  return m;
}

static Term *address_of_register(const Mover *m, int reg) {
  uint32_t index = apply_bases(&m->tile->layout->level[LEVEL_REGISTER], (uint32_t)reg);
  return term_add(m->l->thread, tensor_address(m->l, m->buffer, index), m->warp_start);
}

static const char *transfer_text(const Mover *m, bool stores) {
  static const char *const shapes[] = {"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"};
  int words = 1 << m->plan.words.count;
  Text text = {.ctx = m->l->ctx};
  text_printf(&text, "tcgen05.%s.sync.aligned.%s.x%d", stores ? "st" : "ld", shapes[m->plan.atom],
              m->plan.repeats);
  if (m->plan.packs) text_put(&text, stores ? ".unpack::16b" : ".pack::16b");
  if (stores) text_printf(&text, ".b32 $[%d]", words);
  else text_printf(&text, ".b32 ${0-%d}, $[%d]", words - 1, words);
  if (m->plan.atom == ATOM_16X32_TWICE) {
    uint32_t second_half = m->tile->layout->level[LEVEL_LANE].basis[4];
    text_printf(&text, ", %u", tensor_byte(m->buffer->type->shared, second_half) / COLUMN_STEP);
  }
  if (stores) text_printf(&text, ", ${0-%d}", words - 1);
  return text_string(&text);
}

static int register_in(const Mover *m, int first, int word, int part) {
  return first | (int)(apply_bases(&m->plan.words, (uint32_t)word) |
                       apply_bases(&m->plan.in_word, (uint32_t)part));
}

static void finish_moving(Lowering *l, const char *wait) {
  tensor_effect(l, NULL, wait, 0, NULL);
  fence_before_sync(l);
}

void ptx_lower_tensor_load(Lowering *l, const Node *node) {
  Mover m = start_moving(l, node, result(node, 0)->type);
  Term **terms = define_terms(l, result(node, 0));
  int parts = 1 << m.plan.in_word.count;
  VendorInstr load = {.text = transfer_text(&m, false),
                      .effect = EFFECT_READS,
                      .operand_count = 1,
                      .result_count = 1 << m.plan.words.count,
                      .result_bits = 32,
                      .version = TENSOR_CORE_VERSION};
  EACH_REGISTER (first, l, m.tile) {
    if (first & (int)m.plan.covered) continue;
    Term *address = address_of_register(&m, first), *elements[LANE_STEP];
    load.operands = &address;
    Term **words = add_vendor(l->thread, &load);
    for (int word = 0; word < load.result_count; word++) {
      unpack_words(l->thread, &words[word], element_bits(m.tile), parts, elements);
      for (int part = parts - 1; part >= 0; part--) {
        int reg = register_in(&m, first, word, part);
        if (register_exists(l, m.tile, reg)) terms[reg] = elements[part];
      }
    }
  }
  finish_moving(l, "tcgen05.wait::ld.sync.aligned");
}

void ptx_lower_tensor_store(Lowering *l, const Node *node) {
  Mover m = start_moving(l, node, operand(node, 1)->type);
  int count = 1 << m.plan.words.count, parts = 1 << m.plan.in_word.count;
  // Warps that repeat others stay out, but for those that fill the copy in their own quarter.
  uint32_t repeating = repeating_bits(m.tile->layout, LEVEL_WARP) & ~UINT32_C(3);
  Term *when =
      term_with(l->thread, T_EQ, term_with(l->thread, T_AND, warp_number(l), repeating), 0);
  const char *text = transfer_text(&m, true);
  EACH_REGISTER (first, l, m.tile) {
    if (first & (int)m.plan.covered) continue;
    Term *operands[MAX_WORDS + 1], *elements[LANE_STEP];
    for (int word = 0; word < count; word++) {
      for (int part = 0; part < parts; part++)
        elements[part] = terms_of(l, operand(node, 1))[register_in(&m, first, word, part)];
      pack_words(l->thread, parts, elements, &operands[word]);
    }
    operands[count] = address_of_register(&m, first);
    tensor_effect(l, when, text, count + 1, operands);
  }
  finish_moving(l, "tcgen05.wait::st.sync.aligned");
}

// The source of a copy as a matrix of bytes, whose rows go to the lanes.
typedef struct {
  SharedLayout bytes;
  Bases targets; // for each bit along a row: the index in the destination
} CopySource;

static CopySource find_copy_source(Lowering *l, const Node *node) {
  const Type *from = operand(node, 0)->type;
  const SharedLayout *to = operand(node, 1)->type->shared;
  uint32_t size = (uint32_t)element_bytes(from);
  CopySource source = {.bytes = {.dims.rank = 2, .origin = from->shared->origin * size}};
  Bases *offsets = &source.bytes.offsets;
  bool fits = !from->shared->padding_count;
  for (uint32_t byte = 1; byte < TENSOR_COLUMNS * COLUMN_STEP;
       byte = byte == LANE_STEP / 2 ? COLUMN_STEP : 2 * byte) {
    uint32_t index = tensor_index(to, byte);
    fits &= byte < size || index || byte > 2 * COLUMN_STEP;
    if (byte >= size && !index) continue;
    add_basis(offsets, index ? apply_bases(&from->shared->offsets, index) * size : byte);
    add_basis(&source.targets, index);
  }
  for (uint32_t byte = LANE_STEP; byte < COLUMN_STEP && tensor_index(to, byte); byte *= 2)
    add_basis(offsets, apply_bases(&from->shared->offsets, tensor_index(to, byte)) * size);
  int row_bits = offsets->count - source.targets.count;
  if (!fits || (row_bits != 5 && row_bits != 7))
    fail(l->ctx, node->at,
         "tcgen05_copy fills 128 lanes, or 32 of scales, with 4 whole columns or more, and cannot "
         "fill %s",
         type_text(l->ctx, operand(node, 1)->type));
  source.bytes.dims.bits[0] = (uint8_t)row_bits;
  source.bytes.dims.bits[1] = (uint8_t)source.targets.count;
  return source;
}

void ptx_lower_tensor_copy(Lowering *l, const Node *node) {
  CopySource source = find_copy_source(l, node);
  int rows = 1 << source.bytes.dims.bits[0], row_bytes = 1 << source.targets.count;
  const Type *type =
      buffer_type(l->kernel, SCALAR_U8, &(Shape){2, {rows, row_bytes}}, &source.bytes);
  SharedMatrix matrix;
  if (!find_shared_matrix(type, 0, &matrix) || matrix.is_transposed || matrix.max_extent < rows)
    fail(l->ctx, node->at, "tcgen05_copy cannot read %s in its shared layout",
         type_text(l->ctx, operand(node, 0)->type));
  bool is_wide = rows == 128 && tensor_index(operand(node, 1)->type->shared, 4 * COLUMN_STEP);
  const char *text =
      format_string(l->ctx, "tcgen05.cp.cta_group::%d.%s $[0], $1", tensor_core_blocks(l),
                    is_wide       ? "128x256b"
                    : rows == 128 ? "128x128b"
                                  : "32x128b.warpx4");
  Instr *branch = begin_tensor_core_work(l, NULL);
  Term *elected = elect_lane(l), *base = descriptor_address(l, term_of(l, operand(node, 0)));
  for (int k = 0; k < row_bytes; k += is_wide ? 32 : 16)
    tensor_effect(
        l, elected, text,
        TERMS(tensor_address(l, operand(node, 1), apply_bases(&source.targets, (uint32_t)k)),
              matrix_descriptor(l, &matrix, base, matrix_offset(&matrix, 0, k),
                                TENSOR_CORE_DESCRIPTOR)));
  end_if(l->thread, branch, NULL);
}

void ptx_lower_tensor_commit(Lowering *l, const Node *node) {
  uint32_t others = (uint32_t)node->attributes.number;
  Instr *branch = begin_tensor_core_work(l, term_of(l, operand(node, 1)));
  const char *text = format_string(
      l->ctx, "tcgen05.commit.cta_group::%d.mbarrier::arrive::one.shared::cluster%s",
      tensor_core_blocks(l), others ? ".multicast::cluster.b64 $[0], $1" : ".b64 $[0]");
  Term *operands[] = {term_of(l, operand(node, 0)), neighbours_mask(l, others | 1)};
  tensor_effect(l, elect_lane(l), text, others ? 2 : 1, operands);
  end_if(l->thread, branch, NULL);
}

// group_mma.c: matrix products by a warpgroup (wgmma).
//
// ptxas serialises every wgmma of a kernel if anything touches an accumulator in flight. So the
// accumulator is tied through the fence, each instruction and the wait, and keeps its registers.
#include "target/nvidia/matrix_descriptor.h"

enum { M_DIM, N_DIM };
enum { ROWS = 64, MAX_COLUMNS = 256, FRAGMENT_WORDS = 4, WGMMA_VERSION = 80, MIXED_VERSION = 84 };

// The part of the accumulator that one chain of instructions computes.
typedef struct {
  int row, column, columns; // for the first warpgroup
  int *registers;           // of the tile, in the instruction's order
  int word_count;
  Term **words;
  Term **a_words; // FRAGMENT_WORDS for each step along K, if A is in registers
} Part;

typedef struct {
  Lowering *l;
  const Node *node;
  const Type *a, *b, *acc;
  bool a_is_shared;
  SharedMatrix shared[2];
  int k_step, k_steps;
  Term *use_acc;
  LIST(Part) parts;
} Product;

static _Noreturn void fail_layout(const Product *p, const char *what, const char *layout) {
  fail(p->l->ctx, p->node->at, "%s of a warpgroup product must have %s\nhint: %s", what, layout,
       "it takes 4 warps along M for each 64 rows");
}

// Do the lanes and the four warps of a warpgroup hold a fragment, with `width` neighbours each?
static bool is_fragment_layout(const Layout *layout, int width) {
  const Dims *dims = &layout->dims;
  const Bases *lanes = &layout->level[LEVEL_LANE], *warps = &layout->level[LEVEL_WARP];
  if (dims->rank != 2 || 1 << dims->bits[M_DIM] < ROWS || warps->count < 2) return false;
  int width_bits = log2_floor((uint64_t)width);
  for (int i = 0; i < lanes->count; i++)
    if (lanes->basis[i] !=
        (i < 2 ? coordinate_bit(dims, 1, width_bits + i) : coordinate_bit(dims, M_DIM, i - 2)))
      return false;
  return warps->basis[0] == coordinate_bit(dims, M_DIM, 4) &&
         warps->basis[1] == coordinate_bit(dims, M_DIM, 5);
}

static int register_at(const Span2 *registers, const Dims *dims, int row, int column) {
  uint64_t reg;
  uint32_t index = (uint32_t)row << dim_shift(dims, M_DIM) | (uint32_t)column;
  return span_solve(registers, index, &reg) ? (int)reg : -1;
}

static void check_a_layout(const Product *p) {
  const Layout *a = p->a->layout, *acc = p->acc->layout;
  bool fits = is_fragment_layout(a, 4 / element_bytes(p->a));
  for (int i = 2; fits && i < acc->level[LEVEL_WARP].count; i++)
    fits = a->level[LEVEL_WARP].basis[i] ==
           (uint32_t)coordinate(&acc->dims, acc->level[LEVEL_WARP].basis[i], M_DIM)
               << dim_shift(&a->dims, M_DIM);
  if (!fits)
    fail_layout(p, "operand a", "the accumulator's DotOperandLayout, with 32 bits of k_width");
}

static void load_a_fragments(const Product *p, Part *part) {
  Lowering *l = p->l;
  const Layout *layout = p->a->layout;
  Span2 registers = span_of(&layout->level[LEVEL_REGISTER]);
  int width = 4 / element_bytes(p->a), count = p->k_steps * FRAGMENT_WORDS;
  part->a_words = NEW_ARRAY(l->ctx, Term *, count);
  for (int word = 0; word < count; word++) {
    Term *elements[4];
    for (int i = 0; i < width; i++) {
      int reg = register_at(&registers, &layout->dims, part->row + word % 2 * 8,
                            word / 2 * 4 * width + i);
      if (reg < 0) fail_layout(p, "operand a", "the accumulator's DotOperandLayout");
      elements[i] = terms_of(l, operand(p->node, 0))[reg];
    }
    pack_words(l->thread, width, elements, &part->a_words[word]);
  }
}

static void add_part(Product *p, const Span2 *registers, int row, int column, int width) {
  Lowering *l = p->l;
  int columns = min_int(width, round_up(p->acc->shape.extent[N_DIM] - column, 8));
  if (!is_float(p->acc) && columns > 32) columns = round_up(columns, 16);
  int count = columns / 2;
  Part part = {.row = row,
               .column = column,
               .columns = columns,
               .registers = NEW_ARRAY(l->ctx, int, count),
               .words = NEW_ARRAY(l->ctx, Term *, count)};
  Term **elements = NEW_ARRAY(l->ctx, Term *, count);
  for (int i = 0; i < count; i++) {
    part.registers[i] = register_at(registers, &p->acc->layout->dims, row + i / 2 % 2 * 8,
                                    column + i / 4 * 8 + i % 2);
    if (part.registers[i] < 0) fail_layout(p, "the accumulator", "an NVMMADistributedLayout");
    elements[i] = term_equals(p->use_acc, 0) ? term_undefined(l->thread, element_bits(p->acc))
                                             : terms_of(l, operand(p->node, 2))[part.registers[i]];
  }
  part.word_count = pack_words(l->thread, count, elements, part.words);
  if (!p->a_is_shared) load_a_fragments(p, &part);
  PUSH(l->ctx, p->parts, part);
}

// Each part is as wide as the layouts allow. What lies beyond the true shape is left out.
static void find_parts(Product *p) {
  const Layout *layout = p->acc->layout;
  Span2 registers = span_of(&layout->level[LEVEL_REGISTER]);
  int width = 8,
      limit = min_int(min_int(MAX_COLUMNS, p->shared[1].max_extent), 1 << layout->dims.bits[N_DIM]);
  while (width < limit && register_at(&registers, &layout->dims, 0, width) >= 0) width *= 2;
  for (int row = 0; row < p->acc->shape.extent[M_DIM]; row += ROWS)
    for (int column = 0; column < p->acc->shape.extent[N_DIM]; column += width)
      if (register_at(&registers, &layout->dims, row, column) >= 0)
        add_part(p, &registers, row, column, width);
}

static bool is_all_zero(Lowering *l, const Value *tile) {
  EACH_REGISTER (reg, l, tile->type) {
    if (!term_equals(terms_of(l, tile)[reg], 0)) return false;
  }
  return true;
}

static bool is_in_own_block(const Product *p, int side) {
  const SharedLayout *shared = p->shared[side].layout;
  const Layout *acc = p->acc->layout;
  uint32_t dividing = 0;
  for (int bit = 0; bit < shared->blocks.count; bit++) {
    if (shared->blocks.basis[bit] && dim_mask(&shared->dims, !side) >> bit & 1) return false;
    dividing |= shared->blocks.basis[bit];
  }
  for (Level level = 0; level < LEVEL_COUNT; level++)
    for (int i = 0; i < acc->level[level].count; i++) {
      int outer = coordinate(&acc->dims, acc->level[level].basis[i], side);
      uint32_t own = level == LEVEL_BLOCK ? UINT32_C(1) << i & dividing : 0;
      if (apply_bases(&shared->blocks, (uint32_t)outer << dim_shift(&shared->dims, side)) != own)
        return false;
    }
  return true;
}

static void match_operand(Product *p, int side) {
  const Type *buffer = side ? p->b : p->a;
  p->shared[side] = match_shared_matrix(p->l, buffer, side, p->node->at);
  if (p->shared[side].is_transposed && element_bits(buffer) != 16)
    fail(p->l->ctx, p->node->at,
         "a warpgroup product reads %s only with K as the fastest dimension, and operand %c has "
         "it as the slowest\nhint: keep the operand transposed in shared memory, and permute it",
         scalar_info[buffer->element].dtype_name, "ab"[side]);
  if (!is_in_own_block(p, side))
    fail(p->l->ctx, p->node->at, "operand %c is not divided among the CTAs as the accumulator is",
         "ab"[side]);
  if (!side && p->shared[side].max_extent < ROWS)
    fail(p->l->ctx, p->node->at, "operand a of a warpgroup product needs 64 evenly spaced rows");
}

static Product describe_product(Lowering *l, const Node *node) {
  Product p = {.l = l,
               .node = node,
               .a = operand(node, 0)->type,
               .b = operand(node, 1)->type,
               .acc = operand(node, 2)->type,
               .a_is_shared = is_buffer(operand(node, 0)),
               .use_acc = term_of(l, operand(node, 3))};
  p.k_step = INSTRUCTION_K_BYTES / element_bytes(p.a);
  p.k_steps = p.b->shape.extent[0] / p.k_step;
  if (p.a->element == SCALAR_F64) fail(l->ctx, node->at, "a warpgroup product cannot take fp64");
  if (p.b->shape.extent[0] % p.k_step || p.acc->layout->dims.bits[N_DIM] < 3)
    fail(l->ctx, node->at, "a warpgroup product of %s needs N >= 8 and a multiple of %d for K",
         type_text(l->ctx, p.b), p.k_step);
  if (!is_fragment_layout(p.acc->layout, 2))
    fail_layout(&p, "the accumulator", "an NVMMADistributedLayout of version 3");
  if (p.a_is_shared) match_operand(&p, 0);
  else check_a_layout(&p);
  match_operand(&p, 1);
  if (is_all_zero(l, operand(node, 2))) p.use_acc = term_bool(l->thread, false);
  if (!p.use_acc) p.use_acc = term_bool(l->thread, true);
  find_parts(&p);
  return p;
}

typedef LIST(Term **) Cells;

// An instruction after which each cell holds a new term in the old one's register. The terms in
// `kept` stay unchanged up to it.
static void tie_cells(Lowering *l, const char *text, const Cells *cells, const TermList *kept) {
  TermList operands = {0};
  for (int i = 0; i < cells->count; i++) PUSH(l->ctx, operands, *cells->items[i]);
  for (int i = 0; kept && i < kept->count; i++)
    if (kept->items[i]->block->open) PUSH(l->ctx, operands, kept->items[i]);
  VendorInstr instr = {.text = text,
                       .operand_count = operands.count,
                       .operands = operands.items,
                       .result_count = cells->count,
                       .tied = cells->count,
                       .version = WGMMA_VERSION};
  Term **results = add_vendor(l->thread, &instr);
  for (int i = 0; i < cells->count; i++) *cells->items[i] = results[i];
}

// Every register that the instructions take is written before the fence, constants included.
static void fence_registers(const Product *p) {
  Context *ctx = p->l->ctx;
  Cells cells = {0};
  for (int i = 0; i < p->parts.count; i++) {
    Part *part = &p->parts.items[i];
    for (int w = 0; w < part->word_count; w++) PUSH(ctx, cells, &part->words[w]);
    for (int w = 0; part->a_words && w < p->k_steps * FRAGMENT_WORDS; w++)
      if (part->a_words[w]->kind != TERM_COMPUTED) PUSH(ctx, cells, &part->a_words[w]);
  }
  tie_cells(p->l, "wgmma.fence.sync.aligned", &cells, NULL);
  for (int i = 0; p->acc->element == SCALAR_F32 && i < p->parts.count; i++)
    for (int w = 0; w < p->parts.items[i].word_count; w++)
      PUSH(ctx, ptx_module(p->l)->sums, p->parts.items[i].words[w]);
}

// Where this warpgroup's share of an operand starts.
static Term *warpgroup_base(const Product *p, int side) {
  Lowering *l = p->l;
  const Layout *acc = p->acc->layout;
  Layout steps = {0};
  for (Level level = LEVEL_WARP; level < LEVEL_COUNT; level++)
    for (int i = 0; i < acc->level[level].count; i++) {
      int outer = coordinate(&acc->dims, acc->level[level].basis[i], side);
      bool is_within = level == LEVEL_WARP && i < 2;
      add_basis(&steps.level[level], is_within ? 0 : matrix_step(&p->shared[side], outer, 0));
    }
  Term *start = term_add(
      l->thread, apply_bases_to(l, &steps.level[LEVEL_WARP], warp_number(l)),
      apply_bases_to(l, &steps.level[LEVEL_BLOCK], l->target->special(l, SPECIAL_BLOCK, 0)));
  return descriptor_address(l, term_add(l->thread, term_of(l, operand(p->node, side)), start));
}

static void append_immediates(const Product *p, Text *text) {
  if (is_float(p->acc)) text_put(text, ", 1, 1");
  if (element_bits(p->b) != 16) return;
  if (p->a_is_shared) text_printf(text, ", %d", p->shared[0].is_transposed);
  text_printf(text, ", %d", p->shared[1].is_transposed);
}

static void multiply_step(const Product *p, Part *part, int step, Term *const *bases) {
  Lowering *l = p->l;
  int words = part->word_count, k = step * p->k_step;
  Text text = {.ctx = l->ctx};
  text_printf(&text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ${0-%d}", part->columns,
              p->k_step, accumulator_type_name(l, p->node), matrix_type_name(p->a->element),
              matrix_type_name(p->b->element), words - 1);
  TermList operands = {0};
  for (int w = 0; w < words; w++) PUSH(l->ctx, operands, part->words[w]);
  if (!p->a_is_shared) {
    text_printf(&text, ", ${%d-%d}", 2 * words, 2 * words + FRAGMENT_WORDS - 1);
    for (int w = 0; w < FRAGMENT_WORDS; w++) {
      Term *word = part->a_words[step * FRAGMENT_WORDS + w];
      PUSH(l->ctx, operands, word);
      PUSH(l->ctx, ptx_module(l)->in_flight, word);
      PUSH(l->ctx, ptx_module(l)->fragments, (Fragment){word, l->thread->block});
    }
  }
  for (int side = !p->a_is_shared; side < 2; side++) {
    const SharedMatrix *matrix = &p->shared[side];
    uint32_t offset = matrix_offset(matrix, side ? part->column : part->row, k);
    text_printf(&text, ", $%d", words + operands.count);
    PUSH(l->ctx, operands, matrix_descriptor(l, matrix, bases[side], offset, 0));
  }
  if (step || is_constant(p->use_acc)) {
    text_printf(&text, ", %d", step || p->use_acc->possible);
  } else {
    text_printf(&text, ", $%d", words + operands.count);
    PUSH(l->ctx, operands, p->use_acc);
  }
  append_immediates(p, &text);
  VendorInstr instr = {.text = text_string(&text),
                       .operand_count = operands.count,
                       .operands = operands.items,
                       .result_count = words,
                       .tied = words,
                       .version = p->a->element == p->b->element ? WGMMA_VERSION : MIXED_VERSION};
  part->words = add_vendor(l->thread, &instr);
}

static void define_result(const Product *p) {
  Lowering *l = p->l;
  Term **terms = define_terms(l, result(p->node, 0));
  for (int i = 0; i < p->parts.count; i++) {
    const Part *part = &p->parts.items[i];
    Term *elements[MAX_COLUMNS / 2];
    unpack_words(l->thread, part->words, element_bits(p->acc), part->columns / 2, elements);
    for (int e = 0; e < part->columns / 2; e++)
      if (register_exists(l, p->acc, part->registers[e])) terms[part->registers[e]] = elements[e];
  }
}

void ptx_lower_group_mma(Lowering *l, const Node *node) {
  accumulator_type_name(l, node);
  Product p = describe_product(l, node);
  Term *bases[2] = {p.a_is_shared ? warpgroup_base(&p, 0) : NULL, warpgroup_base(&p, 1)};
  fence_registers(&p);
  // Descriptors that are worked out ahead of an mbarrier's spin fall out of uniform registers.
  l->thread->pinned = true;
  for (int step = 0; step < p.k_steps; step++)
    for (int i = 0; i < p.parts.count; i++) multiply_step(&p, &p.parts.items[i], step, bases);
  l->thread->pinned = false;
  ptx_effect(l, NULL, "wgmma.commit_group.sync.aligned", 0, NULL);
  define_result(&p);
}

static bool may_be_in_product(const Value *value) {
  return is_tile(value) && element_bits(value->type) >= 8 && element_bits(value->type) <= 32;
}

void ptx_lower_group_wait(Lowering *l, const Node *node) {
  Term ***words = NEW_ARRAY(l->ctx, Term **, node->operands.count);
  Cells cells = {0};
  for (int i = 0; i < node->operands.count; i++) {
    const Value *value = operand(node, i);
    if (!may_be_in_product(value)) continue;
    words[i] = NEW_ARRAY(l->ctx, Term *, term_count(value->type));
    int count = pack_words(l->thread, term_count(value->type), terms_of(l, value), words[i]);
    for (int w = 0; w < count; w++)
      if (words[i][w]->kind == TERM_COMPUTED) PUSH(l->ctx, cells, &words[i][w]);
  }
  int pending = (int)node->attributes.number;
  tie_cells(l, format_string(l->ctx, "wgmma.wait_group.sync.aligned %d", pending), &cells,
            &ptx_module(l)->in_flight);
  if (!pending) ptx_module(l)->in_flight.count = 0;
  for (int i = 0; i < node->operands.count; i++) {
    const Type *type = operand(node, i)->type;
    Term **terms = define_terms(l, result(node, i));
    if (words[i]) unpack_words(l->thread, words[i], element_bits(type), term_count(type), terms);
    else
      for (int reg = 0; reg < term_count(type); reg++)
        terms[reg] = terms_of(l, operand(node, i))[reg];
  }
}

// buffer.c: moves tiles between registers and shared memory.
//
// A buffer has room for its shape's padding too, so nothing is masked by the shape. Of the threads
// in a block that repeat an element, only the first stores it.
#include "lower/buffer.h"

#include "lower/ops.h"

enum { MAX_PACKED = 1 << VECTOR_BYTE_BITS };

static Term *padded_bytes(Lowering *l, const Type *buffer, Term *offset) {
  Thread *t = l->thread;
  Term *padded = offset;
  for (int i = 0; i < buffer->shared->padding_count; i++) {
    Term *gaps = term_with(t, T_SHR, offset, log2_floor(buffer->shared->padding[i].interval));
    padded = term_add(t, padded, term_with(t, T_MUL, gaps, buffer->shared->padding[i].elements));
  }
  return term_with(t, T_SHL, padded, log2_floor((uint64_t)element_bytes(buffer)));
}

// `offsets` is a layout mapped to offsets. Only the bits of a register's offset that threads also
// set need an XOR at run time: the others add, and padding is additive over disjoint bits.
static Term *address_of(Lowering *l, const Value *buffer, const Layout *offsets, uint32_t reg) {
  Thread *t = l->thread;
  const SharedLayout *shared = buffer->type->shared;
  uint32_t bytes = (uint32_t)element_bytes(buffer->type), by_thread = 0;
  uint32_t scale = shared->padding_count ? 1 : bytes;
  Layout scaled = *offsets;
  for (Bases *bases = scaled.level + LEVEL_LANE; bases < scaled.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++) by_thread |= bases->basis[i], bases->basis[i] *= scale;
  uint32_t offset = shared->origin ^ apply_bases(&offsets->level[LEVEL_REGISTER], reg);
  Term *varying = term_with(t, T_XOR, thread_part(l, &scaled), (offset & by_thread) * scale);
  if (shared->padding_count) varying = padded_bytes(l, buffer->type, varying);
  return term_with(t, T_ADD, term_add(t, term_of(l, buffer), varying),
                   padded_offset(shared, (int)(offset & ~by_thread)) * (int64_t)bytes);
}

Term *buffer_address(Lowering *l, const Value *buffer, const Layout *layout, int reg) {
  Layout offsets = layout_mapped(layout, &buffer->type->shared->offsets);
  return address_of(l, buffer, &offsets, (uint32_t)reg);
}

int buffer_vector(const Type *buffer, const Layout *layout) {
  TransferPlan plan = plan_transfer(layout, buffer->shared, element_bytes(buffer), false);
  const Bases *offsets = &plan.offsets.level[LEVEL_REGISTER];
  int bits = 0;
  while (bits < plan.packed.count && offsets->basis[bits] == UINT32_C(1) << bits) bits++;
  for (int i = offsets->count - 1; i >= bits; i--)
    bits = min_int(bits, trailing_zeros(offsets->basis[i]));
  return 1 << bits;
}

Term *block_owner_predicate(Lowering *l, const Layout *layout) {
  uint32_t warps = repeating_bits(layout, LEVEL_WARP) | UINT32_MAX
                                                            << layout->level[LEVEL_WARP].count;
  uint32_t repeating = repeating_bits(layout, LEVEL_LANE) | warps
                                                                << layout->level[LEVEL_LANE].count;
  return term_with(l->thread, T_EQ, term_with(l->thread, T_AND, thread_number(l), repeating), 0);
}

static void require_own_block(Lowering *l, const Node *node, const Layout *layout) {
  if (reaches_other_blocks(layout, operand(node, 0)->type->shared))
    fail(l->ctx, node->at, "the tile and the buffer are divided differently among the blocks");
}

// The block from which a load takes a register's element; NULL for the thread's own.
static Term *source_block(Lowering *l, const Node *load, uint32_t reg) {
  Thread *t = l->thread;
  const Layout *layout = result(load, 0)->type->layout;
  const SharedLayout *shared = operand(load, 0)->type->shared;
  bool from_owner = load->attributes.flags & FLAG_CLUSTER;
  if (!from_owner && !reaches_other_blocks(layout, shared)) return NULL;
  Layout blocks =
      from_owner ? layout_mapped(layout, &shared->blocks) : block_distances(layout, shared);
  Term *block =
      term_with(t, T_XOR, thread_part(l, &blocks), apply_bases(&blocks.level[LEVEL_REGISTER], reg));
  return from_owner ? block
                    : term_unsigned(t, T_XOR, block, l->target->special(l, SPECIAL_BLOCK, 0));
}

static int packed_register(const TransferPlan *plan, uint32_t first, int element) {
  return (int)(first ^ apply_bases(&plan->packed, (uint32_t)element));
}

void lower_buffer_load(Lowering *l, const Node *node) {
  const Value *buffer = operand(node, 0);
  const Type *type = result(node, 0)->type;
  bool matrices = chip_has(l->chip, FEATURE_LOAD_MATRIX) && !source_block(l, node, 0);
  TransferPlan plan =
      plan_transfer(type->layout, buffer->type->shared, element_bytes(type), matrices);
  Term **terms = define_terms(l, result(node, 0));
  int count = 1 << plan.packed.count, bits = term_bits(type);
  for (uint32_t i = 0; i < UINT32_C(1) << plan.firsts.count; i++) {
    uint32_t first = apply_bases(&plan.firsts, i);
    Term *address = address_of(l, buffer, &plan.offsets, first);
    Term *elements[MAX_PACKED], *words[MAX_PACKED];
    Term *block = source_block(l, node, first);
    if (block) {
      l->target->load_remote(l, address, block, count * element_bytes(type), words);
      unpack_words(l->thread, words, bits, count, elements);
    } else if (plan.form == TRANSFER_VECTOR) {
      load_shared(l, address, NULL, bits, count, elements);
    } else {
      l->target->load_matrices(l, address, plan.form == TRANSFER_TRANSPOSED,
                               count * element_bytes(type) >> WORD_BYTE_BITS, words);
      unpack_words(l->thread, words, bits, count, elements);
    }
    for (int j = 0; j < count; j++)
      if (register_exists(l, type, packed_register(&plan, first, j)))
        terms[packed_register(&plan, first, j)] = elements[j];
  }
}

void lower_buffer_store(Lowering *l, const Node *node) {
  const Value *buffer = operand(node, 0), *value = operand(node, 1);
  const Layout *layout = value->type->layout;
  require_own_block(l, node, layout);
  // All lanes take part in a matrix store, so none may merely repeat another.
  bool matrices = chip_has(l->chip, FEATURE_STORE_MATRIX) && !repeating_bits(layout, LEVEL_LANE);
  TransferPlan plan =
      plan_transfer(layout, buffer->type->shared, element_bytes(value->type), matrices);
  Term *when = block_owner_predicate(l, layout);
  Term *zero = term_constant(l->thread, term_bits(value->type), 0);
  int count = 1 << plan.packed.count;
  for (uint32_t i = 0; i < UINT32_C(1) << plan.firsts.count; i++) {
    uint32_t first = apply_bases(&plan.firsts, i);
    Term *elements[MAX_PACKED], *words[MAX_PACKED];
    bool is_padding = true;
    for (int j = 0; j < count; j++) {
      Term *element = terms_of(l, value)[packed_register(&plan, first, j)];
      is_padding &= is_undefined(element);
      elements[j] = is_undefined(element) ? zero : element;
    }
    if (is_padding) continue;
    Term *address = address_of(l, buffer, &plan.offsets, first);
    if (plan.form == TRANSFER_VECTOR) store_shared(l, address, when, count, elements);
    else
      l->target->store_matrices(l, address, when, plan.form == TRANSFER_TRANSPOSED,
                                pack_words(l->thread, count, elements, words), words);
  }
}

// Finds elements whose coordinate along one axis is given by a tile of indices.
typedef struct {
  const Value *buffer, *indices;
  Layout offsets; // of the other coordinates
  Bases axis;     // the offset of each bit of an index; higher bits are ignored
  bool is_remote;
  Layout distances; // likewise for the block's number: see block_distances
  Bases axis_blocks;
} Indexing;

static Indexing start_indexing(const Node *node) {
  Indexing x = {.buffer = operand(node, 0), .indices = operand(node, 1)};
  const SharedLayout *shared = x.buffer->type->shared;
  int axis = node->attributes.axis, shift = dim_shift(&shared->dims, axis);
  Layout others = layout_off_axis(x.indices->type->layout, axis, &shared->dims);
  x.is_remote = indexes_other_blocks(x.indices->type->layout, axis, shared);
  x.distances = block_distances(&others, shared);
  x.offsets = layout_mapped(&others, &shared->offsets);
  for (int i = 0; i < shared->dims.bits[axis]; i++) {
    add_basis(&x.axis_blocks, shared->blocks.basis[shift + i]);
    add_basis(&x.axis, shared->offsets.basis[shift + i]);
  }
  return x;
}

static Term *indexed_address(Lowering *l, const Indexing *x, int reg) {
  Thread *t = l->thread;
  Term *index = term_resize(t, terms_of(l, x->indices)[reg], 32, false);
  Term *offset =
      term_unsigned(t, T_XOR, thread_part(l, &x->offsets), apply_bases_to(l, &x->axis, index));
  uint32_t fixed = apply_bases(&x->offsets.level[LEVEL_REGISTER], (uint32_t)reg);
  offset = term_with(t, T_XOR, offset, x->buffer->type->shared->origin ^ fixed);
  return term_add(t, term_of(l, x->buffer), padded_bytes(l, x->buffer->type, offset));
}

static Term *indexed_block(Lowering *l, const Indexing *x, int reg) {
  if (!x->is_remote) return NULL;
  Thread *t = l->thread;
  Term *index = term_resize(t, terms_of(l, x->indices)[reg], 32, false);
  Term *distance = term_unsigned(t, T_XOR, thread_part(l, &x->distances),
                                 apply_bases_to(l, &x->axis_blocks, index));
  distance = term_with(t, T_XOR, distance,
                       apply_bases(&x->distances.level[LEVEL_REGISTER], (uint32_t)reg));
  return term_unsigned(t, T_XOR, distance, l->target->special(l, SPECIAL_BLOCK, 0));
}

void lower_buffer_gather(Lowering *l, const Node *node) {
  if (node->attributes.flags & FLAG_STRADDLES) {
    lower_shifted_read(l, node);
    return;
  }
  Indexing x = start_indexing(node);
  const Type *type = result(node, 0)->type;
  Term **terms = define_terms(l, result(node, 0));
  EACH_REGISTER (reg, l, type) {
    Term *address = indexed_address(l, &x, reg), *words[2];
    if (x.is_remote) {
      l->target->load_remote(l, address, indexed_block(l, &x, reg), element_bytes(type), words);
      unpack_words(l->thread, words, term_bits(type), 1, &terms[reg]);
    } else {
      load_shared(l, address, inside_predicate(l, type, reg), term_bits(type), 1, &terms[reg]);
    }
  }
}

void lower_buffer_scatter(Lowering *l, const Node *node) {
  Indexing x = start_indexing(node);
  const Value *mask = operand(node, 2), *value = operand(node, 3);
  if (x.is_remote && node->attributes.mode &&
      repeating_bits(value->type->layout, LEVEL_BLOCK) & dividing_blocks(x.buffer->type->shared))
    fail(l->ctx, node->at, "blocks that repeat an element cannot update it in one block's buffer");
  Term *owner = block_owner_predicate(l, value->type->layout);
  bool returns = node->results.count && l->uses[result(node, 0)->id];
  Term **old = node->results.count ? define_terms(l, result(node, 0)) : NULL;
  EACH_REGISTER (reg, l, value->type) {
    Term *when = term_and(l->thread, owner, inside_predicate(l, value->type, reg));
    if (mask) when = term_and(l->thread, when, terms_of(l, mask)[reg]);
    Term *address = indexed_address(l, &x, reg), *element = terms_of(l, value)[reg];
    Transfer transfer = {.shared = true,
                         .address = address,
                         .block = indexed_block(l, &x, reg),
                         .when = when,
                         .count = 1,
                         .parts = &element,
                         .access.scope = x.is_remote ? SCOPE_GPU : SCOPE_BLOCK};
    if (node->attributes.mode == ATOMIC_NONE) store_elements(l, transfer, 1, &element);
    else
      l->target->atomic(l, &transfer, node->attributes.mode, value->type->element, NULL, returns);
    if (returns) old[reg] = transfer.parts[0];
  }
}

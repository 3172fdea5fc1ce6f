#include "target/nvidia/matrix_descriptor.h"

enum { UNIT_BYTES = 16, ATOM_ROW_BITS = 3 };

static uint32_t plain_bytes(const SharedMatrix *m, uint32_t offset) {
  return unswizzle(offset * (uint32_t)m->element_bytes, m->swizzle_bytes);
}

static int bit_stride(const SharedMatrix *m, int dim, int bit) {
  uint32_t index = coordinate_bit(&m->layout->dims, dim, bit);
  return (int)plain_bytes(m, apply_bases(&m->layout->offsets, index));
}

// The first bit from `first` on at which the dimension stops counting steps of `stride`.
static int run_end(const SharedMatrix *m, int dim, int first, int stride) {
  int bit = first;
  while (bit < m->layout->dims.bits[dim] && bit_stride(m, dim, bit) == stride << (bit - first))
    bit++;
  return bit;
}

// Each index bit must own one address bit, so that the hardware's sums are the layout's XORs.
static bool is_additive(const SharedMatrix *m) {
  uint32_t used = plain_bytes(m, m->layout->origin);
  if (used % UNIT_BYTES) return false;
  for (int i = 0; i < m->layout->offsets.count; i++) {
    if (m->layout->blocks.basis[i] && !m->layout->offsets.basis[i]) continue;
    uint32_t step = plain_bytes(m, m->layout->offsets.basis[i]);
    if (!is_power_of_two(step) || used & step) return false;
    used |= step;
  }
  return true;
}

static bool match_k_major(SharedMatrix *m, int row_bytes) {
  int unit_bits = log2_floor((uint64_t)(UNIT_BYTES / m->element_bytes));
  if (run_end(m, m->k_dim, 0, m->element_bytes) < unit_bits + (m->swizzle_bytes != 0)) return false;
  if (run_end(m, m->outer_dim, 0, row_bytes) < ATOM_ROW_BITS) return false;
  m->leading_bytes = m->swizzle_bytes ? 0 : bit_stride(m, m->k_dim, unit_bits);
  m->stride_bytes = bit_stride(m, m->outer_dim, ATOM_ROW_BITS);
  m->max_extent = 1 << run_end(m, m->outer_dim, ATOM_ROW_BITS, m->stride_bytes);
  return true;
}

static bool match_transposed(SharedMatrix *m, int row_bytes) {
  int row_bits = log2_floor((uint64_t)(row_bytes / m->element_bytes));
  int k_bits = log2_floor((uint64_t)(INSTRUCTION_K_BYTES / m->element_bytes));
  int dense_bits = run_end(m, m->outer_dim, 0, m->element_bytes);
  int along_k = bit_stride(m, m->k_dim, ATOM_ROW_BITS);
  int along_outer = bit_stride(m, m->outer_dim, row_bits);
  if (m->element_bytes << dense_bits < UNIT_BYTES) return false;
  if (run_end(m, m->k_dim, 0, row_bytes) < ATOM_ROW_BITS) return false;
  if (run_end(m, m->k_dim, ATOM_ROW_BITS, along_k) < k_bits) return false;
  m->leading_bytes = m->swizzle_bytes ? along_outer : along_k;
  m->stride_bytes = m->swizzle_bytes ? along_k : along_outer;
  m->max_extent =
      1 << (dense_bits < row_bits ? dense_bits : run_end(m, m->outer_dim, row_bits, along_outer));
  return true;
}

bool find_shared_matrix(const Type *buffer, int side, SharedMatrix *found) {
  static const int swizzles[] = {128, 64, 32, 0};
  const SharedLayout *layout = buffer->shared;
  bool is_matrix = buffer->shape.rank == 2 && layout->dims.rank == 2 && !layout->padding_count;
  for (int i = 0; is_matrix && i < 2 * COUNT_OF(swizzles); i++) {
    SharedMatrix m = {.layout = layout,
                      .element_bytes = element_bytes(buffer),
                      .k_dim = !side,
                      .outer_dim = side,
                      .is_transposed = i % 2,
                      .swizzle_bytes = swizzles[i / 2]};
    int row_bytes = max_int(m.swizzle_bytes, UNIT_BYTES);
    if (!is_additive(&m) || !(m.is_transposed ? match_transposed : match_k_major)(&m, row_bytes))
      continue;
    *found = m;
    return true;
  }
  return false;
}

SharedMatrix match_shared_matrix(Lowering *l, const Type *buffer, int side, Span at) {
  SharedMatrix matrix;
  if (find_shared_matrix(buffer, side, &matrix)) return matrix;
  fail(l->ctx, at,
       "the tensor cores cannot read operand %c, %s, in its shared layout\n"
       "hint: use an NVMMASharedLayout with a swizzle of 32, 64 or 128 bytes",
       "ab"[side], type_text(l->ctx, buffer));
}

uint32_t matrix_step(const SharedMatrix *m, int outer, int k) {
  const Dims *dims = &m->layout->dims;
  uint32_t index =
      (uint32_t)outer << dim_shift(dims, m->outer_dim) | (uint32_t)k << dim_shift(dims, m->k_dim);
  return plain_bytes(m, apply_bases(&m->layout->offsets, index));
}

uint32_t matrix_offset(const SharedMatrix *m, int outer, int k) {
  return plain_bytes(m, m->layout->origin) + matrix_step(m, outer, k);
}

Term *descriptor_address(Lowering *l, Term *address) {
  return term_with(l->thread, T_SHR, term_with(l->thread, T_AND, address, 0x3FFFF), 4);
}

// Only the low word varies, so ptxas keeps descriptors in uniform registers with 32-bit sums.
Term *matrix_descriptor(Lowering *l, const SharedMatrix *m, Term *base, uint32_t offset,
                        uint32_t extra) {
  Thread *t = l->thread;
  uint32_t mode = m->swizzle_bytes ? 8 - (uint32_t)log2_floor((uint64_t)m->swizzle_bytes) : 0;
  uint32_t low = offset / UNIT_BYTES + ((uint32_t)m->leading_bytes / UNIT_BYTES << 16);
  uint32_t high = (uint32_t)m->stride_bytes / UNIT_BYTES | mode << 30 | extra;
  return term_pack(t, TERMS(term_with(t, T_ADD, base, low), term_constant(t, 32, high)));
}

// matrix.c: widens factors from registers and shared memory, and multiplies them.
#include "sim/isa/matrix.h"

#include "sim/check/undefined.h"
#include "sim/isa/number.h"
#include "sim/isa/tensor_map.h"

typedef float __attribute__((vector_size(TILE * sizeof(float)), aligned(4), may_alias)) TileRow;

VECTORIZED static void multiply(const Strip *a, const Strip *b, int depth, Tile *product) {
  TileRow sums[TILE] = {0};
  for (int k = 0; k < depth; k++) {
    TileRow right = *(const TileRow *)b->values[k];
#pragma GCC unroll 8
    for (int row = 0; row < TILE; row++) sums[row] += a->values[k][row] * right;
  }
  memcpy(product, sums, sizeof sums);
}

void sim_multiply_strips(const Strip *a, const Strip *b, int depth, Tile *product) {
  multiply(a, b, depth, product);
}

void sim_negate_strip(Strip *strip, int depth) {
  for (int k = 0; k < depth; k++)
    for (int i = 0; i < TILE; i++) strip->values[k][i] = -strip->values[k][i];
}

SPECIALIZED void widen_as(PtxType type, const uint8_t *bytes, int count, float *values) {
  int size = bits_of(type) / 8;
  for (int at = 0; at < count; at += TILE) {
    float chunk[TILE];
    for (int i = 0; i < TILE; i++)
      chunk[i] = single_value(type, (uint32_t)load_bytes(bytes + (at + i) * size, size));
    memcpy(values + at, chunk, sizeof chunk);
  }
}

static uint32_t code_at(const uint8_t *bytes, int bit, int bits) {
  uint32_t window = bytes[bit / 8] | (bit % 8 + bits > 8 ? bytes[bit / 8 + 1] << 8 : 0);
  return window >> bit % 8 & (uint32_t)low_bits(bits);
}

// `count` is a multiple of 8. Elements that are narrower than `factor.bits` lie together at the
// start of each 16 bytes.
VECTORIZED static void widen(Factor factor, const uint8_t *bytes, int count, float *values) {
  switch (factor.type) {
  case PTX_F16: widen_as(PTX_F16, bytes, count, values); return;
  case PTX_BF16: widen_as(PTX_BF16, bytes, count, values); return;
  case PTX_TF32: widen_as(PTX_TF32, bytes, count, values); return;
  case PTX_E4M3: widen_as(PTX_E4M3, bytes, count, values); return;
  case PTX_E5M2: widen_as(PTX_E5M2, bytes, count, values); return;
  default: break;
  }
  int bits = factor.type == PTX_E2M3 || factor.type == PTX_E3M2 ? 6 : bits_of(factor.type);
  int per_chunk = 8 * CHUNK_BYTES / factor.bits;
  for (int i = 0; i < count; i++) {
    uint32_t code = code_at(bytes + i / per_chunk * CHUNK_BYTES, i % per_chunk * bits, bits);
    values[i] = is_float(factor.type)    ? single_value(factor.type, code)
                : is_signed(factor.type) ? (float)sign_extend(code, bits)
                                         : (float)code;
  }
}

// In registers a padded element has a byte to itself, and one of four bits sits in the middle.
static void widen_padded(Factor factor, const uint8_t *bytes, int count, float *values) {
  for (int i = 0; i < count; i++)
    values[i] = single_value(factor.type, factor.type == PTX_E2M1 ? bytes[i] >> 2 : bytes[i]);
}

void sim_widen_rows(Factor factor, const uint8_t *bytes, int width, Strip *strip, int first) {
  bool is_padded = factor.bits == 8 && factor.type >= PTX_E2M1 && factor.type <= PTX_E3M2;
  float values[TILE * MAX_DEPTH];
  (is_padded ? widen_padded : widen)(factor, bytes, TILE * width, values);
  for (int k = 0; k < width; k++)
    for (int row = 0; row < TILE; row++) strip->values[first + k][row] = values[row * width + k];
}

// Four lanes hold each row. Successive registers go through the strips, and then deeper.
void sim_read_fragment(const Warp *w, const Operand *registers, Factor factor, Strip *strips,
                       int strip_count) {
  int width = 4 * 32 / factor.bits;
  for (int s = 0; s < strip_count; s++) strips[s].undefined = 0;
  for (int i = 0; i < strip_count * factor.depth / width; i++) {
    Strip *strip = &strips[i % strip_count];
    sim_widen_rows(factor, (const uint8_t *)narrow_row(w, registers[i]), width, strip,
                   i / strip_count * width);
    for (int lane = 0; lane < LANES && w->marks[registers[i].row] & ANY_UNDEFINED; lane++)
      strip->undefined |= (undefined_bits(w, registers[i], lane) != 0) << lane / 4;
  }
}

uint32_t sim_add_integers(uint32_t old, float product, bool saturates) {
  int64_t sum = (int64_t)(int32_t)old + (int32_t)product;
  return (uint32_t)(!saturates        ? sum
                    : sum > INT32_MAX ? INT32_MAX
                    : sum < INT32_MIN ? INT32_MIN
                                      : sum);
}

static uint32_t old_value(const Warp *w, Accumulator from, int column, int lane) {
  if (!from.registers) return 0;
  if (from.type != PTX_F16) return narrow_row(w, from.registers[column])[lane];
  return float_bits(half_value(narrow_row(w, from.registers[0])[lane] >> 16 * column));
}

static void spread_undefined(Warp *w, Accumulator to, Accumulator from, const Strip *a,
                             const Strip *b) {
  int to_last = to.type != PTX_F16, from_last = from.type != PTX_F16;
  if (!a->undefined && !b->undefined &&
      !(from.registers &&
        (w->marks[from.registers[0].row] | w->marks[from.registers[from_last].row]) &
            ANY_UNDEFINED)) {
    w->marks[to.registers[0].row] &= ~ANY_UNDEFINED;
    w->marks[to.registers[to_last].row] &= ~ANY_UNDEFINED;
    return;
  }
  for (int lane = 0; lane < LANES; lane++) {
    uint32_t bad[2];
    for (int column = 0; column < 2; column++) {
      uint64_t old =
          from.registers ? undefined_bits(w, from.registers[column * from_last], lane) : 0;
      if (!from_last) old = old >> 16 * column & 0xFFFF;
      bad[column] =
          -(old || a->undefined >> lane / 4 & 1 || b->undefined >> (lane % 4 * 2 + column) & 1);
    }
    sim_set_undefined(w, to.registers[0], lane, to_last ? bad[0] : bad[0] >> 16 | bad[1] << 16);
    if (to_last) sim_set_undefined(w, to.registers[1], lane, bad[1]);
  }
}

VECTORIZED static void add_floats(Warp *w, Accumulator to, Accumulator from, const Tile *product) {
  static const Row zeros;
  const float *values = (const float *)product;
  const Row *even = from.registers ? w->rows + from.registers[0].row : &zeros;
  const Row *odd = from.registers ? w->rows + from.registers[1].row : &zeros;
  Row sums[2];
  for (int lane = 0; lane < LANES; lane++) {
    sums[0].lane[lane] = result_bits(as_float(even->lane[lane]) + values[2 * lane]);
    sums[1].lane[lane] = result_bits(as_float(odd->lane[lane]) + values[2 * lane + 1]);
  }
  w->rows[to.registers[0].row] = sums[0];
  w->rows[to.registers[1].row] = sums[1];
}

// Lane 4 * row + i holds columns 2 * i and 2 * i + 1.
void sim_accumulate(Warp *w, Accumulator to, Accumulator from, const Strip *a, const Strip *b,
                    int depth, bool saturates) {
  Tile product;
  multiply(a, b, depth, &product);
  if (w->clock) spread_undefined(w, to, from, a, b);
  if (to.type == PTX_F32 && from.type == PTX_F32) {
    add_floats(w, to, from, &product);
    return;
  }
  for (int lane = 0; lane < LANES; lane++) {
    uint32_t sums[2];
    for (int column = 0; column < 2; column++) {
      uint32_t old = old_value(w, from, column, lane);
      float value = product.values[lane / 4][lane % 4 * 2 + column];
      sums[column] = to.type == PTX_S32   ? sim_add_integers(old, value, saturates)
                     : to.type == PTX_F16 ? nearest_half(as_float(old) + value)
                                          : result_bits(as_float(old) + value);
    }
    narrow_row(w, to.registers[0])[lane] = to.type == PTX_F16 ? sums[0] | sums[1] << 16 : sums[0];
    if (to.type != PTX_F16) narrow_row(w, to.registers[1])[lane] = sums[1];
  }
}

SharedMatrix sim_shared_matrix(uint64_t descriptor, Block *block, bool is_transposed) {
  return (SharedMatrix){.block = block,
                        .start = (descriptor & 0x3FFF) << 4,
                        .leading = (descriptor >> 16 & 0x3FFF) << 4,
                        .stride = (descriptor >> 32 & 0x3FFF) << 4,
                        .base_offset = descriptor >> 49 & 7,
                        .unit = CHUNK_BYTES,
                        .is_transposed = is_transposed};
}

Target sim_read_matrix_chunk(const Access *access, const SharedMatrix *m, int line, int chunk) {
  int per_span = m->span / CHUNK_BYTES, lines = m->unit == CHUNK_BYTES ? TILE : TILE / 2;
  bool swaps_strides = m->is_transposed && per_span == 1;
  uint32_t address = m->start + line % lines * m->span + chunk % per_span * CHUNK_BYTES +
                     line / lines * (swaps_strides ? m->leading : m->stride) +
                     chunk / per_span * (swaps_strides ? m->stride : m->leading);
  uint32_t shift = m->base_offset << 7;
  address = swizzled(address - shift, m->span, m->unit) + shift;
  Warp *w = access->warp;
  Target target = shared_target(m->block, address - SHARED_START);
  if (address < SHARED_START ||
      address - SHARED_START + CHUNK_BYTES > w->cluster->launch->shared_bytes)
    sim_fault(w, SIM_OUT_OF_BOUNDS,
              "a matrix reaches offset %d of shared memory, which has %u bytes",
              (int)(address - SHARED_START), w->cluster->launch->shared_bytes);
  observe(access, target, CHUNK_BYTES, NULL);
  return target;
}

static bool has_undefined(const Access *access, Target target, uint32_t size) {
  if (!access->clock || !any_set(target.undefined, size)) return false;
  access->warp->undefined_origin = access->warp->at;
  return true;
}

static void read_strip(const Access *access, const SharedMatrix *m, Factor factor, int index,
                       Strip *strip) {
  int chunks = factor.depth * factor.bits / (8 * CHUNK_BYTES);
  uint8_t bytes[TILE * MAX_DEPTH];
  float values[TILE * MAX_DEPTH];
  for (int row = 0; row < TILE; row++)
    for (int chunk = 0; chunk < chunks; chunk++) {
      Target target = sim_read_matrix_chunk(access, m, index * TILE + row, chunk);
      memcpy(bytes + (row * chunks + chunk) * CHUNK_BYTES, target.bytes, CHUNK_BYTES);
      int used = CHUNK_BYTES * bits_of(factor.type) / factor.bits;
      strip->undefined |= has_undefined(access, target, used) << row;
    }
  widen(factor, bytes, TILE * factor.depth, values);
  for (int k = 0; k < factor.depth; k++)
    for (int row = 0; row < TILE; row++) strip->values[k][row] = values[row * factor.depth + k];
}

static void read_transposed_strip(const Access *access, const SharedMatrix *m, Factor factor,
                                  int index, Strip *strip) {
  int size = factor.bits / 8, start = index * TILE * size, step = min_int(TILE * size, CHUNK_BYTES);
  uint8_t bytes[TILE * MAX_DEPTH];
  for (int k = 0; k < factor.depth; k++)
    for (int at = 0; at < TILE * size; at += step) {
      Target target = target_at(sim_read_matrix_chunk(access, m, k, (start + at) / CHUNK_BYTES),
                                start % CHUNK_BYTES);
      memcpy(bytes + k * TILE * size + at, target.bytes, step);
      for (int i = 0; i < step && has_undefined(access, target, step); i++)
        strip->undefined |= (target.undefined[i] != 0) << (at + i) / size;
    }
  widen(factor, bytes, TILE * factor.depth, (float *)strip->values);
}

void sim_read_shared_matrix(const Access *access, SharedMatrix matrix, Factor factor, Strip *strips,
                            int first, int strip_count) {
  for (int i = 0; i < strip_count; i++) {
    strips[i].undefined = 0;
    (matrix.is_transposed ? read_transposed_strip : read_strip)(access, &matrix, factor, first + i,
                                                                &strips[i]);
  }
}

void sim_take_shape(Decoder *d, int *m, int *n, int *k) {
  for (int i = 0; i < d->modifier_count; i++) {
    Word *word = &d->modifiers[i];
    if (word->length < 6 || word->length > 12 || word->bytes[0] != 'm' || word->bytes[1] > '9')
      continue;
    *m = *n = *k = 0;
    int *side = m;
    for (int at = 1; at < word->length; at++)
      if (word->bytes[at] > '9') side = word->bytes[at] == 'n' ? n : k;
      else *side = min_int(*side * 10 + word->bytes[at] - '0', 2 * MAX_SIDE);
    word->length = 0;
    return;
  }
  sim_unsupported(d);
}

// matrix.c: widens factors, and multiplies them into registers.
#include "sim/isa/matrix.h"

#include "sim/check/undefined.h"
#include "sim/isa/number.h"

typedef float __attribute__((vector_size(TILE * sizeof(float)), aligned(4), may_alias)) TileRow;

SPECIALIZED void multiply(const Strip *a, const Strip *b, int depth, Tile *product) {
  TileRow sums[TILE] = {0};
  for (int k = 0; k < depth; k++) {
    TileRow right = *(const TileRow *)b->values[k];
#pragma GCC unroll 8
    for (int row = 0; row < TILE; row++) sums[row] += a->values[k][row] * right;
  }
#pragma GCC unroll 8
  for (int row = 0; row < TILE; row++) *(TileRow *)product->values[row] = sums[row];
}

VECTORIZED static void multiply_strips(const Strip *a, const Strip *b, int depth, Tile *product) {
  multiply(a, b, depth, product);
}

void sim_multiply_strips(const Strip *a, const Strip *b, int depth, Tile *product) {
  multiply_strips(a, b, depth, product);
}

void sim_negate_strip(Strip *strip, int depth) {
  for (int k = 0; k < depth; k++)
    for (int i = 0; i < TILE; i++) strip->values[k][i] = -strip->values[k][i];
}

SPECIALIZED void widen_as(PtxType type, Factor factor, const WordColumn *restrict columns,
                          int per_word, Strip *restrict strip) {
  int bits = bits_of(type), padding = type == PTX_E2M1 && factor.bits == 8 ? 2 : 0;
  for (int k = 0; k < factor.depth; columns++)
    for (int part = 0; part < per_word; part++, k++)
#pragma GCC unroll 1
      for (int row = 0; row < TILE; row++) {
        uint32_t code = columns->rows[row] >> (part * factor.bits + padding),
                 top = code << (32 - bits);
        strip->values[k][row] = is_float(type)    ? single_value(type, code)
                                : is_signed(type) ? (float)((int32_t)top >> (32 - bits))
                                                  : (float)(int32_t)(top >> (32 - bits));
      }
}

// clang-format off
#define FACTOR_TYPES(X) \
  X(F16) X(BF16) X(TF32) X(F32) X(E4M3) X(E5M2) X(E3M2) X(E2M3) X(E2M1) X(S8) X(U8) X(S4) X(U4)
// clang-format on

VECTORIZED static void widen(Factor factor, const WordColumn *columns, int per_word, Strip *strip) {
#define AS_CASE(type)                                                                              \
  case PTX_##type: widen_as(PTX_##type, factor, columns, per_word, strip); break;
  switch (factor.type) {
    FACTOR_TYPES(AS_CASE)
  default: break;
  }
}

void sim_widen(Factor factor, const WordColumn *columns, int per_word, Strip *strip) {
  widen(factor, columns, per_word, strip);
}

Factor sim_take_factor(Decoder *d, int depth) {
#define AS_TEST(name) || type == PTX_##name
  PtxType type = sim_take_type(d);
  sim_require(d, type == PTX_F64 FACTOR_TYPES(AS_TEST));
  return (Factor){type, bits_of(type), depth};
}

// Four lanes hold each row. Successive registers go through the strips, and then deeper.
void sim_read_fragment(const Warp *w, const Operand *registers, Factor factor, Strip *strips,
                       int strip_count) {
  for (int s = 0; s < strip_count; s++) {
    WordColumn columns[MAX_DEPTH];
    strips[s].undefined = 0;
    for (int i = 0; i < factor.depth * factor.bits / (4 * 32); i++) {
      Operand held = registers[i * strip_count + s];
      const Narrow *words = narrow_row(w, held);
#pragma GCC unroll 32
      for (int lane = 0; lane < LANES; lane++)
        columns[4 * i + lane % 4].rows[lane / 4] = words[lane];
      for (int lane = 0; lane < LANES && w->marks[held.row] & ANY_UNDEFINED; lane++)
        strips[s].undefined |= (undefined_bits(w, held, lane) != 0) << lane / 4;
    }
    widen(factor, columns, 32 / factor.bits, &strips[s]);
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

VECTORIZED static void add_floats(Warp *w, Accumulator to, Accumulator from, const Strip *a,
                                  const Strip *b, int depth) {
  static const Row zeros;
  Tile product;
  multiply(a, b, depth, &product);
  const float *values = (const float *)&product;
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
  if (w->clock) spread_undefined(w, to, from, a, b);
  if (to.type == PTX_F32 && from.type == PTX_F32) {
    add_floats(w, to, from, a, b, depth);
    return;
  }
  Tile product;
  multiply_strips(a, b, depth, &product);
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

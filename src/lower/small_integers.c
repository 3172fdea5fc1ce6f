// small_integers.c: converts pairs of small integers, such as quantised weights, to halves.
//
// A number in the fraction of a half, at the bit that is worth one, makes that half larger by the
// number. So a field of a word need not even be shifted: its bytes are moved into place, one logic
// op clears its surroundings and sets the exponent, and one subtraction finishes both elements.
#include "lower/ops.h"

// The bits [first, first + width) of a word, plus `offset`.
typedef struct {
  Term *word;
  int first, width;
  bool is_signed;
  int64_t offset;
} Field;

static int used_width(uint64_t possible) { return log2_floor(possible) + 1; }

// Takes as much as it can of a shift to the right into the field's position.
static void absorb_shift(Thread *t, Field *f) {
  if (!computed_by(f->word, T_SHR)) return;
  const Instr *shift = f->word->instr;
  int64_t fixed;
  Term *varying = split_constant(t, shift->operands[1], &fixed);
  if (fixed < 0 || f->first + fixed + f->width > 32 || !is_nonnegative(varying)) return;
  f->word = term_apply(t, T_SHR, shift->mode, shift->operands[0], varying, NULL);
  f->first += (int)fixed;
}

static Field find_field(Thread *t, Term *x) {
  Field f = {.width = 32};
  f.word = split_constant(t, x, &f.offset);
  Term *rest;
  uint64_t c;
  if (computed_by(f.word, T_FIELD)) {
    const Instr *instr = f.word->instr;
    Scalar type = (Scalar)instr->mode.source;
    f = (Field){instr->operands[0], instr->number, scalar_bits(type), scalar_is_signed(type),
                f.offset};
  } else if (has_constant(f.word, T_AND, &rest, &c) && is_power_of_two(c + 1)) {
    f = (Field){rest, 0, used_width(c), false, f.offset};
    absorb_shift(t, &f);
  } else if (has_constant(f.word, T_SHR, &rest, &c)) {
    f = (Field){rest, (int)c, 32 - (int)c, scalar_is_signed((Scalar)f.word->instr->mode.scalar),
                f.offset};
    if (has_constant(f.word, T_SHL, &rest, &c) && (int)c <= f.first) {
      f.word = rest;
      f.first -= (int)c;
    }
  }
  uint64_t possible = f.word->possible >> f.first & low_bits(f.width);
  if (!f.is_signed) f.width = used_width(possible);
  return f;
}

// Gives the two bytes of a half that hold the field, and makes `first` count within them.
static void place_in_half(Thread *t, Field *f, int room, Term **bytes) {
  int unit = f->first % 16 + f->width <= room || f->width > 8 ? 16 : 8;
  if (f->first % unit + f->width > min_int(room, unit)) {
    f->word = term_with(t, T_SHR, f->word, f->first % unit);
    f->first -= f->first % unit;
  }
  int start = f->first - f->first % unit;
  f->first -= start;
  bytes[0] = term_extract(t, f->word, start, 8);
  bytes[1] =
      f->first + f->width > 8 ? term_extract(t, f->word, start + 8, 8) : term_undefined(t, 8);
}

static bool fills_low_byte(const Field *f, Term *const *bytes) {
  return !f->first && !f->is_signed && f->width <= 8 && bytes[0]->possible <= low_bits(f->width);
}

Term *small_integers_to_halves(Lowering *l, Term *const x[2], Scalar from, Scalar to) {
  Thread *t = l->thread;
  int room = scalar_info[to].fraction_bits;
  Term *bytes[4];
  uint64_t kept = 0, flipped = 0, excess = 0;
  bool needs_mask = false;
  for (int i = 0; i < 2; i++) {
    if (!x[i]->instr || x[i]->bits == 64) return NULL;
    Field f = find_field(t, term_resize(t, x[i], 32, scalar_is_signed(from)));
    bool may_be_negative = f.is_signed || f.offset < 0;
    if (f.width > room || (may_be_negative && !scalar_is_signed(from))) return NULL;
    if (f.offset < -(1 << room) || f.offset > 1 << room) return NULL;
    place_in_half(t, &f, room, bytes + 2 * i);
    // With its sign flipped, a signed field is unsigned and too large by half its range.
    int bias = f.is_signed << (f.width - 1), base = 1 << (room - f.first);
    double too_much = (double)(base + bias - f.offset);
    uint64_t code = encode_float(to, too_much, ROUND_NEAREST, false);
    if (decode_float(to, code) != too_much) return NULL;
    excess |= code << 16 * i;
    kept |= low_bits(f.width) << (f.first + 16 * i);
    flipped |= (encode_float(to, base, ROUND_NEAREST, false) | (uint64_t)bias << f.first) << 16 * i;
    needs_mask |= !fills_low_byte(&f, bytes + 2 * i);
  }
  if (!needs_mask) bytes[1] = bytes[3] = term_constant(t, 8, flipped >> 8);
  Term *word = term_pack(t, 4, bytes);
  if (needs_mask) word = term_mask_xor(t, word, (uint32_t)kept, (uint32_t)flipped);
  Mode mode = {.scalar = (uint8_t)to, .paired = true, .exact = true};
  return half_pair_difference(l, mode, word, term_i32(t, (int64_t)excess));
}

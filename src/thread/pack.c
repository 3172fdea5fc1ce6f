// pack.c: changes of width, and narrow elements side by side in a word.
//
// A narrow term remembers the word that it came from, so unpacking and packing again costs nothing,
// and any other arrangement of the bytes of two words costs one permutation.
#include "thread/fold.h"

enum { IDENTITY_SELECTOR = 0x3210 };

// One byte of a 32-bit term; any byte if `word` is NULL.
typedef struct {
  Term *word;
  int byte;
} ByteSource;

static ByteSource permuted_byte(const Instr *permute, int byte) {
  int selected = permute->number >> (4 * byte) & 7;
  return (ByteSource){permute->operands[selected / 4], selected % 4};
}

// Extracting.

// The part of a permutation that is a whole part of one operand, or NULL.
static Term *extract_permuted(Thread *t, const Instr *permute, int first_bit, int bits) {
  ByteSource low = permuted_byte(permute, first_bit / 8);
  if (bits == 16) {
    ByteSource high = permuted_byte(permute, first_bit / 8 + 1);
    if (low.byte % 2 || high.word != low.word || high.byte != low.byte + 1) return NULL;
  }
  return term_extract(t, low.word, 8 * low.byte, bits);
}

static Term *fold_extract(Thread *t, const Term *x, int first_bit, int bits) {
  const Instr *instr = x->instr;
  Term *source = instr->operand_count ? instr->operands[0] : NULL;
  if (!source) return NULL;
  switch (instr->op) {
  case T_EXTRACT:
    return source->bits == 64 ? NULL : term_extract(t, source, instr->number + first_bit, bits);
  case T_CONCAT:
    return term_extract(t, instr->operands[first_bit / source->bits], first_bit % source->bits,
                        bits);
  case T_PERMUTE: return extract_permuted(t, instr, first_bit, bits);
  case T_EXTEND: return !first_bit && bits == source->bits ? source : NULL;
  case T_FIELD:
    if (first_bit + bits > scalar_bits((Scalar)instr->mode.source)) return NULL;
    return term_extract(t, source, instr->number + first_bit, bits);
  case T_AND: {
    const Term *mask = instr->operands[1];
    if (!is_constant(mask) || ~mask->possible >> first_bit & low_bits(bits)) return NULL;
    return term_extract(t, source, first_bit, bits);
  }
  case T_SHR: {
    const Term *count = instr->operands[1];
    if (!is_constant(count) || (int)count->possible % bits) return NULL;
    int from = first_bit + (int)count->possible;
    return from + bits <= x->bits ? term_extract(t, source, from, bits) : NULL;
  }
  default: return NULL;
  }
}

Term *term_extract(Thread *t, Term *x, int first_bit, int bits) {
  REQUIRE(t->ctx, t->at, bits >= 8 && first_bit % bits == 0 && first_bit + bits <= x->bits);
  if (bits == x->bits) return x;
  if (is_undefined(x)) return term_undefined(t, bits);
  if (is_constant(x)) return term_constant(t, bits, x->possible >> first_bit);
  if (x->bits == 64 && bits < 32)
    return term_extract(t, term_extract(t, x, first_bit & 32, 32), first_bit % 32, bits);
  Term *simpler = fold_extract(t, x, first_bit, bits);
  if (simpler) return simpler;
  return place_term(t, &(Draft){.op = T_EXTRACT, .bits = bits, .number = first_bit, .x = x});
}

// Extending.

static bool is_sign_extended(const Term *word, int bits) {
  if (computed_by(word, T_EXTEND))
    return mode_is_signed(word->instr->mode) && word->instr->operands[0]->bits <= bits;
  if (!computed_by(word, T_FIELD)) return false;
  Scalar field = (Scalar)word->instr->mode.source;
  return scalar_is_signed(field) && scalar_bits(field) <= bits;
}

static Term *extend_field(Thread *t, Term *word, int first_bit, int bits, bool is_signed) {
  if (first_bit + bits == 32)
    return term_apply(t, T_SHR, integer_mode(is_signed), word, term_i32(t, first_bit), NULL);
  if (!first_bit && !is_signed) return term_with(t, T_AND, word, (int64_t)low_bits(bits));
  if (!first_bit && is_sign_extended(word, bits)) return word;
  Mode mode = {.source = (uint8_t)integer_scalar(bits, is_signed)};
  return place_term(
      t, &(Draft){.op = T_FIELD, .mode = mode, .bits = 32, .number = first_bit, .x = word});
}

static Term *extend(Thread *t, Term *x, int bits, bool is_signed) {
  is_signed = is_signed && !is_nonnegative(x);
  if (is_constant(x))
    return term_constant(t, bits,
                         is_signed ? (uint64_t)sign_extend(x->possible, x->bits) : x->possible);
  if (x->bits < 32 && bits != 32)
    return term_resize(t, extend(t, x, 32, is_signed), bits, is_signed);
  if (x->bits < 32 && computed_by(x, T_EXTRACT)) {
    Term *word = term_resize(t, x->instr->operands[0], 32, false);
    return extend_field(t, word, x->instr->number, x->bits, is_signed);
  }
  Term *rest;
  uint64_t c;
  if (has_constant(x, T_ADD, &rest, &c) && adds_exactly(rest, c, is_signed))
    return term_with(t, T_ADD, extend(t, rest, bits, is_signed), (int64_t)c);
  return place_term(
      t, &(Draft){.op = T_EXTEND, .mode = integer_mode(is_signed), .bits = bits, .x = x});
}

Term *term_resize(Thread *t, Term *x, int bits, bool is_signed) {
  if (bits == x->bits) return x;
  if (is_undefined(x)) return term_undefined(t, bits);
  if (bits == 1) return term_with(t, T_NE, term_with(t, T_AND, term_resize(t, x, 32, false), 1), 0);
  if (x->bits == 1) {
    if (bits < 32) return term_extract(t, term_resize(t, x, 32, false), 0, bits);
    return term_select(t, x, term_constant(t, bits, 1), term_constant(t, bits, 0));
  }
  return bits < x->bits ? term_extract(t, x, 0, bits) : extend(t, x, bits, is_signed);
}

// Packing.

static ByteSource byte_of(Thread *t, Term *part, int byte) {
  if (is_undefined(part)) return (ByteSource){0};
  if (!computed_by(part, T_EXTRACT)) return (ByteSource){term_resize(t, part, 32, false), byte};
  Term *word = term_resize(t, part->instr->operands[0], 32, false);
  return (ByteSource){word, part->instr->number / 8 + byte};
}

// The word made of these bytes, or NULL if they come from more than two words.
static Term *permutation(Thread *t, const ByteSource bytes[4]) {
  Term *words[2] = {NULL, NULL};
  int selector = 0;
  for (int i = 0; i < 4; i++) {
    int side = words[0] && words[0] != bytes[i].word;
    if (bytes[i].word && words[side] && words[side] != bytes[i].word) return NULL;
    if (bytes[i].word) words[side] = bytes[i].word;
    selector |= (bytes[i].word ? 4 * side + bytes[i].byte : i) << (4 * i);
  }
  if (selector == IDENTITY_SELECTOR) return words[0];
  Term *second = words[1] ? words[1] : words[0];
  return place_term(
      t, &(Draft){.op = T_PERMUTE, .bits = 32, .number = selector, .x = words[0], .y = second});
}

static Term *join_by_permutation(Thread *t, Term *low, Term *high) {
  ByteSource bytes[4] = {{0}}, deeper[4];
  int count = low->bits / 8;
  for (int i = 0; i < count; i++) {
    bytes[i] = byte_of(t, low, i);
    bytes[count + i] = byte_of(t, high, i);
  }
  for (int i = 0; i < 4; i++) {
    bool permuted = bytes[i].word && computed_by(bytes[i].word, T_PERMUTE);
    deeper[i] = permuted ? permuted_byte(bytes[i].word->instr, bytes[i].byte) : bytes[i];
  }
  Term *word = permutation(t, deeper);
  return term_extract(t, word ? word : permutation(t, bytes), 0, 2 * low->bits);
}

static bool are_neighbours(const Term *low, const Term *high) {
  if (!computed_by(low, T_EXTRACT) || low->instr->number % (2 * low->bits)) return false;
  if (is_undefined(high)) return true;
  return computed_by(high, T_EXTRACT) && high->instr->operands[0] == low->instr->operands[0] &&
         high->instr->number == low->instr->number + low->bits;
}

// The fp32 term that `half` is the rounding of, if that was done for a pair.
static Term *rounded_from(const Term *half) {
  if (!computed_by(half, T_EXTRACT)) return NULL;
  const Term *pair = half->instr->operands[0];
  if (!computed_by(pair, T_CONVERT) || pair->instr->operand_count != 2) return NULL;
  return pair->bits == 2 * half->bits ? pair->instr->operands[half->instr->number != 0] : NULL;
}

// Two results of paired conversions are paired anew, which spares the permutation.
static Term *convert_together(Thread *t, const Term *low, const Term *high) {
  Term *x = rounded_from(low), *y = rounded_from(high);
  if (!x || !y) return NULL;
  Mode a = low->instr->operands[0]->instr->mode, b = high->instr->operands[0]->instr->mode;
  if (a.scalar != b.scalar || a.rounding != b.rounding) return NULL;
  return term_apply(t, T_CONVERT, a, x, y, NULL);
}

static Term *join(Thread *t, Term *low, Term *high) {
  int half = low->bits;
  REQUIRE(t->ctx, t->at, half >= 8 && half <= 32 && high->bits == half);
  if (is_undefined(low) && is_undefined(high)) return term_undefined(t, 2 * half);
  if (!low->instr && !high->instr)
    return term_constant(t, 2 * half,
                         (is_constant(low) ? low->possible : 0) |
                             (is_constant(high) ? high->possible << half : 0));
  if (are_neighbours(low, high))
    return term_extract(t, low->instr->operands[0], low->instr->number, 2 * half);
  Term *converted = convert_together(t, low, high);
  if (converted) return converted;
  // ptxas 12 fuses two conversions to fp8 with their concatenation, even if they are one.
  bool is_doubled = low == high && computed_by(low, T_CONVERT) && low->instr->mode.paired;
  if (half == 8 ||
      (half == 16 && (is_doubled || (computed_by(low, T_EXTRACT) && computed_by(high, T_EXTRACT)))))
    return join_by_permutation(t, low, high);
  return place_term(t, &(Draft){.op = T_CONCAT, .bits = 2 * half, .x = low, .y = high});
}

Term *term_pack(Thread *t, int count, Term *const *parts) {
  if (count == 1) return parts[0];
  Term *low = term_pack(t, count / 2, parts);
  return join(t, low, term_pack(t, count / 2, parts + count / 2));
}

Term *term_mask_xor(Thread *t, Term *word, uint32_t mask, uint32_t flipped) {
  if (!word->instr) return term_with(t, T_XOR, term_with(t, T_AND, word, mask), flipped);
  return place_term(t, &(Draft){.op = T_MASK_XOR,
                                .bits = 32,
                                .x = word,
                                .y = term_i32(t, mask),
                                .z = term_i32(t, flipped)});
}

int pack_words(Thread *t, int count, Term *const *elements, Term **words) {
  if (!count) return 0;
  int bits = max_int(elements[0]->bits, 8), word_count = divide_up(count * bits, 32);
  for (int w = 0; w < word_count; w++) {
    if (bits == 64) {
      words[w] = term_extract(t, elements[w / 2], w % 2 * 32, 32);
      continue;
    }
    Term *parts[4];
    int per_word = 32 / bits;
    for (int i = 0, at = w * per_word; i < per_word; i++, at++)
      parts[i] = at < count ? term_resize(t, elements[at], bits, false) : term_undefined(t, bits);
    words[w] = term_pack(t, per_word, parts);
  }
  return word_count;
}

void unpack_words(Thread *t, Term *const *words, int bits, int count, Term **elements) {
  int stored = max_int(bits, 8);
  for (int i = 0; i < count; i++) {
    Term *const *word = words + i * stored / 32;
    int first_bit = i * stored % 32;
    if (bits == 64) elements[i] = term_pack(t, 2, word);
    else if (bits > 1) elements[i] = term_extract(t, *word, first_bit, bits);
    else elements[i] = term_with(t, T_NE, term_with(t, T_AND, *word, INT64_C(255) << first_bit), 0);
  }
}

// integer.c: integer, logic and bit-field instructions.
//
// `compute` says what each does to one lane. The forms that are common get a handler of their own,
// which is the same function compiled for one operation and width.
#include "sim/isa/arithmetic.h"
#include "sim/run/machine.h"

enum {
  HIGH = 1,
  WIDENS = 2,
  SATURATES = 4,
  SETS_CARRY = 8,
  CLAMPS = 16,
  LEFTWARD = 32,
  AT_LEAST_ZERO = 64,
  SECOND_SIGNED = 128,
  GIVES_SHIFT = 256,
};

typedef struct {
  Arithmetic op;
  int bits;
  bool is_signed;
  unsigned flags;
} Form;

SPECIALIZED uint64_t extend(Form f, uint64_t x) {
  if (!f.is_signed || f.bits == 64) return x;
  return f.bits == 32 ? (uint64_t)(int32_t)x : (uint64_t)sign_extend(x, f.bits);
}

SPECIALIZED bool is_below(Form f, uint64_t a, uint64_t b) {
  return f.is_signed ? (int64_t)extend(f, a) < (int64_t)extend(f, b) : a < b;
}

SPECIALIZED uint64_t product(Form f, uint64_t a, uint64_t b) {
  if (!(f.flags & (HIGH | WIDENS))) return a * b;
  if (f.bits < 64) return extend(f, a) * extend(f, b) >> (f.flags & HIGH ? f.bits : 0);
  __extension__ unsigned __int128 whole = (unsigned __int128)a * b;
  uint64_t high = (uint64_t)(whole >> 64);
  return f.is_signed ? high - (a >> 63) * b - (b >> 63) * a : high;
}

SPECIALIZED uint64_t sum(Form f, uint64_t a, uint64_t b, bool subtracts) {
  if (!(f.flags & SATURATES)) return subtracts ? a - b : a + b;
  int64_t exact = (int64_t)(int32_t)a + (subtracts ? -1 : 1) * (int64_t)(int32_t)b;
  return (uint64_t)(exact > INT32_MAX ? INT32_MAX : exact < INT32_MIN ? INT32_MIN : exact);
}

// The ISA leaves division by zero to the machine, which gives all ones.
SPECIALIZED uint64_t divide(Form f, uint64_t a, uint64_t b) {
  bool wants_quotient = f.op == DO_DIV;
  if (!b) return UINT64_MAX;
  if (!f.is_signed) return wants_quotient ? a / b : a % b;
  int64_t x = (int64_t)extend(f, a), y = (int64_t)extend(f, b);
  if (y == -1) return wants_quotient ? -a : 0;
  return (uint64_t)(wants_quotient ? x / y : x % y);
}

SPECIALIZED uint64_t shift(Form f, uint64_t a, uint32_t count) {
  if (f.op == DO_SHR && f.is_signed) {
    count = count < (uint32_t)f.bits ? count : (uint32_t)f.bits - 1;
    return f.bits == 32 ? (uint32_t)((int32_t)a >> count)
                        : (uint64_t)((int64_t)extend(f, a) >> count);
  }
  if (f.bits == 64) return count < 64 ? f.op == DO_SHL ? a << count : a >> count : 0;
  uint32_t shifted = f.op == DO_SHL ? (uint32_t)a << (count & 31) : (uint32_t)a >> (count & 31);
  return shifted & -(uint32_t)(count < 32);
}

static uint64_t field(uint64_t x, int start, int length, bool is_signed) {
  return is_signed ? (uint64_t)sign_extend(x >> start, length) : x >> start & low_bits(length);
}

SPECIALIZED uint64_t extract_field(Form f, uint64_t a, int start, int length) {
  if (!length) return 0;
  if (start >= f.bits) return f.is_signed ? -(a >> (f.bits - 1)) : 0;
  return field(a, start, min_int(length, f.bits - start), f.is_signed);
}

static uint64_t insert_field(uint64_t a, uint64_t b, int start, int length) {
  if (start >= 64) return b;
  uint64_t mask = low_bits(length) << start;
  return (b & ~mask) | (a << start & mask);
}

static uint64_t dot_product(Form f, uint64_t a, uint64_t b) {
  int count = f.op == DO_DP4A ? 4 : 2, first = f.flags & HIGH ? 2 : 0;
  uint64_t total = 0;
  for (int i = 0; i < count; i++)
    total += field(a, i * 32 / count, 32 / count, f.is_signed) *
             field(b, (first + i) * 8, 8, f.flags & SECOND_SIGNED);
  return total;
}

static uint64_t find_bit(Form f, uint64_t a) {
  if (f.is_signed && a >> (f.bits - 1)) a = ~a & low_bits(f.bits);
  if (!a) return UINT32_MAX;
  return (uint64_t)(f.flags & GIVES_SHIFT ? f.bits - 1 - log2_floor(a) : log2_floor(a));
}

static uint64_t reverse_bits(uint64_t a, int bits) {
  uint64_t reversed = 0;
  for (int i = 0; i < bits; i++) reversed = reversed << 1 | (a >> i & 1);
  return reversed;
}

SPECIALIZED uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t value = 0;
  for (int i = 0; i < 8; i++)
    value |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c) & -(table >> i & 1);
  return value;
}

SPECIALIZED uint32_t permute_byte(uint32_t a, uint32_t b, uint32_t selector) {
  uint32_t byte = (selector & 4 ? b : a) >> (selector & 3) * 8 & 0xFF;
  return selector & 8 ? -(byte >> 7) & 0xFF : byte;
}

SPECIALIZED uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  return permute_byte(a, b, selectors) | permute_byte(a, b, selectors >> 4) << 8 |
         permute_byte(a, b, selectors >> 8) << 16 | permute_byte(a, b, selectors >> 12) << 24;
}

SPECIALIZED int bit_count(Form f, uint64_t x) { return f.flags & CLAMPS && x > 31 ? 32 : x & 31; }

SPECIALIZED uint64_t compute(Form f, uint64_t a, uint64_t b, uint64_t c, uint64_t e) {
  switch (f.op) {
  case DO_ADD: return sum(f, a, b, false);
  case DO_SUB: return sum(f, a, b, true);
  case DO_MUL: return product(f, a, b);
  case DO_MAD: return sum(f, product(f, a, b), c, false);
  case DO_DIV:
  case DO_REM: return divide(f, a, b);
  case DO_ABS: return is_below(f, a, 0) ? -a : a;
  case DO_NEG: return -a;
  case DO_MIN:
  case DO_MAX:
    a = is_below(f, a, b) == (f.op == DO_MIN) ? a : b;
    return f.flags & AT_LEAST_ZERO && is_below(f, a, 0) ? 0 : a;
  case DO_MUL24:
  case DO_MAD24:
    a = field(a, 0, 24, f.is_signed) * field(b, 0, 24, f.is_signed) >> (f.flags & HIGH ? 16 : 0);
    return f.op == DO_MAD24 ? sum(f, a, c, false) : a;
  case DO_SAD: return c + (is_below(f, a, b) ? b - a : a - b);
  case DO_DP4A:
  case DO_DP2A: return c + dot_product(f, a, b);
  case DO_AND: return a & b;
  case DO_OR: return a | b;
  case DO_XOR: return a ^ b;
  case DO_NOT: return ~a;
  case DO_CNOT: return !a;
  case DO_LOP3: return look_up(a, b, c, e);
  case DO_SHL:
  case DO_SHR: return shift(f, a, (uint32_t)b);
  case DO_SHF:
    return f.flags & LEFTWARD ? (b << 32 | a) << bit_count(f, c) >> 32
                              : (b << 32 | a) >> bit_count(f, c);
  case DO_POPC: return (uint64_t)__builtin_popcountll(a);
  case DO_CLZ: return (uint64_t)(a ? f.bits - 1 - log2_floor(a) : f.bits);
  case DO_BFIND: return find_bit(f, a);
  case DO_BREV: return reverse_bits(a, f.bits);
  case DO_BFE: return extract_field(f, a, (uint8_t)b, (uint8_t)c);
  case DO_BFI: return insert_field(a, b, (uint8_t)c, (uint8_t)e);
  case DO_SZEXT: return extract_field(f, a, 0, bit_count(f, b));
  case DO_BMSK: return low_bits(bit_count(f, b)) << bit_count(f, a);
  default: return permute((uint32_t)a, (uint32_t)b, (uint32_t)c);
  }
}

static Form form_of(const Instruction *in) {
  return (Form){in->mode, bits_of(element_of(in->type)), is_signed(in->type), in->flags};
}

static void run_any(Warp *w, const Instruction *in) {
  Form f = form_of(in);
  EACH_LANE (lane, w->lanes) {
    uint64_t x[4] = {0}, value = 0;
    for (int i = 1; i < in->count; i++) x[i - 1] = read_lane(w, in->operands[i], lane);
    if (is_packed(in->type)) {
      value = (uint64_t)(uint16_t)compute(f, x[0] >> 16, x[1] >> 16, 0, 0) << 16;
      value |= (uint16_t)compute(f, (uint16_t)x[0], (uint16_t)x[1], 0, 0);
    } else {
      value = compute(f, x[0], x[1], x[2], x[3]);
    }
    write_lane(w, in->operands[0], lane, value);
  }
}

static void run_with_carry(Warp *w, const Instruction *in) {
  Form f = form_of(in);
  bool subtracts = f.op == DO_SUB || f.op == DO_SUBC;
  uint32_t carries = f.op == DO_ADDC || f.op == DO_SUBC || f.op == DO_MADC ? w->carries : 0;
  EACH_LANE (lane, w->lanes) {
    uint64_t a = read_lane(w, in->operands[1], lane), b = read_lane(w, in->operands[2], lane);
    if (in->count == 4)
      a = product(f, a, b) & low_bits(f.bits), b = read_lane(w, in->operands[3], lane);
    uint64_t carry = carries >> lane & 1;
    uint64_t value = (subtracts ? a - b - carry : a + b + carry) & low_bits(f.bits);
    bool out = subtracts ? a < b || (carry && a == b) : value < a || (carry && value == a);
    if (f.flags & SETS_CARRY) w->carries = (w->carries & ~(1u << lane)) | (uint32_t)out << lane;
    write_lane(w, in->operands[0], lane, value);
  }
}

static void run_on_predicates(Warp *w, const Instruction *in) {
  uint32_t a = read_predicate(w, in->operands[1]);
  uint32_t b = read_predicate(w, in->operands[in->count - 1]);
  write_predicate(w, in->operands[0],
                  in->mode == DO_AND   ? a & b
                  : in->mode == DO_OR  ? a | b
                  : in->mode == DO_XOR ? a ^ b
                                       : ~a);
}

SPECIALIZED void run_form(Warp *w, const Instruction *in, Form f) {
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1), *c = source_row(w, in, 2);
  const Row *e = source_row(w, in, 3);
  int result_bits = f.flags & WIDENS ? 2 * f.bits : f.bits;
  int b_bits = f.op == DO_SHL || f.op == DO_SHR ? 32 : f.bits;
  WRITE_EACH_LANE(w, in->operands[0], result_bits, lane,
                  compute(f, read_as(a, f.bits, lane), read_as(b, b_bits, lane),
                          read_as(c, f.op == DO_MAD ? result_bits : b_bits, lane),
                          read_as(e, 32, lane)));
}

// operation, bits, signed, flags
// clang-format off
#define COMMON_FORMS(X) \
  X(ADD, 32, 0, 0) X(ADD, 64, 0, 0) X(SUB, 32, 0, 0) X(SUB, 64, 0, 0) \
  X(MUL, 32, 0, 0) X(MUL, 64, 0, 0) X(MUL, 32, 0, WIDENS) X(MUL, 32, 1, WIDENS) \
  X(MUL, 32, 0, HIGH) X(MAD, 32, 0, 0) X(MAD, 64, 0, 0) X(MAD, 32, 0, WIDENS) \
  X(MAD, 32, 1, WIDENS) X(AND, 16, 0, 0) X(AND, 32, 0, 0) X(AND, 64, 0, 0) \
  X(OR, 16, 0, 0) X(OR, 32, 0, 0) X(OR, 64, 0, 0) X(XOR, 32, 0, 0) \
  X(XOR, 64, 0, 0) X(SHL, 32, 0, 0) X(SHL, 64, 0, 0) X(SHR, 32, 0, 0) \
  X(SHR, 32, 1, 0) X(SHR, 64, 0, 0) X(MIN, 32, 1, 0) X(MAX, 32, 1, 0) \
  X(PRMT, 32, 0, 0) X(LOP3, 32, 0, 0) X(SHL, 16, 0, 0) X(SHR, 16, 0, 0) \
  X(MIN, 32, 0, 0) X(MAX, 32, 0, 0) X(NOT, 32, 0, 0) X(NEG, 32, 1, 0) \
  X(DIV, 32, 1, 0) X(REM, 32, 1, 0) X(BFE, 32, 0, 0) X(BFE, 32, 1, 0)
// clang-format on

#define AS_HANDLER(op, bits, sign, flags)                                                          \
  VECTORIZED static void run_##op##_##bits##_##sign##_##flags(Warp *w, const Instruction *in) {    \
    run_form(w, in, (Form){DO_##op, bits, sign, flags});                                           \
  }
COMMON_FORMS(AS_HANDLER)

static Handler *choose_handler(const Instruction *in) {
#define AS_ROW(op, bits, sign, flags)                                                              \
  {{DO_##op, bits, sign, flags}, run_##op##_##bits##_##sign##_##flags},
  static const struct {
    Form form;
    Handler *run;
  } common[] = {COMMON_FORMS(AS_ROW)};
  Form f = form_of(in);
  if (in->type == PTX_PRED) return run_on_predicates;
  if (f.flags & SETS_CARRY || f.op == DO_ADDC || f.op == DO_SUBC || f.op == DO_MADC)
    return run_with_carry;
  if (f.op <= DO_MAD && !f.flags) f.is_signed = false;
  for (int i = 0; i < COUNT_OF(common) && !is_packed(in->type); i++) {
    Form row = common[i].form;
    if (row.op == f.op && row.bits == f.bits && row.is_signed == f.is_signed &&
        row.flags == f.flags)
      return common[i].run;
  }
  return run_any;
}

static unsigned take_flags(Decoder *d, Arithmetic op) {
  unsigned flags = 0;
  if (op == DO_MUL || op == DO_MAD || op == DO_MADC || op == DO_MUL24 || op == DO_MAD24 ||
      op == DO_DP2A) {
    int part = sim_take_choice(d, op == DO_MUL || op == DO_MAD ? "lo hi wide" : "lo hi");
    sim_require(d, part >= 0);
    flags |= (unsigned)part;
  }
  if (op == DO_SHF || op == DO_SZEXT || op == DO_BMSK)
    flags |= sim_take_choice(d, "wrap clamp") == 1 ? CLAMPS : 0;
  if (op == DO_SHF) flags |= sim_take_choice(d, "r l") == 1 ? LEFTWARD : 0;
  if (op == DO_DP4A || op == DO_DP2A) flags |= is_signed(sim_take_type(d)) ? SECOND_SIGNED : 0;
  if (d->in->type == PTX_S32 && sim_take(d, "sat")) flags |= SATURATES;
  if (sim_take(d, "cc")) flags |= SETS_CARRY;
  if (sim_take(d, "relu")) flags |= AT_LEAST_ZERO;
  if (sim_take(d, "shiftamt")) flags |= GIVES_SHIFT;
  return flags;
}

// The sources from this one on say which bits to move.
static int first_steering_source(Arithmetic op) {
  if (op == DO_SHL || op == DO_SHR || op == DO_BFE || op == DO_SZEXT) return 1;
  return op == DO_SHF || op == DO_BFI || op == DO_PRMT ? 2 : 0;
}

static Exact exact_form(const Instruction *in) {
  static const Exact forms[DO_PRMT + 1] = {
      [DO_ADD] = EXACT_ADD, [DO_SUB] = EXACT_SUB, [DO_MUL] = EXACT_MUL,
      [DO_MAD] = EXACT_MAD, [DO_SHL] = EXACT_SHL, [DO_OR] = EXACT_OR,
      [DO_XOR] = EXACT_XOR, [DO_MIN] = EXACT_MIN, [DO_MAX] = EXACT_MAX};
  if ((in->mode == DO_MIN || in->mode == DO_MAX) && !is_signed(in->type)) return EXACT_NONE;
  bool is_offset = bits_of(in->type) == 64 || in->type == PTX_S32 || in->type == PTX_B32;
  return is_offset && !(in->flags & ~WIDENS) ? forms[in->mode] : EXACT_NONE;
}

static void decode_integer(Decoder *d, int source_count) {
  Instruction *in = d->in;
  Arithmetic op = in->mode;
  PtxType type = in->type = sim_take_type(d), result = type;
  sim_require(d, op < DO_FMA || op >= DO_REM);
  sim_require(d, type == PTX_PRED ? op >= DO_AND && op <= DO_NOT : bits_of(type) >= 16);
  in->flags = take_flags(d, op);
  if (in->flags & WIDENS) result = type == PTX_U16 || type == PTX_S16 ? PTX_B32 : PTX_B64;
  sim_require(d, !(in->flags & WIDENS) || bits_of(type) < 64);
  sim_result(d, op == DO_POPC || op == DO_CLZ || op == DO_BFIND ? PTX_U32 : result);
  int steering = first_steering_source(op);
  for (int i = 0; i < source_count; i++)
    if (steering && i >= steering) sim_steering_source(d, PTX_U32);
    else sim_source(d, i == 2 ? result : type);
  static const uint8_t truth_tables[DO_PRMT + 1] = {
      [DO_AND] = 0xC0, [DO_OR] = 0xFC, [DO_XOR] = 0x3C, [DO_NOT] = 0x0F};
  in->target = truth_tables[op];
  in->spread = steering ? SPREAD_MOVE : in->target || op == DO_LOP3 ? SPREAD_BITS : SPREAD_LANE;
  in->exact = exact_form(in);
  in->run = choose_handler(in);
}

static void decode_arithmetic(Decoder *d) {
#define AS_SOURCE_COUNT(id, name, sources) sources,
  static const int source_counts[] = {PTX_ARITHMETIC(AS_SOURCE_COUNT)};
  if (is_float(sim_peek_type(d))) sim_decode_float(d, source_counts[d->in->mode]);
  else decode_integer(d, source_counts[d->in->mode]);
}

#define AS_OPCODE(id, name, sources) {name, decode_arithmetic, DO_##id},
const Opcode sim_arithmetic_opcodes[] = {PTX_ARITHMETIC(AS_OPCODE){0}};

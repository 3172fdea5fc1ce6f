// decode.c: turns statements into instructions, by handing each to its family's decoder.
#include "sim/load/decode.h"

#include <string.h>

#include "base/bits.h"
#include "base/text.h"
#include "sim/run/machine.h"

static const Opcode *const families[] = {
    sim_arithmetic_opcodes, sim_compare_opcodes,     sim_convert_opcodes,
    sim_move_opcodes,       sim_warp_opcodes,        sim_memory_opcodes,
    sim_atomic_opcodes,     sim_control_opcodes,     sim_barrier_opcodes,
    sim_mbarrier_opcodes,   sim_copy_opcodes,        sim_launch_control_opcodes,
    sim_tensor_map_opcodes, sim_matrix_move_opcodes, sim_mma_opcodes,
    sim_wgmma_opcodes,      sim_tcgen05_opcodes,     sim_wave_opcodes,
};

void sim_unsupported(Decoder *d) { fail(d->ctx, NULL, "%s", d->in->opcode); }

void sim_require(Decoder *d, bool is_supported) {
  if (!is_supported) sim_unsupported(d);
}

bool sim_take(Decoder *d, const char *modifier) {
  for (int i = 0; i < d->modifier_count; i++)
    if (sim_word_is(d->modifiers[i], modifier)) {
      d->modifiers[i].length = 0;
      return true;
    }
  return false;
}

static int position_among(Word word, const char *choices) {
  for (int position = 0;; position++) {
    const char *end = choices;
    while (*end && *end != ' ') end++;
    if (end - choices == word.length && !memcmp(choices, word.bytes, word.length)) return position;
    if (!*end) return -1;
    choices = end + 1;
  }
}

int sim_take_choice(Decoder *d, const char *choices) {
  for (int i = 0; i < d->modifier_count; i++) {
    int position = d->modifiers[i].length ? position_among(d->modifiers[i], choices) : -1;
    if (position < 0) continue;
    d->modifiers[i].length = 0;
    return position;
  }
  return -1;
}

int sim_take_number(Decoder *d, const char *prefix, int otherwise) {
  int start = (int)strlen(prefix);
  for (int i = 0; i < d->modifier_count; i++) {
    Word word = d->modifiers[i];
    if (word.length <= start || word.length > start + 3 || memcmp(word.bytes, prefix, start) != 0)
      continue;
    int number = 0, at = start;
    for (; at < word.length && word.bytes[at] >= '0' && word.bytes[at] <= '9'; at++)
      number = number * 10 + word.bytes[at] - '0';
    if (at < word.length) continue;
    d->modifiers[i].length = 0;
    return number;
  }
  return otherwise;
}

PtxType sim_peek_type(const Decoder *d) {
  PtxType type = PTX_NONE;
  for (int i = 0; i < d->modifier_count && !type; i++)
    if (d->modifiers[i].length) type = sim_type_named(d->modifiers[i]);
  return type;
}

PtxType sim_take_type(Decoder *d) {
  PtxType type = sim_peek_type(d);
  sim_require(d, type && sim_take(d, ptx_types[type].name));
  return type;
}

Space sim_take_space(Decoder *d) {
  static const Space spaces[] = {SPACE_GENERIC, SPACE_GLOBAL,  SPACE_GLOBAL, SPACE_SHARED,
                                 SPACE_SHARED,  SPACE_CLUSTER, SPACE_LOCAL,  SPACE_PARAM,
                                 SPACE_PARAM,   SPACE_PARAM};
  return spaces[1 + sim_take_choice(d, "global const shared shared::cta shared::cluster local "
                                       "param param::entry param::func")];
}

Rounding sim_take_rounding(Decoder *d) { return (Rounding)(1 + sim_take_choice(d, "rn rz rm rp")); }

bool sim_take_cache_hints(Decoder *d) {
  while (sim_take_choice(d, "ca cg cs lu cv wb wt nc L1::evict_normal L1::evict_unchanged "
                            "L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal "
                            "L2::evict_first L2::evict_last L2::64B L2::128B L2::256B") >= 0)
    continue;
  return sim_take(d, "L2::cache_hint");
}

static _Noreturn void malformed(Decoder *d, const char *what) {
  fail_as(d->ctx, FAILURE_USAGE, NULL, "line %d of the %s: %s: %s", d->in->ptx_line,
          language_of(d->module), d->in->opcode, what);
}

int sim_terms_left(const Decoder *d) { return d->statement->term_count - d->next_term; }

const Term *sim_peek_term(Decoder *d) {
  if (!sim_terms_left(d)) malformed(d, "too few operands");
  return &d->statement->terms[d->next_term];
}

const Term *sim_take_term(Decoder *d) {
  const Term *term = sim_peek_term(d);
  d->next_term++;
  return term;
}

uint64_t sim_take_literal(Decoder *d) {
  const Term *term = sim_take_term(d);
  if (term->kind != TERM_INTEGER) malformed(d, "an operand must be an integer literal");
  return term->value;
}

const PtxSymbol *sim_symbol_of(Decoder *d, const Term *term) {
  int index;
  return term->kind == TERM_NAME ? sim_find_symbol(d->statement->scope, term->name, &index) : NULL;
}

static Operand preset(Decoder *d, PresetKind kind, uint64_t value, int bits) {
  uint64_t key[] = {kind, value, bits};
  void **slot = map_slot(d->ctx, &d->presets, key, sizeof key);
  if (!*slot) {
    PUSH(&d->module->ctx, d->module->presets, (Preset){kind, value, {.bits = bits}});
    *slot = (void *)(intptr_t)d->module->presets.count;
  }
  return (Operand){.row = -(int32_t)(intptr_t)*slot, .bits = bits};
}

static Operand literal(Decoder *d, const Term *term, PtxType type) {
  int bits = bits_of(type);
  uint64_t value = term->value;
  if (type == PTX_PRED) return preset(d, PRESET_LITERAL, value ? ALL_LANES : 0, 1);
  if ((type == PTX_F32 || type == PTX_F64) && term->kind == TERM_INTEGER && !d->module->has_waves)
    malformed(d, "an integer literal stands for a float");
  if (term->kind == TERM_REAL && term->real_bits != bits) {
    if (type != PTX_F32 && type != PTX_F64) malformed(d, "a float literal has the wrong size");
    double real = decode_float(bits == 32 ? SCALAR_F64 : SCALAR_F32, value);
    value = encode_float(bits == 32 ? SCALAR_F32 : SCALAR_F64, real, ROUND_NEAREST, false);
  }
  return preset(d, PRESET_LITERAL, value & low_bits(bits), bits);
}

static Operand special_register(Decoder *d, Word name, int bits) {
#define AS_NAME(id, text) text,
  static const char *const names[] = {PTX_SPECIALS(AS_NAME)};
  Word stem = name;
  int axis = 0;
  if (name.length > 2 && name.bytes[name.length - 2] == '.')
    axis = name.bytes[name.length - 1] - 'x', stem.length -= 2;
  for (int kind = 0; kind < COUNT_OF(names) && axis >= 0 && axis < 3; kind++)
    if (sim_word_is(stem, names[kind])) return preset(d, (PresetKind)kind, axis, bits);
  if (sim_word_is(name, "WARP_SZ")) return preset(d, PRESET_LITERAL, LANES, bits);
  if (memchr(name.bytes, '.', name.length) ||
      (name.bytes[0] == '%' && name.bytes[name.length - 1] > '9'))
    fail(d->ctx, NULL, "%.*s", name.length, name.bytes);
  malformed(d, format_string(d->ctx, "'%.*s' is not declared", name.length, name.bytes));
}

static Operand operand_of(Decoder *d, const Term *term, PtxType type, Fit fit) {
  int bits = bits_of(type), index;
  sim_require(d, bits <= 64);
  if (term->kind == TERM_INTEGER || term->kind == TERM_REAL) return literal(d, term, type);
  if (term->kind != TERM_NAME) malformed(d, "an operand has the wrong form");
  const PtxSymbol *symbol = sim_find_symbol(d->statement->scope, term->name, &index);
  if (!symbol) return special_register(d, term->name, bits);
  if (symbol->kind == SYMBOL_VARIABLE) {
    PresetKind kind = symbol->is_dynamic              ? PRESET_DYNAMIC_SHARED
                      : symbol->space == SPACE_SHARED ? PRESET_SHARED
                                                      : PRESET_LITERAL;
    return preset(d, kind, symbol->address + term->value, bits);
  }
  int width = bits_of(symbol->type);
  sim_require(d, symbol->kind == SYMBOL_REGISTER && width && width <= 64 && !term->value);
  if (fit == FIT_EXACT ? width != bits : width < bits)
    malformed(d, format_string(d->ctx, "'%.*s' has %d bits, where %d are needed", term->name.length,
                               term->name.bytes, width, bits));
  sim_require(d, !term->negated || width == 1);
  return (Operand){FIRST_FREE_ROW + symbol->first + index, width, term->negated};
}

void sim_add_operand(Decoder *d, Operand operand) {
  sim_require(d, d->in->count < MAX_OPERANDS);
  d->operands[d->in->count++] = operand;
}

void sim_add_literal(Decoder *d, uint64_t value, int bits) {
  sim_add_operand(d, preset(d, PRESET_LITERAL, value, bits));
}

int sim_add_results(Decoder *d, const Term *term, PtxType type, Fit fit) {
  int count = term->kind == TERM_VECTOR ? term->count : 1;
  const Term *items = term->kind == TERM_VECTOR ? term->items : term;
  for (int i = 0; i < count; i++) {
    Operand result = sim_word_is(items[i].name, "_") ? (Operand){SINK_ROW, bits_of(type), false}
                                                     : operand_of(d, &items[i], type, fit);
    if (result.row < 0 || result.negated) malformed(d, "a result must be a register");
    sim_add_operand(d, result);
    d->in->result_count++;
  }
  return count;
}

int sim_add_sources(Decoder *d, const Term *term, PtxType type, Fit fit) {
  int count = term->kind == TERM_VECTOR ? term->count : 1;
  const Term *items = term->kind == TERM_VECTOR ? term->items : term;
  for (int i = 0; i < count; i++) sim_add_operand(d, operand_of(d, &items[i], type, fit));
  return count;
}

void sim_add_halves(Decoder *d, const Term *term, bool is_result) {
  if (term->kind == TERM_VECTOR) {
    sim_require(d,
                (is_result ? sim_add_results : sim_add_sources)(d, term, PTX_B64, FIT_EXACT) == 2);
    return;
  }
  int index;
  const PtxSymbol *symbol = sim_find_symbol(d->statement->scope, term->name, &index);
  sim_require(d, symbol && symbol->kind == SYMBOL_REGISTER && symbol->type == PTX_B128);
  for (int half = 0; half < 2; half++)
    sim_add_operand(d, (Operand){FIRST_FREE_ROW + symbol->first + 2 * index + half, 64, false});
  d->in->result_count += 2 * is_result;
}

void sim_result(Decoder *d, PtxType type) {
  sim_require(d, sim_add_results(d, sim_take_term(d), type, FIT_EXACT) == 1);
}

void sim_source(Decoder *d, PtxType type) {
  sim_require(d, sim_add_sources(d, sim_take_term(d), type, FIT_EXACT) == 1);
}

void sim_result_pair(Decoder *d, PtxType type) {
  static const Term sink = {.kind = TERM_NAME, .name = {"_", 1}};
  const Term *term = sim_take_term(d);
  bool is_pair = term->kind == TERM_PAIR;
  sim_require(d, sim_add_results(d, is_pair ? &term->items[0] : term, type, FIT_EXACT) == 1);
  sim_add_results(d, is_pair ? &term->items[1] : &sink, PTX_PRED, FIT_EXACT);
}

static void steer_by_next(Decoder *d) {
  int source = d->in->count - d->in->result_count;
  sim_require(d, source < 32);
  d->in->steering |= 1u << source;
}

void sim_steering_source(Decoder *d, PtxType type) {
  steer_by_next(d);
  sim_source(d, type);
}

const Term *sim_address(Decoder *d) {
  const Term *term = sim_take_term(d);
  if (term->kind != TERM_ADDRESS || !term->count) malformed(d, "an operand must be an address");
  Term base = term->items[0];
  d->in->addresses_memory = true;
  d->in->offsets[d->address_count++] = (int64_t)base.value;
  base.value = 0;
  const PtxSymbol *symbol = sim_symbol_of(d, &base);
  bool is_register = symbol && symbol->kind == SYMBOL_REGISTER;
  if (symbol && !is_register && (d->in->space == SPACE_PARAM || d->in->space == SPACE_GENERIC))
    d->in->space = symbol->space;
  steer_by_next(d);
  sim_add_operand(d, operand_of(d, &base, is_register ? PTX_B32 : PTX_B64, FIT_WIDER));
  return term;
}

static const Opcode *split_opcode(Decoder *d) {
  Word all = d->statement->opcode, name = {0};
  d->modifier_count = 0;
  for (int start = 0, end = 0; start < all.length; start = ++end) {
    while (end < all.length && all.bytes[end] != '.') end++;
    sim_require(d, d->modifier_count < MAX_MODIFIERS);
    *(start ? &d->modifiers[d->modifier_count++] : &name) = (Word){all.bytes + start, end - start};
  }
  const Opcode *opcode = map_get(&d->opcodes, name.bytes, name.length);
  if (!opcode) sim_unsupported(d);
  return opcode;
}

static void decode_statement(Context *ctx, void *state) {
  (void)ctx;
  Decoder *d = state;
  d->next_term = d->address_count = 0;
  if (d->statement->guard.name.length)
    d->in->guard = operand_of(d, &d->statement->guard, PTX_PRED, FIT_EXACT);
  const Opcode *opcode = split_opcode(d);
  d->in->mode = opcode->mode;
  opcode->decode(d);
  for (int i = 0; i < d->modifier_count; i++) sim_require(d, !d->modifiers[i].length);
  sim_require(d, !sim_terms_left(d));
}

static void run_unsupported(Warp *w, const Instruction *in) {
  sim_fault(w, SIM_UNSUPPORTED, "the simulator lacks this form of %s", (const char *)in->detail);
}

static void describe_origin(Decoder *d) {
  const Statement *s = d->statement;
  Word name = s->origin.length ? s->origin : s->opcode;
  void **spelling = map_slot(d->ctx, &d->spellings, name.bytes, name.length);
  if (!*spelling) *spelling = (void *)copy_string(&d->module->ctx, name.bytes, name.length);
  d->in->opcode = *spelling;
  d->in->path = s->line ? map_get(&d->syntax->paths, &s->file, sizeof s->file) : NULL;
  d->in->line = s->line;
  d->in->column = s->column;
  d->in->ptx_line = s->ptx_line;
}

// Between joints, each half of a wave touches only its own registers.
static void find_joints(SimModule *module) {
  for (int at = module->code.count - 1, joint = at + 1; at >= 0; at--) {
    Instruction *in = &module->code.items[at];
    in->next_joint = in->spans_wave ? at + 1 : joint;
    if (in->is_label || in->addresses_memory || in->spans_wave) joint = at;
  }
}

void sim_decode_module(PtxSyntax *syntax) {
  SimModule *module = syntax->module;
  Decoder *d = NEW(syntax->ctx, Decoder);
  d->ctx = syntax->ctx;
  d->syntax = syntax;
  d->module = module;
  for (int i = 0; i < COUNT_OF(families); i++)
    for (const Opcode *opcode = families[i]; opcode->name; opcode++)
      *map_slot(d->ctx, &d->opcodes, opcode->name, strlen(opcode->name)) = (void *)opcode;
  module->code.count = syntax->statements.count;
  module->code.items = NEW_ARRAY(&module->ctx, Instruction, module->code.count);
  for (int i = 0; i < module->code.count; i++) {
    Instruction *in = d->in = &module->code.items[i];
    d->statement = &syntax->statements.items[i];
    describe_origin(d);
    if (!protect(d->ctx, decode_statement, d)) {
      if (d->ctx->failure.kind != FAILURE_PROGRAM) fail_again(d->ctx);
      in->run = run_unsupported;
      in->detail = format_string(&module->ctx, "%s", d->ctx->failure.cause);
      in->count = in->result_count = 0;
      in->spread = SPREAD_NEVER;
      in->exact = EXACT_NONE;
    }
    in->operands = duplicate(&module->ctx, d->operands, in->count * sizeof(Operand));
  }
  find_joints(module);
}

// Builds random programs through the folding builder, and runs what came out beside what was meant.
#include <stdlib.h>
#include <string.h>

#include "thread/passes.h"

#include "harness.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

static uint64_t next_random(uint64_t *state) {
  uint64_t x = *state += UINT64_C(0x9E3779B97F4A7C15);
  x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
  x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
  return x ^ (x >> 31);
}

static int below(uint64_t *state, int count) { return (int)(next_random(state) % (uint64_t)count); }

// Mostly small, or near a power of two of either sign.
static uint64_t edgy_number(uint64_t *state, int bits) {
  uint64_t power = UINT64_C(1) << below(state, bits), nudge = (uint64_t)(below(state, 5) - 2);
  const uint64_t choices[] = {next_random(state),
                              (uint64_t)below(state, 40),
                              power,
                              power + nudge,
                              nudge - power,
                              low_bits(bits - 1) + nudge,
                              next_random(state) & (power - 1),
                              next_random(state) & -power};
  return choices[below(state, COUNT_OF(choices))] & low_bits(bits);
}

static void fail_at_seed(uint64_t seed) {
  print_error("wrong with seed %llu\n", (unsigned long long)seed);
  _fail(__FILE__, __LINE__);
}

// The meaning of the ops.

static uint64_t integer_op(TermOp op, bool is_signed, int bits, uint64_t a, uint64_t b) {
  Wide x = is_signed ? sign_extend(a, bits) : (Wide)a,
       y = is_signed ? sign_extend(b, bits) : (Wide)b;
  UnsignedWide product = (UnsignedWide)x * (UnsignedWide)y;
  switch (op) {
  case T_ADD: return a + b;
  case T_SUB: return a - b;
  case T_MUL:
  case T_MUL_WIDE: return (uint64_t)product;
  case T_MULHI: return (uint64_t)(product >> bits);
  case T_DIV: return y ? (uint64_t)(x / y) : 0;
  case T_REM: return y ? (uint64_t)(x % y) : 0;
  case T_MIN: return x < y ? a : b;
  case T_MAX: return x < y ? b : a;
  case T_AND: return a & b;
  case T_OR: return a | b;
  case T_XOR: return a ^ b;
  case T_SHL: return b < 64 ? a << b : 0;
  case T_SHR: return (uint64_t)(x >> (b < 64 ? b : 64));
  case T_EQ: return a == b;
  case T_NE: return a != b;
  case T_LT: return x < y;
  case T_LE: return x <= y;
  default: abort();
  }
}

static uint64_t extended(uint64_t x, int bits, bool is_signed) {
  return is_signed ? (uint64_t)sign_extend(x, bits) : x & low_bits(bits);
}

static uint64_t pure_op(const Instr *instr, const uint64_t *in) {
  int bits = instr->operands[0]->bits;
  Scalar field = (Scalar)instr->mode.source;
  bool is_signed = scalar_is_signed((Scalar)instr->mode.scalar);
  uint64_t word = 0;
  switch (instr->op) {
  case T_SELECT: return in[0] ? in[1] : in[2];
  case T_EXTEND: return extended(in[0], bits, is_signed);
  case T_EXTRACT: return in[0] >> instr->number;
  case T_FIELD:
    return extended(in[0] >> instr->number, scalar_bits(field), scalar_is_signed(field));
  case T_CONCAT: return in[0] | in[1] << bits;
  case T_COPY: return in[0];
  case T_PERMUTE:
    for (int i = 0; i < 4; i++)
      word |= ((in[0] | in[1] << 32) >> 8 * (instr->number >> 4 * i & 7) & 255) << 8 * i;
    return word;
  default: return integer_op(instr->op, is_signed, bits, in[0], in[1]);
  }
}

// An interpreter. With `shares`, terms that share a register share a cell.

enum { MAX_OPERANDS = 8 };

typedef struct {
  uint64_t *cells;
  const int *shares;
  const uint64_t *inputs;
  uint64_t trace; // of everything that was written
} Machine;

static uint64_t *cell(const Machine *m, const Term *x) {
  return &m->cells[m->shares ? m->shares[x->id] : x->id];
}

static uint64_t value_of(const Machine *m, const Term *x) {
  return x->instr ? *cell(m, x) : x->possible;
}

static void assign(const Machine *m, const Term *x, uint64_t value) {
  value &= low_bits(x->bits);
  assert_true(value <= x->limit && !(value & ~x->possible));
  *cell(m, x) = value;
}

static void read_operands(const Machine *m, const Instr *instr, uint64_t *in) {
  for (int i = 0; i < instr->operand_count; i++) in[i] = value_of(m, instr->operands[i]);
}

static void assign_all(const Machine *m, int count, Term *const *terms, const uint64_t *values) {
  for (int i = 0; i < count; i++) assign(m, terms[i], values[i]);
}

// The instructions are a digit, which reads that input; "write"; and "mix", which is tied.
static void run_vendor(Machine *m, const Instr *instr, uint64_t *in) {
  const char *text = instr->vendor.text;
  if (strcmp(text, "write") == 0) {
    m->trace = m->trace * 1000003 + in[0];
  } else if (strcmp(text, "mix") == 0) {
    assign(m, instr->results[0], in[0]);
    assign(m, instr->results[0], in[0] * 3 + value_of(m, instr->operands[1]));
  } else {
    assign(m, instr->results[0], m->inputs[*text - '0']);
  }
}

static void run_block(Machine *m, const Block *block, uint64_t *yielded) {
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    uint64_t in[MAX_OPERANDS] = {0};
    read_operands(m, instr, instr->op == T_YIELD ? yielded : in);
    if (instr->op == T_VENDOR) {
      run_vendor(m, instr, in);
    } else if (instr->op == T_IF) {
      run_block(m, instr->blocks[!in[0]], in);
      assign_all(m, instr->result_count, instr->results, in);
    } else if (instr->op == T_LOOP) {
      while (in[0]) {
        assign_all(m, instr->result_count, instr->blocks[0]->carried, in + 1);
        run_block(m, instr->blocks[0], in);
      }
      assign_all(m, instr->result_count, instr->results, in + 1);
    } else if (instr->op != T_YIELD) {
      assign(m, instr->results[0], pure_op(instr, in));
    }
  }
}

static Machine run(Thread *t, const int *shares, const uint64_t *inputs) {
  Machine m = {NEW_ARRAY(t->ctx, uint64_t, t->term_count), shares, inputs, 0};
  uint64_t unused[MAX_OPERANDS];
  run_block(&m, t->body, unused);
  return m;
}

// Expressions.

enum { INPUTS = 4, SAMPLES = 12, MAX_EXPRESSIONS = 48 };

static const char *const input_names[INPUTS] = {"0", "1", "2", "3"};

typedef struct {
  Term *term;
  uint64_t meant[SAMPLES];
} Expression;

typedef struct {
  Thread *t;
  uint64_t random;
  Expression pool[MAX_EXPRESSIONS];
  int count;
} Generator;

static Expression constant_expression(Generator *g, int bits, uint64_t value) {
  Expression e = {term_constant(g->t, bits, value), {0}};
  for (int s = 0; s < SAMPLES; s++) e.meant[s] = e.term->possible;
  return e;
}

// Recent ones are likelier, which makes the chains that folding looks for.
static Expression pick(Generator *g, int bits) {
  for (int i = g->count - 1 - below(&g->random, 2) * below(&g->random, g->count); i >= 0; i--)
    if (g->pool[i].term->bits == bits && below(&g->random, 4)) return g->pool[i];
  return constant_expression(g, bits, edgy_number(&g->random, bits));
}

static Expression binary_expression(Generator *g) {
  static const TermOp ops[] = {T_ADD, T_ADD, T_ADD, T_SUB, T_MUL, T_MULHI, T_DIV, T_REM,
                               T_MIN, T_MAX, T_AND, T_AND, T_OR,  T_XOR,   T_SHL, T_SHL,
                               T_SHR, T_EQ,  T_NE,  T_LT,  T_LT,  T_LE};
  TermOp op = ops[below(&g->random, COUNT_OF(ops))];
  int bits = op >= T_AND && op <= T_XOR && !below(&g->random, 6) ? 1
             : below(&g->random, 3)                              ? 32
                                                                 : 64;
  bool is_signed = bits > 1 && below(&g->random, 2), divides = op == T_DIV || op == T_REM;
  Expression x = pick(g, bits), y = pick(g, bits);
  if (op == T_SHL || op == T_SHR)
    y = constant_expression(g, 32, (uint64_t)below(&g->random, below(&g->random, 2) ? 9 : 70));
  else if (divides || below(&g->random, 2))
    y = constant_expression(g, bits, edgy_number(&g->random, bits));
  if (divides && !y.meant[0]) y = constant_expression(g, bits, 7);
  Expression e = {(is_signed ? term_signed : term_unsigned)(g->t, op, x.term, y.term), {0}};
  for (int s = 0; s < SAMPLES; s++)
    e.meant[s] = integer_op(op, is_signed, bits, x.meant[s], y.meant[s]);
  return e;
}

static Expression width_expression(Generator *g) {
  static const int widths[] = {1, 8, 16, 32, 32, 64};
  int from = widths[below(&g->random, 6)], to = widths[below(&g->random, 6)];
  bool is_signed = from > 1 && below(&g->random, 2);
  Expression x = pick(g, from), y = pick(g, from), condition = pick(g, 1), e;
  int kind = below(&g->random, 4), first = to < from ? to * below(&g->random, from / to) : 0;
  if ((kind == 0 && (from < 8 || from > 32)) || (kind == 1 && (to < 8 || to > from))) kind = 2;
  e.term = kind == 0   ? term_pack(g->t, TERMS(x.term, y.term))
           : kind == 1 ? term_extract(g->t, x.term, first, to)
           : kind == 2 ? term_resize(g->t, x.term, to, is_signed)
                       : term_select(g->t, condition.term, x.term, y.term);
  for (int s = 0; s < SAMPLES; s++)
    e.meant[s] = kind == 0            ? x.meant[s] | y.meant[s] << from
                 : kind == 1          ? x.meant[s] >> first
                 : kind == 2          ? extended(x.meant[s], from, is_signed)
                 : condition.meant[s] ? x.meant[s]
                                      : y.meant[s];
  return e;
}

static void check_expressions(uint64_t seed) {
  Context ctx = {0};
  Generator g = {.t = new_thread(&ctx), .random = seed};
  uint64_t inputs[SAMPLES][INPUTS];
  for (; g.count < INPUTS; g.count++) {
    int bits = g.count ? 32 : 64;
    Expression *e = &g.pool[g.count];
    e->term = term_vendor(g.t, input_names[g.count], bits, 0, NULL);
    for (int s = 0; s < SAMPLES; s++)
      e->meant[s] = inputs[s][g.count] = edgy_number(&g.random, bits);
  }
  bool moves_bits = seed % 4 == 0;
  while (g.count < MAX_EXPRESSIONS) {
    Expression e =
        (below(&g.random, 5) == 0) != moves_bits ? width_expression(&g) : binary_expression(&g);
    for (int s = 0; s < SAMPLES; s++) e.meant[s] &= low_bits(e.term->bits);
    g.pool[g.count++] = e;
  }
  for (int s = 0; s < SAMPLES; s++) {
    Machine m = run(g.t, NULL, inputs[s]);
    for (int i = 0; i < g.count; i++)
      if (value_of(&m, g.pool[i].term) != g.pool[i].meant[s]) fail_at_seed(seed);
  }
  arena_release(&ctx.arena);
}

// KILN_SEEDS asks for a longer run.
static uint64_t seed_count(uint64_t usual) {
  const char *asked = getenv("KILN_SEEDS");
  return asked ? strtoull(asked, NULL, 10) : usual;
}

static void folding_keeps_values(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < seed_count(4000); seed++) check_expressions(seed);
}

// Control flow.

enum { SCOPE = 6, CARRIED = 3 };

typedef struct {
  Term *terms[SCOPE];
} Scope;

static Term *mix(Thread *t, Term *x, Term *y) {
  return add_vendor(t, &(VendorInstr){.text = "mix",
                                      .effect = EFFECT_READS,
                                      WITH_TERMS(x, y),
                                      .result_count = 1,
                                      .tied = 1})[0];
}

static void write_term(Thread *t, Term *x) {
  add_vendor(t, &(VendorInstr){.text = "write", WITH_TERMS(x)});
}

static void add_statements(Generator *g, Scope *scope, int depth);

static void add_branch(Generator *g, Scope *scope, Term *x, int depth) {
  Scope first = *scope, second = *scope;
  Instr *branch = begin_if(g->t, term_resize(g->t, x, 1, false));
  add_statements(g, &first, depth - 1);
  begin_else(g->t, branch, CARRIED, first.terms);
  add_statements(g, &second, depth - 1);
  memcpy((void *)scope->terms, (void *)end_if(g->t, branch, second.terms),
         CARRIED * sizeof(Term *));
}

static void add_loop(Generator *g, Scope *scope, Term *x, int depth) {
  Scope inner = *scope;
  Term *trips = inner.terms[CARRIED] = term_with(g->t, T_AND, x, 3);
  Instr *loop = begin_loop(g->t, term_with(g->t, T_NE, trips, 0), CARRIED + 1, inner.terms);
  memcpy((void *)inner.terms, (void *)loop->blocks[0]->carried, (CARRIED + 1) * sizeof(Term *));
  add_statements(g, &inner, depth - 1);
  trips = inner.terms[CARRIED] = term_with(g->t, T_ADD, loop->blocks[0]->carried[CARRIED], -1);
  Term **results = end_loop(g->t, loop, term_with(g->t, T_NE, trips, 0), inner.terms);
  memcpy((void *)scope->terms, (void *)results, CARRIED * sizeof(Term *));
}

static void add_statements(Generator *g, Scope *scope, int depth) {
  for (int count = below(&g->random, 7); count; count--) {
    Term **to = &scope->terms[below(&g->random, SCOPE)],
         *x = scope->terms[below(&g->random, SCOPE)];
    switch (below(&g->random, depth ? 8 : 6)) {
    case 0:
    case 1: *to = mix(g->t, *to, x); break;
    case 2: *to = term_add(g->t, term_with(g->t, T_SHR, *to, 1), x); break;
    case 3: *to = x; break;
    case 4: *to = below(&g->random, 2) ? term_i32(g->t, 5) : mix(g->t, x, *to); break;
    case 5: write_term(g->t, x); break;
    case 6: add_branch(g, scope, x, depth); break;
    default: add_loop(g, scope, x, depth);
    }
  }
}

static void pruning_and_sharing_keep_effects(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < seed_count(3000); seed++) {
    Context ctx = {0};
    Generator g = {.t = new_thread(&ctx), .random = seed};
    Scope scope;
    uint64_t inputs[INPUTS];
    for (int i = 0; i < INPUTS; i++) inputs[i] = next_random(&g.random);
    for (int i = 0; i < SCOPE; i++)
      scope.terms[i] = term_vendor(g.t, input_names[i % INPUTS], 32, 0, NULL);
    for (int i = 0; i < 3; i++) add_statements(&g, &scope, 3);
    for (int i = 0; i < 2; i++) write_term(g.t, scope.terms[i]);
    uint64_t meant = run(g.t, NULL, inputs).trace;
    prune_thread(g.t);
    if (run(g.t, share_registers(g.t, &(int){0}), inputs).trace != meant) fail_at_seed(seed);
    arena_release(&ctx.arena);
  }
}

// As in a flattened persistent loop: scaled, accumulated into, and reset on one path.
static void an_accumulator_is_never_copied(void **state) {
  (void)state;
  Context ctx = {0};
  Thread *t = new_thread(&ctx);
  Term *x = term_vendor(t, "0", 32, 0, NULL), *first = mix(t, term_i32(t, 0), x);
  Instr *loop = begin_loop(t, term_with(t, T_NE, x, 0), TERMS(first));
  Term *scaled = term_unsigned(t, T_MUL, loop->blocks[0]->carried[0], x), *sum = mix(t, scaled, x);
  Instr *branch = begin_if(t, term_with(t, T_EQ, x, 1));
  write_term(t, sum);
  begin_else(t, branch, TERMS(term_i32(t, 0)));
  Term *more = mix(t, sum, x), *merged = end_if(t, branch, &more)[0];
  Term *last = end_loop(t, loop, term_with(t, T_EQ, x, 2), &merged)[0];
  write_term(t, last);
  prune_thread(t);
  const int *shares = share_registers(t, &(int){0});
  const Term *chain[] = {scaled, sum, more, merged, last};
  for (int i = 0; i < COUNT_OF(chain); i++)
    assert_int_equal(shares[chain[i]->id], shares[first->id]);
  arena_release(&ctx.arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(folding_keeps_values),
      cmocka_unit_test(pruning_and_sharing_keep_effects),
      cmocka_unit_test(an_accumulator_is_never_copied),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

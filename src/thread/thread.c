// thread.c: makes terms, instructions and blocks.
//
// Invariant: a block joins its parent only when it is complete. Until then, whatever is appended
// to an enclosing block comes before it, which is all that hoisting needs.
#include <stdlib.h>
#include <string.h>

#include "thread/fold.h"

typedef struct {
  uint64_t hash;
  Term *term; // NULL: free
} Known;

// Constants and the results of pure instructions, by content.
struct TermTable {
  Known *slots;
  size_t count, capacity;
  Term *undefined[65]; // by width
};

Thread *new_thread(Context *ctx) {
  Thread *t = NEW(ctx, Thread);
  t->ctx = ctx;
  t->body = t->block = NEW(ctx, Block);
  t->body->open = true;
  t->known = NEW(ctx, struct TermTable);
  return t;
}

// The table.

static uint64_t stir(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return hash ^ (hash >> 29);
}

static void make_room(Thread *t) {
  struct TermTable *table = t->known;
  if (2 * table->count < table->capacity) return;
  size_t capacity = table->capacity ? 4 * table->capacity : 512;
  Known *slots = NEW_ARRAY(t->ctx, Known, capacity);
  for (size_t i = 0; i < table->capacity; i++) {
    if (!table->slots[i].term) continue;
    size_t at = table->slots[i].hash;
    while (slots[at & (capacity - 1)].term) at++;
    slots[at & (capacity - 1)] = table->slots[i];
  }
  table->slots = slots;
  table->capacity = capacity;
}

static bool same_instr(const Instr *a, const Instr *b) {
  if (a->op != b->op || a->number != b->number || a->operand_count != b->operand_count ||
      a->result_count != b->result_count || memcmp(&a->mode, &b->mode, sizeof a->mode) != 0)
    return false;
  for (int i = 0; i < a->operand_count; i++)
    if (a->operands[i] != b->operands[i]) return false;
  return a->op != T_VENDOR || strcmp(a->vendor.text, b->vendor.text) == 0;
}

// The slot of the result of an instruction like `instr` or, without one, of a constant.
static Known *find_known(Thread *t, const Instr *instr, int bits, uint64_t value) {
  uint64_t hash = stir((uint64_t)bits, value);
  if (instr) hash = stir(hash, (uint64_t)instr->op << 32 | (uint32_t)instr->number);
  for (int i = 0; instr && i < instr->operand_count; i++)
    hash = stir(hash, (uint64_t)instr->operands[i]->id);
  make_room(t);
  struct TermTable *table = t->known;
  for (size_t at = hash;; at++) {
    Known *slot = &table->slots[at & (table->capacity - 1)];
    const Term *term = slot->term;
    if (!term) {
      slot->hash = hash;
      table->count++;
      return slot;
    }
    if (slot->hash != hash || term->bits != bits) continue;
    if (instr ? term->instr && same_instr(term->instr, instr) : term_equals(term, value))
      return slot;
  }
}

// Terms.

static Term *new_term(Thread *t, TermKind kind, int bits) {
  enum { MAX_TERMS = 1000000 }; // far beyond what an assembler finishes
  if (t->term_count == MAX_TERMS)
    fail(t->ctx, t->at,
         "the number of values that one thread computes is over the limit of %d\n"
         "hint: use smaller tiles, more warps or less unrolling",
         MAX_TERMS);
  Term *term = NEW(t->ctx, Term);
  *term = (Term){.kind = kind, .bits = bits, .id = t->term_count++};
  term->possible = term->limit = low_bits(bits);
  return term;
}

static Term *new_result(Thread *t, Instr *instr, Block *block, int index, int bits) {
  Term *term = new_term(t, TERM_COMPUTED, bits);
  term->instr = instr;
  term->block = block;
  term->index = index;
  return term;
}

Term *term_constant(Thread *t, int bits, uint64_t value) {
  value &= low_bits(bits);
  Known *slot = find_known(t, NULL, bits, value);
  if (!slot->term) {
    slot->term = new_term(t, TERM_CONSTANT, bits);
    slot->term->possible = slot->term->limit = value;
  }
  return slot->term;
}

Term *term_i32(Thread *t, int64_t value) { return term_constant(t, 32, (uint64_t)value); }

Term *term_bool(Thread *t, bool value) { return term_constant(t, 1, value); }

Term *term_undefined(Thread *t, int bits) {
  Term **cached = &t->known->undefined[bits];
  if (!*cached) *cached = new_term(t, TERM_UNDEFINED, bits);
  return *cached;
}

// Instructions.

static Instr *copy_instr(Thread *t, const Instr *model) {
  size_t terms = (size_t)model->operand_count + (size_t)model->result_count;
  Instr *instr = allocate(t->ctx, 1, sizeof *instr + terms * sizeof(Term *));
  *instr = *model;
  instr->at = t->at;
  instr->operands = (Term **)(instr + 1);
  instr->results = instr->operands + instr->operand_count;
  for (int i = 0; model->operands && i < model->operand_count; i++)
    instr->operands[i] = model->operands[i];
  return instr;
}

void append_instr(Block *block, Instr *instr) {
  *(block->last ? &block->last->next : &block->first) = instr;
  block->last = instr;
}

static bool can_leave(const Block *block) {
  return block->owner->op == T_LOOP || (block->owner->likely && block == block->owner->blocks[0]);
}

// Outside every loop whose terms it does not need, unless that means leaving a branch that may be
// cold. A division stays too, since its divisor may be zero when the loop does not run.
static Block *home_of(const Thread *t, const Instr *instr) {
  Block *home = t->block;
  if (t->pinned || instr->op == T_DIV || instr->op == T_COPY) return home;
  int depth = 0;
  for (int i = 0; i < instr->operand_count; i++)
    if (instr->operands[i]->block) depth = max_int(depth, instr->operands[i]->block->depth);
  for (const Block *left = home; left->depth > depth && can_leave(left); left = left->parent)
    if (left->owner->op == T_LOOP) home = left->parent;
  return home;
}

static bool is_in_scope(const Known *slot) { return slot && slot->term && slot->term->block->open; }

Term *place_term(Thread *t, const Draft *draft) {
  Bounds bounds = bounds_of(draft);
  if (!bounds.possible && draft->op != T_COPY) return term_constant(t, draft->bits, 0);
  Instr model = {.op = draft->op,
                 .mode = draft->mode,
                 .number = draft->number,
                 .operand_count = 1 + (draft->y != NULL) + (draft->z != NULL),
                 .operands = (Term *[]){draft->x, draft->y, draft->z},
                 .result_count = 1};
  uint64_t key = (uint64_t)draft->number << 8 | draft->op;
  Known *slot = t->pinned ? NULL : find_known(t, &model, draft->bits, key);
  if (is_in_scope(slot)) return slot->term;
  Instr *instr = copy_instr(t, &model);
  Block *home = home_of(t, instr);
  append_instr(home, instr);
  Term *term = instr->results[0] = new_result(t, instr, home, 0, draft->bits);
  narrow_bounds(term, bounds);
  if (slot) slot->term = term;
  return term;
}

// Vendor instructions.

static int vendor_result_bits(const VendorInstr *v, int i) {
  if (i < v->tied) return v->operands[i]->bits;
  return v->result_list ? v->result_list[i] : v->result_bits;
}

static Term **skipped_results(Thread *t, const VendorInstr *v) {
  Term **results = NEW_ARRAY(t->ctx, Term *, v->result_count);
  for (int i = 0; i < v->result_count; i++)
    results[i] = i < v->tied ? v->operands[i] : term_undefined(t, vendor_result_bits(v, i));
  return results;
}

// Moves the constant part of each address into the instruction.
static void split_addresses(Thread *t, Instr *instr) {
  for (const char *at = strchr(instr->vendor.text, '$'); at; at = strchr(at + 2, '$')) {
    if (at[1] != '[') continue;
    int i = (int)strtol(at + 2, NULL, 10) - instr->result_count;
    REQUIRE(t->ctx, t->at, i >= 0 && i < instr->operand_count);
    int64_t constant;
    Term *base = split_constant(t, instr->operands[i], &constant);
    if (!constant || constant != (int32_t)constant) continue;
    if (!instr->vendor.offsets)
      instr->vendor.offsets = NEW_ARRAY(t->ctx, int32_t, instr->operand_count);
    instr->operands[i] = base;
    instr->vendor.offsets[i] = (int32_t)constant;
  }
}

static Term *in_register(Thread *t, Term *x) {
  if (x->kind == TERM_COMPUTED) return x;
  Term *constant = is_constant(x) ? x : term_constant(t, x->bits, 0);
  return place_term(t, &(Draft){.op = T_COPY, .bits = x->bits, .x = constant});
}

Term **add_vendor(Thread *t, const VendorInstr *v) {
  if (v->when && (term_equals(v->when, 0) || is_undefined(v->when))) return skipped_results(t, v);
  bool guarded = v->when && !is_constant(v->when);
  Instr *instr =
      copy_instr(t, &(Instr){.op = T_VENDOR,
                             .operand_count = v->operand_count + guarded,
                             .result_count = v->result_count,
                             .vendor = {v->text, v->effect, v->tied, v->version, guarded, NULL}});
  for (int i = 0; i < v->operand_count; i++) instr->operands[i] = v->operands[i];
  if (guarded) instr->operands[v->operand_count] = v->when;
  split_addresses(t, instr);
  for (int i = v->tied; i < v->operand_count; i++)
    instr->operands[i] = in_register(t, instr->operands[i]);

  bool pure = v->effect == EFFECT_NONE && v->result_count && !instr->vendor.offsets && !t->pinned;
  Known *slot = NULL;
  if (pure) {
    slot = find_known(t, instr, vendor_result_bits(v, 0), hash_bytes(v->text, strlen(v->text)));
    if (is_in_scope(slot)) return slot->term->instr->results;
  }
  Block *home = pure ? home_of(t, instr) : t->block;
  append_instr(home, instr);
  for (int i = 0; i < v->result_count; i++)
    instr->results[i] = new_result(t, instr, home, i, vendor_result_bits(v, i));
  if (slot) slot->term = instr->results[0];
  return instr->results;
}

Term *term_vendor(Thread *t, const char *text, int bits, int count, Term *const *operands) {
  VendorInstr instr = {.text = text,
                       .effect = EFFECT_NONE,
                       .operand_count = count,
                       .operands = operands,
                       .result_count = 1,
                       .result_bits = bits};
  return add_vendor(t, &instr)[0];
}

// Control flow.

static Block *open_block(Thread *t, Instr *owner) {
  Block *block = NEW(t->ctx, Block);
  *block = (Block){.parent = t->block, .owner = owner, .depth = t->block->depth + 1, .open = true};
  return t->block = block;
}

// Yields `first`, if there is one, and then the others.
static void close_block(Thread *t, Term *first, int count, Term *const *others) {
  int skipped = first != NULL;
  Instr *yield = copy_instr(t, &(Instr){.op = T_YIELD, .operand_count = skipped + count});
  if (first) yield->operands[0] = first;
  for (int i = 0; i < count; i++) yield->operands[skipped + i] = others[i];
  append_instr(t->block, yield);
  t->block->open = false;
  t->block = t->block->parent;
}

Instr *begin_if(Thread *t, Term *condition) {
  Instr *branch = copy_instr(t, &(Instr){.op = T_IF, .operand_count = 1, .operands = &condition});
  branch->blocks[0] = open_block(t, branch);
  return branch;
}

void begin_else(Thread *t, Instr *branch, int count, Term *const *yielded) {
  close_block(t, NULL, count, yielded);
  branch->result_count = count;
  branch->blocks[1] = open_block(t, branch);
}

Term **end_if(Thread *t, Instr *branch, Term *const *yielded) {
  if (!branch->blocks[1]) begin_else(t, branch, 0, NULL);
  int count = branch->result_count;
  close_block(t, NULL, count, yielded);
  append_instr(t->block, branch);
  branch->results = NEW_ARRAY(t->ctx, Term *, count);
  Term **merged = NEW_ARRAY(t->ctx, Term *, count);
  for (int i = 0; i < count; i++) {
    Term *a = branch->blocks[0]->last->operands[i], *b = yielded[i];
    REQUIRE(t->ctx, t->at, a->bits == b->bits);
    Term *term = branch->results[i] = new_result(t, branch, t->block, i, a->bits);
    uint64_t limit = a->limit > b->limit ? a->limit : b->limit;
    narrow_bounds(term, (Bounds){a->possible | b->possible, limit});
    merged[i] = a == b ? a : term;
  }
  return merged;
}

Instr *begin_loop(Thread *t, Term *enter, int count, Term *const *initial) {
  Instr *loop =
      copy_instr(t, &(Instr){.op = T_LOOP, .operand_count = 1 + count, .result_count = count});
  loop->operands[0] = enter ? enter : term_bool(t, true);
  Block *body = loop->blocks[0] = open_block(t, loop);
  body->carried = NEW_ARRAY(t->ctx, Term *, count);
  for (int i = 0; i < count; i++) {
    loop->operands[1 + i] = initial[i];
    loop->results[i] = new_result(t, loop, body->parent, i, initial[i]->bits);
    body->carried[i] = new_result(t, loop, body, i, initial[i]->bits);
  }
  return loop;
}

static Term **with_one_more(Thread *t, Term *const *terms, int count, Term *more) {
  Term **all = NEW_ARRAY(t->ctx, Term *, count + 1);
  for (int i = 0; i < count; i++) all[i] = terms[i];
  all[count] = more;
  return all;
}

Term *add_carried(Thread *t, Instr *loop, Term *initial) {
  Block *body = loop->blocks[0];
  int i = loop->result_count++, bits = initial->bits;
  loop->operands = with_one_more(t, loop->operands, loop->operand_count++, initial);
  loop->results = with_one_more(t, loop->results, i, new_result(t, loop, body->parent, i, bits));
  body->carried = with_one_more(t, body->carried, i, new_result(t, loop, body, i, bits));
  return body->carried[i];
}

Term **end_loop(Thread *t, Instr *loop, Term *again, Term *const *next) {
  next = carry_addresses(t, loop, next);
  for (int i = 0; i < loop->result_count; i++)
    REQUIRE(t->ctx, t->at, next[i]->bits == loop->results[i]->bits);
  close_block(t, again, loop->result_count, next);
  append_instr(t->block, loop);
  return loop->results;
}

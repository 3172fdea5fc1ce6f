// straddle.c: loads a row that starts at any address, in aligned pieces.
//
// Each run of a thread's elements lies in two pieces of its own size. Nothing outside the mask is
// read, so the first run of the row and the last two go element by element, in a loop. That comes
// after the wide loads and before their first use, so that both kinds are under way together.
#include "lower/ops.h"

enum { MOST_WORDS = MAX_TRANSFER_BYTES / 4 };

typedef struct {
  int first;                    // its register
  Term *left;                   // of the row's elements, from its first on; it may be negative
  Term *is_inner;               // all that its pieces could hold belongs to the row
  Term *pieces[2 * MOST_WORDS]; // zero unless it is inner
  Term **outer;                 // its words if it is not
} Run;

typedef struct {
  Lowering *l;
  const Node *node;
  int length, words; // of a run
  Term *skipped;     // the bytes before each run in its first piece
} Straddle;

static void load_pieces(const Straddle *s, Run *run) {
  Thread *t = s->l->thread;
  const Type *type = result(s->node, 0)->type;
  int axis = 0;
  while (type->shape.extent[axis] == 1) axis++;
  Term *place = coordinate_term(s->l, type->layout, run->first, axis);
  run->left = term_signed(t, T_SUB, terms_of(s->l, operand(s->node, 3))[run->first], place);
  run->is_inner = term_and(t, term_with(t, T_NE, place, 0),
                           term_signed(t, T_LE, term_i32(t, 2 * (int64_t)s->length), run->left));
  int64_t offset;
  Term *base = split_constant(t, terms_of(s->l, operand(s->node, 0))[run->first], &offset);
  base = term_unsigned(t, T_SUB, base, term_resize(t, s->skipped, 64, false));
  for (int i = 0; i < 2 * s->words; i++) run->pieces[i] = term_i32(t, 0);
  for (int i = 0; i < 2 * s->words; i += s->words) {
    Transfer transfer = {.address = term_with(t, T_ADD, base, offset + 4 * (int64_t)i),
                         .when = run->is_inner,
                         .access = s->node->attributes.access};
    load_elements(s->l, transfer, s->words, run->pieces + i);
  }
}

// A word in each trip, which takes the first word's place as all move down: few registers, and
// little code.
static void load_outer_run(const Straddle *s, Run *run) {
  Thread *t = s->l->thread;
  const Value *other = operand(s->node, 2);
  int bits = term_bits(result(s->node, 0)->type), per_word = 32 / bits;
  Term *elements[MAX_TRANSFER_BYTES], *state[MOST_WORDS + 1];
  for (int i = 0; i < s->length; i++)
    elements[i] = other ? terms_of(s->l, other)[run->first + i] : term_constant(t, bits, 0);
  pack_words(t, s->length, elements, state);
  state[s->words] = term_i32(t, 0);

  Term *is_outer =
      term_and(t, term_not(t, run->is_inner), term_signed(t, T_LT, term_i32(t, 0), run->left));
  Instr *loop = begin_loop(t, is_outer, s->words + 1, state);
  Term **carried = loop->blocks[0]->carried, *done = carried[s->words];
  Term *address = term_add(t, terms_of(s->l, operand(s->node, 0))[run->first],
                           term_resize(t, term_with(t, T_MUL, done, bits / 8), 64, false));
  Term *left = term_signed(t, T_SUB, run->left, done);
  unpack_words(t, carried, bits, per_word, elements);
  for (int i = 0; i < per_word; i++) {
    Transfer transfer = {.address = term_with(t, T_ADD, address, i * bits / 8),
                         .when = term_signed(t, T_LT, term_i32(t, i), left),
                         .access = s->node->attributes.access};
    load_elements(s->l, transfer, 1, elements + i);
  }
  for (int i = 1; i < s->words; i++) state[i - 1] = carried[i];
  state[s->words - 1] = term_pack(t, per_word, elements);
  state[s->words] = term_with(t, T_ADD, done, per_word);
  run->outer = end_loop(t, loop, term_with(t, T_NE, state[s->words], s->length), state);
}

// By whole words, halving the distance each time, and then by bytes.
static void shift_into_place(const Straddle *s, Run *run, Term **elements) {
  Thread *t = s->l->thread;
  Term **words = run->pieces;
  for (int distance = s->words / 2; distance; distance /= 2) {
    Term *moves = term_with(t, T_NE, term_with(t, T_AND, s->skipped, 4 * (int64_t)distance), 0);
    for (int i = 0; i < s->words + distance; i++)
      words[i] = term_select(t, moves, words[i + distance], words[i]);
  }
  Term *bits = term_with(t, T_SHL, term_with(t, T_AND, s->skipped, 3), 3);
  for (int i = 0; i < s->words; i++) {
    Term *shifted = term_unsigned(t, T_SHR, term_pack(t, 2, words + i), bits);
    words[i] = term_select(t, run->is_inner, term_extract(t, shifted, 0, 32), run->outer[i]);
  }
  unpack_words(t, words, term_bits(result(s->node, 0)->type), s->length, elements);
}

void lower_straddling_load(Lowering *l, const Node *node) {
  const Value *tile = result(node, 0);
  int length = node->attributes.access.whole_vector, bytes = length * element_bytes(tile->type);
  Term *address = term_resize(l->thread, terms_of(l, operand(node, 0))[0], 32, false);
  Straddle s = {l, node, length, bytes / 4, term_with(l->thread, T_AND, address, bytes - 1)};
  int count = term_count(tile->type) / length;
  Run *runs = NEW_ARRAY(l->ctx, Run, count);
  for (int i = 0; i < count; i++) {
    runs[i].first = i * length;
    load_pieces(&s, &runs[i]);
  }
  for (int i = 0; i < count; i++) load_outer_run(&s, &runs[i]);
  Term **elements = define_terms(l, tile);
  for (int i = 0; i < count; i++) shift_into_place(&s, &runs[i], elements + runs[i].first);
}

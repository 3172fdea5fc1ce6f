// straddle.c: reads rows that start at any address, in aligned pieces.
//
// Each run of a thread's elements lies in two pieces of its own size. Nothing outside a load's mask
// is read, so the first run of the row and the last two go element by element, in a loop. That
// comes after the wide loads and before their first use, so that both kinds are under way together.
// In a buffer all pieces exist.
#include "lower/buffer.h"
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

// Leaves in the first of two pieces of `count` words the run that starts `skipped` bytes into it.
// By whole words, halving the distance each time, and then by bytes.
static void shift_down(Thread *t, Term **words, int count, Term *skipped) {
  for (int distance = count / 2; distance; distance /= 2) {
    Term *moves = term_with(t, T_NE, term_with(t, T_AND, skipped, 4 * (int64_t)distance), 0);
    for (int i = 0; i < count + distance; i++)
      words[i] = term_select(t, moves, words[i + distance], words[i]);
  }
  Term *bits = term_with(t, T_SHL, term_with(t, T_AND, skipped, 3), 3);
  for (int i = 0; i < count; i++)
    words[i] = term_extract(t, term_unsigned(t, T_SHR, term_pack(t, 2, words + i), bits), 0, 32);
}

static void shift_into_place(const Straddle *s, Run *run, Term **elements) {
  Thread *t = s->l->thread;
  shift_down(t, run->pieces, s->words, s->skipped);
  for (int i = 0; i < s->words; i++)
    run->pieces[i] = term_select(t, run->is_inner, run->pieces[i], run->outer[i]);
  unpack_words(t, run->pieces, term_bits(result(s->node, 0)->type), s->length, elements);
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

// Neighbouring runs of a thread share a piece.
static Term **read_piece(Lowering *l, Map *pieces, Term *address, int words) {
  void **slot = map_slot(l->ctx, pieces, (const void *)&address, sizeof address);
  if (!*slot) {
    *slot = (void *)NEW_ARRAY(l->ctx, Term *, words);
    load_shared(l, address, NULL, 32, words, (Term **)*slot);
  }
  return (Term **)*slot;
}

void lower_shifted_read(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  const Value *buffer = operand(node, 0), *tile = result(node, 0);
  int length = buffer_vector(buffer->type, tile->type->layout), bits = term_bits(tile->type);
  if (length * bits < 32) length = 1;
  int bytes = length * bits / 8, count = bytes / 4;
  Term **elements = define_terms(l, tile), *words[2 * MOST_WORDS];
  Map pieces = {0};
  for (int first = 0; first < term_count(tile->type); first += length) {
    Term *shift = terms_of(l, operand(node, 1))[first];
    int64_t offset;
    Term *row = split_constant(t, buffer_address(l, buffer, tile->type->layout, first), &offset);
    row = term_add(t, row, term_with(t, T_AND, shift, -bytes));
    if (length == 1) {
      load_shared(l, term_with(t, T_ADD, row, offset), NULL, bits, 1, elements + first);
      continue;
    }
    for (int i = 0; i < 2 * count; i++)
      words[i] = read_piece(l, &pieces, term_with(t, T_ADD, row, offset + (i < count ? 0 : bytes)),
                            count)[i % count];
    shift_down(t, words, count, shift);
    unpack_words(t, words, bits, length, elements + first);
  }
}

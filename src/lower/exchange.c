// exchange.c: elements of any width on their way between threads or through memory.
#include "lower/ops.h"

Term *shuffle_term(Lowering *l, Shuffle kind, Term *x, Term *lane) {
  Thread *t = l->thread;
  if (x->kind != TERM_COMPUTED || (kind != SHUFFLE_FROM && term_equals(lane, 0))) return x;
  if (x->bits == 1)
    return term_with(t, T_NE, shuffle_term(l, kind, term_resize(t, x, 32, false), lane), 0);
  Term *words[2], *moved;
  int count = pack_words(t, 1, &x, words);
  for (int i = 0; i < count; i++) words[i] = l->target->shuffle(l, kind, words[i], lane);
  unpack_words(t, words, x->bits, 1, &moved);
  return moved;
}

int widest_transfer(int bits) { return MAX_TRANSFER_BYTES * 8 / max_int(bits, 8); }

// Elements as the parts of a transfer; returns how many.
static int pack_parts(Thread *t, int count, Term *const *elements, Term **parts) {
  int bits = max_int(elements[0]->bits, 8);
  if (bits >= 32) {
    for (int i = 0; i < count; i++) parts[i] = elements[i];
    return count;
  }
  if (count * bits >= 32) return pack_words(t, count, elements, parts);
  Term *bytes[2];
  for (int i = 0; i < count; i++) bytes[i] = term_resize(t, elements[i], bits, false);
  parts[0] = term_pack(t, count, bytes);
  return 1;
}

void load_elements(Lowering *l, Transfer transfer, int count, Term **elements) {
  Thread *t = l->thread;
  int bits = elements[0]->bits, stored = max_int(bits, 8);
  Term *parts[MAX_TRANSFER_BYTES / 4];
  transfer.parts = parts;
  transfer.count = pack_parts(t, count, elements, parts);
  l->target->load(l, &transfer);
  int per_part = count / transfer.count;
  for (int i = 0; i < count; i++) {
    Term *element = term_extract(t, parts[i / per_part], i % per_part * stored, stored);
    elements[i] = bits > 1 ? element : term_with(t, T_NE, term_resize(t, element, 32, false), 0);
  }
}

void store_elements(Lowering *l, Transfer transfer, int count, Term *const *elements) {
  Term *parts[MAX_TRANSFER_BYTES / 4];
  transfer.parts = parts;
  transfer.count = pack_parts(l->thread, count, elements, parts);
  l->target->store(l, &transfer);
}

static Transfer shared_transfer(Lowering *l, Term *address, Term *when, int first, int bits) {
  address = term_with(l->thread, T_ADD, address, first * divide_up(bits, 8));
  return (Transfer){.shared = true, .address = address, .when = when};
}

// Zero stands for what is not loaded: a register that only some paths write would stay alive from
// the kernel's first instruction.
void load_shared(Lowering *l, Term *address, Term *when, int bits, int count, Term **elements) {
  int width = min_int(count, widest_transfer(bits));
  for (int i = 0; i < count; i++) elements[i] = term_constant(l->thread, bits, 0);
  for (int first = 0; first < count; first += width)
    load_elements(l, shared_transfer(l, address, when, first, bits), width, elements + first);
}

void store_shared(Lowering *l, Term *address, Term *when, int count, Term *const *elements) {
  int bits = elements[0]->bits, width = min_int(count, widest_transfer(bits));
  for (int first = 0; first < count; first += width)
    store_elements(l, shared_transfer(l, address, when, first, bits), width, elements + first);
}

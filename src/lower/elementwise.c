// elementwise.c: the ops that work register by register but are no arithmetic of their own.
#include "lower/ops.h"

// Narrow neighbours under one condition are selected as a word, and so stay packed.
void lower_select(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  const Type *type = result(node, 0)->type;
  Term **when = terms_of(l, operand(node, 0));
  Term **x = terms_of(l, operand(node, 1)), **y = terms_of(l, operand(node, 2));
  Term **out = define_terms(l, result(node, 0));
  int bits = term_bits(type), count = term_count(type);
  for (int reg = 0; reg < count; reg++) {
    if (bits == 16 && reg % 2 == 0 && count > 1 && when[reg] == when[reg + 1]) {
      Term *word = term_select(t, when[reg], term_pack(t, 2, x + reg), term_pack(t, 2, y + reg));
      unpack_words(t, &word, bits, 2, out + reg++);
    } else if (register_exists(l, type, reg)) {
      out[reg] = term_select(t, when[reg], x[reg], y[reg]);
    }
  }
}

Term *offset_bytes(Lowering *l, const Node *offset, Term *elements) {
  const Type *pointee = pointee_type(l->kernel, operand(offset, 0)->type);
  Term *wide =
      term_resize(l->thread, elements, 64, scalar_is_signed(operand(offset, 1)->type->element));
  return term_with(l->thread, T_MUL, wide, element_bytes(pointee));
}

void lower_offset(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  const Type *type = result(node, 0)->type;
  int size = element_bytes(pointee_type(l->kernel, type));
  bool is_signed = scalar_is_signed(operand(node, 1)->type->element);
  Term **pointers = terms_of(l, operand(node, 0)), **counts = terms_of(l, operand(node, 1));
  Term **out = define_terms(l, result(node, 0));
  EACH_REGISTER (reg, l, type) {
    Term *bytes = term_with(t, T_MUL, term_resize(t, counts[reg], 64, is_signed), size);
    out[reg] = term_add(t, pointers[reg], bytes);
  }
}

// The region takes `pack` elements of each operand in turn, and yields its results likewise.
void lower_map(Lowering *l, const Node *node) {
  int pack = max_int((int)node->attributes.number, 1);
  const Type *type = operand(node, 0)->type;
  Term **inputs = NEW_ARRAY(l->ctx, Term *, pack * node->operands.count);
  Term **outputs = NEW_ARRAY(l->ctx, Term *, pack * node->results.count);
  int *group = NEW_ARRAY(l->ctx, int, term_count(type)), count = 0;
  EACH_REGISTER (reg, l, type) group[count++] = reg;
  for (int i = 0; i < node->results.count; i++) define_terms(l, result(node, i));
  for (int first = 0; first < count; first += pack) {
    // A last group that is not full repeats an element.
    for (int i = 0; i < pack * node->operands.count; i++)
      inputs[i] = terms_of(l, operand(node, i / pack))[group[min_int(first + i % pack, count - 1)]];
    apply_region(l, region(node, 0), inputs, outputs);
    for (int i = 0; i < pack * node->results.count; i++)
      if (first + i % pack < count)
        terms_of(l, result(node, i / pack))[group[first + i % pack]] = outputs[i];
  }
}

Term *assertion_fails(Lowering *l, const Value *condition) {
  Thread *t = l->thread;
  Term *fails = term_bool(t, false);
  EACH_REGISTER (reg, l, condition->type) {
    Term *is_false = term_not(t, terms_of(l, condition)[reg]);
    fails = term_unsigned(t, T_OR, fails,
                          term_and(t, inside_predicate(l, condition->type, reg), is_false));
  }
  return fails;
}

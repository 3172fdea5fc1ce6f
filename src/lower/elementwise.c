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

Pack begin_pack(Lowering *l, const Node *node, const Type *type, int count, const int *registers) {
  Pack pack = {type, count, registers,
               .is_guarded = shape_is_padded(&type->shape) && needs_real_operands(node)};
  Term *has_real = term_bool(l->thread, !pack.is_guarded);
  for (int i = 0; pack.is_guarded && i < count; i++)
    has_real = term_unsigned(l->thread, T_OR, has_real, inside_predicate(l, type, registers[i]));
  if (!term_equals(has_real, 1)) pack.branch = begin_if(l->thread, has_real);
  return pack;
}

Term *pack_element(Lowering *l, const Pack *pack, const Value *x, int i) {
  Term **terms = terms_of(l, x), *element = terms[pack->registers[i]];
  for (int distance = 1; pack->is_guarded && distance <= pack->count; distance++) {
    int reg = pack->registers[(i + distance) % pack->count]; // its own comes last, and so wins
    element = term_select(l->thread, inside_predicate(l, pack->type, reg), terms[reg], element);
  }
  return element;
}

Term **end_pack(Lowering *l, const Pack *pack, int count, Term **outputs) {
  if (!pack->branch) return outputs;
  begin_else(l->thread, pack->branch, count, outputs);
  Term **padding = NEW_ARRAY(l->ctx, Term *, count);
  for (int i = 0; i < count; i++) padding[i] = term_undefined(l->thread, outputs[i]->bits);
  return end_if(l->thread, pack->branch, padding);
}

// The region takes `width` elements of each operand in turn, and yields its results likewise.
void lower_map(Lowering *l, const Node *node) {
  int width = max_int((int)node->attributes.number, 1);
  const Type *type = operand(node, 0)->type;
  Term **inputs = NEW_ARRAY(l->ctx, Term *, width * node->operands.count);
  Term **outputs = NEW_ARRAY(l->ctx, Term *, width * node->results.count);
  int *registers = NEW_ARRAY(l->ctx, int, term_count(type) + width), count = 0;
  EACH_REGISTER (reg, l, type) registers[count++] = reg;
  // A last pack that is not full repeats an element.
  for (int i = 0; i < width; i++) registers[count + i] = registers[count - 1];
  for (int i = 0; i < node->results.count; i++) define_terms(l, result(node, i));
  for (int first = 0; first < count; first += width) {
    Pack pack = begin_pack(l, node, type, width, registers + first);
    for (int i = 0; i < width * node->operands.count; i++)
      inputs[i] = pack_element(l, &pack, operand(node, i / width), i % width);
    apply_region(l, region(node, 0), inputs, outputs);
    Term **mapped = end_pack(l, &pack, width * node->results.count, outputs);
    for (int i = 0; i < width * node->results.count; i++)
      if (first + i % width < count)
        terms_of(l, result(node, i / width))[registers[first + i % width]] = mapped[i];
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

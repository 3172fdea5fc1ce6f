#include "lower/combine.h"

Combining start_combining(Lowering *l, const Node *node) {
  const Layout *layout = operand(node, 0)->type->layout;
  REQUIRE(l->ctx, node->at, layout_is_plain(layout));
  Combining c = {.l = l, .node = node, .width = node->operands.count, .layout = layout};
  int axis = node->attributes.axis;
  for (int bit = 0; bit < layout->dims.bits[axis]; bit++) {
    for (Level level = LEVEL_REGISTER; level <= LEVEL_LANE; level++) {
      for (int i = 0; i < layout->level[level].count; i++) {
        if (coordinate(&layout->dims, layout->level[level].basis[i], axis) != 1 << bit) continue;
        c.bits[c.bit_count++] = (AxisBit){level, UINT32_C(1) << i, UINT32_C(1) << bit};
        *(level == LEVEL_LANE ? &c.lanes : &c.registers) |= UINT32_C(1) << i;
      }
    }
  }
  return c;
}

static Tuple new_tuple(const Combining *c) { return NEW_ARRAY(c->l->ctx, Term *, c->width); }

Tuple operand_tuple(const Combining *c, uint32_t reg) {
  Tuple tuple = new_tuple(c);
  for (int i = 0; i < c->width; i++) tuple[i] = terms_of(c->l, operand(c->node, i))[reg];
  return tuple;
}

static bool is_padding(const Combining *c, Tuple tuple) {
  for (int i = 0; i < c->width; i++)
    if (!is_undefined(tuple[i])) return false;
  return true;
}

Tuple combine_tuples(const Combining *c, Tuple first, Tuple second) {
  if (is_padding(c, second)) return first;
  Term **terms = NEW_ARRAY(c->l->ctx, Term *, 2 * c->width);
  for (int i = 0; i < c->width; i++) terms[i] = first[i], terms[c->width + i] = second[i];
  apply_region(c->l, region(c->node, 0), terms, terms);
  return terms;
}

Tuple select_tuple(const Combining *c, Term *condition, Tuple then, Tuple otherwise) {
  if (is_constant(condition)) return condition->possible ? then : otherwise;
  Tuple tuple = new_tuple(c);
  for (int i = 0; i < c->width; i++)
    tuple[i] = term_select(c->l->thread, condition, then[i], otherwise[i]);
  return tuple;
}

void shuffle_tuples(const Combining *c, Shuffle kind, Term *lane, int count, Tuple *tuples) {
  Lowering *l = c->l;
  for (int k = 0; k < count; k++)
    tuples[k] = duplicate(l->ctx, tuples[k], (size_t)c->width * sizeof(Term *));
  for (int i = 0; i < c->width; i++) {
    int bits = term_bits(operand(c->node, i)->type), per_word = max_int(32 / max_int(bits, 8), 1);
    for (int first = 0; first < count; first += per_word) {
      int packed = min_int(per_word, count - first);
      Term *elements[4], *word = tuples[first][i];
      for (int k = 0; k < packed; k++) elements[k] = tuples[first + k][i];
      if (packed > 1) pack_words(l->thread, packed, elements, &word);
      elements[0] = word = is_undefined(word) ? word : shuffle_term(l, kind, word, lane);
      if (packed > 1) unpack_words(l->thread, &word, bits, packed, elements);
      for (int k = 0; k < packed; k++) tuples[first + k][i] = elements[k];
    }
  }
}

const Node *commuting_node(const Combining *c) {
  const Region *body = region(c->node, 0);
  const Node *only = body->first;
  if (c->width != 1 || only->next != body->last || !has_trait(only, COMMUTES)) return NULL;
  bool takes_both = operand(only, 0) != operand(only, 1) && operand(only, 0)->region == body &&
                    operand(only, 1)->region == body;
  return takes_both && operand(body->last, 0) == result(only, 0) ? only : NULL;
}

// operands.c: writes a value where it is used, as briefly as the front end's rules allow.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "eject/writer.h"

const char *bound(Writer *w, Phrase phrase, Binding at_least) {
  return phrase.binding >= at_least ? phrase.text : FORMAT(w, "(%s)", phrase.text);
}

static uint64_t bits_of(const Value *constant) {
  return (uint64_t)constant->node->attributes.number;
}

// The shortest number that becomes these bits; NULL if none does.
static const char *float_literal(Writer *w, Scalar element, uint64_t bits) {
  double value = decode_float(element, bits);
  if (encode_float(element, isnan(value) ? NAN : value, ROUND_NEAREST, false) != bits) return NULL;
  if (!isfinite(value))
    return isnan(value) ? "float(\"nan\")" : value < 0 ? "-float(\"inf\")" : "float(\"inf\")";
  if (fabs(value) < 1e7 && value == (int)value) return FORMAT(w, "%.1f", value);
  for (int digits = 1;; digits++) {
    const char *text = FORMAT(w, "%.*g", digits, value);
    if (encode_float(element, strtod(text, NULL), ROUND_NEAREST, false) == bits)
      return strpbrk(text, ".e") ? text : FORMAT(w, "%s.0", text);
  }
}

static const char *literal(Writer *w, const Value *value) {
  if (!made_by(value, OP_CONST) || value->type->pointer_depth) return NULL;
  Scalar element = value->type->element;
  if (scalar_is_float(element)) return float_literal(w, element, bits_of(value));
  if (element == SCALAR_I1) return bits_of(value) ? "True" : "False";
  if (!scalar_is_signed(element)) return FORMAT(w, "%" PRIu64, bits_of(value));
  return FORMAT(w, "%" PRId64, sign_extend(bits_of(value), scalar_bits(element)));
}

// Would its number, standing alone, have its type?
static bool is_natural(const Value *constant) {
  Scalar element = constant->type->element;
  if (element != SCALAR_F32) return element == SCALAR_I1 || element == SCALAR_I32;
  double size = fabs(decode_float(element, bits_of(constant)));
  return size == 0 || !isfinite(size) || (size > FLT_MIN && size < FLT_MAX);
}

static Phrase filled(Writer *w, const char *scalar, const Value *like, bool is_whole) {
  const Type *type = like->type;
  const char *dtype = dtype_source(w, type);
  if (!is_whole || !is_tile(like))
    return (Phrase){FORMAT(w, "gl.full([], %s, %s)", scalar, dtype), BINDS_ALL, NULL};
  const LayoutName *name = layout_name_for(w, like);
  const char *shape = list_source(w, type->shape.rank, type->shape.extent),
             *layout = layout_source(w, name);
  if (made_by(like, OP_CONST) && !bits_of(like) && !type->pointer_depth)
    return (Phrase){FORMAT(w, "gl.%s(%s, %s, %s)",
                           like->node->attributes.flags ? "_undefined" : "zeros", shape, dtype,
                           layout),
                    BINDS_ALL, name};
  return (Phrase){FORMAT(w, "gl.full(%s, %s, %s, %s)", shape, scalar, dtype, layout), BINDS_ALL,
                  name};
}

static Phrase constant_phrase(Writer *w, const Value *value, bool is_whole) {
  const char *number = literal(w, value);
  if (!number)
    number = FORMAT(w, "gl.full([], 0x%" PRIx64 ", gl.uint%d).to(%s, bitcast=True)", bits_of(value),
                    element_bits(value->type), dtype_source(w, value->type));
  return filled(w, number, value, is_whole);
}

const char *number_source(Writer *w, const Value *value) {
  const char *number = is_tile(value) ? NULL : literal(w, value);
  return number ? number : phrase_of(w, value).text;
}

const char *natural_source(Writer *w, const Value *value) {
  return made_by(value, OP_CONST) && is_natural(value) ? number_source(w, value)
                                                       : phrase_of(w, value).text;
}

Phrase converted(Writer *w, Phrase tile, const Value *like) {
  const LayoutName *name = layout_name_for(w, like);
  return (Phrase){FORMAT(w, "gl.convert_layout(%s, %s)", tile.text, layout_source(w, name)),
                  BINDS_ALL, name};
}

// The front end stretches a tile by its layout's name, so that must be one for the whole.
static Phrase ready_to_stretch(Writer *w, const Value *whole) {
  Phrase narrow = phrase_of(w, operand(whole->node, 0));
  return name_fits(narrow.layout, whole->type) ? narrow : converted(w, narrow, whole);
}

static Phrase broadcast_phrase(Writer *w, const Value *whole) {
  const Value *narrow = operand(whole->node, 0);
  if (!is_tile(narrow)) return filled(w, phrase_of(w, narrow).text, whole, true);
  Phrase phrase = ready_to_stretch(w, whole);
  const Shape *shape = &whole->type->shape;
  return (Phrase){FORMAT(w, "%s.broadcast_to(%s)", bound(w, phrase, BINDS_ALL),
                         list_source(w, shape->rank, shape->extent)),
                  BINDS_ALL, phrase.layout};
}

Phrase phrase_of(Writer *w, const Value *value) {
  const Node *node = value->node;
  if (!node || !w->nodes[node->id].is_inlined) return read_variable(w, value);
  if (node->op == OP_CONST) return constant_phrase(w, value, true);
  if (node->op == OP_BROADCAST) return broadcast_phrase(w, value);
  if (is_signature_hint(w->kernel, node)) return phrase_of(w, operand(node, 0));
  return node_phrase(w, node);
}

static bool is_stretched(const Value *value) {
  return made_by(value, OP_CONST) || made_by(value, OP_BROADCAST);
}

// The operand that gives the others their shape and layout. It is written whole, unless
// `*is_narrow`: then the operands have every extent between them.
static int choose_leader(int count, Value *const *values, unsigned leeway, bool *is_narrow) {
  *is_narrow = false;
  if (leeway & FIRST_IS_WHOLE) return 0;
  int first_tile = -1, first_variable = -1;
  Shape joint = {.rank = values[0]->type->shape.rank};
  for (int i = count - 1; i >= 0; i--) {
    if (!values[i] || made_by(values[i], OP_CONST)) continue;
    first_variable = i;
    const Value *own = is_stretched(values[i]) ? operand(values[i]->node, 0) : values[i];
    for (int d = 0; d < own->type->shape.rank; d++)
      joint.extent[d] = max_int(joint.extent[d], own->type->shape.extent[d]);
    if (is_tile(own)) first_tile = i;
  }
  for (int i = 0; i < count; i++)
    if (values[i] && !is_stretched(values[i])) return i;
  *is_narrow = first_tile >= 0 && shape_equal(&joint, &values[0]->type->shape);
  return max_int(first_tile >= 0 ? first_tile : first_variable, 0);
}

static bool has_tensor_beside(int count, Value *const *values, const Value *constant) {
  for (int i = 0; i < count; i++)
    if (values[i] && !made_by(values[i], OP_CONST) &&
        (values[i]->type == constant->type || values[i]->type->pointer_depth))
      return true;
  return false;
}

static Phrase number_phrase(Writer *w, const Value *constant, bool has_tensor, unsigned leeway) {
  const char *number = literal(w, constant);
  const Type *type = constant->type;
  bool is_promoted = !is_float(type) && element_bits(type) >= 32 && bits_of(constant) <= INT32_MAX;
  if (!number || !(is_natural(constant) || (has_tensor && (leeway & NUMBERS_ADAPT || is_promoted))))
    return constant_phrase(w, constant, false);
  return (Phrase){number, BINDS_SIGN, NULL};
}

const LayoutName *phrase_together(Writer *w, int count, Value *const *values, unsigned leeway,
                                  Phrase *phrases) {
  bool is_narrow;
  int leader = choose_leader(count, values, leeway, &is_narrow);
  for (int i = 0; i < count; i++) {
    const Value *value = values[i];
    if (!value) phrases[i] = (Phrase){0};
    else if (i == leader) phrases[i] = is_narrow ? ready_to_stretch(w, value) : phrase_of(w, value);
    else if (made_by(value, OP_CONST))
      phrases[i] = number_phrase(w, value, has_tensor_beside(count, values, value), leeway);
    else phrases[i] = phrase_of(w, is_stretched(value) ? operand(value->node, 0) : value);
  }
  return phrases[leader].layout;
}

const char *operand_source(Writer *w, const Node *node, int index) {
  return operand(node, index) ? phrase_of(w, operand(node, index)).text : "None";
}

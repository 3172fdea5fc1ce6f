// merge.c: what branches and loops share: matching the objects of two paths, and the flow.
//
// `break`, `continue` and `return` never jump. They set the state's flow, which is a constant where
// every path agrees and a run-time value elsewhere, and what follows runs only where it is FLOW_ON.
#include <math.h>
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

static bool holds_number(const Type *type, const Object *number) {
  if (type->kind != TYPE_TILE || type->shape.rank || type->pointer_depth) return false;
  if (is_float(type)) return true;
  if (!is_whole_number(number)) return false;
  int bits = scalar_bits(type->element) - scalar_is_signed(type->element);
  Wide limit = (Wide)1 << bits;
  return number->integer < limit &&
         number->integer >= (scalar_is_signed(type->element) ? -limit : 0);
}

static bool same_number(Evaluator *ev, Object *a, Object *b) {
  if (a->kind != b->kind) return false;
  if (a->kind != OBJECT_FLOAT) return objects_equal(ev, a, b);
  return (a->real == b->real && signbit(a->real) == signbit(b->real)) ||
         (isnan(a->real) && isnan(b->real));
}

static Object *number_pattern(Evaluator *ev, Object *number, Object *other) {
  if (is_tensor(other)) return holds_number(other->type, number) ? other : NULL;
  if (!is_number(other)) return NULL;
  if (same_number(ev, number, other)) return number;
  Object *first = to_tensor(ev, number), *second = to_tensor(ev, other);
  bool first_is_wider = element_bits(first->type) >= element_bits(second->type);
  if (first_is_wider && holds_number(first->type, other)) return first;
  return holds_number(second->type, number) ? second
         : holds_number(first->type, other) ? first
                                            : NULL;
}

static bool same_structure(const Object *a, const Object *b) {
  if (a->count != b->count || !a->depth || !b->depth) return false;
  if (a->kind != b->kind && !(is_sequence(a) && is_sequence(b))) return false;
  if (a->kind == OBJECT_RECORD && a->record_class != b->record_class) return false;
  for (int i = 0; a->names && b->names && i < a->count; i++)
    if (strcmp(a->names[i], b->names[i]) != 0) return false;
  return true;
}

Object *common_pattern(Evaluator *ev, Object *a, Object *b) {
  if (a == b) return a;
  if (is_number(a)) return number_pattern(ev, a, b);
  if (is_number(b)) return number_pattern(ev, b, a);
  if (is_tensor(a) || is_tensor(b))
    return a->kind == b->kind && a->type == b->type && a->is_const == b->is_const ? a : NULL;
  if (!same_structure(a, b)) return objects_equal(ev, a, b) ? a : NULL;
  // The numbers in a record, such as a layout's, are part of its type.
  bool numbers_may_differ = a->kind != OBJECT_RECORD;
  Object **items = NEW_ARRAY(ev->ctx, Object *, a->count);
  bool is_a = true;
  for (int i = 0; i < a->count; i++) {
    Object *x = a->items[i], *y = b->items[i];
    items[i] = common_pattern(ev, x, y);
    if (!items[i]) return NULL;
    if (items[i]->is_dynamic && !x->is_dynamic && !y->is_dynamic && !numbers_may_differ)
      return NULL;
    is_a &= items[i] == x;
  }
  return is_a ? a : with_items(ev, a, items);
}

void flatten_as(Evaluator *ev, Object *object, const Object *pattern, Values *values) {
  if (is_tensor(pattern)) {
    if (!is_tensor(object)) object = cast_tensor(ev, object, type_object(ev, pattern->type, NULL));
    PUSH(ev->ctx, *values, object->value);
  }
  for (int i = 0; pattern->is_dynamic && i < pattern->count; i++)
    flatten_as(ev, object->items[i], pattern->items[i], values);
}

Value *placeholder_like(Evaluator *ev, const Value *value) {
  if (value->type->kind != TYPE_TILE)
    REJECT(ev,
           "a buffer or descriptor made here cannot be returned from a run-time loop or branch");
  return build_bits(ev->b, value->type, 0);
}

bool has_placeholders(const Object *object) {
  if (is_tensor(object)) return object->type->kind == TYPE_TILE;
  for (int i = 0; object->is_dynamic && i < object->count; i++)
    if (!has_placeholders(object->items[i])) return false;
  return true;
}

Value *flow_value(Evaluator *ev, const State *state) {
  return is_power_of_two(state->flows) ? build_i32(ev->b, (int)state->flows) : state->flow;
}

Value *flow_is(Evaluator *ev, Flow flow) {
  Value *taken = flow_value(ev, &ev->session->frame->state);
  return build_with(ev->b, OP_EQ, taken, flow);
}

void redirect_flow(Evaluator *ev, Flow from, Flow to) {
  State *state = &ev->session->frame->state;
  if (from == to || !(state->flows & from)) return;
  unsigned flows = (state->flows & ~from) | to;
  if (!is_power_of_two(flows)) {
    Value *is_from = flow_is(ev, from);
    state->flow = build_select(ev->b, is_from, build_i32(ev->b, to), state->flow);
  }
  state->flows = flows;
}

Builder enter_region(Evaluator *ev, Region *inner) {
  if (++ev->session->regions > LIMIT_REGION_DEPTH)
    reject_limit(ev, "the nesting of run-time branches and loops", LIMIT_REGION_DEPTH);
  Builder outer = *ev->b;
  *ev->b = builder_in(&outer, inner);
  return outer;
}

void leave_region(Evaluator *ev, Builder outer) {
  ev->session->regions--;
  *ev->b = outer;
}

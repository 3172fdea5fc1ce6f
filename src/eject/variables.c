// variables.c: gives values Python's variables, under their author's names.
//
// A variable takes a new value only in the region that it belongs to, once the old one is no longer
// needed. So the front end finds nothing carried or merged but what the kernel carries or merges.
#include <ctype.h>
#include <string.h>

#include "eject/writer.h"

struct Variable {
  const Region *scope; // NULL: it is never assigned again
  int needed_until;
  bool is_carried; // so it goes only to a value that asks for its very name
};

static Variable *find_variable(const Writer *w, const char *name) {
  return map_get(&w->variables, name, strlen(name));
}

// Would the front end still see a variable of that region? It merges those of an `if`'s two arms.
static bool is_open(const Writer *w, const Region *scope) {
  for (const Region *r = w->region; r; r = r->owner ? r->owner->parent : NULL) {
    if (r == scope) return true;
    if (!r->owner || r->owner->op != OP_IF || r == region(r->owner, 0)) continue;
    for (const Region *s = scope; s->owner; s = s->owner->parent)
      if (s == region(r->owner, 0)) return true;
  }
  return false;
}

// A position of 0 asks for a name that has never been used.
static bool is_free(const Writer *w, const Variable *variable, int position, bool is_wished) {
  if (!variable) return true;
  if (!variable->scope || !position) return false;
  if (variable->scope != w->region) return !is_open(w, variable->scope);
  return variable->needed_until <= position && (is_wished || !variable->is_carried);
}

static const char *take_name(Writer *w, const char *wish, Variable variable, int position) {
  char *stem = (char *)FORMAT(w, "%s", wish);
  for (char *c = stem; *c; c++)
    if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c)) *c = '_';
  const char *name = stem;
  for (int n = 2; !is_free(w, find_variable(w, name), position, name == stem); n++)
    name = FORMAT(w, "%s_%d", stem, n);
  *map_slot(w->ctx, &w->variables, name, strlen(name)) =
      duplicate(w->ctx, &variable, sizeof variable);
  return name;
}

const char *reserve_name(Writer *w, const char *wish) {
  return take_name(w, wish, (Variable){0}, 0);
}

static void suggest(Writer *w, const Value *value, const char *role) {
  if (value && !note_of(w, value)->role) note_of(w, value)->role = role;
}

// The parameter that an address or a descriptor comes from.
static const char *origin_of(const Value *value) {
  while (value->node && value->node->operands.count && value->type->kind != TYPE_BUFFER)
    value = operand(value->node, 0);
  return value->name;
}

static void suggest_for_copy(Writer *w, const Node *copy, int buffer_index, int first_coordinate) {
  Value *buffer = viewed_buffer(operand(copy, buffer_index));
  if (!buffer->name) buffer->name = origin_of(operand(copy, 0));
  for (int i = first_coordinate; i < copy->operands.count; i++)
    suggest(w, operand(copy, i), "start");
}

static void suggest_for_loop(Writer *w, const Node *loop) {
  const Region *body = region(loop, 0);
  suggest(w, argument(body, 0), "step");
  for (int i = 1; i < body->arguments.count; i++) {
    const Value *next = operand(body->last, i - 1);
    int64_t advance;
    if (made_by(next, OP_ADD) && operand(next->node, 0) == argument(body, i) &&
        constant_integer(operand(next->node, 1), &advance))
      suggest(w, argument(body, i), advance == 1 ? "trip" : "advance");
  }
}

static void suggest_for_operands(Writer *w, const Node *node) {
  switch (node->op) {
  case OP_BUFFER_INDEX: suggest(w, operand(node, 1), "slot"); break;
  case OP_MBARRIER_WAIT: suggest(w, operand(node, 2), "phase"); break;
  case OP_MBARRIER_EXPECT: suggest(w, viewed_buffer(operand(node, 0)), "full"); break;
  case OP_MBARRIER_ARRIVE: suggest(w, viewed_buffer(operand(node, 0)), "empty"); break;
  case OP_GROUP_MMA:
  case OP_WARP_MMA:
  case OP_SCALAR_DOT: suggest(w, result(node, 0), "product"); break;
  case OP_FOR: suggest_for_loop(w, node); break;
  case OP_PROGRAM_ID: suggest(w, result(node, 0), "program"); break;
  case OP_TMA_LOAD: suggest_for_copy(w, node, 1, 4); break;
  case OP_TMA_STORE: suggest_for_copy(w, node, 1, 2); break;
  case OP_COPY_ASYNC: suggest_for_copy(w, node, 2, 3); break;
  case OP_BUFFER_STORE:
    if (!operand(node, 0)->name) operand(node, 0)->name = operand(node, 1)->name;
    break;
  case OP_MAKE_DESCRIPTOR:
    for (int i = 1; i < node->operands.count; i++) suggest(w, operand(node, i), "extent");
    if (operand(node, 0)->name)
      suggest(w, result(node, 0), FORMAT(w, "%s_desc", operand(node, 0)->name));
    break;
  default: break;
  }
}

void suggest_roles(Writer *w) {
  const Region *body = w->kernel->body;
  for (const Node *node = body->first; node; node = next_nested(node, body))
    suggest_for_operands(w, node);
}

static const char *known_name(const Writer *w, const Value *value) {
  return value->name ? value->name : note_of(w, value)->role;
}

// The loop variable that the value is on its way to, or NULL.
static const Value *carried_as(const Writer *w, const Value *value) {
  const Node *user = note_of(w, value)->uses == 1 ? note_of(w, value)->user : NULL;
  if (user && user->op == OP_GROUP_WAIT)
    for (int i = 0; i < user->operands.count; i++)
      if (operand(user, i) == value) return carried_as(w, result(user, i));
  const Region *body = defining_region(value);
  const Node *owner = body->owner;
  for (int i = 0; owner && i < body->last->operands.count; i++) {
    if (operand(body->last, i) != value) continue;
    if (owner->op == OP_FOR) return argument(body, i + 1);
    if (owner->op == OP_WHILE && body == region(owner, 1)) return argument(body, i);
  }
  return NULL;
}

static const char *name_by_type(const Type *type) {
  if (type->kind != TYPE_TILE) return type->kind == TYPE_BUFFER ? "buffer" : "desc";
  if (type->pointer_depth) return type->shape.rank ? "pointers" : "pointer";
  if (type->element == SCALAR_I1) return type->shape.rank ? "mask" : "holds";
  if (is_float(type)) return type->shape.rank ? "tile" : "value";
  return type->shape.rank ? "numbers" : "number";
}

static const char *wish_for(Writer *w, const Value *value) {
  const Type *type = value->type;
  const Node *node = value->node;
  if (is_buffer(value) && value->name)
    return FORMAT(w, "%s_%s", value->name,
                  type->shape.rank > type->shared->dims.rank ? "ring" : "buffer");
  if (value->name) return value->name;
  const Value *carried = node ? carried_as(w, value) : NULL;
  if (carried && note_of(w, carried)->carrier) return note_of(w, carried)->carrier;
  if (note_of(w, value)->role) return note_of(w, value)->role;
  int64_t step;
  if (made_by(value, OP_ADD) && constant_integer(operand(node, 1), &step) && step == 1 &&
      note_of(w, operand(node, 0))->carrier)
    return FORMAT(w, "next_%s", note_of(w, operand(node, 0))->carrier);
  const Value *source = NULL;
  if (node && (node->op == OP_CONVERT || node->op == OP_GROUP_WAIT))
    source = operand(node, value->index);
  if (node && node->op == OP_BUFFER_LOAD) source = viewed_buffer(operand(node, 0));
  if (!node && value->index && value->region->owner->op == OP_FOR) {
    const Node *loop = value->region->owner;
    source = result(loop, value->index - 1);
    if (!known_name(w, source)) source = operand(value->region->last, value->index - 1);
    if (!known_name(w, source)) source = operand(loop, value->index + 2);
  }
  return source && known_name(w, source) ? known_name(w, source) : name_by_type(type);
}

const char *hold(Writer *w, const Value *value, int position) {
  ValueNote *note = note_of(w, value);
  Variable variable = {w->region, max_int(note->last_use, position + 1), false};
  note->carrier = take_name(w, wish_for(w, value), variable, position);
  note->phrase = (Phrase){note->carrier, BINDS_ALL, NULL};
  return note->carrier;
}

void pass_variable(Writer *w, const Value *earlier, const Value *value, const Region *scope) {
  ValueNote *note = note_of(w, value);
  note->carrier = note_of(w, earlier)->carrier;
  note->phrase = (Phrase){note->carrier, BINDS_ALL, NULL};
  *find_variable(w, note->carrier) = (Variable){scope, note->last_use, scope != w->region};
}

Phrase read_variable(Writer *w, const Value *value) {
  const ValueNote *note = note_of(w, value);
  REQUIRE(w->ctx, NULL, note->carrier);
  const Region *home = defining_region(value);
  for (Routine *r = w->routine; r->outer && !is_inside(home, r->body->owner); r = r->outer) {
    int i = 0;
    while (i < r->captures.count && strcmp(r->captures.items[i], note->carrier) != 0) i++;
    if (i == r->captures.count) PUSH(w->ctx, r->captures, note->carrier);
  }
  return note->phrase;
}

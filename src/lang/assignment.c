// assignment.c: binds values to targets.
//
// Objects never change, so assigning to `x[i]` or `x.field` binds `x` to a changed copy.
#include <string.h>

#include "lang/evaluator.h"

static bool in_jit_function(const Evaluator *ev) { return ev->session->frame->function->is_jit; }

Object *assigned_value(Evaluator *ev, Object *value) {
  if (!in_jit_function(ev)) return value;
  if (is_number(value)) return to_tensor(ev, value);
  if (!is_sequence(value)) return value;
  Object **items = NEW_ARRAY(ev->ctx, Object *, value->count);
  for (int i = 0; i < value->count; i++) items[i] = assigned_value(ev, value->items[i]);
  return with_items(ev, value, items);
}

// A bare `name: tl.constexpr` holds for the next assignment to the name.
static bool take_declaration(Frame *frame, const char *name) {
  for (int i = 0; i < frame->declared_constexpr.count; i++) {
    const char **declared = &frame->declared_constexpr.items[i];
    if (strcmp(*declared, name) != 0) continue;
    *declared = frame->declared_constexpr.items[--frame->declared_constexpr.count];
    return true;
  }
  return false;
}

static void assign(Evaluator *ev, const Ast *target, Object *value, bool is_plain);

static void unpack(Evaluator *ev, Asts targets, Object *value, bool is_plain) {
  Object *items = iterate(ev, value);
  int starred = -1, extra = items->count - targets.count;
  for (int i = 0; i < targets.count; i++)
    if (targets.items[i]->kind == AST_STARRED) starred = i;
  if (starred < 0 ? extra != 0 : extra < -1)
    REJECT(ev, "cannot unpack %d values into %d targets", items->count, targets.count);
  for (int i = 0; i < targets.count; i++) {
    const Ast *target = targets.items[i];
    if (i == starred)
      assign(ev, target->value, list_object(ev, extra + 1, items->items + i), is_plain);
    else assign(ev, target, items->items[i > starred ? i + extra : i], is_plain);
  }
}

static Object *with_attribute(Evaluator *ev, Object *owner, const char *name, Object *value) {
  if (owner->kind != OBJECT_RECORD || !owner->user_class)
    REJECT(ev, "cannot assign to an attribute of %s", describe_object(ev, owner));
  return with_field(ev, owner, name, value);
}

static bool is_place(const Ast *ast) {
  if (ast->kind == AST_ATTRIBUTE) return is_place(ast->attribute.value);
  return ast->kind == AST_SUBSCRIPT ? is_place(ast->subscript.value) : ast->kind == AST_NAME;
}

void store_receiver(Evaluator *ev, const Ast *receiver, Object *value) {
  if (!is_place(receiver)) return;
  if (receiver->kind == AST_NAME) {
    bind_name(ev, receiver->name, value);
  } else if (receiver->kind == AST_ATTRIBUTE) {
    Object *owner = evaluate(ev, receiver->attribute.value);
    store_receiver(ev, receiver->attribute.value,
                   with_attribute(ev, owner, receiver->attribute.name, value));
  } else {
    Object *owner = evaluate(ev, receiver->subscript.value);
    Object *index = evaluate(ev, receiver->subscript.index);
    store_receiver(ev, receiver->subscript.value, set_item(ev, owner, index, value));
  }
}

static void assign(Evaluator *ev, const Ast *target, Object *value, bool is_plain) {
  if (target->kind == AST_TUPLE || target->kind == AST_LIST) {
    unpack(ev, target->items, value, is_plain);
  } else if (target->kind == AST_NAME) {
    if (is_plain && !take_declaration(ev->session->frame, target->name))
      value = assigned_value(ev, value);
    bind_name(ev, target->name, value);
  } else if (target->kind == AST_ATTRIBUTE && in_jit_function(ev)) {
    REJECT(ev, "attribute assignment is not supported in a kernel\n"
               "hint: aggregates are values; make a new one with the field changed");
  } else if (is_place(target)) {
    store_receiver(ev, target, value);
  } else {
    REJECT(ev, "only part of a variable can be assigned to");
  }
}

void assign_target(Evaluator *ev, const Ast *target, Object *value) {
  assign(ev, target, value, false);
}

Object *run_named_expression(Evaluator *ev, const Ast *expression) {
  assign(ev, expression->assign.target, evaluate(ev, expression->assign.value), true);
  return local_value(ev->session->frame, expression->assign.target->name);
}

const char *annotation_name(const Ast *annotation) {
  if (!annotation) return "";
  if (annotation->kind == AST_NAME) return annotation->name;
  if (annotation->kind == AST_ATTRIBUTE) return annotation->attribute.name;
  if (annotation->kind != AST_STRING) return "";
  const char *dot = strrchr(annotation->string.bytes, '.');
  return dot ? dot + 1 : annotation->string.bytes;
}

static bool says_constexpr(Evaluator *ev, const Ast *annotation) {
  if (!strcmp(annotation_name(annotation), "constexpr")) return true;
  if (annotation->kind != AST_NAME || !in_jit_function(ev)) return false;
  Object *meaning = evaluate(ev, annotation);
  return meaning->kind == OBJECT_BUILTIN && builtin_is_named(meaning->builtin, "constexpr");
}

static void run_annotated(Evaluator *ev, const Ast *statement) {
  Frame *frame = ev->session->frame;
  const Ast *target = statement->assign.target;
  bool is_constexpr = target->kind == AST_NAME && says_constexpr(ev, statement->assign.annotation);
  if (!statement->assign.value) {
    if (is_constexpr) PUSH(ev->ctx, frame->declared_constexpr, target->name);
    return;
  }
  Object *value = evaluate(ev, statement->assign.value);
  bool binds_once = in_jit_function(ev) && !frame->unrolled_loops;
  if (is_constexpr && binds_once && local_value(frame, target->name))
    REJECT(ev, "%s is already defined. constexpr cannot be reassigned.", target->name);
  assign(ev, target, value, !is_constexpr);
}

void run_assignment(Evaluator *ev, const Ast *statement) {
  if (statement->kind == AST_ANNOTATED) {
    run_annotated(ev, statement);
  } else if (statement->kind == AST_AUGMENTED) {
    Object *old = evaluate(ev, statement->assign.target);
    Object *fresh =
        apply_binary(ev, statement->assign.op, old, evaluate(ev, statement->assign.value));
    assign(ev, statement->assign.target, fresh, true);
  } else {
    Object *value = evaluate(ev, statement->assign.value);
    for (int i = 0; i < statement->assign.targets.count; i++)
      assign(ev, statement->assign.targets.items[i], value, true);
  }
}

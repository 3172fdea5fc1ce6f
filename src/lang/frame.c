// frame.c: a function's variables, and how a name is resolved.
#include <string.h>

#include "lang/evaluator.h"

Frame *new_frame(Evaluator *ev, Function *function) {
  Frame *frame = NEW(ev->ctx, Frame);
  frame->function = function;
  frame->caller = ev->b->at;
  frame->state.flows = FLOW_ON;
  return frame;
}

Span place_of(Evaluator *ev, const Ast *ast) {
  const Frame *frame = ev->session->frame;
  const Function *function = frame->function;
  const Ast *scope = function->ast;
  const char *name = !scope                     ? "<module>"
                     : scope->kind == AST_CLASS ? scope->class_definition.name
                                                : scope->function.name;
  Location *place = NEW(ev->ctx, Location);
  *place = (Location){function->source, ast->line, ast->column, name, frame->caller};
  return place;
}

int find_slot(const Frame *frame, const char *name) {
  for (int slot = frame->names.count - 1; slot >= 0; slot--) {
    const char *other = frame->names.items[slot];
    if (other[0] == name[0] && !strcmp(other, name)) return slot;
  }
  return -1;
}

Variable variable_at(const State *state, int slot) {
  return slot >= 0 && slot < state->variables.count ? state->variables.items[slot] : (Variable){0};
}

void set_variable(Evaluator *ev, State *state, int slot, Variable variable) {
  while (state->variables.count <= slot) PUSH(ev->ctx, state->variables, (Variable){0});
  state->variables.items[slot] = variable;
}

// A search costs steps, so that a function with very many names meets a limit and not a wait.
static int charged_slot(Evaluator *ev, const Frame *frame, const char *name) {
  spend_steps(ev, frame->names.count / 128);
  return find_slot(frame, name);
}

void bind_name(Evaluator *ev, const char *name, Object *value) {
  Frame *frame = ev->session->frame;
  int slot = charged_slot(ev, frame, name);
  if (slot < 0) {
    slot = frame->names.count;
    PUSH(ev->ctx, frame->names, name);
  }
  if (value && is_tensor(value) && !value->value->name) value->value->name = name;
  set_variable(ev, &frame->state, slot, (Variable){.value = value});
}

Object *local_value(const Frame *frame, const char *name) {
  return variable_at(&frame->state, find_slot(frame, name)).value;
}

static Object *find_global(Evaluator *ev, Function *function, const char *name) {
  Object *value = map_get(&function->globals, name, strlen(name));
  if (value) return value;
  if (function->host_handle) value = host_find(ev, KILN_FIND_GLOBAL, function->host_handle, name);
  if (function->module)
    value = top_level_value(ev, function->module, name, function->visible_statements);
  if (!value) value = module_member(ev, builtin_module(ev, "builtins"), name);
  if (!value && function->fallback) value = module_member(ev, function->fallback, name);
  *map_slot(ev->ctx, &function->globals, name, strlen(name)) = value;
  return value;
}

static _Noreturn void reject_undefined(Evaluator *ev, const char *name) {
  const Frame *frame = ev->session->frame;
  Guess guess = {.wanted = name};
  for (int slot = 0; slot < frame->names.count; slot++)
    if (variable_at(&frame->state, slot).value)
      consider_name(&guess, frame->names.items[slot], strlen(frame->names.items[slot]));
  REJECT(ev, "%s is not defined%s", name, spelling_hint(ev, &guess));
}

Object *read_name(Evaluator *ev, const Ast *name) {
  Frame *frame = ev->session->frame;
  Variable variable = {0};
  for (const Frame *scope = frame; scope && !variable.loss; scope = scope->function->outer) {
    variable = variable_at(&scope->state, charged_slot(ev, scope, name->name));
    if (variable.value) return variable.value;
  }
  Span outer = ev->b->at;
  ev->b->at = place_of(ev, name);
  if (variable.loss) REJECT(ev, "%s is not defined here: %s", name->name, variable.loss);
  Object *value = find_global(ev, frame->function, name->name);
  if (!value) reject_undefined(ev, name->name);
  ev->b->at = outer;
  return value;
}

State copy_state(Evaluator *ev, const State *state) {
  State copy = *state;
  int count = state->variables.count;
  spend_steps(ev, count / 16);
  copy.variables.items = NEW_ARRAY(ev->ctx, Variable, count);
  copy.variables.capacity = count;
  for (int slot = 0; slot < count; slot++)
    copy.variables.items[slot] = state->variables.items[slot];
  return copy;
}

typedef struct {
  void (*note)(const char *name, void *state);
  void *state;
} NameVisitor;

static void visit_target(const Ast *target, void *state) {
  NameVisitor *visitor = state;
  if (target->kind == AST_NAME) visitor->note(target->name, visitor->state);
  else if (target->kind == AST_SUBSCRIPT) visit_target(target->subscript.value, state);
  else if (target->kind == AST_ATTRIBUTE) visit_target(target->attribute.value, state);
  else if (target->kind == AST_TUPLE || target->kind == AST_LIST || target->kind == AST_STARRED)
    visit_children(target, visit_target, state);
}

static void visit_bindings(const Ast *ast, void *state) {
  NameVisitor *visitor = state;
  switch (ast->kind) {
  case AST_FUNCTION: visitor->note(ast->function.name, visitor->state); return;
  case AST_CLASS: visitor->note(ast->class_definition.name, visitor->state); return;
  case AST_ALIAS:
    visitor->note(ast->alias.as ? ast->alias.as : ast->alias.name, visitor->state);
    return;
  case AST_LAMBDA: return;
  case AST_FOR: visit_target(ast->loop.target, state); break;
  case AST_ASSIGN:
    for (int i = 0; i < ast->assign.targets.count; i++)
      visit_target(ast->assign.targets.items[i], state);
    break;
  case AST_AUGMENTED:
  case AST_ANNOTATED:
  case AST_NAMED:
  case AST_WITH_ITEM:
    if (ast->assign.target) visit_target(ast->assign.target, state);
    break;
  default: break;
  }
  visit_children(ast, visit_bindings, state);
}

void visit_bound_names(const Ast *statement, void (*note)(const char *name, void *state),
                       void *state) {
  visit_bindings(statement, &(NameVisitor){note, state});
}

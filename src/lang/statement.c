// statement.c: runs statements and blocks.
#include "lang/evaluator.h"

static void leave_by(Evaluator *ev, Flow flow) {
  Frame *frame = ev->session->frame;
  if (flow != FLOW_RETURN && !frame->loops) REJECT(ev, "this statement must be inside a loop");
  frame->state.flows = flow;
}

static void run_return(Evaluator *ev, const Ast *statement) {
  Object *value = statement->value ? evaluate(ev, statement->value) : none_object(ev);
  ev->session->frame->state.returned = value;
  ev->session->frame->state.returned_at = ev->b->at;
  leave_by(ev, FLOW_RETURN);
}

// Returns whether it ran `rest` too.
static bool run_if(Evaluator *ev, const Ast *statement, Block rest) {
  Block then = block_of(statement->branch.body, FLOW_ON);
  Block otherwise = block_of(statement->branch.otherwise, FLOW_ON);
  Object *test = evaluate(ev, statement->branch.test);
  if (is_tensor(test)) return run_branch(ev, scalar_condition(ev, test), then, otherwise, rest);
  run_block(ev, truth_of(ev, test) ? then : otherwise);
  return false;
}

static void run_assert(Evaluator *ev, const Ast *statement) {
  const Ast *message = statement->assertion.message;
  Object *test = evaluate(ev, statement->assertion.test);
  if (!is_tensor(test) && truth_of(ev, test)) return;
  const char *text = message ? object_str(ev, evaluate(ev, message)) : "";
  if (!ev->session->frame->function->is_jit) REJECT(ev, "assertion failed: %s", text);
  if (!is_tensor(test)) test = bool_object(ev, false);
  call_named(ev, "language.device_assert", OBJECTS(test, string_object(ev, text)));
}

static _Noreturn void run_raise(Evaluator *ev, const Ast *statement) {
  const Ast *exception = statement->raise.exception;
  const char *message = "";
  if (exception && exception->kind == AST_CALL) {
    Asts arguments = exception->call.arguments;
    if (arguments.count) message = object_str(ev, evaluate(ev, arguments.items[0]));
    exception = exception->call.callee;
  }
  REJECT(ev, "compilation reached 'raise %s'%s%s", annotation_name(exception), *message ? ": " : "",
         message);
}

static void run_with(Evaluator *ev, const Ast *statement) {
  Objects managers = {0};
  for (int i = 0; i < statement->with.items.count; i++) {
    const Ast *item = statement->with.items.items[i];
    Object *manager = evaluate(ev, item->assign.value);
    Object *entered = call_object(ev, get_attribute(ev, manager, "__enter__"), 0, NULL);
    if (item->assign.target) assign_target(ev, item->assign.target, entered);
    PUSH(ev->ctx, managers, manager);
  }
  run_block(ev, block_of(statement->with.body, FLOW_ON));
  Object *none = none_object(ev);
  for (int i = managers.count - 1; i >= 0; i--)
    call_object(ev, get_attribute(ev, managers.items[i], "__exit__"), OBJECTS(none, none, none));
}

static void run_delete(Evaluator *ev, const Ast *statement) {
  for (int i = 0; i < statement->items.count; i++) {
    const Ast *target = statement->items.items[i];
    if (target->kind != AST_NAME) REJECT(ev, "only a variable can be deleted");
    bind_name(ev, target->name, NULL);
  }
}

// What only plain Python may do. Returns whether the statement is one of those.
static bool run_plain_python(Evaluator *ev, const Ast *statement) {
  switch (statement->kind) {
  case AST_FUNCTION: bind_name(ev, statement->function.name, define_function(ev, statement)); break;
  case AST_CLASS:
    bind_name(ev, statement->class_definition.name, define_class(ev, statement));
    break;
  case AST_IMPORT:
  case AST_IMPORT_FROM: run_import(ev, statement); break;
  case AST_TRY: // an error ends the compilation, so no handler ever runs
    run_block(ev, block_of(statement->attempt.body, FLOW_ON));
    run_block(ev, block_of(statement->attempt.otherwise, FLOW_ON));
    return !statement->attempt.finally.count;
  default: return false;
  }
  return true;
}

static void run_simple(Evaluator *ev, const Ast *statement) {
  switch (statement->kind) {
  case AST_PASS: break;
  case AST_EXPRESSION: evaluate(ev, ev->session->dropped = statement->value); break;
  case AST_ASSIGN:
  case AST_AUGMENTED:
  case AST_ANNOTATED: run_assignment(ev, statement); break;
  case AST_RETURN: run_return(ev, statement); break;
  case AST_BREAK: leave_by(ev, FLOW_BREAK); break;
  case AST_CONTINUE: leave_by(ev, FLOW_CONTINUE); break;
  case AST_FOR: run_for(ev, statement); break;
  case AST_WHILE: run_while(ev, statement); break;
  case AST_WITH: run_with(ev, statement); break;
  case AST_ASSERT: run_assert(ev, statement); break;
  case AST_RAISE: run_raise(ev, statement);
  case AST_DELETE: run_delete(ev, statement); break;
  default:
    if (!ev->session->frame->function->is_jit && run_plain_python(ev, statement)) break;
    if (statement->kind == AST_FUNCTION)
      REJECT(ev, "nested function definitions are not allowed inside a kernel\n"
                 "hint: use a lambda, or move it to the module and decorate it with @jit");
    REJECT(ev, "%s is not supported in a kernel", ast_kind_info[statement->kind].description);
  }
}

// Returns whether it ran `rest` too.
static bool run_statement(Evaluator *ev, const Ast *statement, Block rest) {
  Span outer = ev->b->at;
  ev->b->at = place_of(ev, statement);
  enter_nesting(ev);
  bool ran_rest = false;
  if (statement->kind == AST_IF) ran_rest = run_if(ev, statement, rest);
  else run_simple(ev, statement);
  leave_nesting(ev);
  ev->b->at = outer;
  return ran_rest;
}

void execute(Evaluator *ev, const Ast *statement) {
  run_statement(ev, statement, (Block){.ending = FLOW_ON});
}

static void run_live_block(Evaluator *ev, const void *block) {
  run_block(ev, *(const Block *)block);
}

void run_block(Evaluator *ev, Block block) {
  const State *state = &ev->session->frame->state;
  while (block.count && state->flows == FLOW_ON) {
    const Ast *statement = *block.statements++;
    block.count--;
    if (run_statement(ev, statement, block)) return;
  }
  if (block.count) run_where_live(ev, run_live_block, &block);
  else redirect_flow(ev, FLOW_ON, block.ending);
}

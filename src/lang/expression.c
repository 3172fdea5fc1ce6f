// expression.c: evaluates expressions.
#include "lang/evaluator.h"

static Object *evaluate_optional(Evaluator *ev, const Ast *expression) {
  return expression ? evaluate(ev, expression) : none_object(ev);
}

static Object *integer_literal(Evaluator *ev, const Ast *literal) {
  if (!literal->integer.too_large && !(literal->integer.value >> 127))
    return integer_object(ev, (Wide)literal->integer.value);
  const Source *source = ev->session->frame->function->source;
  return parse_integer(ev, source->text + literal->start, literal->end - literal->start);
}

static void append_items(Evaluator *ev, Asts expressions, Objects *items) {
  for (int i = 0; i < expressions.count; i++) {
    const Ast *expression = expressions.items[i];
    if (expression->kind != AST_STARRED) {
      PUSH(ev->ctx, *items, evaluate(ev, expression));
      continue;
    }
    Object *several = iterate(ev, evaluate(ev, expression->value));
    spend_steps(ev, several->count);
    for (int j = 0; j < several->count; j++) PUSH(ev->ctx, *items, several->items[j]);
  }
}

static Object *evaluate_sequence(Evaluator *ev, const Ast *display, ObjectKind kind) {
  Objects items = {0};
  append_items(ev, display->items, &items);
  return compound_object(ev, kind, NULL, items.count, items.items);
}

static Object *unpacked_dict(Evaluator *ev, const Ast *expression) {
  Object *dict = evaluate(ev, expression);
  if (dict->kind != OBJECT_DICT) REJECT(ev, "** needs a dict, got %s", describe_object(ev, dict));
  return dict;
}

static Object *add_entry(Evaluator *ev, Object *dict, const Ast *key, const Ast *value) {
  Object *name = evaluate(ev, key);
  return set_item(ev, dict, name, evaluate(ev, value));
}

static Object *evaluate_dict(Evaluator *ev, const Ast *display) {
  Object *dict = dict_object(ev, NULL, 0, NULL);
  for (int i = 0; i < display->dict.keys.count; i++) {
    const Ast *key = display->dict.keys.items[i], *value = display->dict.values.items[i];
    if (key) {
      dict = add_entry(ev, dict, key, value);
      continue;
    }
    Object *more = unpacked_dict(ev, value);
    for (int j = 0; j < more->count; j++)
      dict = with_field(ev, dict, more->names[j], more->items[j]);
  }
  return dict;
}

typedef struct {
  const Ast *ast;
  Objects items;
  Object *dict;
} Comprehension;

static bool all_hold(Evaluator *ev, Asts conditions) {
  for (int i = 0; i < conditions.count; i++)
    if (!truth_of(ev, evaluate(ev, conditions.items[i]))) return false;
  return true;
}

static void run_clauses(Evaluator *ev, Comprehension *made, int first) {
  const Ast *ast = made->ast;
  if (first == ast->comprehension.clauses.count) {
    const Ast *key = ast->comprehension.key, *element = ast->comprehension.element;
    if (key) made->dict = add_entry(ev, made->dict, key, element);
    else PUSH(ev->ctx, made->items, evaluate(ev, element));
    return;
  }
  enter_nesting(ev);
  const Ast *clause = ast->comprehension.clauses.items[first];
  Object *items = iterate(ev, evaluate(ev, clause->clause.iterable));
  for (int i = 0; i < items->count; i++) {
    assign_target(ev, clause->clause.target, items->items[i]);
    if (all_hold(ev, clause->clause.conditions)) run_clauses(ev, made, first + 1);
  }
  leave_nesting(ev);
}

// The clauses bind their names in a frame of their own.
static Object *evaluate_comprehension(Evaluator *ev, const Ast *ast) {
  Frame *outer = ev->session->frame;
  Function *scope = duplicate(ev->ctx, outer->function, sizeof *scope);
  scope->outer = outer;
  scope->globals = (Map){0};
  ev->session->frame = new_frame(ev, scope);
  ev->session->frame->caller = outer->caller;
  Comprehension made = {.ast = ast, .dict = dict_object(ev, NULL, 0, NULL)};
  run_clauses(ev, &made, 0);
  ev->session->frame = outer;
  return ast->comprehension.key ? made.dict : list_object(ev, made.items.count, made.items.items);
}

static Object *evaluate_fstring(Evaluator *ev, const Ast *fstring) {
  Text text = {.ctx = ev->ctx};
  for (int i = 0; i < fstring->items.count && text.length <= LIMIT_ITEMS; i++)
    text_put(&text, evaluate(ev, fstring->items.items[i])->string);
  return text_object(ev, &text);
}

static Object *evaluate_formatted(Evaluator *ev, const Ast *field) {
  Object *value = evaluate(ev, field->formatted.value);
  char conversion = field->formatted.conversion;
  if (conversion)
    value = string_object(ev, (conversion == 's' ? object_str : object_repr)(ev, value));
  const char *format = field->formatted.format ? evaluate(ev, field->formatted.format)->string : "";
  return string_object(ev, format_object(ev, value, format));
}

// Folds the operands of `and` or `or`. Constants cut it short; tensors combine element by element.
typedef struct {
  bool is_and;
  Object *so_far;
} Junction;

static Object *as_mask(Evaluator *ev, Object *tensor) {
  if (tensor->type->element == SCALAR_I1 && !tensor->type->pointer_depth) return tensor;
  return cast_tensor(ev, tensor, dtype_object(ev, SCALAR_I1));
}

// Returns whether the outcome is settled.
static bool join_operand(Evaluator *ev, Junction *junction, Object *next) {
  bool has_tensor = junction->so_far && is_tensor(junction->so_far);
  if (!is_tensor(next)) {
    bool settles = truth_of(ev, next) != junction->is_and;
    if (settles || !has_tensor) junction->so_far = next;
    return settles;
  }
  if (has_tensor) {
    Object *earlier = as_mask(ev, junction->so_far);
    next = tensor_binary(ev, junction->is_and ? OPERATOR_AND : OPERATOR_OR, earlier,
                         as_mask(ev, next));
  }
  junction->so_far = next;
  return false;
}

static Object *evaluate_junction(Evaluator *ev, const Ast *ast) {
  Junction junction = {.is_and = ast->kind == AST_AND};
  for (int i = 0; i < ast->items.count; i++)
    if (join_operand(ev, &junction, evaluate(ev, ast->items.items[i]))) break;
  return junction.so_far;
}

// Where only its members matter, a set is as good as a tuple.
static Object *evaluate_compared(Evaluator *ev, Operator op, const Ast *operand) {
  bool is_searched = operand->kind == AST_SET && (op == OPERATOR_IN || op == OPERATOR_NOT_IN);
  return is_searched ? evaluate_sequence(ev, operand, OBJECT_TUPLE) : evaluate(ev, operand);
}

static Object *evaluate_comparison(Evaluator *ev, const Ast *ast) {
  Junction junction = {.is_and = true};
  Object *left = evaluate(ev, ast->compare.operands.items[0]);
  for (int i = 0; i < ast->compare.ops.count; i++) {
    Object *right =
        evaluate_compared(ev, ast->compare.ops.items[i], ast->compare.operands.items[i + 1]);
    if (join_operand(ev, &junction, apply_binary(ev, ast->compare.ops.items[i], left, right)))
      break;
    left = right;
  }
  return junction.so_far;
}

static Object *evaluate_conditional(Evaluator *ev, const Ast *ast) {
  const Ast *then = ast->conditional.then, *otherwise = ast->conditional.otherwise;
  Object *test = evaluate(ev, ast->conditional.test);
  if (is_tensor(test)) return choose_at_run_time(ev, scalar_condition(ev, test), then, otherwise);
  return evaluate(ev, truth_of(ev, test) ? then : otherwise);
}

typedef LIST(const char *) Keywords;

static void append_keywords(Evaluator *ev, Asts keywords, Objects *values, Keywords *names) {
  for (int i = 0; i < keywords.count; i++) {
    const Ast *keyword = keywords.items[i];
    if (keyword->keyword.name) {
      PUSH(ev->ctx, *values, evaluate(ev, keyword->keyword.value));
      PUSH(ev->ctx, *names, keyword->keyword.name);
      continue;
    }
    Object *more = unpacked_dict(ev, keyword->keyword.value);
    for (int j = 0; j < more->count; j++) {
      PUSH(ev->ctx, *values, more->items[j]);
      PUSH(ev->ctx, *names, more->names[j]);
    }
  }
}

static Object *evaluate_call(Evaluator *ev, const Ast *ast) {
  bool is_dropped = ev->session->dropped == ast;
  Object *callee = evaluate(ev, ast->call.callee);
  if (is_dropped) check_result_may_be_dropped(ev, callee, ast->call.callee);
  Asts arguments = ast->call.arguments;
  Objects values = {0};
  Keywords keywords = {0};
  // The message of an assertion that holds is never evaluated.
  if (is_static_assert(callee) && arguments.count == 2 && arguments.items[0]->kind != AST_STARRED) {
    Object *condition = evaluate(ev, arguments.items[0]);
    if (!is_tensor(condition) && truth_of(ev, condition)) return none_object(ev);
    PUSH(ev->ctx, values, condition);
    arguments = (Asts){arguments.items + 1, 1, 1};
  }
  append_items(ev, arguments, &values);
  append_keywords(ev, ast->call.keywords, &values, &keywords);
  Object *value =
      call_with_keywords(ev, callee, values.count, values.items, keywords.count, keywords.items);
  Session *session = ev->session;
  if (callee->kind == OBJECT_METHOD && session->receiver == callee->items[1] &&
      ast->call.callee->kind == AST_ATTRIBUTE)
    store_receiver(ev, ast->call.callee->attribute.value, session->changed_receiver);
  change_receiver(ev, NULL, NULL);
  return value;
}

static Object *evaluate_compound(Evaluator *ev, const Ast *ast) {
  Object *first, *second;
  switch (ast->kind) {
  case AST_INTEGER: return integer_literal(ev, ast);
  case AST_FSTRING: return evaluate_fstring(ev, ast);
  case AST_FORMATTED: return evaluate_formatted(ev, ast);
  case AST_ATTRIBUTE:
    return get_attribute(ev, evaluate(ev, ast->attribute.value), ast->attribute.name);
  case AST_SUBSCRIPT:
    first = evaluate(ev, ast->subscript.value);
    return get_item(ev, first, evaluate(ev, ast->subscript.index));
  case AST_SLICE:
    first = evaluate_optional(ev, ast->slice.lower);
    second = evaluate_optional(ev, ast->slice.upper);
    return slice_object(ev, first, second, evaluate_optional(ev, ast->slice.step));
  case AST_CALL: return evaluate_call(ev, ast);
  case AST_UNARY: return apply_unary(ev, ast->unary.op, evaluate(ev, ast->unary.value));
  case AST_BINARY:
    first = evaluate(ev, ast->binary.left);
    return apply_binary(ev, ast->binary.op, first, evaluate(ev, ast->binary.right));
  case AST_AND:
  case AST_OR: return evaluate_junction(ev, ast);
  case AST_COMPARE: return evaluate_comparison(ev, ast);
  case AST_CONDITIONAL: return evaluate_conditional(ev, ast);
  case AST_NAMED: return run_named_expression(ev, ast);
  case AST_LAMBDA: return define_function(ev, ast);
  case AST_TUPLE: return evaluate_sequence(ev, ast, OBJECT_TUPLE);
  case AST_LIST: return evaluate_sequence(ev, ast, OBJECT_LIST);
  case AST_DICT: return evaluate_dict(ev, ast);
  case AST_LIST_COMPREHENSION:
  case AST_DICT_COMPREHENSION:
  case AST_GENERATOR: return evaluate_comprehension(ev, ast);
  default: REJECT(ev, "%s is not supported in a kernel", ast_kind_info[ast->kind].description);
  }
}

Object *evaluate(Evaluator *ev, const Ast *expression) {
  switch (expression->kind) {
  case AST_NAME: return read_name(ev, expression);
  case AST_NONE: return none_object(ev);
  case AST_TRUE: return bool_object(ev, true);
  case AST_FALSE: return bool_object(ev, false);
  case AST_ELLIPSIS: return record_object(ev, &ellipsis_class, NULL, 0, NULL);
  case AST_FLOAT: return float_object(ev, expression->real);
  case AST_STRING: return string_object(ev, expression->string.bytes);
  default: break;
  }
  Span outer = ev->b->at;
  ev->b->at = place_of(ev, expression);
  enter_nesting(ev);
  Object *value = evaluate_compound(ev, expression);
  leave_nesting(ev);
  ev->b->at = outer;
  return value;
}

// call.c: binds arguments to parameters, and calls. A function's body is evaluated in place.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lang/evaluator.h"
#include "syntax/parse.h"

// A builtin's or a function's parameters.
typedef struct {
  const char *name;
  LIST(const char *) names;
  LIST(Binding) bindings;
  Objects defaults; // NULL where there is none, or a function's is not yet needed
  Function *function;
} Parameters;

bool builtin_is_named(const Builtin *builtin, const char *name) {
  const char *row = builtin->signature;
  while (*name && *name == *row) name++, row++;
  return !*name && (!*row || *row == '(');
}

const char *builtin_name(Evaluator *ev, const Builtin *builtin) {
  return copy_string(ev->ctx, builtin->signature, strcspn(builtin->signature, "("));
}

Object *builtin_object(Evaluator *ev, const Builtin *builtin, Module *module) {
  Object *object = new_object(ev, OBJECT_BUILTIN);
  object->builtin = builtin;
  object->module = module;
  return object;
}

void change_receiver(Evaluator *ev, Object *receiver, Object *changed) {
  ev->session->receiver = receiver == changed ? NULL : receiver;
  ev->session->changed_receiver = changed;
}

static Object *parse_default(Evaluator *ev, const char **cursor) {
  const char *text = *cursor;
  size_t length = *text == '\''  ? strcspn(text + 1, "'") + 2
                  : *text == '(' ? 2
                                 : strcspn(text, ",)");
  const char *word = copy_string(ev->ctx, text, length);
  *cursor += length;
  if (*text == '\'') return string_object(ev, copy_string(ev->ctx, text + 1, length - 2));
  if (*text == '(') return tuple_object(ev, 0, NULL);
  if (!strcmp(word, "None")) return none_object(ev);
  if (!strcmp(word, "True") || !strcmp(word, "False")) return bool_object(ev, *word == 'T');
  if (!isalpha((unsigned char)*word)) {
    Object *integer = parse_integer(ev, word, (int)length);
    return integer ? integer : float_object(ev, strtod(word, NULL));
  }
  Object *named = find_named(ev, format_string(ev->ctx, "language.%s", word));
  REQUIRE(ev->ctx, ev->b->at, named);
  return named;
}

static void add_parameter(Evaluator *ev, Parameters *parameters, const char *name, Binding binding,
                          Object *fallback) {
  PUSH(ev->ctx, parameters->names, name);
  PUSH(ev->ctx, parameters->bindings, binding);
  PUSH(ev->ctx, parameters->defaults, fallback);
}

static void parse_parameters(Evaluator *ev, const char *text, Parameters *parameters) {
  Binding plain = BINDS_EITHER;
  for (text++; *text != ')'; text += strspn(text, ", ")) {
    size_t stars = strspn(text, "*"), length = strcspn(text + stars, "=,)");
    const char *name = copy_string(ev->ctx, text + stars, length);
    Binding binding = stars == 2 ? BINDS_MORE_KEYWORDS : stars ? BINDS_MORE_POSITIONS : plain;
    if (stars) plain = BINDS_KEYWORD;
    text += stars + length;
    Object *fallback = NULL;
    if (*text == '=') {
      text++;
      fallback = parse_default(ev, &text);
    }
    if (length) add_parameter(ev, parameters, name, binding, fallback);
  }
}

static Parameters *builtin_parameters(Evaluator *ev, const Builtin *builtin) {
  Parameters *parameters = map_get(&ev->session->signatures, &builtin, sizeof builtin);
  if (parameters) return parameters;
  parameters = NEW(ev->ctx, Parameters);
  parameters->name = builtin_name(ev, builtin);
  const char *list = strchr(builtin->signature, '(');
  if (!list || !builtin->run) REJECT(ev, "%s cannot be called", parameters->name);
  parse_parameters(ev, list, parameters);
  *map_slot(ev->ctx, &ev->session->signatures, &builtin, sizeof builtin) = parameters;
  return parameters;
}

const Ast *function_ast(Evaluator *ev, Function *function) {
  if (!function->ast) function->ast = parse_function(ev->ctx, function->source);
  return function->ast;
}

static Parameters *function_parameters(Evaluator *ev, Function *function) {
  Parameters *parameters = map_get(&ev->session->signatures, &function, sizeof function);
  if (parameters) return parameters;
  const Ast *ast = function_ast(ev, function);
  parameters = NEW(ev->ctx, Parameters);
  *parameters = (Parameters){.name = ast->function.name, .function = function};
  for (int i = 0; i < ast->function.parameters.count; i++) {
    const Ast *parameter = ast->function.parameters.items[i];
    add_parameter(ev, parameters, parameter->parameter.name, parameter->parameter.binding, NULL);
  }
  *map_slot(ev->ctx, &ev->session->signatures, &function, sizeof function) = parameters;
  return parameters;
}

Object *default_argument(Evaluator *ev, Function *function, const Ast *parameter) {
  if (!parameter->parameter.fallback) return NULL;
  if (function->host)
    return host_find(ev, KILN_FIND_DEFAULT, function->host_handle, parameter->parameter.name);
  if (function->defaults) return field_of(function->defaults, parameter->parameter.name);
  Frame *outer = ev->session->frame;
  ev->session->frame = new_frame(ev, function);
  Object *value = evaluate(ev, parameter->parameter.fallback);
  ev->session->frame = outer;
  return value;
}

static int find_binding(const Parameters *parameters, Binding binding) {
  for (int i = 0; i < parameters->bindings.count; i++)
    if (parameters->bindings.items[i] == binding) return i;
  return -1;
}

static void bind_positions(Evaluator *ev, const Parameters *parameters, int count,
                           Object *const *values, Object **bound) {
  int taken = 0, rest = find_binding(parameters, BINDS_MORE_POSITIONS);
  for (; taken < count && taken < parameters->bindings.count; taken++) {
    if (parameters->bindings.items[taken] > BINDS_EITHER) break;
    bound[taken] = values[taken];
  }
  if (rest >= 0)
    bound[rest] = tuple_object(ev, count - taken, count > taken ? values + taken : NULL);
  else if (taken < count)
    REJECT(ev, "%s() takes at most %d positional arguments but %d were given", parameters->name,
           taken, count);
}

static int keyword_position(const Parameters *parameters, const char *keyword) {
  for (int i = 0; i < parameters->names.count; i++) {
    Binding binding = parameters->bindings.items[i];
    if ((binding == BINDS_EITHER || binding == BINDS_KEYWORD) &&
        !strcmp(parameters->names.items[i], keyword))
      return i;
  }
  return -1;
}

static _Noreturn void reject_keyword(Evaluator *ev, const Parameters *parameters,
                                     const char *keyword) {
  Text names = {.ctx = ev->ctx};
  for (int i = 0; i < parameters->names.count; i++)
    if (keyword_position(parameters, parameters->names.items[i]) >= 0)
      text_printf(&names, names.length ? ", %s" : "\nhint: it takes %s",
                  parameters->names.items[i]);
  REJECT(ev, "%s() got an unexpected keyword argument '%s'%s", parameters->name, keyword,
         text_string(&names));
}

static void bind_keywords(Evaluator *ev, const Parameters *parameters, const KilnArguments *given,
                          Object **bound) {
  int more = find_binding(parameters, BINDS_MORE_KEYWORDS);
  if (more >= 0) bound[more] = dict_object(ev, NULL, 0, NULL);
  for (int i = 0; i < given->keyword_count; i++) {
    const char *keyword = given->keywords[i];
    Object *value = given->values[given->count - given->keyword_count + i];
    int position = keyword_position(parameters, keyword);
    if (position < 0 && more < 0) reject_keyword(ev, parameters, keyword);
    if (position < 0 ? field_of(bound[more], keyword) : bound[position])
      REJECT(ev, "%s() got multiple values for argument '%s'", parameters->name, keyword);
    if (position >= 0) bound[position] = value;
    else
      bound[more] =
          with_field(ev, bound[more], copy_string(ev->ctx, keyword, strlen(keyword)), value);
  }
}

static Object **bind_arguments(Evaluator *ev, Parameters *parameters, const KilnArguments *given) {
  Object **bound = NEW_ARRAY(ev->ctx, Object *, parameters->names.count);
  bind_positions(ev, parameters, given->count - given->keyword_count, given->values, bound);
  bind_keywords(ev, parameters, given, bound);
  for (int i = 0; i < parameters->names.count; i++) {
    if (bound[i]) continue;
    Object **fallback = &parameters->defaults.items[i];
    Function *function = parameters->function;
    if (!*fallback && function)
      *fallback = default_argument(ev, function, function->ast->function.parameters.items[i]);
    bound[i] = *fallback;
    if (!bound[i])
      REJECT(ev, "%s() is missing its argument '%s'", parameters->name, parameters->names.items[i]);
  }
  return bound;
}

static Object *call_builtin(Evaluator *ev, const Builtin *builtin, const KilnArguments *given) {
  Parameters *parameters = builtin_parameters(ev, builtin);
  Call call = {parameters->name, builtin->variant, parameters->names.count,
               bind_arguments(ev, parameters, given), parameters->names.items};
  Object *value = builtin->run(ev, &call);
  return value ? value : none_object(ev);
}

static Object *run_function(Evaluator *ev, Function *function, Object *const *arguments) {
  Session *session = ev->session;
  if (++session->calls > LIMIT_CALL_DEPTH) reject_limit(ev, "the depth of calls", LIMIT_CALL_DEPTH);
  const Ast *ast = function->ast;
  Asts parameters = ast->function.parameters;
  Frame *outer = session->frame, *frame = session->frame = new_frame(ev, function);
  for (int i = 0; i < parameters.count; i++)
    bind_name(ev, parameters.items[i]->parameter.name, arguments[i]);
  run_block(ev, block_of(ast->function.body, FLOW_RETURN));
  session->frame = outer;
  session->calls--;
  Object *self = variable_at(&frame->state, 0).value;
  if (!function->is_jit && parameters.count && self) change_receiver(ev, arguments[0], self);
  return frame->state.returned ? frame->state.returned : none_object(ev);
}

static Object *call_function(Evaluator *ev, Function *function, const KilnArguments *given) {
  return run_function(ev, function, bind_arguments(ev, function_parameters(ev, function), given));
}

static Object *call_method(Evaluator *ev, Object *method, const KilnArguments *given) {
  Object **values = NEW_ARRAY(ev->ctx, Object *, given->count + 1);
  values[0] = method->items[1];
  for (int i = 0; i < given->count; i++) values[i + 1] = given->values[i];
  return call_with_keywords(ev, method->items[0], given->count + 1, values, given->keyword_count,
                            given->keywords);
}

void check_result_may_be_dropped(Evaluator *ev, Object *callee, const Ast *written) {
  if (callee->kind == OBJECT_METHOD) callee = callee->items[0];
  if (callee->kind == OBJECT_BUILTIN) {
    const char *end = strstr(callee->builtin->signature, ") ");
    if (end)
      REJECT(ev, "The result of %s is not being used.\nhint:%s", builtin_name(ev, callee->builtin),
             end + 1);
  } else if (callee->kind == OBJECT_HOST ||
             (callee->kind == OBJECT_FUNCTION && callee->function->host)) {
    Object *advice = host_find(ev, KILN_FIND_ATTRIBUTE, callee, "_must_use_result");
    if (advice && truth_of(ev, advice))
      REJECT(ev,
             "the value of this call is dropped\nhint: assign it, or remove the call\n"
             "The result of %.*s is not being used. %s",
             written->end - written->start,
             ev->session->frame->function->source->text + written->start,
             advice->kind == OBJECT_STRING ? advice->string : "");
  }
}

static Object *dispatch_call(Evaluator *ev, Object *callee, const KilnArguments *given) {
  switch (callee->kind) {
  case OBJECT_BUILTIN: return call_builtin(ev, callee->builtin, given);
  case OBJECT_FUNCTION: return call_function(ev, callee->function, given);
  case OBJECT_METHOD: return call_method(ev, callee, given);
  case OBJECT_HOST: return host_call(ev, callee, given);
  case OBJECT_MODULE: require_present(ev, callee->module); break;
  case OBJECT_RECORD: {
    Object *method = find_attribute(ev, callee, "__call__");
    if (method) return dispatch_call(ev, method, given);
    break;
  }
  default: break;
  }
  REJECT(ev, "%s cannot be called", describe_object(ev, callee));
}

Object *call_with_keywords(Evaluator *ev, Object *callee, int count, Object *const *values,
                           int keyword_count, const char *const *keywords) {
  enter_nesting(ev);
  change_receiver(ev, NULL, NULL);
  KilnArguments given = {count, keyword_count, (Object **)values, keywords};
  Object *value = dispatch_call(ev, callee, &given);
  leave_nesting(ev);
  return value;
}

Object *call_object(Evaluator *ev, Object *callee, int count, Object *const *values) {
  return call_with_keywords(ev, callee, count, values, 0, NULL);
}

Object *call_named(Evaluator *ev, const char *name, int count, Object *const *values) {
  Object *callee = find_named(ev, name);
  if (!callee) REJECT(ev, "this needs kiln.%s, which does not exist", name);
  return call_object(ev, callee, count, values);
}

Object *call_in_region(Evaluator *ev, Region *inner, Object *callee, int count,
                       Object *const *values) {
  Builder outer = enter_region(ev, inner);
  Object *value = call_object(ev, callee, count, values);
  leave_region(ev, outer);
  return value;
}

Object *build_function_region(Evaluator *ev, Node *node, Object *function, int count,
                              Object *const *parameters) {
  Region *inner = add_region(ev->kernel, node);
  Object **arguments = NEW_ARRAY(ev->ctx, Object *, count);
  for (int i = 0; i < count; i++) {
    const Type *type = element_type(ev->kernel, parameters[i]->type);
    arguments[i] = tensor_object(ev, add_argument(ev->kernel, inner, type), parameters[i]);
  }
  Builder outer = enter_region(ev, inner);
  Object *returned = call_object(ev, function, count, arguments);
  if (!is_sequence(returned)) returned = tuple_object(ev, OBJECTS(returned));
  Object **results = NEW_ARRAY(ev->ctx, Object *, returned->count);
  Values yielded = {0};
  for (int i = 0; i < returned->count; i++) {
    results[i] = to_tensor(ev, returned->items[i]);
    PUSH(ev->ctx, yielded, results[i]->value);
  }
  build_node(ev->b, OP_YIELD, yielded.count, yielded.items);
  leave_region(ev, outer);
  return tuple_object(ev, returned->count, results);
}

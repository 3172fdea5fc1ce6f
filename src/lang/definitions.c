// definitions.c: functions and classes that Kiln reads itself, and their decorators.
//
// A class is a record of its attributes. Its annotated fields are the dict `__fields__`, which maps
// each to a tuple that holds its default, if it has one.
#include <string.h>

#include "lang/evaluator.h"

typedef enum {
  MARK_JIT,
  MARK_GLUON,
  MARK_PLAIN,
  MARK_PROPERTY,
  MARK_STATIC_METHOD,
  MARK_NOTHING, // matters only to a launch from Python, so its arguments are never evaluated
} Mark;

static Object *mark_function(Evaluator *ev, const Call *call) {
  Object *marked = call->args[0];
  if (marked->kind != OBJECT_FUNCTION || call->variant == MARK_NOTHING) return marked;
  Function *function = duplicate(ev->ctx, marked->function, sizeof *function);
  function->globals = (Map){0};
  if (call->variant <= MARK_PLAIN) function->is_jit = call->variant != MARK_PLAIN;
  function->is_gluon |= call->variant == MARK_GLUON;
  function->is_property |= call->variant == MARK_PROPERTY;
  function->is_static_method |= call->variant == MARK_STATIC_METHOD;
  return function_object(ev, function);
}

static Object *decorate(Evaluator *ev, Asts decorators, Object *defined) {
  for (int i = decorators.count - 1; i >= 0; i--) {
    const Ast *ast = decorators.items[i];
    Object *decorator = evaluate(ev, ast->kind == AST_CALL ? ast->call.callee : ast);
    bool is_mark = decorator->kind == OBJECT_BUILTIN && decorator->builtin->run == mark_function;
    if (ast->kind == AST_CALL && !is_mark) decorator = evaluate(ev, ast);
    defined = call_object(ev, decorator, OBJECTS(defined));
  }
  return defined;
}

static Object *evaluate_defaults(Evaluator *ev, Asts parameters) {
  Object *defaults = dict_object(ev, NULL, 0, NULL);
  for (int i = 0; i < parameters.count; i++) {
    const Ast *parameter = parameters.items[i];
    if (parameter->parameter.fallback)
      defaults = with_field(ev, defaults, parameter->parameter.name,
                            evaluate(ev, parameter->parameter.fallback));
  }
  return defaults;
}

Object *define_function(Evaluator *ev, const Ast *definition) {
  Frame *frame = ev->session->frame;
  const Function *enclosing = frame->function;
  Function *function = NEW(ev->ctx, Function);
  *function = (Function){.ast = definition,
                         .source = enclosing->source,
                         .host_handle = enclosing->host_handle,
                         .module = enclosing->module,
                         .visible_statements = ALL_STATEMENTS,
                         .is_jit = enclosing->is_jit};
  // A method does not see its class's body, and a module's names are not a frame's.
  Frame *outer = enclosing->ast && enclosing->ast->kind == AST_CLASS ? enclosing->outer : frame;
  if (outer->function->ast) {
    function->outer = outer;
    function->defaults = evaluate_defaults(ev, definition->function.parameters);
  }
  return decorate(ev, definition->function.decorators, function_object(ev, function));
}

static Object *fill_fields(Evaluator *ev, Object *instance, Object *positional, Object *keywords) {
  const Object *fields = field_of(instance->user_class, "__fields__");
  const char *class_name = class_name_of(instance);
  if (positional->count > fields->count)
    REJECT(ev, "%s() takes %d arguments but %d were given", class_name, fields->count,
           positional->count);
  for (int i = 0; i < keywords->count; i++)
    if (field_index(fields, keywords->names[i]) < positional->count)
      REJECT(ev, "%s() got an unexpected or repeated argument '%s'", class_name,
             keywords->names[i]);
  for (int i = 0; i < fields->count; i++) {
    Object *value =
        i < positional->count ? positional->items[i] : field_of(keywords, fields->names[i]);
    if (!value && !fields->items[i]->count)
      REJECT(ev, "%s() is missing its argument '%s'", class_name, fields->names[i]);
    instance =
        with_field(ev, instance, fields->names[i], value ? value : fields->items[i]->items[0]);
  }
  return instance;
}

// Fields keep the order of their declaration, whatever order the initializer sets them in.
static Object *initialize(Evaluator *ev, Object *instance, Object *positional, Object *keywords) {
  Objects values = {0};
  PUSH(ev->ctx, values, instance);
  for (int i = 0; i < positional->count; i++) PUSH(ev->ctx, values, positional->items[i]);
  for (int i = 0; i < keywords->count; i++) PUSH(ev->ctx, values, keywords->items[i]);
  call_with_keywords(ev, field_of(instance->user_class, "__init__"), values.count, values.items,
                     keywords->count, keywords->names);
  Object *set = ev->session->receiver == instance ? ev->session->changed_receiver : instance;
  const Object *fields = field_of(instance->user_class, "__fields__");
  for (int i = 0; i < fields->count; i++) {
    Object *value = field_of(set, fields->names[i]);
    if (!value)
      REJECT(ev, "constructor for %s did not initialize attribute '%s'", class_name_of(instance),
             fields->names[i]);
    instance = with_field(ev, instance, fields->names[i], value);
  }
  for (int i = 0; i < set->count; i++)
    instance = with_field(ev, instance, set->names[i], set->items[i]);
  return instance;
}

// The class of a class, and that of its instances.
typedef struct {
  RecordClass own, instances;
  ObjectKind instance_kind;
} DefinedClass;

static Object *construct(Evaluator *ev, const Call *call) {
  Object *user_class = call->args[0];
  const DefinedClass *defined = (const DefinedClass *)user_class->record_class;
  Object *instance = compound_object(ev, defined->instance_kind, NULL, 0, NULL);
  instance->user_class = user_class;
  instance->record_class = &defined->instances;
  bool has_initializer = field_of(user_class, "__init__");
  return (has_initializer ? initialize : fill_fields)(ev, instance, call->args[1], call->args[2]);
}

static const Builtin class_members[] = {{"__call__(self, *positional, **keywords)", construct, 0}};

static bool is_defined_class(const Object *object) {
  return object->kind == OBJECT_RECORD && object->record_class->members == class_members;
}

static Object *new_class(Evaluator *ev, const char *name, ObjectKind instance_kind,
                         Object *attributes) {
  DefinedClass *defined = NEW(ev->ctx, DefinedClass);
  *defined = (DefinedClass){{"type", NULL, BUILTINS(class_members)}, {.name = name}, instance_kind};
  attributes = with_field(ev, attributes, "__name__", string_object(ev, name));
  return record_object(ev, &defined->own, attributes->names, attributes->count, attributes->items);
}

bool is_instance_of(const Object *object, const Object *defined_class) {
  const Object *own = object->user_class;
  while (own && own->record_class != defined_class->record_class) own = field_of(own, "__base__");
  return own;
}

static Object *run_class_body(Evaluator *ev, const Ast *definition, Object *attributes) {
  Frame *outer = ev->session->frame;
  Function *body = duplicate(ev->ctx, outer->function, sizeof *body);
  body->ast = definition;
  body->outer = outer;
  body->globals = (Map){0};
  Frame *frame = ev->session->frame = new_frame(ev, body);
  Object *fields = field_of(attributes, "__fields__");
  for (int i = 0; i < definition->class_definition.body.count; i++) {
    const Ast *statement = definition->class_definition.body.items[i];
    execute(ev, statement);
    if (statement->kind != AST_ANNOTATED || statement->assign.target->kind != AST_NAME) continue;
    const char *name = statement->assign.target->name;
    Object *fallback = local_value(frame, name);
    fields = with_field(ev, fields, name, tuple_object(ev, fallback ? 1 : 0, &fallback));
  }
  ev->session->frame = outer;
  for (int slot = 0; slot < frame->names.count; slot++) {
    Object *value = variable_at(&frame->state, slot).value;
    if (value) attributes = with_field(ev, attributes, frame->names.items[slot], value);
  }
  return with_field(ev, attributes, "__fields__", fields);
}

static Object *class_with_fields(Evaluator *ev, Object *fields) {
  return with_field(ev, dict_object(ev, NULL, 0, NULL), "__fields__", fields);
}

static Object *make_named_tuple_class(Evaluator *ev, const Call *call) {
  Object *names = call->args[1], *fields = dict_object(ev, NULL, 0, NULL);
  const char *text =
      names->kind == OBJECT_STRING ? names->string : object_str(ev, iterate(ev, names));
  for (const char *gaps = " ,'()[]"; *(text += strspn(text, gaps)); text += strcspn(text, gaps))
    fields = with_field(ev, fields, copy_string(ev->ctx, text, strcspn(text, gaps)),
                        tuple_object(ev, 0, NULL));
  return new_class(ev, string_argument(ev, call, 0), OBJECT_TUPLE, class_with_fields(ev, fields));
}

Object *define_class(Evaluator *ev, const Ast *definition) {
  Asts bases = definition->class_definition.bases;
  Object *attributes = class_with_fields(ev, dict_object(ev, NULL, 0, NULL));
  ObjectKind kind = OBJECT_RECORD;
  Object *base = bases.count ? evaluate(ev, bases.items[0]) : NULL;
  if (bases.count == 1 && is_defined_class(base)) {
    attributes = with_field(ev, base, "__base__", base);
    kind = ((const DefinedClass *)base->record_class)->instance_kind;
  } else if (bases.count == 1 && base->kind == OBJECT_BUILTIN &&
             builtin_is_named(base->builtin, "NamedTuple")) {
    kind = OBJECT_TUPLE;
  } else if (bases.count) {
    REJECT(ev, "without Python, a class may derive only from one aggregate or from NamedTuple");
  }
  attributes = run_class_body(ev, definition, attributes);
  return decorate(ev, definition->class_definition.decorators,
                  new_class(ev, definition->class_definition.name, kind, attributes));
}

static Object *replace_fields(Evaluator *ev, const Call *call) {
  Object *instance = call->args[0];
  const Object *changes = call->args[1];
  if (!instance->user_class) reject_argument(ev, call, 0, "an aggregate");
  for (int i = 0; i < changes->count; i++) {
    if (!field_of(instance, changes->names[i]))
      REJECT(ev, "%s has no field '%s'", class_name_of(instance), changes->names[i]);
    instance = with_field(ev, instance, changes->names[i], changes->items[i]);
  }
  return instance;
}

static Object *divide_rounding_up(Evaluator *ev, const Call *call) {
  Object *sum = apply_binary(ev, OPERATOR_ADD, call->args[0], call->args[1]);
  sum = apply_binary(ev, OPERATOR_SUB, sum, integer_object(ev, 1));
  return apply_binary(ev, OPERATOR_FLOOR_DIV, sum, call->args[1]);
}

static Object *next_power_of_two(Evaluator *ev, const Call *call) {
  Object *n = call->args[0], *one = integer_object(ev, 1);
  if (!is_whole_number(n)) reject_argument(ev, call, 0, "a compile-time integer");
  if (n->integer <= 0) return integer_object(ev, 0);
  int bits = integer_bit_length(number_binary(ev, OPERATOR_SUB, n, one));
  return number_binary(ev, OPERATOR_SHL, one, integer_object(ev, bits));
}

static const Builtin package_builtins[] = {
    {"jit(fn, **options)", mark_function, MARK_JIT},
    {"constexpr_function(fn)", mark_function, MARK_PLAIN},
    {"aggregate(cls)", mark_function, MARK_NOTHING},
    {"autotune(fn)", mark_function, MARK_NOTHING},
    {"heuristics(fn)", mark_function, MARK_NOTHING},
    {"must_use_result(fn)", mark_function, MARK_NOTHING},
    {"aggregate_replace(instance, **changes)", replace_fields, 0},
    {"cdiv(x, y)", divide_rounding_up, 0},
    {"next_power_of_2(n)", next_power_of_two, 0},
};

static const Builtin gluon_package_builtins[] = {
    {"jit(fn, **options)", mark_function, MARK_GLUON},
    {"constexpr_function(fn)", mark_function, MARK_PLAIN},
    {"aggregate(cls)", mark_function, MARK_NOTHING},
    {"must_use_result(fn)", mark_function, MARK_NOTHING},
};

static const Builtin language_builtins[] = {
    {"constexpr_function(fn)", mark_function, MARK_PLAIN},
    {"builtin(fn)", mark_function, MARK_PLAIN},
    {"_aggregate(cls)", mark_function, MARK_NOTHING},
    {"must_use_result(fn)", mark_function, MARK_NOTHING},
    {"aggregate_replace(instance, **changes)", replace_fields, 0},
};

static const Builtin decorator_builtins[] = {
    {"property(fget)", mark_function, MARK_PROPERTY},
    {"staticmethod(function)", mark_function, MARK_STATIC_METHOD},
};

static const Builtin typing_builtins[] = {{"NamedTuple()", NULL, 0}};
static const Builtin collections_builtins[] = {
    {"namedtuple(typename, field_names)", make_named_tuple_class, 0}};

const BuiltinTable package_table = {"", BUILTINS(package_builtins), NULL};
const BuiltinTable gluon_package_table = {"experimental.gluon", BUILTINS(gluon_package_builtins),
                                          NULL};
const BuiltinTable language_table = {"language", BUILTINS(language_builtins), "language.syntax"};
const BuiltinTable decorator_table = {"builtins", BUILTINS(decorator_builtins), NULL};
const BuiltinTable typing_table = {"typing", BUILTINS(typing_builtins), NULL};
const BuiltinTable collections_table = {"collections", BUILTINS(collections_builtins), NULL};

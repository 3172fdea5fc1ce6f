// host.c: both directions of kiln_host.h.
//
// Each entry from the host runs under its own `protect`, and puts the evaluator back as it was if
// it fails, since the host may catch the error and go on.
#include <stdlib.h>
#include <string.h>

#include "lang/evaluator.h"

static Object *checked_answer(Evaluator *ev, Object *answer) {
  if (!ev->session->host_failed) return answer;
  ev->session->host_failed = false;
  fail_again(ev->ctx);
}

static Object *required_answer(Evaluator *ev, Object *answer) {
  if (checked_answer(ev, answer)) return answer;
  fail_as(ev->ctx, FAILURE_HOST, ev->b->at, "the host failed, and gave no cause");
}

Object *host_start(Evaluator *ev) {
  const KilnHost *host = ev->session->program->host;
  return required_answer(ev, host->start(host->state, ev));
}

Object *host_find(Evaluator *ev, KilnFind what, Object *owner, const char *name) {
  const KilnHost *host = ev->session->program->host;
  return checked_answer(ev, host->find(host->state, ev, what, owner, name));
}

Object *host_call(Evaluator *ev, Object *callee, const KilnArguments *arguments) {
  const KilnHost *host = ev->session->program->host;
  KilnArguments copy = *arguments;
  copy.values = NEW_ARRAY(ev->ctx, Object *, copy.count);
  for (int i = 0; i < copy.count; i++) copy.values[i] = arguments->values[i];
  spend_steps(ev, 10);
  Object *value = required_answer(ev, host->call(host->state, ev, callee, &copy));
  if (copy.count) change_receiver(ev, arguments->values[0], copy.values[0]);
  return value;
}

Object *host_operation(Evaluator *ev, const char *name, int count, Object *const *values) {
  Object *operation = required_answer(ev, host_find(ev, KILN_FIND_STANDARD, NULL, name));
  REQUIRE(ev->ctx, ev->b->at, operation->kind == OBJECT_HOST);
  return call_object(ev, operation, count, values);
}

void print_line(Evaluator *ev, const char *line) {
  const Program *program = ev->session->program;
  if (program->host && program->host->print) program->host->print(program->host->state, line);
  else if (program->print) program->print(program->print_state, line);
}

static const char *kept_text(Evaluator *ev, const char *text) {
  return text ? copy_string(ev->ctx, text, strlen(text)) : "";
}

static const char *const *kept_names(Evaluator *ev, const KilnView *view) {
  if (!view->names) return NULL;
  const char **names = NEW_ARRAY(ev->ctx, const char *, view->count);
  for (int i = 0; i < view->count; i++) names[i] = kept_text(ev, view->names[i]);
  return names;
}

typedef struct {
  Object *object, *function;
  RecordClass instances;
} HostEntry;

// One for each of the host's objects, so that the same object is the same handle.
static HostEntry *host_entry(Evaluator *ev, void *host) {
  void **slot = map_slot(ev->ctx, &ev->session->host_objects, &host, sizeof host);
  if (!*slot) *slot = NEW(ev->ctx, HostEntry);
  return *slot;
}

static Object *make_host_object(Evaluator *ev, void *host, const char *class_name) {
  HostEntry *entry = host_entry(ev, host);
  if (!entry->object) {
    entry->object = new_object(ev, OBJECT_HOST);
    entry->object->host = host;
    entry->object->host_class = kept_text(ev, class_name);
  }
  return entry->object;
}

static Object *make_function(Evaluator *ev, const KilnView *view) {
  HostEntry *entry = host_entry(ev, view->host);
  if (entry->function) return entry->function;
  Source *source = NEW(ev->ctx, Source);
  *source = (Source){kept_text(ev, view->path), kept_text(ev, view->text), strlen(view->text),
                     (int)view->integer};
  Function *function = NEW(ev->ctx, Function);
  *function = (Function){.source = source, .host = view->host, .is_jit = true};
  return entry->function = function->host_handle = function_object(ev, function);
}

static Object *make_compound(Evaluator *ev, ObjectKind kind, const KilnView *view) {
  Object *object = compound_object(ev, kind, kept_names(ev, view), view->count, view->items);
  if (kind == OBJECT_RECORD) REQUIRE(ev->ctx, ev->b->at, view->host);
  if (!view->host) return object;
  HostEntry *entry = host_entry(ev, view->host);
  if (!entry->instances.name) entry->instances.name = kept_text(ev, view->text);
  object->user_class = make_host_object(ev, view->host, "type");
  object->record_class = &entry->instances;
  return object;
}

static Object *make_type(Evaluator *ev, const KilnView *view) {
  Object *element = parse_type(ev, view->text);
  if (!element) REJECT(ev, "'%s' is not a type", view->text);
  if (!view->count) return element;
  Object *shape = tuple_object(ev, view->count, view->items);
  return call_named(ev, "language.block_type", OBJECTS(element, shape));
}

static Object *make_named(Evaluator *ev, const char *name) {
  Object *named = find_named(ev, kept_text(ev, name));
  if (!named) REJECT(ev, "kiln.%s cannot be used in a kernel", name);
  return named;
}

static Object *make_object(Evaluator *ev, const KilnView *view) {
  switch (view->kind) {
  case KILN_VIEW_NONE: return none_object(ev);
  case KILN_VIEW_BOOL: return bool_object(ev, view->integer);
  case KILN_VIEW_INTEGER:
    if (view->text) return parse_integer(ev, view->text, (int)strlen(view->text));
    return integer_object(ev, view->integer);
  case KILN_VIEW_FLOAT: return float_object(ev, view->real);
  case KILN_VIEW_STRING: return string_object(ev, kept_text(ev, view->text));
  case KILN_VIEW_TUPLE: return make_compound(ev, OBJECT_TUPLE, view);
  case KILN_VIEW_LIST: return list_object(ev, view->count, view->items);
  case KILN_VIEW_SLICE: return slice_object(ev, view->items[0], view->items[1], view->items[2]);
  case KILN_VIEW_DICT: return dict_object(ev, kept_names(ev, view), view->count, view->items);
  case KILN_VIEW_TYPE: return make_type(ev, view);
  case KILN_VIEW_NAMED: return make_named(ev, view->text);
  case KILN_VIEW_FUNCTION: return make_function(ev, view);
  case KILN_VIEW_METHOD: return method_object(ev, view->items[0], view->items[1]);
  case KILN_VIEW_RECORD: return make_compound(ev, OBJECT_RECORD, view);
  case KILN_VIEW_HOST: return make_host_object(ev, view->host, view->text);
  case KILN_VIEW_ARGUMENT:
    return describe_argument(ev, kept_text(ev, view->text), (int)view->integer,
                             view->count ? view->items[0] : NULL);
  default: fail_as(ev->ctx, FAILURE_USAGE, ev->b->at, "a host cannot make a value of this kind");
  }
}

static KilnView view_type(Evaluator *ev, const Object *object) {
  const Type *type = object->type;
  if (!type) return (KilnView){KILN_VIEW_TYPE, .text = "void"};
  Text text = {.ctx = ev->ctx};
  for (int i = 0; i < type->pointer_depth; i++)
    text_put(&text, !i && object->is_const ? "*k" : "*");
  text_put(&text, scalar_info[type->element].signature_name);
  const Object *shape = integers_object(ev, type->shape.rank, type->shape.extent);
  return (KilnView){KILN_VIEW_TYPE, .text = text.bytes, .count = shape->count,
                    .items = shape->items};
}

static KilnView view_integer(Evaluator *ev, const Object *object) {
  KilnView view = {KILN_VIEW_INTEGER, .integer = (int64_t)object->integer};
  if (view.integer == object->integer) return view;
  const char *digits = integer_text(ev, object, 16);
  view.text =
      format_string(ev->ctx, "%s0x%s", *digits == '-' ? "-" : "", digits + (*digits == '-'));
  return view;
}

static KilnView view_compound(KilnViewKind kind, const Object *object) {
  return (KilnView){kind,
                    .text = class_name_of(object),
                    .host = object->user_class ? object->user_class->host : NULL,
                    .count = object->count,
                    .items = object->items,
                    .names = object->names};
}

static KilnView view_member(Evaluator *ev, const Module *module, const char *name) {
  if (!module) return (KilnView){.kind = KILN_VIEW_OTHER};
  const char *dot = *module->name ? "." : "";
  return (KilnView){KILN_VIEW_NAMED,
                    .text = format_string(ev->ctx, "%s%s%s", module->name, dot, name)};
}

static KilnView view_function(Evaluator *ev, const Function *function) {
  const Source *source = function->source;
  if (function->host)
    return (KilnView){KILN_VIEW_FUNCTION, source->first_line, .text = source->text,
                      .path = source->path, .host = function->host};
  return view_member(ev, function->outer ? NULL : function->module, function->ast->function.name);
}

static KilnView view_object(Evaluator *ev, const Object *object) {
  switch (object->kind) {
  case OBJECT_NONE: return (KilnView){.kind = KILN_VIEW_NONE};
  case OBJECT_BOOL: return (KilnView){KILN_VIEW_BOOL, .integer = (int64_t)object->integer};
  case OBJECT_INTEGER: return view_integer(ev, object);
  case OBJECT_FLOAT: return (KilnView){KILN_VIEW_FLOAT, .real = object->real};
  case OBJECT_STRING: return (KilnView){KILN_VIEW_STRING, .text = object->string};
  case OBJECT_TUPLE: return view_compound(KILN_VIEW_TUPLE, object);
  case OBJECT_LIST: return view_compound(KILN_VIEW_LIST, object);
  case OBJECT_SLICE: return view_compound(KILN_VIEW_SLICE, object);
  case OBJECT_DICT: return view_compound(KILN_VIEW_DICT, object);
  case OBJECT_METHOD: return view_compound(KILN_VIEW_METHOD, object);
  case OBJECT_RECORD: return view_compound(KILN_VIEW_RECORD, object);
  case OBJECT_TYPE: return view_type(ev, object);
  case OBJECT_FUNCTION: return view_function(ev, object->function);
  case OBJECT_BUILTIN: return view_member(ev, object->module, builtin_name(ev, object->builtin));
  case OBJECT_MODULE: return (KilnView){KILN_VIEW_NAMED, .text = object->module->name};
  case OBJECT_HOST:
    return (KilnView){KILN_VIEW_HOST, .text = object->host_class, .host = object->host};
  default: return (KilnView){.kind = KILN_VIEW_TENSOR};
  }
}

typedef struct {
  Evaluator *ev;
  Object *object;
  KilnView view;
  const KilnArguments *arguments;
} Request;

static bool serve(Request *request, void (*work)(Context *ctx, void *state)) {
  Evaluator *ev = request->ev;
  Session *session = ev->session;
  Builder builder = *ev->b;
  Frame *frame = session->frame;
  int nesting = session->nesting, calls = session->calls, regions = session->regions;
  if (protect(ev->ctx, work, request)) return true;
  *ev->b = builder;
  session->frame = frame;
  session->nesting = nesting;
  session->calls = calls;
  session->regions = regions;
  return false;
}

static void serve_make(Context *ctx, void *state) {
  Request *request = state;
  request->object = make_object(request->ev, &request->view);
  REQUIRE(ctx, request->ev->b->at, request->object);
}

static void serve_view(Context *ctx, void *state) {
  Request *request = state;
  REQUIRE(ctx, request->ev->b->at, request->object);
  request->view = view_object(request->ev, request->object);
}

static void serve_call(Context *ctx, void *state) {
  Request *request = state;
  REQUIRE(ctx, request->ev->b->at, request->object);
  const KilnArguments *given = request->arguments;
  request->object = call_with_keywords(request->ev, request->object, given->count, given->values,
                                       given->keyword_count, given->keywords);
}

KilnHandle *kiln_scope_make(KilnScope *scope, const KilnView *view) {
  Request request = {scope, .view = *view};
  return serve(&request, serve_make) ? request.object : NULL;
}

bool kiln_scope_view(KilnScope *scope, KilnHandle *handle, KilnView *view) {
  Request request = {scope, .object = handle};
  if (!serve(&request, serve_view)) return false;
  *view = request.view;
  return true;
}

KilnHandle *kiln_scope_call(KilnScope *scope, KilnHandle *callee, const KilnArguments *arguments) {
  Request request = {scope, callee, .arguments = arguments};
  return serve(&request, serve_call) ? request.object : NULL;
}

const char *kiln_scope_error(const KilnScope *scope) { return scope->ctx->failure.cause; }

void kiln_scope_fail(KilnScope *scope, const char *cause) {
  scope->session->host_failed = true;
  if (!cause) return;
  Failure failure = {.kind = FAILURE_HOST, .at = scope->b->at};
  memcpy(failure.cause, cause, strnlen(cause, sizeof failure.cause - 1));
  scope->ctx->failure = failure;
}

// The context comes first, so that a scope's `ctx` is also this.
typedef struct {
  Context ctx;
  Program program;
  const Chip *chip;
  Options options;
  Evaluator *ev;
} OpenScope;

static void open_scope(Context *ctx, void *state) {
  OpenScope *open = state;
  open->ev = new_evaluator(new_kernel(ctx, open->chip, &open->options), &open->program);
}

static void release_scope(Context *ctx) {
  arena_release(&ctx->arena);
  free(ctx);
}

KilnScope *kiln_scope_open(const KilnHost *host, const char *target, int warps) {
  const Chip *chip = find_chip(target);
  OpenScope *open = chip ? malloc(sizeof *open) : NULL;
  if (!open) return NULL;
  *open = (OpenScope){.program.host = host, .chip = chip, .options = {warps, .cluster_blocks = 1}};
  if (protect(&open->ctx, open_scope, open)) return open->ev;
  release_scope(&open->ctx);
  return NULL;
}

void kiln_scope_close(KilnScope *scope) {
  if (scope) release_scope(scope->ctx);
}

// signature.c: reads the types and constants that a kernel is compiled for.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lang/evaluator.h"
#include "lang/gl/gluon.h"
#include "syntax/parse.h"

#define REJECT_USAGE(ev, ...) fail_as((ev)->ctx, FAILURE_USAGE, NULL, __VA_ARGS__)

static const char descriptor_prefix[] = "tensordesc<", im2col_prefix[] = "tensordesc_im2col<";

Object *parse_type(Evaluator *ev, const char *text) {
  enum { MAX_POINTER_DEPTH = 8 };
  if (!strcmp(text, "void")) return type_object(ev, NULL, NULL);
  bool is_const = !strncmp(text, "*k", 2);
  Type draft = {.kind = TYPE_TILE};
  for (; *text == '*' && draft.pointer_depth < MAX_POINTER_DEPTH; draft.pointer_depth++)
    text += text[1] == 'k' ? 2 : 1;
  if (!strcmp(text, "u1")) text = "i1";
  for (; draft.element < SCALAR_COUNT; draft.element++) {
    const ScalarInfo *info = &scalar_info[draft.element];
    if (!strcmp(text, info->signature_name) || !strcmp(text, info->dtype_name))
      return with_const(ev, type_object(ev, intern_type(ev->kernel, draft), NULL), is_const);
  }
  return NULL;
}

static const char *trimmed(Evaluator *ev, const char *start, const char *end) {
  while (start < end && isspace((unsigned char)*start)) start++;
  while (start < end && isspace((unsigned char)end[-1])) end--;
  return copy_string(ev->ctx, start, (size_t)(end - start));
}

// In the kernel's module, where Gluon's layouts need no import.
static Object *evaluate_text(Evaluator *ev, Module *module, const char *text) {
  Source *source = NEW(ev->ctx, Source);
  *source = (Source){"<signature>", text, strlen(text), 1};
  Function *scope = NEW(ev->ctx, Function);
  *scope = (Function){.source = source,
                      .module = module,
                      .visible_statements = ALL_STATEMENTS,
                      .fallback = builtin_module(ev, "experimental.gluon.language")};
  Frame *outer = ev->session->frame;
  ev->session->frame = new_frame(ev, scope);
  Object *value = evaluate(ev, parse_expression(ev->ctx, source));
  ev->session->frame = outer;
  return value;
}

static const RecordClass argument_class = {.name = "argument"};
enum { ARGUMENT_TYPE, ARGUMENT_DIVISOR, ARGUMENT_LAYOUT, ARGUMENT_IMAGE_RANK };

// `text` follows the prefix: "fp16[128,64]>", or with ",layout" before the ">".
static Object *descriptor_block(Evaluator *ev, Module *module, const char *text, Object **layout) {
  const char *open = strchr(text, '['), *close = strchr(text, ']'), *end = strchr(text, 0) - 1;
  if (!open || !close || close < open || *end != '>') return NULL;
  Object *element = parse_type(ev, trimmed(ev, text, open));
  const char *rest = trimmed(ev, close + 1, end);
  if (!element || (*rest && *rest != ',')) return NULL;
  if (*rest && !*layout)
    *layout = evaluate_text(ev, module, trimmed(ev, rest + 1, strchr(rest, 0)));
  Object *shape = evaluate_text(ev, module, trimmed(ev, open, close + 1));
  return call_named(ev, "language.block_type", OBJECTS(element, shape));
}

// Respells "tensordesc_im2col<...],input_rank=N...>" as a plain descriptor, and returns N; else 0.
static int take_image_rank(Evaluator *ev, const char **text) {
  static const char field[] = ",input_rank=";
  const char *at = strstr(*text, field);
  if (strncmp(*text, im2col_prefix, strlen(im2col_prefix)) != 0 || !at) return 0;
  const char *inside = *text + strlen(im2col_prefix), *digit = at + strlen(field);
  if (*digit < '3' || *digit > '5') return 0;
  *text =
      format_string(ev->ctx, "%s%.*s%s", descriptor_prefix, (int)(at - inside), inside, digit + 1);
  return *digit - '0';
}

static Object *describe_in(Evaluator *ev, Module *module, const char *text, int divisor,
                           Object *layout) {
  int image_rank = take_image_rank(ev, &text);
  size_t prefix = strlen(descriptor_prefix);
  bool is_descriptor = !strncmp(text, descriptor_prefix, prefix);
  Object *type =
      is_descriptor ? descriptor_block(ev, module, text + prefix, &layout) : parse_type(ev, text);
  if (!type || !type->type || (is_descriptor && !type->type->shape.rank))
    REJECT_USAGE(ev,
                 "'%s' is not a type in a signature\n"
                 "hint: types look like i32, *fp16 and tensordesc<fp16[128,64]>",
                 text);
  return record_object(ev, &argument_class, NULL,
                       OBJECTS(type, integer_object(ev, divisor), layout ? layout : none_object(ev),
                               integer_object(ev, image_rank)));
}

Object *describe_argument(Evaluator *ev, const char *type, int divisor, Object *layout) {
  return describe_in(ev, NULL, type, divisor, layout);
}

Object *bind_described(Evaluator *ev, Object *described, const char *name, int *bound_count) {
  if (is_record(described, &argument_class)) {
    Object *type = described->items[ARGUMENT_TYPE], *layout = described->items[ARGUMENT_LAYOUT];
    KernelArgument leaf = {name,
                           (*bound_count)++,
                           type,
                           type->type->shape.rank > 0,
                           is_none(layout) ? NULL : layout,
                           (int)described->items[ARGUMENT_DIVISOR]->integer,
                           (int)described->items[ARGUMENT_IMAGE_RANK]->integer};
    return bind_kernel_argument(ev, &leaf);
  }
  if (!is_sequence(described)) return described;
  Object **items = NEW_ARRAY(ev->ctx, Object *, described->count);
  for (int i = 0; i < described->count; i++) {
    const char *part = described->names ? format_string(ev->ctx, "%s.%s", name, described->names[i])
                                        : format_string(ev->ctx, "%s.%d", name, i);
    items[i] = bind_described(ev, described->items[i], part, bound_count);
  }
  return with_items(ev, described, items);
}

// The first of `stops` that is outside all brackets and quotes, or the end of the text.
static const char *find_outside(const char *text, const char *stops) {
  int depth = 0, descriptors = 0;
  for (; *text && (depth || descriptors || !strchr(stops, *text)); text++) {
    const char *quote_end = *text == '\'' || *text == '"' ? strchr(text + 1, *text) : NULL;
    if (quote_end) text = quote_end;
    else if (strchr("([{", *text)) depth++;
    else if (strchr(")]}", *text)) depth--;
    else if (!strncmp(text, descriptor_prefix, strlen(descriptor_prefix))) descriptors++;
    else if (*text == '>' && descriptors && !depth) descriptors--;
  }
  return text;
}

// The next item, or NULL after the last.
static const char *take_item(Evaluator *ev, const char **cursor) {
  const char *end = find_outside(*cursor, ","), *item = trimmed(ev, *cursor, end);
  *cursor = *end ? end + 1 : end;
  if (!*item && *end) REJECT_USAGE(ev, "the signature has an empty item");
  return *item ? item : NULL;
}

static Object *parse_item(Evaluator *ev, Module *module, const char *text);

static Object *parse_tuple(Evaluator *ev, Module *module, const char *inside) {
  Objects items = {0};
  bool has_comma = *find_outside(inside, ",");
  enter_nesting(ev);
  spend_steps(ev, (int)(strlen(inside) / 16));
  for (const char *item; (item = take_item(ev, &inside));)
    PUSH(ev->ctx, items, parse_item(ev, module, item));
  leave_nesting(ev);
  return items.count == 1 && !has_comma ? items.items[0]
                                        : tuple_object(ev, items.count, items.items);
}

static Object *parse_item(Evaluator *ev, Module *module, const char *text) {
  const char *close = *text == '(' ? find_outside(text + 1, ")") : "";
  if (*close && !close[1]) return parse_tuple(ev, module, trimmed(ev, text + 1, close));
  const char *colon = find_outside(text, ":"), *type = trimmed(ev, text, colon);
  if (!*colon && *type != '*' && !parse_type(ev, type) &&
      strncmp(type, descriptor_prefix, strlen(descriptor_prefix)) != 0)
    return evaluate_text(ev, module, text);
  char *end = "";
  long divisor = *colon ? strtol(colon + 1, &end, 10) : 1;
  if (*end || divisor < 1 || divisor > INT32_MAX)
    REJECT_USAGE(ev, "in '%s', the divisor after ':' must be a positive integer", text);
  return describe_in(ev, module, type, divisor > 1 ? (int)divisor : 0, NULL);
}

static const char *sample_type(const Object *number, const char *annotation) {
  static const char *const long_names[][2] = {
      {"float16", "fp16"}, {"bfloat16", "bf16"}, {"float32", "fp32"}, {"float64", "fp64"}};
  for (int i = 0; i < COUNT_OF(long_names); i++)
    if (!strcmp(annotation, long_names[i][0])) return long_names[i][1];
  for (int i = 0; i < SCALAR_COUNT; i++)
    if (!strcmp(annotation, scalar_info[i].dtype_name)) return scalar_info[i].signature_name;
  if (number->kind != OBJECT_INTEGER) return number->kind == OBJECT_BOOL ? "i1" : "fp32";
  Wide integer = number->integer;
  return integer == (int32_t)integer ? "i32" : integer == (int64_t)integer ? "i64" : "u64";
}

static Object *argument_for(Evaluator *ev, Function *function, const Ast *parameter,
                            const char *item) {
  const char *name = parameter->parameter.name;
  const char *annotation = annotation_name(parameter->parameter.annotation);
  bool is_constexpr = !strcmp(annotation, "constexpr");
  if (!item) {
    Object *fallback = default_argument(ev, function, parameter);
    if (!fallback)
      REJECT_USAGE(ev, "the signature has no item for the parameter '%s' of %s", name,
                   function->ast->function.name);
    return fallback;
  }
  Object *value = parse_item(ev, function->module, item);
  if (is_constexpr && is_record(value, &argument_class))
    REJECT_USAGE(ev,
                 "'%s' is a constexpr, so the signature must give its value, not the type '%s'\n"
                 "hint: a dtype as a value is written like tl.float16",
                 name, item);
  if (is_constexpr || !is_number(value) || !ev->session->program->numbers_are_samples) return value;
  return describe_argument(ev, sample_type(value, annotation), 0, NULL);
}

// Takes `name=` off the item, if it is there, and returns that parameter's position.
static int named_position(Evaluator *ev, const Ast *function, const char **item) {
  const char *equals = find_outside(*item, "="), *name = trimmed(ev, *item, equals);
  if (!*equals || equals[1] == '=' || strpbrk(name, "<>!")) return -1;
  *item = trimmed(ev, equals + 1, strchr(equals, 0));
  for (int i = 0; i < function->function.parameters.count; i++)
    if (!strcmp(function->function.parameters.items[i]->parameter.name, name)) return i;
  REJECT_USAGE(ev, "%s has no parameter '%s'", function->function.name, name);
}

Object *source_start(Evaluator *ev) {
  const Program *program = ev->session->program;
  Object *kernel = find_attribute(ev, main_module(ev)->object, program->function);
  if (!kernel || kernel->kind != OBJECT_FUNCTION || !kernel->function->is_jit)
    REJECT_USAGE(ev, "%s has no jit function named '%s'", program->path, program->function);
  const Ast *ast = kernel->function->ast;
  Asts parameters = ast->function.parameters;
  const char **items = NEW_ARRAY(ev->ctx, const char *, parameters.count);
  const char *cursor = program->signature ? program->signature : "";
  int next = 0;
  for (const char *item; (item = take_item(ev, &cursor));) {
    int position = named_position(ev, ast, &item);
    if (position < 0) position = next++;
    if (position >= parameters.count)
      REJECT_USAGE(ev, "the signature has more items than the %d parameters of %s",
                   parameters.count, ast->function.name);
    if (items[position])
      REJECT_USAGE(ev, "the signature gives '%s' twice",
                   parameters.items[position]->parameter.name);
    items[position] = item;
  }
  Objects start = {0};
  PUSH(ev->ctx, start, kernel);
  for (int i = 0; i < parameters.count; i++)
    PUSH(ev->ctx, start, argument_for(ev, kernel->function, parameters.items[i], items[i]));
  return tuple_object(ev, start.count, start.items);
}

const Type *type_with_layout(Kernel *kernel, const char *text, Scalar element, const Shape *shape) {
  Program *program = NEW(kernel->ctx, Program);
  *program = (Program){.path = "<layout>", .text = ""};
  Evaluator *ev = new_evaluator(kernel, program);
  Object *named = evaluate_text(ev, main_module(ev), text);
  NamedLayout kind = named_layout_kind(named);
  if (kind >= NAMED_MMA_SHARED && kind != NAMED_NONE)
    return buffer_type(kernel, element, shape, resolve_shared_layout(ev, named, shape));
  const Layout *layout = resolve_layout(ev, named, shape);
  if (!layout) REJECT_USAGE(ev, "%s leaves the choice to the compiler", text);
  return with_shape(kernel, scalar_type(kernel, element), shape, layout);
}

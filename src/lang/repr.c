// repr.c: objects as text, the way Python and Triton spell them.
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

static void put_object(Evaluator *ev, Text *out, Object *object, bool is_repr);

const char *class_name_of(const Object *object) {
  static const char *const names[] = {
      [OBJECT_NONE] = "NoneType",    [OBJECT_BOOL] = "bool",     [OBJECT_INTEGER] = "int",
      [OBJECT_FLOAT] = "float",      [OBJECT_STRING] = "str",    [OBJECT_TUPLE] = "tuple",
      [OBJECT_LIST] = "list",        [OBJECT_SLICE] = "slice",   [OBJECT_DICT] = "dict",
      [OBJECT_TYPE] = "dtype",       [OBJECT_TENSOR] = "tensor", [OBJECT_FUNCTION] = "function",
      [OBJECT_BUILTIN] = "function", [OBJECT_METHOD] = "method", [OBJECT_MODULE] = "module",
  };
  if (object->kind == OBJECT_HOST) return object->host_class;
  if (object->kind == OBJECT_RECORD || object->user_class) return object->record_class->name;
  if (object->kind == OBJECT_TYPE && object->type) {
    if (object->type->shape.rank) return "block_type";
    if (object->type->pointer_depth) return "pointer_type";
  }
  return names[object->kind];
}

// The shortest digits that give the number back.
static void put_real(Text *out, double real) {
  if (!isfinite(real)) {
    text_put(out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
    return;
  }
  char digits[32];
  int decimals = -1;
  do (void)snprintf(digits, sizeof digits, "%.*e", ++decimals, real);
  while (strtod(digits, NULL) != real);
  int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
  if (exponent < -4 || exponent >= 16) text_put(out, digits);
  else text_printf(out, "%.*f", max_int(decimals - exponent, 1), real);
}

static void put_quoted(Text *out, const char *string) {
  char quote = strchr(string, '\'') && !strchr(string, '"') ? '"' : '\'';
  text_append(out, &quote, 1);
  for (const char *c = string; *c; c++) {
    if (*c == quote || *c == '\\') text_printf(out, "\\%c", *c);
    else if (*c == '\n' || *c == '\t') text_put(out, *c == '\n' ? "\\n" : "\\t");
    else text_append(out, c, 1);
  }
  text_append(out, &quote, 1);
}

static void put_element_type(Text *out, const Object *typed) {
  const Type *type = typed->type;
  if (typed->is_const) text_put(out, "const_");
  for (int i = 0; i < type->pointer_depth; i++) text_put(out, "pointer<");
  text_put(out, scalar_info[type->element].dtype_name);
  for (int i = 0; i < type->pointer_depth; i++) text_put(out, ">");
}

static void put_extents(Text *out, const Shape *shape, const char *open, const char *close) {
  for (int i = 0; i < shape->rank; i++) text_printf(out, "%s%d", i ? ", " : open, shape->extent[i]);
  if (shape->rank) text_put(out, close);
}

static void put_type(Text *out, const Object *type) {
  if (!type->type) {
    text_put(out, "void");
    return;
  }
  put_extents(out, &type->type->shape, "<[", "], ");
  put_element_type(out, type);
  if (type->type->shape.rank) text_put(out, ">");
}

static void put_items(Evaluator *ev, Text *out, Object *object, const char *brackets) {
  bool is_dict = object->kind == OBJECT_DICT;
  text_append(out, brackets, 1);
  for (int i = 0; i < object->count; i++) {
    if (i) text_put(out, ", ");
    if (object->names && object->kind != OBJECT_SLICE)
      text_printf(out, is_dict ? "'%s': " : "%s=", object->names[i]);
    put_object(ev, out, object->items[i], true);
  }
  if (object->kind == OBJECT_TUPLE && object->count == 1 && !object->names) text_put(out, ",");
  text_append(out, brackets + 1, 1);
}

static void put_record(Evaluator *ev, Text *out, Object *record) {
  Object *own = record->user_class ? NULL : call_special(ev, record, "__repr__", NULL);
  text_put(out, own ? object_str(ev, own) : class_name_of(record));
  if (!own) put_items(ev, out, record, "()");
}

static void put_object(Evaluator *ev, Text *out, Object *object, bool is_repr) {
  if (out->length > LIMIT_ITEMS) reject_limit(ev, "the length of a string", LIMIT_ITEMS);
  spend_steps(ev, object->kind == OBJECT_FLOAT ? 20 : 1);
  switch (object->kind) {
  case OBJECT_NONE: text_put(out, "None"); break;
  case OBJECT_BOOL: text_put(out, object->integer ? "True" : "False"); break;
  case OBJECT_INTEGER: text_put(out, integer_text(ev, object, 10)); break;
  case OBJECT_FLOAT: put_real(out, object->real); break;
  case OBJECT_STRING: (is_repr ? put_quoted : text_put)(out, object->string); break;
  case OBJECT_TUPLE:
  case OBJECT_SLICE:
    if (object->user_class || object->kind == OBJECT_SLICE) text_put(out, class_name_of(object));
    put_items(ev, out, object, "()");
    break;
  case OBJECT_LIST: put_items(ev, out, object, "[]"); break;
  case OBJECT_DICT: put_items(ev, out, object, "{}"); break;
  case OBJECT_TYPE: put_type(out, object); break;
  case OBJECT_TENSOR:
    put_element_type(out, object);
    put_extents(out, &object->type->shape, "[", "]");
    break;
  case OBJECT_FUNCTION:
    text_printf(out, "<function %s>", function_ast(ev, object->function)->function.name);
    break;
  case OBJECT_BUILTIN: text_printf(out, "<function %s>", builtin_name(ev, object->builtin)); break;
  case OBJECT_METHOD: put_object(ev, out, object->items[0], true); break;
  case OBJECT_MODULE: text_printf(out, "<module '%s'>", object->module->name); break;
  case OBJECT_HOST:
    object = host_operation(ev, is_repr ? "builtins.repr" : "builtins.str", OBJECTS(object));
    put_object(ev, out, object, false);
    break;
  case OBJECT_RECORD: put_record(ev, out, object); break;
  }
}

static const char *object_text(Evaluator *ev, Object *object, bool is_repr) {
  Text out = {.ctx = ev->ctx};
  put_object(ev, &out, object, is_repr);
  return text_object(ev, &out)->string;
}

const char *object_str(Evaluator *ev, Object *object) { return object_text(ev, object, false); }
const char *object_repr(Evaluator *ev, Object *object) { return object_text(ev, object, true); }

const char *describe_object(Evaluator *ev, Object *object) {
  enum { MAX_SHOWN_ITEMS = 16, MAX_SHOWN_BYTES = 200 };
  const char *text = object->size > MAX_SHOWN_ITEMS ? NULL : object_repr(ev, object);
  if (!text || strlen(text) > MAX_SHOWN_BYTES)
    return format_string(ev->ctx, "a value of type %s", class_name_of(object));
  return is_tensor(object) ? format_string(ev->ctx, "a run-time %s", text) : text;
}

// [[fill]align][sign][#][0][width][.precision][type]
typedef struct {
  char fill, align, sign, type;
  bool has_prefix;
  int width, precision;
} Format;

static char take_one_of(const char **cursor, const char *choices) {
  if (!**cursor || !strchr(choices, **cursor)) return 0;
  return *(*cursor)++;
}

static int take_count(const char **cursor) {
  int count = 0;
  for (; isdigit((unsigned char)**cursor) && count < 100; ++*cursor)
    count = 10 * count + **cursor - '0';
  return count;
}

static bool parse_format(const char *text, Format *format) {
  *format = (Format){.fill = ' ', .precision = -1};
  if (text[0] && text[1] && strchr("<>^=", text[1])) format->fill = *text++;
  format->align = take_one_of(&text, "<>^=");
  format->sign = take_one_of(&text, "+- ");
  format->has_prefix = take_one_of(&text, "#");
  if (!format->align && take_one_of(&text, "0")) {
    format->fill = '0';
    format->align = '=';
  }
  format->width = take_count(&text);
  if (take_one_of(&text, ".")) format->precision = take_count(&text);
  format->type = take_one_of(&text, "bdoxefgs");
  return !*text;
}

// NULL if the object has no such form.
static const char *unpadded(Evaluator *ev, Object *object, const Format *format) {
  int precision = format->precision < 0 ? 6 : format->precision;
  if (!format->type || format->type == 's')
    return format->precision < 0 ? object_str(ev, object) : NULL;
  if (!is_number(object)) return NULL;
  switch (format->type) {
  case 'e': return format_string(ev->ctx, "%.*e", precision, real_of(object));
  case 'f': return format_string(ev->ctx, "%.*f", precision, real_of(object));
  case 'g': return format_string(ev->ctx, "%.*g", precision, real_of(object));
  default:
    if (!is_whole_number(object)) return NULL;
    char type = format->type;
    return integer_text(ev, object, type == 'b' ? 2 : type == 'o' ? 8 : type == 'x' ? 16 : 10);
  }
}

const char *format_object(Evaluator *ev, Object *object, const char *specification) {
  Format format;
  const char *body = parse_format(specification, &format) ? unpadded(ev, object, &format) : NULL;
  if (!body) REJECT(ev, "cannot format %s with '%s'", describe_object(ev, object), specification);
  Text prefix = {.ctx = ev->ctx}, out = {.ctx = ev->ctx};
  if (is_number(object) && *body == '-') text_append(&prefix, body++, 1);
  else if (format.sign && format.sign != '-') text_append(&prefix, &format.sign, 1);
  if (format.has_prefix && format.type && strchr("box", format.type))
    text_printf(&prefix, "0%c", format.type);
  int align = format.align ? format.align : is_number(object) ? '>' : '<';
  int gap = max_int(format.width - (int)(prefix.length + strlen(body)), 0);
  int before = align == '<' ? 0 : align == '^' ? gap / 2 : gap;
  if (align == '=') text_put(&out, text_string(&prefix));
  for (int i = 0; i < before; i++) text_append(&out, &format.fill, 1);
  if (align != '=') text_put(&out, text_string(&prefix));
  text_put(&out, body);
  for (int i = before; i < gap; i++) text_append(&out, &format.fill, 1);
  return text_string(&out);
}

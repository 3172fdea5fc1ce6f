// npy.c: a file is a magic string, a version, the header's length, the header (a Python dict) and
// the data.
#include "cli/npy.h"

#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
static const char MALFORMED[] = "its header is malformed";

typedef struct {
  const char *next, *end;
} Cursor;

static bool take(Cursor *c, const char *token) {
  while (c->next < c->end && (*c->next == ' ' || *c->next == '\n')) c->next++;
  size_t length = strlen(token);
  if ((size_t)(c->end - c->next) < length || memcmp(c->next, token, length) != 0) return false;
  c->next += length;
  return true;
}

static bool take_quote(Cursor *c) { return take(c, "'") || take(c, "\""); }

static bool take_count(Cursor *c, int64_t *count) {
  take(c, "");
  const char *start = c->next;
  for (*count = 0; c->next < c->end && *c->next >= '0' && *c->next <= '9'; c->next++) {
    if (*count > INT64_MAX / 10 - 1) return false;
    *count = *count * 10 + (*c->next - '0');
  }
  return c->next > start;
}

static const char *take_element(Cursor *c, NpyArray *array) {
  static const struct {
    const char *code, *element;
    int bytes;
  } types[] = {{"b1", "i1", 1},  {"i1", "i8", 1},   {"i2", "i16", 2},  {"i4", "i32", 4},
               {"i8", "i64", 8}, {"u1", "u8", 1},   {"u2", "u16", 2},  {"u4", "u32", 4},
               {"u8", "u64", 8}, {"f2", "fp16", 2}, {"f4", "fp32", 4}, {"f8", "fp64", 8},
               {"f1", NULL, 1},  {"V1", NULL, 1},   {"V2", NULL, 2}};
  if (!take_quote(c)) return "its elements are records";
  if (take(c, ">")) return "it is big-endian";
  if (!take(c, "<") && !take(c, "|")) take(c, "=");
  for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
    if (!take(c, types[i].code)) continue;
    if (!take_quote(c)) break;
    array->element = types[i].element;
    array->element_bytes = types[i].bytes;
    return NULL;
  }
  return "its elements are not booleans, integers or floats of up to 64 bits";
}

static const char *take_order(Cursor *c, NpyArray *array) {
  array->column_major = take(c, "True");
  return array->column_major || take(c, "False") ? NULL : MALFORMED;
}

static const char *take_shape(Cursor *c, NpyArray *array) {
  if (!take(c, "(")) return MALFORMED;
  for (array->rank = 0; !take(c, ")"); array->rank++) {
    if (array->rank == NPY_MAX_RANK || !take_count(c, &array->shape[array->rank])) return MALFORMED;
    take(c, ",");
  }
  return NULL;
}

static const char *take_header(Cursor *c, NpyArray *array) {
  static const struct {
    const char *key;
    const char *(*take_value)(Cursor *c, NpyArray *array);
  } fields[] = {{"descr", take_element}, {"fortran_order", take_order}, {"shape", take_shape}};
  enum { FIELD_COUNT = sizeof fields / sizeof *fields };
  unsigned seen = 0;
  if (!take(c, "{")) return MALFORMED;
  while (!take(c, "}")) {
    int field = 0;
    if (!take_quote(c)) return MALFORMED;
    while (field < FIELD_COUNT && !take(c, fields[field].key)) field++;
    if (field == FIELD_COUNT || !take_quote(c) || !take(c, ":")) return MALFORMED;
    const char *trouble = fields[field].take_value(c, array);
    if (trouble) return trouble;
    seen |= 1u << field;
    take(c, ",");
  }
  return seen == (1u << FIELD_COUNT) - 1 ? NULL : MALFORMED;
}

const char *parse_npy(const char *bytes, size_t size, NpyArray *array) {
  const size_t version_at = strlen(MAGIC), length_at = version_at + 2;
  if (size < length_at + 4 || memcmp(bytes, MAGIC, version_at) != 0) return "it is not a .npy file";
  if (bytes[version_at] < 1 || bytes[version_at] > 3) return "its version of .npy is unknown";
  size_t length_bytes = bytes[version_at] == 1 ? 2 : 4, length = 0;
  for (size_t i = 0; i < length_bytes; i++)
    length |= (size_t)(unsigned char)bytes[length_at + i] << 8 * i;
  size_t header_at = length_at + length_bytes;
  if (length > size - header_at) return "it ends inside its header";

  *array = (NpyArray){.data_offset = header_at + length};
  const char *trouble =
      take_header(&(Cursor){bytes + header_at, bytes + header_at + length}, array);
  if (trouble) return trouble;
  array->data_bytes = (size_t)array->element_bytes;
  for (int i = 0; i < array->rank; i++)
    if (__builtin_mul_overflow(array->data_bytes, array->shape[i], &array->data_bytes))
      return "its shape is too large";
  return array->data_bytes <= size - array->data_offset ? NULL
                                                        : "it is shorter than its shape says";
}

// key.c: Triton's specialisation rules.
//
// None and the integer 1 become constants. Integers and addresses that 16 divides are marked so.
// An integer is the first of i32, i64 and u64 that holds it, and a float is fp32.
#include "key.h"

void start_key(Key *key, State *state) {
  key->state = state;
  key->objects = NULL;
  key->length = 0;
}

void release_key(Key *key) { Py_XDECREF(key->objects); }

static bool add_object(Key *key, PyObject *object) {
  if (!key->objects) key->objects = PyList_New(0);
  return key->objects && PyList_Append(key->objects, object) == 0;
}

static bool add_new_object(Key *key, PyObject *object) {
  bool ok = object && add_object(key, object);
  Py_XDECREF(object);
  return ok;
}

static PyObject *take_text(Key *key) {
  PyObject *text = PyBytes_FromStringAndSize(key->text, (Py_ssize_t)key->length);
  key->length = 0;
  return text;
}

// `size` is small. Text that outgrows its buffer moves to the objects.
static inline bool add_bytes(Key *key, const void *bytes, size_t size) {
  if (key->length + size > sizeof key->text && !add_new_object(key, take_text(key))) return false;
  memcpy(key->text + key->length, bytes, size);
  key->length += size;
  return true;
}

static inline bool add_text(Key *key, const char *text) {
  return add_bytes(key, text, strlen(text));
}

PyObject *finish_key(Key *key, PyObject **last) {
  if (key->objects)
    return add_new_object(key, take_text(key)) ? PyList_AsTuple(key->objects) : NULL;
  if (!*last || (size_t)Py_SIZE(*last) != key->length ||
      memcmp(PyBytes_AsString(*last), key->text, key->length) != 0) {
    Py_XDECREF(*last);
    *last = take_text(key);
  }
  return Py_XNewRef(*last);
}

// Named tuples differ in their fields, which their type stands for.
static bool open_sequence(Key *key, PyObject *sequence) {
  if (PyTuple_CheckExact(sequence) || PyList_CheckExact(sequence)) return add_text(key, "(");
  return add_text(key, "named(") && add_object(key, (PyObject *)Py_TYPE(sequence));
}

static bool add_constant_sequence(Key *key, PyObject *sequence) {
  if (Py_EnterRecursiveCall(" in a constexpr argument")) return false;
  Py_ssize_t count = PySequence_Size(sequence);
  bool ok = open_sequence(key, sequence);
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    PyObject *item = PySequence_GetItem(sequence, i);
    ok = item && add_constant_to_key(key, item);
    Py_XDECREF(item);
  }
  Py_LeaveRecursiveCall();
  return ok && add_text(key, ")");
}

// Most are the names of options, which are short enough to go in as text.
static bool add_string(Key *key, PyObject *string) {
  Py_ssize_t size;
  const char *text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text) PyErr_Clear(); // a lone surrogate
  if (!text || size > UINT8_MAX) return add_text(key, "=S") && add_object(key, string);
  uint8_t head[] = {'=', 's', (uint8_t)size};
  return add_bytes(key, head, sizeof head) && add_bytes(key, text, (size_t)size);
}

// Numbers go in as bits, since Python holds 1, 1.0 and True equal, and 0.0 and -0.0 too.
bool add_constant_to_key(Key *key, PyObject *value) {
  if (PyLong_CheckExact(value)) {
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) return add_text(key, "=i") && add_bytes(key, &integer, sizeof integer);
    return add_text(key, "=I") && add_object(key, value);
  }
  if (value == Py_None) return add_text(key, "=n");
  if (PyBool_Check(value)) return add_text(key, value == Py_True ? "=T" : "=F");
  if (PyFloat_Check(value)) {
    double real = PyFloat_AsDouble(value);
    return add_text(key, "=r") && add_bytes(key, &real, sizeof real);
  }
  if (PyUnicode_CheckExact(value)) return add_string(key, value);
  if (PyTuple_Check(value) || PyList_Check(value))
    return add_text(key, "=") && add_constant_sequence(key, value);
  return add_text(key, "=o") &&
         add_new_object(key, PyObject_CallMethod(key->state->bridge, "key_of", "(O)", value));
}

// Of the last argument.
static bool add_element(Key *key, const Arguments *arguments, PyObject *name) {
  State *state = key->state;
  const char **known = arguments->owners[arguments->count - 1].view.element;
  if (known && *known) return add_text(key, *known);
  PyObject *dtype =
      PyObject_GetAttr(arguments->owners[arguments->count - 1].tensor, state->names.dtype);
  if (!dtype) return false;
  PyObject *element = Py_XNewRef(PyDict_GetItem(state->elements, dtype));
  if (!element) {
    // Another thread may have been first, and its string must stay.
    PyObject *fresh = PyObject_CallMethod(state->bridge, "element_of", "OO", dtype, name);
    if (fresh) element = PyObject_CallMethod(state->elements, "setdefault", "ON", dtype, fresh);
  }
  const char *text = element ? PyUnicode_AsUTF8AndSize(element, NULL) : NULL;
  if (known) *known = text;
  bool ok = text && add_text(key, text);
  Py_XDECREF(element);
  Py_DECREF(dtype);
  return ok;
}

static bool add_alignment(Key *key, uint64_t value, unsigned rules) {
  bool marked = value % 16 == 0 && !(rules & (RULE_ANY_VALUE | RULE_ANY_ALIGNMENT));
  return add_text(key, marked ? ":16," : ",");
}

static bool add_constant_attribute(Key *key, PyObject *object, PyObject *attribute) {
  PyObject *value = PyObject_GetAttr(object, attribute);
  bool ok = value && add_constant_to_key(key, value);
  Py_XDECREF(value);
  return ok;
}

static const char *integer_type(PyObject *value, int64_t bits, unsigned rules) {
  if (rules & RULE_TYPED) return "typed";
  int overflow = 0;
  if (bits < 0) PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow ? "u64" : bits == (int32_t)bits ? "i32" : "i64";
}

static bool specialize_leaf(Key *key, Arguments *arguments, PyObject *value, Sort sort,
                            unsigned rules, PyObject *name) {
  if (!add_python_argument(arguments, value, sort, name)) return false;
  const KilnArgument *argument = &arguments->items[arguments->count - 1];
  switch (sort) {
  case SORT_BOOLEAN: return add_text(key, "u1,");
  case SORT_REAL: return add_text(key, "fp32,");
  case SORT_INTEGER:
    if (argument->as.integer == 1 && !(rules & (RULE_ANY_VALUE | RULE_TYPED))) {
      arguments->count--;
      return add_text(key, "=1");
    }
    return add_text(key, integer_type(value, argument->as.integer, rules)) &&
           add_alignment(key, (uint64_t)argument->as.integer, rules);
  case SORT_DESCRIPTOR:
    return add_text(key, "tensordesc<") && add_element(key, arguments, name) &&
           add_text(key, ",") &&
           (!argument->as.descriptor->steps[0] ||
            add_bytes(key, &argument->as.descriptor->rank, sizeof(int))) &&
           add_constant_attribute(key, value, key->state->names.block_shape) &&
           add_constant_attribute(key, value, key->state->names.layout);
  default:
    return add_text(key, "*") && add_element(key, arguments, name) &&
           add_alignment(key, (uintptr_t)argument->as.pointer, rules);
  }
}

bool specialize_value(Key *key, Arguments *arguments, PyObject *value, unsigned rules,
                      PyObject *name) {
  Sort sort = rules & RULE_CONSTEXPR ? SORT_CONSTANT : sort_of(key->state, value);
  if (sort == SORT_CONSTANT) return add_constant_to_key(key, value);
  if (sort != SORT_TUPLE) return specialize_leaf(key, arguments, value, sort, rules, name);

  if (Py_EnterRecursiveCall(" in a tuple argument")) return false;
  bool ok = open_sequence(key, value);
  for (Py_ssize_t i = 0; ok && i < PyTuple_Size(value); i++)
    ok = specialize_value(key, arguments, PyTuple_GetItem(value, i), rules, name);
  Py_LeaveRecursiveCall();
  return ok && add_text(key, ")");
}

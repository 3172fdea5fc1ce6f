// arguments.c: reads numbers, addresses and descriptors out of Python values.
#include "arguments.h"

static Sort ask_for_sort(State *state, PyObject *value) {
  PyObject *answer = PyObject_CallMethod(state->bridge, "sort_of", "(O)", value);
  unsigned long long implementation;
  int sort = SORT_FAILED;
  if (answer && PyArg_ParseTuple(answer, "iK", &sort, &implementation) && implementation &&
      adopt_torch(&state->torch, value, (void *)(uintptr_t)implementation))
    sort = SORT_TORCH;
  Py_XDECREF(answer);
  if (sort == SORT_FAILED || sort == SORT_UNSUPPORTED) return (Sort)sort;
  PyObject *number = PyLong_FromLong(sort);
  if (!number || PyDict_SetItem(state->sorts, (PyObject *)Py_TYPE(value), number) < 0)
    sort = SORT_FAILED;
  Py_XDECREF(number);
  return (Sort)sort;
}

Sort sort_of(State *state, PyObject *value) {
  if ((PyObject *)Py_TYPE(value) == state->tensor_type) return SORT_TORCH;
  if (PyLong_CheckExact(value)) return SORT_INTEGER;
  if (PyFloat_CheckExact(value)) return SORT_REAL;
  PyObject *type = (PyObject *)Py_TYPE(value);
  PyObject *known = PyDict_GetItem(state->sorts, type);
  Sort sort = known ? (Sort)PyLong_AsLong(known) : ask_for_sort(state, value);
  if (sort == SORT_TORCH) {
    Py_XDECREF(state->tensor_type); // `sorts` holds it too
    state->tensor_type = Py_NewRef(type);
  }
  return sort;
}

void start_arguments(Arguments *arguments, State *state) {
  arguments->state = state;
  arguments->count = arguments->descriptor_count = 0;
  arguments->has_foreign = false;
}

void release_arguments(Arguments *arguments) {
  for (int i = 0; i < arguments->count; i++) Py_XDECREF(arguments->owners[i].tensor);
}

// Values from 2^63 up keep their bits.
static bool read_integer(PyObject *value, PyObject *name, int64_t *integer) {
  int overflow;
  *integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (!overflow) return *integer != -1 || !PyErr_Occurred();
  PyObject *exact = PyNumber_Index(value);
  if (exact) *integer = (int64_t)PyLong_AsUnsignedLongLong(exact);
  Py_XDECREF(exact);
  if (!PyErr_Occurred()) return true;
  PyErr_Format(PyExc_OverflowError, "argument '%S' does not fit in 64 bits", name);
  return false;
}

// Also makes the tensor the owner of the last argument.
static bool read_address(Arguments *arguments, PyObject *value, Sort sort, void **address) {
  State *state = arguments->state;
  PyObject *tensor = sort == SORT_FOREIGN
                         ? PyObject_CallMethod(state->bridge, "adapt", "(O)", value)
                         : Py_NewRef(value);
  if (!tensor) return false;
  arguments->has_foreign |= sort == SORT_FOREIGN;
  arguments->owners[arguments->count - 1].tensor = tensor;
  TensorView *view = &arguments->owners[arguments->count - 1].view;
  if (sort == SORT_TORCH && view_tensor(&state->torch, tensor, view)) {
    *address = view->address;
    return true;
  }
  *view = (TensorView){0};
  PyObject *number = PyObject_CallMethodObjArgs(tensor, state->names.data_ptr, NULL);
  if (!number) return false;
  *address = PyLong_AsVoidPtr(number);
  Py_DECREF(number);
  return *address || !PyErr_Occurred();
}

// Returns how many integers the attribute holds, or -1.
static int read_extents(PyObject *descriptor, PyObject *attribute, int64_t *extents) {
  PyObject *sequence = PyObject_GetAttr(descriptor, attribute);
  if (!sequence) return -1;
  Py_ssize_t rank = PySequence_Size(sequence);
  if (rank > KILN_MAX_RANK)
    PyErr_Format(PyExc_ValueError, "a descriptor has at most %d dimensions", KILN_MAX_RANK);
  for (Py_ssize_t i = 0; i < rank && !PyErr_Occurred(); i++) {
    PyObject *item = PySequence_GetItem(sequence, i);
    if (item) extents[i] = PyLong_AsLongLong(item);
    Py_XDECREF(item);
  }
  Py_DECREF(sequence);
  return PyErr_Occurred() ? -1 : (int)rank;
}

static bool read_base(Arguments *arguments, PyObject *descriptor, PyObject *name, void **address) {
  PyObject *base = PyObject_GetAttr(descriptor, arguments->state->names.base);
  if (!base) return false;
  Sort sort = sort_of(arguments->state, base);
  bool is_array = sort == SORT_TORCH || sort == SORT_TENSOR || sort == SORT_FOREIGN;
  if (!is_array && sort != SORT_FAILED)
    PyErr_Format(PyExc_TypeError, "the base of descriptor '%S' is not a tensor", name);
  bool ok = is_array && read_address(arguments, base, sort, address);
  Py_DECREF(base);
  return ok;
}

// Leaves the steps zero unless it is an im2col descriptor.
static bool read_image_walk(const State *state, PyObject *value, KilnDescriptor *descriptor) {
  PyObject *steps = PyObject_GetAttr(value, state->names.element_strides);
  if (!steps) return false;
  bool is_tiled = steps == Py_None;
  Py_DECREF(steps);
  return is_tiled ||
         (read_extents(value, state->names.element_strides, descriptor->steps) >= 0 &&
          read_extents(value, state->names.pixel_box_lower_corner, descriptor->lower_corner) >= 0 &&
          read_extents(value, state->names.pixel_box_upper_corner, descriptor->upper_corner) >= 0);
}

static bool read_descriptor(Arguments *arguments, PyObject *value, PyObject *name,
                            KilnDescriptor *descriptor) {
  State *state = arguments->state;
  *descriptor = (KilnDescriptor){0};
  if (!read_base(arguments, value, name, &descriptor->base)) return false;
  descriptor->rank = read_extents(value, state->names.shape, descriptor->shape);
  if (descriptor->rank < 0) return false;
  int strides = read_extents(value, state->names.strides, descriptor->strides);
  if (strides < 0) return false;
  if (strides != descriptor->rank) {
    PyErr_Format(PyExc_ValueError, "descriptor '%S' has %d extents but %d strides", name,
                 descriptor->rank, strides);
    return false;
  }
  PyObject *padding = PyObject_GetAttr(value, state->names.padding);
  if (!padding) return false;
  descriptor->pads_nan =
      PyUnicode_Check(padding) && PyUnicode_CompareWithASCIIString(padding, "nan") == 0;
  Py_DECREF(padding);
  PyObject *rounds = PyObject_GetAttr(value, state->names.round_f32_to_tf32);
  if (!rounds) return false;
  descriptor->rounds_to_tf32 = rounds == Py_True;
  Py_DECREF(rounds);
  return read_image_walk(state, value, descriptor);
}

static bool refuse_count(int limit, const char *what) {
  PyErr_Format(PyExc_ValueError, "a kernel takes at most %d %s", limit, what);
  return false;
}

bool add_python_argument(Arguments *arguments, PyObject *value, Sort sort, PyObject *name) {
  if (arguments->count == MAX_ARGUMENTS) return refuse_count(MAX_ARGUMENTS, "run-time arguments");
  arguments->owners[arguments->count].tensor = NULL;
  KilnArgument *argument = &arguments->items[arguments->count++];
  switch (sort) {
  case SORT_BOOLEAN:
    argument->kind = KILN_ARGUMENT_INTEGER;
    argument->as.integer = PyObject_IsTrue(value);
    return argument->as.integer >= 0;
  case SORT_INTEGER:
    argument->kind = KILN_ARGUMENT_INTEGER;
    return read_integer(value, name, &argument->as.integer);
  case SORT_REAL:
    argument->kind = KILN_ARGUMENT_REAL;
    argument->as.real = PyFloat_AsDouble(value);
    return argument->as.real != -1 || !PyErr_Occurred();
  case SORT_TORCH:
  case SORT_TENSOR:
  case SORT_FOREIGN: {
    void *address = NULL;
    bool ok = read_address(arguments, value, sort, &address);
    *argument = (KilnArgument){KILN_ARGUMENT_POINTER, {.pointer = address}};
    return ok;
  }
  case SORT_DESCRIPTOR: {
    if (arguments->descriptor_count == MAX_DESCRIPTORS)
      return refuse_count(MAX_DESCRIPTORS, "descriptors");
    KilnDescriptor *descriptor = &arguments->descriptors[arguments->descriptor_count++];
    *argument = (KilnArgument){KILN_ARGUMENT_DESCRIPTOR, {.descriptor = descriptor}};
    return read_descriptor(arguments, value, name, descriptor);
  }
  case SORT_FAILED: return false;
  default:
    PyErr_Format(PyExc_TypeError,
                 "argument '%S' is of %R, which a kernel cannot take at run time; "
                 "annotate the parameter with tl.constexpr",
                 name, Py_TYPE(value));
    return false;
  }
}

// tuning.c: the key under which an autotuner keeps its choice, which each of its launches needs.
#include "module.h"

typedef struct {
  State *state;
  PyObject *key; // a list
} TuningKey;

static bool add_dtype_name(TuningKey *tuning, PyObject *value) {
  if (PyLong_Check(value) || PyFloat_Check(value) || PyUnicode_Check(value) || value == Py_None)
    return true;
  PyObject *dtype = PyObject_GetAttr(value, tuning->state->names.dtype);
  if (!dtype && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
  if (!dtype) return !PyErr_Occurred();
  PyObject *known = tuning->state->dtype_names, *name = Py_XNewRef(PyDict_GetItem(known, dtype));
  if (!name) {
    name = PyObject_Str(dtype);
    if (name && PyDict_SetItem(known, dtype, name) < 0) PyErr_Clear(); // it may be unhashable
  }
  bool ok = name && PyList_Append(tuning->key, name) == 0;
  Py_XDECREF(name);
  Py_DECREF(dtype);
  return ok;
}

// A name that the launch does not give adds nothing.
static bool add_named(TuningKey *tuning, PyObject *name, PyObject *positions, PyObject *positional,
                      PyObject *keywords) {
  PyObject *value = PyDict_GetItem(keywords, name), *position = PyDict_GetItem(positions, name);
  if (!value && position && PyLong_AsSsize_t(position) < PyTuple_Size(positional))
    value = PyTuple_GetItem(positional, PyLong_AsSsize_t(position));
  return !value || PyList_Append(tuning->key, value) == 0;
}

PyObject *py_tuning_key(PyObject *module, PyObject *args) {
  PyObject *names, *positions, *positional, *keywords, *value;
  if (!PyArg_ParseTuple(args, "OO!O!O!", &names, &PyDict_Type, &positions, &PyTuple_Type,
                        &positional, &PyDict_Type, &keywords))
    return NULL;
  names = PySequence_Tuple(names);
  TuningKey tuning = {PyModule_GetState(module), names ? PyList_New(0) : NULL};
  bool ok = tuning.key != NULL;
  for (Py_ssize_t i = 0; ok && i < PyTuple_Size(names); i++)
    ok = add_named(&tuning, PyTuple_GetItem(names, i), positions, positional, keywords);
  for (Py_ssize_t i = 0; ok && i < PyTuple_Size(positional); i++)
    ok = add_dtype_name(&tuning, PyTuple_GetItem(positional, i));
  for (Py_ssize_t cursor = 0; ok && PyDict_Next(keywords, &cursor, NULL, &value);)
    ok = add_dtype_name(&tuning, value);
  PyObject *key = ok ? PyList_AsTuple(tuning.key) : NULL;
  Py_XDECREF(tuning.key);
  Py_XDECREF(names);
  return key;
}

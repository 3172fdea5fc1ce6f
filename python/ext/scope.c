// scope.c: lets Python make, view and call the front end's values.
//
// A call that the front end refuses returns 0 or None, and `error` then gives the cause.
#include "host.h"

static bool is_open(const ScopeObject *self) {
  if (!self->scope)
    PyErr_SetString(PyExc_RuntimeError, "this value belongs to a compilation that has ended");
  return self->scope != NULL;
}

PyObject *tuple_of_handles(KilnHandle *const *handles, int count) {
  PyObject *tuple = PyTuple_New(handles ? count : 0);
  for (int i = 0; tuple && handles && i < count; i++) {
    PyObject *item = PyLong_FromVoidPtr(handles[i]);
    if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *tuple_of_names(const char *const *names, int count) {
  if (!names) Py_RETURN_NONE;
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyUnicode_FromString(names[i]);
    if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static void *read_name(PyObject *name) { return (void *)PyUnicode_AsUTF8AndSize(name, NULL); }

// Returns an array for PyMem_Free. Names in it live as long as the tuple.
static void *read_pointers(PyObject *tuple, void *(*read)(PyObject *item)) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) return NULL;
  void **pointers = PyMem_New(void *, (size_t)count);
  if (!pointers) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) {
    pointers[i] = read(PyTuple_GetItem(tuple, i));
    if (pointers[i]) continue;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "a handle cannot be null");
    PyMem_Free(pointers);
    return NULL;
  }
  return pointers;
}

static PyObject *scope_make(ScopeObject *self, PyObject *args, PyObject *keywords) {
  static char *fields[] = {"kind", "integer", "real",  "text", "path",
                           "host", "items",   "names", NULL};
  KilnView view = {0};
  int kind;
  long long integer = 0;
  PyObject *host = NULL, *items = NULL, *names = NULL;
  if (!is_open(self) ||
      !PyArg_ParseTupleAndKeywords(args, keywords, "i|LdzzOOO", fields, &kind, &integer, &view.real,
                                   &view.text, &view.path, &host, &items, &names))
    return NULL;
  if (host && PyList_Append(self->kept, host) < 0) return NULL;
  view.kind = (KilnViewKind)kind;
  view.integer = integer;
  view.host = host;
  if (items) view.items = read_pointers(items, PyLong_AsVoidPtr);
  if (view.items) view.count = (int)PyTuple_Size(items);
  if (view.items && names) view.names = read_pointers(names, read_name);
  PyObject *handle =
      PyErr_Occurred() ? NULL : PyLong_FromVoidPtr(kiln_scope_make(self->scope, &view));
  PyMem_Free((void *)view.items);
  PyMem_Free((void *)view.names);
  return handle;
}

static PyObject *scope_view(ScopeObject *self, PyObject *number) {
  KilnHandle *handle = is_open(self) ? PyLong_AsVoidPtr(number) : NULL;
  if (PyErr_Occurred()) return NULL;
  KilnView view = {0};
  if (!handle || !kiln_scope_view(self->scope, handle, &view)) Py_RETURN_NONE;
  return Py_BuildValue("(iLdzONN)", view.kind, (long long)view.integer, view.real, view.text,
                       view.host ? view.host : Py_None, tuple_of_handles(view.items, view.count),
                       tuple_of_names(view.names, view.count));
}

static PyObject *scope_call(ScopeObject *self, PyObject *args) {
  unsigned long long callee;
  PyObject *values, *keywords;
  if (!is_open(self) || !PyArg_ParseTuple(args, "KOO", &callee, &values, &keywords)) return NULL;
  KilnArguments arguments = {.values = read_pointers(values, PyLong_AsVoidPtr)};
  if (arguments.values) arguments.keywords = read_pointers(keywords, read_name);
  PyObject *result = NULL;
  if (arguments.keywords) {
    arguments.count = (int)PyTuple_Size(values);
    arguments.keyword_count = (int)PyTuple_Size(keywords);
    result = PyLong_FromVoidPtr(
        kiln_scope_call(self->scope, (KilnHandle *)(uintptr_t)callee, &arguments));
  }
  PyMem_Free(arguments.values);
  PyMem_Free((void *)arguments.keywords);
  return result;
}

static PyObject *scope_error(ScopeObject *self, PyObject *Py_UNUSED(unused)) {
  if (!is_open(self)) return NULL;
  const char *cause = kiln_scope_error(self->scope);
  return PyUnicode_DecodeUTF8(cause, (Py_ssize_t)strlen(cause), "replace");
}

static void scope_free(ScopeObject *self) {
  Py_XDECREF(self->kept);
  free_instance((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"make", FAST_CALL(scope_make), METH_VARARGS | METH_KEYWORDS, NULL},
    {"view", (PyCFunction)scope_view, METH_O, NULL},
    {"call", (PyCFunction)scope_call, METH_VARARGS, NULL},
    {"error", (PyCFunction)scope_error, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, scope_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec scope_spec = {
    .name = "kiln._kiln.Scope",
    .basicsize = sizeof(ScopeObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

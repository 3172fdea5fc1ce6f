// module.c: creates `kiln._kiln`. python/kiln/_kiln.pyi documents its functions.
#include "module.h"

#include <stddef.h>

#include "function.h"
#include "host.h"

PyObject *take_exception(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (!type) return Py_NewRef(Py_None);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback) PyException_SetTraceback(value, traceback);
  Py_DECREF(type);
  Py_XDECREF(traceback);
  return value;
}

// Messages quote source text and paths, which need not be valid UTF-8.
static PyObject *decode(void *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace")
              : Py_NewRef(Py_None);
}

PyObject *raise_kiln_error(State *state, KilnError *error) {
  PyObject *pending = take_exception();
  PyObject *nothing = PyObject_CallMethod(
      state->bridge, "raise_error", "iO&O&(O&ii)z(zLL)O", error->kind, decode, error->message,
      decode, error->cause, decode, error->path, error->line, error->column, error->fault,
      error->resource, (long long)error->required, (long long)error->limit, pending);
  Py_XDECREF(nothing);
  Py_DECREF(pending);
  kiln_error_free(error);
  return NULL;
}

void *new_instance(PyObject *type) { return PyType_GenericAlloc((PyTypeObject *)type, 0); }

void free_instance(PyObject *instance) {
  PyTypeObject *type = Py_TYPE(instance);
  PyObject_Free(instance);
  Py_DECREF(type);
}

static void replace(PyObject **slot, PyObject *value) {
  PyObject *old = *slot;
  *slot = Py_NewRef(value);
  Py_XDECREF(old);
}

static PyObject *py_connect(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  PyObject *bridge, *run;
  if (!PyArg_ParseTuple(args, "OO", &bridge, &run)) return NULL;
  replace(&state->plain_run, run);
  replace(&state->bridge, bridge);
  Py_RETURN_NONE;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyObject **type) {
  *type = PyType_FromModuleAndSpec(module, spec, NULL);
  return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

static int initialize(PyObject *module) {
  State *state = PyModule_GetState(module);
#define INTERN(name)                                                                               \
  if (!(state->names.name = PyUnicode_InternFromString(#name))) return -1;
  INTERNED_NAMES(INTERN)
#undef INTERN
  state->sorts = PyDict_New();
  state->elements = PyDict_New();
  state->dtype_names = PyDict_New();
  bool ok = state->sorts && state->elements && state->dtype_names &&
            add_type(module, &device_spec, &state->device_type) &&
            add_type(module, &function_spec, &state->function_type) &&
            add_type(module, &scope_spec, &state->scope_type) &&
            add_type(module, &launchable_spec, &state->launchable_type);
  return ok ? PyModule_AddStringConstant(module, "version", KILN_VERSION) : -1;
}

enum { STATE_REFERENCES = offsetof(State, surroundings.tuple) / sizeof(PyObject *) + 1 };

static int traverse(PyObject *module, visitproc visit, void *arg) {
  PyObject **references = PyModule_GetState(module);
  for (int i = 0; i < STATE_REFERENCES; i++) Py_VISIT(references[i]);
  return 0;
}

static int clear(PyObject *module) {
  PyObject **references = PyModule_GetState(module);
  for (int i = 0; i < STATE_REFERENCES; i++) Py_CLEAR(references[i]);
  ((State *)references)->edition = 0;
  return 0;
}

static void release(void *module) { clear(module); }

static PyMethodDef functions[] = {
    {"connect", py_connect, METH_VARARGS, NULL},
    {"forget", py_forget, METH_NOARGS, NULL},
    {"compile", py_compile, METH_VARARGS, NULL},
    {"within_scope", py_within_scope, METH_VARARGS, NULL},
    {"describe", py_describe, METH_O, NULL},
    {"inspect", py_inspect, METH_VARARGS, NULL},
    {"assemble", py_assemble, METH_VARARGS, NULL},
    {"target", py_target, METH_VARARGS, NULL},
    {"gpu_count", py_gpu_count, METH_NOARGS, NULL},
    {"current_gpu", py_current_gpu, METH_NOARGS, NULL},
    {"open_device", py_open_device, METH_VARARGS, NULL},
    {"load", py_load, METH_VARARGS, NULL},
    {"launcher", FAST_CALL(py_launcher), METH_FASTCALL, NULL},
    {"specialize", py_specialize, METH_VARARGS, NULL},
    {"tuning_key", py_tuning_key, METH_VARARGS, NULL},
    {"read_dlpack", py_read_dlpack, METH_O, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, initialize}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "kiln._kiln", .m_size = sizeof(State), .m_methods = functions,
    .m_slots = slots,      .m_traverse = traverse, .m_clear = clear,        .m_free = release,
};

PyMODINIT_FUNC PyInit__kiln(void);
PyMODINIT_FUNC PyInit__kiln(void) { return PyModuleDef_Init(&definition); }

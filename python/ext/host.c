// host.c: answers the front end's callbacks with the methods of a `kiln._host.Host`.
//
// No exception is left set across the front end: the Host keeps it, and raises it afterwards.
#include "host.h"

typedef struct {
  PyObject *host;
  ScopeObject *scope;
  PyThreadState *thread; // set while the interpreter's lock is given up
} Session;

static bool start_session(Session *session, State *state, PyObject *host) {
  *session = (Session){.host = host, .scope = new_instance(state->scope_type)};
  if (!session->scope) return false;
  session->scope->kept = PyList_New(0);
  if (session->scope->kept &&
      PyObject_SetAttrString(host, "scope", (PyObject *)session->scope) == 0)
    return true;
  Py_DECREF(session->scope);
  return false;
}

static void end_session(Session *session) {
  session->scope->scope = NULL;
  Py_CLEAR(session->scope->kept);
  Py_DECREF(session->scope);
}

static void fail_with_exception(Session *session) {
  PyObject *cause = PyObject_CallMethod(session->host, "explain", "(N)", take_exception());
  const char *text = cause && cause != Py_None ? PyUnicode_AsUTF8AndSize(cause, NULL) : NULL;
  if (PyErr_Occurred()) text = "Python raised an exception that cannot be shown";
  PyErr_Clear();
  kiln_scope_fail(session->scope->scope, text);
  Py_XDECREF(cause);
}

// Takes over the result of a Host's method.
static KilnHandle *answer(Session *session, PyObject *result) {
  KilnHandle *handle = result ? PyLong_AsVoidPtr(result) : NULL;
  Py_XDECREF(result);
  if (PyErr_Occurred()) fail_with_exception(session);
  return handle;
}

static KilnHandle *on_start(void *state, KilnScope *scope) {
  Session *session = state;
  session->scope->scope = scope;
  return answer(session, PyObject_CallMethod(session->host, "start", NULL));
}

static KilnHandle *on_find(void *state, KilnScope *Py_UNUSED(scope), KilnFind what,
                           KilnHandle *owner, const char *name) {
  Session *session = state;
  return answer(session, PyObject_CallMethod(session->host, "find", "iNs", what,
                                             PyLong_FromVoidPtr(owner), name));
}

static KilnHandle *on_call(void *state, KilnScope *Py_UNUSED(scope), KilnHandle *callee,
                           KilnArguments *arguments) {
  Session *session = state;
  PyObject *pair =
      PyObject_CallMethod(session->host, "serve_call", "NNN", PyLong_FromVoidPtr(callee),
                          tuple_of_handles(arguments->values, arguments->count),
                          tuple_of_names(arguments->keywords, arguments->keyword_count));
  if (!pair) return answer(session, NULL);
  KilnHandle *changed = PyLong_AsVoidPtr(PyTuple_GetItem(pair, 1));
  if (changed) arguments->values[0] = changed;
  PyObject *result = Py_NewRef(PyTuple_GetItem(pair, 0));
  Py_DECREF(pair);
  return answer(session, result);
}

static void on_print(void *Py_UNUSED(state), const char *line) { PySys_FormatStdout("%s\n", line); }

static KilnHost callbacks_of(Session *session) {
  return (KilnHost){session, on_start, on_find, on_call, on_print};
}

static void give_up_lock(void *state) {
  Session *session = state;
  session->scope->scope = NULL;
  session->thread = PyEval_SaveThread();
}

PyObject *py_compile(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  Session session;
  KilnOptions options = {.after_front_end = give_up_lock, .user = &session};
  PyObject *host;
  const char *name;
  if (!PyArg_ParseTuple(args, "OssiiiiIz", &host, &name, &options.target, &options.warps,
                        &options.stages, &options.cluster_blocks, &options.max_registers,
                        &options.flags, &options.dot_precision) ||
      !start_session(&session, state, host))
    return NULL;

  KilnHost callbacks = callbacks_of(&session);
  const KilnKernel *kernel;
  KilnError *error = kiln_compile_hosted(&callbacks, name, &options, &kernel);
  if (session.thread) PyEval_RestoreThread(session.thread);
  end_session(&session);
  if (error) return raise_kiln_error(state, error);

  PyObject *bytes = kernel_to_bytes(state, kernel);
  kiln_kernel_free(kernel);
  return bytes;
}

PyObject *py_within_scope(PyObject *module, PyObject *args) {
  PyObject *host, *action;
  const char *target;
  int warps;
  Session session;
  if (!PyArg_ParseTuple(args, "OsiO", &host, &target, &warps, &action) ||
      !start_session(&session, PyModule_GetState(module), host))
    return NULL;
  KilnHost callbacks = callbacks_of(&session);
  KilnScope *scope = session.scope->scope = kiln_scope_open(&callbacks, target, warps);
  PyObject *result = scope ? PyObject_CallFunctionObjArgs(action, host, NULL)
                           : PyErr_Format(PyExc_ValueError, "unknown target '%s'", target);
  if (scope) kiln_scope_close(scope);
  end_session(&session);
  return result;
}

#include "remembered.h"

// Read before gathering, which lets other threads run. Zero is that of a new object.
static uint64_t edition = 1;

PyObject *py_forget(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  edition++;
  Py_RETURN_NONE;
}

static bool gather_binding(Launchable *function) {
  uint64_t begun = edition;
  Binding b = {.tuple = PyObject_CallMethod((PyObject *)function, "_gather", NULL)};
  PyObject *module;
  if (!b.tuple || !PyArg_ParseTuple(b.tuple, "O(OOOy#)OO!O", &module, &b.names, &b.positions,
                                    &b.defaults, &b.rules, &b.count, &b.device_caches, &PyDict_Type,
                                    &b.used_globals, &b.interceptors)) {
    Py_XDECREF(b.tuple);
    return false;
  }
  PyObject *old = function->binding.tuple;
  function->state = PyModule_GetState(module);
  function->binding = b;
  function->edition = begun;
  Py_XDECREF(old);
  return true;
}

bool recall_binding(Launchable *function) {
  return function->edition == edition || gather_binding(function);
}

static bool gather_surroundings(State *state) {
  uint64_t begun = edition;
  Surroundings s = {.tuple = PyObject_CallMethod(state->bridge, "surroundings", NULL)};
  if (!s.tuple ||
      !PyArg_ParseTuple(s.tuple, "(OOO)(OOO)OOOOOOO", &s.entries[0].dict, &s.entries[0].key,
                        &s.entries[0].value, &s.entries[1].dict, &s.entries[1].key,
                        &s.entries[1].value, &s.driver, &s.get_device, &s.get_stream,
                        &s.get_settings, &s.debug, &s.enter_hooks, &s.exit_hooks)) {
    Py_XDECREF(s.tuple);
    return false;
  }
  PyObject *old = state->surroundings.tuple;
  state->surroundings = s;
  state->edition = begun;
  Py_XDECREF(old);
  return true;
}

bool recall_surroundings(State *state) {
  const Surroundings *s = &state->surroundings;
  bool is_current = state->edition == edition;
  for (int i = 0; is_current && i < UNWATCHED_ENTRIES; i++) {
    PyObject *value = PyDict_GetItemWithError(s->entries[i].dict, s->entries[i].key);
    is_current = (value ? value : Py_None) == s->entries[i].value;
  }
  return is_current || gather_surroundings(state);
}

// remembered.h: the attributes that a launch reads, gathered by Python and kept for the next.
//
// They stay attributes, where libraries expect to find and replace them. Their owners are
// `kiln._watched.Watched`, so an assignment to any ends the edition in which they were gathered.
// Lists and dicts are kept as such, and show what is done to their items.
#ifndef KILN_PYTHON_REMEMBERED_H
#define KILN_PYTHON_REMEMBERED_H

#include "module.h"

// A kernel function: the base of JITFunction.
typedef struct {
  PyObject ob_base;
  State *state;
  uint64_t edition;
  // From `_gather`. `tuple` owns the rest.
  struct Binding {
    PyObject *tuple, *names, *positions, *defaults, *device_caches, *used_globals, *interceptors;
    const char *rules;
    Py_ssize_t count; // of parameters
  } binding;
  PyObject *last_key;
} Launchable;

typedef struct Binding Binding;

// Each brings its part up to date. A caller that goes on to run Python takes a copy of that part,
// and a reference to the tuple.
bool recall_binding(Launchable *function);
bool recall_surroundings(State *state);

#endif

// host.h: Python as the front end's host.
//
// This side only carries calls across, with handles as integers. `kiln._host` decides what they
// mean.
#ifndef KILN_PYTHON_HOST_H
#define KILN_PYTHON_HOST_H

#include "kiln_host.h"
#include "module.h"

typedef struct {
  PyObject ob_base;
  KilnScope *scope; // NULL once it has ended, and its handles with it
  PyObject *kept;   // a list of the objects that the scope points to
} ScopeObject;

extern PyType_Spec scope_spec;

// Handles as a tuple of integers, and names as a tuple of strings (None for NULL).
PyObject *tuple_of_handles(KilnHandle *const *handles, int count);
PyObject *tuple_of_names(const char *const *names, int count);

PyObject *py_compile(PyObject *module, PyObject *args);
PyObject *py_within_scope(PyObject *module, PyObject *args);

#endif

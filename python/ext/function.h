// function.h: a kernel that is loaded on a device, and its launch.
#ifndef KILN_PYTHON_FUNCTION_H
#define KILN_PYTHON_FUNCTION_H

#include "arguments.h"

typedef struct {
  PyObject ob_base;
  const KilnFunction *function;
  PyObject *device; // must outlive `function`
  // For each parameter, (name, presence, is declared constexpr). A presence is True for a run-time
  // argument, False for a constant, or a tuple of presences.
  PyObject *parameters;
  unsigned flags; // of its launches
} FunctionObject;

extern PyType_Spec function_spec;
PyObject *py_load(PyObject *module, PyObject *args);

// Reads the number of programs along one axis.
bool read_grid_extent(PyObject *extent, uint32_t *programs);
// `stream` is a handle as an integer, or None.
bool launch_loaded(const FunctionObject *self, const uint32_t grid[3], PyObject *stream,
                   Arguments *arguments);

// simulate.c. `scratch` is the tensor behind launch->scratch, or None.
bool launch_in_simulator(const KilnFunction *function, KilnLaunch *launch, Arguments *arguments,
                         PyObject *scratch);
const char *name_of_argument(const KilnKernel *kernel, int argument);

#endif

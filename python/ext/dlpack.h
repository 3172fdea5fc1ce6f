// dlpack.h: reads tensors through DLPack.
#ifndef KILN_PYTHON_DLPACK_H
#define KILN_PYTHON_DLPACK_H

#include "module.h"

typedef struct {
  void *address;
  const char *element; // as a signature spells it; NULL if only `dtype` can tell
  bool is_on_gpu;
} TensorView;

// Takes the capsule of a class's C exchange API. Returns false, and raises nothing, if it is unfit.
bool adopt_exchange(State *state, PyObject *capsule);
// Reads a tensor of that class with no call into Python. Fails without raising.
bool view_tensor(const State *state, PyObject *tensor, TensorView *view);

PyObject *py_read_dlpack(PyObject *module, PyObject *capsule);

#endif

// torch_view.h: reads PyTorch's tensors through its stable C interface, with no call into Python.
#ifndef KILN_PYTHON_TORCH_VIEW_H
#define KILN_PYTHON_TORCH_VIEW_H

#include "module.h"

typedef struct {
  void *address;
  // Where its element's name in a signature is kept, once `dtype` has told it; or NULL.
  const char **element;
  bool is_on_gpu;
} TensorView;

// Takes a tensor and its `_cdata`. Returns whether such tensors can be viewed, and raises nothing.
bool adopt_torch(TorchInterface *torch, PyObject *tensor, void *implementation);
// Fails without raising.
bool view_tensor(TorchInterface *torch, PyObject *tensor, TensorView *view);

#endif

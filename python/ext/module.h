// module.h: the state of `kiln._kiln`, and what its files share.
//
// As in CPython, a function that returns NULL or false has set an exception. What is rare or slow
// is left to Python, in `kiln._bridge`.
#ifndef KILN_PYTHON_MODULE_H
#define KILN_PYTHON_MODULE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include "kiln.h"

// The attributes that a launch reads.
#define INTERNED_NAMES(X)                                                                          \
  X(_binding)                                                                                      \
  X(_choice)                                                                                       \
  X(module)                                                                                        \
  X(active)                                                                                        \
  X(base)                                                                                          \
  X(block_shape)                                                                                   \
  X(calls)                                                                                         \
  X(cell_contents)                                                                                 \
  X(data_ptr)                                                                                      \
  X(debug)                                                                                         \
  X(device_caches)                                                                                 \
  X(dtype)                                                                                         \
  X(get_current_device)                                                                            \
  X(get_current_stream)                                                                            \
  X(is_cuda)                                                                                       \
  X(launch_enter_hook)                                                                             \
  X(launch_exit_hook)                                                                              \
  X(layout)                                                                                        \
  X(element_strides)                                                                               \
  X(pixel_box_lower_corner)                                                                        \
  X(pixel_box_upper_corner)                                                                        \
  X(round_f32_to_tf32)                                                                             \
  X(padding)                                                                                       \
  X(runtime)                                                                                       \
  X(settings_key)                                                                                  \
  X(shape)                                                                                         \
  X(strides)                                                                                       \
  X(used_global_vals)                                                                              \
  X(value)

// Holds nothing but strong references.
typedef struct {
  PyObject *bridge, *knobs, *driver; // given by `connect`
  PyObject *sorts;                   // an argument's type -> its Sort
  PyObject *elements;                // a framework's dtype -> its name in a signature
  PyObject *dtype_names;             // a framework's dtype -> its `str`
  // torch.Tensor and its descriptors, once a launch has met it: most arguments need no search.
  PyObject *tensor_type, *get_address, *get_dtype, *get_is_cuda;
  PyObject *device_type, *function_type, *scope_type;
  struct {
#define AS_FIELD(name) PyObject *name;
    INTERNED_NAMES(AS_FIELD)
#undef AS_FIELD
  } names;
} State;

#define FAST_CALL(function) ((PyCFunction)(void (*)(void))(function))

// Clears and returns the exception that is set, or returns None.
PyObject *take_exception(void);
// Raises the exception that stands for `error`, which it frees. An exception that is already set
// becomes the cause. Returns NULL.
PyObject *raise_kiln_error(State *state, KilnError *error);

// Returns a zeroed instance of one of the module's types, or frees one.
void *new_instance(PyObject *type);
void free_instance(PyObject *instance);

// kernel.c. Python holds a compiled kernel as the bytes of kiln_serialize.
PyObject *kernel_to_bytes(State *state, const KilnKernel *kernel);
const KilnKernel *kernel_from_bytes(State *state, PyObject *bytes);
PyObject *py_describe(PyObject *module, PyObject *bytes);
PyObject *py_unchecked(PyObject *module, PyObject *bytes);
PyObject *py_inspect(PyObject *module, PyObject *args);
PyObject *py_assemble(PyObject *module, PyObject *args);

// device.c
typedef struct {
  PyObject ob_base;
  const KilnDevice *device;
} DeviceObject;

extern PyType_Spec device_spec;
PyObject *py_open_device(PyObject *module, PyObject *args);
PyObject *py_target(PyObject *module, PyObject *args);
PyObject *py_gpu_count(PyObject *module, PyObject *unused);
PyObject *py_current_gpu(PyObject *module, PyObject *unused);

// dispatch.c
PyObject *py_launch(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *py_specialize(PyObject *module, PyObject *args);

// tuning.c
PyObject *py_tuning_key(PyObject *module, PyObject *args);

// dlpack.c
PyObject *py_read_dlpack(PyObject *module, PyObject *capsule);

#endif

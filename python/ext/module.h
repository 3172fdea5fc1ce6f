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
  X(module)                                                                                        \
  X(base)                                                                                          \
  X(block_shape)                                                                                   \
  X(calls)                                                                                         \
  X(cell_contents)                                                                                 \
  X(data_ptr)                                                                                      \
  X(dtype)                                                                                         \
  X(is_cuda)                                                                                       \
  X(run)                                                                                           \
  X(layout)                                                                                        \
  X(element_strides)                                                                               \
  X(pixel_box_lower_corner)                                                                        \
  X(pixel_box_upper_corner)                                                                        \
  X(round_f32_to_tf32)                                                                             \
  X(padding)                                                                                       \
  X(shape)                                                                                         \
  X(strides)                                                                                       \
  X(value)

enum { UNWATCHED_ENTRIES = 2 };

// From `kiln._bridge.surroundings`: see remembered.h. `tuple` owns the rest.
typedef struct {
  PyObject *tuple, *driver, *get_device, *get_stream, *get_settings, *debug;
  PyObject *enter_hooks, *exit_hooks; // lists
  struct {
    PyObject *dict, *key, *value; // None if there is none
  } entries[UNWATCHED_ENTRIES];
} Surroundings;

enum { TORCH_DTYPES = 64 };

// See torch_view.h. The functions return 0 on success.
typedef struct {
  int32_t (*get_address)(void *handle, void **address);
  int32_t (*get_dtype)(void *handle, int32_t *dtype);
  int32_t (*get_device_type)(void *handle, int32_t *type);
  int handle_word;
  const char *elements[TORCH_DTYPES]; // by dtype; strings of `State.elements`
} TorchInterface;

// All up to `surroundings.tuple` are strong references.
typedef struct {
  PyObject *bridge;      // given by `connect`
  PyObject *sorts;       // an argument's type -> its Sort
  PyObject *elements;    // a framework's dtype -> its name in a signature
  PyObject *dtype_names; // a framework's dtype -> its `str`
  PyObject *tensor_type; // the last one of SORT_TORCH that a launch has met
  PyObject *plain_run;   // JITFunction.run, before anyone replaces it
  PyObject *device_type, *function_type, *scope_type, *launchable_type;
  struct {
#define AS_FIELD(name) PyObject *name;
    INTERNED_NAMES(AS_FIELD)
#undef AS_FIELD
  } names;
  Surroundings surroundings;
  uint64_t edition;     // of the surroundings
  TorchInterface torch; // for SORT_TORCH
} State;

#define FAST_CALL(function) ((PyCFunction)(void (*)(void))(function))

// For a name that no property of the object's class has. The object's own dictionary is asked
// first, which takes half the time.
static inline PyObject *plain_attribute(PyObject *object, PyObject *name) {
  PyObject *own = PyObject_GenericGetDict(object, NULL);
  PyObject *found = own ? Py_XNewRef(PyDict_GetItemWithError(own, name)) : NULL;
  Py_XDECREF(own);
  if (found) return found;
  PyErr_Clear();
  return PyObject_GetAttr(object, name);
}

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

// dlpack.c
PyObject *py_read_dlpack(PyObject *module, PyObject *capsule);

// dispatch.c
extern PyType_Spec launchable_spec;
PyObject *py_launcher(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_specialize(PyObject *module, PyObject *args);

// remembered.c
PyObject *py_forget(PyObject *module, PyObject *unused);

// tuning.c
PyObject *py_tuning_key(PyObject *module, PyObject *args);

#endif

// dlpack.c: reads a DLPack capsule. It stays unconsumed, so its own destructor releases the memory.
#include "module.h"

// The layouts that the DLPack standard fixes.
typedef struct {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t *shape, *strides; // strides are in elements; NULL stands for row-major
  uint64_t byte_offset;
} DlTensor;

typedef struct {
  uint32_t major, minor;
  void *manager, *deleter;
  uint64_t flags;
  DlTensor tensor;
} DlVersioned;

enum { DL_READ_ONLY = 1 };

static PyObject *list_integers(const int64_t *integers, int count) {
  if (!integers && count) Py_RETURN_NONE;
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = PyLong_FromLongLong(integers[i]);
    if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *describe_tensor(const DlTensor *tensor, bool read_only) {
  return Py_BuildValue("(K(iii)NNN)", (uintptr_t)tensor->data + tensor->byte_offset,
                       tensor->type_code, tensor->bits, tensor->lanes,
                       list_integers(tensor->shape, tensor->rank),
                       list_integers(tensor->strides, tensor->rank), PyBool_FromLong(read_only));
}

PyObject *py_read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return describe_tensor(PyCapsule_GetPointer(capsule, "dltensor"), false);
  const DlVersioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (!versioned) return NULL;
  if (versioned->major != 1)
    return PyErr_Format(PyExc_TypeError, "DLPack version %u is not supported", versioned->major);
  return describe_tensor(&versioned->tensor, versioned->flags & DL_READ_ONLY);
}

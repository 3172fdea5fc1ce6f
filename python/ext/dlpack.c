// dlpack.c: no tensor is taken over. A capsule stays unconsumed, so its own destructor releases
// the memory.
#include "dlpack.h"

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

struct DlExchange {
  uint32_t major, minor;
  void *older, *allocate, *to_managed, *from_managed;
  int (*view)(void *object, DlTensor *tensor); // optional
};

enum { DL_READ_ONLY = 1, DL_CUDA = 2, DL_ROCM = 10 };
enum { DL_INT, DL_FLOAT = 2, DL_BFLOAT = 4, DL_E4M3 = 10, DL_E5M2 = 12 };

bool adopt_exchange(State *state, PyObject *capsule) {
  const struct DlExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  if (!exchange) PyErr_Clear();
  if (!exchange || exchange->major != 1 || !exchange->view) return false;
  state->exchange = exchange; // which the standard keeps alive for good
  return true;
}

// Integers of 8 bits are left out, since PyTorch's narrower ones look the same.
static const char *element_name(const DlTensor *tensor) {
#define TYPE(code, bits) ((code) << 8 | (bits))
  switch (tensor->lanes == 1 ? TYPE(tensor->type_code, tensor->bits) : 0) {
  case TYPE(DL_INT, 32): return "i32";
  case TYPE(DL_INT, 64): return "i64";
  case TYPE(DL_FLOAT, 16): return "fp16";
  case TYPE(DL_FLOAT, 32): return "fp32";
  case TYPE(DL_BFLOAT, 16): return "bf16";
  case TYPE(DL_E4M3, 8): return "fp8e4nv";
  case TYPE(DL_E5M2, 8): return "fp8e5";
  default: return NULL;
  }
#undef TYPE
}

bool view_tensor(const State *state, PyObject *tensor, TensorView *view) {
  DlTensor t;
  if (state->exchange->view(tensor, &t)) {
    PyErr_Clear();
    return false;
  }
  *view = (TensorView){(void *)((uintptr_t)t.data + t.byte_offset), element_name(&t),
                       t.device_type == DL_CUDA || t.device_type == DL_ROCM};
  return true;
}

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

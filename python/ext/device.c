// device.c: targets, GPUs and the simulator, as Python sees them.
#include "module.h"

static PyObject *describe_target(const KilnTarget *target) {
  return Py_BuildValue("{ss ss si si si si si si}", "name", target->name, "vendor", target->vendor,
                       "version", target->version, "warpSize", target->warp_size, "max_threads",
                       target->max_threads, "max_shared_mem", target->shared_bytes, "max_num_regs",
                       target->registers, "multiprocessor_count", target->multiprocessors);
}

PyObject *py_target(PyObject *module, PyObject *args) {
  const char *name;
  if (!PyArg_ParseTuple(args, "z", &name)) return NULL;
  KilnTarget target;
  KilnError *error = kiln_target(name, &target);
  return error ? raise_kiln_error(PyModule_GetState(module), error) : describe_target(&target);
}

PyObject *py_gpu_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  return PyLong_FromLong(kiln_gpu_count());
}

PyObject *py_current_gpu(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  return PyLong_FromLong(kiln_current_gpu());
}

PyObject *py_open_device(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  int ordinal;
  if (!PyArg_ParseTuple(args, "i", &ordinal)) return NULL;
  const KilnDevice *device;
  KilnError *error = kiln_device_open(ordinal, &device);
  if (error) return raise_kiln_error(state, error);
  DeviceObject *self = new_instance(state->device_type);
  if (self) self->device = device;
  else kiln_device_close(device);
  return (PyObject *)self;
}

static PyObject *device_properties(DeviceObject *self, PyObject *Py_UNUSED(unused)) {
  const KilnDevice *device = self->device;
  return Py_BuildValue("(N{si si si})", describe_target(&device->target), "sm_clock_rate",
                       device->clock_khz, "mem_clock_rate", device->memory_clock_khz,
                       "mem_bus_width", device->memory_bus_bits);
}

static PyObject *device_synchronize(DeviceObject *self, PyObject *handle) {
  void *stream = PyLong_AsVoidPtr(handle);
  if (PyErr_Occurred()) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_synchronize(self->device, stream);
  PyEval_RestoreThread(thread);
  if (error) return raise_kiln_error(PyType_GetModuleState(Py_TYPE((PyObject *)self)), error);
  Py_RETURN_NONE;
}

static PyObject *device_allocate(DeviceObject *self, PyObject *count) {
  size_t size = PyLong_AsSize_t(count);
  if (PyErr_Occurred()) return NULL;
  void *memory;
  KilnError *error = kiln_allocate(self->device, size, &memory);
  if (error) return raise_kiln_error(PyType_GetModuleState(Py_TYPE((PyObject *)self)), error);
  return PyLong_FromVoidPtr(memory);
}

static PyObject *device_release(DeviceObject *self, PyObject *address) {
  void *memory = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return NULL;
  kiln_release(self->device, memory);
  Py_RETURN_NONE;
}

static PyObject *device_copy(DeviceObject *self, PyObject *args) {
  PyObject *target, *source;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "OOn", &target, &source, &size)) return NULL;
  void *to = PyLong_AsVoidPtr(target), *from = PyLong_AsVoidPtr(source);
  if (PyErr_Occurred()) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_copy(self->device, to, from, (size_t)size);
  PyEval_RestoreThread(thread);
  if (error) return raise_kiln_error(PyType_GetModuleState(Py_TYPE((PyObject *)self)), error);
  Py_RETURN_NONE;
}

static PyObject *device_encode_map(DeviceObject *self, PyObject *args) {
  static const KilnScalar by_bytes[9] = {
      [1] = KILN_U8, [2] = KILN_U16, [4] = KILN_U32, [8] = KILN_U64};
  PyObject *base, *dims;
  int bytes;
  KilnMapForm form = {0};
  KilnDescriptor descriptor = {0};
  if (!PyArg_ParseTuple(args, "OO!ii", &base, &PyList_Type, &dims, &bytes, &form.swizzle_bytes))
    return NULL;
  if (PyList_Size(dims) > KILN_MAX_RANK || bytes < 1 || bytes > 8 || !by_bytes[bytes])
    return PyErr_Format(PyExc_ValueError, "no tensor map has this rank and element size");
  form.rank = descriptor.rank = (int)PyList_Size(dims);
  for (int d = 0; d < form.rank; d++)
    if (!PyArg_ParseTuple(PyList_GetItem(dims, d), "LLi", &descriptor.shape[d],
                          &descriptor.strides[d], &form.box[d]))
      return NULL;
  descriptor.base = PyLong_AsVoidPtr(base);
  if (PyErr_Occurred()) return NULL;
  char map[KILN_TENSOR_MAP_BYTES];
  KilnError *error = kiln_encode_tensor_map(self->device, by_bytes[bytes], &form, &descriptor, map);
  if (error) return raise_kiln_error(PyType_GetModuleState(Py_TYPE((PyObject *)self)), error);
  return PyBytes_FromStringAndSize(map, sizeof map);
}

static void device_free(DeviceObject *self) {
  kiln_device_close(self->device);
  free_instance((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"properties", (PyCFunction)device_properties, METH_NOARGS, NULL},
    {"synchronize", (PyCFunction)device_synchronize, METH_O, NULL},
    {"allocate", (PyCFunction)device_allocate, METH_O, NULL},
    {"release", (PyCFunction)device_release, METH_O, NULL},
    {"copy", (PyCFunction)device_copy, METH_VARARGS, NULL},
    {"encode_map", (PyCFunction)device_encode_map, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, device_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec device_spec = {
    .name = "kiln._kiln.Device",
    .basicsize = sizeof(DeviceObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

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

static void device_free(DeviceObject *self) {
  kiln_device_close(self->device);
  free_instance((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"properties", (PyCFunction)device_properties, METH_NOARGS, NULL},
    {"synchronize", (PyCFunction)device_synchronize, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, device_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec device_spec = {
    .name = "kiln._kiln.Device",
    .basicsize = sizeof(DeviceObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

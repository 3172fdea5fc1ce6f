#include "torch_view.h"

#include <dlfcn.h>

enum { TORCH_CUDA = 1 }; // also the device type of AMD's GPUs

// The interface takes the address of an `at::Tensor`, which is one pointer to the implementation.
// The Python object begins with one, in releases before 2.10 after a flag.
static int find_handle(PyObject *tensor, void *implementation) {
  void **words = (void **)(tensor + 1);
  for (int i = 0; i < 2; i++)
    if (words[i] == implementation) return i;
  return -1;
}

bool adopt_torch(TorchInterface *torch, PyObject *tensor, void *implementation) {
  int word = find_handle(tensor, implementation);
  void *library = word < 0 ? NULL : dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return false;
  torch->handle_word = word;
  *(void **)&torch->get_address = dlsym(library, "aoti_torch_get_data_ptr");
  *(void **)&torch->get_dtype = dlsym(library, "aoti_torch_get_dtype");
  *(void **)&torch->get_device_type = dlsym(library, "aoti_torch_get_device_type");
  return torch->get_address && torch->get_dtype && torch->get_device_type;
}

bool view_tensor(TorchInterface *torch, PyObject *tensor, TensorView *view) {
  void *handle = (void *)((void **)(tensor + 1) + torch->handle_word);
  int32_t dtype, device_type;
  if (torch->get_address(handle, &view->address) || torch->get_dtype(handle, &dtype) ||
      torch->get_device_type(handle, &device_type))
    return false;
  view->element = dtype >= 0 && dtype < TORCH_DTYPES ? &torch->elements[dtype] : NULL;
  view->is_on_gpu = device_type == TORCH_CUDA;
  return true;
}

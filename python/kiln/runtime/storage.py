"""The memory that a simulated kernel may touch."""

from __future__ import annotations

from _weakref import ref

from .tensors import ArrayView, TensorWrapper, as_tensor, is_foreign_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Storage = tuple[int, int, str, bool, Any]  # start, size, name, read-only, what keeps it alive

_registered: dict[int, ref[Any]] = {}


def register_buffer(*arrays: Any) -> None:
    """Lets simulated kernels reach arrays that are not their arguments, for as long as they live.

    A kernel needs this if it loads pointers from memory, or takes addresses as integers. On a GPU
    it changes nothing.
    """
    for array in arrays:
        as_tensor(array)
        key = id(array)
        _registered[key] = ref(array, lambda _, key=key: _registered.pop(key, None))  # type: ignore[misc]


def _refuse_gpu(name: str) -> None:
    raise ValueError(
        f"argument '{name}' is not in the host's memory, where the simulator runs; "
        "move it there, or unset KILN_DEVICE"
    )


def _whole_array(view: ArrayView) -> tuple[int, int]:
    """Follows NumPy's `base` chain for as long as it leads to more of the same memory."""
    start, size = view.extent()
    owner = view.array
    while (owner := getattr(owner, "base", None)) is not None:
        if hasattr(owner, "untyped_storage"):
            storage = owner.untyped_storage()
            outer, outer_size = storage.data_ptr(), storage.nbytes()
        elif is_foreign_array(owner):
            outer, outer_size = ArrayView(owner).extent()
        else:
            break
        if outer <= start <= outer + outer_size:
            start, size = outer, outer_size
    return start, size


def _storage_of(name: str, tensor: Any) -> Storage:
    while isinstance(tensor, TensorWrapper):
        tensor = tensor.base
    tensor = as_tensor(tensor)
    if hasattr(tensor, "untyped_storage"):
        storage = tensor.untyped_storage()
        if storage.device.type != "cpu":
            _refuse_gpu(name)
        return storage.data_ptr(), storage.nbytes(), name, False, storage
    if not isinstance(tensor, ArrayView) and is_foreign_array(tensor):
        tensor = ArrayView(tensor)
    if not isinstance(tensor, ArrayView):  # only an address: its memory must be registered
        return tensor.data_ptr(), 0, name, False, tensor
    if tensor.on_gpu:
        _refuse_gpu(name)
    return *_whole_array(tensor), name, tensor.read_only, tensor


def storages(tensors: Iterable[tuple[str, Any]]) -> list[Storage]:
    """Returns the whole storage of each named tensor, and then the registered buffers."""
    registered = [("a registered buffer", reference()) for reference in list(_registered.values())]
    return [_storage_of(name, it) for name, it in (*tensors, *registered) if it is not None]

"""The memory that a simulated kernel may touch."""

from __future__ import annotations

from _weakref import ref

from .. import _kiln
from .tensors import ArrayView, TensorWrapper, as_tensor, is_foreign_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    # start, size, name, read-only, what keeps it alive, how far from `start` the kernel finds it
    Storage = tuple[int, int, str, bool, Any, int]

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


def _storage_of(name: str, tensor: Any) -> tuple[Storage, bool]:
    """Also says whether it is on a GPU."""
    while isinstance(tensor, TensorWrapper):
        tensor = tensor.base
    tensor = as_tensor(tensor)
    if hasattr(tensor, "untyped_storage"):
        storage = tensor.untyped_storage()
        on_gpu = storage.device.type != "cpu"
        return (storage.data_ptr(), storage.nbytes(), name, False, storage, 0), on_gpu
    if not isinstance(tensor, ArrayView) and is_foreign_array(tensor):
        tensor = ArrayView(tensor)
    if not isinstance(tensor, ArrayView):  # only an address: its memory must be registered
        return (tensor.data_ptr(), 0, name, False, tensor, 0), False
    return (*_whole_array(tensor), name, tensor.read_only, tensor, 0), tensor.on_gpu


def storages(tensors: Iterable[tuple[str, Any]]) -> list[Storage]:
    """Returns the whole storage of each named tensor, and the host's registered buffers."""
    arrays = [reference() for reference in list(_registered.values())]
    registered = [_storage_of("a registered buffer", it) for it in arrays if it is not None]
    named = [_storage_of(name, it) for name, it in tensors if it is not None]
    on_host = [storage for storage, on_gpu in named + registered if not on_gpu]
    elsewhere = [storage for storage, on_gpu in named if on_gpu]
    if not elsewhere:
        return on_host
    if not _kiln.gpu_count():
        raise ValueError(
            f"argument '{elsewhere[0][2]}' is neither in the host's memory, where the simulator "
            "runs, nor on a GPU that Kiln can reach; move it, or unset KILN_DEVICE"
        )
    from ._mirror import mirror

    return [*on_host, *mirror(elsewhere)]


def write_back(used: list[Storage]) -> None:
    for *_, owner, shift in used:
        if shift:
            owner.write_back()

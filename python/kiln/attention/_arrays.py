"""The little that attention needs of PyTorch's tensors and NumPy's arrays alike."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..runtime.tensors import _row_major, type_canonicalisation_dict

Array = Any

_DTYPE_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}
_elements: dict[Any, str] = {}
_NUMPY = "NumPy"  # in place of a device


class StandIn(NamedTuple):
    """All that a plan may know of an array. It answers the questions that a tensor does."""

    number: int
    shape: tuple[int, ...]
    strides: tuple[Any, ...]
    dtype: Any
    device: Any
    misalignment: int = 0
    is_read_only: bool = False

    def data_ptr(self) -> int:
        return self.misalignment

    def stride(self) -> tuple[Any, ...]:
        return self.strides

    def reshape(self, *shape: int) -> StandIn:
        """Only for a contiguous array."""
        return self._replace(shape=shape, strides=_row_major(shape, 1))


def is_torch(array: Array) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    kinds = (StandIn,) if numpy is None else (StandIn, numpy.ndarray)
    return is_torch(value) or isinstance(value, kinds)


def device_of(array: Array) -> Any:
    return array.device if hasattr(array, "data_ptr") else _NUMPY


def is_on_host(array: Array) -> bool:
    return getattr(array, "is_cpu", True)


def element_of(array: Array) -> str:
    """Returns a signature's name for the dtype, or else the framework's."""
    dtype = array.dtype
    if dtype not in _elements:
        name = str(dtype).rpartition(".")[2]
        _elements[dtype] = type_canonicalisation_dict.get(name, name)
    return _elements[dtype]


def address_of(array: Array) -> int:
    return array.data_ptr() if hasattr(array, "data_ptr") else array.__array_interface__["data"][0]


def strides_of(array: Array) -> tuple[Any, ...]:
    """In elements. One of NumPy's may be a fraction, which the checks refuse."""
    if hasattr(array, "stride"):
        return array.stride()
    size = array.itemsize
    return tuple(it / size if it % size else it // size for it in array.strides)


def is_contiguous(array: Array) -> bool:
    return array.is_contiguous() if is_torch(array) else array.flags.c_contiguous


def traits_of(array: Array) -> tuple[Any, ...]:
    """The fields of its stand-in, after the number."""
    if hasattr(array, "data_ptr"):
        return array.shape, array.stride(), array.dtype, array.device, array.data_ptr() % 16
    offset, is_read_only = address_of(array) % 16, not array.flags.writeable
    return array.shape, strides_of(array), array.dtype, _NUMPY, offset, is_read_only


def dtype_like(like: StandIn, element: str | None) -> Any:
    if element is None:
        return like.dtype
    if like.device is not _NUMPY:
        return getattr(sys.modules["torch"], _DTYPE_NAMES[element])
    if element == "bf16":
        import ml_dtypes  # noqa: F401 - it teaches NumPy the name
    return sys.modules["numpy"].dtype(_DTYPE_NAMES[element])


def empty(like: Array, shape: Sequence[int], dtype: Any) -> Array:
    if hasattr(like, "new_empty"):
        return like.new_empty(shape, dtype=dtype)
    return sys.modules["numpy"].empty(shape, dtype)


def as_strided(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    if is_torch(array):
        return array.as_strided(shape, strides)
    from numpy.lib import stride_tricks

    return stride_tricks.as_strided(array, shape, [it * array.itemsize for it in strides])


def unstack(array: Array, axis: int) -> tuple[Array, ...]:
    """Returns views. PyTorch's gradient of them is then one copy."""
    if is_torch(array):
        return array.unbind(axis)
    return tuple(sys.modules["numpy"].moveaxis(array, axis, 0))


def stack(arrays: Sequence[Array]) -> Array:
    return sys.modules["torch" if is_torch(arrays[0]) else "numpy"].stack(list(arrays))


def draw_seed(like: Array) -> Array:
    """A seed in the device's memory, so that each replay of a CUDA graph draws another."""
    if is_torch(like):
        return sys.modules["torch"].randint(1 << 62, (1,), device=like.device)
    return sys.modules["numpy"].random.randint(1 << 62, size=1, dtype="int64")


class View(NamedTuple):
    """Any layout of Q, K, V or O as [batch entries or pages, tokens, heads, width]."""

    array: Array
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # of the first three
    panel_stride: int | None = None  # between runs of 32 columns, if they are apart


def view_of(array: Array, is_interleaved: bool = False, is_paged: bool = False) -> View:
    """Takes those four dimensions, the last three, or NC/32HW32's [heads, panels, tokens, 32]."""
    shape, strides = tuple(array.shape), strides_of(array)
    if is_interleaved:
        heads, panels, tokens, lanes = shape
        return View(array, (1, tokens, heads, panels * lanes), (0, lanes, strides[0]), strides[1])
    if len(shape) == 3:
        shape, strides = (1, *shape), (0, *strides)
    # The stride of a lone index means nothing, and may be anything.
    outer = strides[0] if shape[0] > 1 or is_paged else 0
    token = strides[1] if shape[1] > 1 else shape[3]
    return View(array, shape, (outer, token, strides[2] if shape[2] > 1 else 0))

"""One descriptor that checks bounds for any slice of a tensor's rows.

The copy engine checks coordinates only against fixed extents. So the ragged dimension becomes a
window of 2 ** 30 rows, and two new dimensions slide it until it ends where the slice does: one
steps forward by rows, and the other, whose product wraps at 64 bits, steps back by the window.

Kernels use `load_ragged`, `store_ragged` and `atomic_add_ragged`, which are in the library.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import InvalidValue
from ..language._native import library_names
from ..runtime.tensors import as_tensor
from .tensor_descriptor import TensorDescriptor

__getattr__ = library_names(__name__)

_WINDOW = 1 << 30


def _descriptor(
    base: Any,
    shape: Sequence[int],
    strides: Sequence[int],
    dim: int,
    step: int,
    block: Sequence[int],
) -> TensorDescriptor:
    extents = [_WINDOW + 1, _WINDOW + 1, *shape[:dim], _WINDOW, *shape[dim + 1 :]]
    sliders = [2**64 // _WINDOW - strides[dim], step]
    return TensorDescriptor(base, extents, [*sliders, *strides], [1, 1, *block])


def _matrix_descriptor(
    base: Any, width: int, stride: int, step: int, block: Sequence[int]
) -> TensorDescriptor:
    """For matrices with rows `stride` apart, which may end at any multiple of `step` elements."""
    return _descriptor(base, (0, width), (stride, 1), 0, step, block)


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    view = as_tensor(T)
    shape, strides = list(view.shape), list(view.stride())
    dim = ragged_dim + len(shape) if ragged_dim < 0 else ragged_dim
    if len(shape) > 3 or not 0 <= dim < len(shape) - 1:
        raise InvalidValue("a ragged tensor has 2 or 3 dimensions, and the last is not ragged")
    if shape[dim] > _WINDOW:
        raise InvalidValue(f"a ragged dimension has at most {_WINDOW} rows")
    return _descriptor(T, shape, strides, dim, strides[dim], block_shape)

"""The standard library, which is written in the tile language under library/."""

from __future__ import annotations

from ._native import library_names, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._annotations import Dtype, Shape, Value

__getattr__ = library_names(__name__)


@native
def cdiv(x: Value, div: Value) -> Value:
    """The quotient, rounded up."""


@native
def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`."""


@native
def softmax(
    x: Value, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> Value:
    """Normalised exponentials along a dimension, by default the first."""


@native
def ravel(x: Value, can_reorder: bool = False) -> Value:
    """All elements in one dimension."""


@native
def swizzle2d(i: Value, j: Value, size_i: Value, size_j: Value, size_g: Value) -> Value:
    """Reorders a grid's indices so that groups of `size_g` rows go column by column."""


@native
def zeros(shape: Shape, dtype: Dtype) -> Value:
    """A tile of zeros."""


@native
def zeros_like(input: Value) -> Value:
    """A tile of zeros with another's shape and type."""


@native
def max(
    input: Value,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Value:
    """The largest along an axis, and its index if asked."""


@native
def argmax(input: Value, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Value:
    """The index of the largest along an axis."""


@native
def min(
    input: Value,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Value:
    """The smallest along an axis, and its index if asked."""


@native
def argmin(input: Value, axis: Any, tie_break_left: bool = True, keep_dims: bool = False) -> Value:
    """The index of the smallest along an axis."""


@native
def sum(
    input: Value, axis: Any = None, keep_dims: bool = False, dtype: Dtype | None = None
) -> Value:
    """The sum along an axis. Narrow integers widen to 32 bits."""


@native
def xor_sum(input: Value, axis: Any = None, keep_dims: bool = False) -> Value:
    """The exclusive or along an axis."""


@native
def reduce_or(input: Value, axis: Any, keep_dims: bool = False) -> Value:
    """The bitwise or along an axis."""


@native
def cumsum(input: Value, axis: Any = 0, reverse: bool = False, dtype: Dtype | None = None) -> Value:
    """Running sums along an axis."""


@native
def cumprod(input: Value, axis: Any = 0, reverse: bool = False) -> Value:
    """Running products along an axis."""


@native
def sort(x: Value, dim: int | None = None, descending: bool = False) -> Value:
    """Sorts along the last dimension."""


@native
def topk(x: Value, k: int, dim: int | None = None, descending: bool = True) -> Value:
    """The `k` largest along the last dimension, in order."""


@native
def bitonic_merge(x: Value, dim: int | None = None, descending: bool = False) -> Value:
    """Sorts a sequence that first rises and then falls."""


@native
def flip(x: Value, dim: int | None = None) -> Value:
    """Reverses a dimension."""


@native
def interleave(a: Value, b: Value) -> Value:
    """Alternates two tiles' elements along the last dimension."""


@native
def squeeze(x: Value, dim: int) -> Value:
    """Removes a dimension of extent 1."""


@native
def unsqueeze(x: Value, dim: int) -> Value:
    """Inserts a dimension of extent 1."""

"""Descriptors that the host makes, and kernels load and store blocks through."""

from __future__ import annotations

from ..errors import InvalidValue
from ..runtime.tensors import as_tensor, element_bytes, element_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class _ConstructorFields:
    """Lets `dataclasses.replace` take a descriptor, without importing that module until then."""

    def __get__(self, instance: object, owner: type) -> dict[str, Any]:
        from dataclasses import make_dataclass
        from inspect import signature

        return vars(make_dataclass("Fields", signature(owner).parameters))["__dataclass_fields__"]


class TensorDescriptor:
    """A tensor's base, shape and strides (in elements), and the shape of the blocks to move.

    `base` is any array that a kernel takes. Reads outside `shape` give `padding`, which is "zero"
    or "nan". The attributes are read at each launch, so they may be changed in between.
    """

    __dataclass_fields__ = _ConstructorFields()
    layout: Any = None  # of a block in shared memory; only Gluon's descriptors have one
    element_strides: Sequence[int] | None = None  # only an im2col descriptor has them

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> None:
        self.base = base
        self.shape = shape
        self.strides = strides
        self.block_shape = block_shape
        self.padding = padding
        self.round_f32_to_tf32 = bool(round_f32_to_tf32)
        self.__post_init__()

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InvalidValue(problem)

    def _problem(self) -> str | None:
        tensor, rank = as_tensor(self.base), len(self.shape)
        if not 1 <= rank <= 5:
            return f"a descriptor has 1 to 5 dimensions, not {rank}"
        block_rank = rank if self.element_strides is None else 2
        if len(self.strides) != rank or len(self.block_shape) != block_rank:
            return "rank mismatch: shape, strides and block_shape must be equally long"
        # PyTorch traces with tensors that have no memory.
        if (
            type(tensor).__name__ not in ("FakeTensor", "FunctionalTensor")
            and tensor.data_ptr() % 16
        ):
            return "base must be 16-byte aligned"
        unit = element_bytes(tensor.dtype)
        for stride in self.strides[:-1]:
            if stride * unit % 16:
                return "strides must be 16-byte aligned"
        if self.strides[-1] != 1:
            return "the last dimension must be contiguous"
        for name, extents in (("shape", self.shape), ("block_shape", self.block_shape)):
            for extent in extents:
                if extent <= 0:
                    return f"{name} must be positive"
        if self.padding not in ("zero", "nan"):
            return 'padding is "zero" or "nan"'
        if self.padding == "nan" and element_name(tensor.dtype)[0] not in "fb":
            return "only floats can be padded with nan"
        return None

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        view = as_tensor(tensor)
        return TensorDescriptor(
            tensor, view.shape, view.stride(), block_shape, padding, round_f32_to_tf32
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={list(self.shape)}, strides={list(self.strides)}, "
            f"block_shape={list(self.block_shape)}, padding={self.padding!r})"
        )

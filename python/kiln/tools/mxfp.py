"""The microscaling formats that PyTorch lacks, as tensors of codes: one uint8 for each element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import torch


class InvalidDimension(ValueError, AssertionError):
    """Code for Triton expects an assertion."""


class _Coded:
    _values: list[float]  # by code

    def __init__(self, data: Any = None, size: Any = None, device: Any = None) -> None:
        """Encodes `data`, or else prepares for `random` to fill a tensor of this `size`."""
        if data is None and size is None:
            raise ValueError("give either data or size")
        self.device = device if data is None else data.device
        if data is None:
            self.size = size if isinstance(size, tuple) else (size,)
        else:
            self.data = self._encode(data.double()).to(torch.uint8)

    def _encode(self, values: Any) -> Any:
        raise NotImplementedError

    def _draw(self, lowest: int, highest: int) -> Self:
        self.data = torch.randint(
            lowest, highest + 1, self.size, dtype=torch.uint8, device=self.device
        )
        return self

    def to(self, dtype: Any) -> Any:
        return torch.tensor(self._values, dtype=dtype, device=self.device)[self.data.long()]


class MXFP4Tensor(_Coded):
    """e2m1. Encoding rounds to nearest even, and saturates infinities and NaNs."""

    _values = [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1, 1.5, 2, 3, 4, 6)]

    def _encode(self, values: Any) -> Any:
        size = values.abs().nan_to_num(6).clamp(max=6)
        # Codes step by a half up to 2, by one up to 4, and then by two.
        code = torch.minimum(2 * size, torch.minimum(size + 2, size / 2 + 4))
        return code.round() + 8 * values.signbit()

    def random(self) -> Self:
        return self._draw(0, 15)

    def to_packed_tensor(self, dim: int) -> Any:
        """Two neighbours along `dim` to a byte, the first in the low bits."""
        if not 0 <= dim < self.data.ndim:
            raise InvalidDimension(f"the tensor has no dimension {dim}")
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: Any, dim: int, original_shape: Sequence[int]
    ) -> Any:
        pairs = torch.stack([packed_tensor & 15, packed_tensor >> 4], dim + 1)
        return pairs.flatten(dim, dim + 1).narrow(dim, 0, original_shape[dim])


class MXScaleTensor(_Coded):
    """e8m0: powers of two. Encoding rounds down, and gives NaN unless finite and positive."""

    _BIAS, _NAN = 127, 255
    _values = [2.0**exponent for exponent in range(-_BIAS, _BIAS + 1)] + [math.nan]

    def _encode(self, values: Any) -> Any:
        code = (values.frexp().exponent - 1 + self._BIAS).clamp(0, self._NAN - 1)
        return code.where(values.isfinite() & (values > 0), self._NAN)

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        def code(bound: float) -> int:
            return min(max(int(math.log2(bound)) + self._BIAS, 0), self._NAN - 1)

        return self._draw(
            0 if low is None else code(low), self._NAN - 1 if high is None else code(high)
        )

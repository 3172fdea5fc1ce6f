"""Triton 3.3's descriptors, which know an address and the size of an element but no dtype."""

from __future__ import annotations

import ctypes
import math

from ..language import core
from ..runtime.driver import driver
from .tensor_descriptor import TensorDescriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class _Address:
    def __init__(self, address: int, element_size: int) -> None:
        self.address = address
        self.dtype = core.get_int_dtype(8 * element_size, False)

    def data_ptr(self) -> int:
        return self.address


class TmaDescKernelParam(TensorDescriptor):
    """Describes a dense array, for `tl._experimental_descriptor_load` and its store."""

    TMA_DESC_SIZE = 128

    def __init__(
        self, ptr: int, dims: Sequence[int], block_dims: Sequence[int], element_size: int
    ) -> None:
        strides = [math.prod(dims[d + 1 :]) for d in range(len(dims))]
        super().__init__(_Address(ptr, element_size), list(dims), strides, list(block_dims))

    def write(self, address: int) -> None:
        """Encodes the tensor map into the host's memory. A kernel can use a copy on the device."""
        box, swizzle = core._tensor_map_form(self.block_shape, self.base.dtype)
        device = driver.active.open(driver.active.get_current_device())
        dims = list(zip(self.shape, self.strides, box))
        encoded = device.encode_map(self.base.address, dims, self.base.dtype.itemsize, swizzle)
        ctypes.memmove(address, encoded, len(encoded))


def create_1d_tma_descriptor(
    ptr: int, dim: int, block_dim: int, element_size: int
) -> TmaDescKernelParam:
    return TmaDescKernelParam(ptr, [dim], [block_dim], element_size)


def create_2d_tma_descriptor(
    ptr: int, dim1: int, dim0: int, block_dim1: int, block_dim0: int, element_size: int
) -> TmaDescKernelParam:
    return TmaDescKernelParam(ptr, [dim1, dim0], [block_dim1, block_dim0], element_size)

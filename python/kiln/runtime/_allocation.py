"""Scratch memory, which a kernel needs to make tensor descriptors of its own."""

from __future__ import annotations

from _contextvars import ContextVar
from math import prod

from .tensors import as_tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Allocator = Callable[[int, int, int | None], Any]


class NullAllocator:
    """Leaves scratch memory to Kiln, which allocates it in the stream's order."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> None:
        return None


_allocator: ContextVar[Allocator] = ContextVar("allocator", default=NullAllocator())  # noqa: B039


def set_allocator(allocator: Allocator) -> None:
    """Has scratch memory come from `allocator(size, alignment, stream)`, which returns a tensor."""
    _allocator.set(allocator)


def allocate_scratch(
    blocks: tuple[int, ...], block_bytes: int, alignment: int, stream: int | None
) -> tuple[Any, int]:
    """Returns a tensor and its address, or (None, 0)."""
    memory = _allocator.get()(prod(blocks) * block_bytes, alignment, stream)
    if memory is None:
        return None, 0
    tensor = as_tensor(memory)
    # Host allocators align less than a GPU's do; Kiln's own memory then serves.
    return (None, 0) if tensor.data_ptr() % alignment else (tensor, tensor.data_ptr())

"""Copies of whole blocks by the copy engine."""

# ruff: noqa: F401

from __future__ import annotations

from kiln.language._native import Handle, library_names, native
from kiln.language.core import tensor_descriptor
from kiln.language.core import tensor_descriptor as tensor_descriptor_im2col

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


class tensor_descriptor_type(Handle):
    """A descriptor's `type`, with `block_type`, `layout` and `nbytes_per_cta`."""


tensor_descriptor_im2col_type = tensor_descriptor_type


@native
def async_load(
    tensor_desc: Any,
    coord: Any,
    barrier: Any,
    result: Any,
    pred: Any = True,
    multicast: Any = False,
) -> Any:
    """Starts to copy the block at `coord` into a buffer. Its bytes count on the mbarrier."""


@native
def async_load_im2col(
    tensor_desc: Any,
    coord: Any,
    offsets: Any,
    barrier: Any,
    result: Any,
    pred: Any = True,
    multicast: Any = False,
) -> Any:
    """Starts to copy the run of pixels from `coord` on, each moved by `offsets`, into a buffer."""


@native
def async_store(tensor_desc: Any, coord: Any, src: Any) -> Any:
    """Starts to copy a buffer to the block at `coord`."""


@native
def store_wait(pendings: Any, read_only: Any = True) -> Any:
    """Waits until only the newest `pendings` stores may still read their buffers."""


@native
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, layout: Any, padding_option: Any = "zero"
) -> Any:
    """A descriptor that the kernel makes for itself."""

"""What Blackwell has."""

# ruff: noqa: F401

from kiln.language._native import Handle, Record, library_names

from ...._modules import add_front_end_modules
from ..ampere import async_copy, mma_v2
from ..hopper import async_store, fence_async_shared, mbarrier
from . import tma

__getattr__ = library_names(__name__)

add_front_end_modules(__name__, "clc", "float2")


class TensorMemoryLayout(Record):
    """Says where each element lies in tensor memory."""


class TensorMemoryScalesLayout(Record):
    """Says where the scales of a scaled product lie in tensor memory."""


class tensor_memory_descriptor(Handle):
    """A buffer in tensor memory."""

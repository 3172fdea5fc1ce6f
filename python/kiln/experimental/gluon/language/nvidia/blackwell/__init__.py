"""What Blackwell has."""

# ruff: noqa: F401

from kiln.language._native import library_names

from ..ampere import async_copy, mma_v2
from ..hopper import fence_async_shared, mbarrier, tma

__getattr__ = library_names(__name__)

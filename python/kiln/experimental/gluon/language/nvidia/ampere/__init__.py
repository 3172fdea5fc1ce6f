"""What Ampere and later chips have."""

# ruff: noqa: F401

from __future__ import annotations

from kiln.language._native import library_names, native

from . import async_copy, mbarrier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


@native
def mma_v2(a: Any, b: Any, acc: Any, input_precision: Any = None) -> Any:
    """`a @ b + acc` by single warps, with all three in registers."""

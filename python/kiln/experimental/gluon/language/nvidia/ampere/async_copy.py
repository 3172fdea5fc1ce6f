"""Copies that threads start and do not wait for."""

from __future__ import annotations

from kiln.language._native import library_names, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


@native
def async_load(
    smem: Any,
    pointer: Any,
    mask: Any = None,
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
) -> Any:
    """Starts to copy into a buffer. Masked elements become zero."""


@native
def commit_group() -> Any:
    """Makes a group of the copies that have been started since the last one."""


@native
def wait_group(num_outstanding: Any = 0) -> Any:
    """Waits until only the newest `num_outstanding` groups may be unfinished."""


@native
def mbarrier_arrive(mbarrier: Any, increment_count: Any = True) -> Any:
    """Has each thread arrive once its copies so far have landed."""

"""The barrier of a whole cluster."""

from __future__ import annotations

from kiln.language._native import library_names, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


@native
def arrive(relaxed: Any = False) -> Any:
    """Arrives without waiting. With `relaxed` it orders no accesses."""


@native
def wait() -> Any:
    """Waits until all threads of the cluster have arrived."""


@native
def barrier(relaxed: Any = False) -> Any:
    """Arrives and waits."""

"""Barriers in shared memory, which count arrivals and bytes phase by phase."""

# ruff: noqa: F401

from __future__ import annotations

from kiln.language._native import library_names, native

from ..ampere.mbarrier import MBarrierLayout, allocate_mbarrier, arrive, init, invalidate, wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


@native
def expect(mbarrier: Any, bytes: Any = None, pred: Any = True, *, bytes_per_cta: Any = None) -> Any:
    """Arrives, and has the phase wait for this many bytes of TMA loads."""

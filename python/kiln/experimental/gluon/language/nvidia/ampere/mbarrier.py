"""Barriers in shared memory, which count arrivals phase by phase."""

from __future__ import annotations

from kiln.language._native import Native, front_end_name, library_names, native

from ..._layouts import SwizzledSharedLayout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


class MBarrierLayout(SwizzledSharedLayout):
    """`(cga_layout=None)`

    The layout of one int64 that is to be an mbarrier.
    """

    multicta = Native(front_end_name(__name__, "MBarrierLayout.multicta"), needs_kernel=False)


@native
def allocate_mbarrier(batch: Any = None, two_ctas: Any = False) -> Any:
    """Room for one mbarrier, or `batch` of them, in each CTA or in each pair of CTAs."""


@native
def init(mbarrier: Any, count: Any) -> Any:
    """Starts the first phase. Each phase ends after `count` arrivals."""


@native
def invalidate(mbarrier: Any) -> Any:
    """Ends the barrier's life, so that its bytes can be used again."""


@native
def wait(mbarrier: Any, phase: Any, pred: Any = True, deps: Any = ()) -> Any:
    """Waits for the end of the phase with this parity."""


@native
def arrive(
    mbarrier: Any, *, count: Any = 1, pred: Any = True, each_warp: Any = False, cta_mask: Any = 0
) -> Any:
    """Arrives once for all warps, or with `each_warp` once for each, with no barrier before."""

"""What Hopper has."""

# ruff: noqa: F401, F811

from __future__ import annotations

from kiln.language._native import library_names, native
from kiln.language.core import block_type, tensor

from ..ampere import async_copy, mma_v2
from . import cluster, mbarrier, tma

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)

# The result of a product that may still be in flight is a tensor too.
warpgroup_mma_accumulator = tensor
warpgroup_mma_accumulator_type = block_type


@native
def async_store(dst: Any, value: Any, mbarrier: Any) -> Any:
    """Stores a tensor in a buffer. Its bytes count on the mbarrier."""


@native
def fence_async_shared(cluster: Any = False) -> Any:
    """Orders ordinary accesses before the copy engine's and the tensor cores'."""


@native
def warpgroup_mma(
    a: Any,
    b: Any,
    acc: Any,
    *,
    use_acc: Any = True,
    precision: Any = None,
    max_num_imprecise_acc: Any = None,
    is_async: Any = False,
) -> Any:
    """`a @ b + acc`, with `b` in shared memory. With `is_async` the result needs a wait."""


@native
def warpgroup_mma_init(value: Any) -> Any:
    """A tensor as an accumulator in flight, to start a loop with."""


@native
def warpgroup_mma_wait(num_outstanding: Any = 0, deps: Any = None) -> Any:
    """Waits until at most `num_outstanding` products are in flight, and returns `deps`."""


@native
def open_turns() -> Any:
    """Gives the first warpgroup its turn. It comes once, before a loop in which they take turns."""


@native
def take_turn() -> Any:
    """Waits until the warpgroup before this one has passed the turn on."""


@native
def pass_turn() -> Any:
    """Lets the next warpgroup take its turn."""


@native
def close_turns() -> Any:
    """Takes back the last turn that was passed on. It comes once, after the loop."""

"""Sends a problem through PyTorch's operators if its arrays are PyTorch's, and else to the launch.

`torch.compile` traces the public functions as far as this, so they only look at shapes.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import Any

from ._arrays import Array, is_torch
from ._checks import Checker
from ._forward import run_forward, run_merge, run_probabilities
from ._problem import Appendix, Problem

Window = Sequence[int | None]

PACKED_NAMES = (
    "q=qkv k=qkv v=qkv cu_seqlens_q=cu_seqlens cu_seqlens_k=cu_seqlens "
    "max_seqlen_q=max_seqlen max_seqlen_k=max_seqlen"
)


def attend(problem: Problem, appendix: Appendix | None = None) -> tuple[Array, Array]:
    if not is_torch(problem.q):
        return run_forward(problem, appendix)
    from . import _torch

    return _torch.attend(problem, appendix)


def probabilities(problem: Problem, lse: Array) -> Array:
    if not is_torch(lse):
        return run_probabilities(problem, lse)
    from . import _torch

    return _torch.probabilities(problem, lse)


def merge(outs: Array, lses: Array) -> tuple[Array, Array]:
    if not (is_torch(outs) and is_torch(lses)):
        return run_merge(outs, lses)
    from . import _torch

    return _torch.merge(outs, lses)


def whole(field: str, value: Any, names: str = "") -> int:
    """Takes NumPy's integers and tensors of one element too."""
    if isinstance(value, int):
        return value
    try:
        return index(value)
    except TypeError:
        Checker(names).refuse(field, f"must be an integer, not {type(value).__name__}", TypeError)


def scoring(
    softmax_scale: float | None,
    causal: bool,
    window_size: Window,
    softcap: float,
    alibi_slopes: Array | None,
    sinks: Array | None,
) -> dict[str, Any]:
    """The fields of a problem that every public function has."""
    if not isinstance(window_size, (tuple, list)) or len(window_size) != 2:
        Checker().refuse("window_size", f"must be (left, right), not {window_size!r}")
    left, right = (-1 if side is None else whole("window_size", side) for side in window_size)
    return {
        "softmax_scale": None if softmax_scale is None else float(softmax_scale),
        "causal": bool(causal),
        "window_left": left,
        "window_right": right,
        "softcap": float(softcap or 0),
        "alibi_slopes": alibi_slopes,
        "sinks": sinks,
    }


def ragged(
    arrays: Sequence[Array],
    names: str,
    starts: Sequence[Array],
    longest: Sequence[int],
    **more: Any,
) -> Problem:
    """The problem for Q, K and V whose sequences lie end to end."""
    check = Checker(names)
    check.shape("cu_seqlens_q", starts[0], ("batch + 1",))
    if starts[1] is not None or more.get("block_table") is None or more.get("seqused_k") is None:
        check.shape("cu_seqlens_k", starts[1], ("batch + 1",))
    return Problem(
        arrays[0],
        arrays[1],
        arrays[2],
        names,
        cu_seqlens_q=starts[0],
        cu_seqlens_k=starts[1],
        max_seqlen_q=whole("max_seqlen_q", longest[0], names),
        max_seqlen_k=whole("max_seqlen_k", longest[1], names),
        **more,
    )

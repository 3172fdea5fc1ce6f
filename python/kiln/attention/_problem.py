"""One description of an attention call, to which every public function reduces its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ._arrays import Array


class Problem(NamedTuple):
    """Flat, since its fields are also the parameters of PyTorch's operators.

    Q, K and V are [batch, tokens, heads, width], or without the batch if prefix sums divide their
    tokens. With a table, K and V are [pages, tokens, heads, width].
    """

    q: Array
    k: Array
    v: Array
    names: str = ""  # "field=name" for each field that the caller knows by another name
    is_interleaved: bool = False  # Q, K, V and O are [heads, width / 32, tokens, 32]

    cu_seqlens_q: Array | None = None
    cu_seqlens_k: Array | None = None
    max_seqlen_q: int | None = None
    max_seqlen_k: int | None = None
    seqused_k: Array | None = None  # with `page_starts`, the keys in each sequence's last page
    cache_seqlen: int | None = None  # `seqused_k` as one number
    cache_batch_idx: Array | None = None
    cache_leftpad: Array | None = None
    block_table: Array | None = None
    v_block_table: Array | None = None  # if V has its own; the entries of both are then signed
    page_starts: Array | None = None  # prefix sums that divide a `block_table` of one dimension

    softmax_scale: float | None = None
    causal: bool = False
    window_left: int = -1
    window_right: int = -1
    softcap: float = 0.0
    alibi_slopes: Array | None = None
    sinks: Array | None = None
    q_descale: Array | None = None
    k_descale: Array | None = None
    v_descale: Array | None = None
    out_scale: float | None = None
    dropout_p: float = 0.0
    seed: Array | None = None

    num_splits: int = 0
    deterministic: bool = False
    shares_chip: bool = False  # with other kernels, which would hold up a persistent program


class Appendix(NamedTuple):
    """Keys and values to write behind those of a cache before attending."""

    new_k: Array
    new_v: Array | None
    rotary_cos: Array | None = None
    rotary_sin: Array | None = None
    rotary_interleaved: bool = True


def from_fields(fields: Sequence[Any]) -> tuple[Problem, Appendix | None]:
    """The fields of an appendix, if there is one, follow those of the problem."""
    count = len(Problem._fields)
    return Problem(*fields[:count]), Appendix(*fields[count:]) if fields[count:] else None


def output_forms(problem: Problem) -> tuple[tuple[int, ...], str | None, tuple[int, ...]]:
    """Returns the output's shape, its element unless that is q's, and the log-sum-exp's shape."""
    q = problem.q
    if problem.is_interleaved:
        return tuple(q.shape), None, (q.shape[0], q.shape[2])
    *batch, tokens, heads, _ = q.shape
    element = "bf16" if q.dtype.itemsize == 1 else None
    return (*batch, tokens, heads, problem.v.shape[-1]), element, (*batch, heads, tokens)

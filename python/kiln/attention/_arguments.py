"""The arguments of the programs in library/attention. None stands for a feature that is off."""

from __future__ import annotations

from math import gcd
from typing import Any, NamedTuple

from .. import cdiv
from ..tools.ragged_tma import _matrix_descriptor
from ._arrays import Array, View, strides_of
from ._checks import MAX_TOKENS, Sizes
from ._problem import Problem

_SECTION_BYTES = 24 << 20  # of keys and values in use together; an H100 has 50 MB of L2 in halves
_DROPOUT_LEVELS = 1 << 16


class Operand(NamedTuple):
    """Q, K, V, O or a gradient: behind a pointer, or behind a descriptor for each run of columns.

    The strides are between batch entries or pages, tokens, and heads. With descriptors they count
    steps of the dimension that slides their window, and otherwise elements.
    """

    base: Array | None
    maps: tuple[Any, ...] | None
    strides: tuple[int, ...]
    panel_stride: int | None


class Lengths(NamedTuple):
    """Where the sequences of one side are. Without arrays, each has `capacity` tokens."""

    capacity: int
    starts: Array | None = None
    lengths: Array | None = None
    appended: int = 0
    slots: Array | None = None
    padding: Array | None = None
    page_starts: Array | None = None
    table: Array | None = None
    value_table: Array | None = None  # if the values have their own
    table_stride: int | None = None


class PerHead(NamedTuple):
    """An array by batch entry and head. A further dimension, of tokens, has a stride of 1."""

    base: Array
    batch_stride: int
    head_stride: int


class Rules(NamedTuple):
    scale: float
    left: int | None
    right: int | None
    softcap: float | None
    slopes: PerHead | None
    sinks: PerHead | None
    q_scale: PerHead | None
    k_scale: PerHead | None
    v_scale: PerHead | None
    out_scale: float | None
    seed: Array | None
    threshold: int | None
    gain: float | None

    @property
    def is_one_sided(self) -> bool:
        """Whether tiles differ in length, as under a causal mask."""
        return self.right is not None and self.left is None


class Schedule(NamedTuple):
    """The work of a launch: see library/attention/schedule.py."""

    batch: int
    heads: int
    tiles: int  # of each sequence; with a search, of all together, and some to spare
    section: int = 1
    search_steps: int | None = None

    @property
    def size(self) -> int:
        return self.heads * self.tiles * (self.batch if self.search_steps is None else 1)


def schedule_of(
    sequences: Lengths,
    batch: int,
    heads: int,
    longest: int,
    rows: int,
    section: int = 1,
    pack: int = 1,
) -> Schedule:
    """For tiles of so many rows, with `pack` rows to a token. Few of its programs are idle."""
    tiles, slots = cdiv(longest * pack, rows), sequences.capacity * pack // rows + batch
    if sequences.starts is None or sequences.lengths is not None or batch * tiles <= slots:
        return Schedule(batch, heads, tiles, section)
    return Schedule(batch, heads, slots, section, (batch - 1).bit_length())


def operand(view: View, blocks: tuple[tuple[int, int], ...] = ()) -> Operand:
    """Makes a descriptor for each of the blocks, unless the copy engine cannot reach the array."""
    outer, token, head = view.strides
    if blocks and token > 0 and outer >= 0 and head >= 0 and view.panel_stride is None:
        unit = gcd(outer, token, head)
        strides = (outer // unit, token // unit, head // unit)
        steps = sum(stride * extent for stride, extent in zip(strides, view.shape))
        if steps <= MAX_TOKENS and 0 not in view.shape:
            maps = tuple(
                _matrix_descriptor(view.array, view.shape[3], token, unit, block)
                for block in blocks
            )
            return Operand(None, maps, strides, None)
    return Operand(view.array, None, view.strides, view.panel_stride)


def per_head(array: Array | None, trailing: int = 0) -> PerHead | None:
    """The batch and the heads, which may be absent, come before `trailing` other dimensions."""
    if array is None:
        return None
    strides = (0, 0, *strides_of(array))
    return PerHead(array, strides[-2 - trailing], strides[-1 - trailing])


def query_lengths(p: Problem, sizes: Sizes) -> Lengths:
    return Lengths(sizes.q.shape[1], p.cu_seqlens_q)


def key_lengths(p: Problem, sizes: Sizes, appended: int = 0) -> Lengths:
    table_stride = None if p.block_table is None else strides_of(p.block_table)[0]
    return Lengths(
        sizes.capacity, p.cu_seqlens_k, p.seqused_k, appended, p.cache_batch_idx, p.cache_leftpad,
        p.page_starts, p.block_table, p.v_block_table, table_stride,
    )  # fmt: skip


def rules_of(p: Problem, sizes: Sizes) -> Rules:
    # A side that is wider than any distance is open, which also keeps positions from overflowing.
    right = 0 if p.causal else p.window_right
    threshold = min(round(p.dropout_p * _DROPOUT_LEVELS), _DROPOUT_LEVELS - 1)
    is_dropping = p.seed is not None
    return Rules(
        sizes.q.shape[3] ** -0.5 if p.softmax_scale is None else float(p.softmax_scale),
        p.window_left if 0 <= p.window_left < sizes.capacity else None,
        right if 0 <= right < sizes.max_queries - 1 else None,
        float(p.softcap) or None,
        per_head(p.alibi_slopes),
        per_head(p.sinks),
        per_head(p.q_descale),
        per_head(p.k_descale),
        per_head(p.v_descale),
        p.out_scale,
        p.seed,
        threshold if is_dropping else None,
        1 / (1 - p.dropout_p) if is_dropping else None,
    )


def section_size(sizes: Sizes, rules: Rules, heads_per_key_head: int) -> int:
    """Where tiles are equally long, heads simply follow one another."""
    if not rules.is_one_sided:
        return 1
    row_bytes = (sizes.k.shape[3] + sizes.v.shape[3]) * sizes.k.array.dtype.itemsize
    fitting = max(_SECTION_BYTES // max(sizes.max_keys * row_bytes, 1), 1)
    return min(1 << (fitting.bit_length() - 1), 1024) * heads_per_key_head

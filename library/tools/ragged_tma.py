"""Accesses through a ragged descriptor: `kiln.tools.ragged_tma` explains how one works.

`coords` count from the first row of the slice, and rows past its end are out of bounds.
"""

import kiln
import kiln.language as tl


@kiln.jit
def to_ragged_indices(slice_off, slice_size, row):
    window: tl.constexpr = 1 << 30
    return window, slice_off + slice_size, window - slice_size + row


@kiln.jit
def _offsets(descriptor, slice_off, slice_size, coords, dim):
    tl.static_assert(len(descriptor.shape) == len(coords) + 2, "needs a ragged descriptor")
    back, end, row = to_ragged_indices(slice_off, slice_size, coords[dim])
    return (back, end) + tuple(coords[:dim]) + (row,) + tuple(coords[dim + 1 :])


@kiln.jit
def load_ragged(TMA, slice_off, slice_size, coords, ragged_dim: tl.constexpr = 0):
    return TMA.load(_offsets(TMA, slice_off, slice_size, coords, ragged_dim))[0, 0]


@kiln.jit
def store_ragged(TMA, slice_off, slice_size, coords, data, ragged_dim: tl.constexpr = 0):
    TMA.store(_offsets(TMA, slice_off, slice_size, coords, ragged_dim), data[None, None])


@kiln.jit
def atomic_add_ragged(TMA, slice_off, slice_size, coords, data, ragged_dim: tl.constexpr = 0):
    TMA.atomic_add(_offsets(TMA, slice_off, slice_size, coords, ragged_dim), data[None, None])

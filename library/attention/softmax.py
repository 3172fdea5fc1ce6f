"""Attention for one tile of queries, by the online softmax. Every layout runs this one loop."""

import kiln
import kiln.language as tl

from .scores import INFINITY, LN_2


def _as_tuple(tiles):
    return tiles if isinstance(tiles, tuple) else (tiles,)


def multiply_parts(queries, keys):
    """q·k, for rows that come as several tiles side by side."""
    products = None
    for query, key in zip(queries, keys):
        products = tl.dot(query, key.to(query.dtype).T, products)
    return products.to(tl.float32)


def _weight_type(dtype):
    """The weights meet the values in the queries' type, if that has fractions."""
    return dtype if dtype.is_floating() else tl.float16


@kiln.jit
def attend(queries, keys, values, scores, heads: tl.constexpr = 1, share=None, dropout=None):
    """Returns the output and the log-sum-exp, in fp32, for the tile at which `queries` stands.

    `queries` and `keys` are `Tiles`, or equally long tuples of them that split the columns. If
    `values` is None, they are the first of those parts of the keys. Each token has `heads` rows of
    queries, and the last token is at the last key. With `share = (i, n)` only the i-th of n
    shares of the keys counts. A row that sees no key gets zeros and -inf.
    """
    query_parts, key_parts = _as_tuple(queries), _as_tuple(keys)
    queries, keys = query_parts[0], key_parts[0]
    M: tl.constexpr = queries.shape[0]
    N: tl.constexpr = keys.shape[0]
    WIDTH: tl.constexpr = (keys if values is None else values).shape[1]
    query = [part.load() for part in query_parts]
    WEIGHT: tl.constexpr = _weight_type(query[0].dtype)
    # Weights of 8 bits are scaled up, to use the range above 1 as well.
    HEADROOM: tl.constexpr = 8 if WEIGHT.primitive_bitwidth == 8 else 0
    # The running maximum may lag by this power of two, so that few trips have to scale the sums.
    SLACK: tl.constexpr = 0.75 if HEADROOM else 8

    past = keys.length - queries.length // heads
    rows, offsets = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    positions = past + (queries.row + rows) // heads
    first = past + queries.row // heads
    last = past + (tl.minimum(queries.row + M, queries.length) - 1) // heads
    start, end = scores.keys_seen(first, last, keys.length)
    first_tile, end_tile = start // N, tl.cdiv(tl.maximum(end, 0), N)
    if share is not None:
        count = tl.cdiv(end_tile - first_tile, share[1])
        first_tile += share[0] * count
        end_tile = tl.minimum(first_tile + count, end_tile)

    unit = scores.unit()
    top = tl.full((M,), -INFINITY, tl.float32)
    total = tl.zeros((M,), tl.float32)
    out = tl.zeros((M, WIDTH), tl.float32)
    for tile in range(first_tile, end_tile):
        at = tile * N
        key = [part.at(at, part.column).load() for part in key_parts]
        adjusted = scores.adjust(multiply_parts(query, key), positions, at + offsets)
        if scores.hides_any(first, last, at, at + N, keys.length):
            adjusted = scores.mask(adjusted, positions, at, offsets, keys.length)
        # Kept as the rounded exponent, so that the decay is exactly 1 while it stays the same.
        new_top = tl.maximum(top, tl.max(adjusted, 1) * unit)
        new_top = tl.where(new_top > top + SLACK, new_top, top)
        shift = tl.where(new_top == -INFINITY, 0.0, new_top)
        decay = tl.exp2(top - shift)
        if HEADROOM:
            shift -= HEADROOM
        weights = tl.exp2(adjusted * unit - shift[:, None])
        top, total = new_top, total * decay + tl.sum(weights, 1)
        if dropout is not None:
            weights = tl.where(dropout.keeps(queries.row, rows, at, offsets), weights, 0.0)
        value = key[0] if values is None else values.at(at, values.column).load()
        out = tl.dot(weights.to(WEIGHT), value.to(WEIGHT), out * decay[:, None])

    gain = 1.0 if dropout is None else dropout.gain
    out *= tl.where(total == 0, 0.0, gain / total)[:, None]
    return out, (top + tl.log2(total) - HEADROOM) * LN_2

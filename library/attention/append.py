"""Appends new keys and values to a cache, with rotary position embedding."""

import kiln
import kiln.language as tl

from .operands import Sequence, locate, open_tiles
from .schedule import take_work


@kiln.jit
def _load_rotated(tiles, rotary, positions, FORM):
    """Loads a tile of `Strided` memory, and turns the first pairs of each row."""
    HALF: tl.constexpr = FORM.rotary_pairs
    rows, columns = tiles.row + tl.arange(0, tiles.shape[0]), tl.arange(0, tiles.shape[1])
    if FORM.is_interleaved:
        pair, partner, leads = columns // 2, columns ^ 1, columns % 2 == 0
    else:
        pair, partner, leads = columns % HALF, (columns + HALF) % (2 * HALF), columns < HALF
    exists = (rows < tiles.length) & (positions < rotary.length)
    turns = exists[:, None] & (columns < 2 * HALF)[None, :]
    at = positions.to(tl.int64)[:, None] * HALF + pair[None, :]
    cos = tl.load(rotary.cos + at, turns, 1.0).to(tl.float32)
    sin = tl.load(rotary.sin + at, turns, 0.0).to(tl.float32)
    other = tl.load(tiles.memory.pointers(rows, partner, exists), turns, 0.0).to(tl.float32)
    return tiles.load().to(tl.float32) * cos + tl.where(leads[None, :], -sin, sin) * other


@kiln.jit
def append(q, k, v, turned_q, k_cache, v_cache, key_lengths, query_count, rotary, schedule, FORM):
    """A program takes some tokens of one head. The heads of the keys come first, and then those of
    the queries if they turn. What does not fit in the cache is left out.
    """
    M: tl.constexpr = FORM.tokens
    work = take_work(schedule, tl.program_id(0))
    shape: tl.constexpr = (M, kiln.next_power_of_2(FORM.width))
    batch, head, row = work.batch, work.head, work.rank * M
    tokens = row + tl.arange(0, M)
    if key_lengths.lengths is None:
        past = key_lengths.capacity - key_lengths.appended
    else:
        past = tl.load(key_lengths.lengths + batch)
    cached = locate(key_lengths, batch, FORM.page_size)
    if past < cached.start:
        return

    if head < FORM.key_heads:
        new, at = Sequence(batch, 0, key_lengths.appended), past - cached.start + row
        keys = open_tiles(k, new, head, FORM.width, shape).at(row)
        key = keys.load() if rotary is None else _load_rotated(keys, rotary, past + tokens, FORM)
        open_tiles(k_cache, cached, head, FORM.width, shape).at(at).store(key)
        if v is not None:
            WIDTH: tl.constexpr = FORM.value_width
            SHAPE: tl.constexpr = (M, kiln.next_power_of_2(WIDTH))
            value = open_tiles(v, new, head, WIDTH, SHAPE).at(row).load()
            open_tiles(v_cache, cached, head, WIDTH, SHAPE).at(at).store(value)
    elif rotary is not None:
        own, own_head = Sequence(batch, 0, query_count), head - FORM.key_heads
        queries = open_tiles(q, own, own_head, FORM.width, shape).at(row)
        query = _load_rotated(queries, rotary, past + tokens * FORM.queries_advance, FORM)
        open_tiles(turned_q, own, own_head, FORM.width, shape).at(row).store(query)

"""Which tile of which head a program takes.

Tiles have ranks, and under a causal mask the longest has rank 0. A section is as many heads as the
L2 cache holds the keys of. Within it the ranks come in order, so the short tiles even out the end.
"""

import kiln
import kiln.language as tl


@kiln.aggregate
class Work:
    """There is nothing to do unless `rank < tiles`."""

    batch: tl.tensor
    head: tl.tensor
    rank: tl.tensor
    tiles: tl.tensor


def _within_sections(index, heads, tiles, section):
    first = index // (section * tiles) * section
    rest, size = index - first * tiles, tl.minimum(section, heads - first)
    rank = rest // size
    return first + rest - rank * size, rank


def _first_slot(starts, batch, ROWS, PACK):
    """Counting one spare slot for each sequence leaves room for its last, partial tile."""
    return tl.load(starts + batch) * PACK // ROWS + batch


@kiln.jit
def _take_ragged_work(schedule, index, starts, ROWS, PACK):
    """Each sequence has only as many programs as it needs, and a bisection finds the owner."""
    slot, batch = index // schedule.heads, 0
    for step in range(schedule.search_steps):
        later = tl.minimum(batch + (1 << (schedule.search_steps - 1 - step)), schedule.batch - 1)
        batch = tl.where(_first_slot(starts, later, ROWS, PACK) <= slot, later, batch)
    tiles = tl.cdiv((tl.load(starts + batch + 1) - tl.load(starts + batch)) * PACK, ROWS)
    own = index - _first_slot(starts, batch, ROWS, PACK) * schedule.heads
    is_idle = (own < 0) | (own >= tiles * schedule.heads)
    head, rank = _within_sections(
        tl.where(is_idle, 0, own), schedule.heads, tl.maximum(tiles, 1), schedule.section
    )
    return Work(batch, head, rank, tl.where(is_idle, 0, tiles))


def take_work(schedule, index, sequences=None, ROWS=None, PACK=1):
    """For tiles of ROWS rows, where each token of the sequences has PACK rows."""
    if schedule.search_steps is not None:
        return _take_ragged_work(schedule, index, sequences.starts, ROWS, PACK)
    heads = schedule.batch * schedule.heads
    head, rank = _within_sections(index, heads, schedule.tiles, schedule.section)
    return Work(head // schedule.heads, head % schedule.heads, rank, schedule.tiles)


def _take_turn(schedule, turn, SHARES):
    index = tl.program_id(0) + turn // SHARES * tl.num_programs(0)
    count = tl.cdiv(schedule.tiles, SHARES)
    head, rank = index // count, index % count
    if SHARES == 2:
        mirrored = schedule.tiles - 1 - rank
        rank = tl.where(turn % 2 == 0, rank, tl.where(mirrored == rank, schedule.tiles, mirrored))
    return Work(head // schedule.heads, head % schedule.heads, rank, schedule.tiles)


@kiln.jit
def do_work(function, arguments, schedule, sequences, ROWS, PACK, FORM):
    """Calls `function(work, *arguments, FORM)` for this program's tile, or for each of them.

    Persistent programs take tiles in turn. With two in a turn each takes a long one and then a
    short one, so that under a causal mask all have the same work.
    """
    SHARES: tl.constexpr = FORM.tiles_in_a_turn
    if SHARES:
        count = schedule.batch * schedule.heads * tl.cdiv(schedule.tiles, SHARES)
        for turn in range(SHARES * tl.cdiv(count - tl.program_id(0), tl.num_programs(0))):
            function(_take_turn(schedule, turn, SHARES), *arguments, FORM)
    else:
        function(take_work(schedule, tl.program_id(0), sequences, ROWS, PACK), *arguments, FORM)

"""Built-in tile sizes, so that a first call does not tune. `bench/attention.py --sweep` tries
others.
"""

from __future__ import annotations

from functools import cache, lru_cache
from math import ceil
from typing import Any, NamedTuple

from .. import cdiv, next_power_of_2
from ..runtime.driver import driver
from ._arguments import Rules, Schedule
from ._checks import MAX_SPLITS
from ._problem import Problem


class Chip(NamedTuple):
    multiprocessors: int
    shared_bytes: int
    has_copy_engine: bool
    has_large_products: bool  # of 64 rows or more, on operands in shared memory
    has_warpgroups: bool  # which keep those products' sums in registers, not in tensor memory


class Tiling(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int
    is_persistent: bool = False  # where there is enough work, and it can be dealt out evenly
    residents: int = 1  # programs that a multiprocessor is expected to hold


# What a sweep puts in place of the choices below: a Tiling for "forward", "keys" or "queries", a
# number for "splits", or a Boolean for "descriptors" or "atomics".
overrides: dict[str, Any] = {}


def current_chip() -> Chip:
    active = driver.active
    chip = _describe(active, active.get_current_device(), active.settings_key)
    return chip._replace(has_copy_engine=False) if overrides.get("descriptors") is False else chip


@cache
def _describe(active: Any, device: int, settings: object) -> Chip:
    facts = active.get_device_properties(device)
    version = facts["version"] if facts["vendor"] == "nvidia" else 0
    features = version >= 90, 90 <= version < 120, version == 90
    return Chip(facts["multiprocessor_count"], facts["max_shared_mem"], *features)


def padded(width: int) -> int:
    """A head's size on chip."""
    return cdiv(width, 32) * 32


@cache
def _forward(chip: Chip, rows: int, parts: tuple[int, ...], values: int, size: int) -> Tiling:
    key_bytes = sum(map(next_power_of_2, parts)) * size
    row_bytes = key_bytes + next_power_of_2(values) * size
    if chip.has_warpgroups and rows > 64 and max(*parts, values) <= 64:
        # The softmax sets the pace, and it takes four warpgroups to keep its units busy.
        return Tiling(256, 80, 16, 2, True) if rows > 128 else Tiling(128, 64, 8, 2, False, 2)
    rows = min(rows, 128)
    if len(parts) > 1:
        queries, keys, warps = (min(rows, 32), 64, 4) if chip.has_warpgroups else (16, 64, 8)
    elif chip.has_large_products and rows > 32:
        queries, keys, warps = rows, 64 if values > 128 else 128, rows // 16
    else:
        queries, keys = min(rows, 128 if max(*parts, values) <= 128 else 64), 64
        warps = 8 if queries * next_power_of_2(values) > 128 * 64 else 4
    query_bytes = queries * key_bytes if chip.has_copy_engine else 0  # else they are in registers
    while keys > 16 and query_bytes + 2 * keys * row_bytes > chip.shared_bytes - 4096:
        keys //= 2
    stages = 3 if rows <= 64 else 2
    room = chip.shared_bytes // (query_bytes + stages * keys * row_bytes + 4096)
    # The next tile's loads run beside the last one's store, so each needs room of its own.
    both_ends = queries * (key_bytes + 2 * next_power_of_2(values)) + 2 * keys * row_bytes
    both_ends += 2 * keys * values * (size == 1)  # values of 8 bits are transposed
    is_persistent = chip.has_warpgroups and queries == 128 and both_ends < chip.shared_bytes
    return Tiling(queries, keys, warps, stages, is_persistent, 2 if rows <= 32 and room > 1 else 1)


def most_queries(chip: Chip, p: Problem, heads: int, queries: int) -> int:
    """In a tile, for so many heads of all sequences. The largest tiles have no spare registers."""
    extras = p.block_table, p.cu_seqlens_q, p.seed, p.alibi_slopes
    is_plain = all(it is None for it in extras) and not p.softcap and p.q.dtype.itemsize == 2
    has_enough = queries >= 2048 and heads * queries >= 1024 * chip.multiprocessors
    return 256 if is_plain and has_enough else min(queries, 128)


def forward_tiling(chip: Chip, rows: int, parts: tuple[int, ...], values: int, size: int) -> Tiling:
    """For tiles of at most `rows` queries, keys in runs of `parts` columns, values of so many more
    columns, and elements of `size` bytes.
    """
    rows = max(next_power_of_2(rows), 16)
    return overrides.get("forward") or _forward(chip, rows, parts, values, size)


def tiles_in_a_turn(
    chip: Chip, tiling: Tiling, schedule: Schedule, p: Problem, rules: Rules
) -> int:
    """Returns 0 where a program for each tile is better than persistent ones.

    Those save about two trips of the loop on each tile. Uneven tiles must go in pairs, which
    may leave more of the last wave idle than that.
    """
    heads, tiles = schedule.batch * schedule.heads, schedule.tiles
    is_suited = tiling.is_persistent and p.cu_seqlens_q is None and not p.shares_chip
    if not is_suited or heads * tiles <= chip.multiprocessors:
        return 0
    if not rules.is_one_sided:
        return 1
    waves = heads * cdiv(tiles, 2) / chip.multiprocessors
    saved = 4 / (tiles + 1)
    return 2 if overrides or ceil(waves) < waves * (1 + saved) else 0


def backward_tilings(chip: Chip, columns: int) -> tuple[Tiling, Tiling]:
    """For the programs that keep keys, and for those that keep queries."""
    if chip.has_large_products and columns <= 128:
        keys, queries = Tiling(64, 128, 8, 2, chip.has_warpgroups), Tiling(128, 64, 8, 3)
    elif chip.has_warpgroups:
        keys, queries = Tiling(64, 64, 8, 2), Tiling(128, 32, 8, 2)
    elif columns <= 64:
        keys, queries = Tiling(32, 128, 8, 2), Tiling(128, 32, 8, 2)
    elif columns <= 128:
        keys, queries = Tiling(32, 64, 8, 2), Tiling(64, 32, 4, 2)
    else:
        keys, queries = Tiling(16, 32, 8, 2), Tiling(32, 16, 4, 2)
    return overrides.get("keys", keys), overrides.get("queries", queries)


def adds_atomically(columns: int) -> bool:
    """Wide heads leave room for so few keys that adding to dQ costs more than two more products."""
    return overrides.get("atomics", columns <= 128)


def split_count(chip: Chip, tiling: Tiling, programs: int, key_tiles: int) -> int:
    """Large tiles have large partial results, so they are split only to fill the chip."""
    places = chip.multiprocessors * tiling.residents
    has_enough = programs >= places * (4 if tiling.queries <= 32 else 1)
    return overrides.get("splits") or (1 if has_enough else _splits(places, programs, key_tiles))


@lru_cache(maxsize=4096)
def _splits(places: int, programs: int, key_tiles: int) -> int:
    """The fewest shares of the keys that take the least time, in whole waves of programs."""
    start_cost, merge_cost = 2, 3  # in the time of one tile

    def cost(splits: int) -> int:
        waves = cdiv(programs * splits, places)
        return waves * (cdiv(key_tiles, splits) + start_cost) + merge_cost * (splits > 1)

    return min(range(1, max(min(key_tiles, MAX_SPLITS), 1) + 1), key=cost)

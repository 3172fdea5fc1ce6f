"""The loaders and the loop, in kernels of a user's."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from attention_oracle import F16, GARBAGE, assert_attention, fetch, in_pages, ints, normal, send
from kiln.attention import tiles
from kiln.attention.tiles import Strided, Tiles
from kiln.tools.ragged_tma import create_ragged_descriptor

ROWS, WIDTH = tl.constexpr(37), tl.constexpr(56)


@kiln.aggregate
class Reversed:
    """A layout that the library lacks."""

    last: tl.tensor

    @kiln.jit
    def pointers(self, rows, columns, exists):
        return self.last - rows[:, None] * WIDTH + columns[None, :]


@kiln.jit
def memory_of(LAYOUT: tl.constexpr, base, table):
    if LAYOUT == "strided":
        return Strided(base, 64)
    elif LAYOUT == "grouped":
        return tiles.Grouped(base, 64, 13 * 64, 3)
    elif LAYOUT == "paged":
        return tiles.Paged(base, 64, table, 8 * 64, 8)
    elif LAYOUT == "interleaved":
        return tiles.Interleaved(base, 40 * 32)
    elif LAYOUT == "mapped":
        return tiles.Mapped(base, 2)
    else:
        return Reversed(base + (ROWS - 1) * WIDTH)


@kiln.jit
def copy_out_and_double(base, table, plain, count, LAYOUT: tl.constexpr):
    source = Tiles(memory_of(LAYOUT, base, table), ROWS, WIDTH, (16, 32))
    target = Tiles(Strided(plain, 64), 48, 64, (16, 32))
    for _ in range(count):
        target.store(source.load())
        target.step(columns=1).store(source.step(columns=1).load())
        source, target = source.step(rows=1), target.step(rows=1)
    tl.debug_barrier()
    source, target = source.rewind(), target.rewind()
    for _ in range(2):
        for i in range(count):
            source.step(rows=i).store(2 * target.step(rows=i).load())
        source, target = source.step(columns=1), target.step(columns=1)


TABLE = ints([3, 0, 5, 1, 4, GARBAGE])
ROW, COLUMN = np.ogrid[: ROWS.value, : WIDTH.value]
OFFSETS = {
    "strided": ROW * 64 + COLUMN,
    "grouped": ROW // 3 * 64 + ROW % 3 * 13 * 64 + COLUMN,
    "paged": TABLE[ROW // 8] * 8 * 64 + ROW % 8 * 64 + COLUMN,
    "interleaved": COLUMN // 32 * 40 * 32 + ROW * 32 + COLUMN % 32,
    "mapped": (2 + ROW) * 64 + COLUMN,
    "reversed": (ROWS.value - 1 - ROW) * WIDTH.value + COLUMN,
}


@pytest.mark.parametrize("layout", OFFSETS)
def test_loaders_load_store_step_and_rewind(layout, both_paths):
    matrix, memory = normal(0, ROWS.value, WIDTH.value), np.full(48 * 64, np.nan, F16)
    memory[OFFSETS[layout]] = matrix
    base, plain = send(memory.copy()), send(np.full((48, 64), np.nan, F16))
    rows = base.reshape(48, 64)[:, : WIDTH.value]
    given = create_ragged_descriptor(rows, [16, 32]) if layout == "mapped" else base
    copy_out_and_double[(1,)](given, send(TABLE), plain, 3, layout)
    np.testing.assert_array_equal(fetch(plain), np.pad(matrix, ((0, 11), (0, 8))))
    np.testing.assert_array_equal(fetch(base), fetch(2 * memory))


@kiln.jit
def paged_window(q, k, v, table, out, lse, queries, keys):
    shape: tl.constexpr = (64, 32)
    row = tl.program_id(0) * 64
    result, result_lse = tiles.attend(
        Tiles(Strided(q, 32), queries, 32, shape).at(row),
        Tiles(tiles.Paged(k, 32, table, 4 * 32, 4), keys, 32, shape),
        Tiles(tiles.Paged(v, 32, table, 4 * 32, 4), keys, 32, shape),
        tiles.Scores(0.25, left=50, right=0),
    )
    Tiles(Strided(out, 32), queries, 32, shape).at(row).store(result)
    rows = row + tl.arange(0, 64)
    tl.store(lse + rows, result_lse, rows < queries)


def test_attend_in_a_kernel_of_ones_own():
    q, k, v = normal(0, 70, 1, 32), normal(1, 150, 1, 32), normal(2, 150, 1, 32)
    out, lse = send(np.zeros_like(q)), send(np.zeros((1, 70), np.float32))
    paged_window[(2,)](send(q), *map(send, in_pages([(k, v)], 4)), out, lse, 70, 150)
    assert_attention((out, lse), [q], [k], [v], softmax_scale=0.25, window_size=(50, 0))

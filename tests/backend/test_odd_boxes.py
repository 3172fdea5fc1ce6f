"""A loop's tiles of rows that start and end anywhere are copied ahead in aligned pieces.

Each array ends with its last row, so the simulator reports any read beyond that.
"""

import runpy

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, assemble, each_target
from language.snippets import random

TARGETS = ("gpu", "sm_90", "sm_86", "sm_100")


def odd_copies(kernel):
    return sum("in aligned pieces" in text for *_, text in kernel.remarks)


def small(shape, dtype):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@kiln.jit
def product(a, b, c, m, n, k, a_steps, b_steps, TILE: tl.constexpr, WRAPS: tl.constexpr):
    row = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0])[:, None]
    column = tl.program_id(1) * TILE[1] + tl.arange(0, TILE[1])[None, :]
    depth = tl.arange(0, TILE[2])
    a += (row % m if WRAPS else row) * a_steps[0] + depth[None, :] * a_steps[1]
    b += depth[:, None] * b_steps[0] + (column % n if WRAPS else column) * b_steps[1]
    total = tl.zeros((TILE[0], TILE[1]), c.dtype.element_ty)
    for done in range(0, k, TILE[2]):
        a_mask, b_mask = depth[None, :] < k - done, depth[:, None] < k - done
        if not WRAPS:
            a_mask, b_mask = a_mask & (row < m), b_mask & (column < n)
        total = tl.dot(tl.load(a, a_mask, 0), tl.load(b, b_mask, 0), total, out_dtype=total.dtype)
        a += TILE[2] * a_steps[1]
        b += TILE[2] * b_steps[0]
    tl.store(c + row * n + column, total, (row < m) & (column < n))


def multiply(memory, sizes, tile, warps, turns, wraps, dtype=np.float16, function=product):
    m, n, k = sizes
    a, b = small((m, k), dtype), small((k, n), dtype)
    stored = [
        np.ascontiguousarray(x.T if turn else x) for x, turn in zip((a, b), turns, strict=True)
    ]
    steps = (1, m) if turns[0] else (k, 1), (1, k) if turns[1] else (n, 1)
    c = memory.put(np.zeros((m, n), np.int32 if dtype == np.int8 else np.float32))
    before = kiln.testing.fallback_launches()
    kernel = function[(kiln.cdiv(m, tile[0]), kiln.cdiv(n, tile[1]))](
        *map(memory.put, stored), c, m, n, k, *steps, tile, wraps, num_warps=warps
    )
    np.testing.assert_array_equal(memory.get(c), a.astype(np.float32) @ b.astype(np.float32))
    assert kiln.testing.fallback_launches() == before
    return kernel


@each_target(*TARGETS)
@pytest.mark.parametrize(
    ("tile", "warps", "turns", "wraps", "dtype"),
    [
        ((128, 128, 64), 8, (0, 0), True, np.float16),
        ((128, 128, 64), 8, (1, 1), False, np.float16),
        ((64, 64, 32), 4, (1, 0), True, np.float16),
        ((64, 64, 64), 4, (0, 1), False, np.int8),
        ((64, 64, 64), 4, (1, 0), True, np.int8),
        ((16, 32, 128), 4, (0, 1), False, np.float16),
    ],
)
def test_operands_of_odd_sizes(target, tile, warps, turns, wraps, dtype):
    for extra in 1, 7, 17, tile[2] - 1:
        sizes = tile[0] + 3, tile[1] + 5, 2 * tile[2] + extra
        kernel = multiply(Memory(target), sizes, tile, warps, turns, wraps, dtype)
    assert odd_copies(kernel) == 2
    assemble(kernel)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("warps", [4, 8])
def test_the_copy_engine_still_takes_the_aligned_operand(target, warps):
    kernel = multiply(Memory(target), (128, 128, 211), (128, 128, 64), warps, (0, 0), False)
    assert odd_copies(kernel) == 1
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]


@each_target("gpu", "sm_90", "sm_80")
def test_aligned_operands_with_wrapped_indices_are_not_taken_for_odd(target):
    assert not odd_copies(multiply(Memory(target), (64, 80, 96), (64, 64, 32), 4, (0, 0), True))


@each_target("sm_90")
def test_such_a_product_is_ejected_with_narrow_loads(target, tmp_path):
    arguments = Memory(target), (67, 69, 71), (64, 64, 32), 4, (0, 0), False
    (tmp_path / "ejected.py").write_text(multiply(*arguments).eject())
    multiply(*arguments, function=runpy.run_path(str(tmp_path / "ejected.py"))["product"])


@kiln.jit(do_not_specialize=["width", "bound"])
def copy_rows(x, out, rows, width, bound, step, TILE: tl.constexpr, OTHER: tl.constexpr):
    row = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0])[:, None]
    for start in range(0, width, TILE[1]):
        column = start + tl.arange(0, TILE[1])[None, :]
        values = tl.load(x + (row * step + column), (row < rows) & (column < bound), OTHER)
        tl.store(out + (row * width + column), values, (row < rows) & (column < width))


def view_of(flat, rows, width, step):
    return np.lib.stride_tricks.as_strided(
        flat, (rows, width), (step * flat.itemsize, flat.itemsize)
    )


@each_target(*TARGETS)
@pytest.mark.parametrize(
    ("dtype", "tile", "other"), [(np.int8, (16, 128), 0), (np.int16, (2, 512), -3)]
)
@pytest.mark.parametrize("is_padded", [False, True])
def test_rows_may_start_and_end_anywhere(target, dtype, tile, other, is_padded):
    memory, rows, width = Memory(target), 19, 2 * tile[1] + 40
    for start, bound in enumerate([width, width - 23, width - 25, width - 40, width - 41, 1, 0]):
        step = kiln.cdiv(width, 16) * 16 if is_padded else width + 1
        x = random(start + (rows - 1) * step + bound, dtype)
        out = memory.put(np.zeros((rows, width), dtype))
        kernel = copy_rows[(kiln.cdiv(rows, tile[0]),)](
            memory.put(x)[start:], out, rows, width, bound, step, tile, other
        )
        expected = np.full((rows, width), other, dtype)
        expected[:, :bound] = view_of(x[start:], rows, bound, step)
        np.testing.assert_array_equal(memory.get(out), expected)
        assert odd_copies(kernel) == 1


@each_target(*TARGETS)
@pytest.mark.parametrize("rows", [16, 17, 18])
def test_a_bound_beyond_the_array_does_not_lead_there(target, rows):
    memory, x = Memory(target), random((rows - 1) * 257 + 256, np.int8)
    out = memory.put(np.zeros((rows, 256), np.int8))
    assert odd_copies(copy_rows[(2,)](memory.put(x), out, rows, 256, 999, 257, (16, 128), 0))
    np.testing.assert_array_equal(memory.get(out), view_of(x, rows, 256, 257))


@kiln.jit
def double_rows(x, width):
    row = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    for start in range(0, width, 128):
        column = start + tl.arange(0, 128)[None, :]
        at = x + (row * width + column)
        tl.store(at, 2 * tl.load(at, column < width), column < width)


@each_target(*TARGETS)
def test_rows_whose_neighbours_are_written_are_read_exactly(target):
    memory, values = Memory(target), random((48, 301), np.int16)
    x = memory.put(values)
    assert not odd_copies(double_rows[(3,)](x, 301))
    np.testing.assert_array_equal(memory.get(x), 2 * values)


@kiln.jit
def delay_rows(x, out, width):
    row = tl.arange(0, 16)[:, None]
    for start in range(0, width, 128):
        column = start + tl.arange(0, 128)[None, :]
        earlier = tl.load(x + (row * width + column - 3), (column - 3 >= 0) & (column < width), 0)
        tl.store(out + (row * width + column), earlier, column < width)


@each_target(*TARGETS)
def test_a_lower_bound_that_matters_costs_no_fallback(target):
    memory, x = Memory(target), random((16, 301), np.int16)
    out, before = memory.put(np.ones_like(x)), kiln.testing.fallback_launches()
    delay_rows[(1,)](memory.put(x), out, 301)
    np.testing.assert_array_equal(memory.get(out), np.pad(x, ((0, 0), (3, 0)))[:, :301])
    assert kiln.testing.fallback_launches() == before


@kiln.jit
def sum_wrapped_columns(x, totals, rows, width):
    column = tl.arange(0, 128)
    total = tl.zeros((16, 128), tl.int32)
    for start in range(0, rows, 16):
        row = start + tl.arange(0, 16)[:, None]
        total += tl.load(x + (row * width + column[None, :] % width), row < rows, 0)
    tl.store(totals + column, tl.sum(total, 0))


@each_target(*TARGETS)
def test_a_wrapped_index_whose_values_are_seen_still_wraps(target):
    memory, x = Memory(target), random((37, 101), np.int16)
    totals = memory.put(np.zeros(128, np.int32))
    sum_wrapped_columns[(1,)](memory.put(x), totals, 37, 101)
    np.testing.assert_array_equal(memory.get(totals), x.sum(0)[np.arange(128) % 101])

"""Kernels may count on a reduction to order the warps' accesses to global memory."""

import kiln
import kiln.language as tl
import numpy as np
import pytest

SIZES = pytest.mark.parametrize("rows, columns, warps", [(4, 512, 4), (8, 256, 8), (16, 256, 4)])


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")


@kiln.jit
def mark_largest(x, y, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    starts = tl.arange(0, ROWS) * COLUMNS
    at = starts[:, None] + tl.arange(0, COLUMNS)
    tl.store(y + tl.arange(0, ROWS * COLUMNS), 0.0)
    tl.store(y + starts + tl.argmax(tl.load(x + at), 1), 1.0)


@kiln.jit
def overwrite_with_sums(x, trips, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    starts = tl.arange(0, ROWS) * COLUMNS
    for trip in range(trips):
        sums = tl.sum(tl.load(x + starts[:, None] + tl.arange(0, COLUMNS)), 1)
        tl.store(x + starts + trip, sums)
        tl.debug_barrier()


@SIZES
def test_single_elements_are_stored_after_their_tile(rows, columns, warps):
    x = np.random.default_rng(0).random((rows, columns), np.float32)
    y = np.full_like(x, 7)
    mark_largest[(1,)](x, y, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(y, x == x.max(1, keepdims=True))


@SIZES
def test_a_tile_is_read_before_its_sums_overwrite_it(rows, columns, warps):
    x = np.random.default_rng(0).integers(0, 9, (rows, columns), np.int32)
    expected = x.copy()
    for trip in range(3):
        expected[:, trip] = expected.sum(1)
    overwrite_with_sums[(1,)](x, 3, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(x, expected)

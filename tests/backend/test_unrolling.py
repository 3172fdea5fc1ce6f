"""Loops whose trips stand side by side make the same trips, in the same order."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target

TABLE = np.random.default_rng(0).integers(0, 2**32, (64, 128), np.uint32)


@kiln.jit(do_not_specialize=["start", "stop"])
def fold_rows(table, out, start, stop, STEP: tl.constexpr, FACTOR: tl.constexpr):
    at = tl.arange(0, 128)
    total, row = tl.zeros([128], tl.uint32), table + at
    for i in tl.range(start, stop, STEP, loop_unroll_factor=FACTOR):
        total = total * 3 + tl.load(row) + i.to(tl.uint32)
        row += 128
    tl.store(out + at, total)
    tl.store(out + 128 + at, tl.load(row))


@kiln.jit
def fold_known_rows(table, out, START: tl.constexpr, STOP: tl.constexpr):
    fold_rows(table, out, START, STOP, 3, None)


def folded(indices):
    total = np.zeros(128, np.uint32)
    for row, i in zip(TABLE, indices):
        total = total * 3 + row + np.uint32(i % 2**32)
    return np.concatenate([total, TABLE[len(indices)]])


@each_target("gpu", "sm_90", "gfx942")
@pytest.mark.parametrize("step, factor", [(1, None), (5, None), (5, 1), (2, 3)])
def test_every_count_of_trips_at_both_ends_of_the_type(target, step, factor):
    memory = Memory(target)
    table, out = memory.put(TABLE), memory.put(np.zeros(256, np.uint32))
    for length in range(-1, 18 * step):
        for start in (-7, 1 - 2**31, 2**31 - 1 - max(length, 0), 2**63 - 1 - max(length, 0)):
            kernel = fold_rows[(1,)](table, out, start, start + length, step, factor)
            expected = folded(range(start, start + length, step))
            np.testing.assert_array_equal(memory.get(out), expected, (start, length))
    if target != "gfx942":
        assert kernel.asm["ptx"].count("ld.global") == {None: 10, 1: 2, 3: 5}[factor]


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("trips", [2, 7, 8, 9, 16, 21])
def test_counts_that_are_known(target, trips):
    memory = Memory(target)
    out = memory.put(np.zeros(256, np.uint32))
    fold_known_rows[(1,)](memory.put(TABLE), out, -4, 3 * trips - 5)
    np.testing.assert_array_equal(memory.get(out), folded(range(-4, 3 * trips - 5, 3)))

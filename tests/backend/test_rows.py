"""Rows move in wide pieces whatever their length, and nothing outside them is touched."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target
from language.snippets import random

TARGETS = ("gpu", "sm_90", "gfx942")


@kiln.jit(do_not_specialize=["first", "end"])
def copy_between(x, out, seen, first, end, INDEX: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    inside = (at >= first) & (at < end)
    row = tl.load(x + at, inside, other=1)
    tl.store(out + at, row, inside)
    tl.store(seen + at, row)


@each_target(*TARGETS)
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("index", [tl.int32, tl.int64], ids=str)
def test_a_mask_may_end_anywhere(target, dtype, index):
    memory = Memory(target)
    for first, end in (0, 4096), (0, 4095), (0, 2049), (3, 5), (17, 1030), (0, 1), (9, -4):
        x, inside = random(max(end, 1), dtype), slice(first, max(end, 0))
        out, seen = memory.put(np.zeros_like(x)), memory.put(np.zeros(4096, dtype))
        kernel = copy_between[(2,)](memory.put(x), out, seen, first, end, index, 2048)
        copied, padded = np.zeros_like(x), np.ones(4096, dtype)
        copied[inside] = padded[inside] = x[inside]
        np.testing.assert_array_equal(memory.get(out), copied)
        np.testing.assert_array_equal(memory.get(seen), padded)
    assert target == "gfx942" or kernel.asm["ptx"].count("ld.global.v") > 0


@kiln.jit
def row_maxima(x, out, width, BLOCK: tl.constexpr):
    most = tl.full((BLOCK,), -1000, tl.int32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        most = tl.maximum(most, tl.load(x + tl.program_id(0) * width + at, at < width, -999))
    tl.store(out + tl.program_id(0), tl.max(most))


@each_target(*TARGETS)
def test_the_last_trip_of_an_odd_row_is_masked(target):
    memory = Memory(target)
    for width in 3, 2047, 2049, 4097, 6111:
        x = (random((3, width), np.uint16) % 900).astype(np.int16) - 950
        x[1, -1] = -2
        out = memory.put(np.zeros(3, np.int32))
        row_maxima[(3,)](memory.put(x), out, width, 2048)
        np.testing.assert_array_equal(memory.get(out), x.max(1))


@kiln.jit
def centre_rows(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width)
    tl.store(out + at, row - tl.sum(row), column < width)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("widths", [(1000, 996, 999), (996, 1000, 998), (999, 1000)], ids=str)
def test_even_rows_are_wide_and_later_odd_ones_stay_right(target, widths):
    memory = Memory(target)
    centre_rows.device_caches.clear()
    for width in widths:
        x = random((5, width), np.int8).astype(np.int16)
        out = memory.put(np.zeros_like(x))
        kernel = centre_rows[(5,)](memory.put(x), out, width, 1024)
        np.testing.assert_array_equal(memory.get(out), x - x.sum(1, keepdims=True, dtype=np.int16))
    assert ("ld.global.v" in kernel.asm["ptx"]) == (widths[0] % 2 == 0)


@kiln.jit
def later_maximum(value, index, other_value, other_index):
    keeps = value > other_value
    return tl.where(keeps, value, other_value), tl.where(keeps, index, other_index)


@kiln.jit
def running_maxima(x, where, width, REVERSE: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, -1)
    found = tl.associative_scan((row, column), 0, later_maximum, reverse=REVERSE)[1]
    tl.store(where + at, found, column < width)


@each_target(*TARGETS)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_of_an_odd_row(target, reverse):
    memory, width = Memory(target), 2001
    x = np.random.default_rng(3).permutation(2 * width).astype(np.int32).reshape(2, width)
    where = memory.put(np.zeros_like(x))
    running_maxima[(2,)](memory.put(x), where, width, reverse, 2048)
    order = slice(None, None, -1 if reverse else 1)
    maxima = np.maximum.accumulate(x[:, order], 1)[:, order]
    np.testing.assert_array_equal(np.take_along_axis(x, memory.get(where), 1), maxima)

"""Rows that start at any element: they move in wide pieces, and their columns share an address."""

from contextlib import nullcontext

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from language.snippets import random

TARGETS = ("gpu", "sm_90", "sm_86", "gfx942")
BLOCK = 4096


def is_shifted(kernel):
    return any("shifted" in text for *_, text in kernel.remarks)


@kiln.jit(do_not_specialize=["start", "width", "rows"])
def place_rows(x, out, start, width, rows, INDEX: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) + tl.arange(0, 1)[:, None]
    column = tl.arange(0, BLOCK)[None, :].to(INDEX)
    inside = (column < width) & (row < rows)
    tl.store(out + (start + row * width + column), tl.load(x + column) + row.to(tl.int8), inside)


@each_target(*TARGETS)
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
@pytest.mark.parametrize("index", [tl.int32, tl.int64], ids=str)
def test_a_row_may_start_and_end_anywhere(target, dtype, index):
    memory, x = Memory(target), random(BLOCK, dtype) // 2
    for start, width in enumerate([4096, 4096, 4095, 4081, 4065, 2049, 33, 17, 1, 0, -5]):
        expected = np.full(start + 3 * max(width, 0) + 1, 7, dtype)
        out = memory.put(expected)
        kernel = place_rows[(4,)](memory.put(x), out, start, width, 3, index, BLOCK)
        expected[start:-1] = (x[: max(width, 0)] + np.arange(3, dtype=dtype)[:, None]).ravel()
        np.testing.assert_array_equal(memory.get(out), expected)
    assert target == "gfx942" or (is_shifted(kernel) and "st.global.v4" in kernel.asm["ptx"])


@kiln.jit(do_not_specialize=["start", "first", "end"])
def fill_between(out, start, first, end, FORM: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    masks = (None, column >= first, first + column < end, column % 3 < end, end - column > 0)
    tl.store(out + start + column, column, masks[FORM])


@each_target(*TARGETS)
@pytest.mark.parametrize("form", range(5))
def test_masks_of_other_forms(target, form):
    memory, column = Memory(target), np.arange(BLOCK, dtype=np.int32)
    for first, end in (5, 2), (2**31 - 9, 2**31 - 4), (-7, 1001):
        out = memory.put(np.full(BLOCK + 3, -1, np.int32))
        fill_between[(1,)](out, 3, first, end, form, BLOCK)
        masks = (True, column >= first, first + column < end, column % 3 < end, end - column > 0)
        np.testing.assert_array_equal(memory.get(out)[3:], np.where(masks[form], column, -1))


@kiln.jit
def scale_in_place(x, totals, width, BLOCK: tl.constexpr):
    x += tl.program_id(0) * width
    for _ in range(2):
        for start in range(0, width, BLOCK):
            at = start + tl.arange(0, BLOCK)
            tl.store(x + at, tl.load(x + at, at < width) * 3, at < width)
    tl.store(totals + tl.program_id(0), tl.sum(tl.load(x + tl.arange(0, BLOCK))))


@each_target(*TARGETS)
def test_a_shifted_row_is_read_back(target):
    memory, start = Memory(target), random((3, 9001), np.int16)
    x, totals = memory.put(start), memory.put(np.zeros(3, np.int32))
    kernel = scale_in_place[(3,)](x, totals, 9001, BLOCK)
    np.testing.assert_array_equal(memory.get(x), start * 9)
    np.testing.assert_array_equal(memory.get(totals), (start * 9)[:, :BLOCK].sum(1))
    assert target == "gfx942" or is_shifted(kernel)


@kiln.jit(do_not_specialize=["start", "width", "rows"])
def place_stripe(x, out, start, width, rows, STRIPE: tl.constexpr, TURNED: tl.constexpr):
    row = tl.expand_dims(tl.program_id(0) * STRIPE + tl.arange(0, STRIPE), 1 - TURNED)
    column = tl.expand_dims(tl.arange(0, 4096 // STRIPE), TURNED)
    values = tl.load(x + column) + row.to(tl.int8)
    tl.store(out + (start + row * width + column), values, (column < width) & (row < rows))


@each_target(*TARGETS)
@pytest.mark.parametrize(("dtype", "stripe"), [(np.int8, 8), (np.int16, 2), (np.int32, 32)])
@pytest.mark.parametrize("turned", [0, 1])
def test_each_row_of_a_tile_has_its_own_shift(target, dtype, stripe, turned):
    memory, length, rows = Memory(target), BLOCK // stripe, 2 * stripe - 1
    x = random(length, dtype) // 2
    for start, width in enumerate([length, length - 1, length - 15, length - 31, 33, 1, 0]):
        expected = np.full(start + rows * width + 1, 7, dtype)
        out = memory.put(expected)
        kernel = place_stripe[(2,)](memory.put(x), out, start, width, rows, stripe, turned)
        expected[start:-1] = (x[:width] + np.arange(rows, dtype=dtype)[:, None]).ravel()
        np.testing.assert_array_equal(memory.get(out), expected)
    assert target == "gfx942" or (is_shifted(kernel) and "st.global.v4" in kernel.asm["ptx"])


def straddles(kernel):
    return any("each thread shifts" in text for *_, text in kernel.remarks)


@kiln.jit(do_not_specialize=["start", "width", "rows"])
def widen_rows(x, out, start, width, rows, INDEX: tl.constexpr, OTHER: tl.constexpr):
    row = tl.program_id(0) + tl.arange(0, 1)[:, None]
    column = tl.arange(0, 4096)[None, :].to(INDEX)
    other = column % 100 if OTHER == "tile" else OTHER
    values = tl.load(x + (start + row * width + column), (column < width) & (row < rows), other)
    tl.store(out + row * 4096 + column, values)


# The array ends with its last row, so the simulator reports any read beyond the mask.
@each_target(*TARGETS)
@pytest.mark.parametrize(
    ("dtype", "wider"), [(np.int8, np.int8), (np.uint8, np.int32), (np.int8, np.float16)]
)
@pytest.mark.parametrize(("index", "other"), [(tl.int32, -3), (tl.int64, "tile")], ids=str)
def test_a_loaded_row_may_start_and_end_anywhere(target, dtype, wider, index, other):
    memory = Memory(target)
    widths = [4096, 4096, 4095, 4081, 4080, 4065, 2049, 49, 48, 47, 33, 32, 17, 16, 1, 0, -5]
    for start, width in enumerate(widths):
        kept = max(width, 0)
        x, out = random(start + 3 * kept, dtype), memory.put(np.zeros((4, BLOCK), wider))
        kernel = widen_rows[(4,)](memory.put(x), out, start, width, 3, index, other)
        masked = np.arange(BLOCK) % 100 if other == "tile" else np.full(BLOCK, other)
        expected = np.tile(masked.astype(dtype), (4, 1))
        expected[:3, :kept] = x[start:].reshape(3, kept)
        np.testing.assert_array_equal(memory.get(out), expected)
    assert target == "gfx942" or (straddles(kernel) and "ld.global.v" in kernel.asm["ptx"])


@kiln.jit(do_not_specialize=["start", "first", "end"])
def read_between(x, out, start, first, end, FORM: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    masks = (None, column >= first, first + column < end, column % 3 < end, end - column > 0)
    tl.store(out + column, tl.load(x + start + column, masks[FORM]))


@each_target(*TARGETS)
@pytest.mark.parametrize("form", range(5))
def test_loads_under_masks_of_other_forms(target, form):
    memory, column = Memory(target), np.arange(BLOCK, dtype=np.int32)
    for first, end in (5, 2), (2**31 - 9, 2**31 - 4), (-7, 1001):
        x, out = random(BLOCK + 3, np.int8), memory.put(np.ones(BLOCK, np.int8))
        read_between[(1,)](memory.put(x), out, 3, first, end, form, BLOCK)
        masks = (True, column >= first, first + column < end, column % 3 < end, end - column > 0)
        np.testing.assert_array_equal(memory.get(out), np.where(masks[form], x[3:], 0))


@kiln.jit
def halve_rows(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    tl.store(out + at, tl.load(x + at, column < width) >> 1, column < width)


@each_target(*TARGETS)
def test_a_row_is_wide_on_its_way_in_and_out(target):
    memory, x = Memory(target), random((17, 4093), np.int8)
    out = memory.put(np.zeros_like(x))
    kernel = halve_rows[(17,)](memory.put(x), out, 4093, BLOCK)
    np.testing.assert_array_equal(memory.get(out), x >> 1)
    assert target == "gfx942" or (straddles(kernel) and is_shifted(kernel))


@kiln.jit
def sum_of_products(x, y, totals, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        left = tl.load(x + row * width + at, at < width, other=0)
        total += left.to(tl.int32) * tl.load(y + row + at, at < width, other=0)
    tl.store(totals + row, tl.sum(total))


@each_target(*TARGETS)
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_rows_of_two_arrays_are_loaded_in_a_loop(target, dtype):
    memory, rows, width = Memory(target), 17, 4111
    x, y = random((rows, width), dtype), random(width + rows - 1, np.int8)
    totals = memory.put(np.zeros(rows, np.int32))
    kernel = sum_of_products[(rows,)](memory.put(x), memory.put(y), totals, width, 2048)
    windows = np.lib.stride_tricks.sliding_window_view(y, width)
    expected = (x.astype(np.int32) * windows).sum(1, dtype=np.int32)
    np.testing.assert_array_equal(memory.get(totals), expected)
    assert target == "gfx942" or straddles(kernel)


@gluon.jit(do_not_specialize=["start"])
def add_one(x, out, start, RUN: gl.constexpr, IN_PLACE: gl.constexpr):
    column = gl.arange(0, 2048, gl.BlockedLayout([RUN], [32], [4], [0]))
    row = gl.load(x + start + column) + 1
    gl.store((x + start if IN_PLACE else out) + column, row)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("run", [2, 4, 8, 16, 32])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_a_chosen_layout_straddles_unless_neighbours_write(target, run, in_place, dtype):
    memory = Memory(target)
    for start in range(17):
        values = random(start + 2048, dtype)
        x, out = memory.put(values.copy()), memory.put(np.zeros(2048, dtype))
        kernel = add_one[(1,)](x, out, start, run, in_place)
        got = memory.get(x)[start:] if in_place else memory.get(out)
        np.testing.assert_array_equal(got, values[start:] + 1)
    assert straddles(kernel) == (run >= 4 and not in_place)


@kiln.jit(do_not_specialize=["start"])
def read_from(x, out, back, start, STEP: tl.constexpr):
    column = tl.arange(0, 2048)
    row = tl.load(x + back + (start + column * STEP), column >= 8, other=0)
    tl.store(out + column, row)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("step", [1, 3, -1])
def test_offsets_that_wrap_within_a_row_still_do(target, step):
    memory, x = Memory(target), random(8192, np.int16)
    first = 2500 if step < 0 else 0

    def check(start):
        back = first - (start + 8 * step + 2**31) % 2**32 + 2**31
        out = memory.put(np.zeros(2048, np.int16))
        read_from[(1,)](memory.put(x), out, back, start, step)
        np.testing.assert_array_equal(memory.get(out)[8:], x[first::step][:2040])

    before, wrapping = kiln.testing.fallback_launches(), (2**31 - 5) * (1 if step > 0 else -1)
    check(77)
    assert kiln.testing.fallback_launches() == before
    with nullcontext() if target == "gpu" else pytest.raises(kiln.KernelFault, match="overflows"):
        check(wrapping)

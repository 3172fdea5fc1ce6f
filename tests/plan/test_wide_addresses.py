"""With `wide_addresses`, offsets and their masks have the values of exact arithmetic."""

import mmap

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl

BIG = 2**30 + 16  # three rows of it need more than 31 bits


@pytest.fixture
def rows():
    """Three rows of BIG bytes. Only the pages that a test touches take memory."""
    array = np.frombuffer(mmap.mmap(-1, 3 * BIG), np.int8).reshape(3, BIG)
    array[:, :64] = np.arange(3 * 64).reshape(3, 64) // 2
    return array


@kiln.jit
def by_program(x, out, stride):
    column = tl.arange(0, 64)
    tl.store(
        out + tl.program_id(0) * 64 + column, tl.load(x + (tl.program_id(0) * stride + column))
    )


@kiln.jit
def widened_too_late(x, out, stride):
    row, column = tl.arange(0, 3)[:, None], tl.arange(0, 64)[None, :]
    tl.store(out + row * 64 + column, tl.load(x + (row * stride).to(tl.int64) + column))


@kiln.jit
def carried(x, out, stride):
    at = tl.arange(0, 64)
    for row in range(3):
        tl.store(out + row * 64 + tl.arange(0, 64), tl.load(x + at))
        at += stride


@kiln.jit
def counted(x, out, stride):
    for start in range(0, 3 * stride, stride):
        tl.store(
            out + start // stride * 64 + tl.arange(0, 64), tl.load(x + start + tl.arange(0, 64))
        )


@kiln.jit
def chosen_in_a_while(x, out, stride):
    start, row = 0, 0
    while start < 3 * stride:
        tl.store(out + row * 64 + tl.arange(0, 64), tl.load(x + start + tl.arange(0, 64)))
        row += 1
        if row == 1:
            start = stride
        else:
            start = row * stride


@kiln.jit
def looked_up(x, out, stride):
    tl.store(out + tl.program_id(0) * 64, tl.program_id(0))
    tl.debug_barrier()
    row = tl.load(out + tl.program_id(0) * 64).to(tl.int32)
    values = tl.load(x + row * stride + tl.arange(0, 64))
    tl.debug_barrier()
    tl.store(out + row * 64 + tl.arange(0, 64), values)


@kiln.jit
def through_a_block_pointer(x, out, stride):
    row = tl.make_block_ptr(x + tl.program_id(0) * stride, [64], [1], [0], [64], [0])
    tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), tl.load(row))


@gluon.jit
def in_gluon(x, out, stride):
    column = gl.arange(0, 64, gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(
        out + gl.program_id(0) * 64 + column, gl.load(x + (gl.program_id(0) * stride + column))
    )


KERNELS = [
    (by_program, 3), (widened_too_late, 1), (carried, 1), (counted, 1), (chosen_in_a_while, 1),
    (looked_up, 3), (through_a_block_pointer, 3), (in_gluon, 3),
]  # fmt: skip


@pytest.mark.parametrize(("kernel", "programs"), KERNELS, ids=[k.__name__ for k, _ in KERNELS])
def test_rows_beyond_two_gigabytes_are_reached(kernel, programs, rows):
    out = np.zeros((3, 64), np.int8)
    kernel[(programs,)](rows, out, BIG, wide_addresses=True)
    assert np.array_equal(out, rows[:, :64])
    out[:] = 0
    small = rows[:, :64].copy()
    kernel[(programs,)](small, out, 64, wide_addresses=True)
    assert np.array_equal(out, small)


def test_without_the_option_the_offset_wraps(rows, monkeypatch):
    out = np.zeros((3, 64), np.int8)
    with pytest.raises(kiln.KernelFault):
        by_program[(3,)](rows, out, BIG)
    monkeypatch.setenv("KILN_WIDE_ADDRESSES", "1")
    by_program[(3,)](rows, out, BIG)
    assert np.array_equal(out, rows[:, :64])


@kiln.jit
def masked(out, numbers, stride, n):
    at = tl.program_id(0) * stride + tl.arange(0, 4)
    tl.store(out + at, 1, mask=at < n)
    tl.store(numbers + tl.program_id(0), tl.max(at * 3))


def test_a_mask_sees_the_exact_offset_and_other_users_its_low_half():
    out, numbers = np.zeros(4, np.int8), np.zeros(4, np.int32)
    masked[(4,)](out, numbers, BIG, 3, wide_addresses=True)
    assert out.tolist() == [1, 1, 1, 0]
    assert np.array_equal(numbers, ((np.arange(4) * BIG + 3) * 3).astype(np.int32))


@kiln.jit
def hashed(out, factor):
    key = tl.arange(0, 32)
    narrowed = (key.to(tl.int64) * factor).to(tl.int32) >> 27 & 31
    unsigned = key.to(tl.uint32) * factor.to(tl.uint32) >> 27
    tl.store(out + key, tl.load(out + 32 + narrowed) + tl.load(out + 32 + unsigned))


def test_unsigned_and_explicitly_narrowed_arithmetic_still_wraps():
    out = np.arange(64, dtype=np.int32)
    hashed[(1,)](out, 1_640_531_527, wide_addresses=True)
    assert out[:32].tolist() == [
        2 * (32 + (key * 1_640_531_527 % 2**32 >> 27)) for key in range(32)
    ]


def test_what_is_proved_or_checked_at_launch_costs_nothing():
    x, out = np.zeros((3, 64), np.int8), np.zeros((3, 64), np.int8)
    narrow = by_program[(3,)](x, out, 64)
    assert by_program[(3,)](x, out, 64, wide_addresses=True).asm["ptx"] == narrow.asm["ptx"]

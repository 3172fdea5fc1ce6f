"""Divisions of 64 bits take shorter ways where their operands are small, and stay exact."""

import itertools

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target

EDGES = [1, 2, 7, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 5, 3 << 40, 2**63 - 1]


def truncated(x, y):
    quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return quotient, x - quotient * y


@kiln.jit
def divide(x, y, out, count, WIDE: tl.constexpr):
    at = tl.arange(0, 512)
    a, b = tl.load(x + at, at < count, 1).to(WIDE), tl.load(y + at, at < count, 1).to(WIDE)
    tl.store(out + 2 * at, a // b, at < count)
    tl.store(out + 2 * at + 1, a % b, at < count)


@each_target("gpu", "sm_90", "gfx942")
@pytest.mark.parametrize("left", [np.int32, np.uint32, np.int64, np.uint64])
def test_every_pair_of_edges(target, left):
    memory = Memory(target)
    is_unsigned = left == np.uint64
    for right in [np.uint32, np.uint64] if is_unsigned else [np.int32, np.uint32, np.int64]:
        pairs = [
            (x, y)
            for x, y in itertools.product([*EDGES, *(-it for it in EDGES), 0], repeat=2)
            if y
            and np.iinfo(left).min <= x <= np.iinfo(left).max
            and np.iinfo(right).min <= y <= np.iinfo(right).max
        ]
        x, y = (np.array(it, dtype) for it, dtype in zip(zip(*pairs), (left, right)))
        out = memory.put(np.zeros((len(pairs), 2), np.int64))
        wide = tl.uint64 if is_unsigned else tl.int64
        divide[(1,)](memory.put(x), memory.put(y), out, len(pairs), wide)
        assert [tuple(it) for it in memory.get(out).tolist()] == [truncated(*it) for it in pairs]


@kiln.jit
def rotate(x, out, start, length):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(x + 64 + (at + start) % length))


@kiln.jit
def rotate_back(x, out, start, length):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(x + 64 + (at - start) % length))


@each_target("gpu", "sm_90", "gfx942")
@pytest.mark.parametrize(
    "function, start, checked",
    [(rotate, 16, False), (rotate, 16, True), (rotate, -128, True), (rotate_back, 128, False)],
)
def test_wrapped_rows(target, function, start, checked):
    memory, x = Memory(target), np.arange(128, dtype=np.float32)
    out = memory.put(np.zeros(1024, np.float32))
    kernel = function[(2,)](memory.put(x), out, start, 64, checked_launch=checked)
    at = np.arange(1024) + (start if function is rotate else -start)
    np.testing.assert_array_equal(memory.get(out), x[64 + np.fmod(at, 64)])
    if function is rotate and target != "gfx942":
        assert "ld.global.v4" in kernel.asm["ptx"]


@each_target("sm_90", "gfx942")
def test_unchecked_code_stops_at_an_index_that_it_took_to_be_positive(target):
    x, out = np.zeros(128, np.float32), np.zeros(1024, np.float32)
    with pytest.raises(kiln.KernelFault, match=r"test_division.py:\d+"):
        rotate[(2,)](x, out, -128, 64, checked_launch=False)


@kiln.jit(do_not_specialize=["step", "rows", "columns"])
def coordinates(out, step, rows, columns):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    flat = at.to(tl.int64) * step
    tl.store(out + 3 * at, flat % columns)
    tl.store(out + 3 * at + 1, flat // columns % rows)
    tl.store(out + 3 * at + 2, flat // columns // rows)


@each_target("gpu", "sm_90")
def test_indices_that_outgrow_a_word_run_other_code(target):
    memory = Memory(target)
    coordinates.device_caches.clear()
    cases = [(3, 5, 7), (2**23, 9, 1000), (2**24, 9, 1000), (-3, 5, 7), (3, -5, 7), (3, 5, -7)]
    fallbacks = []
    for step, rows, columns in cases:
        out = memory.put(np.zeros((256, 3), np.int64))
        fallbacks.append(coordinates[(2,)](out, step, rows, columns).fallback_launches)
        for at, found in enumerate(memory.get(out).tolist()):
            line, column = truncated(at * step, columns)
            assert found == [column, *truncated(line, rows)[::-1]]
    assert fallbacks == [0, 0, 1, 2, 3, 4]

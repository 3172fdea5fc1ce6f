"""Results that leave by the copy engine, in strips or during the next tile, all arrive."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, assemble, each_target
from kiln.tools.tensor_descriptor import TensorDescriptor

rng = np.random.default_rng(5)


def small_integers(*shape):
    return rng.integers(-2, 3, shape).astype(np.float16)


@kiln.jit
def tiles_of_any_depth(a, b, c, depths, tiles, TWICE: tl.constexpr):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        total = tl.zeros(c.block_shape, tl.float32)
        for step in range(tl.load(depths + tile)):
            total = tl.dot(a.load([tile * 128, step * 32]), b.load([0, step * 32]).T, total)
        c.store([tile * 128, 0], total.to(c.dtype))
        if TWICE:
            c.store([tile * 128, c.block_shape[1]], (total + 1).to(c.dtype))


@each_target("gpu", "sm_90")
@pytest.mark.parametrize(
    "columns, dtype, twice, is_deferred",
    [
        (256, np.float16, False, True),
        (192, np.float16, False, True),
        (256, np.float16, True, False),
        (256, np.float32, False, False),
    ],
)
def test_tiles_with_few_trips_or_none(target, columns, dtype, twice, is_deferred):
    memory, depths = Memory(target), np.array([6, 0, 1, 5, 0, 2, 3, 0], np.int32)
    a, b = small_integers(128 * len(depths) - 40, 192), small_integers(columns, 192)
    c = memory.put(np.full((len(a), columns * (1 + twice)), np.nan, dtype))
    blocks = (memory.put(a), [128, 32]), (memory.put(b), [columns, 32]), (c, [128, columns])
    descriptors = [TensorDescriptor.from_tensor(*it) for it in blocks]
    kernel = tiles_of_any_depth[(2,)](
        *descriptors, memory.put(depths), len(depths), twice, num_warps=8
    )
    used = np.where(np.arange(192) < 32 * depths.repeat(128)[: len(a), None], a, 0)
    product = used.astype(np.float32) @ b.T
    np.testing.assert_array_equal(memory.get(c), np.hstack([product, product + 1][: 1 + twice]))
    assert any("while the next tile" in it[-1] for it in kernel.remarks) == is_deferred
    assert assemble(kernel) == 0


@kiln.jit
def stored_through_pointers(a, b, c, m, n, c_step, shift, ROUNDS: tl.constexpr):
    row, column, depth = (
        tl.program_id(0) * 64 + tl.arange(0, 64),
        tl.arange(0, 64),
        tl.arange(0, 64),
    )
    for turn in range(ROUNDS):
        total = tl.full((64, 64), turn, tl.float32)
        for done in range(0, 128, 64):
            left = tl.load(a + row[:, None] * 128 + done + depth, row[:, None] < m, 0.0)
            total = tl.dot(left, tl.load(b + (done + depth[:, None]) * 64 + column), total)
        inside = (row[:, None] < m) & (column < n)
        tl.store(c + (row[:, None] + turn * shift) * c_step + column, total, inside)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("n, rounds, shift", [(48, 1, 0), (50, 1, 0), (64, 3, 0), (48, 3, 16)])
def test_a_window_keeps_to_its_mask_and_its_order(target, n, rounds, shift):
    memory, m = Memory(target), 40
    a, b = small_integers(m, 128), small_integers(128, 64)
    expected = np.full((128, 80), 99, np.float16)
    c = memory.put(expected)
    kernel = stored_through_pointers[(1,)](memory.put(a), memory.put(b), c, m, n, 80, shift, rounds)
    for turn in range(rounds):
        expected[turn * shift :][:m, :n] = (a.astype(np.float32) @ b + turn)[:, :n]
    np.testing.assert_array_equal(memory.get(c), expected)
    if not shift:
        assert ("global.shared::cta" in kernel.asm["ptx"]) == (n % 8 == 0)

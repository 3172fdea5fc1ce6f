"""Products and slots at the places where one part of a pipeline hands over to another."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target
from kiln.tools.tensor_descriptor import TensorDescriptor


@kiln.jit
def around_a_loop(a, b, x, out, sums, trips, BEFORE: tl.constexpr):
    row, column = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    right = tl.load(b + tl.arange(0, 64)[:, None] * 64 + column)
    total, peaks = tl.zeros((128, 64), tl.float32), tl.zeros((128,), tl.float32)
    if BEFORE:
        total = tl.dot(tl.load(x + row * 64 + column), right, total)
        total = tl.dot(a.load([0, 0]), right, total)
    for trip in tl.range(trips, num_stages=4):
        peaks += tl.max(a.load([0, trip * 64]).to(tl.float32), 1)
    if not BEFORE:
        total = tl.dot(a.load([0, 0]) + 0, right, total)
        total = tl.dot(a.load([0, 64]) * 0 + tl.load(x + row * 64 + column), right, total)
    tl.store(out + row * 64 + column, total)
    tl.store(sums + tl.arange(0, 128), peaks)


@each_target("gpu", "sm_90", "sm_100")
@pytest.mark.parametrize("before", [True, False])
def test_a_chain_of_products_meets_the_edge_of_a_producers_reach(target, before):
    memory, random = Memory(target), np.random.default_rng(0)
    a, b, x = (
        random.integers(-3, 4, it).astype(np.float16) for it in [(128, 256), (64, 64), (128, 64)]
    )
    out, sums = memory.put(np.zeros((128, 64), np.float32)), memory.put(np.zeros(128, np.float32))
    descriptor = TensorDescriptor.from_tensor(memory.put(a), [128, 64])
    around_a_loop[(1,)](descriptor, memory.put(b), memory.put(x), out, sums, 4, before)
    np.testing.assert_array_equal(memory.get(out), (a[:, :64] + x).astype(np.float32) @ b)
    np.testing.assert_array_equal(memory.get(sums), a.reshape(128, 4, 64).max(2).sum(1))


@kiln.jit
def two_copiers(a, b, out, counter, depth):
    row, inner = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    for _ in range(2):
        tl.atomic_add(counter, 1)
        total = tl.zeros((64, 16), tl.float64)
        for k in tl.range(0, depth, 64, num_stages=3):
            left = tl.load(a + row * depth + k + inner % 61)
            total = tl.dot(left, b.load([0, k]).T, total, out_dtype=tl.float64)
        tl.store(out + row * 16 + tl.arange(0, 16)[None, :], total)


@each_target("gpu", "sm_90")
def test_the_copy_engine_refills_a_slot_that_threads_have_just_read(target):
    memory, random = Memory(target), np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (rows, 256)).astype(np.float64) for rows in (64, 16))
    out, counter = memory.put(np.zeros((64, 16))), memory.put(np.zeros(1, np.int32))
    descriptor = TensorDescriptor.from_tensor(memory.put(b), [16, 64])
    two_copiers[(1,)](memory.put(a), descriptor, out, counter, 256, num_warps=2)
    k = np.arange(256)
    np.testing.assert_array_equal(memory.get(out), a[:, k - k % 64 + k % 64 % 61] @ b.T)

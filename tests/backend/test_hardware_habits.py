"""What an H100 or its assembler does that the ISA does not say."""

import kiln
import kiln.language as tl
import numpy as np
from backend.targets import Memory, each_target
from kiln.tools.tensor_descriptor import TensorDescriptor


@kiln.jit
def fill(out):
    out.store([0, 0], tl.full(out.block_shape, 7, out.dtype))


@each_target("gpu", "sm_90")
def test_the_copy_engine_stores_whole_units(target):
    memory = Memory(target)
    out = memory.put(np.zeros((8, 16), np.float32))
    fill[(1,)](TensorDescriptor(out, [5, 9], [16, 1], [8, 16]))
    expected = np.zeros((8, 16), np.float32)
    expected[:5, :12] = 7
    np.testing.assert_array_equal(memory.get(out), expected)


@kiln.jit
def bits_of_sums(a, start, out, trips):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    x = tl.load(a + at)
    ones, loaded = tl.full((64, 64), 1, tl.float32), tl.load(start + at).to(tl.uint32) << 30
    widened = loaded.to(tl.float32, bitcast=True)
    for trip in range(trips):
        ones, widened = tl.dot(x, x, ones), tl.dot(x, x, widened)
        tl.store(out + trip * 8192 + at, tl.where(at % 3 == 0, ones, 1).to(tl.int32))
        tl.store(out + trip * 8192 + 4096 + at, widened.to(tl.int32, bitcast=True) >> 20 & 255)


@each_target("gpu", "sm_90")
def test_known_bits_do_not_outlive_a_product(target):
    memory, random = Memory(target), np.random.default_rng(0)
    a, start = random.integers(-3, 4, (64, 64)), random.integers(0, 2, (64, 64))
    out = memory.put(np.zeros((2, 2, 64, 64), np.int32))
    bits_of_sums[(1,)](memory.put(a.astype(np.float16)), memory.put(start.astype(np.uint8)), out, 2)
    for trip, (ones, bits) in enumerate(memory.get(out), 1):
        is_kept = np.arange(4096).reshape(64, 64) % 3 == 0
        np.testing.assert_array_equal(ones, np.where(is_kept, 1 + trip * a @ a, 1))
        sums = (2 * start + trip * a @ a).astype(np.float32)
        np.testing.assert_array_equal(bits, sums.view(np.int32) >> 20 & 255)


@kiln.jit
def product_with_repeated_rows(a, b, out):
    rows, depth, columns = tl.arange(0, 16)[:, None], tl.arange(0, 32), tl.arange(0, 64)
    left = tl.load(a + rows * 32 + depth).to(tl.float8e5)
    right = tl.broadcast_to(tl.load(b + columns[None, :]), (32, 64)).to(tl.float8e5)
    tl.store(out + rows * 64 + columns, tl.dot(left, right))


@each_target("gpu", "sm_90")
def test_a_word_of_four_equal_bytes(target):
    memory, random = Memory(target), np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float32) for shape in ((16, 32), 64))
    out = memory.put(np.zeros((16, 64), np.float32))
    product_with_repeated_rows[(1,)](memory.put(a), memory.put(b), out)
    np.testing.assert_array_equal(memory.get(out), a.sum(1)[:, None] * b)

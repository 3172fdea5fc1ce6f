"""What an H100 or its assembler does that the ISA does not say."""

import re

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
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


@gluon.jit
def two_left_operands(a, b, out, trips, CARRIED: gl.constexpr):
    SUMS: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    LEFT: gl.constexpr = gl.DotOperandLayout(0, SUMS, 2)
    rows = gl.arange(0, 64, gl.SliceLayout(1, SUMS))[:, None]
    at = rows * 64 + gl.arange(0, 64, gl.SliceLayout(0, SUMS))[None, :]
    shared: gl.constexpr = gl.NVMMASharedLayout(128, 16)
    right = gl.allocate_shared_memory(gl.float16, [64, 64], shared, gl.load(b + at))
    kept = gl.convert_layout(gl.load(a + at), LEFT)
    total = gl.zeros((64, 64), gl.float32, SUMS)
    for trip in range(trips):
        first = hopper.warpgroup_mma(kept, right, gl.zeros_like(total), is_async=True)
        if CARRIED:
            first, kept = hopper.warpgroup_mma_wait(0, [first, kept])
        else:
            first = hopper.warpgroup_mma_wait(0, [first])
        second = gl.convert_layout((first + trip).to(gl.float16), LEFT)
        if trip == 1:
            gl.store(out + 4096 + at, total)
            gl.barrier()
        total = hopper.warpgroup_mma(second, right, total)
    gl.store(out + at, total)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("carried", [False, True])
def test_a_left_operand_outlives_its_trip(target, carried):
    memory, (a, b) = Memory(target), np.random.default_rng(0).integers(-2, 3, (2, 64, 64))
    out = memory.put(np.zeros((2, 64, 64), np.float32))
    halves = [memory.put(it.astype(np.float16)) for it in (a, b)]
    kernel = two_left_operands[(1,)](*halves, out, 3, carried)
    np.testing.assert_array_equal(memory.get(out)[0], (3 * a @ b + 3) @ b)
    pytest.importorskip("triton", reason="its wheel has nvdisasm")
    left_registers = re.findall(r"HGMMA\S+ R\d+, (R\d+)", kernel.asm["sass"])
    assert len(set(left_registers)) == len(left_registers) == 8

"""Copies of several boxes beside products: staggered among blocks, and shared out among warps."""

import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor
from targets import Memory, each_target

SHARED = gl.constexpr(gl.NVMMASharedLayout(128, 16))


@gluon.jit
def products(a, b, c, tiles, depth, REUSES: gl.constexpr):
    WIDTH: gl.constexpr = c.block_type.shape[1]
    left = gl.allocate_shared_memory(gl.float16, [2, 64, 64], SHARED)
    right = gl.allocate_shared_memory(gl.float16, [2, 64, WIDTH], SHARED)
    staging = (
        right.index(0) if REUSES else gl.allocate_shared_memory(gl.float16, [64, WIDTH], SHARED)
    )
    full = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(full, 1)
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, WIDTH, 16])
    for tile in range(tiles):
        row = (gl.program_id(0) * tiles + tile) * 64
        total = hopper.warpgroup_mma_init(gl.zeros([64, WIDTH], gl.float32, sums))
        tma.store_wait(0)
        for k in range(depth):
            x, y = left.index(k % 2), right.index(k % 2)
            mbarrier.expect(full, a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [row, k * 64], full, x)
            tma.async_load(b, [k * 64, 0], full, y)
            mbarrier.wait(full, tile * depth + k & 1)
            total = hopper.warpgroup_mma_wait(0, deps=(total,))
            total = hopper.warpgroup_mma(x, y, total, is_async=True)
        staging.store(hopper.warpgroup_mma_wait(0, deps=(total,)).to(gl.float16))
        tma.async_store(c, [row, 0], staging)
    tma.store_wait(0)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("reuses", [False, True])
@pytest.mark.parametrize("width, columns", [(128, 128), (256, 256), (256, 136)])
def test_products_of_wide_tiles(target, width, columns, reuses):
    memory, random = Memory(target), np.random.default_rng(width)
    a = random.integers(-2, 3, (4 * 3 * 64, 192)).astype(np.float16)
    b = random.integers(-2, 3, (192, columns)).astype(np.float16)
    arrays = [memory.put(it) for it in (a, b, np.zeros((len(a), columns), np.float16))]
    descriptors = [
        TensorDescriptor.from_tensor(array, [64, extent], SHARED.value)
        for array, extent in zip(arrays, (64, width, width))
    ]
    kernel = products[(4,)](*descriptors, 3, 3, reuses)
    np.testing.assert_array_equal(memory.get(arrays[2]), a.astype(np.float32) @ b)
    assert kernel.asm["ptx"].count(".bulk_group") == 1


@gluon.jit
def relay(source, target, square, tiles):
    buffer = gl.allocate_shared_memory(gl.float16, [64, 128], SHARED)
    ones = gl.allocate_shared_memory(gl.float16, [64, 64], SHARED)
    full = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    ones.store(gl.full([64, 64], 1, gl.float16, sums))
    total = hopper.warpgroup_mma(ones, ones, gl.zeros([64, 64], gl.float32, sums))
    gl.store(square, gl.max(gl.max(total, 1), 0))
    for tile in range(tiles):
        mbarrier.init(full, 1)
        mbarrier.expect(full, source.block_type.nbytes)
        tma.async_load(source, [tile * 64, 0], full, buffer)
        mbarrier.wait(full, 0)
        mbarrier.invalidate(full)
        tma.async_store(target, [tile * 64, 0], buffer)
        tma.store_wait(0)


@each_target("gpu", "sm_90")
def test_a_load_waits_for_every_warp_that_stored_its_buffer(target):
    memory, x = Memory(target), (np.arange(192 * 128) % 2000).astype(np.float16).reshape(192, 128)
    arrays, square = [memory.put(x), memory.put(x * 0)], memory.put(np.zeros(1, np.float32))
    descriptors = [TensorDescriptor.from_tensor(it, [64, 128], SHARED.value) for it in arrays]
    kernel = relay[(1,)](*descriptors, square, 3)
    np.testing.assert_array_equal(memory.get(arrays[1]), x)
    assert memory.get(square) == 64 and kernel.asm["ptx"].count(".bulk_group") == 1

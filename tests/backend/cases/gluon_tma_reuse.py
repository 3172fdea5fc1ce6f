"""One shared tile is filled by TMA, edited by threads and drained by TMA, over and over.
With these fences and waits the barrier phase flips correctly and nothing races."""

import numpy as np
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor


@gluon.jit
def running_total(src, dst, tiles):
    regs: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], src.layout)
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, count=1)
    col = gl.program_id(0) * 32
    total = gl.zeros([16, 32], gl.float32, regs)
    for t in range(tiles):
        mbarrier.expect(landed, 16 * 32 * 4)  # the full box, even where it overhangs
        tma.async_copy_global_to_shared(src, [t * 16, col], landed, tile)
        mbarrier.wait(landed, t & 1)
        total += tile.load(regs)
        tile.store(total)
        fence_async_shared()
        tma.async_copy_shared_to_global(dst, [t * 16, col], tile)
        tma.store_wait(0)
    mbarrier.invalidate(landed)


def check(dev):
    x = np.random.default_rng(17).integers(1, 100, (80, 64)).astype(np.float32)
    out = dev.put(np.full((80, 64), -1, np.float32))
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=32, rank=2)
    src = TensorDescriptor(dev.put(x), [70, 40], [64, 1], [16, 32], layout)
    dst = TensorDescriptor(out, [75, 44], [64, 1], [16, 32], layout)
    running_total[(2,)](src, dst, 5, num_warps=4)
    seen = np.zeros_like(x)
    seen[:70, :40] = x[:70, :40]
    want = np.full_like(x, -1)
    want[:75, :44] = seen.reshape(5, 16, 64).cumsum(0).reshape(80, 64)[:75, :44]
    np.testing.assert_array_equal(dev.get(out), want)

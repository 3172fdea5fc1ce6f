"""A TMA producer warp and a consumer share a two-slot ring for 0, 1 or 5 tiles without deadlock;
scratch memory used by the consumer, or after the barriers are invalidated, harms neither."""

import numpy as np
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor


@gluon.jit
def produce(src, ring, full, free, tiles):
    for t in range(tiles):
        mbarrier.wait(free.index(t % 2), (t // 2 + 1) & 1)
        mbarrier.expect(full.index(t % 2), 16 * 32 * 4)
        tma.async_copy_global_to_shared(src, [t * 16, 0], full.index(t % 2), ring.index(t % 2))


@gluon.jit
def consume(ring, full, free, tiles, regs: gl.constexpr):
    acc = gl.zeros([16, 32], gl.float32, regs)
    for t in range(tiles):
        mbarrier.wait(full.index(t % 2), (t // 2) & 1)
        tile = ring.index(t % 2).load(regs)
        fence_async_shared()
        gl.thread_barrier()
        mbarrier.arrive(free.index(t % 2), count=1)
        acc = acc * 2 + tile + gl.sum(tile, axis=0)[None, :]  # a cross-warp sum needs scratch
    return (acc,)


@gluon.jit
def fold(src, counts, dst):
    regs: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    other: gl.constexpr = gl.BlockedLayout([1, 1], [16, 2], [1, 4], [0, 1])
    tiles = gl.load(counts + gl.program_id(0))
    ring = gl.allocate_shared_memory(gl.float32, [2, 16, 32], src.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    free = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for s in gl.static_range(2):
        mbarrier.init(full.index(s), count=1)
        mbarrier.init(free.index(s), count=1)
    result = gl.warp_specialize(
        [(consume, (ring, full, free, tiles, regs)), (produce, (src, ring, full, free, tiles))],
        [1],
        [40],
    )
    for s in gl.static_range(2):
        mbarrier.invalidate(full.index(s))
        mbarrier.invalidate(free.index(s))
    r = gl.arange(0, 16, gl.SliceLayout(1, other))[:, None]
    c = gl.arange(0, 32, gl.SliceLayout(0, other))[None, :]
    gl.store(dst + gl.program_id(0) * 512 + r * 32 + c, gl.convert_layout(result[0], other))


def check(dev):
    x = np.random.default_rng(20).integers(-9, 10, (80, 32)).astype(np.float32)
    counts = np.array([0, 1, 5], np.int32)
    want = np.zeros((3, 16, 32), np.float32)
    for p, count in enumerate(counts):
        for tile in x.reshape(5, 16, 32)[:count]:
            want[p] = want[p] * 2 + tile + tile.sum(0)
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=32, rank=2)
    src = TensorDescriptor(dev.put(x), [80, 32], [32, 1], [16, 32], layout)
    dst = dev.put(np.full_like(want, np.nan))
    fold[(3,)](src, dev.put(counts), dst, num_warps=4, maxnreg=128)
    np.testing.assert_array_equal(dev.get(dst), want)

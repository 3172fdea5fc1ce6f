"""A persistent, warp-specialised matrix product for Hopper, in Gluon.

One warp streams tiles of A and B into a ring of buffers with TMA. Two warpgroups multiply them
with wgmma, one product always in flight, and send C out in strips, again with TMA. The mbarriers
between the roles are written here; every barrier and fence within a role is the compiler's.

    python examples/gemm.py [M N K]
"""

import sys
import time

import kiln
import numpy as np
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor

BLOCK_M, BLOCK_N, BLOCK_K = gl.constexpr(128), gl.constexpr(256), gl.constexpr(64)
STRIP = gl.constexpr(64)  # columns of C that leave together
STAGES = gl.constexpr(4)
BAND = gl.constexpr(16)  # rows of tiles that are walked together, so that they share B in L2
WARPS = gl.constexpr(8)


@gluon.jit
def tile_count(c):
    return gl.cdiv(c.shape[0], BLOCK_M) * gl.cdiv(c.shape[1], BLOCK_N)


@gluon.jit
def tile_corner(c, tile):
    band_tiles = BAND * gl.cdiv(c.shape[1], BLOCK_N)
    top, rank = tile // band_tiles * BAND, tile % band_tiles
    rows = min(gl.cdiv(c.shape[0], BLOCK_M) - top, BAND)
    return (top + rank % rows) * BLOCK_M, rank // rows * BLOCK_N


@gluon.jit
def strips(tile):
    """Halves a tile until its parts are strips. No element leaves its register."""
    if tile.shape[1] == STRIP:
        return (tile,)
    left, right = tile.reshape(BLOCK_M, 2, tile.shape[1] // 2).permute(0, 2, 1).split()
    return strips(left) + strips(right)


@gluon.jit
def store_tile(c, row, column, tile, staging):
    parts = strips(tile.to(c.dtype))
    for i in gl.static_range(len(parts)):
        tma.store_wait(1)
        staging.index(i % 2).store(parts[i])
        tma.async_store(c, [row, column + i * STRIP], staging.index(i % 2))


@gluon.jit
def advance(slot, phase):
    wraps = slot + 1 == STAGES
    return gl.where(wraps, 0, slot + 1), phase ^ wraps.to(gl.int32)


@gluon.jit
def produce(a, b, c, a_ring, b_ring, full, empty):
    slot, phase = 0, 1  # a new barrier counts as having just ended a phase of parity 1
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile)
        for k in range(0, a.shape[1], BLOCK_K):
            mbarrier.wait(empty.index(slot), phase)
            mbarrier.expect(full.index(slot), a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [row, k], full.index(slot), a_ring.index(slot))
            tma.async_load(b, [k, column], full.index(slot), b_ring.index(slot))
            slot, phase = advance(slot, phase)


@gluon.jit
def consume(a, c, a_ring, b_ring, full, empty):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [WARPS, 1], [16, BLOCK_N, 16])
    staging = gl.allocate_shared_memory(c.dtype, [2, BLOCK_M, STRIP], c.layout)
    slot, phase, previous = 0, 0, 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        total = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, layout)
        for k in range(0, a.shape[1], BLOCK_K):
            mbarrier.wait(full.index(slot), phase)
            sum = hopper.warpgroup_mma(a_ring.index(slot), b_ring.index(slot), total, is_async=True)
            total = hopper.warpgroup_mma_wait(1, [sum])
            mbarrier.arrive(empty.index(previous), pred=k > 0, each_warp=True)
            previous = slot
            slot, phase = advance(slot, phase)
        total = hopper.warpgroup_mma_wait(0, [total])
        mbarrier.arrive(empty.index(previous), each_warp=True)
        row, column = tile_corner(c, tile)
        store_tile(c, row, column, total, staging)
    tma.store_wait(0)


@gluon.jit
def gemm(a, b, c):
    a_ring = gl.allocate_shared_memory(a.dtype, [STAGES, BLOCK_M, BLOCK_K], a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [STAGES, BLOCK_K, BLOCK_N], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(STAGES):
        mbarrier.init(full.index(slot), count=1)
        mbarrier.init(empty.index(slot), count=WARPS)
    ring = (a_ring, b_ring, full, empty)
    gl.warp_specialize([(consume, (a, c) + ring), (produce, (a, b, c) + ring)], [1], [40])


def launcher(a, b, c, kernel=gemm, programs=None):
    """Returns a function that computes `c = a @ b`, for row-major matrices of fp16 or bf16.

    Any sizes will do whose rows are a multiple of 16 bytes long.
    """
    layout = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16)
    blocks = [BLOCK_M, BLOCK_K], [BLOCK_K, BLOCK_N], [BLOCK_M, STRIP]
    descriptors = [
        TensorDescriptor.from_tensor(matrix, [int(extent) for extent in block], layout)
        for matrix, block in zip((a, b, c), blocks)
    ]
    driver = kiln.runtime.driver.active
    programs = (
        programs
        or driver.get_device_properties(driver.get_current_device())["multiprocessor_count"]
    )
    tiles = kiln.cdiv(c.shape[0], int(BLOCK_M)) * kiln.cdiv(c.shape[1], int(BLOCK_N))
    grid = (min(tiles, programs),)
    return lambda warmup=False: kernel.run(
        *descriptors, grid=grid, warmup=warmup, num_warps=int(WARPS)
    )


def main(kernel=gemm):
    driver = kiln.runtime.driver.active
    default_sizes = (500, 520, 328) if driver.is_simulated else (4096, 4096, 4096)
    m, n, k = map(int, sys.argv[1:] or default_sizes)
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = kiln.to_device(np.full((m, n), np.nan, np.float16))
    run = launcher(kiln.to_device(a), kiln.to_device(b), c, kernel)

    started = time.perf_counter()
    compiled = run(warmup=True)
    compile_time = (time.perf_counter() - started) * 1e3
    run()
    expected = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_allclose(c.numpy(), expected, rtol=2e-3, atol=2e-2)
    milliseconds = kiln.testing.do_bench(run)

    place = "in the simulator, every access checked" if driver.is_simulated else "on the GPU"
    print(f"{m} x {n} x {k}, fp16, {place}: the result matches NumPy's")
    print(
        f"compiled to {len(compiled.asm['ptx'].splitlines())} lines of PTX in {compile_time:.1f} ms"
    )
    rate = 2e-9 * m * n * k / milliseconds
    speed = f"{rate * 1e3:.2f} simulated GFLOP/s" if driver.is_simulated else f"{rate:.0f} TFLOP/s"
    print(f"one run takes {milliseconds:.3f} ms: {speed}")


if __name__ == "__main__":
    main()

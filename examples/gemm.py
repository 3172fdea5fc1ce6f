"""A persistent, warp-specialised matrix product for Hopper, in Gluon.

One warp streams tiles of A and B into a ring of buffers with TMA. Two warpgroups multiply them with
wgmma, one product always in flight. A finished tile of C waits in registers, and leaves in strips
while the tensor cores work on the next. With `num_ctas=2`, two blocks take tiles above one another
and share each load of B.

The mbarriers between the roles are written here; every barrier and fence within a role is the
compiler's.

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
STRIPS = gl.constexpr(4)  # in which a tile of C leaves
STAGES = gl.constexpr(4)
WARPS = gl.constexpr(8)


@gluon.jit
def tile_count(c):
    return gl.cdiv(c.shape[0], c.block_shape[0]) * gl.cdiv(c.shape[1], BLOCK_N)


@gluon.jit
def tile_corner(c, tile, BAND: gl.constexpr):
    """Tiles go down the columns of a band of rows, so that those in work share A and B in L2."""
    height: gl.constexpr = c.block_shape[0]
    band_tiles = BAND // height * gl.cdiv(c.shape[1], BLOCK_N)
    top, rank = tile // band_tiles * BAND, tile % band_tiles
    rows = gl.cdiv(min(c.shape[0] - top, BAND), height)
    return top + rank % rows * height, rank // rows * BLOCK_N


@gluon.jit
def strips(tile, COUNT: gl.constexpr = STRIPS):
    """Halves a tile until there are enough parts. No element leaves its register."""
    if COUNT == 1:
        return (tile,)
    left, right = tile.reshape(tile.shape[0], 2, tile.shape[1] // 2).permute(0, 2, 1).split()
    return strips(left, COUNT // 2) + strips(right, COUNT // 2)


@gluon.jit
def store_strip(c, corner, tile, i: gl.constexpr, staging):
    tma.store_wait(1)
    staging.index(i % 2).store(strips(tile)[i])
    tma.async_store(c, [corner[0], corner[1] + i * c.block_shape[1]], staging.index(i % 2))


@gluon.jit
def k_steps(a, i: gl.constexpr):
    """The range of steps along K that run before strip i of the last tile leaves."""
    steps = gl.cdiv(a.shape[1], BLOCK_K)
    return gl.cdiv(steps * i, STRIPS), gl.cdiv(steps * (i + 1), STRIPS)


@gluon.jit
def zero_tile(c):
    layout: gl.constexpr = gl.NVMMADistributedLayout(
        [3, 0], [WARPS, 1], [16, BLOCK_N, 16], c.layout.cga_layout
    )
    return gl.zeros([c.block_shape[0], BLOCK_N], gl.float32, layout)


@gluon.jit
def advance(slot, phase):
    wraps = slot + 1 == STAGES
    return gl.where(wraps, 0, slot + 1), phase ^ wraps.to(gl.int32)


@gluon.jit
def produce(a, b, c, a_ring, b_ring, full, empty, BAND: gl.constexpr):
    slot, phase = 0, 1  # a new barrier counts as having just ended a phase of parity 1
    nbytes: gl.constexpr = a_ring.index(0).nbytes_per_cta + b_ring.index(0).nbytes_per_cta
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile, BAND)
        for k in range(0, a.shape[1], BLOCK_K):
            for i in gl.static_range(len(empty)):
                mbarrier.wait(empty[i].index(slot), phase)
            mbarrier.expect(full.index(slot), nbytes)
            tma.async_load(a, [row, k], full.index(slot), a_ring.index(slot))
            tma.async_load(b, [k, column], full.index(slot), b_ring.index(slot), multicast=True)
            slot, phase = advance(slot, phase)


@gluon.jit
def release(empty, slot, pred):
    for i in gl.static_range(len(empty)):
        mbarrier.arrive(empty[i].index(slot), pred=pred, each_warp=True)


@gluon.jit
def consume(a, c, a_ring, b_ring, full, empty, BAND: gl.constexpr):
    staging = gl.allocate_shared_memory(c.dtype, [2] + list(c.block_shape), c.layout)
    total = zero_tile(c)
    done, corner = total.to(c.dtype), (c.shape[0], 0)  # at first a tile below C, which TMA drops
    slot, phase, previous = 0, 0, 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        for i in gl.static_range(STRIPS):
            for k in range(*k_steps(a, i)):
                mbarrier.wait(full.index(slot), phase)
                tiles = a_ring.index(slot), b_ring.index(slot)
                sum = hopper.warpgroup_mma(*tiles, total, use_acc=k > 0, is_async=True)
                total = hopper.warpgroup_mma_wait(1, [sum])
                release(empty, previous, k > 0)
                previous = slot
                slot, phase = advance(slot, phase)
            store_strip(c, corner, done, i, staging)
        corner = tile_corner(c, tile, BAND)
        total = hopper.warpgroup_mma_wait(0, [total])
        release(empty, previous, True)
        done = total.to(c.dtype)
    for i in gl.static_range(STRIPS):
        store_strip(c, corner, done, i, staging)
    tma.store_wait(0)


@gluon.jit
def make_barriers(arrivals: gl.constexpr, two_ctas: gl.constexpr = False):
    barriers = mbarrier.allocate_mbarrier(STAGES, two_ctas)
    for slot in gl.static_range(STAGES):
        mbarrier.init(barriers.index(slot), arrivals)
    return barriers


@gluon.jit
def gemm(a, b, c, BAND: gl.constexpr):
    a_ring = gl.allocate_shared_memory(a.dtype, [STAGES] + list(a.block_shape), a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [STAGES] + list(b.block_shape), b.layout)
    full, empty = make_barriers(1), (make_barriers(WARPS),)
    if gl.num_ctas() == 2:  # the block that loads B for both must hear from both
        empty += (make_barriers(WARPS, two_ctas=True),)
    ring = (a_ring, b_ring, full, empty, BAND)
    gl.warp_specialize([(consume, (a, c) + ring), (produce, (a, b, c) + ring)], [1], [40])


def launcher(a, b, c, kernel=gemm, num_ctas=2, band=2048, programs=None):
    """Returns a function that computes `c = a @ b`, for row-major matrices of fp16 or bf16.

    Any sizes will do whose rows are a multiple of 16 bytes long.
    """
    rows, columns, depth = int(BLOCK_M) * num_ctas, int(BLOCK_N), int(BLOCK_K)

    def describe(matrix, block, division):
        layout = gl.NVMMASharedLayout(128, 16, cga_layout=[division] * (num_ctas - 1))
        return TensorDescriptor.from_tensor(matrix, block, layout)

    descriptors = (
        describe(a, [rows, depth], [1, 0]),
        describe(b, [depth, columns], [0, 0]),
        describe(c, [rows, columns // int(STRIPS)], [1, 0]),
    )
    if programs is None:
        driver = kiln.runtime.driver.active
        properties = driver.get_device_properties(driver.get_current_device())
        programs = properties["multiprocessor_count"] // num_ctas
    grid = (min(kiln.cdiv(c.shape[0], rows) * kiln.cdiv(c.shape[1], columns), programs),)
    return lambda warmup=False: kernel.run(
        *descriptors, band, grid=grid, warmup=warmup, num_warps=int(WARPS), num_ctas=num_ctas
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

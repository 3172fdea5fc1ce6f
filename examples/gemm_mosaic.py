"""The product of gemm.py with kiln.mosaic, whose barriers keep track of their own phases."""

from gemm import (
    BLOCK_K,
    BLOCK_M,
    BLOCK_N,
    STAGES,
    STRIP,
    WARPS,
    main,
    store_tile,
    tile_corner,
    tile_count,
)
from kiln import mosaic
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import tma


@gluon.jit
def produce(a, b, c, a_ring, b_ring, full, empty):
    slot = 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile)
        for k in range(0, a.shape[1], BLOCK_K):
            empty.wait(slot)
            full.expect(slot, a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [row, k], full[slot], a_ring.index(slot))
            tma.async_load(b, [k, column], full[slot], b_ring.index(slot))
            slot = (slot + 1) & (STAGES - 1)


@gluon.jit
def consume(a, c, a_ring, b_ring, full, empty):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [WARPS, 1], [16, BLOCK_N, 16])
    staging = gl.allocate_shared_memory(c.dtype, [2, BLOCK_M, STRIP], c.layout)
    slot, previous = 0, 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        total = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, layout)
        for k in range(0, a.shape[1], BLOCK_K):
            full.wait(slot)
            sum = hopper.warpgroup_mma(a_ring.index(slot), b_ring.index(slot), total, is_async=True)
            total = hopper.warpgroup_mma_wait(1, [sum])
            empty.arrive(previous, pred=k > 0, each_warp=True)
            previous, slot = slot, (slot + 1) & (STAGES - 1)
        total = hopper.warpgroup_mma_wait(0, [total])
        empty.arrive(previous, each_warp=True)
        store_tile(c, *tile_corner(c, tile), total, staging)
    tma.store_wait(0)


@gluon.jit
def gemm(a, b, c):
    ring = (
        gl.allocate_shared_memory(a.dtype, [STAGES, BLOCK_M, BLOCK_K], a.layout),
        gl.allocate_shared_memory(b.dtype, [STAGES, BLOCK_K, BLOCK_N], b.layout),
        mosaic.barrier_array(STAGES),
        mosaic.barrier_array(STAGES, arrivals=WARPS, released=True),
    )
    gl.warp_specialize([(consume, (a, c) + ring), (produce, (a, b, c) + ring)], [1], [40])


if __name__ == "__main__":
    main(gemm)

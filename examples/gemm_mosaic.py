"""The product of gemm.py with kiln.mosaic, whose barriers keep track of their own phases."""

import gemm as plain
from gemm import BLOCK_K, STAGES, STRIPS, WARPS, k_steps, store_strip, tile_corner, tile_count
from kiln import mosaic
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import tma


@gluon.jit
def produce(a, b, c, a_ring, b_ring, full, empty, BAND: gl.constexpr):
    slot = 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        row, column = tile_corner(c, tile, BAND)
        for k in range(0, a.shape[1], BLOCK_K):
            empty.wait(slot)
            full.expect(slot, a_ring.index(0).nbytes_per_cta + b_ring.index(0).nbytes_per_cta)
            tma.async_load(a, [row, k], full[slot], a_ring.index(slot))
            tma.async_load(b, [k, column], full[slot], b_ring.index(slot), multicast=True)
            slot = (slot + 1) & (STAGES - 1)


@gluon.jit
def consume(a, c, a_ring, b_ring, full, empty, BAND: gl.constexpr):
    staging = gl.allocate_shared_memory(c.dtype, [2] + list(c.block_shape), c.layout)
    total = plain.zero_tile(c)
    done, corner, slot, previous = total.to(c.dtype), (c.shape[0], 0), 0, 0
    for tile in range(gl.program_id(0), tile_count(c), gl.num_programs(0)):
        for i in gl.static_range(STRIPS):
            for k in range(*k_steps(a, i)):
                full.wait(slot)
                tiles = a_ring.index(slot), b_ring.index(slot)
                sum = hopper.warpgroup_mma(*tiles, total, use_acc=k > 0, is_async=True)
                total = hopper.warpgroup_mma_wait(1, [sum])
                empty.arrive(previous, pred=k > 0, each_warp=True)
                previous, slot = slot, (slot + 1) & (STAGES - 1)
            store_strip(c, corner, done, i, staging)
        corner = tile_corner(c, tile, BAND)
        total = hopper.warpgroup_mma_wait(0, [total])
        empty.arrive(previous, each_warp=True)
        done = total.to(c.dtype)
    for i in gl.static_range(STRIPS):
        store_strip(c, corner, done, i, staging)
    tma.store_wait(0)


@gluon.jit
def gemm(a, b, c, BAND: gl.constexpr):
    a_ring = gl.allocate_shared_memory(a.dtype, [STAGES] + list(a.block_shape), a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [STAGES] + list(b.block_shape), b.layout)
    empty = mosaic.barrier_array(STAGES, WARPS, released=True, two_ctas=gl.num_ctas() == 2)
    ring = (a_ring, b_ring, mosaic.barrier_array(STAGES), empty, BAND)
    gl.warp_specialize([(consume, (a, c) + ring), (produce, (a, b, c) + ring)], [1], [40])


if __name__ == "__main__":
    plain.main(gemm)

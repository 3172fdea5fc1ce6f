"""TMA copies, multicast and barriers in a cluster of blocks."""

import kiln
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.hopper import async_store, cluster, mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor

DIVISIONS = [[[1, 0]], [[0, 0]], [[0, 0], [0, 1]], [[0, 1], [0, 0], [1, 0]]]


def descriptor(array, block, division):
    layout = gl.NVMMASharedLayout(64, 16, 2, cga_layout=division)
    return TensorDescriptor.from_tensor(array, block, layout)


@gluon.jit
def accumulate(source, target, multicast: gl.constexpr):
    buffer = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, count=1)
    corner = [gl.program_id(0) * source.block_shape[0], 0]
    mbarrier.expect(landed, source.nbytes_per_cta)
    tma.async_load(source, corner, landed, buffer, multicast=multicast)
    mbarrier.wait(landed, 0)
    tma.async_atomic_add(target, corner, buffer)
    tma.store_wait(0)


@pytest.mark.parametrize("multicast", [False, True])
@pytest.mark.parametrize("division", DIVISIONS)
def test_each_element_is_copied_once(division, multicast):
    x = np.random.default_rng(0).integers(0, 100, (56, 128)).astype(np.float16)
    y = np.ones_like(x)
    source, target = (descriptor(array, [32, 128], division) for array in (x, y))
    kernel = accumulate[(2,)](source, target, multicast, num_ctas=1 << len(division))
    np.testing.assert_array_equal(y, x + 1)
    assert ("multicast" in kernel.asm["ptx"]) == (multicast and [0, 0] in division)


@gluon.jit
def weighted_sum(source, weights, y, steps, releases: gl.constexpr):
    """Both blocks get every tile by multicast, and weigh it in their own way."""
    layout: gl.constexpr = gl.BlockedLayout(
        [1, 1, 4], [1, 4, 8], [1, 4, 1], [2, 1, 0], cga_layout=[[1, 0, 0]]
    )
    plane: gl.constexpr = gl.SliceLayout(0, layout)
    buffer = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    landed = mbarrier.allocate_mbarrier()
    free = mbarrier.allocate_mbarrier(two_ctas=True)
    mbarrier.init(landed, count=1)
    mbarrier.init(free, count=1)
    total = gl.zeros([16, 32], gl.float32, plane)
    for step in range(steps):
        mbarrier.expect(landed, source.nbytes_per_cta)
        tma.async_load(source, [step * 16, 0], landed, buffer, multicast=True)
        mbarrier.wait(landed, step & 1)
        total += buffer.load(plane)
        if releases == "mbarrier":
            mbarrier.arrive(free)
            mbarrier.wait(free, step & 1)
        elif releases == "split":
            cluster.arrive()
            cluster.wait()
        elif releases == "barrier":
            cluster.barrier()
    which = gl.arange(0, 2, gl.SliceLayout(1, gl.SliceLayout(2, layout)))[:, None][:, :, None]
    rows = gl.arange(0, 16, gl.SliceLayout(1, plane))[:, None]
    columns = gl.arange(0, 32, gl.SliceLayout(0, plane))[None, :]
    at = which * 512 + (rows * 32 + columns)[None, :, :]
    gl.store(y + at, total[None, :, :] * gl.load(weights + which))


def run_weighted_sum(releases):
    x = np.random.default_rng(1).integers(0, 100, (4, 16, 32)).astype(np.float16)
    weights, y = np.array([2, 3], np.float32), np.zeros((2, 16, 32), np.float32)
    source = descriptor(x.reshape(64, 32), [16, 32], [[0, 0]])
    weighted_sum[(1,)](source, weights, y, len(x), releases, num_ctas=2)
    np.testing.assert_array_equal(y, weights[:, None, None] * x.sum(0))


@pytest.mark.parametrize("releases", ["mbarrier", "split", "barrier"])
def test_a_multicast_buffer_is_reused_once_all_blocks_release_it(releases):
    run_weighted_sum(releases)


def test_reusing_it_earlier_is_reported():
    with pytest.raises(kiln.KernelFault):
        run_weighted_sum("never")


@gluon.jit
def store_and_signal(y):
    layout: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0], cga_layout=[[1]])
    other: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0], cga_layout=[[1]])
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0], cga_layout=[[1]])
    buffer = gl.allocate_shared_memory(gl.int32, [512], shared)
    stored = mbarrier.allocate_mbarrier(batch=2).index(1)
    mbarrier.init(stored, count=1)
    mbarrier.expect(stored, buffer.nbytes_per_cta)
    async_store(buffer, gl.arange(0, 512, layout), stored)
    mbarrier.wait(stored, 0)
    gl.store(y + gl.arange(0, 512, other), buffer.load(other))


def test_a_store_can_count_on_an_mbarrier():
    y = np.zeros(512, np.int32)
    store_and_signal[(1,)](y, num_ctas=2)
    np.testing.assert_array_equal(y, np.arange(512))


@gluon.jit
def permute_columns(x, order, out, SCATTERS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0], [[0, 1], [1, 0]])
    shared: gl.constexpr = gl.SwizzledSharedLayout(2, 1, 4, [1, 0], [[0, 1], [0, 2]])
    rows = gl.arange(0, 8, gl.SliceLayout(1, layout))[:, None]
    at = rows * 64 + gl.arange(0, 64, gl.SliceLayout(0, layout))[None, :]
    values, columns = gl.load(x + at), gl.load(order + at)
    buffer = gl.allocate_shared_memory(gl.int32, [8, 64], shared, values)
    if SCATTERS == "add":
        buffer.atomic_scatter_add(values, columns, 1)
    elif SCATTERS:
        buffer.scatter(values, columns, 1)
    gl.store(out + at, buffer.load(layout) if SCATTERS else buffer.gather(columns, 1))


@pytest.mark.parametrize("scatters", [False, True, "add"])
def test_gathers_and_scatters_reach_other_blocks(scatters, monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    chance = np.random.default_rng(0)
    x = chance.integers(0, 1000, (8, 64), np.int32)
    order = chance.permuted(np.tile(np.arange(64, dtype=np.int32), (8, 1)), axis=1)
    out = np.zeros_like(x)
    permute_columns[(1,)](x, order, out, scatters, num_ctas=4)
    moved = np.take_along_axis(x, np.argsort(order) if scatters else order, 1)
    assert np.array_equal(out, moved + x if scatters == "add" else moved)


@gluon.jit
def transpose_often(x, trips):
    layout: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0], [[1, 0]])
    rows = gl.arange(0, 32, gl.SliceLayout(1, layout))[:, None]
    at = rows * 32 + gl.arange(0, 32, gl.SliceLayout(0, layout))[None, :]
    tile, trip = gl.load(x + at), 0
    while trip < trips:
        for step in range(2):
            if step == 1 or trip == 0:
                tile = gl.convert_layout(tile.permute(1, 0), layout) + 1
            gl.barrier(cluster=True)
        trip += 1
    gl.store(x + at, tile)


@gluon.jit
def transpose_in_roles(x, trips):
    gl.warp_specialize(
        [(transpose_often, (x, trips)), (transpose_often, (x + 1024, trips + 1))], [4]
    )


def test_each_role_has_cluster_barriers_of_its_own(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    x = np.arange(2048, dtype=np.int32).reshape(2, 32, 32)
    out = x.copy()
    transpose_in_roles[(1,)](out, 2, num_ctas=2)
    assert np.array_equal(out, [x[0].T + 3, x[1] + 4])

import kiln
import numpy as np
import pytest
from kiln import mosaic
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl

LINE = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
PLANE = gl.constexpr(gl.BlockedLayout([1, 1], [8, 4], [2, 2], [1, 0]))
SOURCE = np.arange(8 * 4 * 16, dtype=np.int32).reshape(8, 4, 16)


@gluon.jit
def copy_view(source, out, two, pick: gl.constexpr, SHARED: gl.constexpr):
    base = source
    if SHARED:
        everything = mosaic.view(source, [512]).load(LINE)
        base = gl.allocate_shared_memory(gl.int32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
        mosaic.view(base, [512]).store(everything)
    picked = pick(mosaic.view(base, [8, 4, 16]), two)
    mosaic.view(out, picked.shape).store(picked.load(PLANE))


@gluon.jit
def sliced(view, two):
    return view[1:5, two, 4::3]


@gluon.jit
def dynamic(view, two):
    return view[mosaic.ds(two + 1, 4), 3]


@gluon.jit
def folded(view, two):
    return view[:, :, 8:].fold(0, 2)


@gluon.jit
def unfolded(view, two):
    return view[two].unfold(1, [None, 2]).transpose([2, 1, 0])[1]


@gluon.jit
def unsqueezed(view, two):
    return view[two, 1].unsqueeze(0)


@gluon.jit
def partitioned(view, two):
    halves = mosaic.partition([8, 16], num_chunks=[2, 2])
    return view[:, 0][halves.refine(1, two - 1, dims=[1], chunk_size=[2]).chunk(two)]


@gluon.jit
def partitioned_1d(view, two):
    return view[0, :, mosaic.partition_1d(16, chunk_size=8).refine(1, num_chunks=4).chunk(two)]


@gluon.jit
def tiled(view, two):
    return mosaic.view(view.base, mosaic.tile_shape([4, 64], [16]))[:, two]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "pick, expected",
    [
        (sliced, SOURCE[1:5, 2, 4::3]),
        (dynamic, SOURCE[3:7, 3]),
        (folded, SOURCE[:, :, 8:].reshape(32, 8)),
        (unfolded, SOURCE[2].reshape(4, 8, 2).transpose(2, 1, 0)[1]),
        (unsqueezed, SOURCE[2, 1][None]),
        (partitioned, SOURCE[4:8, 0, 12:14]),
        (partitioned_1d, SOURCE[0, :, 12:14]),
        (tiled, SOURCE.reshape(8, 4, 16)[:4, 2]),
    ],
)
def test_views_agree_with_numpy(pick, expected, shared):
    out = np.zeros(expected.shape, np.int32)
    copy_view[(1,)](SOURCE, out, 2, pick, shared)
    np.testing.assert_array_equal(out, expected)


@gluon.jit
def gapped_fold(view, two):
    return view[:, :, 8:].fold(1, 2)


@gluon.jit
def outside(view, two):
    return view[4:9, 0]


@gluon.jit
def cut_twice_over(view, two):
    return mosaic.partition_1d(16, num_chunks=2, chunk_size=8)


@gluon.jit
def uneven(view, two):
    return mosaic.partition([16], num_chunks=[3])


@pytest.mark.parametrize(
    "pick, cause",
    [
        (gapped_fold, "not known to be contiguous"),
        (outside, "within the extent 8"),
        (cut_twice_over, "exactly one of"),
        (uneven, "3 does not divide 16"),
    ],
)
def test_misuse_names_its_cause(pick, cause):
    with pytest.raises(kiln.CompilationError, match=cause):
        copy_view[(1,)](SOURCE, SOURCE.copy(), 2, pick, False)


@gluon.jit
def plus(a, b):
    return a + b


@gluon.jit
def accumulate(i, carried):
    return carried[0] + i, carried[1] * 2


@gluon.jit
def count_call(counter, amount):
    gl.atomic_add(counter, amount)


def test_threads(capfd):
    @gluon.jit
    def kernel(out, counter, n):
        started, ticks, thread = mosaic.global_timer(), mosaic.clock(), mosaic.thread_index()
        total, power = mosaic.fori(n, accumulate, (0 * n, 0 * n + 1))
        rows = mosaic.view(out, [5, 256])
        rows[0].store(thread)
        rows[1].store(mosaic.warp_index())
        rows[2].store(mosaic.warpgroup_index())
        rows[3].store(mosaic.reduce_lanes(thread, plus, 8))
        rows[4].store(thread * total + power)
        mosaic.single_thread(count_call, counter, n)
        mosaic.commit_shared()
        gl.store(
            counter + 1, (mosaic.global_timer() >= started) & (mosaic.clock() - ticks < 1 << 31)
        )
        mosaic.print_once("once", n)
        mosaic.print_per_thread("each", n)

    out, counter, thread = np.zeros((5, 256), np.int32), np.zeros(2, np.int32), np.arange(256)
    kernel[(1,)](out, counter, 5, num_warps=8)
    sums = thread.reshape(-1, 8).sum(1).repeat(8)
    np.testing.assert_array_equal(
        out, [thread, thread // 32, thread // 128, sums, thread * 10 + 32]
    )
    assert list(counter) == [5, 1]
    printed = capfd.readouterr().out
    assert (printed.count("once"), printed.count("each")) == (1, 256)


def test_barriers_track_their_phases_in_any_order():
    @gluon.jit
    def kernel(order, out, count):
        barriers = mosaic.barrier_array(3)
        for i in range(count):
            barriers.arrive(gl.load(order + i))
            barriers.wait(gl.load(order + i))
        barriers.wait_parity(0, 0)
        barriers.invalidate()
        gl.store(out, barriers.phases)

    order, out = np.array([0, 2, 2, 1, 0, 0, 2], np.int32), np.zeros(1, np.uint32)
    kernel[(1,)](order, out, len(order))
    assert out[0] == sum(np.count_nonzero(order == i) % 2 << i for i in range(3))


@gluon.jit
def reverse(x, COMMITS: gl.constexpr):
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    buffer = gl.allocate_shared_memory(gl.int32, [128], layout, auto_sync=False)
    thread = mosaic.thread_index()
    buffer.store(gl.load(x + thread))
    if COMMITS:
        mosaic.commit_shared()
    gl.store(x + thread, buffer.gather(127 - thread, 0))


def test_commit_shared_orders_what_the_compiler_leaves():
    x = np.arange(128, dtype=np.int32)
    reverse[(1,)](x, True)
    np.testing.assert_array_equal(x, np.arange(128)[::-1])
    with pytest.raises(kiln.KernelFault, match="race|uninitialized"):
        reverse[(1,)](x, False)

"""Tiles of any size in Gluon, and what padding and slices cost. Random kernels cover the rest."""

import re

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import ampere, hopper
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor
from language.snippets import aligned, check

pytestmark = pytest.mark.usefixtures("strict_hopper")


def matrices(m, n, k):
    numbers = np.random.default_rng(m * n * k)
    a, b = (aligned(numbers.integers(-3, 4, it).astype(np.float16)) for it in ((m, k), (k, n)))
    return a, b, aligned(np.full((m, n), np.nan, np.float32))


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


@gluon.jit
def places(rows: gl.constexpr, columns: gl.constexpr, layout: gl.constexpr):
    down = gl.arange(0, rows, gl.SliceLayout(1, layout))
    return down[:, None] * columns + gl.arange(0, columns, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def multiply(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, way: gl.constexpr):
    warps: gl.constexpr = [gl.num_warps(), 1]
    rows: gl.constexpr = gl.BlockedLayout([1, 2], [4, 8], warps, [1, 0])
    shared: gl.constexpr = gl.NVMMASharedLayout(32, 16)
    version: gl.constexpr = 2 if way == "warps" else 3
    instruction: gl.constexpr = [16, 8] if way == "warps" else [16, 16, 16]
    sums: gl.constexpr = gl.NVMMADistributedLayout([version, 0], warps, instruction)
    x, y = gl.load(a + places(M, K, rows)), gl.load(b + places(K, N, rows))
    acc = gl.zeros([M, N], gl.float32, sums)
    if way == "buffers":
        x = gl.allocate_shared_memory(x.dtype, x.shape, shared, x)
    else:
        x = gl.convert_layout(x, gl.DotOperandLayout(0, sums, 2))
    if way == "warps":
        acc = ampere.mma_v2(x, gl.convert_layout(y, gl.DotOperandLayout(1, sums, 2)), acc)
    else:
        acc = hopper.warpgroup_mma(x, gl.allocate_shared_memory(y.dtype, y.shape, shared, y), acc)
    gl.store(c + places(M, N, sums), acc)


@pytest.mark.parametrize("way", ["buffers", "registers", "warps"])
@pytest.mark.parametrize(
    "m, n, k, warps", [(128, 176, 80, 8), (192, 24, 96, 4), (100, 13, 16, 4), (33, 96, 43, 4)]
)
def test_products_in_gluon(way, m, n, k, warps):
    a, b, c = matrices(m, n, k)
    multiply[(1,)](a, b, c, m, n, k, way, num_warps=warps)
    np.testing.assert_array_equal(c, product(a, b))


@gluon.jit
def multiply_blocks(a, b, c):
    n: gl.constexpr = c.block_shape[1]
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, n, 16])
    x = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    y = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, a.block_type.nbytes + b.block_type.nbytes)
    tma.async_copy_global_to_shared(a, [0, 0], landed, x)
    tma.async_copy_global_to_shared(b, [0, 0], landed, y)
    mbarrier.wait(landed, 0)
    acc = hopper.warpgroup_mma(x, y, gl.zeros(c.block_shape, gl.float32, sums))
    z = gl.allocate_shared_memory(c.dtype, c.block_shape, c.layout, acc)
    tma.async_copy_shared_to_global(c, [0, 0], z)
    tma.store_wait(0)


def whole_descriptor(array):
    dtype = getattr(gl, array.dtype.name)
    layout = gl.NVMMASharedLayout.get_default_for(list(array.shape), dtype)
    return TensorDescriptor.from_tensor(array, list(array.shape), layout)


@pytest.mark.parametrize("m, n, k", [(128, 176, 96), (64, 80, 192), (40, 96, 48)])
def test_descriptors_in_gluon(m, n, k):
    a, b, c = matrices(m, n, k)
    kernel = multiply_blocks[(1,)](*map(whole_descriptor, (a, b, c)))
    np.testing.assert_array_equal(c, product(a, b))
    widths = re.findall(r"wgmma\.mma_async\S*m64n(\d+)", kernel.asm["ptx"])
    assert widths == [str(n)] * (kiln.cdiv(m, 64) * k // 16)


@kiln.jit
def tile_places(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@kiln.jit
def plain_product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    sums = tl.dot(tl.load(a + tile_places(M, K)), tl.load(b + tile_places(K, N)))
    tl.store(c + tile_places(M, N), sums)


@pytest.mark.parametrize("target, warps", [("sm_80", 1), ("sm_90", 4), ("sm_90", 8)])
def test_padding_takes_no_matrix_instructions(monkeypatch, target, warps):
    monkeypatch.setenv("KILN_TARGET", target)
    m, n, k = 16 * warps, 176, 80
    a, b, c = matrices(m, n, k)
    kernel = plain_product[(1,)](a, b, c, m, n, k, num_warps=warps)
    np.testing.assert_array_equal(c, product(a, b))
    shapes = re.findall(r"mma\S*\.m\d+n(\d+)k(\d+)", kernel.asm["ptx"])
    assert sum(int(width) * int(depth) for width, depth in shapes) == n * k


@kiln.jit
def powers_of_two(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), tl.exp2(tl.load(x + tl.arange(0, N))))


def test_padding_on_whole_registers_takes_no_instructions():
    x = aligned(np.ones(3 * 512, np.float32))
    ptx = powers_of_two[(1,)](x, x.size).asm["ptx"]
    np.testing.assert_allclose(x, 2, rtol=1e-6)
    assert (ptx.count("ex2."), ptx.count("ld.global"), ptx.count("setp")) == (12, 3, 0)


@kiln.jit
def part_of(x, y, index: tl.constexpr):
    part = tl.load(x + tile_places(64, 128))[index]
    tl.store(y + tile_places(*part.shape), part)


@pytest.mark.parametrize("index", [np.s_[:, :64], np.s_[:, 1::2], np.s_[32:], np.s_[:48, 64:]])
def test_a_slice_within_registers_moves_nothing(index):
    x = aligned(np.arange(64 * 128, dtype=np.float32).reshape(64, 128))
    y = aligned(np.zeros_like(x[index]))
    kernel = part_of[(1,)](x, y, tl.constexpr(index))
    np.testing.assert_array_equal(y, x[index])
    assert kernel.metadata.shared == 0 and not re.search("shfl|selp", kernel.asm["ptx"])


@kiln.jit
def swap_parts(x, first: tl.constexpr, second: tl.constexpr):
    tile = tl.load(x + tile_places(64, 128))
    tile[:, first], tile[:, second] = tile[:, second], tile[:, first]
    tl.store(x + tile_places(64, 128), tile)


@pytest.mark.parametrize("first, second", [np.s_[:64, 64:], np.s_[::2, 1::2]])
def test_assigning_within_registers_moves_nothing(first, second):
    x = aligned(np.arange(64 * 128, dtype=np.float32).reshape(64, 128))
    expected = x.copy()
    expected[:, first], expected[:, second] = x[:, second], x[:, first]
    kernel = swap_parts[(1,)](x, tl.constexpr(first), tl.constexpr(second))
    np.testing.assert_array_equal(x, expected)
    assert kernel.metadata.shared == 0 and not re.search("shfl|selp", kernel.asm["ptx"])


@pytest.mark.parametrize("old, new", [((96,), (32, 3)), ((5, 12), (60,)), ((6, 10), (4, 3, 5))])
def test_reshaping_past_padding(old, new):
    x = np.arange(np.prod(old), dtype=np.int32).reshape(old)
    check(f"tl.reshape(x, {new})", x.reshape(new), x=x)


def test_gluon_refuses_a_reshape_that_moves_elements():
    @gluon.jit
    def kernel():
        gl.arange(0, 96, gl.BlockedLayout([1], [32], [4], [0])).reshape([32, 3])

    with pytest.raises(kiln.CompilationError, match=r"cannot reshape \[96\] to \[32, 3\]"):
        kernel[(1,)]()

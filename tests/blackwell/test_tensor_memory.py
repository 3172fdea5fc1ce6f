"""Gluon on Blackwell, against NumPy. No kernel here has a barrier or a fence of its own."""

import dataclasses

import kiln
import ml_dtypes
import numpy as np
import pytest
from backend.targets import assemble
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import blackwell
from kiln.experimental.gluon.language.nvidia.blackwell import (
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
    allocate_tensor_memory,
    float2,
    mbarrier,
    tma,
)
from kiln.experimental.gluon.language.nvidia.blackwell.float2 import Float2Tensor
from kiln.experimental.gluon.nvidia.blackwell import TensorDescriptor
from language.snippets import aligned  # a padded descriptor needs 32 bytes

FP8 = ml_dtypes.float8_e4m3fn
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def small_integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


@gluon.jit
def places(pointer, shape, layout):
    rows, columns = gl.arange(0, shape[0])[:, None], gl.arange(0, shape[1])[None, :]
    return pointer + gl.set_auto_layout(rows * shape[1] + columns, layout)


@gluon.jit
def fill(buffer, pointer):
    buffer.store(gl.load(places(pointer, buffer.shape, buffer.get_reg_layout())))


@gluon.jit
def drain(buffer, pointer):
    gl.store(places(pointer, buffer.shape, buffer.get_reg_layout()), buffer.load())


@gluon.jit
def new_mbarrier(count: gl.constexpr = 1, two_ctas: gl.constexpr = False):
    barrier = mbarrier.allocate_mbarrier(two_ctas=two_ctas)
    mbarrier.init(barrier, count)
    return barrier


@gluon.jit
def fetch(*descriptors, two_ctas: gl.constexpr = False):
    landed, buffers = new_mbarrier(len(descriptors), two_ctas), ()
    for i in gl.static_range(len(descriptors)):
        source = descriptors[i]
        buffers += (gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout),)
        mbarrier.expect(landed, source.nbytes_per_cta)
        tma.async_load(source, [0, 0], landed, buffers[i], multicast=True)
    mbarrier.wait(landed, 0)
    return buffers


def describe(array, block=None, **options):
    block = list(block or array.shape)
    dtype = getattr(gl, f"int{8 * array.itemsize}")
    layout = gl.NVMMASharedLayout.get_default_for([max(block[0], 8), block[1]], dtype, **options)
    return TensorDescriptor.from_tensor(aligned(array), block, layout)


@gluon.jit
def swap_halves(x, y, slot, shape: gl.constexpr, layout: gl.constexpr, variant: gl.constexpr):
    buffer = allocate_tensor_memory(x.dtype.element_ty, [2] + list(shape), layout).index(slot)
    buffer.store(gl.load(places(x, shape, buffer.get_reg_layout(instr_variant=variant))))
    left, right = buffer.slice(0, shape[1] // 2), buffer.slice(shape[1] // 2, shape[1] // 2)
    a, b = left.load(), right.load(gl.BlockedLayout([1, 1], [1, 32], [gl.num_warps(), 1], [1, 0]))
    left.store(b)
    right.store(a)
    right.store(a + a, pred=slot == 0)
    drain(buffer, y)


@pytest.mark.parametrize(
    "dtype, shape, block, stride, warps, variant",
    [
        (np.float32, (128, 64), (128, 64), 1, 4, "32x32b"),
        (np.float32, (64, 64), (64, 64), 1, 8, "32x32b_splitn"),
        (np.float32, (64, 64), (64, 32), 1, 4, "16x64b"),
        (np.float32, (128, 2), (128, 2), 1, 16, "32x32b"),
        (np.int16, (256, 32), (128, 16), 1, 8, "16x128b"),
        (np.int16, (128, 64), (128, 64), 2, 4, "16x256b"),
        (np.int8, (128, 32), (64, 32), 1, 4, "16x32bx2"),
        (np.int8, (128, 16), (128, 16), 4, 8, "32x32b"),
    ],
)
def test_loads_stores_and_views(dtype, shape, block, stride, warps, variant):
    x = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    y = np.zeros_like(x)
    layout = TensorMemoryLayout(block, stride)
    assemble(swap_halves[(1,)](x, y, 1, shape, layout, variant, num_warps=warps))
    np.testing.assert_array_equal(y, np.roll(x, shape[1] // 2, 1))


@gluon.jit
def multiply_add(a, b, c, layout: gl.constexpr, a_layout: gl.constexpr, b_is_by_rows: gl.constexpr):
    left, right = fetch(a, b, two_ctas=layout.two_ctas)
    right = right if b_is_by_rows else right.permute([1, 0])
    factors: gl.constexpr = [left, right]
    count: gl.constexpr = blackwell.tcgen05_mma_barrier_count(factors, True, layout.two_ctas)
    done = new_mbarrier(count)
    total = allocate_tensor_memory(c.dtype.element_ty, [left.shape[0], right.shape[1]], layout)
    fill(total, c)
    if a_layout is None:
        blackwell.tcgen05_mma(left, right, total, multicast=True, mbarriers=[done])
    else:
        held = allocate_tensor_memory(left.dtype, left.shape, a_layout)
        blackwell.tcgen05_copy(left, held)
        blackwell.tcgen05_mma(held, right, total)
        blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    drain(total, c)


@pytest.mark.parametrize(
    "dtype, sums, m, n, block, b_is_by_rows, copies_a",
    [
        (np.float16, np.float32, 128, 64, (128, 64), True, False),
        (np.float16, np.float16, 64, 128, (64, 32), False, False),
        (ml_dtypes.bfloat16, np.float32, 256, 32, (128, 32), False, True),
        (np.float32, np.float32, 128, 16, (128, 16), False, True),
        (FP8, np.float32, 128, 64, (64, 64), True, False),
        (np.int8, np.int32, 128, 32, (128, 32), False, False),
    ],
)
def test_products(dtype, sums, m, n, block, b_is_by_rows, copies_a):
    a, b = small_integers((m, 64), dtype), small_integers((64, n), dtype, 1)
    c = small_integers((m, n), sums, 2)
    expected = a.astype(float) @ b.astype(float) + c
    layout = TensorMemoryLayout(block, 4 // c.itemsize)
    a_layout = TensorMemoryLayout((128, 64), 1) if copies_a else None
    right = describe(b if b_is_by_rows else b.T.copy())
    assemble(multiply_add[(1,)](describe(a), right, c, layout, a_layout, b_is_by_rows))
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    "rows, two_ctas, of_a, of_b, of_c",
    [
        (128, True, [[1, 0]], [[0, 1]], [[1, 0]]),
        (64, True, [[1, 0]], [[0, 1]], [[1, 0]]),
        (128, True, [[1, 0], [0, 0]], [[0, 1], [0, 2]], [[1, 0], [0, 1]]),
        (128, False, [[0, 0], [1, 0]], [[0, 1], [0, 0]], [[0, 1], [1, 0]]),
    ],
)
def test_products_in_clusters(rows, two_ctas, of_a, of_b, of_c):
    a, b = small_integers((2 * rows, 32), np.float16), small_integers((32, 128), np.float16, 1)
    c = small_integers((2 * rows, 128), np.float32, 2)
    expected = a.astype(float) @ b.astype(float) + c
    layout = TensorMemoryLayout((rows, 128), 1, of_c, two_ctas)
    factors = describe(a, cga_layout=of_a), describe(b, cga_layout=of_b)
    assemble(multiply_add[(1,)](*factors, c, layout, None, True, num_ctas=1 << len(of_c)))
    np.testing.assert_array_equal(c, expected)


@gluon.jit
def multiply_scaled(a, b, a_scales, b_scales, c, formats: gl.constexpr, groups: gl.constexpr):
    left, right = fetch(a, b)
    scales: gl.constexpr = TensorMemoryScalesLayout()
    of_a = allocate_tensor_memory(a_scales.dtype.element_ty, [128, groups], scales)
    of_b = allocate_tensor_memory(b_scales.dtype.element_ty, [right.shape[0], groups], scales)
    fill(of_a, a_scales)
    fill(of_b, b_scales)
    layout: gl.constexpr = TensorMemoryLayout((128, right.shape[0]), 1)
    total, done = allocate_tensor_memory(gl.float32, [128, right.shape[0]], layout), new_mbarrier()
    blackwell.tcgen05_mma_scaled(
        left, right.permute([1, 0]), total, of_a, of_b, *formats, use_acc=False, mbarriers=[done]
    )
    mbarrier.wait(done, 0)
    drain(total, c)


@pytest.mark.parametrize(
    "formats, n, group, scale_type",
    [
        (("e4m3", "e4m3"), 256, 32, np.uint8),
        (("e2m1", "e2m1"), 32, 32, np.uint8),
        (("e2m1", "e2m1"), 128, 16, FP8),
        (("e4m3", "e2m1"), 64, 32, np.uint8),
    ],
)
def test_scaled_products(formats, n, group, scale_type):
    random, k = np.random.default_rng(0), 256
    factors, scales, values = [], [], []
    for rows, format in zip((128, n), formats):
        codes, powers = (
            random.integers(0, 16, (rows, k)),
            random.integers(-1, 2, (rows, k // group)),
        )
        packed = (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)
        stored = packed if format == "e2m1" else E2M1[codes].astype(FP8)
        factors.append(describe(stored, fp4_padded=format == "e2m1" and "e4m3" in formats))
        scales.append((powers + 127 if scale_type is np.uint8 else 2.0**powers).astype(scale_type))
        values.append(E2M1[codes] * 2.0 ** powers.repeat(group, 1))
    c = np.zeros((128, n), np.float32)
    assemble(multiply_scaled[(1,)](*factors, *scales, c, formats, k // group))
    np.testing.assert_array_equal(c, values[0] @ values[1].T)


@gluon.jit
def move_rows(source, target, picked, placed, layout: gl.constexpr):
    target = tma.make_tensor_descriptor(target, [64, 128], [128, 1], [1, 128], source.layout)
    buffer = gl.allocate_shared_memory(source.dtype, [32, 128], source.layout)
    landed, line = new_mbarrier(), gl.arange(0, 32, layout)
    mbarrier.expect(landed, buffer.nbytes_per_cta)
    tma.async_gather(source, gl.load(picked + line), 64, landed, buffer)
    mbarrier.wait(landed, 0)
    tma.async_scatter(target, gl.load(placed + line), 0, buffer)
    tma.store_wait(0)


@pytest.mark.parametrize(
    "layout",
    [
        gl.SliceLayout(0, gl.BlockedLayout([1, 4], [32, 1], [2, 2], [1, 0])),
        gl.BlockedLayout([1], [32], [4], [0]),
    ],
)
def test_gather_and_scatter(layout):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((50, 160)).astype(np.float16), np.zeros((64, 128), np.float16)
    picked, placed = random.integers(0, 60, 32, np.int32), random.permutation(64)[:32]
    assemble(move_rows[(1,)](describe(x, [1, 128]), y, picked, placed.astype(np.int32), layout))
    expected = np.zeros_like(y)
    expected[placed] = np.pad(x, [(0, 10), (0, 32)])[picked, 64:]
    np.testing.assert_array_equal(y, expected)


def test_pairs_of_floats_and_row_maxima():
    @gluon.jit
    def kernel(x, y, largest):
        buffer = allocate_tensor_memory(gl.float32, [128, 16], TensorMemoryLayout((128, 16), 1))
        fill(buffer, x)
        tile, maxima = buffer.load_max(abs=True)
        pairs = float2.pack(tile, axis=1)
        pairs = float2.fma(pairs, pairs - float2.full_like(pairs, 1.0), pairs + pairs * pairs)
        buffer.store(float2.unpack(Float2Tensor(pairs.value), axis=1))
        drain(buffer, y)
        gl.store(largest + gl.arange(0, 128, maxima.type.layout), maxima)

    x = np.random.default_rng(0).integers(-50, 50, (128, 16)).astype(np.float32)
    y, largest = np.zeros_like(x), np.zeros(128, np.float32)
    kernel[(1,)](x, y, largest)
    np.testing.assert_array_equal(y, 2 * x * x)
    np.testing.assert_array_equal(largest, np.abs(x).max(1))


@gluon.jit
def in_turns(x, overlap: gl.constexpr):
    layout: gl.constexpr = TensorMemoryLayout((128, 256), 1)
    first = allocate_tensor_memory(gl.float32, [2, 128, 256], layout).index(1).slice(0, 8)
    fill(first, x)
    tile = first.load()
    second = allocate_tensor_memory(gl.float32, [128, 256], layout).slice(8, 8)
    second.store(tile + 1)
    drain(first if overlap else second, x)


def test_columns_are_reused_and_counted():
    x = np.zeros((128, 8), np.float32)
    in_turns[(1,)](x, False)
    assert (x == 1).all()
    with pytest.raises(kiln.OutOfResources, match="tensor memory"):
        in_turns[(1,)](x, True)


def test_misuse_names_its_cause(monkeypatch):
    a, c = describe(np.zeros((128, 64), np.float16)), np.zeros((128, 128), np.float32)
    wide = describe(np.zeros((128, 64), np.float32))
    whole = TensorMemoryLayout((128, 128), 1)
    for arguments, cause in [
        ((a, a, c, whole, None, True), "cannot multiply"),
        ((a, a, c.astype(np.float16), whole, None, False), "a column for each element"),
        ((a, a, c, whole, TensorMemoryLayout((128, 64), 2), False), "cannot fill"),
        ((wide, describe(c[:64]), c, whole, None, True), "K as their fastest"),
    ]:
        with pytest.raises(kiln.CompilationError, match=cause):
            multiply_add[(1,)](*arguments)
    monkeypatch.setenv("KILN_TARGET", "sm_90")
    with pytest.raises(kiln.CompilationError, match="tensor memory.*sm_100"):
        in_turns[(1,)](c, False)


def test_a_buffer_may_take_part_of_a_descriptors_block():
    @gluon.jit
    def kernel(source, target):
        (whole,) = fetch(source)
        tma.async_store(target, [0, 0], whole.slice(64, 64, dim=1))
        tma.store_wait(0)

    x, y = small_integers((16, 128), np.float16), np.zeros((16, 128), np.float16)
    kernel[(1,)](describe(x), dataclasses.replace(describe(x), base=y))
    np.testing.assert_array_equal(y, np.pad(x[:, 64:], [(0, 0), (0, 64)]))

"""Real Triton's code gives right results in the simulator, and no fault under the default check.

Each case runs on one of the chips that have it. KILN_TEST_ALL_TARGETS=1 gives it all of them.
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import (
    bfloat16,
    float4_e2m1fn,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
)

triton = pytest.importorskip("triton", reason="real Triton is the oracle")
sys.path.insert(0, str(Path(__file__).parents[2] / "bench/yardstick"))

import small  # noqa: E402
import triton_kernels as K  # noqa: E402
from triton.experimental.gluon import language as gl  # noqa: E402
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout  # noqa: E402
from triton.experimental.gluon.language.nvidia.hopper.mbarrier import MBarrierLayout  # noqa: E402
from triton.experimental.gluon.nvidia import hopper  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402
from triton_on_sim import Tensor, simulated  # noqa: E402

AMD = "gfx942"
ALL = (90, 80, 100, AMD)
EXHAUSTIVE = os.environ.get("KILN_TEST_ALL_TARGETS") == "1"
half, f32 = np.float16, np.float32


@pytest.fixture
def chip(request, monkeypatch, tmp_path):
    if "TRITON_CACHE_DIR" not in os.environ:
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with simulated(request.param):
        yield request.param


def spelled(value):
    return value.__name__ if isinstance(value, type) else str(value).replace(" ", "")


def cases(names, *rows):
    """A row ends with the chips that have it, which take turns."""
    chosen = [
        (*values, chip)
        for turn, (*values, chips) in enumerate(rows)
        for chip in (chips if EXHAUSTIVE else [chips[turn % len(chips)]])
    ]
    return pytest.mark.parametrize([*names.split(), "chip"], chosen, indirect=["chip"], ids=spelled)


def whole_numbers(*shape, dtype, seed=0):
    """Every format holds these, and their sums of products are exact."""
    return np.random.default_rng([seed, *shape]).integers(-3, 5, shape).astype(dtype)


def blank(*shape, dtype=f32):
    return Tensor(np.full(shape, 99, dtype))


def assert_product(c, a, b):
    np.testing.assert_array_equal(c.array, a.astype(float) @ b.astype(float))


@cases(
    "name",
    *((name, ALL) for name in small.WORKLOADS),
    ("matmul_descriptors", [90]),
    ("attention_causal", [90]),
)
def test_yardstick(name, chip):
    launch, out, want = small.WORKLOADS[name](Tensor, 1)
    launch()
    small.check(out.array, want)


@cases(
    "factor result orders shape warps",
    (half, f32, "CC", (64, 32, 16), 4, [90, 100]),
    (bfloat16, f32, "FF", (128, 16, 32), 4, ALL),
    (half, half, "FC", (64, 128, 64), 8, ALL),
    (f32, f32, "CF", (64, 32, 16), 4, ALL),
    (half, f32, "FC", (32, 32, 32), 2, [80]),
    (f32, f32, "FC", (128, 32, 32), 4, [100, 80]),
    (np.int8, np.int32, "CF", (64, 32, 64), 4, ALL),
    (np.int8, np.int32, "CC", (16, 32, 32), 1, [80]),
    (float8_e4m3fn, f32, "CF", (64, 32, 128), 4, [90, 89, 100]),
    (float8_e5m2, f32, "FC", (128, 64, 32), 4, [90, 100, 89]),
    (np.float64, np.float64, "CC", (16, 16, 16), 1, [80, 90]),
    (float8_e4m3fnuz, f32, "CF", (32, 32, 64), 2, [AMD]),
    (float8_e5m2fnuz, f32, "FC", (16, 16, 32), 1, [AMD]),
    (half, f32, "CF", (4, 64, 64), 1, [AMD]),
)
def test_products(factor, result, orders, shape, warps, chip):
    m, n, k = shape
    a, b = whole_numbers(m, 4 * k, dtype=factor), whole_numbers(4 * k, n, dtype=factor, seed=1)
    left, right = (Tensor(x if order == "C" else x.T) for x, order in zip((a, b), orders))
    steps = [tuple(x.stride()[:: 1 if o == "C" else -1]) for x, o in zip((left, right), orders)]
    c = blank(m, n, dtype=result)
    K.product[1,](left, right, c, 4 * k, *steps, m, n, k, num_warps=warps)
    assert_product(c, a, b)


@cases("", ([90, 100],))
def test_a_product_across_a_cluster(chip):
    a, b, c = whole_numbers(128, 64, dtype=half), whole_numbers(64, 64, dtype=half), blank(128, 64)
    K.product[1,](Tensor(a), Tensor(b), c, 64, (64, 1), (64, 1), 128, 64, 32, num_ctas=2)
    assert_product(c, a, b)


def matrix_layout(swizzle, transposed, blocks=()):
    return gl.NVMMASharedLayout(swizzle, 16, transposed=transposed, cga_layout=list(blocks))


# Each swizzle in each orientation, for A and for B.
MATRIX_FORMS = list(itertools.product([32, 64, 128], [False, True]))


@cases("a_form b_form", *((a, b, [90, 100]) for a, b in zip(MATRIX_FORMS, MATRIX_FORMS[::-1])))
def test_matrix_descriptors(a_form, b_form, chip):
    a, b = whole_numbers(64, 64, dtype=half), whole_numbers(64, 64, dtype=half, seed=1)
    c, layouts = blank(64, 64), (matrix_layout(*a_form), matrix_layout(*b_form))
    if chip == 90:
        K.group_product[1,](Tensor(a), Tensor(b), c, *layouts)
    else:
        held = TensorMemoryLayout((64, 64), 1)
        K.core_product[1,](Tensor(a), Tensor(b), c, 64, *layouts, held, MBarrierLayout())
    assert_product(c, a, b)


@cases("rows", (128, [100]), (256, [100]))
def test_a_product_of_two_blocks(rows, chip):
    a, b = whole_numbers(rows, 64, dtype=half), whole_numbers(64, 64, dtype=half)
    layouts = matrix_layout(128, False, [[1, 0]]), matrix_layout(64, False, [[0, 1]])
    held = TensorMemoryLayout((rows // 2, 64), 1, cta_split_num=(2, 1), two_ctas=True)
    c = blank(rows, 64)
    K.core_product[1,](
        Tensor(a), Tensor(b), c, rows, *layouts, held, MBarrierLayout([[0]]), num_ctas=2
    )
    assert_product(c, a, b)


@cases(
    "dtype rows stride store load",
    (f32, 128, 1, "32x32b", "16x64b", [100]),
    (f32, 128, 1, "16x128b", "32x32b", [100]),
    (half, 128, 2, "32x32b", "16x256b", [100]),
    (f32, 64, 1, "16x256b", "32x32b_splitn", [100]),
    (f32, 128, 1, 64, "32x32b", [100]),
)
def test_tensor_memory(dtype, rows, stride, store, load, chip):
    x = np.random.default_rng(0).standard_normal((128, 64)).astype(dtype)
    out = blank(128, 64, dtype=dtype)
    store = gl.NVMMASharedLayout(store, 32) if isinstance(store, int) else store
    K.through_tensor_memory[1,](Tensor(x), out, TensorMemoryLayout((rows, 64), stride), store, load)
    np.testing.assert_array_equal(out.array, x)


def microscaled(name, group, seed):
    """A factor's bytes, its scales, and its values."""
    dtype = {"e2m1": float4_e2m1fn, "e4m3": float8_e4m3fn, "e5m2": float8_e5m2}[name]
    elements = whole_numbers(128, 128, dtype=dtype, seed=seed)
    codes = elements.view(np.uint8)
    powers = np.random.default_rng(seed).integers(-2, 3, (128, 128 // group))
    scales = (127 + powers).astype(np.uint8) if group == 32 else (2.0**powers).astype(float8_e4m3fn)
    packed = codes[:, ::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes
    return Tensor(packed), Tensor(scales), elements.astype(float) * 2.0 ** powers.repeat(group, 1)


@cases(
    "a_format b_format group",
    ("e4m3", "e5m2", 32, [100, 120]),
    ("e2m1", "e4m3", 32, [100]),
    ("e2m1", "e2m1", 32, [100, 120]),
    ("e2m1", "e2m1", 16, [100, 120]),
)
def test_scaled_products(a_format, b_format, group, chip):
    (*left, a), (*right, b) = microscaled(a_format, group, 0), microscaled(b_format, group, 1)
    c = blank(128, 128)
    K.scaled_product[1,](*left, *right, c, a_format, b_format, group)
    assert_product(c, a, b.T)


@cases("", ([100],))
def test_a_warp_specialised_product(chip):
    a, b, c = (
        whole_numbers(256, 320, dtype=half),
        whole_numbers(320, 64, dtype=half),
        blank(256, 64),
    )
    boxes = (Tensor(a), [128, 64]), (Tensor(b), [64, 64]), (c, [128, 64])
    K.specialised_product[2,](*(TensorDescriptor.from_tensor(*x) for x in boxes), 320, 128, 64, 64)
    assert_product(c, a, b)


@cases("", ([90, 100],))
def test_roles_with_a_ring_between_them(chip):
    x, out = whole_numbers(7, 16, 32, dtype=f32), blank(16, 32)
    tiles = Tensor(x.reshape(-1, 32)), [16, 32], gl.NVMMASharedLayout(128, 32)
    K.sum_tiles[1,](hopper.TensorDescriptor.from_tensor(*tiles), out, 7)
    np.testing.assert_array_equal(out.array, x.sum(0))


@cases(
    "dtype box fill",
    (half, (2, 8, 16), "nan", [90]),
    (np.int32, (2, 8, 16), "zero", [90]),
    (f32, (2, 16, 64), "zero", [90]),
)
def test_boxes_over_the_edges(dtype, box, fill, chip):
    shape = (2, 10, 80)
    x = np.arange(1600).astype(dtype).reshape(shape)
    out, sums = blank(*box, dtype=dtype), blank(*shape, dtype=dtype)
    K.shift_boxes[1,](Tensor(x), out, sums, 80, *box[1:], fill)
    start = 80 - box[2] // 2
    padded = np.pad(x.astype(float), 32, constant_values=np.nan if fill == "nan" else 0)
    window = tuple(slice(32 + at, 32 + at + n) for at, n in zip((1, -3, start), box))
    np.testing.assert_array_equal(out.array, padded[window])
    want = np.full(shape, 99, dtype)
    want[1, 5:, start:] += x[0, :5, : 80 - start]
    np.testing.assert_array_equal(sums.array, want)


@cases("", ([100],))
def test_gather_and_scatter(chip):
    x, out = np.arange(1920, dtype=half).reshape(40, 48), blank(40, 32, dtype=half)
    sources, targets = (np.random.default_rng(i).permutation(44)[:32].astype("i4") for i in (0, 1))
    rows = (TensorDescriptor.from_tensor(it, [1, 32]) for it in (Tensor(x), out))
    K.move_rows[1,](*rows, Tensor(sources), Tensor(targets), 32)
    want = np.full((44, 32), 99, half)
    want[targets] = np.pad(x, ((0, 4), (0, 0)))[sources, 16:]
    np.testing.assert_array_equal(out.array, want[:40])


@cases("", (ALL,))
def test_a_lock(chip):
    x, total = whole_numbers(5, 512, dtype=f32), blank(512)
    K.add_under_lock[5,](Tensor(x), total, Tensor(np.zeros(1, np.int32)), 512)
    np.testing.assert_array_equal(total.array, 99 + x.sum(0))


@cases("", (ALL,))
def test_scans_gathers_and_histograms(chip):
    x = np.random.default_rng(0).integers(64, size=(16, 64), dtype=np.int32)
    out, top, row = blank(34, 64, dtype=np.int32), blank(4, dtype=np.int32), np.arange(16)[:, None]
    K.statistics[1,](Tensor(x), out, top)
    want = [
        x.cumsum(0) + x[:, ::-1].cumsum(1)[:, ::-1],
        -(np.take_along_axis(x, (x * 7 + row) % 64, 1) // (16 - row)),
        np.bincount(x.ravel(), minlength=64),
        x.argmax(0) + (np.bitwise_xor.reduce(x).astype(np.int64) * 0x7FFFFFFF >> 32),
    ]
    np.testing.assert_array_equal(out.array, np.vstack(want))
    np.testing.assert_array_equal(top.array, x.sum(0).reshape(16, 4).max(0))


@cases("dtype", (f32, ALL), (np.float64, ALL))
def test_functions(dtype, chip):
    x = np.random.default_rng(0).normal(0, 4, 256).astype(dtype)
    out, v = blank(7, 256, dtype=dtype), x.astype(float)
    K.functions[1,](Tensor(x), out)
    want = [np.exp(v), np.log(abs(v)), np.sqrt(abs(v)), np.sin(v), np.cos(v), np.floor(v), 1 / v]
    np.testing.assert_allclose(out.array, want, rtol=8 * np.finfo(dtype).eps)


@cases(
    "source result",
    (f32, bfloat16, ALL),
    (f32, float8_e4m3fn, [90]),
    (half, float8_e5m2, [90]),
    (float8_e4m3fn, bfloat16, [89, 90]),
    (f32, float8_e4m3fnuz, [AMD]),
    (half, float8_e5m2fnuz, [AMD]),
    (float8_e4m3fnuz, half, [AMD]),
    (float8_e5m2, f32, ALL),
    (half, np.int8, ALL),
    (np.int64, half, ALL),
    (np.float64, np.int64, ALL),
)
def test_conversions(source, result, chip):
    x = np.random.default_rng(0).normal(0, 30, 1024).astype(source)
    out = blank(1024, dtype=result)
    K.convert[1,](Tensor(x), out)
    np.testing.assert_array_equal(out.array.astype(float), x.astype(result).astype(float))

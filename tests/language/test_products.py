"""`dot` in every precision, and `dot_scaled`."""

import ml_dtypes
import numpy as np
import pytest
from snippets import bfloat16, check, e4m3, e5m2, evaluate, random, rejects


def product(a, b, dtype=np.float32):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(dtype)


@pytest.mark.parametrize(
    "dtype, out, tolerance",
    [
        (np.float16, np.float32, 1e-5),
        (bfloat16, np.float32, 1e-5),
        (e4m3, np.float32, 1e-2),
        (e5m2, np.float32, 1e-2),
        (np.int8, np.int32, 0),
        (np.float64, np.float64, 1e-13),
    ],
)
def test_operand_types(dtype, out, tolerance):
    a, b = random((64, 32), dtype), random((32, 16), dtype, seed=1)
    check("tl.dot(a, b)", product(a, b, out), tolerance, a=a, b=b)


@pytest.mark.parametrize(
    "a_shape, b_shape",
    [
        ((1, 16), (16, 1)),
        ((5, 7), (7, 3)),
        ((40, 80), (80, 24)),
        ((3, 16, 16), (3, 16, 8)),
        ((2, 2, 8, 16), (2, 2, 16, 8)),
    ],
)
def test_shapes(a_shape, b_shape):
    a, b = random(a_shape, np.float16), random(b_shape, np.float16, seed=1)
    acc = random(product(a, b).shape)
    check("tl.dot(a, b, acc)", product(a, b) + acc, 1e-4, a=a, b=b, acc=acc)


def test_the_accumulator_chooses_the_result_type():
    a, acc = random((16, 16), np.float16), random((16, 16), np.float16, seed=1)
    check("tl.dot(a, a, acc)", product(a, a, np.float16) + acc, 2e-2, a=a, acc=acc)


@pytest.mark.parametrize(
    "precision, least, most",
    [
        ("tf32", 1e-4, 3e-2),
        ("bf16x3", 5e-6, 3e-4),
        ("tf32x3", 0, 1e-5),
        ("bf16x6", 0, 1e-5),
        ("ieee", 0, 1e-5),
    ],
)
def test_each_precision_has_its_error(precision, least, most):
    a, b = random((32, 32)), random((32, 32), seed=1)
    exact = product(a, b)
    actual = evaluate(f"tl.dot(a, b, input_precision='{precision}')", exact, a=a, b=b)
    assert least <= abs(actual - exact).max() <= most


@pytest.mark.parametrize("precision", ["tf32x3", "bf16x3"])
def test_split_products_keep_infinities(precision):
    a, b = np.ones((16, 16), np.float32), np.ones((16, 16), np.float32)
    a[3, 5] = np.inf
    expected = np.where(np.arange(16)[:, None] == 3, np.inf, b * 16).astype(np.float32)
    check(f"tl.dot(a, b, input_precision='{precision}')", expected, a=a, b=b)


def test_dot_scaled_of_fp4_and_fp8():
    packed, b = random((16, 32), np.uint8), random((64, 16), e4m3)
    a_scale, b_scale = random((16, 2), np.uint8) % 8 + 123, random((16, 2), np.uint8, 1) % 8 + 123
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(16, 64)
    a = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64)
    a_factor, b_factor = (np.repeat(2.0 ** (s - 127.0), 32, 1) for s in (a_scale, b_scale))
    expected = product(a * a_factor, b.astype(np.float64) * b_factor.T)
    code = "tl.dot_scaled(a, a_scale, 'e2m1', b, b_scale, 'e4m3')"
    check(code, expected, 1e-4, a=packed, a_scale=a_scale, b=b, b_scale=b_scale)


@pytest.mark.parametrize(
    "code, cause",
    [
        ("tl.dot(a, a)", r"cannot multiply the shapes"),
        ("tl.dot(a, a.T.to(tl.float32))", "same dtype"),
        ("tl.dot(a, a.T, tl.zeros((8, 8), tl.float32))", "accumulator"),
        ("tl.dot(a, a.T, out_dtype=tl.bfloat16)", "unsupported"),
        ("tl.dot(a, a.T, input_precision='best')", "must be one of"),
    ],
)
def test_wrong_products_are_named(code, cause):
    rejects(code, cause, a=random((16, 32), np.float16))

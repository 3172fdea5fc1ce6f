"""Promotion, operators, casts and elementwise mathematics."""

import math
import operator

import numpy as np
import pytest
from snippets import FLOATS, INTEGERS, bfloat16, check, e4m3, e5m2, random, rejects

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    "left, right, common",
    [
        (np.int8, np.int32, np.int32),
        (np.uint8, np.int8, np.uint8),
        (np.uint16, np.int32, np.int32),
        (np.int32, np.uint32, np.uint32),
        (np.uint32, np.int64, np.int64),
        (np.bool_, np.int8, np.int8),
        (np.int64, np.float16, np.float16),
        (np.int8, bfloat16, np.float32),
        (np.float16, bfloat16, np.float16),
        (bfloat16, bfloat16, bfloat16),
        (np.float32, np.float64, np.float64),
        (e4m3, e5m2, np.float16),
        (e5m2, e5m2, e5m2),
    ],
)
def test_operands_meet_in_their_common_type(left, right, common):
    x, y = random(64, left), random(64, right, seed=1)
    a, b = x.astype(common), y.astype(common)
    check("x + y, y - x, x * y, x < y, x >= y", (a + b, b - a, a * b, a < b, a >= b), x=x, y=y)


def test_a_literal_takes_the_tensors_type_unless_its_kind_is_higher():
    h, i = random(32, np.float16), random(32, np.int8)
    expected = (h * np.float16(0.1), i + np.int8(3), i * np.float32(0.5), h > np.float32(0.1))
    check("h * 0.1, i + 3, i * 0.5, h > 0.1", expected, h=h, i=i)
    check("k = 0.1\nh * k", h * np.float32(0.1), h=h)


@pytest.mark.parametrize(
    "literal, value",
    [
        ("True", np.True_),
        ("-2**31", np.int32(-(2**31))),
        ("2**31", np.uint32(2**31)),
        ("2**32", np.int64(2**32)),
        ("2**63", np.uint64(2**63)),
        ("0.1", np.float32(0.1)),
        ("1e-40", np.float64(1e-40)),
    ],
)
def test_a_literal_alone_takes_the_first_type_that_holds_it(literal, value):
    check(f"tl.to_tensor({literal})", value)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(dtype):
    x, y = random(128, dtype), random(128, dtype, seed=1) >> 3 | 2
    shift = (y & (8 * x.itemsize - 1)).astype(dtype)
    rest = np.fmod(x, y)
    check(
        "x // y, x % y, x >> s, x << s, ~x & y | x ^ y, -x, tl.abs(x), tl.maximum(x, y)",
        (
            (x - rest) // y,
            rest,
            x >> shift,
            x << shift,
            ~x & y | x ^ y,
            -x,
            abs(x),
            np.maximum(x, y),
        ),
        x=x,
        y=y,
        s=shift,
    )


def test_right_shift_follows_the_left_operands_sign():
    x, by = random(32, np.int32), np.full(32, 5, np.uint32)
    check("x >> by", (x >> 5).astype(np.uint32), x=x, by=by)


def test_booleans_stay_one_bit():
    a, b = random(64, np.bool_), random(64, np.bool_, seed=1)
    check(
        "a + b, a * b, a < b, ~a, not b, a and b", (a ^ b, a & b, ~a & b, ~a, ~b, a & b), a=a, b=b
    )


def test_division_and_remainder_of_floats():
    x, y, i = random(64, np.float16), random(64, np.float16, seed=1), random(64, np.int64)
    a, b = x.astype(np.float32), y.astype(np.float32)
    check("x / y, i / 7", (a / b, i.astype(np.float32) / 7), 3e-7, x=x, y=y, i=i)
    check("a % b, tl.div_rn(a, b), tl.fdiv(a, b, True)", (np.fmod(a, b), a / b, a / b), a=a, b=b)


def test_negation_keeps_the_sign_of_zero():
    check("(-x).to(tl.uint32, bitcast=True)", np.uint32([1 << 31, 0]), x=np.float32([0.0, -0.0]))


@pytest.mark.parametrize("source", [np.bool_, np.int8, np.uint16, np.int32, np.uint64, *FLOATS])
def test_casts_between_numbers(source):
    x = (np.random.default_rng(0).random(64) * 100).astype(source)
    targets = {"int1": bool, "int8": "i1", "uint32": "u4", "int64": "i8", "float16": "f2"}
    targets |= {"bfloat16": bfloat16, "float32": "f4", "float64": "f8"}
    code = ", ".join(f"x.to(tl.{name})" for name in targets)
    check(code, tuple(x.astype(np.float64).astype(t) for t in targets.values()), x=x)


@pytest.mark.parametrize("name, dtype, top", [("float8e4nv", e4m3, 448), ("float8e5", e5m2, 57344)])
def test_fp8_rounds_to_nearest_and_saturates(name, dtype, top):
    x = random(256) * np.float32(2.0) ** np.arange(-20, 20, 40 / 256, dtype=np.float32)
    check(f"x.to(tl.{name})", x.clip(-top, top).astype(dtype), x=x)
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    check("c.to(tl.float32), tl.abs(c)", (codes.astype(np.float32), abs(codes)), c=codes)


def test_rounding_toward_zero():
    x = random(64)
    truncated = (x.view(np.uint32) >> 16).astype(np.uint16).view(bfloat16)
    check("x.to(tl.bfloat16, fp_downcast_rounding='rtz')", truncated, x=x)


def test_extremes_ignore_nan_unless_told():
    x, y = np.float32([1, np.nan, 3, np.nan]), np.float32([2, 2, np.nan, np.nan])
    check("tl.maximum(x, y), tl.minimum(x, y)", (np.fmax(x, y), np.fmin(x, y)), x=x, y=y)
    check("tl.maximum(x, y, tl.PropagateNan.ALL)", np.maximum(x, y), x=x, y=y)
    check("tl.clamp(x, 1.5, 2.5, tl.PropagateNan.ALL)", x.clip(1.5, 2.5), x=x)


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_functions_of_one_float(dtype, tolerance):
    x = abs(random(64, dtype)) + dtype(0.01)
    functions = {f: getattr(np, f) for f in "exp exp2 log log2 sin cos sqrt floor ceil".split()}
    functions["rsqrt"] = lambda v: v**-0.5
    functions["sigmoid"] = lambda v: 1 / (1 + np.exp(-v))
    functions["erf"] = np.vectorize(math.erf)
    expected = tuple(f(x.astype(np.float64)).astype(dtype) for f in functions.values())
    check(", ".join(f"tl.{name}(x)" for name in functions), expected, tolerance, x=x)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64])
def test_umulhi_reads_its_operands_as_unsigned(dtype):
    x, y, unsigned = random(32, dtype), random(32, dtype, seed=1), f"u{dtype().itemsize}"
    products = map(operator.mul, x.view(unsigned).tolist(), y.view(unsigned).tolist())
    high = np.array([p >> 8 * x.itemsize for p in products], unsigned).view(dtype)
    check("tl.umulhi(x, y)", high, x=x, y=y)


def test_fma_rounds_once():
    x = np.float32([1 + 2**-12])
    check("tl.fma(x, x, -1.0)", np.float32([2**-11 + 2**-24]), x=x)


def test_where_broadcasts_all_three():
    c, x = random((8, 1), np.bool_), random((1, 16), np.float16)
    check("tl.where(c, x, -1)", np.where(c, x, np.float16(-1)), c=c, x=x)


def test_inline_assembly_with_two_results():
    x, y = random(64, np.int32), random(64, np.int32, seed=1)
    code = """
        tl.inline_asm_elementwise(ASM, "=r,=r,r,r", [x, y], (tl.int32, tl.int32), True, 1)
    """.replace("ASM", "'sub.s32 $0, $2, $3; xor.b32 $1, $2, $3;'")
    check(code, (x - y, x ^ y), x=x, y=y)


@pytest.mark.parametrize(
    "code, cause",
    [
        ("i & 0xFFFFFFFF", "out of range for type int32"),
        ("u + -1", "negative scalar"),
        ("i // u", "different signedness"),
        ("f << 1", "invalid operands of type fp16"),
        ("f // f", "needs integers"),
        ("tl.exp(f)", "but got fp16"),
        ("f.to(tl.int32, bitcast=True)", "16 and 32 bits"),
        ("i.to(tl.float32, fp_downcast_rounding='rtz')", "narrower float"),
        ("i + tl.arange(0, 16)", "incompatible dimensions: 8 and 16"),
        ("i + 2**64", "64 bits"),
    ],
)
def test_wrong_operands_are_named(code, cause):
    rejects(code, cause, i=random(8, np.int32), u=random(8, np.uint32), f=random(8, np.float16))


@pytest.mark.parametrize("shape", [(4,), (64,), (8, 16), (64, 64), (3, 12)])
@pytest.mark.parametrize("source", ["x", "flipped.T"])
def test_a_pack_holds_neighbours_in_a_row(shape, source):
    if len(shape) == 1 and source != "x":
        source = "x[None, :].T.reshape(x.shape)"
    x = random(shape, np.uint8)
    reverse = "'prmt.b32 $0, $1, 0, 0x0123;', '=r,r'"
    code = f"tl.inline_asm_elementwise({reverse}, [{source}], tl.uint8, True, 4)"
    check(code, x.reshape(-1, 4)[:, ::-1].reshape(shape), x=x, flipped=x.T)

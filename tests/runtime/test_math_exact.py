"""The math functions whose results are exact, against the C library and Python's numbers."""

import itertools
import math
import operator
from fractions import Fraction

import kiln
import numpy as np
import pytest
from elementwise import any_floats, apply, assert_same_bits, edge_values
from kiln.language.extra import libdevice
from test_math_accuracy import DTYPES, from_libm

ROUNDINGS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}


def operands(dtype, count):
    """Every combination of the edge values, then floats of all sizes, then moderate ones."""
    rng = np.random.default_rng(count)
    edges = np.array(list(itertools.product(edge_values(dtype), repeat=count))).T
    halves = (rng.integers(-40, 40, (count, 128)) / 4).astype(dtype)
    moderate = np.nextafter(halves, rng.normal(size=halves.shape).astype(dtype))
    wild = [any_floats(rng, dtype, 128) for _ in range(count)]
    return [np.concatenate(parts) for parts in zip(edges, wild, halves, moderate)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "name, count",
    [(name, 1) for name in "floor ceil trunc rint nearbyint round logb".split()]
    + [(name, 2) for name in "copysign nextafter fdim fmod remainder".split()],
)
def test_same_bits_as_the_c_library(name, count, dtype):
    inputs = operands(dtype, count)
    assert_same_bits(apply(getattr(libdevice, name), *inputs), from_libm(name, *inputs), *inputs)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", DTYPES)
def test_classes_and_exponents(dtype):
    (x,) = operands(dtype, 1)
    for name, reference in [("isnan", np.isnan), ("isinf", np.isinf), ("finitef", np.isfinite),
                            ("signbit", np.signbit)]:  # fmt: skip
        np.testing.assert_array_equal(
            apply(getattr(libdevice, name), x, dtype=np.int32), reference(x)
        )
    exponent = np.where(
        np.isinf(x), 2**31 - 1, np.where(np.abs(x) > 0, np.frexp(x)[1] - 1, -(2**31))
    )
    np.testing.assert_array_equal(apply(libdevice.ilogb, x, dtype=np.int32), exponent)
    reach = 2 * np.finfo(dtype).maxexp + 60
    for n in (np.random.default_rng(0).integers(-reach, reach, len(x)), 2**31 - 1, -(2**31)):
        n = np.broadcast_to(n, x.shape).astype(np.int32)
        assert_same_bits(apply(libdevice.ldexp, x, n, dtype=dtype), np.ldexp(x, n), x, n)
    small = x[np.abs(x) < 1e18]
    for name, rounded in [("llrint", "rint"), ("llround", "round")]:
        found = apply(getattr(libdevice, name), small, dtype=np.int64)
        np.testing.assert_array_equal(found, from_libm(rounded, small).astype(np.int64))


def round_to_float(exact, rounding, dtype):
    """For a Fraction whose magnitude is that of a normal number."""
    exponent = math.frexp(exact)[1]
    exponent -= abs(exact) < Fraction(2) ** (exponent - 1)
    ulp = Fraction(2) ** (exponent - 1 - np.finfo(dtype).nmant)
    return float(ROUNDINGS[rounding](exact / ulp) * ulp)


def nearly_sqrt(x):
    return Fraction(math.isqrt(int(x * 2**400)), 2**200)


ARITHMETIC = {
    "add": (operator.add, 2), "sub": (operator.sub, 2), "mul": (operator.mul, 2),
    "div": (operator.truediv, 2), "fma": (lambda a, b, c: a * b + c, 3),
    "rcp": (lambda x: 1 / x, 1), "sqrt": (nearly_sqrt, 1),
}  # fmt: skip


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_directed_arithmetic(rounding, dtype):
    rng = np.random.default_rng(0)
    for name, (exact, count) in ARITHMETIC.items():
        inputs = (rng.normal(size=(count, 32)) * np.exp2(rng.integers(-9, 9, (count, 32)))).astype(
            dtype
        )
        inputs = np.abs(inputs) if name == "sqrt" else inputs
        expected = [
            round_to_float(exact(*map(Fraction, row)), rounding, dtype) for row in inputs.T.tolist()
        ]
        found = apply(getattr(libdevice, f"{name}_{rounding}"), *inputs)
        assert found.tolist() == expected, name


TYPES = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64,
         "float": np.float32, "double": np.float64}  # fmt: skip


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_conversions(rounding):
    rng = np.random.default_rng(0)
    pairs = [
        p
        for p in itertools.product(TYPES, TYPES)
        if hasattr(libdevice, f"{p[0]}2{p[1]}_{rounding}")
    ]
    assert len(pairs) >= 15
    for source, target in pairs:
        if source in ("float", "double"):
            x = (rng.integers(0 if target[0] == "u" else -4000, 4000, 32) / 6).astype(TYPES[source])
        else:
            x = np.frombuffer(rng.bytes(256), TYPES[source])
        found = apply(getattr(libdevice, f"{source}2{target}_{rounding}"), x, dtype=TYPES[target])
        if target in ("float", "double"):
            expected = [round_to_float(Fraction(v), rounding, TYPES[target]) for v in x.tolist()]
        else:
            expected = [ROUNDINGS[rounding](v) for v in x.tolist()]
        assert found.tolist() == expected, (source, target)


def low_24_bits(x, signed):
    return (x & 0xFFFFFF) - (x & 0x800000) * 2 * signed


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_functions(dtype):
    bits, signed = np.iinfo(dtype).bits, np.iinfo(dtype).min < 0
    mask = 2**bits - 1
    references = {
        "clz": lambda x: bits - (x & mask).bit_length(),
        "popc": lambda x: (x & mask).bit_count(),
        "ffs": lambda x: (x & -x).bit_length(),
        "brev": lambda x: int(f"{x & mask:0{bits}b}"[::-1], 2),
        "mulhi": lambda x, y: x * y >> bits,
    }
    if bits == 32:
        references |= {
            "hadd": lambda x, y: x + y >> 1,
            "rhadd": lambda x, y: x + y + 1 >> 1,
            "mul24": lambda x, y: low_24_bits(x, signed) * low_24_bits(y, signed),
            "sad": lambda x, y, z: abs(x - y) + z,
            "byte_perm": lambda x, y, s: sum(
                ((y << 32 | x & mask) >> 8 * (s >> 4 * i & 7) & 255) << 8 * i for i in range(4)
            ),
        }
    rng = np.random.default_rng(0)
    for name, reference in references.items():
        inputs = [
            np.frombuffer(rng.bytes(32 * bits // 8), dtype) >> np.arange(32, dtype=dtype)
            for _ in range(reference.__code__.co_argcount)
        ]
        inputs[0][-1] = 0
        expected = [reference(*row) & mask for row in zip(*(x.tolist() for x in inputs))]
        assert [v & mask for v in apply(getattr(libdevice, name), *inputs).tolist()] == expected, (
            name
        )


def test_bit_patterns():
    x = any_floats(np.random.default_rng(0), np.float64, 32)
    low, high = x.view(np.int32).reshape(-1, 2).T
    np.testing.assert_array_equal(apply(libdevice.double2hiint, x, dtype=np.int32), high)
    np.testing.assert_array_equal(apply(libdevice.double2loint, x, dtype=np.int32), low)
    np.testing.assert_array_equal(apply(libdevice.hiloint2double, high, low, dtype=x.dtype), x)
    single = x.view(np.float32)[np.isfinite(x.view(np.float32))]
    bits = apply(libdevice.float_as_int, single, dtype=np.int32)
    np.testing.assert_array_equal(bits, single.view(np.int32))
    np.testing.assert_array_equal(apply(libdevice.int_as_float, bits, dtype=np.float32), single)


def test_a_narrow_operand_is_refused_with_advice():
    with pytest.raises(kiln.CompilationError, match="takes fp32 or fp64"):
        apply(libdevice.tanh, np.ones(4, np.float16))

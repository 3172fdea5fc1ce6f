"""Kiln's math against mpmath, within the bounds that CUDA's programming guide gives for its own.

As there, an error is the distance in ulps from the correctly rounded result. Run as a script with a
number of samples, this prints the largest errors that it finds.
"""

import ctypes
import ctypes.util
import itertools
import sys

import mpmath as mp
import numpy as np
import pytest
from elementwise import any_floats, apply, assert_same_bits, edge_values
from kiln.language.extra import libdevice

DTYPES = (np.float32, np.float64)
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def between(low, high):
    return lambda rng, dtype, n: rng.uniform(low, high, n).astype(dtype)


def spread(low=0.0, high=np.inf, signed=True, around=0):
    """Magnitudes of every exponent between two limits."""

    def sample(rng, dtype, n):
        info = np.finfo(dtype)
        ends = np.log2(
            [max(low, float(info.smallest_subnormal)), min(high, float(info.max) / 1.01)]
        )
        values = np.exp2(rng.uniform(*ends, n)) * (rng.choice([-1, 1], n) if signed else 1)
        return (values + around).astype(dtype)

    return sample


def near(*points):
    def sample(rng, dtype, n):
        offsets = np.exp2(rng.uniform(np.log2(np.finfo(dtype).eps), -3, n)) * rng.choice([-1, 1], n)
        return (rng.choice(points, n) * (1 + offsets)).astype(dtype)

    return sample


def scaled_by_range(low, high):
    """In units of the logarithm of the largest float."""
    return lambda rng, dtype, n: (rng.uniform(low, high, n) * np.log(np.finfo(dtype).max)).astype(
        dtype
    )


def near_quarter_turns(rng, dtype, n):
    return (np.round(np.exp2(rng.uniform(0, 40, n))) * (np.pi / 2)).astype(dtype)


def inverse_erfc(z):
    if z > 1e-6:
        return mp.erfinv(1 - z)
    start = mp.sqrt(-mp.log(z))
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / z), (start - 0.3, start - 0.2))


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e15 else 1 / (x * mp.sqrt(mp.pi))


def real_cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def norm(*components):
    return mp.sqrt(sum(c * c for c in components))


def inverse_norm(*components):
    return 1 / norm(*components)


POSITIVE = [spread(signed=False), between(0.4, 3), near(1)]
UNIT = [between(-1, 1), spread(high=1), spread(1e-7, 0.1, signed=False, around=-1)]
GROWING = [scaled_by_range(-1.2, 1.01), between(-3, 3), spread(high=2)]
ANGLES = [between(-7, 7), any_floats, spread(1, 1e12), near_quarter_turns]
TAILS = [between(-5, 5), between(0, 28), spread(high=2)]
VECTORS = [any_floats, between(-2, 2)]

# name: the reference, CUDA's bounds for fp32 and fp64, and where to sample each operand
FUNCTIONS = {
    "exp": (mp.exp, 2, 1, GROWING),
    "exp2": (lambda x: 2**x, 2, 1, [*GROWING, scaled_by_range(-1.7, 1.5)]),
    "exp10": (lambda x: 10**x, 2, 1, [*GROWING, scaled_by_range(-0.51, 0.44)]),
    "expm1": (mp.expm1, 1, 1, GROWING),
    "sinh": (mp.sinh, 3, 2, GROWING),
    "cosh": (mp.cosh, 2, 1, GROWING),
    "tanh": (mp.tanh, 2, 1, [*GROWING, between(0.5, 1)]),
    "log": (mp.log, 1, 1, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), 1, 1, POSITIVE),
    "log10": (mp.log10, 2, 1, POSITIVE),
    "log1p": (mp.log1p, 1, 1, [*POSITIVE, *UNIT, spread(1e-17, 1e-6)]),
    "asinh": (mp.asinh, 3, 3, [any_floats, between(-3, 3)]),
    "acosh": (mp.acosh, 4, 3, [spread(1e-7, signed=False, around=1), between(1, 3)]),
    "atanh": (mp.atanh, 3, 2, UNIT),
    "sin": (mp.sin, 2, 2, ANGLES),
    "cos": (mp.cos, 2, 2, ANGLES),
    "tan": (mp.tan, 4, 2, ANGLES),
    "sinpi": (mp.sinpi, 1, 2, ANGLES),
    "cospi": (mp.cospi, 1, 2, ANGLES),
    "asin": (mp.asin, 2, 2, UNIT),
    "acos": (mp.acos, 2, 2, UNIT),
    "atan": (mp.atan, 2, 2, [any_floats, between(-3, 3)]),
    "atan2": (mp.atan2, 3, 2, VECTORS, VECTORS),
    "pow": (mp.power, 4, 2, [between(0, 4), near(1), between(0.5, 2), spread(signed=False)],
            [between(-8, 8), spread(1, 1e9), scaled_by_range(-2, 2), between(-1.1, 1.1)]),
    "sqrt": (mp.sqrt, 0, 0, POSITIVE),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), 2, 1, POSITIVE),
    "cbrt": (real_cbrt, 1, 1, [any_floats]),
    "rcbrt": (lambda x: 1 / real_cbrt(x), 1, 1, [any_floats]),
    "hypot": (norm, 3, 2, *[VECTORS] * 2),
    "rhypot": (inverse_norm, 2, 1, *[VECTORS] * 2),
    "norm3d": (norm, 3, 2, *[VECTORS] * 3),
    "rnorm3d": (inverse_norm, 2, 1, *[VECTORS] * 3),
    "norm4d": (norm, 3, 2, *[VECTORS] * 4),
    "rnorm4d": (inverse_norm, 2, 1, *[VECTORS] * 4),
    "erf": (mp.erf, 2, 2, [*TAILS, between(0.7, 1.3)]),
    "erfc": (mp.erfc, 4, 5, TAILS),
    "erfcx": (erfcx, 4, 4, [*TAILS, between(-27, 0), spread(signed=False)]),
    "normcdf": (mp.ncdf, 5, 5, [*TAILS, between(-39, 0)]),
    "erfinv": (mp.erfinv, 2, 5, UNIT),
    "erfcinv": (inverse_erfc, 4, 6, [between(0, 2), spread(high=1, signed=False)]),
    "normcdfinv": (lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), 5, 8,
                   [between(0, 1), spread(high=0.5, signed=False)]),
    "tgamma": (mp.gamma, 5, 10, [between(-10, 10), between(-185, 172), spread(high=1)]),
    "lgamma": (lambda x: mp.loggamma(x).real, 6, 4,
               [*POSITIVE, near(2), between(-2.26, 12), between(-900, -23.001), spread(high=1)]),
    "j0": (mp.j0, 9, 7, [between(-8, 8), near(2.404825557695773, 5.520078110286311)]),
    "j1": (mp.j1, 9, 7, [between(-8, 8), near(3.831705970207512), spread(high=1)]),
    "y0": (lambda x: mp.bessely(0, x), 9, 7, [between(0, 8), near(0.8935769662791675, 0.5)]),
    "y1": (lambda x: mp.bessely(1, x), 9, 7, [between(0, 8), near(2.197141326031017, 0.5)]),
    "cyl_bessel_i0": (lambda x: mp.besseli(0, x), 6, 6, [*GROWING, between(4, 12)]),
    "cyl_bessel_i1": (lambda x: mp.besseli(1, x), 6, 6, [*GROWING, between(4, 12)]),
}  # fmt: skip


def rank(values):
    """Each float's place in the order of all floats."""
    bits = [int(b) for b in values.view(f"u{values.itemsize}")]
    sign = 1 << (8 * values.itemsize - 1)
    return [sign - b if b >= sign else b for b in bits]


def correctly_rounded(reference, operands, dtype):
    with mp.workprec(120), np.errstate(over="ignore"):
        exact = [reference(*(mp.mpf(float(x)) for x in row)) for row in zip(*operands)]
        return np.array([float(value) for value in exact]).astype(dtype)


def largest_error(name, dtype, samples):
    reference, _, _, *regions = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    operands = [
        np.concatenate([draw(rng, dtype, samples // len(r)) for draw in r]) for r in regions
    ]
    found = apply(getattr(libdevice, name), *operands)
    expected = correctly_rounded(reference, operands, dtype)
    errors = [abs(a - b) for a, b in zip(rank(found), rank(expected))]
    worst = errors.index(max(errors))
    return errors[worst], [float(x[worst]) for x in operands]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_cudas_bound(name, dtype):
    slow_reference = name in ("y0", "y1", "erfcinv", "normcdfinv")
    error, at = largest_error(name, dtype, 16 if slow_reference else 96)
    assert error <= FUNCTIONS[name][1 + DTYPES.index(dtype)], at


def from_libm(name, *arrays):
    dtype = arrays[-1].dtype
    function = getattr(LIBM, name + "f" * (dtype == np.float32))
    function.restype = np.ctypeslib.as_ctypes_type(dtype)
    function.argtypes = [np.ctypeslib.as_ctypes_type(array.dtype) for array in arrays]
    return np.array([function(*row) for row in zip(*(a.tolist() for a in arrays))], dtype)


def assert_same_limits(found, expected, *inputs):
    """Zeros, infinities and NaNs must be the same; other values need only be close."""
    tolerance = 16 * np.spacing(np.abs(expected) / 2)
    close = (np.abs(found - expected) <= tolerance) & (expected != 0) & np.isfinite(found)
    assert_same_bits(np.where(close, expected, found), expected, *inputs)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(LIBM, name + "f")])
def test_edges_agree_with_the_c_library(name, dtype):
    edges = edge_values(dtype)
    if name in ("j0", "j1", "y0", "y1"):
        edges = edges[~((np.abs(edges) > 0) & (np.abs(edges) < np.inf))]
    operands = list(np.array(list(itertools.product(edges, repeat=len(FUNCTIONS[name]) - 3))).T)
    operands = [np.ascontiguousarray(x) for x in operands]
    found, expected = apply(getattr(libdevice, name), *operands), from_libm(name, *operands)
    if name == "j1":
        found, expected = np.abs(found), np.abs(expected)  # C leaves the sign of these zeros open
    assert_same_limits(found, expected, *operands)


inf, nan = np.inf, np.nan
LIMITS = {
    "sinpi": [(-0.0, -0.0), (3, 0.0), (-2, -0.0), (1.5, -1), (1e30, 0.0), (inf, nan)],
    "cospi": [(0.5, 0.0), (-1.5, 0.0), (3, -1), (1e30, 1), (inf, nan)],
    "rsqrt": [(0.0, inf), (-0.0, -inf), (inf, 0.0), (-1, nan), (4, 0.5)],
    "rcbrt": [(0.0, inf), (-0.0, -inf), (-inf, -0.0), (-8, -0.5)],
    "erfcx": [(inf, 0.0), (-inf, inf), (-30, inf), (0.0, 1)],
    "normcdf": [(inf, 1), (-inf, 0.0), (0.0, 0.5)],
    "erfinv": [(-0.0, -0.0), (1, inf), (-1, -inf), (1.5, nan), (-inf, nan), (-4, nan)],
    "erfcinv": [(0.0, inf), (2, -inf), (1, 0.0), (-1, nan), (3, nan)],
    "normcdfinv": [(0.0, -inf), (1, inf), (0.5, 0.0), (-1, nan), (2, nan)],
    "cyl_bessel_i0": [(0.0, 1), (inf, inf), (-inf, inf)],
    "cyl_bessel_i1": [(-0.0, -0.0), (inf, inf), (-inf, -inf)],
    "saturatef": [(-3, 0.0), (0.25, 0.25), (7, 1), (nan, 0.0)],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LIMITS)
def test_limits_of_functions_that_c_lacks(name, dtype):
    pairs = LIMITS[name] + [(nan, nan)] * (name != "saturatef")
    x, expected = (np.array(column, dtype) for column in zip(*pairs))
    assert_same_limits(apply(getattr(libdevice, name), x), expected, x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_results_are_exact(dtype):
    n = np.arange(1, 11, dtype=dtype)
    np.testing.assert_array_equal(apply(libdevice.log10, 10**n), n)
    np.testing.assert_array_equal(apply(libdevice.log2, 2**-n), -n)
    np.testing.assert_array_equal(apply(libdevice.cbrt, n * n * n), n)
    np.testing.assert_array_equal(apply(libdevice.tgamma, n + 1), np.cumprod(n))
    np.testing.assert_array_equal(apply(libdevice.pow, -n, np.full_like(n, 3)), -n * n * n)
    odd = np.full(len(n), 5, np.int32)
    np.testing.assert_array_equal(apply(libdevice.pow, -n, odd, dtype=dtype), -(n**5))


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_waves_are_within_their_absolute_bound(name):
    x = np.exp2(np.random.default_rng(0).uniform(3, [5] * 64 + [60] * 64))
    assert np.abs(apply(getattr(libdevice, name), x) - from_libm(name, x)).max() < 1e-15


@pytest.mark.parametrize("name", ["jn", "yn"])
def test_bessel_functions_of_any_order(name):
    rng = np.random.default_rng(0)
    n = rng.integers(0, 60, 256, dtype=np.int32)
    x = np.concatenate([rng.uniform(-70, 70, 250), [0, 1e-9, inf, nan, 1e12, -1e-30]])
    found, expected = apply(getattr(libdevice, name), n, x), from_libm(name, n, x)
    waving = np.abs(x) > n
    np.testing.assert_allclose(found[waving], expected[waving], rtol=0, atol=1e-14)
    np.testing.assert_allclose(found[~waving], expected[~waving], rtol=1e-13)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_angles_nearest_to_a_quarter_turn(dtype):
    hardest = {np.float32: 16367173 * 2.0**72, np.float64: 6381956970095103 * 2.0**797}[dtype]
    x = np.array([hardest, np.finfo(dtype).max, 2.0**16, 2.0**30], dtype)
    for name in ("sin", "cos", "tan"):
        expected = correctly_rounded(FUNCTIONS[name][0], [x], dtype)
        np.testing.assert_array_max_ulp(apply(getattr(libdevice, name), x), expected, 2)


FAST = {
    "fast_sinf": np.sin, "fast_cosf": np.cos, "fast_tanf": np.tan, "fast_tanhf": np.tanh,
    "fast_logf": np.log, "fast_log2f": np.log2, "fast_log10f": np.log10, "fast_expf": np.exp,
    "fast_exp10f": lambda x: 10**x, "fast_powf": np.power, "fast_dividef": np.divide,
}  # fmt: skip


@pytest.mark.parametrize("name", FAST)
def test_fast_functions_are_close(name):
    count = getattr(FAST[name], "nin", 1)
    operands = np.random.default_rng(0).uniform(0.1, 1.4, (count, 32)).astype(np.float32)
    tolerance = 1e-3 if name == "fast_tanhf" else 1e-5
    found = apply(getattr(libdevice, name), *operands)
    np.testing.assert_allclose(found, FAST[name](*operands), rtol=tolerance, atol=1e-6)


if __name__ == "__main__":
    print("| function | fp32 | CUDA's bound | fp64 | CUDA's bound |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or FUNCTIONS:
        results = [largest_error(name, dtype, int(sys.argv[1])) for dtype in DTYPES]
        cells = [
            f"{error} | {bound}" + f" exceeded at {at}" * (error > bound)
            for (error, at), bound in zip(results, FUNCTIONS[name][1:3])
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)

"""Arithmetic, casts and atomics of single elements, against NumPy and ml_dtypes."""

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest
from backend.targets import assemble, each_target

FLOATS = {
    tl.float8e4nv: ml_dtypes.float8_e4m3fn,
    tl.float8e5: ml_dtypes.float8_e5m2,
    tl.float8e4b8: ml_dtypes.float8_e4m3fnuz,
    tl.float8e5b16: ml_dtypes.float8_e5m2fnuz,
    tl.float16: np.float16,
    tl.bfloat16: ml_dtypes.bfloat16,
    tl.float32: np.float32,
    tl.float64: np.float64,
}
INTEGERS = {
    getattr(tl, name): getattr(np, name)
    for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
}
NUMPY = FLOATS | INTEGERS
COUNT = 2048

# One chip that has fp8 and bf16 instructions, and the ones that lack them.
chips = each_target("sm_80", "sm_90", "gfx942")


def bits(array):
    return array.view(f"u{array.itemsize}")


def samples(dtype, seed=0):
    """Every code of an 8-bit type; of the others, extremes and neighbours of rounding ties."""
    rng = np.random.default_rng(seed)
    kind = np.dtype(NUMPY[dtype])
    width = 8 * kind.itemsize
    codes = rng.integers(0, 2**width, COUNT, np.uint64)
    if width == 8:
        return rng.permutation(COUNT).astype(np.uint8).view(kind)
    if dtype in INTEGERS:
        codes >>= rng.integers(0, width, COUNT, np.uint64)
    else:
        moderate = np.ldexp(rng.uniform(-1, 1, COUNT), rng.integers(-20, 18, COUNT))
        with np.errstate(over="ignore"):
            codes[::2] = bits(moderate.astype(kind))[::2]
    cut = rng.integers(0, width - 4, COUNT, np.uint64)
    codes[COUNT // 2 :] = ((codes >> cut << cut) + rng.integers(0, 3, COUNT, np.uint64) - 1)[
        COUNT // 2 :
    ]
    values = codes.astype(f"u{kind.itemsize}").view(kind)
    if dtype in INTEGERS:
        values[::3] *= kind.type(-1 if kind.kind == "i" else 1)
        values[:3] = np.iinfo(kind).min, np.iinfo(kind).max, 0
    else:
        values[:5] = np.inf, -np.inf, np.nan, 0.0, -0.0
    return values


def rounded(exact, dtype, toward_zero=False):
    """Rounds long doubles once, by looking through all values of a narrow type."""
    kind = np.dtype(FLOATS[dtype])
    if kind.itemsize > 2:
        return exact.astype(kind)
    table = (
        np.arange(2 ** (8 * kind.itemsize - 1))
        .astype(f"u{kind.itemsize}")
        .view(kind)
        .astype(np.float64)
    )
    table = table[np.isfinite(table)]
    overflows = kind.itemsize == 2 and not toward_zero
    steps = np.r_[table, 2 * table[-1] - table[-2]] if overflows else table
    size = np.minimum(np.abs(np.nan_to_num(exact)), steps[-1])
    code = np.searchsorted(steps.astype(np.longdouble), size, "right") - 1
    if not toward_zero:
        middle = (steps[code] + steps[np.minimum(code + 1, len(steps) - 1)]) / 2
        code += (code + 1 < len(steps)) & ((size > middle) | ((size == middle) & (code % 2 == 1)))
    value = np.r_[table, np.inf][code]
    if kind.itemsize == 2:
        value[np.isinf(exact)] = np.inf
    return np.where(np.isnan(exact), np.nan, np.copysign(value, exact.astype(np.float64))).astype(
        kind
    )


def assert_same(got, want, what):
    wrong = (bits(got) != bits(want)) & ~((got != got) & (want != want))
    assert not wrong.any(), (
        f"{what}: {got[wrong][:4]} for {want[wrong][:4]} at {np.flatnonzero(wrong)[:4]}"
    )


@kiln.jit
def casts(
    source, targets, FROM: tl.constexpr, TO: tl.constexpr, ROUNDING: tl.constexpr, N: tl.constexpr
):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(source + at).to(FROM, bitcast=True)
    for i in tl.static_range(len(TO)):
        y = x.to(TO[i], fp_downcast_rounding=ROUNDING)
        tl.store(targets[i] + at, y.to(targets[i].dtype.element_ty, bitcast=True))


def run_casts(x, source, types, rounding=None, tile=256):
    outputs = [np.zeros(COUNT, NUMPY[to]) for to in types]
    kernel = casts[(COUNT // tile,)](
        bits(x), tuple(map(bits, outputs)), source, tuple(types), rounding, tile, num_warps=2
    )
    return kernel, outputs


def widened(x):
    return (
        x.astype(np.longdouble)
        if x.dtype.kind in "iu"
        else x.astype(np.float64).astype(np.longdouble)
    )


@chips
@pytest.mark.parametrize("source", NUMPY, ids=str)
def test_casts_to_floats_round_once(target, source):
    x = samples(source)
    types = [to for to in FLOATS if to != source]
    kernel, outputs = run_casts(x, source, types)
    with np.errstate(all="ignore"):
        for to, got in zip(types, outputs):
            assert_same(got, rounded(widened(x), to), f"{source} to {to}")
    if source in (tl.float32, tl.float16, tl.float8e4nv, tl.float8e4b8, tl.int8, tl.int64):
        assemble(kernel)


@chips
@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
def test_a_lone_element_rounds_as_asked(target, rounding):
    x = samples(tl.float32)
    types = [to for to in FLOATS if to.primitive_bitwidth < 32]
    _, outputs = run_casts(x, tl.float32, types, rounding, tile=32)
    with np.errstate(all="ignore"):
        for to, got in zip(types, outputs):
            assert_same(got, rounded(widened(x), to, rounding == "rtz"), f"to {to}")


@chips
@pytest.mark.parametrize(
    "source", [*INTEGERS, tl.float16, tl.bfloat16, tl.float32, tl.float64], ids=str
)
def test_casts_to_integers_truncate(target, source):
    x = samples(source)
    types = [to for to in INTEGERS if to != source]
    for to, got in zip(types, run_casts(x, source, types)[1]):
        with np.errstate(invalid="ignore"):
            fits = slice(None)
            if source in FLOATS:
                fits = (widened(x) >= np.iinfo(got.dtype).min) & (
                    widened(x) <= np.iinfo(got.dtype).max
                )
            want = (widened(x) if source in FLOATS else x).astype(got.dtype)
        assert_same(got[fits], want[fits], f"{source} to {to}")


@kiln.jit
def integer_ops(xs, ys, out, DIVISORS: tl.constexpr, COUNT: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    x, y = tl.load(xs + at), tl.load(ys + at)
    shift = y & (x.dtype.primitive_bitwidth - 1)
    results = (
        x + y,
        x - y,
        x * y,
        x // y,
        x % y,
        tl.minimum(x, y),
        tl.maximum(x, y),
        x & y,
        x | 5,
        x ^ y,
        ~x,
        x << shift,
        x >> shift,
        x << 3,
        x >> 3,
        tl.abs(x),
        x < y,
        x >= y,
        x == y,
    )
    for i in tl.static_range(len(DIVISORS)):
        results += (x // DIVISORS[i], x % DIVISORS[i])
    for i in tl.static_range(len(results)):
        tl.store(out + i * COUNT + at, results[i])


def truncating_division(x, y):
    return (x - np.fmod(x, y)) // y, np.fmod(x, y)


@each_target("sm_90", "gfx942")
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_arithmetic(target, dtype):
    x, y = samples(dtype), samples(dtype, 1)
    y[(y == 0) | (y == -1)] = 3
    divisors = (7, 8, 100) + ((-3, -16) if x.dtype.kind == "i" else ())
    shift = y & (8 * x.itemsize - 1)
    want = [
        x + y,
        x - y,
        x * y,
        *truncating_division(x, y),
        np.minimum(x, y),
        np.maximum(x, y),
        x & y,
        x | 5,
        x ^ y,
        ~x,
        x << shift,
        x >> shift,
        x << 3,
        x >> 3,
        np.abs(x),
        x < y,
        x >= y,
        x == y,
    ]
    for divisor in divisors:
        want += truncating_division(x, divisor)
    out = np.zeros((len(want), COUNT), x.dtype)
    kernel = integer_ops[(COUNT // 256,)](
        x, y, out, divisors, COUNT, num_warps=1 + (x.itemsize > 1) * 3
    )
    np.testing.assert_array_equal(out, np.array(want, x.dtype))
    if x.dtype.kind == "i":
        assemble(kernel)


@kiln.jit
def float_ops(xs, ys, out, TYPE: tl.constexpr, COUNT: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    x, y = tl.load(xs + at).to(TYPE, bitcast=True), tl.load(ys + at).to(TYPE, bitcast=True)
    keep: tl.constexpr = tl.PropagateNan.ALL
    results = (
        x + y,
        x - y,
        x * y,
        x * 3,
        tl.abs(x),
        tl.where(x < y, x, y),
        tl.where(x != x, y, x),
        tl.minimum(x, y),
        tl.maximum(x, y, propagate_nan=keep),
    )
    for i in tl.static_range(len(results)):
        tl.store(out + i * COUNT + at, results[i].to(TYPE).to(xs.dtype.element_ty, bitcast=True))


@chips
@pytest.mark.parametrize("dtype", [tl.float16, tl.bfloat16, tl.float32, tl.float64], ids=str)
def test_float_arithmetic(target, dtype):
    x, y = samples(dtype), samples(dtype, 1)[::-1].copy()
    for quieted in x, y:
        quieted[quieted != quieted] = np.nan
    with np.errstate(all="ignore"):
        want = [
            x + y,
            x - y,
            x * y,
            x * x.dtype.type(3),
            np.abs(x),
            np.where(x < y, x, y),
            np.where(x != x, y, x),
            np.fmin(x, y),
            np.maximum(x, y),
        ]
    out = np.zeros((len(want), COUNT), x.dtype)
    assemble(float_ops[(COUNT // 256,)](bits(x), bits(y), bits(out), dtype, COUNT, num_warps=2))
    for i, row in enumerate(want):
        assert_same(out[i], row, f"result {i}")


@kiln.jit
def divide_rows(xs, divisors, out):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(xs + at) / tl.load(divisors + tl.program_id(0)))


@chips
def test_a_shared_divisor_may_have_any_size(target):
    divisors = np.array([3, -7e-3, 1e-44, 3e-39, 3e38, 0, np.inf], np.float32)
    x = np.random.default_rng(0).uniform(-1, 1, (len(divisors), 512)).astype(np.float32)
    x[:5] *= divisors[:5, None]
    out = np.zeros_like(x)
    divide_rows[(len(divisors),)](x, divisors, out, num_warps=1)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, x / divisors[:, None], rtol=2.0**-22)


@kiln.jit
def add_atomically(totals, values, olds, count, TYPE: tl.constexpr):
    at = tl.arange(0, 256)
    value = tl.load(values + at).to(TYPE, bitcast=True)
    totals = totals.to(tl.pointer_type(TYPE))
    old = tl.atomic_add(totals + at, value, at < count)
    tl.store(olds + at, old.to(olds.dtype.element_ty, bitcast=True), at < count)
    tl.atomic_add(totals + 256 + at % 3, value, sem="relaxed")
    tl.atomic_add(totals + 264 + tl.arange(0, 8), tl.full((8,), 1, TYPE), sem="relaxed")


@chips
@pytest.mark.parametrize(
    "dtype", [tl.float16, tl.bfloat16, tl.float32, tl.float64, tl.int32, tl.int64], ids=str
)
def test_atomic_add_counts_each_element_once(target, dtype):
    kind = NUMPY[dtype]
    values = (np.arange(256) % 5 - 2).astype(kind)
    before = (np.arange(272) % 7).astype(kind)
    totals, olds, want = before.copy(), np.zeros(256, kind), before.astype(np.float64)
    assemble(add_atomically[(1,)](bits(totals), bits(values), bits(olds), 208, dtype, num_warps=1))
    want[:208] += values[:208].astype(np.float64)
    np.add.at(want, 256 + np.arange(256) % 3, values.astype(np.float64))
    want[264:] += 1
    np.testing.assert_array_equal(totals.astype(np.float64), want)
    np.testing.assert_array_equal(olds[:208], before[:208])


@kiln.jit
def count_trips(out, start, stop, STEP: tl.constexpr):
    trips, last = 0, start
    at = tl.arange(0, 256)
    for i in range(start, stop, STEP):
        trips += 1
        last = i
        at += 3
    tl.store(out + tl.arange(0, 256), at)
    tl.store(out + 256, trips)
    tl.store(out + 257, last)


@pytest.mark.parametrize("step", [1, 100, -1, -100])
def test_loops_stop_at_the_ends_of_their_type(step):
    low, high = -(2**31), 2**31 - 1
    for ends in (high - 250, high), (low, low + 50), (7, 7), (9, 2):
        start, stop = ends if step > 0 else ends[::-1]
        out, trips = np.zeros(258, np.int32), range(start, stop, step)
        count_trips[(1,)](out, start, stop, step)
        assert list(out[256:]) == [len(trips), trips[-1] if trips else start]
        np.testing.assert_array_equal(out[:256], np.arange(256) + 3 * len(trips))

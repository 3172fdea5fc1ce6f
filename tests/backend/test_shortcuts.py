"""Arithmetic that the compiler takes a shorter way through must still give NumPy's values."""

import random as seeded

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import each_target
from language.snippets import bfloat16, check, evaluate, random

f32 = np.float32


def random_field(rng, dtype, count):
    """An expression in the words `w` and the column `j`, which NumPy can evaluate too."""
    bits = np.dtype(dtype).itemsize * 8
    width = rng.randint(1, min(bits - 1, 11))
    step = rng.choice([s for s in (0, 1, 2, 4, 8, 16, width) if s * (count - 1) + width <= bits])
    at = f"(j * {step} + {rng.randint(0, bits - width - step * (count - 1))})"
    field = rng.choice(
        [
            f"(w >> {at}) & {2**width - 1}",
            f"(w << ({bits - width} - {at})) >> {bits - width}",
            f"(w >> (j * 0 + (w & 1))) & {2**width - 1}",
            f"(w >> (j % 2 + (w & 4))) & {2**width - 1}",
        ]
    )
    return rng.choice([field, f"({field}) - {rng.choice([1, 8, 100])}", f"({field}) + 3"])


@each_target("sm_80", "sm_90")
@pytest.mark.parametrize("half", [np.float16, bfloat16])
def test_fields_of_words_become_halves(target, half):
    rng = seeded.Random(f"{target} {half.__name__}")
    for seed in range(40):
        dtype = rng.choice([np.int32] * 4 + [np.uint32, np.int16, np.uint16, np.int8, np.uint8])
        count, shift = rng.choice([2, 4, 8]), rng.choice([0, 8, 7.5, -3, 0.1])
        field, words = random_field(rng, dtype, count), random(256, dtype, seed)
        values = eval(field, {"w": words[:, None], "j": np.arange(count, dtype=dtype)})
        with np.errstate(over="ignore"):
            wanted = values.astype(np.float64).astype(half) - half(shift)
        code = f"""
            w, j = words[:, None], tl.arange(0, {count})[None, :].to(words.dtype)
            x = ({field}).to(tl.{half.__name__})
            x - tl.full((), {shift}, x.dtype)
        """
        got = evaluate(code, wanted, words=words)
        assert got.tobytes() == wanted.tobytes(), (dtype, code)


@each_target("sm_90")
@pytest.mark.parametrize("scale", [0.3, 1e-42, 3e38, -0.7, 0.0, np.inf, np.nan])
@pytest.mark.parametrize("is_constant", [False, True])
def test_an_extremum_of_scaled_values(target, scale, is_constant):
    x = random((4, 2048))
    x[1], x[2, ::3], x[3] = -np.abs(x[1]), np.nan, np.minimum(x[3], 0)
    with np.errstate(all="ignore"):
        scaled = x * f32(scale)
    factor = f"tl.full((), float('{scale}'), tl.float32)" if is_constant else "s"
    check(
        f"y = x * {factor}\ntl.max(y, 1), tl.min(y, 1), y",
        (np.fmax.reduce(scaled, 1), np.fmin.reduce(scaled, 1), scaled),
        x=x,
        s=f32(scale),
    )


@each_target("sm_90")
def test_products_fuse_into_sums_on_either_side(target):
    a, b, c = (random(512, seed=seed) for seed in range(3))
    exact = a.astype(np.float64) * b
    wanted = exact + c, exact - c, c - exact, exact
    check("p = a * b\np + c, p - c, c - p, p", tuple(x.astype(f32) for x in wanted), a=a, b=b, c=c)


@each_target("sm_90")
@pytest.mark.parametrize("order", ["high, low", "low, high"])
def test_both_halves_of_a_product(target, order):
    a, b = random(256, np.uint32), random(256, np.uint32, 1)
    halves = {"low": "a * b", "high": "tl.umulhi(a, b)"}
    wanted = {"low": a * b, "high": (a.astype(np.uint64) * b >> 32).astype(np.uint32)}
    names = order.split(", ")
    check(", ".join(halves[n] for n in names), tuple(wanted[n] for n in names), a=a, b=b)


@each_target("sm_90")
def test_exp_keeps_subnormals_and_its_limits(target):
    x = np.array([-200, -103, -100, -90, -87, -1, 0, 1, 88.7, 88.8, np.inf, -np.inf, np.nan], f32)
    with np.errstate(over="ignore"):
        wanted = np.exp(x.astype(np.float64)).astype(f32)
    got = evaluate("tl.exp(x)", wanted, x=x)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1.5e-45)
    assert got[6] == 1


@each_target("sm_90")
def test_a_running_sum_keeps_negative_zeros(target):
    x = np.full(1024, -0.0, f32)
    x[700] = 0
    assert evaluate("tl.cumsum(x, 0)", x, x=x).tobytes() == np.cumsum(x).tobytes()


@kiln.jit
def divide_indices(out, first, divisor, CONSTANT: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    i = first + at
    results = i // divisor, i % divisor, i // CONSTANT, i % CONSTANT, i < divisor, i <= divisor
    for row in tl.static_range(len(results)):
        tl.store(out + row * 1024 + at, results[row])


@each_target("sm_90")
@pytest.mark.parametrize("first", [0, 48, 7, -608, 2**31 - 1024])
@pytest.mark.parametrize("divisor", [112, 7, -48, 6, -(2**31)])
def test_indices_divide_toward_zero(target, first, divisor):
    out, i = np.zeros((6, 1024), np.int32), first + np.arange(1024)
    divide_indices[(2,)](out, first, divisor, divisor)
    rest = np.fmod(i, divisor)
    np.testing.assert_array_equal(
        out, [(i - rest) // divisor, rest] * 2 + [i < divisor, i <= divisor]
    )


@each_target("sm_90")
@pytest.mark.parametrize("dtype", [np.float16, f32, np.int32])
def test_the_first_of_equal_extremes_wins(target, dtype):
    x = np.random.default_rng(0).integers(0, 300, (4, 1024)).astype(dtype)
    wanted = x.argmax(1).astype(np.int32), x.argmin(1).astype(np.int32)
    check("tl.argmax(x, 1), tl.argmin(x, 1)", wanted, x=x)


@kiln.jit
def walk(x, out, start, stop, stride, STEP: tl.constexpr):
    behind = start.to(tl.int64) * 0 + 40
    for i in range(start.to(tl.int64), stop.to(tl.int64), STEP):
        near = tl.load(x + 3 * i + 1) + tl.load(x + (stride * (60 - i) + behind))
        tl.store(out + i * 4 + tl.arange(0, 4), near + tl.load(x + i * i + tl.arange(0, 4)))
        behind -= 1


@each_target("sm_90", "gfx942")
@pytest.mark.parametrize(
    ("start", "stop", "step"), [(2, 30, 1), (5, 5, 1), (33, 3, -2), (0, 40, 7)]
)
def test_addresses_follow_a_wide_counter(target, start, stop, step):
    x, wanted = np.arange(2000, dtype=np.int32) ** 2, np.zeros((40, 4), np.int32)
    for trip, i in enumerate(range(start, stop, step)):
        wanted[i] = x[3 * i + 1] + x[5 * (60 - i) + 40 - trip] + x[i * i : i * i + 4]
    out = kiln.to_device(np.zeros_like(wanted))
    walk[(1,)](kiln.to_device(x), out, start, stop, 5, step)
    np.testing.assert_array_equal(out.numpy(), wanted)

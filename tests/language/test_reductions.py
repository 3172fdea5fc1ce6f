"""Reductions, scans, histograms and sorting."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from snippets import bfloat16, check, evaluate, random, rejects


@pytest.mark.parametrize("shape", [(256,), (781,), (16, 32), (5, 48), (2, 6, 20)])
def test_reductions_along_every_axis(shape):
    x = random(shape, np.int32) >> 12
    for axis in [None, *range(len(shape))]:
        expected = (
            x.sum(axis, np.int32),
            x.max(axis, keepdims=True),
            x.argmin(axis).astype(np.int32),
            np.bitwise_xor.reduce(x, axis),
        )
        code = "x.sum(A), tl.max(x, A, keep_dims=True), x.argmin(A), x.xor_sum(A)"
        check(code.replace("A", str(axis)), expected, x=x)


def test_narrow_types_widen():
    b, i, h = random(64, np.bool_), random(64, np.int8), random(64, bfloat16)
    check(
        "b.sum(), i.sum(), i.min(), h.max(), tl.sum(i, dtype=tl.int8)",
        (
            np.uint32(b.sum()),
            np.int32(i.sum()),
            np.int32(i.min()),
            np.float32(h.max()),
            i.sum(dtype="i1"),
        ),
        b=b,
        i=i,
        h=h,
    )


def test_a_tie_goes_to_the_lowest_index():
    x = (random((4, 200), np.uint8) % 3).astype(np.float32)
    check("tl.max(x, 1, return_indices=True)", (x.max(1), x.argmax(1).astype(np.int32)), x=x)


@kiln.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@pytest.mark.parametrize("length", [32, 300])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_the_order_of_its_operands(length, reverse):
    scales, shifts = random(length, np.uint32) | 1, random(length, np.uint32, seed=1)
    expected, state = np.zeros_like(shifts), 0
    for i in range(length)[:: -1 if reverse else 1]:
        expected[i] = state = (state * int(scales[i]) + int(shifts[i])) % 2**32
    code = f"tl.associative_scan((scales, shifts), 0, compose, {reverse})[1]"
    check(code, expected, scales=scales, shifts=shifts, compose=compose)


@pytest.mark.parametrize("axis", [0, 1])
def test_running_sums_and_products(axis):
    x = random((12, 40), np.int16)
    expected = (x.cumsum(axis, np.int32), x.cumprod(axis, np.int16))
    check(f"x.cumsum({axis}), x.cumprod({axis})", expected, x=x)


def test_softmax():
    x = random((8, 50))
    check("tl.softmax(x, 1)", np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-6, x=x)


@pytest.mark.parametrize("length, bins", [(512, 8), (100, 50)])
def test_histogram_counts_only_what_falls_in_a_bin(length, bins):
    x, mask = random(length, np.int8).astype(np.int64) // 2, random(length, np.bool_)
    x[::7] += 2**32
    counts = np.bincount(x[mask & (x >= 0) & (x < bins)], minlength=bins).astype(np.int32)
    check(f"tl.histogram(x, {bins}, mask)", counts, x=x, mask=mask)


@kiln.jit
def collatz_step(n):
    if n % 2 == 0:
        return n // 2
    else:
        return 3 * n + 1


def test_map_elementwise_branches_for_each_element():
    n = np.arange(1, 129, dtype=np.int32)
    check("tl.map_elementwise(step, n)", np.where(n % 2, 3 * n + 1, n // 2), n=n, step=collatz_step)


@pytest.mark.parametrize(
    "shape, dim, dtype",
    [
        ((256,), -1, np.float32),
        ((4, 32), 1, np.uint32),
        ((16, 4), 0, np.float16),
        ((3, 21), 1, np.int64),
        ((1,), 0, np.uint8),
    ],
)
def test_sort(shape, dim, dtype):
    x = random(shape, dtype)
    rising = np.sort(x, dim)
    check(f"tl.sort(x, {dim}), x.sort({dim}, True)", (rising, np.flip(rising, dim)), x=x)


def test_sort_keeps_infinities_and_puts_nans_last():
    x = np.float32([1, -np.nan, -np.inf, 0, np.inf, np.nan, -2, 5])
    check("tl.sort(x)", np.sort(x), x=x)


@pytest.mark.parametrize("length, k", [(64, 8), (64, 1), (50, 5), (12, 12)])
def test_topk(length, k):
    x = random((2, length))
    rising = np.sort(x)
    check(
        f"tl.topk(x, {k}), tl.topk(x, {k}, descending=False)",
        (rising[:, ::-1][:, :k], rising[:, :k]),
        x=x,
    )


def test_bitonic_merge():
    x = np.concatenate([np.sort(random(20)), -np.sort(random(44, seed=1))])
    x[19] = 10
    check("tl.bitonic_merge(x)", np.sort(x), x=x)


@kiln.jit
def widening_sum(a, b):
    return a.to(tl.float64) + b


def test_wrong_reductions_are_named():
    x = random(8)
    rejects("tl.reduce(x, 0, f)", "returns fp64 for an input of fp32", x=x, f=widening_sum)
    rejects("tl.sum(x, 1)", "invalid axis 1", x=x)
    rejects("tl.xor_sum(x)", "needs integers", x=x)


def test_philox_gives_the_published_vectors():
    """The known answers of Random123, for the digits of pi."""
    counter = [np.uint32(word) for word in (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)]
    answer = tuple(np.uint32(word) for word in (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1))
    check("tl.philox(0x299F31D0A4093822, a, b, c, d)", answer, **dict(zip("abcd", counter)))


def test_philox_of_64_bits_agrees_with_numpy():
    words = np.random.Philox(key=12345, counter=6).random_raw(4)
    check(
        "tl.philox(12345, seven, zero, zero, zero)",
        tuple(words),
        seven=np.uint64(7),
        zero=np.uint64(0),
    )


def test_random_floats_have_their_distributions():
    like = np.zeros(2048, np.float32)
    uniform, normal = evaluate(
        "i = tl.arange(0, 2048)\ntl.rand(1, i), tl.randn(2, i)", (like, like)
    )
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.03
    assert abs(normal.mean()) < 0.1 and abs(normal.std() - 1) < 0.1
    largest = np.uint32([2**31 - 1, 2**31])
    check("tl.uint_to_uniform_float(x)", np.full(2, 1 - 2**-24, np.float32), x=largest)


def test_topk_widens_as_max_does():
    x = random(32, np.float16)
    check("tl.topk(x, 4)", np.sort(x)[:-5:-1].astype(np.float32), x=x)

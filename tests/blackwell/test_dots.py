"""Plain Triton's products on tcgen05, with their sums in tensor memory, against NumPy."""

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest
from backend.targets import assemble

FP8 = ml_dtypes.float8_e4m3fn
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


@kiln.jit
def square(pointer, index, SIDE: tl.constexpr):
    line = tl.arange(0, SIDE)
    return pointer + index * SIDE * SIDE + line[:, None] * SIDE + line[None, :]


@kiln.jit
def product(x, i, total, SIDE: tl.constexpr):
    return tl.dot(tl.load(square(x, i, SIDE)), tl.load(square(x, i + 1, SIDE)), total)


@kiln.jit
def summed(x, out, n, SIDE: tl.constexpr):
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for i in range(n):
        total = product(x, i, total, SIDE)
    tl.store(square(out, 0, SIDE), total)


@kiln.jit
def nested(x, out, n, SIDE: tl.constexpr):
    total = product(x, 0, None, SIDE)
    for j in range(n):
        for i in range(j):
            total = product(x, i, total, SIDE)
    tl.store(square(out, 0, SIDE), product(x, 1, total, SIDE))


@kiln.jit
def swapped(x, out, n, SIDE: tl.constexpr):
    first = second = tl.zeros((SIDE, SIDE), tl.float32)
    for i in range(n):
        first, second = product(x, i, second, SIDE), product(x, i + 1, first, SIDE)
    tl.store(square(out, 0, SIDE), first - 2 * second)


@kiln.jit
def read_late(x, out, n, SIDE: tl.constexpr):
    total = seen = tl.zeros((SIDE, SIDE), tl.float32)
    for i in range(n):
        before, total = total, product(x, i, total, SIDE)
        seen += before - 2 * total
    tl.store(square(out, 0, SIDE), seen + total)


@kiln.jit
def branching(x, out, n, SIDE: tl.constexpr):
    total, i = tl.zeros((SIDE, SIDE), tl.float32), 0
    while i < n:
        if i % 3 != 1:
            total = product(x, i, total, SIDE)
        i += 1
    tl.store(square(out, 0, SIDE), total)


@kiln.jit
def chained(x, out, n, SIDE: tl.constexpr):
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for i in range(n):
        scores = product(x, i, None, SIDE)
        weights = tl.maximum(scores - tl.max(scores, 1)[:, None], -8).to(tl.float16)
        total = tl.dot(weights, tl.load(square(x, i, SIDE)), -total)
    tl.store(square(out, 0, SIDE), total)


def expected(kernel, x, n):
    p = x[:-1] @ x[1:]
    if kernel is summed:
        return p[:n].sum(0)
    if kernel is nested:
        return p[0] + p[1] + sum(p[:j].sum(0) for j in range(n))
    if kernel is branching:
        return p[:n][np.arange(n) % 3 != 1].sum(0)
    first = second = 0 * p[0]
    for i in range(n):
        if kernel is swapped:
            first, second = p[i] + second, p[i + 1] + first
        elif kernel is read_late:
            first, second = first + p[i], second + first - 2 * (first + p[i])
        else:
            first = np.maximum(p[i] - p[i].max(1, keepdims=True), -8) @ x[i] - first
    return first - 2 * second if kernel is swapped else first + second


@pytest.mark.parametrize("side, warps", [(64, 4), (128, 8)])
@pytest.mark.parametrize(
    "kernel", [summed, nested, swapped, read_late, branching, chained], ids=lambda it: it.__name__
)
def test_sums_keep_their_values_through_control_flow(kernel, side, warps):
    x = np.random.default_rng(0).integers(-2, 3, (13, side, side)).astype(np.float16)
    for n in (0, 11 if side == 64 and kernel is not nested else 4):
        out = np.full((side, side), np.nan, np.float32)
        compiled = kernel[(1,)](x, out, n, side, num_warps=warps)
        np.testing.assert_array_equal(out, expected(kernel, x.astype(np.float64), n))
    assert "tcgen05.mma" in compiled.asm["ptx"] and "mma.sync" not in compiled.asm["ptx"]


@kiln.jit
def overtaken(x, out):
    thin = tl.load(x + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 16)[None, :])
    first, second = tl.dot(thin, thin.T), product(x, 0, None, 128)
    tl.store(square(out, 0, 128), first)  # converts its layout in shared memory
    tl.store(square(out, 1, 128), second)


def test_a_product_keeps_its_operands_while_an_earlier_one_is_stored():
    x = np.random.default_rng(0).integers(-2, 3, (2, 128, 128)).astype(np.float16)
    out = np.zeros((2, 128, 128), np.float32)
    overtaken[(1,)](x, out, num_warps=8)
    np.testing.assert_array_equal(out, [x[0, :, :16] @ x[0, :, :16].T, x[0] @ x[1]])


@kiln.jit
def rescaled(x, out, factor):
    total = product(x, 0, None, 64)
    tl.store(square(out, 0, 64), (total * factor + 0.3) * total)


@pytest.mark.parametrize("fusion", [True, False])
def test_fp32_goes_in_pairs_unless_that_may_change_the_rounding(fusion):
    x = np.random.default_rng(0).integers(-2, 3, (2, 64, 64)).astype(np.float16)
    out, total = np.zeros((64, 64), np.float32), (x[0] @ x[1]).astype(np.float32)
    compiled = rescaled[(1,)](x, out, 0.7, enable_fp_fusion=fusion)
    np.testing.assert_allclose(out, (total * 0.7 + 0.3) * total, rtol=1e-6 * fusion)
    assert ("f32x2" in compiled.asm["ptx"]) == fusion


@kiln.jit
def columns(pointer, step, steps, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    across = step * WIDTH + tl.arange(0, WIDTH)
    return tl.load(pointer + tl.arange(0, ROWS)[:, None] * steps * WIDTH + across[None, :])


@kiln.jit
def scaled(a, b, a_scales, b_scales, c, steps, A: tl.constexpr, B: tl.constexpr, G: tl.constexpr):
    total = tl.zeros((128, 64), tl.float32)
    for i in range(steps):
        x = columns(a, i, steps, 128, 64 if A == "e2m1" else 128)
        y = columns(b, i, steps, 64, 64 if B == "e2m1" else 128)
        of_x, of_y = columns(a_scales, i, steps, 128, G), columns(b_scales, i, steps, 64, G)
        total = tl.dot_scaled(x, of_x, A, y.T, of_y, B, total)
    tl.store(c + tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)[None, :], total)


@pytest.mark.parametrize(
    "formats, group, scale_type",
    [
        (("e4m3", "e4m3"), 32, np.uint8),
        (("e2m1", "e2m1"), 32, np.uint8),
        (("e2m1", "e2m1"), 16, FP8),
        (("e2m1", "e4m3"), 32, np.uint8),
    ],
)
def test_the_instruction_applies_the_scales(formats, group, scale_type):
    random, k = np.random.default_rng(0), 5 * 128
    factors, scales, values = [], [], []
    for rows, format in zip((128, 64), formats):
        codes, powers = (
            random.integers(0, 16, (rows, k)),
            random.integers(-1, 2, (rows, k // group)),
        )
        packed = (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)
        factors.append(packed if format == "e2m1" else E2M1[codes].astype(FP8).view(np.uint8))
        scales.append((powers + 127 if scale_type is np.uint8 else 2.0**powers).astype(scale_type))
        values.append(E2M1[codes] * 2.0 ** powers.repeat(group, 1))
    c = np.zeros((128, 64), np.float32)
    compiled = scaled[(1,)](*factors, *scales, c, k // 128, *formats, 128 // group)
    np.testing.assert_array_equal(c, values[0] @ values[1].T)
    assert "block_scale" in compiled.asm["ptx"] and assemble(compiled) == 0
    assert any(text.startswith("pipelined") for *_, text in compiled.remarks)

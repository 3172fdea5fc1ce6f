"""Casts from fp32 to bf16 and fp8 round once, to nearest even, subnormals included;
widening fp8 to bf16 keeps every value, and keeps infinities and NaNs."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def narrow(src, dst, TY: tl.constexpr, BITS: tl.constexpr):
    at = tl.arange(0, 1024)
    small = tl.load(src + at).to(TY, fp_downcast_rounding="rtne")
    tl.store(dst + at, small.to(BITS, bitcast=True))


@kiln.jit
def widen(src, dst, TY: tl.constexpr):
    at = tl.arange(0, 256)
    tl.store(dst + at, tl.load(src + at).to(TY, bitcast=True).to(tl.bfloat16).to(tl.float32))


def magnitude(code, frac_bits, bias):
    exp, frac = code >> frac_bits, code & ((1 << frac_bits) - 1)
    return np.ldexp(
        np.where(exp > 0, frac + (1 << frac_bits), frac).astype(np.float64),
        np.maximum(exp, 1) - bias - frac_bits,
    )


def check(dev):
    rng = np.random.default_rng(11)
    # type, storage, fraction bits, exponent bias, largest finite code
    for ty, bits, frac, bias, last in (
        (tl.bfloat16, 16, 7, 127, 0x7F7F),
        (tl.float8e4nv, 8, 3, 7, 0x7E),
        (tl.float8e5, 8, 2, 15, 0x7B),
    ):
        code = (
            np.arange(128) % last
            if bits == 8
            else np.r_[0, 1, 127, 255, rng.integers(0, last, 124)]
        )
        low, high = magnitude(code, frac, bias), magnitude(code + 1, frac, bias)
        tie = ((low + high) / 2).astype(np.float32)
        x = np.concatenate(
            [low, np.nextafter(tie, np.float32(0)), tie, np.nextafter(tie, np.float32(np.inf))]
        )
        want = np.concatenate([code, code, code + (code & 1), code + 1])
        x, want = np.r_[x, -x].astype(np.float32), np.r_[want, want | (1 << bits - 1)]
        dst = dev.put(np.zeros(1024, np.uint8 if bits == 8 else np.int16))
        narrow[(1,)](dev.put(x), dst, ty, tl.uint8 if bits == 8 else tl.int16)
        np.testing.assert_array_equal(
            dev.get(dst).astype(np.int64) % (1 << bits), want, f"fp32 to {ty}"
        )

    for ty, frac, bias, special in (
        (tl.float8e4nv, 3, 7, [np.nan]),
        (tl.float8e5, 2, 15, [np.inf] + [np.nan] * 3),
    ):
        want = np.r_[magnitude(np.arange(128 - len(special)), frac, bias), special]
        want = np.r_[want, -want]
        dst = dev.put(np.full(256, 0.3, np.float32))
        widen[(1,)](dev.put(np.arange(256, dtype=np.uint8)), dst, ty)
        got, finite = dev.get(dst), np.isfinite(want)
        np.testing.assert_array_equal(got[finite], want[finite], f"finite {ty} to bf16")
        np.testing.assert_array_equal(got[~finite], want[~finite], f"non-finite {ty} to bf16")

"""Exponentials and the hyperbolic functions."""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import EXP, LN2, LN10, LOG2_10, LOG2_E, TANH
from .support import (
    add,
    clamp,
    constant,
    entry,
    flip_sign,
    fma,
    from_bits,
    mul,
    nearest_product,
    polynomial,
    power_of_two,
    real,
    reciprocal,
    rounder,
    scale,
    to_bits,
)

# Beyond these, e^x is zero or infinite.
LIMIT = tl.constexpr((110.0, 760.0))
OVERFLOW = tl.constexpr((88.8, 709.8))


@kiln.jit
def bounded(x, factor: tl.constexpr = 1.0):
    limit: tl.constexpr = entry(LIMIT, x.dtype) * factor
    return clamp(x, -limit, limit)


@kiln.jit
def reduced_exp(high, low):
    """k, r and t such that e^(high + low) = 2^k (1 + r + t), where r is exact and t is small."""
    ln2 = wide.known(high, LN2)
    k, exponent = nearest_product(high, wide.known(high, LOG2_E)[0])
    r = fma(-k, ln2[0], high)
    tail = mul(mul(r, r), polynomial(r, EXP))
    tail = fma(fma(-k, ln2[1], low), add(add(r, tail), 1.0), tail)
    return exponent, r, tail


@kiln.jit
def split_exp(x):
    """A wide m near 1 and an integer k such that e^x = m 2^k, for a wide and bounded x."""
    k, r, tail = reduced_exp(x[0], x[1])
    high, low = wide.ordered_sum(constant(r, 1.0), r)
    return wide.ordered_sum(high, add(low, tail)), k


@kiln.jit
def exp_of_wide(x):
    mantissa, k = split_exp(x)
    return scale(mantissa[0], k)


@kiln.jit
def hardware_exp2(x, factor: tl.constexpr):
    """2^(x factor) in fp32, giving the hardware only the fraction of the exact product.

    Beyond the normal range the fraction takes the excess. Both parts of the factor are positive,
    so an infinite x gives no NaN.
    """
    high, low = wide.known(x, factor)
    zero: tl.constexpr = rounder(tl.float32) + 127  # so the lowest bits are a biased exponent
    total = tl.minimum(tl.maximum(fma(x, high, zero), zero - 126), zero + 127)
    fraction = fma(x, low, fma(x, high, add(zero, -total)))
    return mul(tl._primitive("exp2", fraction, flush=True), from_bits(to_bits(total) << 23))


@kiln.jit
def exp(x):
    x = real(x)
    if x.dtype == tl.float32:
        return hardware_exp2(x, LOG2_E)
    else:
        return exp_of_wide(wide.of(bounded(x)))


@kiln.jit
def exp2(x):
    x = real(x)
    if x.dtype == tl.float32:
        return tl._primitive("exp2", x)
    else:
        return exp_of_wide(wide.times_narrow(wide.known(x, LN2), bounded(x, 1.45)))


@kiln.jit
def exp10(x):
    x = real(x)
    if x.dtype == tl.float32:
        return hardware_exp2(x, LOG2_10)
    else:
        return exp_of_wide(wide.times_narrow(wide.known(x, LN10), bounded(x, 0.44)))


@kiln.jit
def split_expm1(x):
    """A wide m and an integer k such that e^x - 1 = m 2^k, for a bounded x >= -40."""
    k, r, tail = reduced_exp(x, constant(x, 0.0))
    high, low = wide.exact_sum(add(1.0, -power_of_two(x, -tl.minimum(k, 60))), r)
    return wide.ordered_sum(high, add(low, tail)), k


@kiln.jit
def expm1(x):
    x = real(x)
    k, r, tail = reduced_exp(clamp(x, -40.0, entry(OVERFLOW, x.dtype)), constant(x, 0.0))
    half = power_of_two(x, k - 1)  # since 2^k may be too large where the result is not
    value = fma(half, tail, fma(half, r, add(half, -0.5)))
    return tl.where(tl.abs(x) < 2.0**-60, x, add(value, value))


@kiln.jit
def half_exp_pair(magnitude, sign: tl.constexpr):
    """(e^magnitude + sign e^-magnitude) / 2."""
    rising, k = split_exp(wide.of(bounded(magnitude)))
    weight = mul(power_of_two(magnitude, -2 * tl.minimum(k, 40)), sign)
    return scale(wide.plus(rising, wide.scaled(wide.inverse_of(rising), weight))[0], k - 1)


@kiln.jit
def cosh(x):
    return half_exp_pair(tl.abs(real(x)), 1.0)


@kiln.jit
def sinh(x):
    x = real(x)
    magnitude = tl.abs(x)
    linear = magnitude < 2.0 ** -(x.dtype.fp_mantissa_width // 2 + 1)
    return tl.where(linear, x, flip_sign(half_exp_pair(magnitude, -1.0), x))


@kiln.jit
def tanh(x):
    x = real(x)
    a = tl.abs(x)
    if x.dtype == tl.float32:
        square = mul(a, a)
        near = fma(mul(polynomial(square, TANH), square), a, a)
        growth = tl._primitive("exp2", mul(a, 2 * LOG2_E[1][0]), flush=True)
        value = tl.where(a < 0.75, near, fma(reciprocal(add(growth, 1.0)), -2.0, 1.0))
    else:
        mantissa, k = split_expm1(mul(clamp(a, 0.0, 20.0), 2.0))
        rise = wide.scaled(mantissa, power_of_two(a, k))
        value = wide.rounded(wide.over(rise, wide.plus(rise, wide.of(constant(a, 2.0)))))
    return flip_sign(value, x)

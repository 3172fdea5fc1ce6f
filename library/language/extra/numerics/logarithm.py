"""Logarithms, powers and the inverse hyperbolic functions."""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import ATANH, LN2, LOG, LOG2_E, LOG10_E, THIRD
from .exponential import LIMIT, bounded, exp_of_wide
from .support import (
    INFINITY,
    NAN,
    add,
    constant,
    decompose,
    decompose_normal,
    div,
    entry,
    flip_sign,
    fma,
    is_finite,
    mul,
    nearest,
    polynomial,
    real,
    reals,
    reciprocal,
    root,
)

ROOT_HALF = tl.constexpr(0.70703125)  # near enough to centre the mantissa on 1


@kiln.jit
def reduced_log(x, split: tl.constexpr = decompose):
    """e, f and t such that log x = e log 2 + f + t, where e and f are exact and t is small."""
    mantissa, exponent = split(x, ROOT_HALF)
    f = add(mantissa, -1.0)
    return exponent.to(x.dtype), f, mul(mul(polynomial(f, LOG), f), f)


@kiln.jit
def assemble_log(exponent, f, tail):
    ln2 = wide.known(f, LN2)
    return fma(exponent, ln2[0], add(f, fma(exponent, ln2[1], tail)))


@kiln.jit
def with_log_limits(x, value):
    limit = tl.where(x == 0, -INFINITY, tl.where(x > 0, x, NAN))
    return tl.where((x > 0) & (x < INFINITY), value, limit)


@kiln.jit
def wide_log(x):
    """log x with 11 bits to spare, for a finite x > 0: twice the atanh of (m - 1) / (m + 1)."""
    mantissa, exponent = decompose(x, ROOT_HALF)
    s = wide.over(wide.of(add(mantissa, -1.0)), wide.ordered_sum(constant(x, 1.0), mantissa))
    square = wide.times(s, s)
    third = wide.known(x, THIRD)
    series = wide.ordered_sum(third[0], fma(square[0], polynomial(square[0], ATANH), third[1]))
    excess = wide.times(wide.times(square, s), series)
    high, low = wide.ordered_sum(s[0], excess[0])
    octaves = wide.times_narrow(wide.known(x, LN2), exponent.to(x.dtype))
    return wide.plus(octaves, wide.scaled((high, add(low, add(s[1], excess[1]))), 2.0))


@kiln.jit
def log(x):
    x = real(x)
    exponent, f, tail = reduced_log(x)
    return with_log_limits(x, assemble_log(exponent, f, tail))


@kiln.jit
def log2(x):
    x = real(x)
    exponent, f, tail = reduced_log(x)
    high, low = wide.known(x, LOG2_E)
    return with_log_limits(x, add(exponent, fma(f, high, fma(tail, high, mul(f, low)))))


@kiln.jit
def log10(x):
    x = real(x)
    return with_log_limits(x, wide.rounded(wide.times(wide_log(x), wide.known(x, LOG10_E))))


@kiln.jit
def log1p(x):
    x = real(x)
    high, low = wide.ordered_sum(constant(x, 1.0), x)  # inexact only where `low` is negligible
    exponent, f, tail = reduced_log(high, decompose_normal)
    value = assemble_log(exponent, f, fma(low, reciprocal(high), tail))
    return flip_sign(tl.abs(with_log_limits(high, value)), x)


@kiln.jit
def log1p_unless_huge(x, usual):
    """log(1 + usual), or log 2x where x is so large that this is the same and `usual` overflows."""
    huge = x > 2.0**30
    value = log1p(tl.where(huge, add(x, -1.0), usual))
    return tl.where(huge, add(value, wide.known(x, LN2)[0]), value)


@kiln.jit
def asinh(x):
    x = real(x)
    a = tl.abs(x)
    excess = fma(a, div(a, add(root(fma(a, a, 1.0)), 1.0)), a)
    return flip_sign(log1p_unless_huge(a, excess), x)


@kiln.jit
def acosh(x):
    x = real(x)
    rise = add(x, -1.0)
    value = log1p_unless_huge(x, add(rise, root(fma(rise, x, rise))))
    return tl.where(x >= 1, value, NAN)


@kiln.jit
def atanh(x):
    x = real(x)
    a = tl.abs(x)
    twice = add(a, a)
    value = mul(log1p(fma(twice, div(a, add(1.0, -a)), twice)), 0.5)
    return tl.where(a <= 1, flip_sign(value, x), NAN)


@kiln.jit
def power(x, y, is_whole, is_odd):
    a = tl.abs(x)
    logarithm = wide_log(a)
    ordinary = (a > 0) & is_finite(a)
    head = tl.where(ordinary, logarithm[0], tl.where(a == 0, -INFINITY, a))
    high, low = wide.times_narrow((head, logarithm[1]), y)
    low = tl.where(tl.abs(high) < entry(LIMIT, x.dtype), low, 0.0)
    value = exp_of_wide((bounded(high), low))
    value = tl.where((y == 0) | ((a == 1) & ((x > 0) | is_whole)), 1.0, value)
    value = tl.where(is_odd, flip_sign(value, x), value)
    return tl.where(ordinary & (x < 0) & ~is_whole, NAN, value)


@kiln.jit
def pow(x, y):
    base, exponent = reals(x, y)
    given = y
    if given.dtype.is_int():
        return power(base, exponent, exponent == exponent, (given & 1) != 0)
    else:
        half = mul(exponent, 0.5)
        is_whole = nearest(exponent) == exponent
        return power(base, exponent, is_whole, is_whole & (nearest(half) != half))

"""The gamma function and its logarithm, both worked out in fp64."""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import LGAMMA_AT_1, LGAMMA_AT_2, LOG_ROOT_TWO_PI, PI, STIRLING
from .exponential import split_exp
from .logarithm import wide_log
from .support import (
    INFINITY,
    NAN,
    add,
    clamp,
    constant,
    div,
    fma,
    is_finite,
    mul,
    nearest,
    polynomial,
    real,
    scale,
)
from .trigonometric import sinpi

SHIFT = tl.constexpr(8)  # from where Stirling's series is good enough
TINY = tl.constexpr(2.0**-70)  # below which gamma is 1 / x
HUGE = tl.constexpr(2.0**990)  # above which wide products overflow


@kiln.jit
def log_of_wide(z):
    return wide.plus(wide_log(z[0]), wide.of(div(z[1], z[0])))


@kiln.jit
def stirling(z):
    """The wide logarithm of gamma, for a wide z >= SHIFT."""
    inverse = div(1.0, z[0])
    series = mul(polynomial(mul(inverse, inverse), STIRLING), inverse)
    leading = wide.times(wide.plus(z, wide.of(constant(inverse, -0.5))), log_of_wide(z))
    return wide.plus(
        wide.minus(leading, z), wide.plus(wide.known(inverse, LOG_ROOT_TWO_PI), wide.of(series))
    )


@kiln.jit
def gamma_parts(x):
    """Wide L and D such that gamma is e^L / D, by shifting small x up and reflecting negative x."""
    a = clamp(tl.abs(x), TINY, HUGE)
    shifted = a < SHIFT
    logarithm = stirling(wide.exact_sum(a, tl.where(shifted, constant(a, SHIFT), 0.0)))
    rising = wide.of(a)
    for step in tl.static_range(1, SHIFT):
        rising = wide.times(rising, wide.exact_sum(a, constant(a, step)))
    rising = wide.choose(shifted, rising, wide.of(constant(a, 1.0)))
    reflected = wide.over(wide.exact_product(-a, sinpi(a)), wide.times(rising, wide.known(a, PI)))
    logarithm = wide.choose(x < 0, wide.scaled(logarithm, -1.0), logarithm)
    return logarithm, wide.choose(x < 0, reflected, rising)


@kiln.jit
def is_pole(x):
    return (x <= 0) & (nearest(x) == x)


@kiln.jit
def tgamma(x):
    given = real(x)
    x = given.to(tl.float64)
    logarithm, divisor = gamma_parts(x)
    high = clamp(logarithm[0], -900.0, 900.0)
    mantissa, k = split_exp((high, tl.where(high == logarithm[0], logarithm[1], 0.0)))
    value = scale(wide.rounded(wide.over(mantissa, divisor)), k)
    value = tl.where(is_pole(x), NAN, value)
    return tl.where(tl.abs(x) < TINY, div(1.0, x), value).to(given.dtype)


@kiln.jit
def near_zero_of_lgamma(x, zero: tl.constexpr, table: tl.constexpr, otherwise):
    offset = add(x, -zero)
    return tl.where(tl.abs(offset) < 0.25, fma(polynomial(offset, table), offset, 0.0), otherwise)


@kiln.jit
def lgamma(x):
    given = real(x)
    x = given.to(tl.float64)
    a = tl.abs(x)
    logarithm, divisor = gamma_parts(x)
    extreme = (a < TINY) | (a > HUGE)
    divisor = wide.choose(divisor[0] < 0, wide.scaled(divisor, -1.0), divisor)
    other = log_of_wide(wide.choose(extreme, wide.of(a), divisor))
    value = tl.where(a < TINY, -other[0], wide.minus(logarithm, other)[0])
    value = tl.where(a > HUGE, fma(a, other[0], -a), value)
    value = near_zero_of_lgamma(x, 1.0, LGAMMA_AT_1, value)
    value = near_zero_of_lgamma(x, 2.0, LGAMMA_AT_2, value)
    return tl.where(is_finite(x), tl.where(is_pole(x), INFINITY, value), a).to(given.dtype)

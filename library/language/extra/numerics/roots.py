"""Roots, and the lengths of vectors."""

import kiln
import kiln.language as tl

from . import wide
from .support import (
    INFINITY,
    constant,
    decompose,
    div,
    flip_sign,
    fma,
    is_finite,
    mul,
    power_of_two,
    real,
    reals,
    reciprocal,
    root,
    scale,
)


@kiln.jit
def sqrt(x):
    return root(real(x))


@kiln.jit
def rsqrt(x):
    x = real(x)
    if x.dtype == tl.float32:
        return tl._primitive("rsqrt", x)
    else:
        return div(1.0, root(x))


@kiln.jit
def rsqrt_rn(x):
    x = real(x)
    return div(1.0, root(x.to(tl.float64))).to(x.dtype)


@kiln.jit
def newton_step(guess, cube):
    square = wide.exact_product(guess, guess)
    excess = fma(square[1], guess, fma(square[0], guess, -cube))
    return wide.ordered_sum(guess, mul(excess, reciprocal(mul(square[0], -3.0))))


@kiln.jit
def split_cbrt(a):
    """A wide m and an integer k such that the cube root is m 2^k, for a finite a > 0."""
    mantissa, exponent = decompose(a, 1.0)
    k = (exponent + 3000) // 3 - 1000
    cube = mul(mantissa, power_of_two(a, exponent - 3 * k))
    logarithm = tl._primitive("log2", cube.to(tl.float32), flush=True)
    guess = tl._primitive("exp2", mul(logarithm, 1 / 3), flush=True).to(a.dtype)
    if a.dtype == tl.float64:
        guess = newton_step(guess, cube)[0]
    return newton_step(guess, cube), k


@kiln.jit
def cbrt(x):
    x = real(x)
    mantissa, k = split_cbrt(tl.abs(x))
    value = flip_sign(mul(mantissa[0], power_of_two(x, k)), x)
    return tl.where((x != 0) & is_finite(x), value, x)


@kiln.jit
def rcbrt(x):
    x = real(x)
    mantissa, k = split_cbrt(tl.abs(x))
    value = flip_sign(mul(wide.rounded(wide.inverse_of(mantissa)), power_of_two(x, -k)), x)
    return tl.where((x != 0) & is_finite(x), value, div(1.0, x))


@kiln.jit
def length(components, inverted: tl.constexpr):
    """Scaled by the largest component, so that no square overflows. Infinity wins over NaN."""
    largest = tl.abs(reals(components[0], components[1])[0])
    total = largest
    for i in tl.static_range(1, len(components)):
        magnitude = tl.abs(reals(components[i], largest)[0])
        largest = tl.maximum(largest, magnitude)
        total += magnitude
    exponent = decompose(largest, 1.0)[1]
    squares = wide.of(constant(largest, 0.0))
    for i in tl.static_range(len(components)):
        part = scale(reals(components[i], largest)[0], -exponent)
        squares = wide.plus(squares, wide.exact_product(part, part))
    value = wide.square_root(squares)
    limit = tl.where(largest == INFINITY, largest, total)
    if inverted:
        value, exponent, limit = wide.inverse_of(value), -exponent, div(1.0, limit)
    return tl.where((largest > 0) & is_finite(largest), scale(wide.rounded(value), exponent), limit)


@kiln.jit
def hypot(x, y):
    return length((x, y), False)


@kiln.jit
def rhypot(x, y):
    return length((x, y), True)


@kiln.jit
def norm3d(x, y, z):
    return length((x, y, z), False)


@kiln.jit
def rnorm3d(x, y, z):
    return length((x, y, z), True)


@kiln.jit
def norm4d(x, y, z, w):
    return length((x, y, z, w), False)


@kiln.jit
def rnorm4d(x, y, z, w):
    return length((x, y, z, w), True)

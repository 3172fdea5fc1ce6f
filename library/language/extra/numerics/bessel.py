"""Bessel functions, all worked out in fp64.

Below 8, a function's zeros are factored out, so that it keeps its relative accuracy next to them.
From 8 on it is a wave whose amplitude and phase are polynomials in 1 / x.
"""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import BESSEL_I, BESSEL_J, BESSEL_WAVE, BESSEL_Y, INVERSE_ROOT_PI, TWO_OVER_PI
from .exponential import bounded, split_exp
from .logarithm import log
from .support import (
    INFINITY,
    NAN,
    add,
    constant,
    div,
    flip_sign,
    fma,
    mul,
    polynomial,
    real,
    root,
    scale,
)
from .trigonometric import reduce_radians, sine_of


@kiln.jit
def waves(a, order: tl.constexpr):
    """J and Y, for a >= 8."""
    inverse = div(1.0, a)
    square = mul(inverse, inverse)
    p = polynomial(square, BESSEL_WAVE[order][0])
    q = mul(polynomial(square, BESSEL_WAVE[order][1]), inverse)
    quarters, angle = reduce_radians(a)
    sine, cosine = sine_of(quarters - order, angle), sine_of(quarters - order + 1, angle)
    rising, falling = add(sine, cosine), add(sine, -cosine)
    amplitude = div(wide.known(a, INVERSE_ROOT_PI)[0], root(a))
    j = mul(fma(p, rising, mul(-q, falling)), amplitude)
    y = mul(fma(p, falling, mul(q, rising)), amplitude)
    return tl.where(a == INFINITY, 0.0, j), tl.where(a == INFINITY, 0.0, y)


@kiln.jit
def times_distances(value, x, zeros: tl.constexpr):
    """`value` times the product of x - zero, where each zero is a wide number."""
    product = wide.of(value)
    for i in tl.static_range(len(zeros)):
        zero = constant(value, zeros[i][0]), constant(value, zeros[i][1])
        product = wide.times(product, wide.minus(x, zero))
    return wide.rounded(product)


@kiln.jit
def near_j(a, order: tl.constexpr):
    square = wide.exact_product(a, a)
    value = polynomial(add(add(64.0, -square[0]), -square[1]), BESSEL_J[order][0])
    value = times_distances(value, square, BESSEL_J[order][1])
    return mul(value, a) if order == 1 else value


@kiln.jit
def bessel_j(x, order: tl.constexpr):
    a = tl.abs(x)
    value = tl.where(a < 8, near_j(a, order), waves(a, order)[0])
    return flip_sign(value, x) if order == 1 else value


@kiln.jit
def bessel_y(x, order: tl.constexpr):
    two_over_pi = wide.known(x, TWO_OVER_PI)[0]
    regular = polynomial(mul(x, x), BESSEL_Y[order][0])
    if order == 1:
        regular = fma(regular, x, div(-two_over_pi, x))
    small = fma(mul(log(x), near_j(x, order)), two_over_pi, regular)
    t = log(tl.where(x < 2, x, mul(x, 0.25)))
    middle = tl.where(x < 2, polynomial(t, BESSEL_Y[order][1]), polynomial(t, BESSEL_Y[order][2]))
    middle = times_distances(middle, wide.of(x), BESSEL_Y[order][3])
    if order == 1:
        middle = div(middle, x)
    value = tl.where(x < 0.5, small, tl.where(x < 8, middle, waves(x, order)[1]))
    return tl.where(x > 0, value, tl.where(x == 0, constant(x, -INFINITY), NAN))


@kiln.jit
def bessel_i(x, order: tl.constexpr):
    a = tl.abs(x)
    near = polynomial(mul(a, a), BESSEL_I[order][0])
    if order == 1:
        near = mul(near, a)
    held = bounded(a)
    growth, k = split_exp(wide.of(held))
    far = div(mul(polynomial(div(1.0, held), BESSEL_I[order][1]), growth[0]), root(held))
    value = tl.where(a < 8, near, scale(far, k))
    return flip_sign(value, x) if order == 1 else value


@kiln.jit
def in_fp64(function: tl.constexpr, x, order: tl.constexpr):
    x = real(x)
    return function(x.to(tl.float64), order).to(x.dtype)


@kiln.jit
def j0(x):
    return in_fp64(bessel_j, x, 0)


@kiln.jit
def j1(x):
    return in_fp64(bessel_j, x, 1)


@kiln.jit
def y0(x):
    return in_fp64(bessel_y, x, 0)


@kiln.jit
def y1(x):
    return in_fp64(bessel_y, x, 1)


@kiln.jit
def cyl_bessel_i0(x):
    return in_fp64(bessel_i, x, 0)


@kiln.jit
def cyl_bessel_i1(x):
    return in_fp64(bessel_i, x, 1)


@kiln.jit
def climb(n, x, current, following):
    """The function of order n, from those of orders 0 and 1. It stays at an infinity."""
    k = 0
    while k < n:
        k += 1
        after = fma(div(2 * k.to(tl.float64), x), following, -current)
        current, following = following, tl.where(following == -INFINITY, following, after)
    return current


@kiln.jit
def one_jn(n, a, order_0, order_1):
    """Climbing is stable for J up to the order `a`. The ratios above come from a descent."""
    reached = tl.minimum(n, tl.minimum(a, 2.0**30).to(tl.int32))
    value = climb(reached, a, order_0, order_1)
    ratio = constant(a, 0.0)
    k = tl.where(reached < n, n + 20 + (6 * root(n.to(tl.float32))).to(tl.int32), reached)
    while k > reached:
        ratio = div(a, fma(-a, ratio, 2 * k.to(tl.float64)))
        value = tl.where(k <= n, mul(value, ratio), value)
        k -= 1
    return value


@kiln.jit
def jn(n, x):
    given = real(x)
    order = tl.cast(n, tl.int32)
    a = tl.abs(given.to(tl.float64))
    value = tl.map_elementwise(one_jn, order, a, bessel_j(a, 0), bessel_j(a, 1))
    value = tl.where((order & 1) == 0, value, flip_sign(value, given.to(tl.float64)))
    return tl.where(order < 0, NAN, value).to(given.dtype)


@kiln.jit
def yn(n, x):
    given = real(x)
    order = tl.cast(n, tl.int32)
    x = given.to(tl.float64)
    value = tl.map_elementwise(climb, order, x, bessel_y(x, 0), bessel_y(x, 1))
    return tl.where(order < 0, NAN, value).to(given.dtype)

"""The error function, its relatives and their inverses."""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import (
    ERF_FAR,
    ERF_NEAR,
    ERFCX,
    ERFINV_FAR,
    ERFINV_NEAR,
    INVERSE_ROOT_PI,
    ROOT_TWO,
)
from .exponential import bounded, exp2, split_exp
from .logarithm import log
from .support import (
    INFINITY,
    add,
    clamp,
    constant,
    div,
    entry,
    flip_sign,
    fma,
    mul,
    polynomial,
    real,
    root,
    scale,
)

SATURATION = tl.constexpr((4.0, 6.0))  # from where erf rounds to 1


@kiln.jit
def erf(x):
    x = real(x)
    a = tl.abs(x)
    near = fma(polynomial(mul(a, a), ERF_NEAR), a, a)
    exponent = polynomial(add(tl.minimum(a, entry(SATURATION, x.dtype)), -1.0), ERF_FAR)
    if x.dtype == tl.float32:
        complement = tl._primitive("exp2", exponent, flush=True)
    else:
        complement = exp2(exponent)
    return flip_sign(tl.where(a > 1, add(1.0, -complement), near), x)


@kiln.jit
def wide_erfcx(a):
    """For 0 <= a <= 2^60. Times 1 + 2a, it is nearly constant in (a - 3) / (a + 3)."""
    one, three = constant(a, 1.0), constant(a, 3.0)
    t = wide.rounded(wide.over(wide.exact_sum(a, -three), wide.exact_sum(a, three)))
    return wide.over(wide.ordered_sum(one, polynomial(t, ERFCX)), wide.exact_sum(one, add(a, a)))


@kiln.jit
def gaussian(a, factor: tl.constexpr):
    """A wide m and an integer k such that e^(factor a^2) = m 2^k; the factor is a power of two."""
    a = clamp(a, 0.0, 64.0)
    high, low = wide.exact_product(mul(a, factor), a)
    return split_exp((bounded(high), low))


@kiln.jit
def erfcx(x):
    x = real(x)
    a = tl.abs(x)
    huge = div(wide.known(x, INVERSE_ROOT_PI)[0], a)
    positive = tl.where(a > 2.0**60, huge, wide.rounded(wide_erfcx(a)))
    growth, k = gaussian(a, 1.0)
    return tl.where(x < 0, add(scale(growth[0], k + 1), -positive), positive)


@kiln.jit
def erfc(x):
    x = real(x)
    a = clamp(tl.abs(x), 0.0, 64.0)
    decay, k = gaussian(a, -1.0)
    tail = scale(wide.rounded(wide.times(decay, wide_erfcx(a))), k)
    return tl.where(x < 0, add(2.0, -tail), tail)


@kiln.jit
def normcdf(x):
    x = real(x)
    a = clamp(tl.abs(x), 0.0, 64.0)
    decay, k = gaussian(a, -0.5)
    argument = wide.rounded(wide.times_narrow(wide.known(x, ROOT_TWO), mul(a, 0.5)))
    tail = scale(wide.rounded(wide.times(decay, wide_erfcx(argument))), k - 1)
    return tl.where(x > 0, add(1.0, -tail), tail)


@kiln.jit
def inverse_erf(y, tail):
    """erfinv y, given the tail 1 - |y| to full relative precision."""
    w = -log(fma(-tail, tail, add(tail, tail)))
    near = fma(polynomial(add(w, -2.0), ERFINV_NEAR), y, y)
    distance = root(-log(tail))
    far = fma(polynomial(log(mul(distance, 0.125)), ERFINV_FAR), distance, distance)
    return tl.where(w < 4, near, flip_sign(tl.where(tail == 0, INFINITY, far), y))


@kiln.jit
def erfinv(x):
    x = real(x)
    return tl.where(x == 0, x, inverse_erf(x, add(1.0, -tl.abs(x))))


@kiln.jit
def erfcinv(x):
    x = real(x)
    return inverse_erf(add(1.0, -x), tl.where(x > 1, add(2.0, -x), x))


@kiln.jit
def normcdfinv(x):
    x = real(x)
    high, low = wide.known(x, ROOT_TWO)
    value = add(0.0, -erfcinv(add(x, x)))
    return tl.where(tl.abs(value) < INFINITY, fma(value, high, mul(value, low)), value)

"""Functions of floats whose results are exact: rounding, classes, exponents and remainders."""

import kiln
import kiln.language as tl

from . import support
from .support import (
    INFINITY,
    NAN,
    add,
    constant,
    decompose,
    div,
    flip_sign,
    from_bits,
    is_finite,
    is_negative,
    mul,
    nearest,
    real,
    reals,
    scale,
    to_bits,
)


@kiln.jit
def abs(x):
    return tl.abs(x)


@kiln.jit
def floor(x):
    return tl._primitive("round", real(x), rounding="rd")


@kiln.jit
def ceil(x):
    return tl._primitive("round", real(x), rounding="ru")


@kiln.jit
def trunc(x):
    return tl._primitive("round", real(x), rounding="rz")


@kiln.jit
def rint(x):
    return nearest(real(x))


@kiln.jit
def round(x):
    """Halves go away from zero."""
    x = real(x)
    below_half = constant(x, 0.5 - 2.0 ** (-2 - x.dtype.fp_mantissa_width))
    return trunc(tl._primitive("add", x, flip_sign(below_half, x), rounding="rn"))


@kiln.jit
def llrint(x):
    return tl._convert(real(x), tl.int64, rounding="rn")


@kiln.jit
def llround(x):
    return round(x).to(tl.int64)


@kiln.jit
def saturatef(x):
    x = real(x)
    return tl.where(x > 0, tl.minimum(x, 1.0), 0.0)


@kiln.jit
def isnan(x):
    x = real(x)
    return x != x


@kiln.jit
def isinf(x):
    return tl.abs(real(x)) == INFINITY


@kiln.jit
def finitef(x):
    return is_finite(real(x))


@kiln.jit
def signbit(x):
    return is_negative(real(x)).to(tl.int32)


@kiln.jit
def copysign(x, y):
    x, y = reals(x, y)
    return flip_sign(flip_sign(x, x), y)


@kiln.jit
def nextafter(x, y):
    x, y = reals(x, y)
    outward = (x == 0) | ((y > x) == (x > 0))
    start = tl.where(x == 0, copysign(x, y), x)
    value = from_bits(to_bits(start) + tl.where(outward, 1, -1))
    return tl.where((x != x) | (y != y), NAN, tl.where(x == y, y, value))


@kiln.jit
def fdim(x, y):
    x, y = reals(x, y)
    return tl.where(x <= y, 0.0, add(x, -y))


@kiln.jit
def ldexp(x, n):
    x = real(x)
    reach: tl.constexpr = x.dtype.exponent_bias + x.dtype.fp_mantissa_width + 3
    mantissa, exponent = decompose(tl.abs(x), 1.0)
    exponent += tl.minimum(tl.maximum(n, -2 * reach), 2 * reach).to(tl.int32)
    value = scale(flip_sign(mantissa, x), tl.minimum(tl.maximum(exponent, -reach), reach))
    return tl.where((x != 0) & is_finite(x), value, x)


@kiln.jit
def ilogb(x):
    a = tl.abs(real(x))
    exponent = tl.where(a == INFINITY, 2**31 - 1, decompose(a, 1.0)[1])
    return tl.where(a > 0, exponent, -(2**31))


@kiln.jit
def logb(x):
    a = tl.abs(real(x))
    return tl.where(a == 0, -INFINITY, tl.where(is_finite(a), decompose(a, 1.0)[1].to(a.dtype), a))


@kiln.jit
def one_remainder(rest, divisor):
    """Long division of magnitudes. Each round takes off as many bits as a float can count."""
    unit = mul(decompose(divisor, 1.0)[0], 2.0 ** (2 - rest.dtype.fp_mantissa_width))
    while (rest >= divisor) & (divisor > 0) & (rest < INFINITY):
        binade = from_bits(to_bits(rest) & to_bits(constant(rest, INFINITY)))
        multiple = tl.maximum(mul(binade, unit), divisor)
        rest = support.fma(-trunc(div(rest, multiple)), multiple, rest)
        rest = tl.where(rest < 0, add(rest, multiple), rest)  # the quotient had rounded up
    return rest


@kiln.jit
def signed_remainder(rest, x, y):
    return tl.where(is_finite(x) & (tl.abs(y) > 0), flip_sign(rest, x), NAN)


@kiln.jit
def fmod(x, y):
    x, y = reals(x, y)
    return signed_remainder(tl.map_elementwise(one_remainder, tl.abs(x), tl.abs(y)), x, y)


@kiln.jit
def remainder(x, y):
    x, y = reals(x, y)
    divisor = tl.abs(y)
    rest = tl.map_elementwise(one_remainder, tl.abs(x), add(divisor, divisor))
    # What is left of an even quotient is nearest to 0, 1 or 2 divisors; ties go to 0 and 2.
    once = add(rest, -divisor)
    nearer = tl.where(add(once, once) >= divisor, add(once, -divisor), once)
    return signed_remainder(tl.where(add(rest, rest) > divisor, nearer, rest), x, y)

"""What the math functions are built from. Each helper serves fp32 and fp64 alike.

A table from `coefficients` has an entry for each precision, and is picked by an operand's type.
"""

import kiln
import kiln.language as tl

INFINITY = tl.constexpr(float("inf"))
NAN = tl.constexpr(float("nan"))


@kiln.jit
def real(x):
    """`x` as a tensor, which must be of fp32 or fp64."""
    value = x
    tl.static_assert(
        value.dtype == tl.float32 or value.dtype == tl.float64,
        "this function takes fp32 or fp64; convert with .to(tl.float32)",
    )
    return value


@kiln.jit
def alike(x, y):
    """Both operands, with the type and shape of their sum."""
    return tl.where(True, x, y), tl.where(True, y, x)


@kiln.jit
def reals(x, y):
    a, b = alike(x, y)
    return real(a), b


@kiln.jit
def constant(like, value: tl.constexpr):
    return tl.full([], value, like.dtype)


@kiln.constexpr_function
def entry(table, dtype):
    return table[1] if dtype == tl.float64 else table[0]


@kiln.jit
def fma(a, b, c):
    return tl._primitive("fma", a, b, c, rounding="rn")


@kiln.jit
def add(a, b):
    """A sum that is never fused with a product."""
    return tl._primitive("add", a, b, rounding="rn")


@kiln.jit
def mul(a, b):
    """A product that is never fused with a sum."""
    return tl._primitive("mul", a, b, rounding="rn")


@kiln.jit
def div(a, b):
    return tl._primitive("div", a, b, rounding="rn")


@kiln.jit
def root(x):
    return tl._primitive("sqrt", x, rounding="rn")


@kiln.jit
def nearest(x):
    return tl._primitive("round", x, rounding="rn")


@kiln.jit
def reciprocal(x):
    """Within 1 ulp, where `x` and the result are both normal."""
    if x.dtype == tl.float32:
        return tl._primitive("rcp", x, flush=True)
    else:
        return div(1.0, x)


@kiln.jit
def clamp(x, low: tl.constexpr, high: tl.constexpr):
    """Keeps NaN."""
    return tl.where(x < low, low, tl.where(x > high, high, x))


@kiln.jit
def polynomial(x, table: tl.constexpr):
    """The table lists the highest power first."""
    terms: tl.constexpr = entry(table, x.dtype)
    value = fma(x, terms[0], terms[1])
    for i in tl.static_range(2, len(terms)):
        value = fma(value, x, terms[i])
    return value


@kiln.jit
def to_bits(x):
    return x.to(tl.int64 if x.dtype == tl.float64 else tl.int32, bitcast=True)


@kiln.jit
def from_bits(bits):
    return bits.to(tl.float64 if bits.dtype == tl.int64 else tl.float32, bitcast=True)


@kiln.jit
def is_negative(x):
    """Also of -0."""
    return to_bits(x) < 0


@kiln.jit
def is_finite(x):
    return tl.abs(x) < INFINITY


@kiln.jit
def flip_sign(value, by):
    """`value`, negated where `by` has its sign bit set."""
    return from_bits(to_bits(value) ^ (to_bits(by) & -(1 << (by.dtype.primitive_bitwidth - 1))))


@kiln.constexpr_function
def rounder(dtype):
    """A sum with this has no fraction, and holds the whole number in its lowest bits."""
    return 1.5 * 2.0**dtype.fp_mantissa_width


@kiln.jit
def nearest_product(x, factor):
    """The whole number nearest to a small x * factor, as a float and as an int32.

    Conversions would queue for the unit that also computes exponentials and reciprocals.
    """
    offset = constant(x, rounder(x.dtype))
    total = fma(x, factor, offset)
    return add(total, -offset), (to_bits(total) - to_bits(offset)).to(tl.int32)


@kiln.jit
def power_of_two(like, exponent):
    """For the exponents of normal numbers."""
    biased = (exponent + like.dtype.exponent_bias).to(to_bits(like).dtype)
    return from_bits(biased << like.dtype.fp_mantissa_width)


@kiln.jit
def scale(x, exponent):
    """x * 2^exponent, over twice the normal range. It rounds once if `x` is near 1."""
    half = exponent >> 1
    return mul(mul(x, power_of_two(x, half)), power_of_two(x, exponent - half))


@kiln.jit
def decompose_normal(x, low: tl.constexpr):
    """m in [low, 2 low) and an int32 e such that x = m 2^e, for a normal x > 0."""
    width: tl.constexpr = x.dtype.fp_mantissa_width
    exponent = (to_bits(x) - to_bits(constant(x, low))) >> width
    return from_bits(to_bits(x) - (exponent << width)), exponent.to(tl.int32)


@kiln.jit
def decompose(x, low: tl.constexpr):
    """Likewise for any finite x > 0."""
    width: tl.constexpr = x.dtype.fp_mantissa_width
    subnormal = x < constant(x, 2.0 ** (1 - x.dtype.exponent_bias))
    mantissa, exponent = decompose_normal(tl.where(subnormal, mul(x, 2.0**width), x), low)
    return mantissa, exponent - tl.where(subnormal, width, 0)

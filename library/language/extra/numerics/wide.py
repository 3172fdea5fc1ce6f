"""Wide numbers: pairs (high, low) whose exact sum has twice the precision of their type.

None of this survives an overflow, so callers bound their operands.
"""

import kiln
import kiln.language as tl

from .support import add, constant, entry, fma, mul, reciprocal, root


@kiln.jit
def of(x):
    return x, constant(x, 0.0)


@kiln.jit
def known(like, table: tl.constexpr):
    """A constant from `coefficients`."""
    parts: tl.constexpr = entry(table, like.dtype)
    return constant(like, parts[0]), constant(like, parts[1])


@kiln.jit
def rounded(a):
    return add(a[0], a[1])


@kiln.jit
def choose(condition, a, b):
    return tl.where(condition, a[0], b[0]), tl.where(condition, a[1], b[1])


@kiln.jit
def scaled(a, factor):
    """Exact where the factor is a power of two, of either sign."""
    return mul(a[0], factor), mul(a[1], factor)


@kiln.jit
def ordered_sum(large, small):
    """Exact if `large` is zero or has the greater exponent."""
    high = add(large, small)
    return high, add(add(large, -high), small)


@kiln.jit
def exact_sum(a, b):
    high = add(a, b)
    from_b = add(high, -a)
    return high, add(add(a, add(from_b, -high)), add(b, -from_b))


@kiln.jit
def exact_product(a, b):
    high = mul(a, b)
    return high, fma(a, b, -high)


@kiln.jit
def plus(a, b):
    high, low = exact_sum(a[0], b[0])
    return ordered_sum(high, add(low, add(a[1], b[1])))


@kiln.jit
def minus(a, b):
    return plus(a, (-b[0], -b[1]))


@kiln.jit
def times(a, b):
    high, low = exact_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


@kiln.jit
def times_narrow(a, b):
    high, low = exact_product(a[0], b)
    return high, fma(a[1], b, low)


@kiln.jit
def over(a, b):
    inverse = reciprocal(b[0])
    high = mul(a[0], inverse)
    remainder = fma(-high, b[1], add(fma(-high, b[0], a[0]), a[1]))
    return high, mul(remainder, inverse)


@kiln.jit
def inverse_of(a):
    return over(of(constant(a[0], 1.0)), a)


@kiln.jit
def square_root(a):
    """For a > 0."""
    high = root(a[0])
    return high, mul(add(fma(-high, high, a[0]), a[1]), mul(reciprocal(high), 0.5))

"""The circular functions and their inverses.

An angle is first brought to a number of quarter turns and a wide rest within π/4 of zero.
"""

import kiln
import kiln.language as tl

from . import wide
from .coefficients import ASIN, ATAN, COS, HALF_PI, PI, SIN, TWO_OVER_PI, TWO_OVER_PI_WORDS
from .support import (
    INFINITY,
    add,
    constant,
    div,
    entry,
    flip_sign,
    fma,
    is_negative,
    mul,
    nearest,
    nearest_product,
    polynomial,
    real,
    reals,
    root,
    to_bits,
)

# Up to here, three terms of π/2 leave the rest accurate.
NEAR_LIMIT = tl.constexpr((2.0**16, 2.0**30))


@kiln.jit
def reduce_near(a):
    parts: tl.constexpr = entry(HALF_PI, a.dtype)
    k, quarters = nearest_product(a, entry(TWO_OVER_PI, a.dtype)[0])
    exact = fma(-k, parts[0], a)
    if a.dtype == tl.float32:
        high = fma(-k, parts[2], fma(-k, parts[1], exact))
        low = mul(high, 0.0)
    else:
        second = wide.exact_product(-k, constant(a, parts[1]))
        high, low = wide.plus(wide.of(exact), (second[0], fma(-k, parts[2], second[1])))
    return quarters, high, low


@kiln.jit
def table_word(words: tl.constexpr, index, offset: tl.constexpr, dtype: tl.constexpr):
    word = tl.full([], words[offset], dtype)
    for i in tl.static_range(1, len(words) - 3):
        word = tl.where(index == i, tl.full([], words[offset + i], dtype), word)
    return word


@kiln.jit
def turns_window(like, position, offset: tl.constexpr):
    """The word as wide as `like` that starts `position` bits and `offset` words into the table."""
    words: tl.constexpr = entry(TWO_OVER_PI_WORDS, like.dtype)
    width: tl.constexpr = like.dtype.primitive_bitwidth
    dtype: tl.constexpr = tl.get_int_dtype(width, False)
    index, shift = position.to(tl.uint32) // width, position.to(dtype) % width
    first, following = (
        table_word(words, index, offset, dtype),
        table_word(words, index, offset + 1, dtype),
    )
    return (first << shift) | ((following >> 1) >> (width - 1 - shift))


@kiln.jit
def reduce_far_single(a):
    """Multiplies the mantissa by just those 96 bits of 2/π that matter modulo 4, in integers."""
    bits = to_bits(a).to(tl.uint32)
    mantissa = (bits & ((1 << 23) - 1)) | (1 << 23)
    position = (bits >> 23) - (127 + 23) + 30
    top = mantissa.to(tl.uint64) * turns_window(a, position, 1)
    top += tl.umulhi(mantissa, turns_window(a, position, 2))
    top += (mantissa * turns_window(a, position, 0)).to(tl.uint64) << 32
    rest = (top << 2).to(tl.int64).to(tl.float64) * (HALF_PI[1][0] * 2.0**-64)
    return ((top + (1 << 61)) >> 62).to(tl.int32), rest.to(tl.float32), constant(a, 0.0)


@kiln.jit
def reduce_far_double(a):
    """Likewise, with 192 bits."""
    bits = to_bits(a)
    mantissa = ((bits & ((1 << 52) - 1)) | (1 << 52)).to(tl.uint64)
    position = (bits >> 52).to(tl.int32) - (1023 + 52) + 62
    middle_word = turns_window(a, position, 1)
    from_last = tl._primitive("mulhi", mantissa, turns_window(a, position, 2))
    middle = mantissa * middle_word + from_last
    top = mantissa * turns_window(a, position, 0) + tl._primitive("mulhi", mantissa, middle_word)
    top += (middle < from_last).to(tl.uint64)

    # The top two bits count quarter turns. The rest, read as signed, is the nearest way to one.
    quarters = ((top + (1 << 61)) >> 62).to(tl.int32)
    leading = ((top << 2).to(tl.int64) >> 12).to(tl.float64) * 2.0**-52
    following = (((top & 1023) << 42) | (middle >> 22)).to(tl.float64) * 2.0**-104
    last = (middle & ((1 << 22) - 1)).to(tl.float64) * 2.0**-126
    fraction = wide.plus(wide.of(leading), (following, last))
    high, low = wide.times(fraction, wide.known(leading, HALF_PI))
    high, low = wide.ordered_sum(high, low)
    return quarters, high, low


@kiln.jit
def reduce_one(a):
    quarters, high, low = reduce_near(a)
    if (a > entry(NEAR_LIMIT, a.dtype)) & (a < INFINITY):
        quarters, high, low = (
            reduce_far_single(a) if a.dtype == tl.float32 else reduce_far_double(a)
        )
    return quarters, high, low


@kiln.jit
def reduce_radians(a):
    """For a >= 0. Mapped, so that only the threads with a huge angle take the long way."""
    quarters, high, low = tl.map_elementwise(reduce_one, a)
    return quarters, (high, low) if a.dtype == tl.float64 else wide.of(high)


@kiln.jit
def reduce_half_turns(a):
    # Numbers this large are all even.
    a = tl.where(a < 2.0 ** (a.dtype.fp_mantissa_width + 1), a, mul(a, 0.0))
    k = nearest(add(a, a))
    quarters = k.to(to_bits(a).dtype).to(tl.int32)
    return quarters, wide.times_narrow(wide.known(a, PI), fma(k, -0.5, a))


@kiln.jit
def tails(angle):
    """s and c such that the sine is angle[0] + s and the cosine is 1 + c."""
    high, low = angle
    square = mul(high, high)
    sine = fma(mul(polynomial(square, SIN), square), high, low)
    return sine, fma(polynomial(square, COS), square, mul(-high, low))


@kiln.jit
def sine_of(quarters, angle):
    sine, cosine = tails(angle)
    value = tl.where((quarters & 1) == 0, add(angle[0], sine), add(cosine, 1.0))
    return tl.where((quarters & 2) == 0, value, add(0.0, -value))  # zero stays positive


@kiln.jit
def sin(x):
    x = real(x)
    quarters, angle = reduce_radians(tl.abs(x))
    return flip_sign(sine_of(quarters, angle), x)


@kiln.jit
def cos(x):
    quarters, angle = reduce_radians(tl.abs(real(x)))
    return sine_of(quarters + 1, angle)


@kiln.jit
def sinpi(x):
    x = real(x)
    quarters, angle = reduce_half_turns(tl.abs(x))
    return flip_sign(sine_of(quarters, angle), x)


@kiln.jit
def cospi(x):
    quarters, angle = reduce_half_turns(tl.abs(real(x)))
    return sine_of(quarters + 1, angle)


@kiln.jit
def tan(x):
    x = real(x)
    quarters, angle = reduce_radians(tl.abs(x))
    sine_tail, cosine_tail = tails(angle)
    sine = wide.ordered_sum(angle[0], sine_tail)
    cosine = wide.ordered_sum(constant(x, 1.0), cosine_tail)
    even = (quarters & 1) == 0
    value = wide.rounded(
        wide.over(wide.choose(even, sine, cosine), wide.choose(even, cosine, sine))
    )
    return flip_sign(tl.where(even, value, -value), x)


@kiln.jit
def from_constant(table: tl.constexpr, head, tail):
    """The constant, less head and tail."""
    high, low = wide.known(head, table)
    return add(add(high, -head), add(low, -tail))


@kiln.jit
def angle_of(rise, run):
    """The angle in [0, π/2] of a point whose coordinates are not negative."""
    steep = rise > run
    slope = div(tl.where(steep, run, rise), tl.where(steep, rise, run))
    square = mul(slope, slope)
    tail = mul(mul(polynomial(square, ATAN), square), slope)
    return tl.where(steep, from_constant(HALF_PI, slope, tail), add(slope, tail))


@kiln.jit
def atan(x):
    x = real(x)
    return flip_sign(angle_of(tl.abs(x), constant(x, 1.0)), x)


@kiln.jit
def atan2(y, x):
    y, x = reals(y, x)
    rise, run = tl.abs(y), tl.abs(x)
    angle = tl.where(rise == run, mul(wide.known(x, PI)[0], 0.25), angle_of(rise, run))
    angle = tl.where((rise == 0) & (run == 0), 0.0, angle)
    angle = tl.where(is_negative(x), from_constant(PI, angle, constant(x, 0.0)), angle)
    return flip_sign(angle, y)


@kiln.jit
def reduced_asin(a):
    """A head and tail that add up to asin a below 1/2, and to acos a above."""
    far = a > 0.5
    square = tl.where(far, fma(a, -0.5, 0.5), mul(a, a))
    head = tl.where(far, mul(root(square), 2.0), a)
    return far, head, mul(mul(polynomial(square, ASIN), square), head)


@kiln.jit
def asin(x):
    x = real(x)
    far, head, tail = reduced_asin(tl.abs(x))
    return flip_sign(tl.where(far, from_constant(HALF_PI, head, tail), add(head, tail)), x)


@kiln.jit
def acos(x):
    x = real(x)
    far, head, tail = reduced_asin(tl.abs(x))
    outer = tl.where(x > 0, add(head, tail), from_constant(PI, head, tail))
    return tl.where(far, outer, from_constant(HALF_PI, flip_sign(head, x), flip_sign(tail, x)))

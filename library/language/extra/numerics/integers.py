"""Functions of integers and of bit patterns."""

import kiln
import kiln.language as tl

from .support import alike


@kiln.jit
def word(x):
    """`x` as a tensor, which must be of integers of 32 or 64 bits."""
    value = x
    tl.static_assert(
        value.dtype.is_int() and value.dtype.primitive_bitwidth >= 32,
        "this function takes integers of 32 or 64 bits",
    )
    return value


@kiln.jit
def words(x, y):
    a, b = alike(x, y)
    return word(a), b


@kiln.jit
def clz(x):
    return tl._primitive("clz", word(x)).to(tl.int32)


@kiln.jit
def popc(x):
    return tl._primitive("popc", word(x)).to(tl.int32)


@kiln.jit
def brev(x):
    return tl._primitive("brev", word(x))


@kiln.jit
def ffs(x):
    return tl.where(word(x) == 0, 0, clz(brev(x)) + 1)


@kiln.jit
def mulhi(x, y):
    x, y = words(x, y)
    return tl._primitive("mulhi", x, y)


@kiln.jit
def mul24(x, y):
    x, y = words(x, y)
    return ((x << 8) >> 8) * ((y << 8) >> 8)


@kiln.jit
def sad(x, y, z):
    x, y = words(x, y)
    return tl.maximum(x, y) - tl.minimum(x, y) + word(z).to(x.dtype)


@kiln.jit
def hadd(x, y):
    x, y = words(x, y)
    return (x & y) + ((x ^ y) >> 1)


@kiln.jit
def rhadd(x, y):
    x, y = words(x, y)
    return (x | y) - ((x ^ y) >> 1)


@kiln.jit
def join_halves(high, low):
    return (word(high).to(tl.int64) << 32) | word(low).to(tl.uint32).to(tl.int64)


@kiln.jit
def byte_perm(x, y, selector):
    """Each of the selector's four low digits picks one of the eight bytes of y and x."""
    source = join_halves(y, x)
    value = 0
    for i in tl.static_range(4):
        picked = source >> (((word(selector) >> 4 * i) & 7) * 8).to(tl.int64)
        value |= (picked.to(tl.int32) & 255) << 8 * i
    return value


@kiln.jit
def int_as_float(x):
    return word(x).to(tl.float32, bitcast=True)


@kiln.jit
def float_as_int(x):
    return tl.cast(x, tl.int32, bitcast=True)


@kiln.jit
def longlong_as_double(x):
    return word(x).to(tl.float64, bitcast=True)


@kiln.jit
def double_as_longlong(x):
    return tl.cast(x, tl.int64, bitcast=True)


@kiln.jit
def hiloint2double(high, low):
    return longlong_as_double(join_halves(high, low))


@kiln.jit
def double2hiint(x):
    return (double_as_longlong(x) >> 32).to(tl.int32)


@kiln.jit
def double2loint(x):
    return double_as_longlong(x).to(tl.int32)

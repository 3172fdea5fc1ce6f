"""Rules that combine a tile's elements."""

import math

from .operands import convert, small, subject, tame, whole_operand, with_extent
from .program import FLOATS, INTEGERS, NUMBERS, TILES, Value, rule


def summable(p, x):
    """`x` in a form whose sums are the same in any order."""
    return x if x.dtype in INTEGERS else small(x, p.choice(["float32", "float32", "float64"]))


def orderable(x):
    return Value(tame(x), x.shape, x.dtype) if x.dtype in FLOATS else x


@rule(6)
def reduce(p):
    x = subject(p, NUMBERS, TILES)
    axis, keeps = p.randrange(len(x.shape)), p.chance(0.4)
    shape = with_extent(x.shape, axis, *[1] * keeps)
    name = p.choice(["sum", "sum", "max", "min", "argmax", "argmin", "xor_sum"])
    x = {"sum": summable(p, x), "xor_sum": convert(x, "int32")}.get(name) or orderable(x)
    if name in ("sum", "max") and p.chance(0.2):
        p.define(f"tl.{name}({x})", (), x.dtype)
    elif name == "min" and p.chance(0.3):
        pair = f"({x}, {whole_operand(p, x.shape, 'int32')})"
        combine = "lambda a, b, c, d: (tl.where(a < c, a, c), b + d)"
        at = p.randrange(2)
        text = f"tl.reduce({pair}, {axis}, {combine}, keep_dims={keeps})[{at}]"
        p.define(text, shape, (x.dtype, "int32")[at])
    else:
        dtype = "int32" if name.startswith("arg") else x.dtype
        p.define(f"tl.{name}({x}, {axis}, keep_dims={keeps})", shape, dtype)


@rule(3)
def scan(p):
    x = subject(p, NUMBERS, TILES)
    axis, reverse = p.randrange(len(x.shape)), p.chance(0.3)
    if p.chance(0.6):
        x = summable(p, x)
        p.define(f"tl.cumsum({x}, {axis}, reverse={reverse})", x.shape, x.dtype)
        return
    # Composing affine maps is associative but does not commute.
    maps = f"({convert(x, 'int32')} | 1, {whole_operand(p, x.shape, 'int32')})"
    compose = "lambda a, b, c, d: (a * c, b * c + d)"
    text = f"tl.associative_scan({maps}, {axis}, {compose}, reverse={reverse})[1]"
    p.define(text, x.shape, "int32")


@rule(1)
def sort_or_count(p):
    x = subject(p, NUMBERS, (1, 2), lambda shape: math.prod(shape) <= 256)
    if len(x.shape) == 1 and p.chance(0.6):
        bins = p.choice([2, 32, 64, p.choice(p.extents)])
        p.define(f"tl.histogram({convert(x, 'int32')} & 63, {bins})", (bins,), "int32")
    elif p.chance(0.3):
        count = p.randint(1, x.shape[-1])
        largest = f"tl.cast(tl.topk({orderable(x)}, {count}), tl.{x.dtype})"
        p.define(largest, (*x.shape[:-1], count), x.dtype)
    else:
        p.define(f"tl.sort({orderable(x)}, descending={p.chance(0.5)})", x.shape, x.dtype)


@rule(1)
def combine_with_a_loop(p):
    """Euclid's subtractions would never end for a zero, such as padding may hold."""
    x = subject(p, ranks=TILES, fits=lambda shape: math.prod(shape) <= 256)
    axis, tiles = p.randrange(len(x.shape)), f"(({convert(x, 'int32')} & 2) * 3 + 6,)"
    step = "    a, b = tl.minimum(a, b), tl.abs(a - b)"
    divisor = p.function("a, b", "while a != b:", step, "return a")
    if p.chance(0.5):
        text = f"tl.associative_scan({tiles}, {axis}, {divisor}, reverse={p.chance(0.5)})[0]"
        p.define(text, x.shape, "int32")
    else:
        text = f"tl.reduce({tiles}, {axis}, {divisor}, keep_dims=False)[0]"
        p.define(text, with_extent(x.shape, axis), "int32")

"""Rules that move a tile's elements."""

import math

import numpy as np

from .operands import operand, subject, whole_operand, with_extent
from .program import MAX_ELEMENTS, TILES, rule


def any_factors(p, number):
    factors = [number]
    for _ in range(p.randrange(3)):
        last = factors.pop()
        divisor = p.choice([d for d in range(1, last + 1) if last % d == 0])
        factors += [divisor, last // divisor]
    return tuple(factors)


@rule(4)
def rearrange(p):
    x = subject(p, ranks=TILES)
    rank, axis = len(x.shape), p.randint(0, len(x.shape))
    if rank < 3 and p.chance(0.4):
        extent = p.choice([1, *(n for n in p.extents if n * math.prod(x.shape) <= MAX_ELEMENTS)])
        shape = (*x.shape[:axis], extent, *x.shape[axis:])
        p.define(f"tl.broadcast_to(tl.expand_dims({x}, {axis}), {shape})", shape, x.dtype)
    elif p.chance(0.4):
        shape = any_factors(p, math.prod(x.shape))
        p.define(f"tl.reshape({x}, {shape})", shape, x.dtype)
    elif p.chance(0.15):
        p.define(f"tl.flip({x}, {axis % rank})", x.shape, x.dtype)
    else:
        order = tuple(p.sample(range(rank), rank))
        p.define(f"tl.permute({x}, {order})", [x.shape[d] for d in order], x.dtype)


@rule(2)
def join_or_split(p):
    x = subject(p, ranks=(1, 2))
    y = whole_operand(p, x.shape, x.dtype)
    if math.prod(x.shape) <= MAX_ELEMENTS // 2 and p.chance(0.5):
        name = p.choice(["join", "join", "interleave"])
        shape = (*x.shape, 2) if name == "join" else (*x.shape[:-1], 2 * x.shape[-1])
        p.define(f"tl.{name}({x}, {y})", shape, x.dtype)
    elif x.shape[-1] % 2:
        p.define(f"tl.split(tl.join({x}, {y}) + 0 > 1)[1]", x.shape, "int1")
    else:
        half = (*x.shape[:-1], x.shape[-1] // 2)
        p.define(f"tl.split(tl.reshape({x}, {(*half, 2)}))[{p.randrange(2)}]", half, x.dtype)


def any_index(p, shape):
    """An index, and the shape that it selects."""
    parts, selected = [], []
    for extent in shape:
        start, half = p.randrange(extent), max(extent // 2, 1)
        forms = [":", ":", f":{half}", f"-{half}:", f"{start % 2}::2", "::-1", f"{start}::-3"]
        forms += [f"{start}:{p.randint(start + 1, extent)}", f"{start}", f"{start - extent}", None]
        part = p.choice(forms)
        selected += eval(f"line[{part or 0}].shape", {"line": np.empty(extent)})
        parts.append(part or f"{operand(p, (), 'int32')} % {extent}")
    return ", ".join(parts), tuple(selected)


@rule(3)
def index(p):
    x = subject(p, ranks=TILES)
    parts, shape = any_index(p, x.shape)
    if p.chance(0.6):
        p.define(f"({x})[{parts}]", shape, x.dtype)
        return
    part, name = operand(p, shape, x.dtype), p.fresh("v")
    p.emit(f"{name} = tl.cast({x}, tl.{x.dtype})", f"{name}[{parts}] = {part}")
    p.add(name, x.shape, x.dtype)


@rule(2)
def concatenate_or_gather(p):
    x = subject(p, ranks=TILES, fits=lambda shape: math.prod(shape) <= MAX_ELEMENTS // 4)
    axis = p.randrange(len(x.shape))
    extent = p.choice([n for n in (x.shape[axis], *p.extents) if n <= 3 * x.shape[axis]])
    shape = with_extent(x.shape, axis, extent)
    if p.chance(0.5):
        text = f"tl.cat({x}, {whole_operand(p, shape, x.dtype)}, dim={axis})"
        p.define(text, with_extent(shape, axis, extent + x.shape[axis]), x.dtype)
    else:
        positions = f"({whole_operand(p, shape, 'int32')} & 1023) % {x.shape[axis]}"
        p.define(f"tl.gather({x}, {positions}, {axis})", shape, x.dtype)

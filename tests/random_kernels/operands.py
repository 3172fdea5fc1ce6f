"""Addresses, loads, stores, and values of a wanted form.

Every result is exact, so that one wrong bit shows: operands are first brought into a range in which
the operation has only one right answer.
"""

import math

from .program import FLOATS, INTEGERS, Buffer, Value, broadcasts


def along(text, axis, rank):
    index = ", ".join(":" if d == axis else "None" for d in range(rank))
    return f"({text})[{index}]" if rank > 1 else f"({text})"


def permuted_range(p, extent):
    """Each of 0 to extent - 1, once."""
    line = f"tl.arange(0, {extent})"
    forms = [line] * 6 + [f"{extent - 1} - {line}", f"tl.arange(7, {extent + 7}) - 7"]
    form = p.choice([*forms, None])
    return form or f"({line} + {p.integer(p.choice([3, 4, 16]))}) % {p.integer(extent)}"


def any_range(p, extent):
    """Small values, never negative, of the kinds that an analysis of addresses could get wrong."""
    if p.chance(0.7):
        return permuted_range(p, extent)
    line, shift, unit = f"tl.arange(0, {extent})", p.choice([4, 5, 16]), p.choice([2, 3, 4, 16])
    first = p.choice(["tl.program_id(0)", "tl.cast(tl.program_id(0), tl.int64)"])
    counter, period = f"({first} * {extent} + {line})", p.choice([16, 32, 7])
    return p.choice(
        [
            f"({line} - {shift}) // {unit} + 16",
            f"({line} - {shift}) % {unit} + 16",
            f"({line} + {shift}) // {unit} * {unit} + {line} % {unit}",
            f"{line} ^ {shift}",
            f"({line} >> 1) + ({line} & {unit})",
            f"tl.minimum({line}, {shift})",
            f"tl.where({line} < {shift}, {line}, {line} + {unit})",
            f"tl.cast(tl.cast({line} + 120, tl.int8), tl.int32) & 31",
            f"tl.cast({line}, tl.int64) + {shift}",
            f"({counter} + {p.integer(p.choice([0, 16, 5]))}) % {p.integer(period)}",
            f"{counter} // {p.integer(period)} + {counter} % {p.integer(period)}",
        ]
    )


def offsets(p, shape, line):
    """With `permuted_range` as `line`, no two elements or programs share an offset."""
    order = list(range(len(shape)))[::-1]
    if p.chance(0.3):
        p.shuffle(order)
    stride, terms = p.choice([1] * 7 + [2]), []
    for axis in order:
        terms.append(f"{along(line(p, shape[axis]), axis, len(shape))} * {p.integer(stride)}")
        stride *= shape[axis] + p.choice([0, 0, 0, 1, -shape[axis] % 16])
    terms.append(f"tl.program_id(0) * {p.integer(stride)}")
    if p.chance(0.3):
        terms.append(p.integer(p.choice([1, 2, 4, 16])))
    p.shuffle(terms)
    return " + ".join(terms) if p.chance(0.5) else f"({' + '.join(terms)})"


def dense_offsets(shape):
    lines = (along(f"tl.arange(0, {n})", axis, len(shape)) for axis, n in enumerate(shape))
    return " + ".join(f"{it} * {math.prod(shape[axis + 1 :])}" for axis, it in enumerate(lines))


def mask(p, shape):
    if not shape or p.chance(0.25):
        if p.options["wide_addresses"]:  # an ordering would see data that has not wrapped
            return f"{operand(p, shape, 'uint8')} > 99"
        return operand(p, shape, "int1").text
    terms = []
    for axis in p.sample(range(len(shape)), p.randint(1, len(shape))):
        bound = p.integer(p.choice([p.randint(0, shape[axis]), shape[axis] // 16 * 16]))
        comparison = p.choice(["<", "<", "<", "<=", ">=", ">", "!="])
        terms.append(along(f"tl.arange(0, {shape[axis]}) {comparison} {bound}", axis, len(shape)))
    return p.choice([" & ", " & ", " | "]).join(terms)


def loop_offset(p):
    indices = [value for value in p.visible() if value.text.startswith("i")]
    if not indices or p.chance(0.3):
        return ""
    return f" + ({p.choice(indices)} + 16) * {p.integer(p.choice([1, 16, 64]))}"


def load(p, shape, dtype, is_small=False):
    pointer = p.argument(Buffer(dtype, is_small, is_aligned=p.chance(0.85)))
    arguments = f"{pointer} + {offsets(p, shape, any_range)}{loop_offset(p)}"
    if p.chance(0.4):
        arguments += f", {mask(p, shape)}" + p.choice(["", ", 0", ", 1"])
    if p.chance(0.1):
        arguments += p.choice([", cache_modifier='.cg'", ", eviction_policy='evict_last'"])
    return p.define(f"tl.load({arguments})", shape, dtype)


def store(p, value, is_approximate=False):
    pointer = p.argument(Buffer(value.dtype, False, p.chance(0.85), is_approximate))
    guard = f", {mask(p, value.shape)}" if p.chance(0.25) else ""
    p.emit(f"tl.store({pointer} + {offsets(p, value.shape, permuted_range)}, {value}{guard})")


def tame(value):
    """A finite float of a size that every integer type holds."""
    return f"tl.where(tl.abs({value}) < 100, {value}, 1)"


def convert(value, dtype):
    text = value.text
    if value.dtype == dtype:
        return value
    if value.dtype in FLOATS and dtype in INTEGERS:
        text = f"tl.abs({tame(value)})" if dtype.startswith("u") else tame(value)
    elif dtype == "bfloat16":  # NumPy rounds twice on the way from wider types
        text = f"tl.cast({text}, tl.float32)"
    return Value(f"tl.cast({text}, tl.{dtype})", value.shape, dtype)


def small(value, dtype):
    """Whole numbers from -3 to 3."""
    text = f"tl.cast({convert(value, 'int32')} % 4, tl.{dtype})"
    return Value(text, value.shape, dtype)


def operand(p, shape, dtype):
    """A value of this type that broadcasts to the shape."""
    fitting = [value for value in p.visible() if broadcasts(value.shape, shape)]
    largest = [value for value in fitting if value.shape == shape]
    if fitting and p.chance(0.75):
        value = p.recent(largest if largest and p.chance(0.7) else fitting)
    elif dtype == "int1":  # a load's own mask would ask for another
        value = Value("(tl.program_id(0) != 1)", (), dtype)
    else:
        value = load(p, tuple(p.choice([1, n, n]) for n in shape), dtype)
        p.used.add(value.text)
    if dtype == "int1" and value.dtype != dtype:
        return Value(f"({value} > 1)", value.shape, dtype)
    return convert(value, dtype)


def whole_operand(p, shape, dtype):
    value = operand(p, shape, dtype)
    return Value(f"tl.broadcast_to({value}, {shape})", shape, dtype) if shape else value


def subject(p, dtypes=None, ranks=(0, 1, 2, 3), fits=lambda shape: True):
    """A value to work on, converted to one of `dtypes` if it has none of them."""
    fitting = [value for value in p.visible() if len(value.shape) in ranks and fits(value.shape)]
    if fitting and p.chance(0.9):
        value = p.recent(fitting)
    else:
        shape = p.any_shape(ranks)
        shape = shape if fits(shape) else (4, 8, 2)[: len(shape)]
        value = p.recent([load(p, shape, p.any_dtype(dtypes))])
    return value if not dtypes or value.dtype in dtypes else convert(value, p.any_dtype(dtypes))


def with_extent(shape, axis, *extent):
    return (*shape[:axis], *extent, *shape[axis + 1 :])

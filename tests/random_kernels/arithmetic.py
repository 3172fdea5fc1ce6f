"""Rules that work element by element."""

from .operands import convert, mask, operand, small, store, subject, tame
from .program import FLOATS, INTEGERS, NUMBERS, TILES, Value, item_bytes, rule


@rule(1)
def make_constant(p):
    shape, dtype = p.any_shape(TILES), p.any_dtype(NUMBERS)
    text = f"tl.full({shape}, {p.choice([0, 1, 2, 127])}, tl.{dtype})"
    p.define(p.choice([text, f"{text} + tl.cast(tl.num_programs(0), tl.{dtype})"]), shape, dtype)


@rule(8)
def integer_arithmetic(p):
    x = subject(p, INTEGERS)
    y = operand(p, x.shape, x.dtype) if p.chance(0.7) else p.choice([0, 1, 2, 7, 16, 127])
    divisor = p.choice([f"({y} & 63 | 1)", 2, 3, 8, 100])
    forms = [f"{x} {op} {y}" for op in "+-*&|^"] + [f"{y} - {x}", f"~{x}", f"-{x}", f"{x} ** 3"]
    forms += [f"{x} // {divisor}", f"{x} % {divisor}", f"{x} << ({y} & 7)", f"{x} >> ({y} & 7)"]
    forms += [f"tl.abs({x})", f"{x} ** ({y} & 7)"]
    if isinstance(y, Value):
        forms += [f"tl.minimum({x}, {y})", f"tl.maximum({x}, {y})"]
    p.define(p.choice(forms), x.shape, x.dtype)


@rule(2)
def bit_tricks(p):
    x = convert(subject(p), "int32")
    y = operand(p, x.shape, "int32")
    unsigned = f"{convert(x, 'uint32')}, {convert(y, 'uint32')}"
    assembly = f"'add.s32 $0, $1, $2;', '=r,r,r', [{x}, {y}], tl.int32, True, 1"
    forms = [f"libdevice.{name}({x})" for name in ("clz", "popc", "brev")]
    forms += [f"tl.umulhi({unsigned})"]
    forms += [f"tl.inline_asm_elementwise({assembly})"] * p.target.startswith("sm_")
    forms += [f"tl.map_elementwise(lambda a, b: a ^ b if a > b else a, {x}, {y})"] * bool(x.shape)
    forms += [f"tl.multiple_of({x} * 4, {[4] * max(len(x.shape), 1)})"]
    p.define(p.choice(forms), x.shape, "int32")


@rule(7)
def float_arithmetic(p):
    x = subject(p, FLOATS)
    y = operand(p, x.shape, x.dtype)
    # A product that may fuse with a sum has two right answers, unless it is exact.
    factor = p.choice([2, -1, f"tl.where({y} > 0, tl.cast(1, tl.{x.dtype}), 0)"])
    product = f"{tame(x)} * {factor}" if p.options["enable_fp_fusion"] else f"{x} * {y}"
    forms = [f"{x} + {y}", f"{x} - {y}", product, f"-{x}", f"tl.abs({x})", f"{x} + 0.375"]
    forms += [f"tl.minimum({x}, {y})", f"tl.maximum({x}, {y})"]
    forms += [f"tl.clamp({tame(x)}, -2.0, 3.5)"]
    if x.dtype in ("float32", "float64"):
        forms += [f"tl.maximum({x}, {y}, propagate_nan=tl.PropagateNan.ALL)"]
    if x.dtype == "float32":
        forms += [f"tl.floor({x})", f"tl.ceil({x})", f"tl.sqrt_rn(tl.abs({x}) + 1)"]
        forms += [f"tl.div_rn({x}, tl.abs({y}) + 1)"]
        forms += [f"tl.fma({small(x, x.dtype)}, {small(y, x.dtype)}, {x})"]
    p.define(p.choice(forms), x.shape, x.dtype)


@rule(3)
def approximation(p):
    x = f"(tl.abs({tame(value := convert(subject(p), 'float32'))}) * 0.03125 + 0.25)"
    names = ["tl.exp2", "tl.exp", "tl.log", "tl.rsqrt", "tl.sqrt", "tl.sin", "tl.sigmoid", "3 / "]
    names += [f"libdevice.fast_{name}f" for name in ("log2", "sin", "cos", "tanh")]
    names += ["libdevice.tanh", "libdevice.log1p", "libdevice.atan"]
    store(p, Value(f"{p.choice(names)}({x})", value.shape, "float32"), is_approximate=True)


@rule(4)
def compare_and_select(p):
    x = subject(p, NUMBERS)
    y = operand(p, x.shape, x.dtype)
    if p.chance(0.5):
        p.define(f"tl.where({mask(p, x.shape)}, {x}, {y})", x.shape, x.dtype)
        return
    text = f"({x} {p.choice(['<', '<=', '>', '>=', '==', '!='])} {y})"
    other = operand(p, x.shape, "int1")
    p.define(p.choice([text, f"~{text}", f"{text} {p.choice('&|^')} {other}"]), x.shape, "int1")


@rule(3)
def cast(p):
    x = subject(p)
    bits = 8 * item_bytes(x.dtype)
    if x.dtype in FLOATS and p.chance(0.2):  # NaNs and the sign of zero are left open
        exact = f"tl.where(({x} == {x}) & ({x} != 0), {x}, 1)"
        p.define(f"tl.cast({exact}, tl.int{bits}, bitcast=True)", x.shape, f"int{bits}")
    elif x.dtype in FLOATS[:3] and p.chance(0.3):
        p.define(f"tl.cast({tame(x)}, tl.{p.any_fp8()})", x.shape, x.dtype)
    else:
        dtype = p.choice([*NUMBERS, "int1"])
        p.define(convert(x, dtype), x.shape, dtype)


@rule(1)
def map_with_a_loop(p):
    """It would never end for a zero, such as padding may hold."""
    x = convert(subject(p, ranks=TILES), "int32")
    odd_part = p.function("a", "while a & 1 == 0:", "    a = a >> 1", "return a")
    p.define(f"tl.map_elementwise({odd_part}, {x} | 8)", x.shape, "int32")

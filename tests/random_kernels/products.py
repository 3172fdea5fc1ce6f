"""Rules for matrix products. Operands are small whole numbers, so sums are exact."""

from .operands import dense_offsets, load, operand, small, subject, whole_operand
from .program import Buffer, Value, item_bytes, rule

ACCUMULATORS = {"int8": "int32", "float64": "float64"}


def any_types(p):
    """Of the operands, and of their product."""
    dtype = p.choice(
        ["float16"] * 6 + ["bfloat16", "float32", "int8", p.any_fp8()] * 2 + ["float64"]
    )
    return dtype, ACCUMULATORS.get(dtype, "float32")


def extents(p, *usual):
    return p.choice([*usual, *usual, *(extent for extent in p.extents if extent <= 176)])


def whole_numbers(value, dtype):
    if not dtype.startswith("float8"):
        return small(value, dtype)
    return Value(f"tl.cast({small(value, 'float32')}, tl.{dtype})", value.shape, dtype)


@rule(3)
def product_of_tiles(p):
    dtype, total = any_types(p)
    a = subject(p, ranks=(2, 2, 2, 3), fits=lambda shape: max(shape) <= 96)
    *batch, m, k = a.shape
    n = extents(p, 16, 32, 64) if not batch else p.choice([8, 16, 5])
    if p.chance(0.5) and not dtype.startswith("float8"):
        b = p.recent([load(p, (*batch, k, n), dtype, is_small=True)])
    else:
        b = whole_numbers(whole_operand(p, (*batch, k, n), "int32"), dtype)
    shape, options = (*batch, m, n), ""
    if dtype == "float32":
        options = f", input_precision='{p.choice(['ieee', 'tf32', 'tf32x3'])}'"
    elif dtype == "float16" and p.chance(0.2):
        total, options = dtype, ", out_dtype=tl.float16"
    start = f", {small(whole_operand(p, shape, total), total)}" if p.chance(0.4) else ""
    p.define(f"tl.dot({whole_numbers(a, dtype)}, {b}{start}{options})", shape, total)


class Matrix:
    """An operand that a loop reads block by block along `k_axis`, in one of the usual ways.

    Along the other axis it has `tiles` blocks, of which the last may be cut short.
    """

    def __init__(self, p, dtype, block, k_axis, depth, tiles=1):
        self.p, self.name = p, p.fresh("m")
        self.is_transposed = p.chance(0.4)
        self.block = block[::-1] if self.is_transposed else block
        self.k_axis = k_axis ^ self.is_transposed
        size = [tiles * n - p.choice([0, 0, min(3, n - 1), n // 32 * 16]) for n in self.block]
        size[self.k_axis] = depth
        self.is_whole = [n % unit == 0 for n, unit in zip(size, self.block)]
        ways = ["pointers", "advancing", "advancing", "block pointer"]
        self.way = p.choice(ways + ["descriptor"] * 2 * (self.block[1] * item_bytes(dtype) >= 16))
        is_aligned = self.way == "descriptor" or p.chance(0.9)
        buffer = Buffer(dtype, is_small=True, is_aligned=is_aligned)
        stride = size[1] + (-size[1] % 16 if is_aligned else 1)
        if self.way == "descriptor":
            self.name = p.descriptor(buffer, size, [stride, 1], self.block)
            return
        self.base, self.stride = p.argument(buffer), p.integer(stride)
        self.size = [p.integer(extent) for extent in size]
        self.wraps = p.chance(0.2)  # round the edge that is not K's, in place of a mask

    def corner(self, k):
        across = f"{self.tile} * {self.block[1 - self.k_axis]}"
        return [across, k] if self.k_axis else [k, across]

    def indices(self, k):
        lines = [f"({at} + tl.arange(0, {n}))" for at, n in zip(self.corner(k), self.block)]
        if self.wraps:
            lines[1 - self.k_axis] = f"({lines[1 - self.k_axis]} % {self.size[1 - self.k_axis]})"
        return f"{lines[0]}[:, None]", f"{lines[1]}[None, :]"

    def addresses(self, k):
        rows, columns = self.indices(k)
        return f"{self.base} + {rows} * {self.stride} + {columns}"

    def start(self, tile):
        self.tile = tile
        if self.way == "advancing":
            self.p.emit(f"{self.name} = {self.addresses(0)}")
        elif self.way == "block pointer":
            tensor = f"{self.base}, [{', '.join(self.size)}], [{self.stride}, 1]"
            window = f"[{', '.join(map(str, self.corner(0)))}], {self.block}, (1, 0)"
            self.p.emit(f"{self.name} = tl.make_block_ptr({tensor}, {window})")

    def guard(self, k):
        bounds = [f"({i} < {n})" for i, n in zip(self.indices(k), self.size)]
        if self.p.chance(0.5):
            bounds[self.k_axis] = (
                f"({self.indices(0)[self.k_axis]} < {self.size[self.k_axis]} - {k})"
            )
        is_needed = [not is_whole or self.p.chance(0.5) for is_whole in self.is_whole]
        is_needed[1 - self.k_axis] &= not self.wraps
        bounds = [bound for bound, needed in zip(bounds, is_needed) if needed]
        return f", {' & '.join(bounds)}, 0.0" if bounds else ""

    def read(self, k):
        if self.way == "descriptor":
            text = f"{self.name}.load([{', '.join(map(str, self.corner(k)))}])"
        elif self.way == "block pointer":
            text = f"tl.load({self.name}, boundary_check=(0, 1), padding_option='zero')"
        else:
            pointers = self.name if self.way == "advancing" else self.addresses(k)
            text = f"tl.load({pointers}{self.guard(k)})"
        return f"{text}.T" if self.is_transposed else text

    def advance(self):
        step = self.block[self.k_axis]
        if self.way == "block pointer":
            return [f"{self.name} = {self.name}.advance({(0, step) if self.k_axis else (step, 0)})"]
        if self.way == "advancing":
            return [f"{self.name} += {step} * {1 if self.k_axis else self.stride}"]
        return []


def any_depth(p, step):
    return max(step * p.randint(0, 6) - p.choice([0, 0, 5, 16]), 1)


def loop_along(p, depth, step):
    """The header of a loop over blocks, and the position of the current one."""
    stop, index = p.integer(p.choice([depth] * 7 + [0])), p.fresh("k")
    if p.chance(0.1):
        return f"for {index} in tl.static_range(0, {depth}, {step}):", index
    if p.chance(0.5):
        return f"for {index} in tl.range(0, {stop}, {step}):", index
    return f"for {index} in tl.range(0, tl.cdiv({stop}, {step})):", f"{index} * {step}"


def accumulate(p, a, b, dtype, total, shape, depth):
    m, n, k = shape
    acc, left = p.define(f"tl.full({(m, n)}, 0, tl.{total})", (m, n), total), p.fresh("a")
    header, position = loop_along(p, depth, k)
    with p.block(header):
        p.emit(f"{left} = {a.read(position)}")
        if p.chance(0.15) and not dtype.startswith("float8"):
            p.emit(f"{left} = {left} - {small(operand(p, (m, k), dtype), dtype)}")
        if p.chance(0.15):
            p.emit(f"{acc} = -{acc} + tl.max(tl.cast({left}, tl.{total}), 1)[:, None]")
        right = b.read(position)
        step = p.choice([f"= tl.dot({left}, {right}, {acc})", f"+= tl.dot({left}, {right})"])
        if dtype == "float64":
            step = f"{step[:-1]}, out_dtype=tl.float64)"
        p.emit(f"{acc} {step}", *a.advance(), *b.advance())
        if p.chance(0.1):
            p.emit(f"if {position} == {k}: {acc} = {acc} * 2")
    return acc


def any_block(p):
    rows = p.choice([64, 64, 64, 128, 128, 96, 192]) if p.is_large else extents(p, 16, 32, 64, 128)
    return rows, extents(p, 16, 32, 64), extents(p, 16, 32, 32, 64)


@rule(3)
def product_loop(p):
    if len(p.scopes) > 2:
        return
    (dtype, total), (m, n, k) = any_types(p), any_block(p)
    depth = any_depth(p, k)
    a, b = Matrix(p, dtype, (m, k), 1, depth, p.grid), Matrix(p, dtype, (k, n), 0, depth)
    a.start("tl.program_id(0)")
    b.start(0)
    accumulate(p, a, b, dtype, total, (m, n, k), depth)


@rule(1)
def persistent_product(p):
    if len(p.scopes) > 1:
        return
    (dtype, total), (m, n, k) = any_types(p), any_block(p)
    depth, rows, columns = any_depth(p, k), p.randint(1, 2), p.randint(1, 2)
    a, b = Matrix(p, dtype, (m, k), 1, depth, rows), Matrix(p, dtype, (k, n), 0, depth, columns)
    tile, tiles, out = p.fresh("t"), rows * columns, Buffer(total)
    by_descriptor = n % 4 == 0 and p.chance(0.5)
    out = p.descriptor(out, [tiles * m, n], [n, 1], (m, n)) if by_descriptor else p.argument(out)
    bounds = f"tl.program_id(0), {p.integer(tiles)}, tl.num_programs(0), flatten={p.chance(0.5)}"
    with p.block(f"for {tile} in tl.range({bounds}):"):
        a.start(f"({tile} // {p.integer(columns)})")
        b.start(f"({tile} % {p.integer(columns)})")
        acc = accumulate(p, a, b, dtype, total, (m, n, k), depth)
        if by_descriptor:
            p.emit(f"{out}.store([{tile} * {m}, 0], {acc})")
        else:
            p.emit(f"tl.store({out} + {tile} * {m * n} + {dense_offsets((m, n))}, {acc})")


@rule(1)
def chained_products(p):
    """Attention's loop, in whole numbers."""
    if len(p.scopes) > 1:
        return
    dtype, (m, n, d) = p.choice(["float16", "bfloat16"]), any_block(p)
    length = any_depth(p, n)
    queries = p.recent([load(p, (m, d), dtype, is_small=True)])
    keys, values = Matrix(p, dtype, (d, n), 1, length), Matrix(p, dtype, (n, d), 0, length)
    keys.start(0)
    values.start(0)
    acc = p.define(f"tl.full({(m, d)}, 0, tl.float32)", (m, d), "float32")
    peak = p.define(f"tl.full({(m,)}, -9, tl.float32)", (m,), "float32")
    header, position = loop_along(p, length, n)
    scores = Value(p.fresh("s"), (m, n), "float32")
    with p.block(header):
        p.emit(f"{scores} = tl.dot({queries}, {keys.read(position)})", *keys.advance())
        if p.chance(0.4):
            is_seen = f"tl.arange(0, {m})[:, None] >= {position} + tl.arange(0, {n})[None, :]"
            p.emit(f"{scores} = tl.where({is_seen}, {scores}, -7)")
        p.emit(f"{peak} = tl.maximum({peak}, tl.max({scores}, 1))")
        p.emit(f"{scores} = {scores} - {peak}[:, None]")
        p.emit(f"{acc} = {acc} * tl.where({peak} > 5, tl.cast(1, tl.float32), -1)[:, None]")
        product = f"tl.dot({small(scores, dtype)}, {values.read(position)}, {acc})"
        p.emit(f"{acc} = {product}", *values.advance())

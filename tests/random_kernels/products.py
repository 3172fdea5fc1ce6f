"""Rules for matrix products. Operands are small whole numbers, so sums are exact."""

import contextlib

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


def unfusable(product):
    """A sum that took the product as it is could become its accumulator, and round otherwise."""
    return f"-{product}"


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
    product = f"tl.dot({whole_numbers(a, dtype)}, {b}{start}{options})"
    p.define(product if start else unfusable(product), shape, total)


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
        self.extent = size[1 - self.k_axis]
        self.is_whole = [n % unit == 0 for n, unit in zip(size, self.block)]
        ways = ["pointers", "advancing", "advancing", "block pointer"]
        self.way = p.choice(ways + ["descriptor"] * 2 * (self.block[1] * item_bytes(dtype) >= 16))
        is_aligned = self.way == "descriptor" or p.chance(0.9)
        buffer = Buffer(dtype, is_small=True, is_aligned=is_aligned)
        stride = size[1] + (-size[1] % 16 if is_aligned else 1)
        if self.way != "descriptor":
            stride += p.choice([0, 0, 0, 0, 8, 8, 4, 2])
        if self.way == "descriptor":
            self.pages = p.choice([1, 1, 1, 2]) if self.block[0] % 2 == 0 else 1  # in a block
            page = (self.block[0] // self.pages, self.block[1])
            self.name = p.descriptor(buffer, size, [stride, 1], page)
            return
        self.base, self.stride = p.argument(buffer), p.integer(stride)
        self.size = [p.integer(extent) for extent in size]
        self.wraps = p.chance(0.3)  # round the edge that is not K's, in place of a mask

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
            row, column = self.corner(k)
            text = f"{self.name}.load([{row}, {column}])"
            if self.pages == 2:
                below = f"{self.name}.load([{row} + {self.block[0] // 2}, {column}])"
                text = f"tl.cat({text}, {below}, dim=0)"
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


@contextlib.contextmanager
def loop_along(p, depth, step):
    """A loop over blocks. Gives the position of the current one."""
    stop, index = p.integer(p.choice([depth] * 7 + [0])), p.fresh("k")
    if p.chance(0.2):  # as in causal attention
        stop = f"tl.minimum({stop}, (tl.program_id(0) + 1) * {2 * step})"
    stages = p.choice(["", "", "", f", num_stages={p.randint(1, 5)}"])
    blocks, position = f"tl.range(0, {stop}, {step}{stages})", index
    if p.chance(0.1):
        blocks = f"tl.static_range(0, {depth}, {step})"
    elif p.chance(0.5):
        blocks, position = f"tl.range(0, tl.cdiv({stop}, {step}){stages})", f"{index} * {step}"
    with p.block(f"for {index} in {blocks}:"):
        if p.chance(0.15):  # as with a table of pages
            table, chosen = p.argument(Buffer("int32")), p.fresh("k")
            page = f"(tl.load({table} + {index}) & 63) % {-(-depth // step)}"
            p.emit(f"{chosen} = {page} * {step}")
            if p.chance(0.3):
                p.emit(f"if {index} == 0: {chosen} = {chosen} * 0")
            position = chosen
        yield position


def packed_weights(p, position, k, n):
    """A block of numbers of two bits, eight to a word."""
    rows, words = f"({position} + tl.arange(0, {k}))[:, None]", p.argument(Buffer("int32"))
    word = f"tl.load({words} + {rows} // 8 * {p.integer(n)} + tl.arange(0, {n})[None, :])"
    return f"tl.cast({word} >> {rows} % 8 * 4 & 3, tl.float16)"


def accumulate(p, a, b, dtype, total, shape, depth):
    m, n, k = shape
    acc, left = p.define(f"tl.full({(m, n)}, 0, tl.{total})", (m, n), total), p.fresh("a")
    wide = ", out_dtype=tl.float64" * (dtype == "float64")

    def outside_loop():  # as where an author peels a trip
        count = p.choice([0] * 6 + [1, 2])
        for _ in range(count):
            p.emit(f"{acc} = tl.dot({a.read(0)}, {b.read(0)}, {acc}{wide})")
        return count

    peeled = outside_loop()
    with loop_along(p, depth, k) as position:
        p.emit(f"{left} = {a.read(position)}")
        if p.chance(0.15) and not dtype.startswith("float8"):
            p.emit(f"{left} = {left} - {small(operand(p, (m, k), dtype), dtype)}")
        if p.chance(0.15):
            p.emit(f"{acc} = -{acc} + tl.max(tl.cast({left}, tl.{total}), 1)[:, None]")
        right = b.read(position)
        if dtype == "float16" and k % 8 == 0 and p.chance(0.15):
            right = f"{right} - {packed_weights(p, position, k, n)}"
        step = p.choice([f"= tl.dot({left}, {right}, {acc})", f"+= tl.dot({left}, {right})"])
        p.emit(f"{acc} {step[:-1]}{wide})", *a.advance(), *b.advance())
        if p.chance(0.1):
            p.emit(f"if {position} == {k}: {acc} = {acc} * 2")
    if outside_loop() + peeled:
        p.emit(f"{acc} = {unfusable(acc)}")
    return acc


def any_block(p):
    if p.is_crowded:
        return 64, 16, 32
    if p.is_huge:
        return 128, p.choice([64, 128, 128, 192, 256]), p.choice([32, 64, 64, 128])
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
def whole_product(p):
    """As matrix products are written: a tile or several for each program, stored under a mask."""
    if len(p.scopes) > 1:
        return
    (dtype, total), (m, n, k) = any_types(p), any_block(p)
    depth, rows = any_depth(p, k), p.grid * p.randint(1, 2)
    a, b = Matrix(p, dtype, (m, k), 1, depth, rows), Matrix(p, dtype, (k, n), 0, depth)
    bounds = [
        it.size[1 - it.k_axis] if it.way != "descriptor" and p.chance(0.9) else it.extent
        for it in (a, b)
    ]
    tile, out = p.fresh("t"), p.argument(Buffer(p.choice(["float16", "bfloat16", total])))
    with p.block(f"for {tile} in range(tl.program_id(0), {rows}, {p.grid}):"):
        a.start(tile)
        b.start(0)
        acc = accumulate(p, a, b, dtype, total, (m, n, k), depth)
        row, column = f"({tile} * {m} + tl.arange(0, {m}))[:, None]", f"tl.arange(0, {n})[None, :]"
        inside = f"({row} < {bounds[0]}) & ({column} < {bounds[1]})"
        p.emit(f"tl.store({out} + {row} * {n + 16} + {column}, {acc}, {inside})")


def resident_operand(p, shape, dtype):
    """One that stays through a loop."""
    name = p.fresh("a")
    if dtype.startswith("float8") or p.chance(0.5):
        matrix = Matrix(p, dtype, shape, 1, shape[1], p.grid)
        matrix.start("tl.program_id(0)")
        p.emit(f"{name} = {matrix.read(0)}")
        return name
    return p.recent([load(p, shape, dtype, is_small=True)])


def signs(p, scores, peak, acc, total, dtype):
    p.emit(f"{peak} = tl.maximum({peak}, tl.max({scores}, 1))")
    p.emit(f"{scores} = {scores} - {peak}[:, None]")
    p.emit(f"{acc} = {acc} * tl.where({peak} > 5, tl.cast(1, tl.float32), -1)[:, None]")
    return whole_numbers(scores, dtype)


def online_softmax(p, scores, peak, acc, total, dtype):
    """Its weights are a few powers of two."""
    higher = p.fresh("s")
    p.emit(f"{scores} = tl.floor(tl.clamp({scores} * 0.125, -1, 4))")
    p.emit(f"{higher} = tl.maximum({peak}, tl.max({scores}, 1))")
    decay, weights = f"tl.exp2({peak} - {higher})", f"tl.exp2({scores} - {higher}[:, None])"
    p.emit(f"{total} = {total} * {decay} + tl.sum({weights}, 1)")
    p.emit(f"{acc} = {acc} * {decay}[:, None]", f"{peak} = {higher}")
    return f"tl.cast({weights}, tl.{dtype})"


@rule(1)
def chained_products(p):
    """Attention's loop, in whole numbers."""
    if len(p.scopes) > 1:
        return
    dtype, (m, n, d) = p.choice(["float16", "float16", "bfloat16", p.any_fp8()]), any_block(p)
    if p.is_huge and p.chance(0.5):  # long enough for the warpgroups to take turns
        n = d = 128
    length = any_depth(p, n)
    queries = resident_operand(p, (m, d), dtype)
    keys, values = Matrix(p, dtype, (d, n), 1, length), Matrix(p, dtype, (n, d), 0, length)
    keys.start(0)
    values.start(0)
    acc = p.define(f"tl.full({(m, d)}, 0, tl.float32)", (m, d), "float32")
    peak = p.define(f"tl.full({(m,)}, -9, tl.float32)", (m,), "float32")
    total = p.define(f"tl.full({(m,)}, {p.choice([0, 2])}, tl.float32)", (m,), "float32")
    scores = Value(p.fresh("s"), (m, n), "float32")
    with loop_along(p, length, n) as position:
        p.emit(f"{scores} = tl.dot({queries}, {keys.read(position)})", *keys.advance())
        if p.chance(0.4):
            is_seen = f"tl.arange(0, {m})[:, None] >= {position} + tl.arange(0, {n})[None, :]"
            p.emit(f"{scores} = tl.where({is_seen}, {scores}, -7)")
        weigh = online_softmax if not dtype.startswith("float8") and p.chance(0.5) else signs
        weights = weigh(p, scores, peak, acc, total, dtype)
        p.emit(f"{acc} = tl.dot({weights}, {values.read(position)}, {acc})", *values.advance())
        if p.chance(0.2):  # a use of the sums in the trip, which keeps the product in it
            p.emit(f"{peak} = tl.where(tl.max({acc}, 1) > 1e9, tl.cast(0, tl.float32), {peak})")


@rule(1)
def products_of_transposes(p):
    """Tiles feed several products, in either orientation, as in attention's backward pass."""
    if len(p.scopes) > 1:
        return
    dtype, m, n, d = "float16", extents(p, 64), extents(p, 32, 64), extents(p, 16, 64)
    length, keys = any_depth(p, n), resident_operand(p, (m, d), dtype)
    rows = Matrix(p, dtype, (n, d), 0, length)
    rows.start(0)
    acc = p.define(f"tl.full({(m, d)}, 0, tl.float32)", (m, d), "float32")
    state = p.define(f"tl.full({(d, d)}, 1, tl.float32)", (d, d), "float32")
    block, scores = p.fresh("a"), Value(p.fresh("s"), (m, n), "float32")
    with loop_along(p, length, n) as position:
        p.emit(f"{block} = {rows.read(position)}", *rows.advance())
        p.emit(f"{scores} = {small(Value(f'tl.dot({keys}, {block}.T)', (m, n), 'float32'), dtype)}")
        place = f"(tl.program_id(0) * {length + n} + {position}) * {d} + {dense_offsets((n, d))}"
        sums = p.argument(Buffer("float32", True))
        steps = [
            f"{acc} += tl.dot({scores}, {block})",
            f"{acc} = tl.dot({keys}, {small(state, dtype)}, {acc})",
            f"{state} += tl.dot({block}.T, {block})",
            f"tl.atomic_add({sums} + {place}, tl.dot({scores}.T, {keys}))",
        ]
        for step in p.sample(steps, p.randint(2, 4)):
            p.emit(step)


@rule(1)
def scaled_product(p):
    """In the microscaling formats, with scales of 1 and 2."""
    m, n, k = extents(p, 32, 128, 128), extents(p, 16, 64, 128), p.choice([32, 64, 128])
    operands = []
    for side, outer in enumerate((m, n)):
        kind = p.choice(
            ["e2m1", "e4m3", "e5m2", "e5m2"] if p.any_fp8() != "float8e5" else ["e2m1", "e5m2"]
        )
        dtype = {"e2m1": "uint8", "e4m3": "float8e4nv", "e5m2": "float8e5"}[kind]
        shape = (outer, k // 2 if kind == "e2m1" else k)[:: -1 if side else 1]
        values = f"tl.load({p.argument(Buffer(dtype, kind != 'e2m1'))} + {dense_offsets(shape)})"
        scales = f"tl.load({p.argument(Buffer('uint8'))} + {dense_offsets((outer, k // 32))})"
        operands.append(f"{values}, ({scales} & 1) + 127, '{kind}'")
    start = f", {small(whole_operand(p, (m, n), 'float32'), 'float32')}" if p.chance(0.4) else ""
    product = f"tl.dot_scaled({', '.join(operands)}{start})"
    p.define(product if start else unfusable(product), (m, n), "float32")


LOOPS = [product_loop, persistent_product, chained_products, products_of_transposes, whole_product]

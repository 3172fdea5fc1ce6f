"""The tile language on NumPy, as far as random kernels use it. It shares nothing with Kiln."""

import ast
import functools
import math
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from .program import FLOATS, INTEGERS

DTYPES = {name: np.dtype(getattr(np, name, ml_dtypes.bfloat16)) for name in INTEGERS + FLOATS}
DTYPES["int1"] = np.dtype(np.bool_)
DTYPES["float8e5"] = np.dtype(ml_dtypes.float8_e5m2)
DTYPES["float8e4nv"] = np.dtype(ml_dtypes.float8_e4m3fn)


class Memory:
    """Grows to hold whatever is touched, so that Kiln can be given exactly that much."""

    def __init__(self, fill):
        self.fill = fill
        self.initial = fill(1)
        self.data = self.initial.copy()

    def reach(self, offsets):
        assert np.min(offsets, initial=0) >= 0
        if (missing := int(np.max(offsets, initial=0)) + 1 - len(self.data)) > 0:
            more = self.fill(missing)
            self.initial = np.concatenate([self.initial, more])
            self.data = np.concatenate([self.data, more])
        return self.data


class Pointer:
    def __init__(self, memory, offsets=0):
        self.memory, self.offsets = memory, np.asarray(offsets, np.int64)

    def __add__(self, more):
        return Pointer(self.memory, self.offsets + np.asarray(more).astype(np.int64))

    def selected(self, mask, *values):
        offsets, mask, *values = np.broadcast_arrays(self.offsets, mask, *values)
        return self.memory.reach(offsets[mask]), offsets[mask], mask, *(it[mask] for it in values)


@dataclass
class ChosenPointer:
    takes_first: np.ndarray
    first: Pointer
    second: Pointer


def load(pointer, mask=True, other=0, **_):
    if isinstance(pointer, ChosenPointer):
        return np.where(pointer.takes_first, load(pointer.first), load(pointer.second))
    if isinstance(pointer, BlockPointer):
        return pointer.window.load(pointer.corner)
    data, offsets, mask = pointer.selected(mask)
    loaded = np.full(mask.shape, other, data.dtype)
    loaded[mask] = data[offsets]
    return loaded


def store(pointer, value, mask=True, **_):
    if isinstance(pointer, BlockPointer):
        return pointer.window.store(pointer.corner, value)
    data, offsets, _, value = pointer.selected(mask, value)
    data[offsets] = value


def atomic(combine):
    def update(pointer, value, mask=True):
        old = load(pointer, mask)
        data, offsets, _, value = pointer.selected(mask, value)
        combine(data, offsets, value)
        return old

    return update


def atomic_cas(pointer, expected, value):
    old = load(pointer)
    store(pointer, value, old == expected)
    return old


class Descriptor:
    def __init__(self, base, shape, strides, block, padding="zero"):
        self.other = np.nan if padding == "nan" else 0
        self.base, self.shape, self.strides, self.block = base, shape, strides, block
        base.memory.reach(np.dot(np.subtract(shape, 1), strides))

    def apply(self, access, corner, *value):
        lines = np.ix_(*(at + np.arange(extent) for at, extent in zip(corner, self.block)))
        inside = math.prod(line < extent for line, extent in zip(lines, self.shape)) > 0
        offsets = sum(line * stride for line, stride in zip(lines, self.strides))
        return access(self.base + offsets, *value, inside)

    def load(self, corner):
        return self.apply(functools.partial(load, other=self.other), corner)

    store = functools.partialmethod(apply, store)
    atomic_add = functools.partialmethod(apply, atomic(np.add.at))
    atomic_max = functools.partialmethod(apply, atomic(np.maximum.at))


@dataclass
class BlockPointer:
    window: Descriptor
    corner: list

    def advance(self, step):
        return BlockPointer(self.window, np.add(self.corner, step))


def make_block_ptr(base, shape, strides, corner, block, order):
    return BlockPointer(Descriptor(base, shape, strides, block), corner)


def cast(x, dtype, bitcast=False):
    x = np.array(x)
    if bitcast:
        return x.view(dtype)
    if x.dtype.kind == "V" or (dtype.kind == "V" and x.dtype != dtype):
        x = x.astype(np.float32)  # NumPy lacks direct conversions of the narrow floats
    return x.astype(dtype)


def where(mask, x, y):
    if isinstance(x, Pointer):
        return ChosenPointer(mask, x, y)
    return np.where(mask, x, np.asarray(y).astype(np.asarray(x).dtype))


def maximum(x, y, propagate_nan=False):
    return np.maximum(x, y) if propagate_nan else np.fmax(x, y)


def dot(a, b, acc=0, input_precision=None, out_dtype=None):
    exact = a.astype(np.float64) @ b.astype(np.float64) + acc
    usual = {"int8": np.int32, "float64": np.float64}.get(a.dtype.name, np.float32)
    return exact.astype(out_dtype or usual)


def dot_scaled(a, a_scales, a_format, b, b_scales, b_format, acc=0):
    def decoded(x, scales, kind):
        if kind == "e2m1":
            pairs = np.stack([x & 15, x >> 4], -1).reshape(len(x), -1)
            x = pairs.view(ml_dtypes.float4_e2m1fn)
        return x.astype(np.float64) * np.repeat(2.0 ** (scales - 127.0), 32, 1)

    product = decoded(a, a_scales, a_format) @ decoded(b.T, b_scales, b_format).T
    return (product + acc).astype(np.float32)


def reduction(function):
    return lambda x, axis=None, keep_dims=False: function(x, axis=axis, keepdims=keep_dims)


def associative_scan(tiles, axis, combine, reverse):
    lines = [np.moveaxis(tile, axis, 0)[:: -1 if reverse else 1].copy() for tile in tiles]
    each = combine if len(lines) > 1 else np.vectorize(combine, [np.int32])  # which may branch
    for i in range(1, len(lines[0])):
        combined = each(*(line[i - 1] for line in lines), *(line[i] for line in lines))
        for line, value in zip(lines, combined if len(lines) > 1 else [combined]):
            line[i] = value
    return [np.moveaxis(line[:: -1 if reverse else 1], 0, axis) for line in lines]


def reduce(tiles, axis, combine, keep_dims):
    last = [-1] if keep_dims else -1
    return [it.take(last, axis) for it in associative_scan(tiles, axis, combine, False)]


def inline_asm_elementwise(text, constraints, tiles, *_):
    return load(*tiles) if text.startswith("ld") else tiles[0] + tiles[1]


def cumsum(x, axis, reverse):
    return np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)


def sort(x, descending):
    ordered = np.take_along_axis(x, np.argsort(x if x.dtype.kind != "V" else x + 0.0), -1)
    return ordered[..., ::-1] if descending else ordered


def on_bits(function):
    each = np.vectorize(lambda word: function(f"{word & 0xFFFFFFFF:032b}"), [np.uint32])
    return lambda x: each(np.asarray(x).astype(np.int64))


def ignore(*_):
    pass


# fmt: off
LANGUAGE = dict(
    DTYPES, load=load, store=store, cast=cast, where=where, dot=dot, cumsum=cumsum, sort=sort,
    associative_scan=associative_scan, reduce=reduce, atomic_cas=atomic_cas, flip=np.flip,
    make_tensor_descriptor=Descriptor, make_block_ptr=make_block_ptr, clamp=np.clip,
    PropagateNan=SimpleNamespace(ALL=True), dot_scaled=dot_scaled,
    abs=np.abs, minimum=np.fmin, maximum=maximum, floor=np.floor, ceil=np.ceil, div_rn=np.divide,
    sqrt_rn=np.sqrt, sqrt=np.sqrt, exp=np.exp, exp2=np.exp2, log=np.log, sin=np.sin, full=np.full,
    broadcast_to=np.broadcast_to, expand_dims=np.expand_dims, reshape=np.reshape,
    permute=np.transpose, gather=np.take_along_axis, static_range=range,
    sum=reduction(np.sum), max=reduction(np.max), min=reduction(np.min),
    argmax=reduction(np.argmax), argmin=reduction(np.argmin),
    xor_sum=reduction(np.bitwise_xor.reduce),
    atomic_add=atomic(np.add.at), atomic_min=atomic(np.minimum.at),
    atomic_max=atomic(np.maximum.at), atomic_and=atomic(np.bitwise_and.at),
    atomic_or=atomic(np.bitwise_or.at), atomic_xor=atomic(np.bitwise_xor.at),
    atomic_xchg=atomic(np.put),
    debug_barrier=ignore, assume=ignore, device_assert=ignore, device_print=ignore,
    arange=functools.partial(np.arange, dtype=np.int32),
    range=lambda *bounds, **_: map(np.int32, range(*bounds)),
    rsqrt=lambda x: 1 / np.sqrt(x),
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    fma=lambda x, y, z: x * y + z,
    umulhi=lambda x, y: x.astype(np.uint64) * y >> np.uint64(32),
    join=lambda x, y: np.stack([x, y], -1),
    split=lambda x: (x[..., 0], x[..., 1]),
    cat=lambda x, y, dim: np.concatenate([x, y], dim),
    histogram=lambda x, bins: np.bincount(x, minlength=bins)[:bins],
    topk=lambda x, count: sort(x, True)[..., :count],
    interleave=lambda x, y: np.stack([x, y], -1).reshape(*x.shape[:-1], -1),
    cdiv=lambda x, y: -(-x // y),
    multiple_of=lambda x, _: x,
    map_elementwise=lambda function, *tiles: np.vectorize(function, [np.int32])(*tiles),
    inline_asm_elementwise=inline_asm_elementwise,
)
LIBDEVICE = SimpleNamespace(
    fast_log2f=np.log2, fast_sinf=np.sin, fast_cosf=np.cos, fast_tanhf=np.tanh,
    tanh=np.tanh, log1p=np.log1p, atan=np.arctan,
    clz=on_bits(lambda bits: (bits + "1").index("1")),
    popc=on_bits(lambda bits: bits.count("1")),
    brev=on_bits(lambda bits: int(bits[::-1], 2)),
)
# fmt: on


class TileSemantics(ast.NodeTransformer):
    """Division truncates, and `+=` makes a new value."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = {ast.FloorDiv: "quotient", ast.Mod: "remainder"}.get(type(node.op))
        return ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name else node

    def visit_AugAssign(self, node):
        old = ast.Name(node.target.id, ast.Load())
        return ast.Assign([node.target], self.visit(ast.BinOp(old, node.op, node.value)))


def run(source, grid, arguments):
    tree = ast.fix_missing_locations(TileSemantics().visit(ast.parse(source)))
    grid = np.array([*grid, 1, 1][:3], np.int32)
    tl = SimpleNamespace(**LANGUAGE, num_programs=grid.__getitem__)
    scope = {"tl": tl, "libdevice": LIBDEVICE, "remainder": np.fmod}
    scope["kiln"] = SimpleNamespace(jit=lambda function: function)
    scope["quotient"] = lambda x, y: (x - np.fmod(x, y)) // y
    exec(compile(tree, "<reference>", "exec"), scope)
    with np.errstate(all="ignore"):
        for program in np.ndindex(*grid):
            tl.program_id = np.array(program, np.int32).__getitem__
            scope["kernel"](*arguments)

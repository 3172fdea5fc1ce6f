"""Rules that read and write global memory."""

import math

from .operands import (
    any_range,
    dense_offsets,
    load,
    mask,
    offsets,
    permuted_range,
    small,
    subject,
    whole_operand,
)
from .program import INTEGERS, NUMBERS, TILES, Alias, Buffer, item_bytes, rule


@rule(5)
def load_tile(p):
    load(p, p.any_shape(), p.any_dtype())


@rule(2)
def load_indirectly(p):
    x, dtype = subject(p, INTEGERS), p.any_dtype()
    pointers = f"{p.argument(Buffer(dtype))} + ({x} & 127)"
    text = f"tl.load({pointers})"
    if dtype == "int32" and p.target.startswith("sm_") and p.chance(0.5):
        pack = p.randint(1, 2)
        loads = " ".join(f"ld.global.b32 ${i}, [${pack + i}];" for i in range(pack))
        assembly = f"'{loads}', '{'=r,' * pack}{','.join('l' * pack)}'"
        text = f"tl.inline_asm_elementwise({assembly}, [{pointers}], tl.int32, True, {pack})"
    p.define(text, x.shape, dtype)


@rule(1)
def pass_through_memory(p):
    x = subject(p, ranks=(2,))
    rows, columns = (f"tl.arange(0, {extent})" for extent in x.shape)
    base = f"{p.argument(Buffer(x.dtype))} + tl.program_id(0) * {math.prod(x.shape)}"
    name = p.fresh("v")
    p.emit(
        f"tl.store({base} + {rows}[:, None] * {x.shape[1]} + {columns}[None, :], {x})",
        "tl.debug_barrier()",
        f"{name} = tl.load({base} + {rows}[None, :] * {x.shape[1]} + {columns}[:, None])",
        "tl.debug_barrier()",
    )
    p.add(name, x.shape[::-1], x.dtype)


@rule(2)
def atomic(p):
    x = subject(p, ["int32", "uint32", "int64"])
    pointer, name = p.argument(Buffer(x.dtype)), p.choice(["add", "min", "max", "and", "or", "xor"])
    guard = f", {mask(p, x.shape)}" if p.chance(0.4) else ""
    if p.chance(0.2):
        x = small(x, p.choice(["float32", "float32", "float64"]))
        pointer, name = p.argument(Buffer(x.dtype, is_small=True)), "add"
    if p.chance(0.5):
        index = "uint32" if p.options["wide_addresses"] else "int32"  # data must still wrap
        colliding = f"({whole_operand(p, x.shape, index)} & 7)"
        p.emit(f"tl.atomic_{name}({pointer} + {colliding}, {x}{guard})")
    else:
        address = f"{pointer} + {offsets(p, x.shape, permuted_range)}"
        p.define(f"tl.atomic_{p.choice([name, 'xchg'])}({address}, {x})", x.shape, x.dtype)


@rule(1)
def compare_and_swap(p):
    x = subject(p, ["int32", "int64"])
    address = (
        f"{p.argument(Buffer(x.dtype, is_small=True))} + {offsets(p, x.shape, permuted_range)}"
    )
    p.define(f"tl.atomic_cas({address}, {x} & 1, {x})", x.shape, x.dtype)


@rule(1)
def choose_pointers(p):
    shape, dtype = p.any_shape(), p.any_dtype()
    first, second = (
        f"{p.argument(Buffer(dtype, is_aligned=p.chance(0.7)))} + {offsets(p, shape, any_range)}"
        for _ in range(2)
    )
    name = p.fresh("q")
    if p.chance(0.5):
        p.emit(f"{name} = tl.where({mask(p, shape)}, {first}, {second})")
    else:
        p.emit(f"{name} = {first}", f"if {mask(p, ())}: {name} = {second}")
    p.define(f"tl.load({name})", shape, dtype)


@rule(2)
def stream_through_memory(p):
    """Each trip reads what an earlier one wrote, so nothing may be read too far ahead."""
    if len(p.scopes) > 1:
        return
    shape, trips, lag = p.any_shape((1, 2)), p.randint(0, 6), p.randint(1, 3)
    size = math.prod(shape)
    source = p.argument(Buffer("int32"))
    sink = p.choice([source, p.argument(Alias(source)), p.argument(Buffer("int32"))])
    place = f"tl.program_id(0) * {size * (trips + lag)} + {dense_offsets(shape)}"
    index, walker = p.fresh("k"), p.fresh("q")
    p.emit(f"{walker} = {source} + {place}")
    with p.block(f"for {index} in tl.range(0, {p.integer(trips)}, num_stages={p.randint(1, 4)}):"):
        p.emit(
            f"tl.store({sink} + {place} + ({index} + {lag}) * {size}, tl.load({walker}) * 3 + 1)",
            f"{walker} += {p.integer(size)}",
            "tl.debug_barrier()",
        )


def any_window(p, x):
    """The shape and strides of a tensor, and a corner that may leave the block partly outside."""
    unit = 16 // item_bytes(x.dtype)
    corner = [p.choice([0, 0, 1, 3]) for _ in x.shape[1:]] + [p.choice([0, 0, unit])]
    shape = [max(at + n + p.choice([0, 0, 5, -1, -3]), 1) for at, n in zip(corner, x.shape)]
    step = x.shape[0] + (-x.shape[0] % unit if len(x.shape) == 1 else 0)
    shape[0] += step * (p.grid - 1)
    corner[0] = f"tl.program_id(0) * {step} + {corner[0]}"
    strides = [1]
    for extent in shape[:0:-1]:
        strides.insert(0, strides[0] * extent + -strides[0] * extent % unit)
    return shape, strides, f"[{', '.join(map(str, corner))}]"


@rule(2)
def use_descriptor(p):
    dtypes = ["float16", "bfloat16", "float32", "int32", "int8", "float64"]
    x = subject(p, dtypes, TILES, lambda shape: shape[-1] >= 8)
    if x.shape[-1] * item_bytes(x.dtype) < 16:
        return
    shape, strides, corner = any_window(p, x)
    padding = "nan" if "float" in x.dtype and p.chance(0.3) else "zero"
    loads = len(p.scopes) > 1 or p.chance(0.4)  # two stores through a descriptor have no order
    if not loads and p.target in ("sm_90", "sm_100", "sm_120"):  # TMA stores 16 bytes at a time
        shape[-1] += -shape[-1] % (16 // item_bytes(x.dtype))
    descriptor = p.descriptor(Buffer(x.dtype), shape, strides, x.shape, padding)
    if loads:
        p.define(f"{descriptor}.load({corner})", x.shape, x.dtype)
        return
    name = p.choice(["atomic_add", "atomic_max", "store"]) if x.dtype == "int32" else "store"
    p.emit(f"{descriptor}.{name}({corner}, {x})")


@rule(1)
def use_block_pointer(p):
    x = subject(p, NUMBERS, TILES)
    shape, strides, corner = any_window(p, x)
    axes = tuple(range(len(shape)))
    layout = f"{p.integers(shape)}, {p.integers(strides)}, {corner}, {x.shape}, {axes[::-1]}"
    pointer = f"tl.make_block_ptr({p.argument(Buffer(x.dtype))}, {layout})"
    if p.chance(0.5):
        p.emit(f"tl.store({pointer}, {x}, boundary_check={axes})")
    else:
        text = f"tl.load({pointer}, boundary_check={axes}, padding_option='zero')"
        p.define(text, x.shape, x.dtype)


@rule(2)
def update_in_place(p):
    """With no barrier of its own, as kernels do."""
    x = subject(p, ["int32"], (1, 2))
    address = f"{p.argument(Buffer('int32'))} + {offsets(p, x.shape, permuted_range)}"
    old, axis = p.fresh("a"), p.randrange(len(x.shape))
    forms = [old, f"tl.max({old}, {axis}, keep_dims=True)", f"tl.flip({old}, {axis})"]
    forms += [f"tl.cumsum({old}, {axis}, reverse=False)"]
    p.emit(f"{old} = tl.load({address})", f"tl.store({address}, {p.choice(forms)} - {x})")

"""Random programs over shared memory that hold no barrier or fence, and what NumPy says they give.

Each step is a function twice over, in Gluon and in `Model`, so one text serves as the kernel's body
and as the reference.
"""

import importlib.util
import random

import numpy as np
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor

ROWS, COLUMNS, SLOTS, OUTPUTS = 64, 32, 4, 64
SHAPE = gl.constexpr([ROWS, COLUMNS])
SHARED = gl.constexpr(gl.NVMMASharedLayout(64, 16))
LAYOUTS = gl.constexpr(
    (
        gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]),
        gl.BlockedLayout([2, 1], [32, 1], [1, 4], [0, 1]),
        gl.NVMMADistributedLayout([3, 0], [4, 1], [16, COLUMNS, 16]),
    )
)


@gluon.jit
def offsets(layout: gl.constexpr):
    rows, columns = gl.arange(0, SHAPE[0]), gl.arange(0, SHAPE[1])
    return gl.set_auto_layout(rows[:, None] * SHAPE[1] + columns[None, :], layout)


@gluon.jit
def mix(x, tile):
    return (x * 3 + gl.convert_layout(tile.to(gl.int32), x.type.layout)) & 0xFFFF


@gluon.jit
def write(io, x, n, buffer, layout: gl.constexpr):
    buffer.store(gl.convert_layout((x & 7).to(gl.float16), LAYOUTS[layout]))
    return x + 1, n


@gluon.jit
def read(io, x, n, buffer, layout: gl.constexpr):
    return mix(x, buffer.load(LAYOUTS[layout])), n


@gluon.jit
def swap_halves(io, x, n, buffer, layout: gl.constexpr):
    top, bottom = buffer.slice(0, SHAPE[0] // 2), buffer.slice(SHAPE[0] // 2, SHAPE[0] // 2)
    first, second = top.load(LAYOUTS[layout]), bottom.load(LAYOUTS[layout])
    top.store(second)
    bottom.store(first)
    return x, n


@gluon.jit
def multiply(io, x, n, buffer, layout: gl.constexpr):
    zero = gl.zeros(SHAPE, gl.float32, LAYOUTS[2])
    return mix(x, hopper.warpgroup_mma(buffer, buffer.slice(0, SHAPE[1]), zero)), n


@gluon.jit
def copy_in(io, x, n, buffer, layout: gl.constexpr):
    async_copy.async_load(buffer, io[0] + offsets(LAYOUTS[0]))
    async_copy.commit_group()
    async_copy.wait_group(0)
    return x, n


@gluon.jit
def tma_in(io, x, n, buffer, layout: gl.constexpr):
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, 1)
    mbarrier.expect(landed, io[1].block_type.nbytes)
    tma.async_load(io[1], [SHAPE[0], 0], landed, buffer)
    mbarrier.wait(landed, 0)
    mbarrier.invalidate(landed)
    return x, n


@gluon.jit
def tma_out(io, x, n, buffer, layout: gl.constexpr):
    tma.async_store(io[2], [n * SHAPE[0], 0], buffer)
    tma.store_wait(0)
    return x, n + 1


@gluon.jit
def send(io, x, n, buffer, layout: gl.constexpr):
    """The staging buffer is in flight long after its last mention."""
    staging = gl.allocate_shared_memory(gl.float16, SHAPE, SHARED, (x & 7).to(gl.float16))
    tma.async_store(io[2], [n * SHAPE[0], 0], staging)
    x = mix(x, gl.convert_layout(x, LAYOUTS[1]) + 1)
    tma.store_wait(0)
    return x, n + 1


@gluon.jit
def add_column_sums(io, x, n, buffer, layout: gl.constexpr):
    return (x + gl.sum(x, 0)[None, :]) & 0xFFFF, n


@gluon.jit
def new_buffer(x):
    return gl.allocate_shared_memory(gl.float16, SHAPE, SHARED, (x & 7).to(gl.float16))


@gluon.jit
def start():
    x = offsets(LAYOUTS[0]) * 7 // 5
    ring = gl.allocate_shared_memory(gl.float16, [4] + SHAPE, SHARED)
    for slot in gl.static_range(4):
        ring.index(slot).store(((x + slot) & 7).to(gl.float16))
    return x, ring


@gluon.jit
def finish(out, x):
    gl.store(out + offsets(LAYOUTS[0]), x)


@gluon.jit
def barrier():
    gl.barrier()


class Ring(list):
    def index(self, slot):
        return self[slot]


class Model:
    def __init__(self, source):
        self.source, self.sent = source.astype(np.int64), np.zeros((OUTPUTS, ROWS, COLUMNS))

    def start(self):
        x = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS) * 7 // 5
        return x, Ring((x + slot) & 7 for slot in range(SLOTS))

    def finish(self, out, x):
        self.result = x

    def barrier(self):
        pass

    def new_buffer(self, x):
        return x & 7

    def write(self, io, x, n, buffer, layout):
        buffer[:] = x & 7
        return x + 1, n

    def read(self, io, x, n, buffer, layout):
        return (x * 3 + buffer) & 0xFFFF, n

    def swap_halves(self, io, x, n, buffer, layout):
        buffer[:] = np.roll(buffer, ROWS // 2, 0)
        return x, n

    def multiply(self, io, x, n, buffer, layout):
        return (x * 3 + buffer @ buffer[:COLUMNS]) & 0xFFFF, n

    def copy_in(self, io, x, n, buffer, layout):
        buffer[:] = self.source[:ROWS]
        return x, n

    def tma_in(self, io, x, n, buffer, layout):
        buffer[:] = self.source[ROWS:]
        return x, n

    def tma_out(self, io, x, n, buffer, layout):
        self.sent[n] = buffer
        return x, n + 1

    def send(self, io, x, n, buffer, layout):
        self.sent[n] = x & 7
        return (x * 4 + 1) & 0xFFFF, n + 1

    def add_column_sums(self, io, x, n, buffer, layout):
        return (x + x.sum(0)) & 0xFFFF, n


STEPS = "write write read read swap_halves multiply copy_in tma_in tma_out send add_column_sums"


def random_block(rng, depth, counters, buffers):
    lines, buffers = [], list(buffers)
    for _ in range(rng.randint(2, 4)):
        kind = rng.random()
        counter = rng.choice(counters)
        if kind < 0.25 and depth < 2:
            i, slot = f"i{depth}", f"slot{depth}"
            body = random_block(rng, depth + 1, [*counters, i, slot], buffers)
            body.append(f"{slot} = 0 if {slot} + 1 == 4 else {slot} + 1")
            trips = rng.choice(["three", "three", "zero", "2"])
            lines += [f"{slot} = 0", f"for {i} in range({trips}):", *indented(body)]
        elif kind < 0.35 and depth < 2:
            lines += [f"if {counter} % 2 == {rng.randint(0, 1)}:"]
            lines += indented(random_block(rng, depth + 1, counters, buffers))
            lines += ["else:", *indented(random_block(rng, depth + 1, counters, buffers))]
        elif kind < 0.45:
            buffers.append(f"buffer{depth}_{len(buffers)}")
            other = rng.choice(buffers[:-1])
            choice = f" if {counter} % 2 else {other}" if rng.random() < 0.3 else ""
            lines.append(f"{buffers[-1]} = new_buffer(x){choice}")
        else:
            slot = rng.choice(
                [f"({counter} + {rng.randint(0, 3)}) % 4", counter, rng.randint(0, 3)]
            )
            buffer = rng.choice([f"ring.index({slot})", f"ring.index({slot})", rng.choice(buffers)])
            step = rng.choice(STEPS.split())
            lines.append(f"x, n = {step}(io, x, n, {buffer}, {rng.randint(0, 2)})")
    return lines


def indented(lines):
    return ["    " + line for line in lines]


class Program:
    def __init__(self, body, folder):
        body = [
            "io = (pointer, source, sent)",
            "x, ring = start()",
            "n = 0",
            *body,
            "finish(out, x)",
        ]
        self.text = "\n".join(
            ["def kernel(pointer, source, sent, out, three, zero):", *indented(body)]
        )
        path = folder / f"program_{abs(hash(self.text))}.py"
        path.write_text(f"from buffer_programs import *\n@gluon.jit\n{self.text}\n")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.kernel = module.kernel
        self.source = (
            np.random.default_rng(0).integers(0, 8, (2 * ROWS, COLUMNS)).astype(np.float16)
        )
        self.model = Model(self.source)
        names = {name: getattr(self.model, name) for name in vars(Model)}
        exec(self.text, names)
        names["kernel"](None, None, None, None, 3, 0)

    def check(self, launch=None):
        sent = np.zeros((OUTPUTS * ROWS, COLUMNS), np.float16)
        out = np.zeros((ROWS, COLUMNS), np.int32)
        descriptors = [
            TensorDescriptor.from_tensor(it, SHAPE.value, SHARED.value)
            for it in (self.source, sent)
        ]
        compiled = (launch or self.kernel)[(1, 1, 1)](self.source, *descriptors, out, 3, 0)
        np.testing.assert_array_equal(out, self.model.result, self.text)
        np.testing.assert_array_equal(sent.reshape(-1, ROWS, COLUMNS), self.model.sent, self.text)
        return compiled


def random_program(seed, folder):
    rng = random.Random(seed)
    return Program(
        random_block(rng, 0, ["three"], ["ring.index(0)"])
        + random_block(rng, 0, ["zero"], ["ring.index(1)"]),
        folder,
    )

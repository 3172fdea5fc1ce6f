"""A faulty kernel for each kind of KernelFault. Its report names the lines marked `here`."""

import inspect
import re

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor

ROWS = gl.constexpr(gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]))
COLUMNS = gl.constexpr(gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1]))
PLAIN = gl.constexpr(gl.NVMMASharedLayout(0, 32))


@kiln.jit
def forgets_the_mask(x, n):
    tl.store(x + tl.arange(0, 2048), n)  # here


@kiln.jit
def promises_too_much(x, n):
    at = tl.multiple_of(n, 4) + tl.arange(0, 512)
    tl.store(x + at, 1)  # here


@kiln.jit
def programs_share_a_total(x, n):
    tl.store(x, tl.load(x) + n)  # here


@kiln.jit
def waits_for_nobody(x, n):
    while tl.atomic_cas(x, n, 0) != n:  # here
        pass


@kiln.jit(debug=True)
def asserts(x, n):
    tl.device_assert(tl.load(x) == n, "not what was promised")  # here


@kiln.jit
def wraps_around(x, n):
    row = tl.program_id(0) * n * 0x30000000  # here
    tl.store(x + row, 1)  # here


@kiln.jit
def clamps_too_late(x, n):
    i = tl.arange(0, 64)
    at = i * (n << 28)  # here
    tl.store(x + tl.where(i < n + 1, tl.minimum(at, 1023), 0), 1)  # here


@kiln.jit
def finds_a_set_bit(x, n):
    at = tl.inline_asm_elementwise("fns.b32 $0, 6, 0, 1;", "=r", [], tl.int32, False, 1)  # here
    tl.store(x, at)


@gluon.jit
def offsets(LAYOUT: gl.constexpr):
    rows = gl.arange(0, 32, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * 32 + gl.arange(0, 32, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def reads_a_fresh_buffer(x, n):
    tile = gl.allocate_shared_memory(gl.int32, [32, 32], PLAIN).load(ROWS)  # here
    gl.store(x + offsets(ROWS), tile)  # here


@gluon.jit
def exchanges_without_a_barrier(x, n):
    buffer = gl.allocate_shared_memory(gl.int32, [32, 32], PLAIN)
    buffer.store(offsets(ROWS))  # here
    tile = buffer.load(COLUMNS)  # here
    gl.store(x + offsets(COLUMNS), tile)


@gluon.jit
def stores_without_a_fence(x, n):
    buffer = gl.allocate_shared_memory(gl.int32, [32, 32], PLAIN)
    buffer.store(offsets(ROWS))  # here
    gl.thread_barrier()
    tma.async_copy_shared_to_global(x, [0, 0], buffer)  # here
    tma.store_wait(0)


@gluon.jit
def waits_for_the_wrong_phase(x, n):
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    gl.thread_barrier()
    mbarrier.wait(barrier, 0)  # here


def marked_lines(kernel):
    lines, first = inspect.getsourcelines(kernel.fn)
    return {first + i for i, line in enumerate(lines) if "# here" in line}


PORTABLE = [
    (forgets_the_mask, "out-of-bounds", "default"),
    (programs_share_a_total, "race", "strict"),
    (waits_for_nobody, "deadlock", "default"),
    (asserts, "assert", "default"),
    (wraps_around, "overflow", "strict"),
    (clamps_too_late, "overflow", "strict"),
    (wraps_around, "out-of-bounds", "default"),
]
HOPPER = [
    (promises_too_much, "misaligned", "default"),
    (finds_a_set_bit, "unsupported", "default"),
    (reads_a_fresh_buffer, "uninitialized", "default"),
    (exchanges_without_a_barrier, "race", "default"),
    (stores_without_a_fence, "missing-fence", "default"),
    (waits_for_the_wrong_phase, "deadlock", "default"),
]


@pytest.mark.parametrize(
    ("kernel", "kind", "check", "target"),
    [(*case, "sm_90") for case in PORTABLE + HOPPER] + [(*case, "gfx942") for case in PORTABLE],
)
def test_the_report_names_the_lines(kernel, kind, check, target, monkeypatch):
    for name, value in {
        "DEVICE": "sim",
        "TARGET": target,
        "CHECK": check,
        "AUTO_SYNC": "0",
    }.items():
        monkeypatch.setenv(f"KILN_{name}", value)
    x = np.zeros((32, 32), np.int32)
    if kernel is stores_without_a_fence:
        x = TensorDescriptor.from_tensor(x, [32, 32], PLAIN.value)
    with pytest.raises(kiln.KernelFault) as caught:
        kernel[2,](x, 3)
    named = {int(line) for line in re.findall(r"from_source\.py:(\d+)", str(caught.value))}
    assert (caught.value.kind, named) == (kind, marked_lines(kernel)), caught.value

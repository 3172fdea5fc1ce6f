"""Each chip's limits, as its vendor states them."""

import re
import shutil

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import each_target, run
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl

KIBIBYTES = dict(sm_80=163, sm_86=99, sm_89=99, sm_90=227, sm_100=227, sm_120=99, gfx942=64)


@gluon.jit
def through_last_slot(x, SLOTS: gl.constexpr, LANES: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [LANES], [4], [0])
    slots = gl.allocate_shared_memory(gl.int32, [SLOTS, 256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    at = gl.arange(0, 256, layout)
    slots.index(SLOTS - 1).store(at)
    gl.store(x + at, slots.index(SLOTS - 1).load(layout))


@each_target()
def test_all_shared_memory_can_be_used_and_no_more(target):
    x, lanes = np.zeros(256, np.int32), 64 if target == "gfx942" else 32
    through_last_slot[(1,)](x, KIBIBYTES[target], lanes)
    np.testing.assert_array_equal(x, np.arange(256))
    with pytest.raises(kiln.OutOfResources, match="shared memory"):
        through_last_slot[(1,)](x, KIBIBYTES[target] + 1, lanes)


@kiln.jit
def normalise(x, N: tl.constexpr):
    values = tl.load(x + tl.arange(0, N))
    tl.store(x + tl.arange(0, N), values - tl.sum(values))


@each_target("sm_90")
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_a_kernel_that_must_spill_gets_every_register(target):
    kernel = normalise.warmup(np.zeros(4, np.float32), 16384, grid=(1,), num_warps=1)
    report = run(
        ["ptxas", "-v", "-arch", "sm_90a", "-o", "/dev/null", "/dev/stdin"], kernel.asm["ptx"]
    )
    assert re.search(r"Used (\d+) registers", report.stderr)[1] == "255"

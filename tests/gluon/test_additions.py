"""What Kiln's Gluon has beyond Triton's, and its checks on accumulators in flight."""

import kiln
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma

ROW = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
MMA = gl.constexpr(gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16]))
SHARED = gl.constexpr(gl.NVMMASharedLayout(128, 16))

pytestmark = pytest.mark.usefixtures("strict_hopper")


@gluon.jit
def places():
    rows = gl.arange(0, 64, gl.SliceLayout(1, MMA))
    return rows[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, MMA))[None, :]


@gluon.jit
def add_products(x, out, trips, WAITS: gl.constexpr):
    square = gl.allocate_shared_memory(gl.float16, [64, 64], SHARED, gl.load(x + places()))
    acc = gl.zeros([64, 64], gl.float32, MMA)
    for _ in range(trips):
        acc = hopper.warpgroup_mma(square, square, acc, is_async=True)
    if WAITS:
        acc = hopper.warpgroup_mma_wait(0, deps=[acc])
    gl.store(out + places(), acc)


def test_a_loop_may_start_from_a_tensor_and_carry_it_in_flight():
    x = np.random.default_rng(0).integers(-2, 3, (64, 64)).astype(np.float16)
    out = np.zeros((64, 64), np.float32)
    add_products[(1,)](x, out, 3, True)
    assert np.array_equal(out, 3 * (x.astype(np.float32) @ x))
    with pytest.raises(kiln.CompilationError, match=r"in flight(.|\n)*gl.store\(out"):
        add_products[(1,)](x, out, 3, False)


@gluon.jit
def count_visits(visits):
    gl.set_options(num_warps=1, resident_blocks=1)
    count = gl.num_programs(0) * gl.num_programs(1)
    for program in range(gl.first_program(), count, gl.program_step()):
        gl.atomic_add(visits + program, gl.num_warps())
    gl.atomic_add(visits + count, 1)


@pytest.mark.parametrize("derived_maps", [True, False])
def test_resident_blocks_run_each_program_once(derived_maps):
    visits = np.zeros(50 * 3 + 1, np.int32)
    count_visits[(50, 3)](visits, derived_maps=derived_maps, num_warps=8)
    assert (visits[:-1] == 1).all()
    assert visits[-1] == (132 if derived_maps else 150)


@gluon.jit
def misplaced(out, MISTAKE: gl.constexpr):
    if MISTAKE == "must come before":
        gl.store(out + gl.arange(0, 128, ROW), 0)
    gl.set_options(num_warps=3 if MISTAKE == "a power of two" else 4, resident_blocks=1)
    gl.store(out, gl.program_id(0))


@pytest.mark.parametrize("mistake", ["must come before", "a power of two", "has no program_id"])
def test_options_that_cannot_hold_are_refused(mistake):
    with pytest.raises(kiln.CompilationError, match=mistake):
        misplaced[(1,)](np.zeros(128, np.int32), mistake)


@gluon.jit
def reverse(x, AUTO_SYNC: gl.constexpr, BARRIER: gl.constexpr):
    i, dense = gl.arange(0, 128, ROW), gl.SwizzledSharedLayout(1, 1, 1, [0])
    buffer = gl.allocate_shared_memory(gl.int32, [128], dense, gl.load(x + i), auto_sync=AUTO_SYNC)
    if BARRIER:
        gl.thread_barrier()
    gl.store(x + i, buffer.gather(127 - i, 0))


def test_a_buffer_without_auto_sync_is_its_authors_to_order():
    for auto_sync, barrier in ((True, False), (False, True)):
        x = np.arange(128, dtype=np.int32)
        reverse[(1,)](x, auto_sync, barrier)
        assert x.tolist() == list(range(127, -1, -1))
    with pytest.raises(kiln.KernelFault):
        reverse[(1,)](x, False, False)


@gluon.jit
def first_block(x, out, rows, stride):
    desc = tma.make_tensor_descriptor(x, [rows, 64], [stride, 1], [64, 64], SHARED)
    block = gl.allocate_shared_memory(gl.float16, [64, 64], SHARED)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, desc.type.nbytes_per_cta)
    tma.async_load(desc, [0, 0], landed, block)
    mbarrier.wait(landed, 0)
    gl.store(out + places(), block.load(MMA))


@pytest.mark.parametrize("derived_maps", [True, False])
def test_a_descriptor_of_the_arguments_is_made_by_the_launcher_if_it_may(derived_maps):
    x = np.random.default_rng(0).standard_normal((50, 80)).astype(np.float16)
    out = np.ones((64, 64), np.float16)
    kernel = first_block[(1,)](x, out, 50, 80, derived_maps=derived_maps)
    assert np.array_equal(out, np.pad(x[:, :64], ((0, 14), (0, 0))))
    assert ("tensormap.replace" in kernel.asm["ptx"]) != derived_maps

"""The compiler's barriers and fences are enough for the strict simulator, and few are idle."""

import kiln
import numpy as np
import pytest
from buffer_programs import Program, random_program
from deletions import delete_each
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import async_copy, mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor

ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
SWIZZLED = gl.constexpr(gl.NVMMASharedLayout(128, 32))
TILE = gl.constexpr([16, 32])


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_need_no_barrier_of_their_own(seed, tmp_path):
    random_program(seed, tmp_path).check()


def step(name, buffer, layout=0):
    return f"x, n = {name}(io, x, n, {buffer}, {layout})"


def loop(*body):
    return ["for i in range(three):", *("    " + line for line in body)]


TIGHT = {
    "in place": [step("read", "ring.index(0)"), step("write", "ring.index(0)")],
    "halves of a slot": [step("swap_halves", "ring.index(zero)", 1)],
    "written once, read in a loop": [
        step("write", "ring.index(1)", 2),
        *loop(step("read", "ring.index(1)")),
    ],
    "neighbouring slots": loop(
        step("read", "ring.index(i % 4)", 1), step("copy_in", "ring.index((i + 1) % 4)")
    ),
    "drained by TMA": loop(step("write", "ring.index(2)"), step("tma_out", "ring.index(2)")),
    "scratch in a loop": loop(step("add_column_sums", None), step("add_column_sums", None)),
}


@pytest.mark.parametrize("name", TIGHT)
def test_every_inserted_barrier_and_fence_is_needed(name, tmp_path):
    program = Program(TIGHT[name], tmp_path)
    verdicts = delete_each(program.check(), program.check)
    inserted = [it for it in verdicts if it.text.startswith(("bar.sync", "fence"))]
    assert [it.text for it in inserted if not it.is_reported] == []


def test_what_only_the_first_trip_needs_stays_out_of_the_loop(tmp_path):
    ptx = Program(loop(step("multiply", "ring.index(1)")), tmp_path).check().asm["ptx"]
    assert ptx.count("fence.proxy") == 1 and ptx.index("fence.proxy") < ptx.index("$L")


def test_without_auto_sync_the_authors_race_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_AUTO_SYNC", "0")
    with pytest.raises(kiln.KernelFault) as caught:
        Program([step("read", "ring.index(0)", 1)], tmp_path).check()
    assert caught.value.kind == "race"
    ordered = ["barrier()", step("read", "ring.index(0)", 1), step("add_column_sums", None)]
    Program(ordered, tmp_path).check()


@gluon.jit
def tile_offsets():
    return gl.set_auto_layout(gl.arange(0, 16)[:, None] * 32 + gl.arange(0, 32)[None, :], ROWS)


@gluon.jit
def fill(source, buffer, full, empty, count, BY_COPIES: gl.constexpr):
    for i in range(count):
        mbarrier.wait(empty, i + 1 & 1)
        if BY_COPIES:
            async_copy.async_load(buffer, source + i * 512 + tile_offsets())
            async_copy.mbarrier_arrive(full)
        else:
            buffer.store(gl.load(source + i * 512 + tile_offsets()))
        mbarrier.arrive(full)


@gluon.jit
def drain(target, buffer, full, empty, count):
    for i in range(count):
        mbarrier.wait(full, i & 1)
        tma.async_store(target, [i * 16, 0], buffer)
        tma.store_wait(0)
        mbarrier.arrive(empty)


@gluon.jit
def relay(source, target, counts, BY_COPIES: gl.constexpr, ROUNDS: gl.constexpr):
    for round in range(ROUNDS):
        count = gl.load(counts + round)
        buffer = gl.allocate_shared_memory(gl.float32, TILE, SWIZZLED)
        barriers = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
        full, empty = barriers.index(0), barriers.index(1)
        mbarrier.init(full, 1)
        mbarrier.init(empty, 1)
        filling = (fill, (source, buffer, full, empty, count, BY_COPIES))
        gl.warp_specialize([filling, (drain, (target, buffer, full, empty, count))], [2], [24])
        mbarrier.invalidate(full)
        mbarrier.invalidate(empty)


@pytest.mark.parametrize("by_copies, rounds", [(False, 1), (True, 1), (False, 3)])
def test_an_arrival_hands_over_all_that_its_role_did(by_copies, rounds, monkeypatch):
    if rounds > 1:
        monkeypatch.setenv("KILN_CHECK", "default")  # the rounds' stores race in global memory
    source = np.arange(5 * 512, dtype=np.float32).reshape(80, 32)
    target = np.zeros_like(source)
    descriptor = TensorDescriptor.from_tensor(target, TILE.value, SWIZZLED.value)
    relay[(1,)](source, descriptor, np.array([5, 0, 2], np.int32), by_copies, rounds, maxnreg=64)
    np.testing.assert_array_equal(target, source)


@gluon.jit
def phases(out, ROWS_EACH: gl.constexpr, OVERLAP: gl.constexpr):
    first = gl.allocate_shared_memory(gl.float32, [ROWS_EACH // 16] + TILE, SWIZZLED)
    first.index(1).store(tile_offsets().to(gl.float32))
    x = first.index(1).load(ROWS)
    second = gl.allocate_shared_memory(gl.float32, [ROWS_EACH // 16] + TILE, SWIZZLED)
    second.index(1).store(x + 1)
    if OVERLAP:
        x = first.index(1).load(ROWS)
    gl.store(out + tile_offsets(), x + second.index(1).load(ROWS))


def test_buffers_share_bytes_only_when_their_lives_do_not_meet():
    out = np.zeros(512, np.float32)
    assert phases[(1,)](out, 1024, False).metadata.shared == 1024 * 128
    np.testing.assert_array_equal(out, np.arange(512) * 2 + 1)
    with pytest.raises(kiln.OutOfResources, match="shared memory") as caught:
        phases[(1,)](out, 1024, True)
    assert caught.value.required == 2 * 1024 * 128


@gluon.jit
def idle():
    pass


def test_misuse_is_an_error():
    @gluon.jit
    def tensor_to_worker(out):
        x = gl.load(out + tile_offsets())
        gl.warp_specialize([(idle, ()), (gl.store, (out + tile_offsets(), x))], [4], [40])

    @gluon.jit
    def too_many_registers(out):
        gl.warp_specialize([(idle, ()), (idle, ()), (idle, ())], [8, 8], [232, 232])

    @gluon.jit
    def unswizzled_operand(out):
        a = gl.allocate_shared_memory(
            gl.float16, [64, 64], gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
        )
        layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
        hopper.warpgroup_mma(a, a, gl.zeros([64, 64], gl.float32, layout))

    out = np.zeros(512, np.float32)
    with pytest.raises(kiln.CompilationError, match="cannot use a tensor from outside"):
        tensor_to_worker[(1,)](out)
    with pytest.raises(kiln.OutOfResources, match="registers"):
        too_many_registers[(1,)](out)
    with pytest.raises(kiln.CompilationError, match="cannot read operand a"):
        unswizzled_operand[(1,)](out)


@pytest.mark.parametrize("rounds", [1, 3])
def test_workers_take_part_in_cluster_barriers(rounds):
    @gluon.jit
    def kernel(out, ROUNDS: gl.constexpr):
        for _ in range(ROUNDS):
            hopper.cluster.arrive()
            gl.warp_specialize([(idle, ()), (gl.atomic_add, (out, 1))], [1], [24])
            hopper.cluster.wait()
            hopper.cluster.barrier()

    out = np.zeros(1, np.int32)
    kernel[(2,)](out, rounds, num_ctas=2)
    assert out[0] == 2 * rounds

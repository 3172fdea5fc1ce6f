"""Each kernel here is clean as written, and faults when its lines marked `needed` are taken out.

The instructions that the report must name are marked `here`, then `there`.
"""

import numpy as np
import pytest
from raw_ptx import POLL, Module, SimError, aligned, encode_map, kernel, lines_with

PRELUDE = """mov.u32 %r60, smem; mad.lo.u32 %r61, %t, 4, %r60; xor.b32 %r62, %r61, 128;
setp.eq.u32 %p15, %t, 0; mad.wide.u32 %d15, %t, 4, %out; mad.wide.u32 %d14, %t, 4, %in;
mov.u32 %r63, %ctaid.x; setp.eq.u32 %p14, %r63, 0;
"""
INIT = "@%p15 mbarrier.init.shared.b64 [smem+4096], 1; fence.proxy.async; bar.sync 0;"
LOAD = (
    "@%p15 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes "
    "[smem], [%in], 512, [smem+4096];"
)
EXPECT = "@%p15 mbarrier.arrive.expect_tx.shared.b64 _, [smem+4096], 512;"
WAIT = "{ w: mbarrier.try_wait.parity.shared.b64 %p0, [smem+4096], 0; @!%p0 bra w; }"
STORE = "@%p15 cp.async.bulk.global.shared::cta.bulk_group [%out], [smem], 512;"
STORE_WAIT = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
FILL = "st.shared.u32 [%r61], %t; fence.proxy.async; bar.sync 0;"
PRODUCT = (
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 "
    "{%r0, %r1, %r2, %r3}, {%r4, %r4, %r4, %r4}, 0x800080040, 0, 1, 1, 0;"
)
OPERANDS = f"{FILL} add.u32 %r4, %t, 1; wgmma.fence.sync.aligned;"
PRODUCT_WAIT = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
ALLOCATE = """setp.lt.u32 %p13, %t, 32;
@%p13 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [smem+4104], 32; bar.sync 0;
ld.shared.u32 %r50, [smem+4104]; and.b32 %r51, %t, 96; mad.lo.u32 %r51, %r51, 65536, %r50;"""
FREE = """tcgen05.wait::ld.sync.aligned; tcgen05.fence::before_thread_sync; bar.sync 0;
@%p13 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r50, 32;"""
TENSOR_PRODUCT = (
    "@%p15 tcgen05.mma.cta_group::1.kind::f16 "
    "[%r50], 0x400000000040, 0x400000000040, 0x08020010, 0;"
)
COMMIT = "@%p15 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [smem+4096];"
TENSOR_LOAD = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%r51];"
ARRIVE = "@%p15 mbarrier.arrive.shared.b64 _, [smem+4096];"
CLUSTER = "barrier.cluster.arrive; barrier.cluster.wait;"
POKE = "mapa.shared::cluster.u32 %r0, %r61, {}; st.shared::cluster.u32 [%r0], 7;"
PAIR = {"grid": 2, "cluster": (2, 1, 1)}

CASES = {}


def case(name, kind, *lines, check="default", **launch):
    CASES[name] = kind, PRELUDE + "\n".join(lines), check, launch


def run(body, check, **launch):
    text = kernel(body, target="sm_100a" if "tcgen05" in body else "sm_90a", shared=8192)
    source, out = aligned(np.arange(1000, 1128, dtype=np.uint32)), aligned(np.zeros(128, np.uint32))
    try:
        Module(text).run(source, out, check=check, **{"block": 128, **launch})
    except SimError as error:
        error.marked = lines_with(text, "// here") + lines_with(text, "// there")
        raise


case(
    "past the end",
    "out-of-bounds",
    "add.u32 %r0, %t, 1;",
    "and.b32 %r0, %r0, 127; // needed",
    "mad.wide.u32 %d0, %r0, 4, %out; st.global.u32 [%d0], %t; // here",
)
case(
    "past shared memory",
    "out-of-bounds",
    "add.u32 %r0, %r61, 8192;",
    "sub.u32 %r0, %r0, 512; // needed",
    "st.shared.u32 [%r0], %t; // here",
)
case(
    "vector off its boundary",
    "misaligned",
    "and.b64 %d14, %d14, -16; // needed",
    "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%d14]; // here",
)
case("trap", "assert", "ret; // needed", "trap; // here")
case(
    "read after write",
    "race",
    "st.shared.u32 [%r61], %t; // there",
    "bar.sync 0; // needed",
    "setp.ge.u32 %p0, %t, 96; @%p0 ld.shared.u32 %r0, [%r62]; // here",
)
case(
    "reader that outruns its writer",
    "race",
    "setp.ge.u32 %p0, %t, 96; @%p0 st.shared.u32 [smem], 1; // here",
    "bar.sync 0; // needed",
    "@%p15 ld.shared.u32 %r0, [smem]; // there",
    "@%p15 st.global.u32 [%out], %r0;",
)
case(
    "write after read",
    "race",
    FILL,
    "setp.lt.u32 %p0, %t, 32; @%p0 ld.shared.u32 %r0, [%r62]; // there",
    "bar.sync 0; // needed",
    "st.shared.u32 [%r61], 999; // here",
)
case(
    "barrier of other warps",
    "race",
    "shr.u32 %r0, %t, 6; st.shared.u32 [%r61], %t; // there",
    "add.u32 %r0, %r0, 1; bar.sync %r0, 64;",
    "bar.sync 0; // needed",
    "ld.shared.u32 %r0, [smem]; // here",
)
case(
    "lanes of one warp",
    "race",
    "st.shared.u32 [%r61], %t; // there",
    "bar.warp.sync -1; // needed",
    "xor.b32 %r0, %r61, 4; ld.shared.u32 %r0, [%r0]; // here",
    check="strict",
)
case(
    "cp.async without its wait",
    "race",
    "cp.async.ca.shared.global [%r61], [%d14], 4; // there",
    "cp.async.commit_group; cp.async.wait_group 1;",
    "cp.async.wait_group 0; // needed",
    "ld.shared.u32 %r0, [%r61]; // here",
)
case(
    "bulk load without its wait",
    "race",
    INIT,
    EXPECT,
    f"{LOAD} // there",
    "bar.sync 0; ",
    f"{WAIT} // needed",
    "ld.shared.u32 %r0, [%r61]; // here",
)
case(
    "bulk store without its wait",
    "race",
    FILL,
    f"{STORE} // there",
    f"{STORE_WAIT} // needed",
    "bar.sync 0;",
    "st.shared.u32 [%r61], 999; // here",
)
case(
    "block ends under a store",
    "race",
    FILL,
    f"{STORE} // there",
    f"{STORE_WAIT} // needed",
    "ret; // here",
    check="strict",
)
case(
    "write, then bulk store",
    "missing-fence",
    "st.shared.u32 [%r61], %t; // there",
    "fence.proxy.async; // needed",
    "bar.sync 0;",
    f"{STORE} // here",
    STORE_WAIT,
)
case(
    "read, then bulk load",
    "missing-fence",
    INIT,
    FILL,
    "ld.shared.u32 %r0, [%r61]; // there",
    "fence.proxy.async; // needed",
    "bar.sync 0;",
    EXPECT,
    f"{LOAD} // here",
    WAIT,
)
case(
    "init, then bulk load",
    "missing-fence",
    "@%p15 mbarrier.init.shared.b64 [smem+4096], 1; // there",
    "fence.mbarrier_init.release.cluster; // needed",
    "bar.sync 0;",
    EXPECT,
    f"{LOAD} // here",
    WAIT,
    check="strict",
)
case(
    "cp.async, then bulk store",
    "missing-fence",
    "cp.async.ca.shared.global [%r61], [%d14], 4; // there",
    "cp.async.wait_all;",
    "fence.proxy.async; // needed",
    "bar.sync 0;",
    f"{STORE} // here",
    STORE_WAIT,
    check="strict",
)
case(
    "accumulator in flight",
    "race",
    OPERANDS,
    f"{PRODUCT} // there",
    "mov.b32 %r9, %r0;",
    f"{PRODUCT_WAIT} // needed",
    "st.global.u32 [%d15], %r9; // here",
)
case(
    "factor in flight",
    "race",
    OPERANDS,
    f"{PRODUCT} // there",
    f"{PRODUCT_WAIT} // needed",
    "add.u32 %r4, %t, 2; // here",
)
case(
    "shared factor in flight",
    "race",
    OPERANDS,
    f"{PRODUCT} // there",
    f"{PRODUCT_WAIT} // needed",
    "bar.sync 0;",
    "st.shared.u32 [%r61], 999; // here",
)
case(
    "register without wgmma.fence",
    "missing-fence",
    OPERANDS,
    "add.u32 %r4, %t, 2; // there",
    "wgmma.fence.sync.aligned; // needed",
    f"{PRODUCT} // here",
    PRODUCT_WAIT,
    check="strict",
)
case(
    "unwritten shared memory",
    "uninitialized",
    "st.shared.u16 [%r61], 1;",
    "st.shared.u16 [%r61+2], 1; // needed",
    "ld.shared.u32 %r0, [%r61]; // there",
    "and.b32 %r1, %r0, 0xFFFF; st.global.u32 [%d15], %r1;",
    "shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; add.u32 %r0, %r0, 1;",
    "st.global.u32 [%d15], %r0; // here",
)
case(
    "unwritten bits through logic",
    "uninitialized",
    "st.shared.u16 [%r61], 1;",
    "st.shared.u8 [%r61+2], 1; // needed",
    "ld.shared.u32 %r0, [%r61]; // there",
    "not.b32 %r0, %r0; xor.b32 %r0, %r0, %t;",
    "lop3.b32 %r1, %r0, 0xFFFF, %t, 0x6A; st.global.u32 [%d15], %r1;",
    "or.b32 %r1, %r0, 0xFFFF0000; st.global.u32 [%d15], %r1;",
    "lop3.b32 %r1, %t, %r0, 0xFF0000, 0x78;",
    "st.global.u32 [%d15], %r1; // here",
)
case(
    "unwritten register",
    "uninitialized",
    "mov.u32 %r0, 0; // needed",
    "@%p15 ld.global.u32 %r0, [%in];",
    "@%p15 st.global.u32 [%out], %r0; setp.eq.u32 %p0, %r0, 1;",
    "@%p0 bra end; // here",
    "end:",
)
case("mbarrier without init", "uninitialized", f"{INIT} // needed", f"{EXPECT} // here")
case("bytes that never come", "deadlock", INIT, EXPECT, f"{LOAD} // needed", f"{WAIT} // here")
case(
    "barrier that one side skips",
    "deadlock",
    "setp.lt.u32 %p0, %t, 64; @%p0 bra low;",
    "bar.arrive 1, 128; // needed",
    "ret; low: bar.sync 1, 128; // here",
)
case(
    "flag that no block sets",
    "deadlock",
    "@%p14 bra spin;",
    "st.release.gpu.global.u32 [%out], 1; // needed",
    "ret;",
    "spin: bar.sync 0; ld.acquire.gpu.global.u32 %r0, [%out]; // here",
    "setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
    grid=3,
)
case(
    "blocks without a release",
    "race",
    "@!%p15 ret; @!%p14 bra spin;",
    "st.global.u32 [%out+4], 7; // there",
    "fence.acq_rel.gpu; // needed",
    "st.relaxed.gpu.global.u32 [%out], 1; ret;",
    "spin: ld.acquire.gpu.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
    "ld.global.u32 %r0, [%out+4]; // here",
    grid=2,
    check="strict",
)
case(
    "warps through global memory",
    "race",
    "add.u32 %r0, %t, 1; st.global.u32 [%d15], %r0; // there",
    "bar.sync 0; // needed",
    "ld.global.u32 %r0, [%out]; // here",
    "st.global.u32 [%d14], %r0;",
    check="strict",
)
case(
    "shift in place",
    "race",
    "min.u32 %r0, %t, 126; mad.wide.u32 %d0, %r0, 4, %in;",
    "ld.global.u32 %r0, [%d0+4]; // there",
    "bar.sync 0; // needed",
    "st.global.u32 [%d14], %r0; // here",
    check="strict",
)
case(
    "another block's shared memory",
    "race",
    CLUSTER,
    "mapa.shared::cluster.u32 %r0, %r61, 0;",
    "@!%p14 ld.shared::cluster.u32 %r0, [%r0]; // there",
    f"{CLUSTER} // needed",
    "st.shared.u32 [%r61], %t; // here",
    CLUSTER,
    **PAIR,
)
case(
    "a block that has not started",
    "race",
    f"{CLUSTER} // needed",
    f"{POKE.format(1)} // here",
    CLUSTER,
    **PAIR,
)
case(
    "a block that has ended",
    "race",
    CLUSTER,
    f"@%p14 bra end; {POKE.format(0)} end: // there",
    f"{CLUSTER} // needed",
    "ret; // here",
    **PAIR,
)
case(
    "block ends under a load",
    "race",
    INIT,
    EXPECT,
    f"{LOAD} // there",
    f"{WAIT} // needed",
    "ret; // here",
    check="strict",
)
case(
    "phase that ends under a waiter",
    "race",
    INIT,
    ARRIVE,
    f"{WAIT} // here",
    "bar.sync 0; // needed",
    "@%p15 st.shared.u32 [smem], 0; setp.eq.u32 %p0, %t, 127;",
    ARRIVE.replace("%p15", "%p0"),
    check="strict",
)
case(
    "wait that skips a phase",
    "race",
    INIT,
    "setp.eq.u32 %p13, %t, 127;",
    f"@!%p13 bra skip; {ARRIVE.replace('%p15', '%p13') * 2} skip:",
    "bar.sync 0; // needed",
    f"{WAIT.replace(', 0;', ', 1;')} // here",
    check="strict",
)
case(
    "offset that wraps",
    "overflow",
    "add.u32 %r0, %t, 0x40000000;",
    "and.b32 %r0, %r0, 31; // needed",
    "mul.lo.s32 %r1, %r0, 4; // there",
    "mul.wide.s32 %d0, %r1, 1; add.s64 %d0, %in, %d0;",
    "ld.global.u32 %r2, [%d0]; // here",
    check="strict",
)
case(
    "wrap that leads astray",
    "out-of-bounds",
    "add.u32 %r0, %t, 0x20000000;",
    "and.b32 %r0, %r0, 31; // needed",
    "shl.b32 %r1, %r0, 2; // there",
    "cvt.s64.s32 %d0, %r1; add.s64 %d0, %in, %d0;",
    "ld.global.u32 %r2, [%d0]; // here",
)
case(
    "tensor core without its wait",
    "race",
    INIT,
    ALLOCATE,
    FILL,
    f"{TENSOR_PRODUCT} // there",
    COMMIT,
    f"{WAIT} // needed",
    "bar.sync 0; tcgen05.fence::after_thread_sync;",
    f"{TENSOR_LOAD} // here",
    FREE,
)
case(
    "tensor core without its fence",
    "missing-fence",
    INIT,
    ALLOCATE,
    FILL,
    f"{TENSOR_PRODUCT} // there",
    COMMIT,
    WAIT,
    "tcgen05.fence::after_thread_sync; // needed",
    f"{TENSOR_LOAD} // here",
    FREE,
    check="strict",
)
case(
    "another warp's tensor lanes",
    "out-of-bounds",
    ALLOCATE,
    "mov.u32 %r52, %r51; mov.u32 %r51, %r50;",
    "mov.u32 %r51, %r52; // needed",
    f"{TENSOR_LOAD} // here",
    FREE,
)


def without_needed(body):
    return "\n".join("" if "// needed" in line else line for line in body.split("\n"))


@pytest.mark.parametrize("name", CASES)
def test_fault(name):
    kind, body, check, launch = CASES[name]
    run(body, "strict", **launch)
    with pytest.raises(SimError) as caught:
        run(without_needed(body), check, **launch)
    fault = caught.value
    assert (fault.kind, fault.ptx_lines[: len(fault.marked)]) == (kind, fault.marked), fault
    if check == "strict":
        run(without_needed(body), "default", **launch)


def test_stores_of_equal_values_do_not_race():
    run(
        PRELUDE + "st.shared.u32 [smem], 7; ld.shared.u32 %r0, [smem]; st.global.u32 [%out], %r0;",
        "strict",
    )


@pytest.mark.parametrize("storer", [0, 127])
def test_warps_may_all_load_what_one_of_them_updates(storer):
    load = f"setp.eq.u32 %p0, %t, {storer}; ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, 1;"
    run(PRELUDE + load + "@%p0 st.global.u32 [%out], %r0;", "strict")


def test_a_wrap_that_is_undone_is_no_overflow():
    offset = "add.s32 %r0, %t, 0x7FFFFFFF; sub.s32 %r0, %r0, 0x7FFFFFFF;"
    run(PRELUDE + offset + "mad.wide.s32 %d0, %r0, 4, %out; st.global.u32 [%d0], %t;", "strict")


def test_a_report_names_source_lines():
    body = ".loc 1 7 2\nst.shared.u32 [%r61], %t;\n.loc 1 9 2\nld.shared.u32 %r0, [smem];"
    with pytest.raises(
        SimError, match=r"(?s)^k.py:9: race: .* warp 1 .* k.py:7 by warp 0.*hint: put a barrier"
    ) as caught:
        Module(kernel(PRELUDE + body, shared=512) + '.file 1 "k.py"').run(0, 0, block=64)
    assert caught.value.lines == [9, 7]


@pytest.mark.parametrize("host_threads", [1, 4])
def test_the_first_faulty_block_is_reported(host_threads):
    body = "mov.u32 %r0, %ctaid.x; setp.ge.u32 %p0, %r0, 3000; @%p0 trap;"
    with pytest.raises(SimError, match=r"block \(3000, 0, 0\)"):
        Module(kernel(body)).run(0, 0, grid=9000, block=256, host_threads=host_threads)


def test_a_grid_barrier_needs_every_block_to_be_resident():
    body = """@%p15 red.release.gpu.global.add.u32 [%out], 1; mov.u32 %r1, %nctaid.x;
    spin: ld.acquire.gpu.global.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra spin;"""
    run(PRELUDE + body, "default", grid=4, block=1024, multiprocessors=2)
    with pytest.raises(SimError, match="deadlock"):
        run(PRELUDE + body, "default", grid=5, block=1024, multiprocessors=2)


def test_an_endless_loop_can_be_interrupted():
    with pytest.raises(SimError, match="interrupted"):
        Module(kernel("forever: bra forever;")).run(0, 0, interrupted=POLL(lambda _: True))


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ({"block": 1025}, "too many threads"),
        ({"shared": 228 * 1024}, "sm_90 has 232448"),
        ({"grid": 3, "cluster": (2, 1, 1)}, "in clusters of 2"),
        ({"grid": (1, 65536, 1)}, "65536 blocks along y"),
    ],
)
def test_launches_that_a_driver_refuses(launch, cause):
    with pytest.raises(SimError, match=cause):
        Module(kernel("")).run(0, 0, **launch)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"address": 8}, "address must be a multiple of 16"),
        ({"strides": (200,)}, "stride must be a multiple of 16"),
        ({"box": (64, 257)}, "from 1 to 256"),
        ({"box": (4, 8)}, "inner side must be a multiple of 16"),
        ({"swizzle": 2}, "longer than the swizzle"),
        ({"data_type": 1, "oob_fill": 1}, "only floats"),
        ({"extents": (0, 8)}, "each extent"),
    ],
)
def test_tensor_maps_that_a_driver_refuses(change, rule):
    valid = {"data_type": 6, "address": 256, "extents": (128, 8), "strides": (256,), "box": (64, 8)}
    encode_map(**valid)
    with pytest.raises(ValueError, match=rule):
        encode_map(**{**valid, **change})

"""LLVM IR for gfx942, written by hand: what compilers' output reaches only by chance."""

import numpy as np
import pytest
from raw_ptx import Module, SimError, aligned, lines_with

BARRIER = "call void @llvm.amdgcn.s.barrier()"
THREADS = np.arange(128)


def kernel(body):
    """`body` has the thread's number in %t and its own word of shared memory in %own."""
    return f"""; a test
@lds = external addrspace(3) global [0 x i8], align 16
define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
start:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(3) @lds, i32 %t
  {body}
  %slot = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %result, ptr addrspace(1) %slot, align 4
  ret void
}}
"""


def run(body, check="strict"):
    out = aligned(THREADS.astype(np.int32) + 1000)
    Module(kernel(body)).run(out, block=128, shared=512, check=check)
    return out.tolist()


def data_path(control, rows=15, zeros="false"):
    return f"update.dpp.i32(i32 -1, i32 %t, i32 {control}, i32 {rows}, i32 15, i1 {zeros})"


@pytest.mark.parametrize(
    ("call", "want"),
    [
        (data_path(0b00011011), THREADS ^ 3),
        (data_path(0x103), np.where(THREADS % 16 < 13, THREADS + 3, -1)),
        (data_path(0x112, zeros="true"), np.where(THREADS % 16 >= 2, THREADS - 2, 0)),
        (data_path(0x123), THREADS // 16 * 16 + (THREADS - 3) % 16),
        (data_path(0x142, rows=10), np.where(THREADS & 16, THREADS // 16 * 16 - 1, -1)),
        ("ds.swizzle(i32 %t, i32 16415)", THREADS ^ 16),
        ("ds.bpermute(i32 412, i32 %t)", THREADS // 64 * 64 + 39),
        ("readlane.i32(i32 %t, i32 40)", THREADS // 64 * 64 + 40),
        ("mbcnt.hi(i32 -1, i32 5)", np.maximum(THREADS % 64 - 32, 0) + 5),
        (f"perm(i32 1, i32 %t, i32 {0x0C000C04})", (THREADS << 16) + 1),
    ],
)
def test_moves_between_lanes(call, want):
    assert run(f"%result = call i32 @llvm.amdgcn.{call}") == want.tolist()


def test_lanes_that_part_in_a_loop_meet_after_it():
    """The exit is written before the loop, and the phis swap."""
    body = """br label %loop
    after:
      %last = call i32 @llvm.amdgcn.readlane.i32(i32 %a, i32 63)
      %sum = add i32 %last, %b
      br label %end
    loop:
      %i = phi i32 [ 0, %start ], [ %next, %again ]
      %a = phi i32 [ 100, %start ], [ %b, %again ]
      %b = phi i32 [ 7, %start ], [ %a, %again ]
      %done = icmp uge i32 %i, %t
      br i1 %done, label %after, label %again
    again:
      %next = add i32 %i, 1
      br label %loop
    end:
      %result = add i32 %sum, 0"""
    assert run(body) == np.where(THREADS % 2, 107, 14).tolist()


def test_only_running_lanes_vote():
    body = """%key = urem i32 %t, 40
      switch i32 %key, label %end [
        i32 35, label %some
        i32 0, label %some
      ]
    some:
      %votes = call i64 @llvm.amdgcn.ballot.i64(i1 true)
      %count = call i64 @llvm.ctpop.i64(i64 %votes)
      %narrow = trunc i64 %count to i32
      br label %end
    end:
      %result = phi i32 [ 0, %start ], [ %narrow, %some ]"""
    taken = np.isin(THREADS % 40, (0, 35))
    assert run(body) == (taken * taken.reshape(2, 64).sum(1).repeat(64)).tolist()


def test_halves_stay_in_step_through_barriers():
    body = f"""br label %loop
    loop:
      %i = phi i32 [ 0, %start ], [ %result, %loop ]
      {BARRIER}
      store i32 %i, ptr addrspace(3) %own
      {BARRIER}
      %result = add i32 %i, 1
      %more = icmp ult i32 %result, 9
      br i1 %more, label %loop, label %end
    end:"""
    assert run(body) == [9] * 128


def test_a_buffer_reads_zeros_past_its_end():
    body = f"""%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p1(\
ptr addrspace(1) %out, i16 0, i32 400, i32 0)
      %at = shl i32 %t, 2
      call void @llvm.amdgcn.raw.ptr.buffer.load.lds(\
ptr addrspace(8) %buffer, ptr addrspace(3) %own, i32 4, i32 %at, i32 8, i32 0, i32 0)
      {BARRIER}
      %result = load i32, ptr addrspace(3) %own"""
    assert run(body) == np.where(THREADS < 98, THREADS + 1002, 0).tolist()


def test_narrow_and_wide_integers():
    body = """%byte = trunc i32 %t to i8
      %twice = shl i8 %byte, 1
      %third = sdiv i8 %twice, 3
      %wide = sext i8 %third to i128
      %product = mul i128 %wide, 4611686018427387904
      %high = lshr i128 %product, 64
      %result = trunc i128 %high to i32"""
    assert run(body) == (np.trunc((2 * THREADS).astype(np.int8) / 3).astype(int) >> 2).tolist()


def exchange(mask):
    return f"""store i32 %t, ptr addrspace(3) %own
      ; between
      %other = xor i32 %t, {mask}
      %theirs = getelementptr i32, ptr addrspace(3) @lds, i32 %other
      %result = load i32, ptr addrspace(3) %theirs"""


@pytest.mark.parametrize(("mask", "barrier"), [(1, "wave"), (32, "wave"), (64, "s")])
def test_an_exchange_needs_its_barrier(mask, barrier):
    body = exchange(mask)
    ordered = body.replace("; between", f"call void @llvm.amdgcn.{barrier}.barrier()")
    assert run(ordered) == (THREADS ^ mask).tolist()
    with pytest.raises(
        SimError, match=r"(?s)race: .* of wave \d\): \w+ on line \d+ of the LLVM IR"
    ):
        run(body, "default" if mask == 64 else "strict")
    if barrier == "wave":
        assert run(body, "default") == (THREADS ^ mask).tolist()


@pytest.mark.parametrize(
    ("body", "kind", "line"),
    [
        ("%result = shl i32 1, %t", "uninitialized", "store i32 %result"),
        ("%result = load i32, ptr addrspace(3) %own", "uninitialized", "store i32 %result"),
        ("%result = load i32, ptr addrspace(3) %own, align 8", "misaligned", "= load"),
        ("%result = call i32 @llvm.amdgcn.s.getreg(i32 1)", "unsupported", "getreg"),
        ("%result = add i32 0, 0\ncall void @llvm.trap()", "assert", "llvm.trap"),
    ],
)
def test_faults(body, kind, line):
    with pytest.raises(SimError) as caught:
        run(body)
    assert (caught.value.kind, caught.value.ptx_lines[:1]) == (kind, lines_with(kernel(body), line))


def test_text_with_a_piece_missing_is_refused_or_read():
    text = kernel(exchange(1))
    refusals = 0
    for at in range(len(text)):
        try:
            Module(text[:at] + text[at + 3 :])
        except SimError as error:
            assert error.kind in ("invalid", "unsupported")
            refusals += 1
    assert refusals > len(text) / 2

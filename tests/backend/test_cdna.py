"""Gluon's ops for CDNA, and what each vendor's chips say of the other's."""

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest
from backend.targets import assemble, each_target
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.amd import AMDMFMALayout, cdna3, cdna4
from language.snippets import random

cdna = each_target("gfx942")
ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [8, 8], [2, 2], [1, 0]))


@gluon.jit
def offsets_of(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, layout))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def operand(x, M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    return gl.convert_layout(cdna3.buffer_load(x, offsets_of(M, N, ROWS)), layout)


@gluon.jit
def multiply(a, b, c, SHAPE: gl.constexpr, LAYOUT: gl.constexpr, WIDTH: gl.constexpr):
    left = operand(a, SHAPE[0], SHAPE[2], gl.DotOperandLayout(0, LAYOUT, WIDTH))
    right = operand(b, SHAPE[2], SHAPE[1], gl.DotOperandLayout(1, LAYOUT, WIDTH))
    at = offsets_of(SHAPE[0], SHAPE[1], LAYOUT)
    cdna3.buffer_store(cdna3.mfma(left, right, cdna3.buffer_load(c, at)), c, at)


@cdna
@pytest.mark.parametrize(
    ("dtype", "side", "transposed", "warps", "tiles", "width", "shape"),
    [
        (np.float16, 32, False, [2, 2], None, 4, (64, 64, 32)),
        (np.float16, 16, True, [1, 4], [2, 1], 8, (32, 64, 16)),
        (ml_dtypes.bfloat16, 32, True, [4, 1], None, 8, (32, 32, 64)),
        (np.float32, 16, False, [2, 2], [1, 2], 1, (32, 64, 16)),
        (np.float32, 32, True, [2, 2], None, 4, (64, 32, 8)),
        (np.int8, 16, False, [4, 1], None, 16, (64, 16, 64)),
        (ml_dtypes.float8_e4m3fnuz, 32, True, [2, 2], None, 8, (64, 64, 32)),
    ],
)
def test_mfma(target, dtype, side, transposed, warps, tiles, width, shape):
    (m, n, k), generator = shape, np.random.default_rng(0)
    a, b, c = (generator.integers(-7, 8, size) for size in ((m, k), (k, n), (m, n)))
    out = c.astype(np.int32 if dtype == np.int8 else np.float32)
    layout = AMDMFMALayout(3, [side, side, 256 // side], transposed, warps, tiles_per_warp=tiles)
    kernel = multiply[(1,)](a.astype(dtype), b.astype(dtype), out, shape, layout, width)
    np.testing.assert_array_equal(out, a @ b + c)
    assemble(kernel)


@kiln.jit
def plain_product(a, b, c):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@cdna
@pytest.mark.parametrize("right", [ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fn])
def test_only_native_fp8_is_multiplied_as_it_is(target, right):
    a, b = np.random.default_rng(0).integers(-7, 8, (2, 64, 64))
    out = np.zeros((64, 64), np.float32)
    kernel = plain_product[(1,)](a.astype(ml_dtypes.float8_e4m3fnuz), b.astype(right), out)
    np.testing.assert_array_equal(out, a @ b)
    assert ("bf8" in kernel.asm["llir"]) == (right == ml_dtypes.float8_e5m2fnuz)
    assemble(kernel)


@gluon.jit
def through_shared(x, out, counts, n, SHARED: gl.constexpr):
    at = offsets_of(32, 64, ROWS)
    buffer = gl.allocate_shared_memory(x.dtype.element_ty, [32, 64], SHARED)
    cdna4.async_copy.buffer_load_to_shared(buffer, x, at, at < n, other=3)
    cdna4.async_copy.commit_group()
    cdna4.async_copy.wait_group(0)
    columns: gl.constexpr = gl.BlockedLayout([2, 1], [16, 4], [1, 4], [0, 1])
    at = offsets_of(32, 64, columns)
    cdna3.buffer_store(buffer.load(columns), out, at, at != 7)
    cdna3.buffer_atomic_add(counts, at % 4, gl.full_like(at, 1), at < n)


@cdna
@pytest.mark.parametrize(("dtype", "n"), [(np.float16, 1600), (np.uint8, 1001), (np.int64, 16)])
def test_masked_buffer_accesses_and_a_padded_buffer(target, dtype, n):
    x, out, counts = random(n, dtype), np.zeros(2048, dtype), np.zeros(4, np.int32)
    padded = gl.PaddedSharedLayout.with_identity_for([[64, 8]], [32, 64], [1, 0])
    assemble(through_shared[(1,)](x, out, counts, n, padded))
    wanted = np.r_[x, np.full(2048 - n, 3, dtype)]
    wanted[7] = 0
    np.testing.assert_array_equal(out, wanted)
    np.testing.assert_array_equal(counts, np.bincount(np.arange(n) % 4))


@kiln.jit
def copy_from(x, out, start):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + (start + at)))


@cdna
@pytest.mark.parametrize("start", [0, 64, -64])
def test_offsets_below_the_base_need_no_buffer(target, start):
    x, out = random(512), np.zeros(256, np.float32)
    copy_from[(1,)](x[128:], out, start)
    np.testing.assert_array_equal(out, x[128 + start :][:256])


@gluon.jit
def load_from_buffer(x):
    cdna3.buffer_load(x, gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0])))


@gluon.jit
def commit_copies(x):
    gl.nvidia.ampere.async_copy.commit_group()


@kiln.jit
def prints(x):
    tl.device_print("x", tl.load(x))


@pytest.mark.parametrize(
    ("target", "kernel", "message"),
    [
        ("sm_90", load_from_buffer, "buffer_load.*sm_90.*gfx942"),
        ("gfx942", commit_copies, "asynchronous copy.*gfx942.*sm_80"),
        ("gfx942", prints, "device_print.*gfx942.*NVIDIA"),
    ],
    indirect=["target"],
)
def test_a_missing_op_names_the_chips_that_have_it(target, kernel, message):
    with pytest.raises(kiln.CompilationError, match=f"(?s){message}"):
        kernel[(1,)](np.zeros(128, np.float32))

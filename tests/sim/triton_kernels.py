"""Kernels for real Triton to compile, which between them reach most of what its back ends emit."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@triton.jit
def product(a, b, c, k, a_steps, b_steps, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row, col, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    acc = tl.zeros((M, N), c.dtype.element_ty)
    for done in range(0, k, K):
        left = tl.load(a + row * a_steps[0] + (done + depth)[None, :] * a_steps[1])
        right = tl.load(b + (done + depth)[:, None] * b_steps[0] + col * b_steps[1])
        acc = tl.dot(left, right, acc, out_dtype=acc.dtype)
    tl.store(c + row * N + col, acc)


@triton.jit
def scaled_product(
    a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr
):
    """128 x 128 x 128, with both factors stored by rows of depth."""
    line = tl.arange(0, 128)[:, None]
    A_BYTES: tl.constexpr = 64 if A == "e2m1" else 128
    B_BYTES: tl.constexpr = 64 if B == "e2m1" else 128
    left = tl.load(a + line * A_BYTES + tl.arange(0, A_BYTES))
    right = tl.load(b + line * B_BYTES + tl.arange(0, B_BYTES))
    groups = line * (128 // GROUP) + tl.arange(0, 128 // GROUP)
    acc = tl.dot_scaled(left, tl.load(a_scales + groups), A, right.T, tl.load(b_scales + groups), B)
    tl.store(c + line * 128 + tl.arange(0, 128), acc)


@triton.jit
def specialised_product(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    acc = tl.zeros((M, N), tl.float32)
    for step in tl.range(k // K, warp_specialize=True):
        acc = tl.dot(a.load([tl.program_id(0) * M, step * K]), b.load([step * K, 0]), acc)
    c.store([tl.program_id(0) * M, 0], acc)


@triton.jit
def shift_boxes(x, out, sums, width, ROWS: tl.constexpr, COLS: tl.constexpr, FILL: tl.constexpr):
    """Copies a box that hangs over the edges of `x`, and adds to one that hangs over `sums`."""
    source = tl.make_tensor_descriptor(
        x, [2, 10, width], [10 * width, width, 1], [2, ROWS, COLS], FILL
    )
    totals = tl.make_tensor_descriptor(
        sums, [2, 10, width], [10 * width, width, 1], [2, ROWS, COLS]
    )
    box = source.load([1, -3, width - COLS // 2])
    tl.store(out + tl.arange(0, box.numel), box.reshape(box.numel))
    totals.atomic_add([1, 5, width - COLS // 2], source.load([0, 0, 0]))


@triton.jit
def move_rows(x, out, sources, targets, ROWS: tl.constexpr):
    i = tl.arange(0, ROWS)
    out.scatter(x.gather(tl.load(sources + i), 16), tl.load(targets + i), 0)


@triton.jit
def add_under_lock(x, total, lock, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    part = tl.load(x + tl.program_id(0) * TILE + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def statistics(x, out, top):
    row, col = tl.arange(0, 16)[:, None], tl.arange(0, 64)
    v = tl.load(x + row * 64 + col)
    tl.store(out + row * 64 + col, tl.cumsum(v, 0) + tl.cumsum(v, 1, reverse=True))
    tl.store(out + 1024 + row * 64 + col, tl.gather(v, (v * 7 + row) % 64, 1) // (row - 16))
    tl.store(out + 2048 + col, tl.histogram(v.reshape(1024), 64))
    tl.store(out + 2112 + col, tl.argmax(v, 0) + tl.umulhi(tl.xor_sum(v, 0), 0x7FFFFFFF))
    tl.atomic_max(top + col % 4, tl.sum(v, 0))


@triton.jit
def functions(x, out):
    i = tl.arange(0, 256)
    v = tl.load(x + i)
    size = tl.abs(v)
    values = tl.exp(v), tl.log(size), tl.sqrt(size), tl.sin(v), tl.cos(v), tl.floor(v), 1 / v
    for n in tl.static_range(len(values)):
        tl.store(out + n * 256 + i, values[n])


@triton.jit
def convert(x, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))


@gluon.jit
def tile_offsets(ROWS: gl.constexpr, COLS: gl.constexpr, LAYOUT: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * COLS + gl.arange(0, COLS, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def stage(x, ROWS: gl.constexpr, COLS: gl.constexpr, SHARED: gl.constexpr, CTAS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0], CTAS.value)
    tile = gl.load(x + tile_offsets(ROWS, COLS, layout))
    return gl.allocate_shared_memory(tile.dtype, [ROWS, COLS], SHARED, tile)


@gluon.jit
def group_product(a, b, c, A: gl.constexpr, B: gl.constexpr):
    """64 x 64 x 64 by wgmma, from shared memory in the given layouts."""
    left, right = stage(a, 64, 64, A, gl.constexpr([])), stage(b, 64, 64, B, gl.constexpr([]))
    hopper.fence_async_shared()
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    acc = hopper.warpgroup_mma(left, right, gl.zeros((64, 64), gl.float32, layout))
    gl.store(c + tile_offsets(64, 64, layout), acc)


@gluon.jit
def new_barrier(LAYOUT: gl.constexpr):
    barrier = gl.allocate_shared_memory(gl.int64, [1], LAYOUT)
    mbarrier.init(barrier, count=1)
    return barrier


@gluon.jit
def core_product(
    a, b, c, M: gl.constexpr, A: gl.constexpr, B: gl.constexpr, C: gl.constexpr, DONE: gl.constexpr
):
    """M x 64 x 64 by tcgen05, in one block or a pair."""
    left = stage(a, M, 64, A, gl.constexpr(A.cga_layout))
    right = stage(b, 64, 64, B, gl.constexpr(B.cga_layout))
    hopper.fence_async_shared(cluster=C.two_ctas)
    done, acc = new_barrier(DONE), blackwell.allocate_tensor_memory(gl.float32, [M, 64], C)
    blackwell.tcgen05_mma(left, right, acc, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(
        gl.float32, (M, 64), C, 4, cga_layout=A.cga_layout
    )
    gl.store(c + tile_offsets(M, 64, layout), acc.load(layout))


@gluon.jit
def through_tensor_memory(x, out, HELD: gl.constexpr, STORE: gl.constexpr, LOAD: gl.constexpr):
    """In by a store of one shape, or by a copy from a shared layout, and out by a load."""
    dtype: gl.constexpr = x.dtype.element_ty
    held = blackwell.allocate_tensor_memory(dtype, [128, 64], HELD)
    if isinstance(STORE, gl.NVMMASharedLayout):
        staged = stage(x, 128, 64, STORE, gl.constexpr([]))
        done = new_barrier(mbarrier.MBarrierLayout())
        hopper.fence_async_shared()
        blackwell.tcgen05_copy(staged, held)
        blackwell.tcgen05_commit(done)
        mbarrier.wait(done, 0)
    else:
        first: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (128, 64), HELD, 4, STORE)
        held.store(gl.load(x + tile_offsets(128, 64, first)))
    second: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (128, 64), HELD, 4, LOAD)
    gl.store(out + tile_offsets(128, 64, second), held.load(second))


@gluon.jit
def feed(x, ring, full, empty, count):
    for i in range(count):
        mbarrier.wait(empty.index(i % 2), i // 2 & 1 ^ 1)
        mbarrier.expect(full.index(i % 2), x.block_type.nbytes)
        tma.async_copy_global_to_shared(x, [i * 16, 0], full.index(i % 2), ring.index(i % 2))


@gluon.jit
def add_up(out, ring, full, empty, count):
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    total = gl.zeros((16, 32), gl.float32, layout)
    for i in range(count):
        mbarrier.wait(full.index(i % 2), i // 2 & 1)
        total += ring.index(i % 2).load(layout)
        hopper.fence_async_shared()
        gl.thread_barrier()
        mbarrier.arrive(empty.index(i % 2))
    gl.store(out + tile_offsets(16, 32, layout), total)


@gluon.jit
def sum_tiles(x, out, count):
    """One role copies tiles into a ring, and another adds them up."""
    ring = gl.allocate_shared_memory(gl.float32, [2, 16, 32], x.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(2):
        mbarrier.init(full.index(i), count=1)
        mbarrier.init(empty.index(i), count=1)
    gl.warp_specialize(
        [(add_up, (out, ring, full, empty, count)), (feed, (x, ring, full, empty, count))],
        [1],
        [24],
    )

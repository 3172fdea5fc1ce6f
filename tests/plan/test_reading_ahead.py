"""Reading ahead never changes a result, whatever the trip count, the nesting or the aliasing."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target
from kiln.tools.tensor_descriptor import TensorDescriptor

rng = np.random.default_rng(5)


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")


def is_pipelined(kernel):
    return any(remark[-1].startswith("pipelined") for remark in kernel.remarks)


@kiln.jit(do_not_specialize=["start", "stop"])
def indexed_sum(table, x, out, start, stop, STEP: tl.constexpr, STAGES: tl.constexpr):
    lane = tl.arange(0, 256)
    total = tl.zeros((256,), tl.int32)
    for i in tl.range(start, stop, STEP, num_stages=STAGES):
        total = total * 3 + tl.load(x + tl.load(table + (i & 15)) * 256 + lane)
    tl.store(out + lane, total)


@pytest.mark.parametrize("stages", [2, 4])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_every_trip_count(step, stages):
    table = rng.permutation(16).astype(np.int32)
    x = rng.integers(0, 9, (16, 256)).astype(np.int32)
    top, bottom = 2**31 - 1, -(2**31)
    for bounds in (0, 0), (4, 1), (2, 3), (0, 5), (1, 13), (top - 7, top), (bottom, bottom + 5):
        start, stop = bounds if step > 0 else bounds[::-1]
        out, want = np.zeros(256, np.int32), np.zeros(256, np.int32)
        assert is_pipelined(indexed_sum[(1,)](table, x, out, start, stop, step, stages))
        for i in range(start, stop, step):
            want = want * 3 + x[table[i & 15]]
        np.testing.assert_array_equal(out, want, str(bounds))


def test_a_loop_that_reads_its_own_stores_is_not_read_ahead():
    @kiln.jit
    def doubling(x, rows):
        lane = tl.arange(0, 128)
        for row in tl.range(1, rows, num_stages=3):
            tl.store(x + row * 128 + lane, tl.load(x + (row - 1) * 128 + lane) * 2)

    x = np.ones((6, 128), np.int32)
    assert not is_pipelined(doubling[(1,)](x, 6))
    np.testing.assert_array_equal(x[:, 5], 2 ** np.arange(6))


@kiln.jit
def ragged_products(a, b, out, depths, tiles, GATED: tl.constexpr):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        depth = tl.load(depths + tile)
        acc = tl.zeros((64, 64), tl.float32)
        other = tl.zeros((64, 64), tl.float32)
        if depth != 64:
            for k in range(0, depth, 32):
                x = a.load([tile * 64, k])
                acc = tl.dot(x, b.load([k, 0]), acc)
                if GATED:
                    other = tl.dot(x, b.load([k, 64]), other)
        for k in range(depth, 192, 32):
            acc -= tl.dot(a.load([tile * 64, k]), b.load([k, 0]))
        out.store([tile * 64, 0], acc + other)


@pytest.mark.parametrize("target", ["sm_90", "sm_120"])
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("stages", [1, 2, 3])
def test_a_producer_follows_branches_and_empty_loops(stages, gated, target, monkeypatch):
    monkeypatch.setenv("KILN_TARGET", target)
    depths = np.array([96, 0, 192, 64, 32], np.int32)
    a = rng.integers(-2, 3, (5 * 64, 192)).astype(np.float16)
    b = rng.integers(-2, 3, (192, 128)).astype(np.float16)
    out = np.full((5 * 64, 64), 99, np.float32)
    blocks = (a, [64, 32]), (b, [32, 64]), (out, [64, 64])
    descriptors = [TensorDescriptor.from_tensor(*block) for block in blocks]
    kernel = ragged_products[(2,)](*descriptors, depths, 5, gated, num_stages=stages)
    assert is_pipelined(kernel) == (stages > 1)
    for tile, depth in enumerate(depths):
        rows = a[tile * 64 : tile * 64 + 64].astype(np.float32)
        want = -rows[:, depth:] @ b[depth:, :64]
        if depth != 64:
            want += rows[:, :depth] @ (b[:depth, :64] + gated * b[:depth, 64:])
        np.testing.assert_array_equal(out[tile * 64 : tile * 64 + 64], want, f"tile {tile}")


def test_descriptors_made_in_the_loop_move_to_the_producer():
    @kiln.jit
    def grouped(a, b, out, groups):
        for group in range(groups):
            left = tl.make_tensor_descriptor(a + group * 64 * 128, [64, 128], [128, 1], [64, 32])
            right = tl.make_tensor_descriptor(b + group * 128 * 32, [128, 32], [32, 1], [32, 32])
            acc = tl.zeros((64, 32), tl.float32)
            for k in range(0, 128, 32):
                acc = tl.dot(left.load([0, k]), right.load([k, 0]), acc)
            row = group * 64 + tl.arange(0, 64)
            tl.store(out + row[:, None] * 32 + tl.arange(0, 32), acc)

    kiln.set_allocator(lambda size, alignment, stream: np.zeros(size + alignment, np.int8))
    a = rng.integers(-2, 3, (3, 64, 128)).astype(np.float16)
    b = rng.integers(-2, 3, (3, 128, 32)).astype(np.float16)
    out = np.zeros((3, 64, 32), np.float32)
    assert is_pipelined(grouped[(1,)](a, b, out, 3))
    np.testing.assert_array_equal(out, a @ b)


def test_a_descriptor_load_sees_an_earlier_store():
    @kiln.jit
    def shift_down(x, rows):
        for row in range(8, rows, 8):
            x.store([row, 0], x.load([row - 8, 0]) + 1)

    x = np.zeros((40, 32), np.int32)
    shift_down[(1,)](TensorDescriptor.from_tensor(x, [8, 32]), 40)
    np.testing.assert_array_equal(x[:, 3], np.arange(40) // 8)


def test_an_address_that_a_branch_moves_is_read_ahead():
    @kiln.jit
    def flattened(x, out, trips):
        lane = tl.arange(0, 128)
        row, total = -1, tl.zeros((128,), tl.int32)
        for i in tl.range(trips, num_stages=3):
            if i % 3 == 0:
                tl.store(out + (row + 1) * 128 + lane, total)
                row += 1
                total *= 2
            total += tl.load(x + row * 128 + lane)

    x, out = rng.integers(0, 9, (3, 128)).astype(np.int32), np.ones((3, 128), np.int32)
    assert is_pipelined(flattened[(1,)](x, out, 8))
    np.testing.assert_array_equal(out, [0 * x[0], 3 * x[0], 6 * x[0] + 3 * x[1]])


@kiln.jit
def stacked_products(pages, table, x, out, count, SECOND_USE: tl.constexpr):
    rows: tl.constexpr = 4 * pages.block_shape[0]
    width: tl.constexpr = pages.block_shape[1]
    left = tl.load(x + tl.arange(0, 64)[:, None] * width + tl.arange(0, width)[None, :])
    total = tl.zeros((64, rows), tl.float32)
    for i in range(count):
        a, b, c, d = [pages.load([tl.load(table + 4 * i + j), 0]) for j in (0, 1, 2, 3)]
        total = tl.dot(left, tl.cat(tl.cat(a, b), tl.cat(c, d)).T, total)
        if SECOND_USE:
            total += tl.sum(c.to(tl.float32))
    tl.store(out + tl.arange(0, 64)[:, None] * rows + tl.arange(0, rows)[None, :], total)


@pytest.mark.parametrize(
    "block, second_use", [((8, 16), False), ((16, 128), False), ((16, 96), True), ((4, 64), False)]
)
def test_concatenated_blocks_land_in_one_buffer(block, second_use):
    pool, x = (rng.integers(-3, 4, (rows, block[1])).astype(np.float16) for rows in (100, 64))
    table, out = rng.integers(0, 100, 12).astype(np.int32), np.zeros((64, 4 * block[0]), np.float32)
    pages = TensorDescriptor.from_tensor(pool, block)
    kernel = stacked_products[(1,)](pages, table, x, out, 3, second_use)
    blocks = np.pad(pool, ((0, 16), (0, 0)))[table[:, None] + np.arange(block[0])].astype(
        np.float32
    )
    want = x @ blocks.reshape(3, -1, block[1]).sum(0).T + second_use * blocks[2::4].sum()
    np.testing.assert_array_equal(out, want)
    if "cp.async.bulk" in kernel.asm["ptx"]:
        assert ("= join" in kernel.asm["ir"]) == (block[0] < 8 or second_use)


@pytest.mark.parametrize("target", ["sm_90", "sm_100", "sm_120"])
@pytest.mark.parametrize("stages", [2, 4])
def test_descriptors_are_read_ahead_where_no_producer_could_follow(stages, target, monkeypatch):
    @kiln.jit
    def searched(a, b, out, ends, tiles):
        for tile in range(tiles):
            depth = 32 * tl.sum((tl.load(ends + tl.arange(0, 8)) <= tile).to(tl.int32))
            acc = tl.zeros((128, 64), tl.float32)
            for k in range(0, depth, 32):
                acc = tl.dot(a.load([tile * 128, k]), b.load([k, 0]), acc)
            out.store([tile * 128, 0], acc)

    monkeypatch.setenv("KILN_TARGET", target)
    ends = np.array([1, 2, 2, 2, 2, 2, 2, 9], np.int32)
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in [(384, 256), (256, 64)])
    out = np.ones((384, 64), np.float32)
    blocks = (a, [128, 32]), (b, [32, 64]), (out, [128, 64])
    descriptors = [TensorDescriptor.from_tensor(*block) for block in blocks]
    kernel = searched[(1,)](*descriptors, ends, 3, num_stages=stages)
    assert is_pipelined(kernel) and kernel.metadata.threads == 128
    np.testing.assert_array_equal(
        out, np.where(np.arange(256) < np.repeat([0, 32, 224], 128)[:, None], a, 0) @ b
    )


def test_a_small_load_after_a_loop_does_not_hold_up_one_before_it():
    @kiln.jit
    def biased(a, b, bias, out, steps):
        left, acc = a.load([0, 0]), tl.zeros((64, 64), tl.float32)
        for k in range(steps):
            acc = tl.dot(left, b.load([64 * k, 0]), acc)
        out.store([0, 0], acc + bias.load([0])[None, :])

    a, b = (rng.integers(-2, 3, (rows, 64)).astype(np.float16) for rows in (64, 64 * 12))
    bias, out = rng.random(64, np.float32).round(), np.zeros((64, 64), np.float32)
    descriptors = [TensorDescriptor.from_tensor(x, x[:64].shape) for x in (a, b, bias, out)]
    assert is_pipelined(biased[(1,)](*descriptors, 12))
    np.testing.assert_array_equal(out, a @ b.reshape(12, 64, 64).sum(0) + bias)


@kiln.jit
def plain_product(a, b, c, m, n, k, a_stride, b_stride, c_stride, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        depth = start + tl.arange(0, BLOCK)
        left = tl.load(a + i % m * a_stride + depth[None, :], depth[None, :] < k, 0.0)
        right = tl.load(b + depth[:, None] * b_stride + j % n, depth[:, None] < k, 0.0)
        acc = tl.dot(left, right, acc)
    tl.store(c + i * c_stride + j, acc, (i < m) & (j < n))


@pytest.mark.parametrize("target", ["sm_90", "sm_80", "sm_100", "gfx942"])
@pytest.mark.parametrize("first", [(72, 200), (76, 204), (74, 202)])
def test_rows_that_16_does_not_divide_are_read_ahead_and_any_others_stay_right(
    first, target, monkeypatch
):
    def multiply(m, n, k):
        a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
        c = np.full((m, n), np.nan, np.float16)
        kernel = plain_product[(2, 2)](a, b, c, m, n, k, k, n, n)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
        return kernel

    monkeypatch.setenv("KILN_TARGET", target)
    plain_product.device_caches.clear()
    kernel = multiply(70, *first)
    assert is_pipelined(kernel) or target == "gfx942"
    assert multiply(71, 88, 136) is kernel and not kernel.fallback_launches
    assert multiply(70, first[0], 201) is kernel and multiply(70, 73, first[1]) is kernel
    assert kernel.fallback_launches == 2


@kiln.jit
def batched_product(a, b, c, size, a_step, b_step):
    batch, index = tl.program_id(0), tl.arange(0, 64)
    row, column = index[:, None], index[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, size, 64):
        left = tl.load(
            a + batch * a_step + row * size + k + column, (row < size) & (k + column < size)
        )
        right = tl.load(
            b + batch * b_step + (k + row) * 64 + column, (k + row < size) & (column < size)
        )
        total = tl.dot(left, right, total)
    tl.store(c + batch * 4096 + row * 64 + column, total)


@each_target("gpu", "sm_90")
def test_the_copy_engine_takes_an_operand_that_the_batch_shares(target):
    memory, generator = Memory(target), np.random.default_rng(0)
    a, b = (generator.integers(-3, 4, it).astype(np.float16) for it in [(3, 64, 208), (208, 64)])
    c, before = memory.put(np.zeros((3, 64, 64), np.float32)), kiln.testing.fallback_launches()
    kernel = batched_product[(3,)](memory.put(a), memory.put(b), c, 208, 64 * 208, 0)
    np.testing.assert_array_equal(memory.get(c), a.astype(np.float32) @ b.astype(np.float32))
    assert "cp.async.bulk.tensor.3d" in kernel.asm["ptx"]
    assert kiln.testing.fallback_launches() == before

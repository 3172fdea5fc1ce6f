"""Short loops, and loops whose products wait for gates, scales and tables."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import Memory, each_target

rng = np.random.default_rng(11)


def small(*shape, dtype=np.float16):
    return rng.integers(-2, 3, shape).astype(dtype)


def has_remark(kernel, words):
    return any(words in remark[-1] for remark in kernel.remarks)


@kiln.jit
def constant_trips(a, b, out, START: tl.constexpr, STOP: tl.constexpr, STEP: tl.constexpr):
    side = tl.arange(0, 64)
    sums, last = tl.full((64, 64), 3, tl.float32), -1
    for block in range(START, STOP, STEP):
        at = block * 4096 + side[:, None] * 64 + side
        sums, last = tl.dot(tl.load(a + at), tl.load(b + at), sums), block
    tl.store(out + side[:, None] * 64 + side, sums + last)


@each_target("gpu", "sm_80", "sm_90")
@pytest.mark.parametrize(
    "bounds",
    [(0, 0, 1), (3, 1, 1), (2, 3, 1), (1, 4, 5), (3, 1, -2), (0, 2, 1), (3, 0, -1)],
    ids=str,
)
def test_a_loop_takes_no_more_slots_than_it_has_trips(target, bounds):
    memory, a, b = Memory(target), small(4, 64, 64), small(4, 64, 64)
    out = memory.put(np.zeros((64, 64), np.float32))
    kernel = constant_trips[(1,)](memory.put(a), memory.put(b), out, *bounds, num_stages=4)
    trips = range(*bounds)
    wanted = sum(a[i].astype(np.float32) @ b[i] for i in trips) + 3 + [-1, *trips][-1]
    np.testing.assert_array_equal(memory.get(out), np.broadcast_to(wanted, (64, 64)))
    assert kernel.metadata.shared < (len(trips) + 1.5) * 2 * a[0].nbytes


@kiln.jit
def gated_states(k, v, gates, states, length, OTHER: tl.constexpr):
    side = tl.arange(0, 64)
    state = tl.zeros((64, 64), tl.float32)
    for chunk in range(tl.cdiv(length, 64)):
        time = chunk * 64 + side
        keys = tl.load(k + time[None, :] * 64 + side[:, None], time[None, :] < length)
        values = tl.load(v + time[:, None] * 64 + side, time[:, None] < length, OTHER)
        gate = tl.load(gates + 3 * time, time < length, OTHER)
        state = tl.dot(keys, (values * gate[:, None]).to(tl.float16), state) + tl.sum(gate)
        tl.store(states + chunk * 4096 + side[:, None] * 64 + side, state)


@each_target("gpu", "sm_80", "sm_90", "sm_100")
@pytest.mark.parametrize(("warps", "other"), [(2, 0), (4, 0), (4, 5), (8, 0), (8, 5)])
def test_gates_and_gated_operands_are_read_ahead(target, warps, other):
    memory, length, chunks = Memory(target), 560, 9
    k, v, gates = small(length, 64), small(length, 64), small(length, 3, dtype=np.float32)
    states = memory.put(np.zeros((chunks, 64, 64), np.float32))
    arrays = [memory.put(it) for it in (k, v, gates)]
    kernel = gated_states[(1,)](*arrays, states, length, other, num_warps=warps)
    for chunk, state in enumerate(memory.get(states), 1):
        end = chunk * 64
        gate_sum = gates[:end, 0].sum() + other * max(end - length, 0)
        np.testing.assert_array_equal(state, k[:end].T @ (v * gates[:, :1])[:end] + gate_sum)
    assert not has_remark(kernel, "not read ahead") and not has_remark(kernel, "not pipelined")


@kiln.jit
def block_scaled(a, b, a_scales, b_scales, out, N, K, group, BLOCK: tl.constexpr):
    rows, depth = tl.arange(0, 64), tl.arange(0, 64)
    columns = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)) % N
    sums, trips = tl.zeros((64, BLOCK), tl.float32), K // 64
    for trip in range(trips):
        left = tl.load(a + rows[:, None] * K + trip * 64 + depth)
        right = tl.load(b + columns[None, :] * K + trip * 64 + depth[:, None])
        across = tl.load(a_scales + rows * trips + trip)
        down = tl.load(b_scales + columns // group * trips + trip)
        sums += tl.dot(left, right) * across[:, None] * down
    tl.store(out + rows[:, None] * N + columns, sums)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize(("stages", "group"), [(1, 32), (3, 48), (3, 40)])
def test_scales_of_blocks(target, stages, group):
    memory, n, trips = Memory(target), 256, 7
    a, b = small(64, trips, 64), small(n, trips, 64)
    scales = [small(it, trips, dtype=np.float32) for it in (64, -(-n // group))]
    out = memory.put(np.zeros((64, n), np.float32))
    arrays = [memory.put(it) for it in (a, b, *scales)]
    kernel = block_scaled[(2,)](*arrays, out, n, trips * 64, group, 128, num_stages=stages)
    left, right = a * scales[0][..., None], b * scales[1].repeat(group, 0)[:n, :, None]
    np.testing.assert_array_equal(memory.get(out), np.einsum("mtk,ntk->mn", left, right))
    assert stages == 1 or has_remark(kernel, "a producer warp")


@kiln.jit
def paged_scores(q, keys, tails, table, out, length, DEPTH: tl.constexpr):
    heads, depth, few = tl.arange(0, 16), tl.arange(0, DEPTH), tl.arange(0, 16)
    queries = tl.load(q + heads[:, None] * DEPTH + depth)
    sums = tl.zeros((16, 16), tl.float32)
    for start in range(0, length, 32):
        row = tl.load(table + start + tl.arange(0, 32))
        scores = tl.dot(queries, tl.load(keys + row[None, :] * DEPTH + depth[:, None]))
        sums = tl.dot(scores.to(tl.float16), tl.load(tails + row[:, None] * 16 + few), sums)
    tl.store(out + heads[:, None] * 16 + few, sums)


@each_target("gpu", "sm_80", "sm_90", "gfx942")
@pytest.mark.parametrize(("depth", "stages"), [(64, 1), (256, 3), (512, 2)])
def test_one_table_serves_tiles_of_two_layouts(target, depth, stages):
    memory, table = Memory(target), rng.permutation(200).astype(np.int32)[:160]
    q, keys, tails = small(16, depth), small(200, depth), small(200, 16, dtype=np.float32)
    out = memory.put(np.zeros((16, 16), np.float32))
    arrays = [memory.put(it) for it in (q, keys, tails.astype(np.float16), table)]
    kernel = paged_scores[(1,)](*arrays, out, len(table), depth, num_stages=stages)
    np.testing.assert_array_equal(memory.get(out), q @ keys[table].T @ tails[table])
    assert target == "gfx942" or has_remark(kernel, "pipelined: ")


@kiln.jit
def chain_through_memory(x, alias, weights):
    side = tl.arange(0, 32)
    at = side[:, None] * 32 + side
    for trip in range(1, 5):
        product = tl.dot(tl.load(x + (trip - 1) * 1024 + at), tl.load(weights + at))
        tl.store(alias + trip * 1024 + at, product)
        tl.debug_barrier()


@each_target("gpu", "sm_90")
def test_one_stage_is_kept_where_the_loop_writes(target):
    memory, x, weights = Memory(target), small(5, 32, 32), np.eye(32, k=1, dtype=np.float16)
    chain = memory.put(x)
    chain_through_memory[(1,)](chain, chain, memory.put(weights), num_stages=1)
    np.testing.assert_array_equal(memory.get(chain)[4], x[0] @ np.linalg.matrix_power(weights, 4))


@kiln.jit
def columns_in_words(a, words, zero_words, scales, out, K, ROWS: tl.constexpr):
    rows, depth, column, word = (
        tl.arange(0, ROWS),
        tl.arange(0, 32),
        tl.arange(0, 64),
        tl.arange(0, 8),
    )
    sums = tl.zeros((ROWS, 64), tl.float32)
    for trip in range(K // 32):
        packed = tl.load(words + (trip * 32 + depth[:, None]) * 8 + word)
        zeros = tl.load(zero_words + trip * 8 + word)
        weights, points = eightfold(packed), eightfold(zeros)
        weights, points = weights >> column % 8 * 4 & 15, points >> column % 8 * 4 & 15
        right = (weights - points).to(a.dtype.element_ty) * tl.load(scales + trip * 64 + column)
        sums = tl.dot(tl.load(a + rows[:, None] * K + trip * 32 + depth), right, sums)
    tl.store(out + rows[:, None] * 64 + column, sums)


@kiln.jit
def eightfold(x):
    twice = tl.interleave(x, x)
    four_times = tl.interleave(twice, twice)
    return tl.interleave(four_times, four_times)


@each_target("gpu", "sm_80", "sm_90", "gfx942")
@pytest.mark.parametrize("rows", [16, 32, 128])
def test_weights_that_are_packed_across_columns(target, rows):
    memory, trips = Memory(target), 5
    words, zeros = (rng.integers(-(2**31), 2**31, (n, 8), np.int32) for n in (trips * 32, trips))
    a, scales = small(rows, trips * 32), small(trips, 64)
    out = memory.put(np.zeros((rows, 64), np.float32))
    columns_in_words[(1,)](*map(memory.put, (a, words, zeros, scales)), out, trips * 32, rows)
    weights, points = (it.repeat(8, 1) >> np.arange(64) % 8 * 4 & 15 for it in (words, zeros))
    right = (weights - points.repeat(32, 0)) * scales.repeat(32, 0)
    np.testing.assert_array_equal(memory.get(out), a.astype(np.float64) @ right)

"""Kernels of the kinds that training and serving libraries write: indirect, ragged and chunked."""

import triton
import triton.language as tl


@triton.jit
def attention_key_gradients(
    q,
    k,
    v,
    d_out,
    lse,
    delta,
    d_keys,
    length,
    scale,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """A tile of keys meets every query. Writes dK and dV side by side."""
    head, d = tl.program_id(1) * length, tl.arange(0, D)
    key_row = (head + tl.program_id(0) * BN + tl.arange(0, BN))[:, None]
    key, value = tl.load(k + key_row * D + d), tl.load(v + key_row * D + d)
    d_key, d_value = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for first in range(0, length, BM):
        row = head + first + tl.arange(0, BM)
        query, d_row = tl.load(q + row[:, None] * D + d), tl.load(d_out + row[:, None] * D + d)
        weight = tl.exp(tl.dot(key, query.T) * scale - tl.load(lse + row))
        d_value += tl.dot(weight.to(d_row.dtype), d_row)
        d_score = weight * (tl.dot(value, d_row.T) - tl.load(delta + row))
        d_key += tl.dot(d_score.to(query.dtype), query)
    tl.store(d_keys + key_row * 2 * D + d, d_key * scale)
    tl.store(d_keys + key_row * 2 * D + D + d, d_value)


@triton.jit
def grouped_matmul(
    x,
    weights,
    out,
    tokens,
    experts,
    count,
    n,
    k,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """Mixture of experts: tokens are sorted by expert, and each tile of them has one."""
    columns = tl.cdiv(n, BN)
    tile, col = tl.program_id(0) // columns, tl.program_id(0) % columns * BN + tl.arange(0, BN)
    expert = tl.load(experts + tile).to(tl.int64)
    if expert < 0:
        return
    token, depth = tl.load(tokens + tile * BM + tl.arange(0, BM))[:, None], tl.arange(0, BK)
    x += token * k + depth
    weights += (expert * n + col) * k + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc += tl.dot(tl.load(x, token < count, 0.0), tl.load(weights))
        x += BK
        weights += BK
    tl.store(out + token * n + col, acc, token < count)


@triton.jit
def matmul_block_scaled(a, bt, a_scales, b_scales, c, n, k, BM: tl.constexpr):
    """fp8, with a scale for each 128 of a row of A and for each 128 x 128 of B."""
    row, col = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * 128 + tl.arange(0, 128)
    acc = tl.zeros((BM, 128), tl.float32)
    for block in range(k // 128):
        depth = block * 128 + tl.arange(0, 128)
        product = tl.dot(
            tl.load(a + row[:, None] * k + depth), tl.load(bt + col * k + depth[:, None])
        )
        scale = tl.load(b_scales + tl.program_id(1) * (k // 128) + block)
        acc += product * (tl.load(a_scales + row * (k // 128) + block) * scale)[:, None]
    tl.store(c + row[:, None] * n + col, acc)


@triton.jit
def attend(acc, top, total, query, key, value, is_seen, scale):
    score = tl.where(is_seen, tl.dot(query, key.T) * scale, -float("inf"))
    new_top = tl.maximum(top, tl.max(score, 1))
    weight, decay = tl.exp(score - new_top[:, None]), tl.exp(top - new_top)
    acc = tl.dot(weight.to(value.dtype), value, acc * decay[:, None])
    return acc, new_top, total * decay + tl.sum(weight, 1)


@triton.jit
def attention_ragged(
    q, k, v, out, starts, step, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """Causal, over sequences that lie end to end with `step` elements to a token."""
    start = tl.load(starts + tl.program_id(2))
    length, first = tl.load(starts + tl.program_id(2) + 1) - start, tl.program_id(0) * BM
    if first >= length:
        return
    row, d = (first + tl.arange(0, BM))[:, None], tl.program_id(1) * D + tl.arange(0, D)
    query = tl.load(q + (start + row) * step + d, row < length, 0.0)
    acc, total = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32)
    top = tl.full((BM,), -float("inf"), tl.float32)
    for done in range(0, min(first + BM, length), BN):
        seen = (done + tl.arange(0, BN))[:, None]
        key = tl.load(k + (start + seen) * step + d, seen < length, 0.0)
        value = tl.load(v + (start + seen) * step + d, seen < length, 0.0)
        acc, top, total = attend(acc, top, total, query, key, value, seen.T <= row, scale)
    tl.store(out + (start + row) * step + d, acc / total[:, None], row < length)


@triton.jit
def attention_paged(
    q,
    k,
    v,
    out,
    table,
    lengths,
    pages,
    scale,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
):
    """One new token for each sequence. A program takes the query heads of one key head."""
    sequence, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    row, d, length = tl.arange(0, 16)[:, None], tl.arange(0, D), tl.load(lengths + sequence)
    at = ((sequence * heads + head) * GROUP + row) * D + d
    query = tl.load(q + at, row < GROUP, 0.0)
    acc, total = tl.zeros((16, D), tl.float32), tl.zeros((16,), tl.float32)
    top = tl.full((16,), -float("inf"), tl.float32)
    for done in range(0, length, 32):
        seen = done + tl.arange(0, 32)
        page = tl.load(table + sequence * pages + seen // PAGE).to(tl.int64)
        slot = (((page * PAGE + seen % PAGE) * heads + head) * D)[:, None] + d
        key = tl.load(k + slot, seen[:, None] < length, 0.0)
        value = tl.load(v + slot, seen[:, None] < length, 0.0)
        acc, top, total = attend(acc, top, total, query, key, value, seen < length, scale)
    tl.store(out + at, acc / total[:, None], row < GROUP)


@triton.jit
def decayed_states(k, v, decays, states, length, D: tl.constexpr, CHUNK: tl.constexpr):
    """Linear attention with a decay: the state at the start of each chunk, by block pointers."""
    head, part, chunks = (
        tl.program_id(1).to(tl.int64),
        tl.program_id(0) * 64,
        tl.cdiv(length, CHUNK),
    )
    k, v = k + head * length * D, v + head * length * D
    state = tl.zeros((D, 64), tl.float32)
    for chunk in range(chunks):
        at, first = head * chunks + chunk, chunk * CHUNK
        saved = tl.make_block_ptr(states + at * D * D, (D, D), (D, 1), (0, part), (D, 64), (1, 0))
        tl.store(saved, state.to(states.dtype.element_ty), boundary_check=(0, 1))
        keys = tl.make_block_ptr(k, (D, length), (1, D), (0, first), (D, CHUNK), (0, 1))
        values = tl.make_block_ptr(v, (length, D), (D, 1), (first, part), (CHUNK, 64), (1, 0))
        state *= tl.exp(tl.load(decays + at))
        state += tl.dot(
            tl.load(keys, boundary_check=(0, 1)), tl.load(values, boundary_check=(0, 1))
        )


@triton.jit
def cross_entropy_gradient(logits, labels, out, width, TILE: tl.constexpr):
    at, label = tl.program_id(0).to(tl.int64) * width, tl.load(labels + tl.program_id(0))
    top, total = -float("inf"), 0.0
    for start in range(0, width, TILE):
        col = start + tl.arange(0, TILE)
        x = tl.load(logits + at + col, col < width, -float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
    for start in range(0, width, TILE):
        col = start + tl.arange(0, TILE)
        x = tl.load(logits + at + col, col < width).to(tl.float32)
        tl.store(out + at + col, tl.exp(x - top) / total - (col == label), col < width)


@triton.jit
def rotary(x, cos, sin, out, HEADS: tl.constexpr, D: tl.constexpr):
    half = tl.arange(0, D // 2)
    at = (tl.program_id(0) * HEADS + tl.arange(0, HEADS))[:, None] * D + half
    angle = tl.program_id(0) * (D // 2) + half
    c, s, low, high = (
        tl.load(cos + angle),
        tl.load(sin + angle),
        tl.load(x + at),
        tl.load(x + at + D // 2),
    )
    tl.store(out + at, low * c - high * s)
    tl.store(out + at + D // 2, high * c + low * s)


@triton.jit
def row_norms(x, out, width, TILE: tl.constexpr):
    x += tl.program_id(0).to(tl.int64) * width
    squares = tl.zeros((TILE,), tl.float32)
    for start in range(0, width, TILE):
        col = start + tl.arange(0, TILE)
        values = tl.load(x + col, col < width, 0).to(tl.float32)
        squares += values * values
    tl.store(out + tl.program_id(0), tl.sqrt(tl.sum(squares)))


@triton.jit
def dequantize_rows(codes, scales, out, width, TILE: tl.constexpr):
    col = tl.program_id(0) * TILE + tl.arange(0, TILE)
    at, scale = tl.program_id(1) * width + col, tl.load(scales + tl.program_id(1))
    tl.store(out + at, tl.load(codes + at, col < width) * scale, col < width)


@triton.jit
def cap_rows(x, out, width, cap, ROWS: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    for start in range(0, width, TILE):
        col = start + tl.arange(0, TILE)[None, :]
        at = row * width + col
        tl.store(
            out + at, tl.clamp(tl.load(x + at, col < width).to(tl.float32), -cap, cap), col < width
        )

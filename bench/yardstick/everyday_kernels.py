"""Everyday Triton kernels, written as users write them: no hints for any one compiler."""

import triton
import triton.language as tl


@triton.jit
def axpy(x, y, out, alpha, n, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    live = i < n
    tl.store(out + i, alpha * tl.load(x + i, live) + tl.load(y + i, live), live)


@triton.jit
def softmax(x, out, width, TILE: tl.constexpr):
    col = tl.arange(0, TILE)
    at = tl.program_id(0).to(tl.int64) * width + col
    v = tl.load(x + at, col < width, other=-float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v, 0))
    tl.store(out + at, e / tl.sum(e, 0), col < width)


@triton.jit
def rms_norm(x, gain, out, width, eps, TILE: tl.constexpr):
    col = tl.arange(0, TILE)
    at = tl.program_id(0) * width + col
    v = tl.load(x + at, col < width, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(v * v) / width + eps)
    tl.store(out + at, v * scale * tl.load(gain + col, col < width), col < width)


@triton.jit
def log_sum_exp(x, out, width, TILE: tl.constexpr):
    row = x + tl.program_id(0).to(tl.int64) * width
    top, total = -float("inf"), 0.0
    for start in range(0, width, TILE):
        col = start + tl.arange(0, TILE)
        v = tl.load(row + col, col < width, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(v))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(v - new_top))
        top = new_top
    tl.store(out + tl.program_id(0), top + tl.log(total))


@triton.jit
def column_sums(x, out, width, ROWS: tl.constexpr, COLS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    col = tl.program_id(1) * COLS + tl.arange(0, COLS)
    v = tl.load(x + row[:, None] * width + col[None, :]).to(tl.float32)
    tl.atomic_add(out + col, tl.sum(v, 0), sem="relaxed")


@triton.jit
def running_sum(x, out, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@triton.jit
def sort_rows(x, out, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLS + tl.arange(0, COLS)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@triton.jit
def transpose(x, out, n, TILE: tl.constexpr):
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)
    c = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tl.store(out + c[:, None] * n + r[None, :], tl.load(x + r[:, None] * n + c[None, :]).T)


@triton.jit
def gelu_dropout(x, out, seed, p, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    v = tl.load(x + i).to(tl.float32)
    v = 0.5 * v * (1 + tl.erf(v * 0.7071067811865476))
    tl.store(out + i, tl.where(tl.rand(seed, i) >= p, v / (1 - p), 0.0))


@triton.jit
def tile_origin(tile, m, n, BM: tl.constexpr, BN: tl.constexpr):
    """Walks the output in bands of eight tile rows, which keeps operands in L2."""
    per_band = 8 * tl.cdiv(n, BN)
    first = tile // per_band * 8
    height = min(tl.cdiv(m, BM) - first, 8)
    inside = tile % per_band
    return (first + inside % height) * BM, inside // height * BN


@triton.jit
def matmul_pointers(
    a, b, c, m, n, k, b_step_k, b_step_n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    top, left = tile_origin(tl.program_id(0), m, n, BM, BN)
    row, col, depth = top + tl.arange(0, BM), left + tl.arange(0, BN), tl.arange(0, BK)
    a += row[:, None] * k + depth[None, :]
    b += depth[:, None] * b_step_k + col[None, :] * b_step_n
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        lhs = tl.load(a, (row[:, None] < m) & (depth[None, :] < k - done), other=0.0)
        rhs = tl.load(b, (depth[:, None] < k - done) & (col[None, :] < n), other=0.0)
        acc = tl.dot(lhs, rhs, acc)
        a += BK
        b += BK * b_step_k
    tl.store(c + row[:, None] * n + col[None, :], acc, (row[:, None] < m) & (col[None, :] < n))


@triton.jit
def matmul_descriptors(a, bt, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tiles = tl.cdiv(m, BM) * tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        top, left = tile_origin(tile, m, n, BM, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for done in range(0, k, BK):
            acc = tl.dot(a.load([top, done]), bt.load([left, done]).T, acc)
        c.store([top, left], acc.to(c.dtype))


@triton.jit
def matmul_int4(a, packed, scales, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A few rows times weights packed eight to an int32 along k, scaled by column and BK rows."""
    row, col, depth = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for group in range(k // BK):
        at = group * BK + depth
        words = tl.load(packed + (at // 8)[:, None] * n + col[None, :])
        weights = ((words >> (at % 8 * 4)[:, None]) & 15).to(tl.float16) - 8
        weights *= tl.load(scales + group * n + col)[None, :]
        acc += tl.dot(tl.load(a + row[:, None] * k + at[None, :]), weights)
    tl.store(c + row[:, None] * n + col[None, :], acc)


@triton.jit
def attend_span(
    acc,
    top,
    total,
    query,
    row,
    k,
    v,
    start,
    stop,
    scale,
    D: tl.constexpr,
    BN: tl.constexpr,
    MASKED: tl.constexpr,
):
    for first in range(start, stop, BN):
        key = tl.multiple_of(first, BN) + tl.arange(0, BN)
        at = key[:, None] * D + tl.arange(0, D)[None, :]
        score = tl.dot(query, tl.load(k + at).T) * scale
        if MASKED:
            score = tl.where(key[None, :] <= row[:, None], score, -float("inf"))
        new_top = tl.maximum(top, tl.max(score, 1))
        weight, decay = tl.exp2(score - new_top[:, None]), tl.exp2(top - new_top)
        acc = tl.dot(weight.to(query.dtype), tl.load(v + at), acc * decay[:, None])
        top, total = new_top, total * decay + tl.sum(weight, 1)
    return acc, top, total


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    length,
    scale,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    head = tl.program_id(1).to(tl.int64) * length * D
    first = tl.program_id(0) * BM
    row = first + tl.arange(0, BM)
    at = head + row[:, None] * D + tl.arange(0, D)[None, :]
    query = tl.load(q + at)
    acc = tl.zeros((BM, D), tl.float32)
    top, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc, top, total = attend_span(
        acc,
        top,
        total,
        query,
        row,
        k + head,
        v + head,
        0,
        first if CAUSAL else length,
        scale,
        D,
        BN,
        False,
    )
    if CAUSAL:
        acc, top, total = attend_span(
            acc, top, total, query, row, k + head, v + head, first, first + BM, scale, D, BN, True
        )
    tl.store(out + at, acc / total[:, None])


@triton.jit
def linear_attention(q, k, v, out, length, D: tl.constexpr, CHUNK: tl.constexpr):
    """Causal attention without softmax: a D x D state carried from chunk to chunk."""
    t = tl.arange(0, CHUNK)
    at = tl.program_id(0) * length * D + t[:, None] * D + tl.arange(0, D)[None, :]
    state = tl.zeros((D, D), tl.float32)
    for _ in range(length // CHUNK):
        query, key, value = tl.load(q + at), tl.load(k + at), tl.load(v + at)
        local = tl.where(t[:, None] >= t[None, :], tl.dot(query, key.T), 0.0)
        tl.store(
            out + at, tl.dot(local.to(value.dtype), value) + tl.dot(query, state.to(query.dtype))
        )
        state += tl.dot(key.T, value)
        at += CHUNK * D

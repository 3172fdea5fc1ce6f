"""The yardstick's kernels at sizes that a CPU can run, with their right values from NumPy.

Each workload takes `on`, which makes a kernel argument of an array, and `size`, to which its work
is proportional. It returns its launch, its output as `on` made it, and the right value.
"""

import math
from functools import partial

import everyday_kernels as K
import numpy as np
from triton.tools.tensor_descriptor import TensorDescriptor

half, f32 = np.float16, np.float32


def rand(*shape, dtype=half, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, f32).astype(dtype)


def poisoned(*shape, dtype=half):
    return np.full(shape, math.nan, dtype)


def exponentials(x):
    return np.exp(x.astype(f32))


def axpy(on, size):
    n = size * 65536 - 16
    x, y, out = rand(n, dtype=f32), rand(n, dtype=f32, seed=1), on(poisoned(n, dtype=f32))
    return partial(K.axpy[64 * size,], on(x), on(y), out, 2.0, n, 1024), out, 2 * x + y


def softmax(width, on, size):
    x, out = rand(32 * size, width), on(poisoned(32 * size, width))
    launch = partial(K.softmax[32 * size,], on(x), out, width, 1 << (width - 1).bit_length())
    return launch, out, exponentials(x) / exponentials(x).sum(1, keepdims=True)


def rms_norm(on, size, width=5120):
    x, gain, out = rand(16 * size, width), rand(width), on(poisoned(16 * size, width))
    want = x / np.sqrt(np.mean(x.astype(f32) ** 2, 1, keepdims=True) + 1e-6) * gain
    launch = partial(K.rms_norm[16 * size,], on(x), on(gain), out, width, 1e-6, 8192, num_warps=8)
    return launch, out, want


def log_sum_exp(on, size, width=10007):
    x, out = rand(8 * size, width), on(poisoned(8 * size, dtype=f32))
    launch = partial(K.log_sum_exp[8 * size,], on(x), out, width, 4096, num_warps=8)
    return launch, out, np.log(exponentials(x).sum(1))


def column_sums(on, size):
    x, out = rand(256 * size, 256), on(np.zeros(256, f32))
    return partial(K.column_sums[4 * size, 2], on(x), out, 256, 64, 128), out, x.sum(0, dtype=float)


def running_sum(on, size):
    x, out = rand(16 * size, 2048, dtype=f32), on(poisoned(16 * size, 2048, dtype=f32))
    return partial(K.running_sum[16 * size,], on(x), out, 2048), out, x.cumsum(1, dtype=float)


def sort_rows(on, size):
    x, out = rand(16 * size, 32, dtype=f32), on(poisoned(16 * size, 32, dtype=f32))
    return partial(K.sort_rows[2 * size,], on(x), out, 8, 32), out, np.sort(x)


def transpose(on, size):
    tiles = round(6 * math.sqrt(size))
    x, out = rand(64 * tiles, 64 * tiles), on(poisoned(64 * tiles, 64 * tiles))
    return partial(K.transpose[tiles, tiles], on(x), out, 64 * tiles, 64), out, x.T


def gelu_dropout(on, size):
    x, out = rand(16384 * size), on(poisoned(16384 * size))
    want = x * (1 + np.vectorize(math.erf)(x.astype(float) / math.sqrt(2))) / 2
    return partial(K.gelu_dropout[16 * size,], on(x), out, 7, 0.0, 1024), out, want


def matmul_pointers(on, size, n=240, k=272):
    m = 256 * size - 16
    a, b, c = rand(m, k), rand(k, n), on(poisoned(m, n))
    launch = partial(K.matmul_pointers[8 * size,], on(a), on(b), c, m, n, k, n, 1, 64, 128, 64)
    return launch, c, a.astype(f32) @ b.astype(f32)


def matmul_descriptors(on, size, n=240, k=272):
    m = 256 * size - 16
    a, bt, c = rand(m, k), rand(n, k, seed=1), on(poisoned(m, n))
    boxes = (on(a), [64, 64]), (on(bt), [128, 64]), (c, [64, 128])
    tiles = [TensorDescriptor.from_tensor(*box) for box in boxes]
    launch = partial(K.matmul_descriptors[3,], *tiles, m, n, k, 64, 128, 64)
    return launch, c, a.astype(f32) @ bt.astype(f32).T


def matmul_int4(on, size, m=16, k=512):
    n = 128 * size
    a, scales, c = rand(m, k), rand(k // 64, n) / 8, on(poisoned(m, n))
    packed = np.random.default_rng(0).integers(-(2**31), 2**31, (k // 8, n), np.int32)
    nibbles = packed[:, None] >> np.arange(0, 32, 4)[:, None] & 15
    want = a @ ((nibbles.reshape(k, n) - 8.0) * scales.repeat(64, 0))
    launch = partial(K.matmul_int4[n // 32,], on(a), on(packed), on(scales), c, n, k, m, 32, 64)
    return launch, c, want


def attention(causal, on, size, length=256, d=64):
    q, k, v = (rand(size, length, d, seed=seed) for seed in range(3))
    out, scale = on(poisoned(size, length, d)), math.log2(math.e) / math.sqrt(d)
    weights = np.exp(q.astype(f32) @ k.astype(f32).mT / math.sqrt(d))
    weights = np.tril(weights) if causal else weights
    arguments = on(q), on(k), on(v), out, length, scale, d, 64, 64, causal
    want = weights @ v.astype(f32) / weights.sum(2, keepdims=True)
    return partial(K.attention[length // 64, size], *arguments), out, want


def linear_attention(on, size, length=256, d=64):
    q, k, v = (rand(2 * size, length, d, seed=seed) for seed in range(3))
    out = on(poisoned(2 * size, length, d))
    launch = partial(K.linear_attention[2 * size,], on(q), on(k), on(v), out, length, d, 64)
    return launch, out, np.tril(q.astype(f32) @ k.astype(f32).mT) @ v.astype(f32)


WORKLOADS = {
    "axpy": axpy,
    "softmax_4096": partial(softmax, 4096),
    "softmax_781": partial(softmax, 781),
    "rms_norm": rms_norm,
    "log_sum_exp": log_sum_exp,
    "column_sums": column_sums,
    "running_sum": running_sum,
    "sort_rows": sort_rows,
    "transpose": transpose,
    "gelu_dropout": gelu_dropout,
    "matmul_pointers": matmul_pointers,
    "matmul_descriptors": matmul_descriptors,
    "matmul_int4": matmul_int4,
    "attention": partial(attention, False),
    "attention_causal": partial(attention, True),
    "linear_attention": linear_attention,
}


def check(got, want):
    error = np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float))
    assert error < (1e-5 if got.dtype == f32 else 1e-3), f"the relative error is {error:.2g}"

"""The benchmark's kernels with the benchmark's tiles, on small inputs, against NumPy."""

import importlib.util
import math
import sys
from functools import partial
from pathlib import Path

import kiln
import ml_dtypes
import numpy as np
import pytest
from backend.targets import Memory, assemble, spread_over_targets, take_kernels
from kiln.tools.tensor_descriptor import TensorDescriptor

half, bf16, f32, fp8 = np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn


def import_with_kiln(path):
    spec = importlib.util.spec_from_file_location("yardstick_kernels", path)
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "triton", kiln)
        patch.setitem(sys.modules, "triton.language", kiln.language)
        spec.loader.exec_module(module)
    return module


K = import_with_kiln(Path(__file__).parents[2] / "bench/yardstick/everyday_kernels.py")


class Run(Memory):
    """Makes a workload's arrays. Each workload returns its output and the right value."""

    def __init__(self, target):
        super().__init__(target)
        self.generator = np.random.default_rng(0)
        # The benchmark's largest tiles need the shared memory of the data-centre chips.
        self.is_large = target in ("gpu", "sm_80", "sm_90", "sm_100")

    def random(self, *shape, dtype=half):
        x = self.generator.standard_normal(shape).astype(dtype)
        return self.put(x), x.astype(np.float64)

    def poisoned(self, *shape, dtype=half):
        return self.put(np.full(shape, np.nan, dtype))


def softmax_of(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def axpy(run, n=2064):
    (x, a), (y, b) = run.random(n, dtype=f32), run.random(n, dtype=f32)
    out = run.poisoned(n, dtype=f32)
    K.axpy[(3,)](x, y, out, 2.0, n, 1024)
    return out, 2 * a + b


def softmax(run, width, rows=9):
    (x, a), out = run.random(rows, width), run.poisoned(rows, width)
    K.softmax[(rows,)](x, out, width, kiln.next_power_of_2(width))
    return out, softmax_of(a)


def rms_norm(run, rows=2, width=5120):
    (x, a), (gain, g) = run.random(rows, width, dtype=bf16), run.random(width, dtype=bf16)
    out = run.poisoned(rows, width, dtype=bf16)
    K.rms_norm[(rows,)](x, gain, out, width, 1e-6, 8192, num_warps=8)
    return out, a / np.sqrt((a * a).mean(1, keepdims=True) + 1e-6) * g


def log_sum_exp(run, rows=9, width=9257):
    (x, a), out = run.random(rows, width, dtype=bf16), run.poisoned(rows, dtype=f32)
    K.log_sum_exp[(rows,)](x, out, width, 4096, num_warps=8)
    return out, np.log(np.exp(a).sum(1))


def column_sums(run):
    (x, a), out = run.random(256, 256), run.put(np.zeros(256, f32))
    K.column_sums[(2, 2)](x, out, 256, 128, 128)
    return out, a.sum(0)


def running_sum(run):
    (x, a), out = run.random(2, 4096, dtype=f32), run.poisoned(2, 4096, dtype=f32)
    K.running_sum[(2,)](x, out, 4096)
    return out, a.cumsum(1)


def sort_rows(run):
    (x, a), out = run.random(16, 256, dtype=f32), run.poisoned(16, 256, dtype=f32)
    K.sort_rows[(2,)](x, out, 8, 256)
    return out, np.sort(a)


def transpose(run):
    (x, a), out = run.random(128, 128), run.poisoned(128, 128)
    K.transpose[(2, 2)](x, out, 128, 64)
    return out, a.T


def gelu_dropout(run):
    (x, a), out = run.random(2048), run.poisoned(2048)
    K.gelu_dropout[(2,)](x, out, 7, 0.0, 1024)
    return out, a / 2 * (1 + np.vectorize(math.erf)(a / math.sqrt(2)))


def matmul_pointers(run, m, n, k):
    (a, x), (b, y), c = run.random(m, k), run.random(k, n), run.poisoned(m, n)
    bn, stages = (256, 4) if run.is_large else (128, 3)
    grid = (kiln.cdiv(m, 128) * kiln.cdiv(n, bn),)
    K.matmul_pointers[grid](a, b, c, m, n, k, n, 1, 128, bn, 64, num_warps=8, num_stages=stages)
    return c, x @ y


def matmul_descriptors(run, dtype, m=384, n=256, k=256):
    (a, x), (bt, y) = run.random(m, k, dtype=dtype), run.random(n, k, dtype=dtype)
    c, bk, bn = run.poisoned(m, n), 128 // np.dtype(dtype).itemsize, 256 if run.is_large else 64
    blocks = (a, [128, bk]), (bt, [bn, bk]), (c, [128, bn])
    tiles = [TensorDescriptor.from_tensor(*block) for block in blocks]
    K.matmul_descriptors[(2,)](*tiles, m, n, k, 128, bn, bk, num_warps=8, num_stages=3)
    return c, x @ y.T


def matmul_int4(run, m=16, n=64, k=640):
    (a, x), (scales, s), c = run.random(m, k), run.random(k // 128, n), run.poisoned(m, n)
    packed = run.generator.integers(-(2**31), 2**31, (k // 8, n), np.int32)
    nibbles = packed[:, None] >> np.arange(0, 32, 4)[:, None] & 15
    K.matmul_int4[(n // 32,)](a, run.put(packed), scales, c, n, k, m, 32, 128)
    return c, x @ ((nibbles.reshape(k, n) - 8) * s.repeat(128, 0))


def attention(run, d, causal, length=256):
    (q, a), (k, b), (v, c) = (run.random(length, d) for _ in range(3))
    out, scale = run.poisoned(length, d), math.log2(math.e) / math.sqrt(d)
    bn, stages = (d, 3) if run.is_large else (64, 2)
    K.attention[(length // 128, 1)](
        q, k, v, out, length, scale, d, 128, bn, causal, num_warps=8, num_stages=stages
    )
    hidden = np.triu(np.full((length, length), -np.inf), 1) if causal else 0
    return out, softmax_of(a @ b.T / math.sqrt(d) + hidden) @ c


def linear_attention(run, heads=2, length=256, d=64):
    (q, a), (k, b), (v, c) = (run.random(heads, length, d, dtype=bf16) for _ in range(3))
    out = run.poisoned(heads, length, d, dtype=bf16)
    K.linear_attention[(heads,)](q, k, v, out, length, d, 64)
    return out, np.tril(a @ b.swapaxes(1, 2)) @ c


WORKLOADS = {
    "axpy": axpy,
    "softmax_4096": partial(softmax, width=4096),
    "softmax_781": partial(softmax, width=781),
    "rms_norm": rms_norm,
    "log_sum_exp": log_sum_exp,
    "column_sums": column_sums,
    "running_sum": running_sum,
    "sort_rows": sort_rows,
    "transpose": transpose,
    "gelu_dropout": gelu_dropout,
    "matmul_pointers": partial(matmul_pointers, m=128, n=256, k=384),
    "matmul_pointers_ragged": partial(matmul_pointers, m=136, n=272, k=208),
    "matmul_descriptors": partial(matmul_descriptors, dtype=half),
    "matmul_descriptors_fp8": partial(matmul_descriptors, dtype=fp8),
    "matmul_int4": matmul_int4,
    "attention_d64": partial(attention, d=64, causal=False),
    "attention_d128": partial(attention, d=128, causal=False),
    "attention_d128_causal": partial(attention, d=128, causal=True),
    "linear_attention": linear_attention,
}


def check_workload(name, target):
    run = Run(target)
    out, want = WORKLOADS[name](run)
    got = run.get(out)
    limit = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}[got.dtype.name]
    assert np.abs(got.astype(np.float64) - want).max() <= limit * np.abs(want).max()


@pytest.mark.parametrize(
    ("name", "target"), list(spread_over_targets(WORKLOADS)), indirect=["target"]
)
def test_workload(name, target):
    take_kernels(K)
    check_workload(name, target)
    (kernel,) = take_kernels(K)
    assert assemble(kernel) == 0 or target not in ("gpu", "sm_90")

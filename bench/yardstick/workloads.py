"""The kernels of everyday_kernels.py at everyday sizes."""

import math
from functools import partial

import everyday_kernels as K
import torch
import torch.nn.functional as F
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

half, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


def rand(*shape, dtype=half):
    return torch.randn(*shape, device="cuda").to(dtype)


def poisoned(*shape, dtype=half):
    return torch.full(shape, math.nan, device="cuda", dtype=dtype)


# Each workload returns its launch, its output, the right value, and the vendor library's call for
# the same work or None.
def axpy(n=1 << 26):
    x, y, out = rand(n, dtype=f32), rand(n, dtype=f32), poisoned(n, dtype=f32)
    return lambda: K.axpy[(triton.cdiv(n, 1024),)](x, y, out, 2.0, n, 1024), out, 2 * x + y, None


def softmax(width):
    rows = (1 << 26) // width
    x, out = rand(rows, width), poisoned(rows, width)
    tile = triton.next_power_of_2(width)
    return lambda: K.softmax[(rows,)](x, out, width, tile), out, x.float().softmax(1), None


def rms_norm(rows=16384, width=5120):
    x, gain, out = (
        rand(rows, width, dtype=bf16),
        rand(width, dtype=bf16),
        poisoned(rows, width, dtype=bf16),
    )
    want = F.rms_norm(x.float(), (width,), gain.float(), 1e-6)
    return (
        lambda: K.rms_norm[(rows,)](x, gain, out, width, 1e-6, 8192, num_warps=8),
        out,
        want,
        None,
    )


def log_sum_exp(rows=2048, width=50257):
    x, out = rand(rows, width, dtype=bf16), poisoned(rows, dtype=f32)
    return (
        lambda: K.log_sum_exp[(rows,)](x, out, width, 4096, num_warps=8),
        out,
        x.float().logsumexp(1),
        None,
    )


def column_sums(rows=16384, width=4096):
    x, out = rand(rows, width), torch.zeros(width, device="cuda")
    return (
        lambda: K.column_sums[(rows // 128, width // 128)](x, out, width, 128, 128),
        out,
        x.float().sum(0),
        None,
    )


def running_sum(rows=16384, width=4096):
    x, out = rand(rows, width, dtype=f32), poisoned(rows, width, dtype=f32)
    return lambda: K.running_sum[(rows,)](x, out, width), out, x.cumsum(1), None


def sort_rows(rows=65536, width=256):
    x, out = rand(rows, width, dtype=f32), poisoned(rows, width, dtype=f32)
    return lambda: K.sort_rows[(rows // 8,)](x, out, 8, width), out, x.sort(1).values, None


def transpose(n=8192):
    x, out = rand(n, n), poisoned(n, n)
    return lambda: K.transpose[(n // 64, n // 64)](x, out, n, 64), out, x.T, None


def gelu_dropout(n=1 << 26):
    x, out = rand(n), poisoned(n)
    return lambda: K.gelu_dropout[(n // 1024,)](x, out, 7, 0.0, 1024), out, F.gelu(x.float()), None


def matmul_pointers(m, n, k):
    a, b, c = rand(m, k), rand(k, n), poisoned(m, n)
    grid = (triton.cdiv(m, 128) * triton.cdiv(n, 256),)

    def launch():
        return K.matmul_pointers[grid](
            a, b, c, m, n, k, n, 1, 128, 256, 64, num_warps=8, num_stages=4
        )

    return launch, c, a.float() @ b.float(), lambda: a @ b


def matmul_descriptors(m, n, k, dtype=half):
    a, bt, c = rand(m, k, dtype=dtype), rand(n, k, dtype=dtype), poisoned(m, n)
    bk = 128 // a.element_size()
    tiles = [
        TensorDescriptor.from_tensor(t, s)
        for t, s in ((a, [128, bk]), (bt, [256, bk]), (c, [128, 256]))
    ]
    grid = (torch.cuda.get_device_properties(0).multi_processor_count,)

    def launch():
        return K.matmul_descriptors[grid](*tiles, m, n, k, 128, 256, bk, num_warps=8, num_stages=3)

    one = torch.ones((), device="cuda")

    def fp8():
        return torch._scaled_mm(a, bt.T, one, one, out_dtype=half, use_fast_accum=True)

    return launch, c, a.float() @ bt.float().T, (lambda: a @ bt.T) if dtype == half else fp8


def matmul_int4(m=16, n=16384, k=8192):
    a, scales, c = rand(m, k), rand(k // 128, n) / 8, poisoned(m, n)
    packed = torch.randint(-(2**31), 2**31, (k // 8, n), device="cuda").int()
    nibbles = (packed[:, None] >> torch.arange(0, 32, 4, device="cuda")[:, None]) & 15
    want = a.float() @ ((nibbles.reshape(k, n) - 8) * scales.repeat_interleave(128, 0)).float()
    return lambda: K.matmul_int4[(n // 32,)](a, packed, scales, c, n, k, m, 32, 128), c, want, None


def attention(d, causal, length=8192):
    heads = 4096 // d
    q, k, v = (rand(1, heads, length, d) for _ in range(3))
    out, scale = poisoned(1, heads, length, d), math.log2(math.e) / math.sqrt(d)

    def cudnn():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    grid = (length // 128, heads)

    def launch():
        return K.attention[grid](
            q, k, v, out, length, scale, d, 128, d, causal, num_warps=8, num_stages=3
        )

    return launch, out, cudnn(), cudnn


def linear_attention(heads=256, length=2048, d=64):
    q, k, v = (rand(heads, length, d, dtype=bf16) for _ in range(3))
    out = poisoned(heads, length, d, dtype=bf16)
    want = (q.float() @ k.float().mT).tril_() @ v.float()
    return lambda: K.linear_attention[(heads,)](q, k, v, out, length, d, 64), out, want, None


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
    "matmul_pointers_4096": partial(matmul_pointers, 4096, 4096, 4096),
    "matmul_pointers_ragged": partial(matmul_pointers, 5000, 3088, 2064),
    "matmul_descriptors_8192": partial(matmul_descriptors, 8192, 8192, 8192),
    "matmul_descriptors_k512": partial(matmul_descriptors, 8192, 8192, 512),
    "matmul_descriptors_fp8": partial(matmul_descriptors, 8192, 8192, 8192, torch.float8_e4m3fn),
    "matmul_int4": matmul_int4,
    "attention_d64": partial(attention, 64, False),
    "attention_d128": partial(attention, 128, False),
    "attention_d128_causal": partial(attention, 128, True),
    "linear_attention": linear_attention,
}

"""The kernels of model_kernels.py at the sizes of a model of some billions of parameters."""

import model_kernels as K
import torch
import torch.nn.functional as F
import triton
from workloads import bf16, f32, matmul_pointers, poisoned, rand


def integers(values):
    return torch.as_tensor(values, dtype=torch.int32, device="cuda")


def attention_backward(heads=16, length=4096, d=128):
    q, k, v, d_out = (rand(heads, length, d) for _ in range(4))
    key, value, scale = k.float().requires_grad_(), v.float().requires_grad_(), d**-0.5
    scores = q.float() @ key.mT * scale
    out = scores.softmax(-1) @ value
    want = torch.cat(torch.autograd.grad(out, (key, value), d_out.float()), -1)
    lse, delta = scores.detach().logsumexp(-1), (out.detach() * d_out).sum(-1)
    d_keys = poisoned(heads, length, 2 * d)

    def launch():
        K.attention_key_gradients[(length // 128, heads)](
            q, k, v, d_out, lse, delta, d_keys, length, scale, d, 64, 128, num_warps=8
        )

    return launch, d_keys, want, None


def grouped_matmul(count=8192, experts=8, n=4096, k=4096):
    x, weights, out = rand(count, k), rand(experts, n, k), poisoned(count, n)
    choice, want = torch.randint(experts, (count,), device="cuda"), poisoned(count, n, dtype=f32)
    tokens, owners = [], []
    for expert in range(experts):
        own = (choice == expert).nonzero()[:, 0]
        want[own] = x[own].float() @ weights[expert].float().T
        tokens += own.tolist() + [count] * (-len(own) % 128)
        owners += [expert] * triton.cdiv(len(own), 128)
    grid, tables = ((len(owners) + 1) * n // 256,), (integers(tokens), integers([*owners, -1]))

    def launch():
        K.grouped_matmul[grid](x, weights, out, *tables, count, n, k, 128, 256, 64, num_warps=8)

    return launch, out, want, None


def matmul_block_scaled(m=4096, n=4096, k=7168):
    a, bt = (rand(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    a_scales, b_scales = rand(m, k // 128, dtype=f32), rand(n // 128, k // 128, dtype=f32)
    scaled_b = bt.float() * b_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    c, want = (
        poisoned(m, n, dtype=bf16),
        a.float() * a_scales.repeat_interleave(128, 1) @ scaled_b.T,
    )
    grid = (m // 64, n // 128)
    return (
        lambda: K.matmul_block_scaled[grid](a, bt, a_scales, b_scales, c, n, k, 64),
        c,
        want,
        None,
    )


def attention_ragged(lengths=(4000, 130, 2500, 1, 3333, 6000), heads=32, d=128):
    q, k, v = (rand(sum(lengths), heads, d) for _ in range(3))
    out, starts = poisoned(*q.shape), integers([0, *lengths]).cumsum(0).int()
    sequences = zip(*(x.transpose(0, 1)[None].split(list(lengths), 2) for x in (q, k, v)))
    parts = [F.scaled_dot_product_attention(*x, is_causal=True) for x in sequences]
    grid = (triton.cdiv(max(lengths), 128), heads, len(lengths))

    def launch():
        K.attention_ragged[grid](q, k, v, out, starts, heads * d, d**-0.5, d, 128, 64, num_warps=8)

    return launch, out, torch.cat(parts, 2)[0].transpose(0, 1), None


def attention_paged(batch=128, length=2048, heads=8, group=4, d=128, page=16):
    pages = length // page
    q, out = rand(batch, heads, group, d), poisoned(batch, heads, group, d)
    k, v = (rand(batch * pages, page, heads, d) for _ in range(2))
    table, lengths = torch.randperm(batch * pages, device="cuda"), integers([length] * batch)
    caches = (x[table].view(batch, length, heads, d).transpose(1, 2) for x in (k, v))
    want, table = F.scaled_dot_product_attention(q, *caches), table.int()

    def launch():
        K.attention_paged[(batch, heads)](
            q, k, v, out, table, lengths, pages, d**-0.5, group, d, page
        )

    return launch, out, want, None


def decayed_states(heads=128, length=4096, d=128):
    chunks = length // 64
    k, v = (rand(heads, length, d, dtype=bf16) for _ in range(2))
    decays, states = (
        -rand(heads, chunks, dtype=f32).abs(),
        poisoned(heads, chunks, d, d, dtype=bf16),
    )
    added = k.float().view(heads, chunks, 64, d).mT @ v.float().view(heads, chunks, 64, d)
    want = torch.zeros_like(added)
    for i in range(chunks - 1):
        want[:, i + 1] = want[:, i] * decays[:, i, None, None].exp() + added[:, i]
    grid = (d // 64, heads)
    return lambda: K.decayed_states[grid](k, v, decays, states, length, d, 64), states, want, None


def cross_entropy(rows=1024, width=128256):
    logits, out = rand(rows, width, dtype=bf16), poisoned(rows, width, dtype=bf16)
    labels = torch.randint(width, (rows,), device="cuda")

    def launch():
        K.cross_entropy_gradient[(rows,)](logits, labels, out, width, 16384, num_warps=16)

    return launch, out, logits.float().softmax(1) - F.one_hot(labels, width), None


def rotary(tokens=16384, heads=32, d=128):
    x, out, angles = rand(tokens, heads, d), poisoned(tokens, heads, d), rand(tokens, 1, d // 2)
    cos, sin, (low, high) = angles.cos(), angles.sin(), x.float().chunk(2, -1)
    want = torch.cat([low * cos - high * sin, high * cos + low * sin], -1)
    return lambda: K.rotary[(tokens,)](x, cos, sin, out, heads, d), out, want, None


def odd_row_norms(rows=2048, width=50257):
    x, out = rand(rows, width, dtype=bf16), poisoned(rows, dtype=f32)
    return lambda: K.row_norms[(rows,)](x, out, width, 2048), out, x.float().norm(dim=1), None


def odd_row_dequantize(rows=2048, width=50257):
    codes = torch.randint(-128, 128, (rows, width), dtype=torch.int8, device="cuda")
    scales, out = rand(rows, 1, dtype=f32) / 128, poisoned(rows, width, dtype=bf16)

    def launch():
        K.dequantize_rows[(triton.cdiv(width, 4096), rows)](codes, scales, out, width, 4096)

    return launch, out, codes * scales, None


def odd_row_stripes(rows=2048, width=50257):
    x, out = rand(rows, width, dtype=bf16), poisoned(rows, width, dtype=bf16)

    def launch():
        K.cap_rows[(rows // 4,)](x, out, width, 0.5, 4, 1024, num_warps=8)

    return launch, out, x.float().clamp(-0.5, 0.5), None


def odd_matmul_depth():
    """The gradient that a vocabulary's logits pass back."""
    return matmul_pointers(4096, 1024, 50257)


def odd_matmul_all():
    return matmul_pointers(4095, 4095, 4095)


WORKLOADS = {
    make.__name__: make
    for make in (
        attention_backward,
        grouped_matmul,
        matmul_block_scaled,
        attention_ragged,
        attention_paged,
        decayed_states,
        cross_entropy,
        rotary,
        odd_row_norms,
        odd_row_dequantize,
        odd_row_stripes,
        odd_matmul_depth,
        odd_matmul_all,
    )
}

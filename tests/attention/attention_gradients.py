"""PyTorch's own gradients of attention's definition, as the oracle for the backward pass."""

import torch
from attention_oracle import BF16, F16, assert_by_rule, fetch, normal, to_torch, visibility

LOW_TYPES = {torch.float16: F16, torch.bfloat16: BF16}


def leaf(seed, *shape, dtype=F16):
    return to_torch(normal(seed, *shape, dtype=dtype)).requires_grad_()


def definition(
    q, k, v, low, softmax_scale=None, softcap=0, alibi_slopes=None, sinks=None, kept=1, **mask
):  # fmt: skip
    """One sequence. With the type `low`, each step and each step's gradient is rounded to it."""

    def rounded(x):
        return x.to(low).double()

    k, v = (it.repeat_interleave(q.shape[1] // k.shape[1], 1) for it in (k, v))
    scaled = rounded(q * (softmax_scale or q.shape[-1] ** -0.5))
    scores = rounded(torch.einsum("qhd,khd->hqk", scaled, k))
    if softcap:
        scores = rounded(softcap * torch.tanh(scores / softcap))
    visible, behind = map(torch.from_numpy, visibility(len(q), len(k), **mask))
    if alibi_slopes is not None:
        scores = rounded(scores - alibi_slopes.cpu()[:, None, None] * behind.abs())
    # A key of no weight keeps the gradient of a row that sees nothing finite.
    floor = torch.full((q.shape[1],), -1e30, dtype=q.dtype) if sinks is None else sinks
    scores = torch.cat(
        [scores.where(visible, -torch.inf), floor[:, None, None].expand(-1, len(q), 1)], 2
    )
    weights = rounded(scores.softmax(-1)[..., :-1] * kept)
    return rounded(torch.einsum("hqk,khd->qhd", weights, v)), scores.logsumexp(-1)


def expected(inputs, d_out, lengths=None, d_lse=None, kept=None, **options):
    """Returns the output and the inputs' gradients, exactly and by the plain formula.

    The inputs are q, k, v and perhaps sinks; `lengths` are those of the queries and of the keys.
    """
    results = []
    for low in (torch.float64, inputs[0].dtype):
        leaves = [it.detach().cpu().double().requires_grad_() for it in inputs]
        sequences = leaves[:3]
        if lengths:
            sequences = [it.split(n) for it, n in zip(sequences, (*lengths, lengths[1]))]
        own = options | {"sinks": leaves[3]} if leaves[3:] else options
        parts = [
            definition(*sequence, low, kept=kept[b] if kept else 1, **own)
            for b, sequence in enumerate(zip(*sequences))
        ]
        out = torch.cat([it[0] for it in parts]).reshape(d_out.shape)
        loss = (out * d_out.cpu()).sum()
        if d_lse is not None:
            lses = [it[1] for it in parts]
            lse = torch.cat(lses, 1) if lengths else torch.stack(lses)
            loss = loss + (lse.where(lse > -1e29, 0) * d_lse.cpu()).sum()
        gradients = torch.autograd.grad(loss, leaves)
        results.append([out, *(it.to(low) for it in gradients)])
    return results


def assert_all_by_rule(got, exact, low):
    for own, right, plain in zip(got, exact, low, strict=True):
        assert_by_rule(fetch(own), fetch(right), fetch(plain), LOW_TYPES[got[0].dtype], 3)

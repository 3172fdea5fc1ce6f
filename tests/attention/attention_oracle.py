"""Attention by its definition, and flash-attn's rule for the error that a kernel may have."""

import os

import ml_dtypes
import numpy as np
from kiln import _kiln

ON_GPU = _kiln.gpu_count() > 0 and os.environ.get("ATTENTION_DEVICE") != "sim"
F16, BF16, FP8 = np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
GARBAGE = 0x7FFF0000  # for table entries that must not be followed


def to_torch(array):
    import torch

    bits = torch.from_numpy(array.copy().view(f"i{array.itemsize}"))
    return bits.to("cuda" if ON_GPU else "cpu").view(getattr(torch, array.dtype.name))


def send(array):
    """An array where the kernels run. Take views of it afterwards."""
    return to_torch(array) if ON_GPU and isinstance(array, np.ndarray) else array


def fetch(array):
    if not isinstance(array, np.ndarray):
        array = array.detach().cpu().double().numpy()
    return array.astype(np.float64)


def call(function, *arguments, **options):
    return function(*map(send, arguments), **{name: send(it) for name, it in options.items()})


def normal(seed, *shape, dtype=F16):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(values):
    return np.array(values, np.int32)


def prefix_sums(lengths):
    return ints(np.cumsum([0, *lengths]))


def split(tokens, lengths):
    bounds = prefix_sums(lengths)
    return [tokens[start:end] for start, end in zip(bounds, bounds[1:])]


def visibility(queries, keys, causal=False, window_size=(-1, -1)):
    """Returns which keys each query sees, and how far behind it they are."""
    behind = np.arange(queries)[:, None] + keys - queries - np.arange(keys)
    left, right = window_size[0], 0 if causal else window_size[1]
    return ((left < 0) | (behind <= left)) & ((right < 0) | (-behind <= right)), behind


def softmax(q, k, rounded, softmax_scale=None, softcap=0.0, alibi_slopes=None, sinks=None, **mask):
    scale = softmax_scale or q.shape[-1] ** -0.5
    k = k.repeat(q.shape[1] // k.shape[1], 1)
    scores = rounded(rounded(q * scale).transpose(1, 0, 2) @ k.transpose(1, 2, 0))
    if softcap:
        scores = rounded(softcap * np.tanh(scores / softcap))
    visible, behind = visibility(len(q), len(k), **mask)
    if alibi_slopes is not None:
        scores = rounded(scores - alibi_slopes[:, None, None] * abs(behind))
    scores = np.where(visible, scores, -np.inf)
    lse = np.logaddexp.reduce(scores, -1, initial=-np.inf)
    if sinks is not None:
        lse = np.logaddexp(lse, fetch(sinks)[:, None])
    return np.exp(scores - np.where(lse == -np.inf, 0, lse)[..., None]), lse


def attention(q, k, v, low=None, weights_low=None, kept=1.0, **options):
    """One sequence in float64, or with every step rounded to the type `low`."""

    def rounded(x, dtype=low):
        return x.astype(dtype).astype(np.float64) if dtype else x

    q, k, v = map(fetch, (q, k, v))
    weights, lse = softmax(q, k, rounded, **options)
    weights = rounded(weights * kept)
    if weights_low:
        top = np.maximum(weights.max(-1, keepdims=True, initial=0), 1e-30)
        weights = rounded(weights / top, weights_low) * top
    v = v.repeat(q.shape[1] // v.shape[1], 1)
    return rounded(weights @ v.transpose(1, 0, 2)).transpose(1, 0, 2), lse


def assert_by_rule(got, exact, low, dtype, factor=2):
    """The error may be `factor` times that of the plain formula, plus a rounding near 0.3."""
    assert got.shape == exact.shape
    allowed = factor * np.abs(low - exact).max(initial=0) + float(ml_dtypes.finfo(dtype).eps) / 4
    error = np.abs(got - exact).max(initial=0)
    assert error <= allowed, f"the error is {error}, and at most {allowed} is allowed"


def assert_attention(result, qs, ks, vs, dtype=F16, weights_low=None, kept=None, **options):
    """`result` is the output and the log-sum-exp; the rest are lists of [tokens, heads, d]."""
    out, lse = map(fetch, result[:2])
    if out.ndim == 4:
        out, lse = np.concatenate(out), np.concatenate(lse, 1)
    exact, low = [], []
    for b, sequence in enumerate(zip(qs, ks, vs, strict=True)):
        own = options if kept is None else options | {"kept": kept[b]}
        if np.ndim(options.get("alibi_slopes")) == 2:
            own = own | {"alibi_slopes": options["alibi_slopes"][b]}
        exact.append(attention(*sequence, **own))
        low.append(attention(*sequence, dtype, weights_low, **own)[0])
    exact_out = np.concatenate([it[0] for it in exact])
    exact_lse = np.concatenate([it[1] for it in exact], 1)
    assert_by_rule(out, exact_out, np.concatenate(low), dtype)
    # An approximate tanh is off by 2 ** -11, and the fp8 units add with few bits.
    tolerance = 2e-2 if weights_low else 5e-3 if options.get("softcap") else 2e-4
    np.testing.assert_allclose(lse, exact_lse, rtol=1e-5, atol=tolerance)
    assert not out[(exact_lse == -np.inf).T].any()


def in_pages(sequences, page_size, seed=0):
    """Scatters (keys, values) over pools with NaN in unused slots. Returns both and a table."""
    counts = [-(-len(keys) // page_size) for keys, _ in sequences]
    order = iter(np.random.default_rng(seed).permutation(sum(counts) + 2))
    pools = [
        np.full((sum(counts) + 2, page_size, *it.shape[1:]), np.nan, it.dtype)
        for it in sequences[0]
    ]
    table = np.full((len(sequences), max(counts) + 2), GARBAGE, np.int32)
    for b, pair in enumerate(sequences):
        for i in range(counts[b]):
            page = table[b, i] = next(order)
            for pool, tokens in zip(pools, pair):
                rows = tokens[i * page_size :][:page_size]
                pool[page, : len(rows)] = rows
    return *pools, table


def in_slots(sequences, capacity):
    cache = np.full((len(sequences), capacity, *sequences[0].shape[1:]), np.nan, sequences[0].dtype)
    for slot, tokens in zip(cache, sequences):
        slot[: len(tokens)] = tokens
    return cache


def sequences(seed, lengths, heads, width, dtype=F16):
    return split(normal(seed, sum(lengths), heads, width, dtype=dtype), lengths)

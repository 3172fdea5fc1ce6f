import re

import kiln.attention as ka
import numpy as np
import pytest
from attention_oracle import BF16, F16, FP8, ON_GPU, ints, normal, prefix_sums, to_torch

torch = pytest.importorskip("torch")

from attention_gradients import assert_all_by_rule, expected, leaf  # noqa: E402

QUERIES, KEYS = [65, 0, 1, 3, 150, 2], [257, 5, 1, 0, 17, 128]
STARTS = [prefix_sums(QUERIES), prefix_sums(KEYS)]
FEATURES = {
    "plain": {},
    "causal": {"causal": True},
    "window": {"window_size": (70, 5), "softmax_scale": 0.3},
    "all": {"window_size": (40, 0), "softcap": 2.0, "alibi_slopes": True},
}
each_mode = pytest.mark.parametrize("deterministic", [False, True])


def dense_inputs(batch=2, queries=70, keys=130, heads=(2, 1), widths=(32, 32), dtype=F16):
    shapes = (
        (queries, heads[0], widths[0]),
        (keys, heads[1], widths[0]),
        (keys, heads[1], widths[1]),
    )
    return [leaf(seed, batch, *shape, dtype=dtype) for seed, shape in enumerate(shapes)]


def ragged_inputs():
    return leaf(0, sum(QUERIES), 2, 32), leaf(1, sum(KEYS), 1, 32), leaf(2, sum(KEYS), 1, 32)


def ragged(inputs, *arguments, **options):
    starts = map(to_torch, STARTS)
    return ka.flash_attn_varlen_func(*inputs, *starts, 150, 257, *arguments, **options)


def like(tensor):
    return to_torch(normal(9, *tensor.shape, dtype=np.float32)).to(tensor.dtype)


def check(out, inputs, lengths=None, **options):
    d_out = like(out)
    got = [out, *torch.autograd.grad(out, inputs, d_out)]
    assert_all_by_rule(got, *expected(inputs, d_out, lengths, **options))


@each_mode
@pytest.mark.parametrize("feature", FEATURES)
def test_features_on_ragged_sequences(feature, deterministic, both_paths):
    inputs, options = ragged_inputs(), dict(FEATURES[feature])
    if "alibi_slopes" in options:
        options["alibi_slopes"] = to_torch(np.array([0.3, 0.02], np.float32))
    check(
        ragged(inputs, deterministic=deterministic, **options), inputs, (QUERIES, KEYS), **options
    )


@pytest.mark.parametrize(
    "target, widths, deterministic",
    [
        ("sm_90", (8, 8), False), ("sm_90", (72, 40), True), ("sm_90", (128, 128), False),
        ("sm_90", (192, 128), False), ("sm_90", (256, 256), False), ("sm_90", (256, 256), True),
        ("sm_80", (72, 104), False), ("sm_86", (256, 256), False), ("sm_86", (256, 256), True),
        ("sm_100", (128, 128), False), ("sm_100", (256, 256), False),
        ("sm_120", (128, 128), False), ("sm_120", (256, 256), False),
    ],
    ids=str,
)  # fmt: skip
def test_head_sizes(target, widths, deterministic, simulate):
    simulate(target)
    inputs = dense_inputs(1, 65, 129, (1, 1), widths, BF16 if widths[0] % 16 else F16)
    check(
        ka.flash_attn_func(*inputs, causal=True, deterministic=deterministic), inputs, causal=True
    )


@pytest.mark.parametrize("sizes", [(1, 1), (3, 0), (0, 3), (64, 128)], ids=str)
def test_lengths(sizes):
    inputs = dense_inputs(2, *sizes)
    check(ka.flash_attn_func(*inputs), inputs)


@pytest.mark.parametrize("causal, width", [(False, 32), (True, 128)])
def test_persistent_programs(causal, width, small_chip):
    inputs = dense_inputs(1, 140, 257, (4, 2), (width, width))
    check(ka.flash_attn_func(*inputs, causal=causal), inputs, causal=causal)
    assert small_chip["backward"] == 1 + causal


@each_mode
def test_dropout(deterministic, both_paths):
    inputs = ragged_inputs()
    out, _, marked = ragged(inputs, 0.4, deterministic=deterministic, return_attn_probs=True)
    kept = [~it[:, :m, :n].cpu().signbit() / 0.6 for it, m, n in zip(marked, QUERIES, KEYS)]
    check(out, inputs, (QUERIES, KEYS), kept=kept)


def test_dropout_follows_the_seed():
    inputs, outs = dense_inputs(1, 8, 8), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        outs.append(ka.flash_attn_func(*inputs, 0.5))
    assert torch.equal(outs[0], outs[1]) and not torch.equal(outs[0], outs[2])


@pytest.mark.parametrize("is_ragged", [False, True])
def test_sinks_and_the_gradient_of_the_lse(is_ragged):
    inputs = [*(ragged_inputs() if is_ragged else dense_inputs()), leaf(4, 2, dtype=np.float32)]
    options = {"sinks": inputs[3], "causal": True, "return_attn_probs": True}
    out, lse, _ = (
        ragged(inputs[:3], **options) if is_ragged else ka.flash_attn_func(*inputs[:3], **options)
    )
    got = [out, *torch.autograd.grad([out, lse], inputs, [like(out), like(lse)])]
    lengths = (QUERIES, KEYS) if is_ragged else None
    exact, low = expected(inputs, like(out), lengths, like(lse), causal=True)
    assert_all_by_rule(got[:4], exact[:4], low[:4])
    torch.testing.assert_close(got[4].cpu().double(), exact[4], rtol=2e-3, atol=5e-3)


def test_packed_inputs_and_the_gradient_of_a_sum():
    qkv = leaf(0, 2, 70, 3, 2, 32)
    out = ka.flash_attn_qkvpacked_func(qkv, causal=True)
    out.sum().backward()
    oracle = expected(qkv.unbind(2), torch.ones_like(out), causal=True)
    assert_all_by_rule([out, *qkv.grad.unbind(2)], *oracle)


def test_keys_past_the_used_ones_get_no_gradient():
    q, k, v = dense_inputs()
    out = ka.flash_attn_with_kvcache(q, k, v, cache_seqlens=to_torch(ints([50, 50])))
    dq, dk, dv = torch.autograd.grad(out, (q, k, v), like(out))
    oracle = expected((q, k[:, :50], v[:, :50]), like(out))
    assert_all_by_rule([out, dq, dk[:, :50], dv[:, :50]], *oracle)
    assert not dk[:, 50:].any() and not dv[:, 50:].any()


def test_gradients_pass_through_a_merge():
    q, k, v = inputs = dense_inputs()
    parts = [
        ka.flash_attn_func(q, k[:, at], v[:, at], return_attn_probs=True)
        for at in (slice(0, 40), slice(0, 0), slice(40, 130))
    ]
    check(ka.merge_attention([it[0] for it in parts], [it[1] for it in parts])[0], inputs)


def test_the_deterministic_mode_repeats_its_bits_and_adds_nothing_atomically():
    from kiln.attention import _kernels

    inputs = dense_inputs(1, 70, 400)
    _kernels.attention_key_gradients.device_caches.clear()
    outs = [ka.flash_attn_func(*inputs, deterministic=True) for _ in range(2)]
    first, second = (torch.autograd.grad(out, inputs, like(out)) for out in outs)
    assert all(map(torch.equal, first, second))
    (kernel,) = next(iter(_kernels.attention_key_gradients.device_caches.values()))[0].values()
    assert not re.search(r"\b(atom|red|reduce)\.", kernel.asm["ptx"])


def test_what_has_no_gradient_says_so():
    q, k, v = dense_inputs(1, 1, 16)
    paged = ka.flash_attn_with_kvcache(q, k, v, block_table=to_torch(ints([[0]])))
    with pytest.raises(NotImplementedError, match="paged"):
        paged.sum().backward()
    small = to_torch(normal(1, 1, 16, 1, 32, dtype=FP8))
    with pytest.raises(NotImplementedError, match="8-bit"):
        ka.flash_attn_func(q, small, small).sum().backward()


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_keeps_forward_and_backward_whole(dynamic):
    def layer(q, k, v):
        return ka.flash_attn_func(q, k, v, causal=True, window_size=(40, 0))

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    inputs = dense_inputs()
    check(compiled(*inputs), inputs, causal=True, window_size=(40, 0))


def test_compile_takes_every_function_without_a_break():
    def step(q, k, v, cache, lengths, starts, table):
        new = k[:, :1], v[:, :1]
        appended = ka.flash_attn_with_kvcache(q, *cache.unbind(2), *new, cache_seqlens=lengths)
        flat = [it.flatten(0, 1) for it in (q, k, v)]
        out, lse, _ = ka.flash_attn_varlen_func(
            *flat, starts, starts, 16, 16, return_attn_probs=True
        )
        return (
            appended,
            ka.merge_attention([out, out], [lse, lse])[0],
            ka.flash_attn_qkvpacked_func(torch.stack([k, k, v], 2), 1e-9),
            ka.page_list_attention(q[:, 0], (k, v), starts // 16, table[:, 0], lengths),
            ka.offset_table_attention(q, k, table[:, None].expand(2, 2, 1), lengths, 16, 1),
            ka.mla_attention(q, k, table, lengths, 16),
        )

    inputs = [it.detach() for it in dense_inputs(2, 16, 16)]
    caches = [to_torch(normal(3, 2, 8, 2, 1, 32)) for _ in range(2)]
    rest = [to_torch(ints(it)) for it in ([3, 7], [0, 16, 32], [[1], [0]])]
    got = torch.compile(step, backend="aot_eager", fullgraph=True)(*inputs, caches[0], *rest)
    for own, eager in zip(got, step(*inputs, caches[1], *rest), strict=True):
        assert torch.equal(own, eager)
    assert torch.equal(*caches) and torch.equal(caches[0][1, 7, 0], inputs[1][1, 0])


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_a_cuda_graph_follows_lengths_that_change():
    q, k, v = (it.detach() for it in dense_inputs(2, 1, 4096))
    lengths = to_torch(ints([5, 4000]))
    ka.flash_attn_with_kvcache(q, k, v, cache_seqlens=lengths)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = ka.flash_attn_with_kvcache(q, k, v, cache_seqlens=lengths)
    lengths.copy_(to_torch(ints([3000, 1])))
    graph.replay()
    assert torch.equal(out, ka.flash_attn_with_kvcache(q, k, v, cache_seqlens=lengths))

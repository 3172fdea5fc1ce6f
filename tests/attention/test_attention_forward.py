import kiln.attention as ka
import numpy as np
import pytest
from attention_oracle import (
    BF16,
    F16,
    FP8,
    assert_attention,
    assert_by_rule,
    attention,
    call,
    fetch,
    normal,
    prefix_sums,
    send,
    softmax,
    split,
)
from kiln.attention import _tuning

SLOPES = np.array([0.5, 0.25, 0.03, 0.0], np.float32)
SINKS = np.array([0.0, 3.0, -np.inf, 90.0], np.float32)
FEATURES = {
    "plain": {},
    "causal": {"causal": True},
    "window": {"window_size": (70, 5)},
    "one key": {"window_size": (0, 0)},
    "left": {"window_size": (130, -1), "softmax_scale": 0.3},
    "softcap": {"softcap": 2.0, "causal": True},
    "alibi": {"alibi_slopes": SLOPES},
    "sinks": {"sinks": SINKS, "causal": True},
    "all": {"window_size": (40, 0), "softcap": 5.0, "alibi_slopes": SLOPES, "sinks": SINKS},
}
# Empty on either side, single tokens, one past a tile, and queries before the first key.
QUERIES, KEYS = [129, 0, 1, 3, 150, 2], [257, 5, 1, 0, 17, 128]


def check_dense(batch, queries, keys, heads=(2, 1), widths=(64, 64), dtype=F16, **options):
    q = normal(1, batch, queries, heads[0], widths[0], dtype=dtype)
    k = normal(2, batch, keys, heads[1], widths[0], dtype=dtype)
    v = normal(3, batch, keys, heads[1], widths[1], dtype=dtype)
    result = call(ka.flash_attn_func, q, k, v, return_attn_probs=True, **options)
    assert_attention(result, q, k, v, dtype, **options)


def ragged_inputs(heads=(4, 2), width=32):
    q, k, v = (
        normal(seed, sum(lengths), count, width)
        for seed, lengths, count in (
            (1, QUERIES, heads[0]),
            (2, KEYS, heads[1]),
            (3, KEYS, heads[1]),
        )
    )
    return q, k, v, prefix_sums(QUERIES), prefix_sums(KEYS), max(QUERIES), max(KEYS)


@pytest.mark.parametrize("feature", FEATURES)
def test_features_on_ragged_sequences(feature, both_paths):
    q, k, v, *rest = ragged_inputs()
    options = FEATURES[feature]
    result = call(ka.flash_attn_varlen_func, q, k, v, *rest, return_attn_probs=True, **options)
    assert_attention(result, split(q, QUERIES), split(k, KEYS), split(v, KEYS), **options)


@pytest.mark.parametrize("target", ["sm_86", "sm_89", "sm_100", "sm_120", "gfx942"])
@pytest.mark.parametrize("width", [128, 256])
def test_other_chips(target, width, simulate):
    simulate(target)
    check_dense(1, 129, 140, (1, 1), (width, width), causal=True)


@pytest.mark.parametrize(
    "widths", [(8, 8), (40, 40), (72, 104), (128, 128), (192, 128), (200, 24), (256, 256)], ids=str
)
def test_head_sizes(widths, both_paths):
    check_dense(1, 130, 131, (1, 1), widths, BF16 if widths[0] % 16 else F16, causal=True)


@pytest.mark.parametrize("sizes", [(1, 1), (65, 129), (128, 256), (3, 0), (0, 3)], ids=str)
@pytest.mark.parametrize("heads", [(1, 1), (6, 2)], ids=str)
def test_lengths(sizes, heads):
    check_dense(2, *sizes, heads, (32, 32), causal=True)


def test_no_batch():
    q = send(np.zeros((0, 4, 2, 32), F16))
    assert tuple(ka.flash_attn_func(q, q, q).shape) == (0, 4, 2, 32)


def test_slopes_for_each_batch_entry_reach_packed_heads():
    check_dense(2, 5, 70, (4, 1), alibi_slopes=np.stack([SLOPES, SLOPES[::-1]]), sinks=SINKS)


def test_large_scores_do_not_overflow():
    check_dense(1, 20, 300, dtype=BF16, softmax_scale=8.0)


@pytest.mark.parametrize("causal, queries", [(False, 130), (True, 257), (True, 130)])
def test_persistent_programs(causal, queries, small_chip):
    check_dense(2, queries, 200, (3, 1), (96, 96), causal=causal)
    assert small_chip["forward"] == 1 + causal


def test_many_short_sequences_beside_a_long_one():
    lengths = [0, 1, 1, 0, 300, *[1] * 9, 128, 0]
    q, k, v = (normal(seed, sum(lengths) + 3, 2, 32) for seed in range(3))
    starts = prefix_sums(lengths) + 3
    out, lse, _ = call(
        ka.flash_attn_varlen_func, q, k, v, starts, starts, 300, 300, causal=True,
        return_attn_probs=True,
    )  # fmt: skip
    inputs = [split(it[3:], lengths) for it in (q, k, v)]
    assert_attention((out[3:], lse[:, 3:]), *inputs, causal=True)


@pytest.mark.parametrize("keys", [48, 176])
def test_tiles_that_are_not_powers_of_two(keys):
    _tuning.overrides["forward"] = _tuning.Tiling(128, keys, 8, 2)
    check_dense(1, 130, 400, (1, 1), causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_narrow_heads_of_long_sequences(causal, small_chip):
    check_dense(1, 2100, 170, (1, 1), causal=causal)


@pytest.mark.parametrize("growth", [-3, 0.5, 3, 40])
def test_a_maximum_that_moves_with_every_tile(growth, both_paths):
    q, k, v = (normal(seed, 1, length, 1, 32) for seed, length in enumerate((128, 640, 640)))
    q[..., 0], k[0, :, 0, 0] = np.linspace(0, 2, 128)[:, None], np.arange(640) * growth / 16
    out, lse, _ = call(ka.flash_attn_func, q, k, v, return_attn_probs=True)
    assert_attention((out, lse), q, k, v)


def test_one_sequences_nan_stays_its_own(both_paths):
    q, k, v, *rest = ragged_inputs((1, 1))
    clean = fetch(call(ka.flash_attn_varlen_func, q, k, v, *rest))
    k[257:262] = v[257:262] = q[129] = np.nan
    out = fetch(call(ka.flash_attn_varlen_func, q, k, v, *rest))
    np.testing.assert_array_equal(np.delete(out, 129, 0), np.delete(clean, 129, 0))


def test_heads_before_tokens_and_shared_keys(both_paths):
    q, k, v = normal(1, 2, 3, 140, 32), normal(2, 1, 3, 50, 32), normal(3, 2, 3, 50, 48)
    views = [send(it).swapaxes(1, 2) for it in (q, k, v)]
    shared = getattr(views[1], "expand", lambda shape: np.broadcast_to(views[1], shape))
    views[1], views[2] = shared((2, 50, 3, 32)), views[2][..., 8:40]
    assert_attention(ka.flash_attn_func(*views, return_attn_probs=True), *views)


def test_the_packed_functions():
    qkv, q, lengths = normal(1, 2, 70, 3, 2, 32), normal(2, 2, 70, 4, 32), [1, 139]
    options = {"causal": True, "return_attn_probs": True}
    own, k, v = np.moveaxis(qkv, 2, 0)
    assert_attention(call(ka.flash_attn_qkvpacked_func, qkv, **options), own, k, v, causal=True)
    result = ka.flash_attn_kvpacked_func(send(q), send(qkv)[:, :, 1:], **options)
    assert_attention(result, q, k, v, causal=True)

    qkv, q, starts = np.concatenate(qkv), np.concatenate(q), prefix_sums(lengths)
    own, k, v = (split(qkv[:, i], lengths) for i in range(3))
    result = call(ka.flash_attn_varlen_qkvpacked_func, qkv, starts, 139, **options)
    assert_attention(result, own, k, v, causal=True)
    head_major = send(qkv[:, 1:].swapaxes(1, 2).copy()).swapaxes(1, 2)
    for kv in (send(qkv[:, 1:].copy()), head_major):
        result = call(
            ka.flash_attn_varlen_kvpacked_func, q, kv, starts, starts, 139, 139, **options
        )
        assert_attention(result, split(q, lengths), k, v, causal=True)


@pytest.mark.parametrize("head_major", [False, True])
def test_packed_rows(head_major, both_paths):
    lengths, heads, key_heads = [130, 0, 9], 2, 2 if head_major else 1
    q, k, v = (
        normal(1, 139, heads, 40),
        normal(2, 139, key_heads, 40),
        normal(3, 139, key_heads, 16),
    )
    if head_major:
        qkv = np.concatenate([q, k, v], 2).reshape(139, -1)
    else:
        qkv = np.concatenate([it.reshape(139, -1) for it in (q, k, v)], 1)
    result = call(
        ka.packed_qkv_attention, qkv, prefix_sums(lengths), 130, heads, key_heads, 40,
        head_major=head_major, return_softmax_lse=True,
    )  # fmt: skip
    assert_attention(result, *(split(it, lengths) for it in (q, k, v)))


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90", "gfx942"])
@pytest.mark.parametrize("queries, width", [(130, 128), (2, 48)])
def test_fp8(target, queries, width, simulate):
    simulate(target)
    q = normal(1, 2, queries, 2, width, dtype=FP8)
    k, v = (normal(seed, 2, 150, 1, width, dtype=FP8) for seed in (2, 3))
    scales = np.array([[[0.5], [1.5]], [[2.0], [0.25]], [[3.0], [0.75]]], np.float32)
    result = call(
        ka.flash_attn_func, q, k, v, causal=True, return_attn_probs=True,
        q_descale=scales[0], k_descale=scales[1], v_descale=scales[2],
    )  # fmt: skip
    assert "bfloat16" in str(result[0].dtype)
    real = [fetch(x) * scale[:, None, :, None] for x, scale in zip((q, k, v), scales)]
    assert_attention(result, *real, BF16, FP8, causal=True)


@pytest.mark.parametrize("width", [32, 64])
def test_interleaved_int8(width, both_paths):
    lengths, scales = [129, 0, 1, 20], (0.02, 0.03, 0.05, 0.02)
    plain = np.random.default_rng(0).integers(-128, 128, (3, 150, 2, width)).astype(np.int8)
    qkv = plain.reshape(3, 150, 2, -1, 32).transpose(0, 2, 3, 1, 4).copy()
    out = call(ka.interleaved_int8_attention, qkv, prefix_sums(lengths), 129, *scales)
    assert "int8" in str(out.dtype)
    real = [split(x * scale, lengths) for x, scale in zip(plain, scales)]
    exact = np.concatenate([attention(*sequence)[0] for sequence in zip(*real)]) / scales[3]
    assert exact.max() > 128 and exact.min() < -129
    got = fetch(out).transpose(2, 0, 1, 3).reshape(150, 2, width)
    assert np.abs(got - exact.clip(-128, 127)).max() < 0.5 + 0.15  # rounding, and fp16 weights


def test_dropout(both_paths):
    q, k, v, *rest = ragged_inputs((2, 1))
    result = call(
        ka.flash_attn_varlen_func, q, k, v, *rest, 0.25, causal=True, return_attn_probs=True
    )
    signed = [it[:, :m, :n] for it, m, n in zip(fetch(result[2]), QUERIES, KEYS)]
    inputs = split(q, QUERIES), split(k, KEYS), split(v, KEYS)
    for marked, query, key in zip(signed, *inputs[:2]):
        exact = softmax(fetch(query), fetch(key), lambda x: x, causal=True)[0]
        np.testing.assert_allclose(abs(marked), exact, atol=1e-3)
    assert_attention(result, *inputs, kept=[~np.signbit(it) / 0.75 for it in signed], causal=True)

    dropped = np.signbit(signed[0][:, :, :128])
    assert abs(dropped.mean() - 0.25) < 0.02  # 8 standard deviations
    for axis, distance in ((0, 1), (1, 1), (1, 8), (1, 16), (2, 1), (2, 8), (2, 9), (2, 16)):
        assert abs((dropped & np.roll(dropped, distance, axis)).mean() - 0.25**2) < 0.02


def test_merging_shares_of_the_keys():
    q, k, v = normal(1, 2, 9, 3, 72), normal(2, 2, 50, 3, 72), normal(3, 2, 50, 3, 72)
    parts = [
        call(ka.flash_attn_func, q, k[:, at].copy(), v[:, at].copy(), return_attn_probs=True)
        for at in (slice(0, 20), slice(0, 0), slice(20, 50))
    ]
    outs, lses = [it[0] for it in parts], [it[1] for it in parts]
    assert_attention(ka.merge_attention(outs, lses), q, k, v)
    out, lse = ka.merge_attention([outs[1][0] + np.nan], [-lses[1][0]])
    assert not fetch(out).any() and (fetch(lse) == -np.inf).all()


def test_the_rule_notices_one_key_too_many():
    q, k, v = (normal(seed, 200, 1, 64) for seed in range(3))
    exact, low = (attention(q, k, v, it, window_size=(150, 0))[0] for it in (None, F16))
    with pytest.raises(AssertionError):
        assert_by_rule(attention(q, k, v, window_size=(151, 0))[0], exact, low, F16)


def test_calls_of_one_form_each_use_their_own_arrays():
    same = send(normal(0, 1, 40, 1, 32))
    assert_attention(ka.flash_attn_func(same, same, same, return_attn_probs=True), same, same, same)
    check_dense(1, 40, 40, (1, 1), (32, 32))
    check_dense(1, 40, 40, (1, 1), (32, 32), softmax_scale=0.5)
    check_dense(1, 40, 40, (1, 1), (32, 32), BF16)

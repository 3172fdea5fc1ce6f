import kiln.attention as ka
import numpy as np
import pytest
from attention_oracle import (
    BF16,
    F16,
    FP8,
    GARBAGE,
    ON_GPU,
    assert_attention,
    call,
    fetch,
    in_pages,
    in_slots,
    ints,
    normal,
    prefix_sums,
    send,
    sequences,
    split,
)

LENGTHS = [129, 0, 1, 300]
WITH_LSE = {"return_softmax_lse": True}


def keys_and_values(lengths=LENGTHS, heads=2, widths=(64, 64), dtype=F16):
    return [sequences(seed, lengths, heads, width, dtype) for seed, width in enumerate(widths)]


@pytest.mark.parametrize("splits", [0, 1, 7])
def test_contiguous_cache(splits, both_paths):
    q, (ks, vs) = normal(5, 4, 2, 6, 64), keys_and_values()
    options = {"causal": True, "sinks": normal(6, 6, dtype=BF16)}
    result = call(
        ka.flash_attn_with_kvcache, q, in_slots(ks, 320), in_slots(vs, 320),
        cache_seqlens=ints(LENGTHS), num_splits=splits, **options, **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, q, ks, vs, **options)


def test_chosen_slots_left_padding_and_a_window(both_paths):
    q, (ks, vs) = normal(5, 3, 3, 2, 64), keys_and_values()
    k_cache, v_cache, slots, padding = in_slots(ks, 300), in_slots(vs, 300), [3, 0, 2], [7, 129, 0]
    for slot, count in zip(slots, padding):
        k_cache[slot, :count] = v_cache[slot, :count] = np.nan
    result = call(
        ka.flash_attn_with_kvcache, q, k_cache, v_cache, cache_seqlens=ints([300, 129, 1]),
        cache_batch_idx=ints(slots), cache_leftpad=ints(padding), window_size=(200, 0), **WITH_LSE,
    )  # fmt: skip
    ks, vs = ([it[slot][count:] for slot, count in zip(slots, padding)] for it in (ks, vs))
    assert_attention(result, q, ks, vs, window_size=(200, 0))


@pytest.mark.parametrize("length", [None, 65])
def test_one_length_for_all(length):
    q, (ks, vs) = normal(5, 2, 1, 2, 64), keys_and_values([65, 65])
    caches = [in_slots(it, 80 if length else 65) for it in (ks, vs)]
    result = call(ka.flash_attn_with_kvcache, q, *caches, cache_seqlens=length, **WITH_LSE)
    assert_attention(result, q, ks, vs)


@pytest.mark.parametrize("page_size", [1, 4, 16, 64, 256])
def test_block_table(page_size, both_paths):
    q, (ks, vs) = normal(5, 4, 1, 8, 64), keys_and_values()
    *caches, table = in_pages(list(zip(ks, vs)), page_size)
    result = call(
        ka.flash_attn_with_kvcache, q, *caches, cache_seqlens=ints(LENGTHS), block_table=table,
        **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, q, ks, vs)


@pytest.mark.parametrize("page_size", [16, 128])
@pytest.mark.parametrize("by_prefix_sums", [True, False])
def test_chunked_prefill(page_size, by_prefix_sums):
    queries = [129, 2, 1, 0]
    q, (ks, vs) = normal(5, 132, 2, 40), keys_and_values(heads=1, widths=(40, 24))
    *caches, table = in_pages(list(zip(ks, vs)), page_size)
    result = call(
        ka.flash_attn_varlen_func, q, *caches, prefix_sums(queries),
        prefix_sums(LENGTHS) if by_prefix_sums else None, 129, 300, causal=True, block_table=table,
        seqused_k=None if by_prefix_sums else ints(LENGTHS), return_attn_probs=True,
    )  # fmt: skip
    assert_attention(result, split(q, queries), ks, vs, causal=True)


@pytest.mark.parametrize("layout", ["NHD", "HND"])
@pytest.mark.parametrize("page_size, queries", [(1, None), (16, [70, 1, 0, 3]), (128, None)])
def test_page_lists(layout, page_size, queries):
    ks, vs = keys_and_values()
    k_pool, v_pool, table = in_pages(list(zip(ks, vs)), page_size)
    cache = np.stack([k_pool, v_pool], 1)
    cache = (
        cache
        if layout == "NHD"
        else (send(k_pool.swapaxes(1, 2).copy()), send(v_pool.swapaxes(1, 2).copy()))
    )
    counts = (table != GARBAGE).sum(1)
    lasts = [(length - 1) % page_size + 1 if length else GARBAGE for length in LENGTHS]
    q = normal(5, sum(queries or [1] * 4), 4, 64)
    result = call(
        ka.page_list_attention, q, cache, prefix_sums(counts),
        ints([*table[table != GARBAGE], GARBAGE]), ints(lasts), kv_layout=layout, causal=True,
        qo_indptr=queries and prefix_sums(queries), **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, split(q, queries or [1] * 4), ks, vs, causal=True)


@pytest.mark.parametrize("page_size, v_row", [(32, 64), (2, 48)])
def test_offset_table(page_size, v_row, both_paths):
    """Offsets count half pages, from the middle of an allocation. V's rows have gaps."""
    ks, vs = keys_and_values(widths=(64, 32))
    *pools, table = in_pages(list(zip(ks, vs)), page_size)
    pages, k_page = len(pools[0]), 2 * page_size * 64
    memory = np.full((2, pages, k_page), np.nan, F16)
    for half, pool, row in zip(memory, pools, (64, v_row)):
        half = half[:, : 2 * page_size * row].reshape(pages, 2, page_size, row)
        half[..., : pool.shape[-1]] = pool.swapaxes(1, 2)
    used = np.where(table == GARBAGE, 0, table)
    offsets = ints(
        np.where(table[:, None] == GARBAGE, GARBAGE, np.stack([used - pages, used], 1) * 2)
    )
    queries = [5, 1, 1, 66]
    q = normal(5, 73, 4, 64)
    result = call(
        ka.offset_table_attention, q, send(memory)[1], offsets, ints(LENGTHS), page_size, 2,
        cu_seqlens_q=prefix_sums(queries), max_seqlen_q=66, head_dim_v=32, unit_bytes=k_page,
        v_head_bytes=page_size * v_row * 2, window_size=(99, 0), **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, split(q, queries), ks, vs, window_size=(99, 0))


def test_offset_table_by_default():
    ks, vs = keys_and_values([40, 3])
    k_pool, v_pool, table = in_pages(list(zip(ks, vs)), 16)
    pool, q = np.concatenate([k_pool, v_pool]).swapaxes(1, 2).copy(), normal(5, 2, 1, 2, 64)
    offsets = np.stack([table, table + len(k_pool)], 1)
    result = call(ka.offset_table_attention, q, pool, offsets, ints([40, 3]), 16, 2, **WITH_LSE)
    assert_attention(result, q, ks, vs)


@pytest.mark.parametrize(
    "target, page_size", [("sm_80", 64), ("sm_86", 16), ("sm_90", 64), ("sm_90", 16)]
)
def test_latent_cache(target, page_size, simulate):
    simulate(target)
    lengths = [130, 0, 1]
    q, ks = normal(5, 3, 2, 16, 576, dtype=BF16), sequences(1, lengths, 1, 576, BF16)
    cache, table = in_pages(list(zip(ks, ks)), page_size)[::2]
    result = call(ka.mla_attention, q, cache, table, ints(lengths), causal=True, **WITH_LSE)
    assert_attention(result, q, ks, [it[..., :512] for it in ks], BF16, causal=True)


def test_latent_sizes_with_values_of_their_own():
    q, k, v = normal(1, 1, 1, 4, 576), normal(2, 1, 40, 1, 576), normal(3, 1, 40, 1, 512)
    assert_attention(call(ka.flash_attn_with_kvcache, q, k, v, **WITH_LSE), q, k, v)


def test_fp8_cache_with_wider_queries(both_paths):
    q, (ks, vs) = normal(5, 4, 1, 4, 64, dtype=BF16), keys_and_values(dtype=FP8)
    *caches, table = in_pages(list(zip(ks, vs)), 16)
    k_scale, v_scale = np.array(0.5, np.float32), np.array([2.0, 0.25], np.float32)
    result = call(
        ka.flash_attn_with_kvcache, q, *caches, cache_seqlens=ints(LENGTHS), block_table=table,
        k_descale=k_scale, v_descale=v_scale, **WITH_LSE,
    )  # fmt: skip
    ks, vs = [fetch(it) * k_scale for it in ks], [fetch(it) * v_scale[:, None] for it in vs]
    assert_attention(result, q, ks, vs, BF16)


def rotated(x, positions, cos, sin, interleaved):
    x, pairs = fetch(x), cos.shape[1]
    halves = (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
    first, second = halves if interleaved else (slice(0, pairs), slice(pairs, 2 * pairs))
    turn = (fetch(cos) + 1j * fetch(sin))[positions, None]
    turned = (x[..., first] + 1j * x[..., second]) * turn
    x[..., first], x[..., second] = turned.real, turned.imag
    return x.astype(F16)


@pytest.mark.parametrize(
    "page_size, pairs, interleaved, causal",
    [(None, 0, True, True), (None, 8, True, False), (4, 24, False, True), (128, 16, True, True)],
)
def test_append(page_size, pairs, interleaved, causal):
    past, count = [126, 0, 15], 18
    ks, vs = keys_and_values([it + count for it in past], widths=(48, 40))
    q, k, v = normal(5, 3, count, 4, 48), *(np.stack([x[-count:] for x in it]) for it in (ks, vs))
    angles = normal(6, 512, pairs, dtype=np.float64) * 3
    cos, sin = np.cos(angles).astype(F16), np.sin(angles).astype(F16)

    def caches():
        if page_size:
            return in_pages(list(zip(ks, vs)), page_size)
        return in_slots(ks, 150), in_slots(vs, 150), None

    for keys, values in zip(ks, vs):
        keys[-count:] = values[-count:] = np.nan
    k_cache, v_cache, table = map(send, caches())
    result = call(
        ka.flash_attn_with_kvcache, q, k_cache, v_cache, k, v, *((cos, sin) if pairs else ()),
        cache_seqlens=ints(past), block_table=table, causal=causal, rotary_interleaved=interleaved,
        **WITH_LSE,
    )  # fmt: skip

    for b, start in enumerate(past):
        positions = start + np.arange(count)
        ks[b][-count:], vs[b][-count:] = rotated(k[b], positions, cos, sin, interleaved), v[b]
        q[b] = rotated(q[b], positions if causal else positions * 0 + start, cos, sin, interleaved)
    np.testing.assert_allclose(fetch(k_cache), fetch(caches()[0]), rtol=2**-10, atol=1e-6)
    np.testing.assert_array_equal(fetch(v_cache), fetch(caches()[1]))
    assert_attention(result, q, ks, vs, causal=causal)


def test_append_to_a_chosen_padded_slot_at_one_length():
    (ks, vs), q = keys_and_values([9, 9]), normal(5, 1, 1, 2, 64)
    k_cache, v_cache = (send(in_slots([x[:8] for x in it], 12)) for it in (ks, vs))
    result = call(
        ka.flash_attn_with_kvcache, q, k_cache, v_cache, ks[1][None, 8:], vs[1][None, 8:],
        cache_seqlens=8, cache_batch_idx=ints([1]), cache_leftpad=ints([3]), **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, q, [ks[1][3:]], [vs[1][3:]])
    np.testing.assert_array_equal(fetch(k_cache), fetch(in_slots([ks[0][:8], ks[1]], 12)))


@pytest.mark.parametrize("page_size", [None, 4, 128])
def test_a_cache_of_more_than_4_gb(page_size, both_paths):
    """Its offsets pass 2 ** 32 elements. The host gives memory only to the pages that are used."""
    tokens, elements = page_size or 256, 2**32 + 2**20
    shape = (elements // (tokens * 128), tokens, 2, 1, 64)
    if ON_GPU:
        import torch

        memory = torch.empty(shape, dtype=torch.float16, device="cuda")
    else:
        import mmap

        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
        memory = np.frombuffer(mmap.mmap(-1, 2 * elements, flags), F16).reshape(shape)
    (ks, vs), q = keys_and_values([130], 1), normal(5, 1, 1, 2, 64)
    used = ints([[shape[0] - 1 - i for i in range(-(-130 // tokens))]])
    for i, page in enumerate(used[0].tolist()):
        rows = np.stack([ks[0][:129], vs[0][:129]], 1)[i * tokens :][:tokens]
        memory[page, : len(rows)] = send(rows)
    where = {"block_table": used} if page_size else {"cache_batch_idx": used[0]}
    result = call(
        ka.flash_attn_with_kvcache, q, memory[:, :, 0], memory[:, :, 1], ks[0][None, 129:],
        vs[0][None, 129:], cache_seqlens=ints([129]), **where, **WITH_LSE,
    )  # fmt: skip
    assert_attention(result, q, ks, vs)


def test_large_equal_scores_weigh_early_and_late_keys_alike():
    """A rescaling that is one rounding away from 1 would add up over the tiles."""
    q, k = np.full((1, 1, 1, 32), 50, F16), np.full((1, 4096, 1, 32), 50, F16)
    v = np.linspace(-1, 1, k.size).astype(F16).reshape(k.shape)
    assert_attention(call(ka.flash_attn_with_kvcache, q, k, v, num_splits=1, **WITH_LSE), q, k, v)

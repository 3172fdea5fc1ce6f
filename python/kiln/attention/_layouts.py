"""Attention over the layouts that flash-attn lacks, and the merge of partial results.

Each function takes views of its arrays, so nothing is repacked. The shared options mean what they
do in `flash_attn_func`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ._arrays import Array, as_strided, is_array, is_contiguous, stack, unstack
from ._checks import Checker
from ._dispatch import PACKED_NAMES, Window, attend, merge, ragged, scoring, whole
from ._problem import Problem


def _answer(problem: Problem, return_softmax_lse: bool) -> Any:
    out, lse = attend(problem)
    return (out, lse) if return_softmax_lse else out


def packed_qkv_attention(
    qkv: Array,
    cu_seqlens: Array,
    max_seqlen: int,
    num_heads: int,
    num_kv_heads: int,
    head_dim: int,
    *,
    head_major: bool = False,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    deterministic: bool = False,
    return_softmax_lse: bool = False,
) -> Any:
    """For qkv of [tokens, row]. A row is all heads of Q, then of K, then of V; or with `head_major`
    the Q, K and V of each head in turn. V's head size is what is left of the row.
    """
    check = Checker()
    check.shape("qkv", qkv, ("tokens", "row"))
    tokens, row = qkv.shape
    heads, kv_heads = whole("num_heads", num_heads), whole("num_kv_heads", num_kv_heads)
    width = whole("head_dim", head_dim)
    if kv_heads < 1 or heads < 1 or heads % kv_heads or (head_major and heads != kv_heads):
        check.refuse("num_kv_heads", f"must {'equal' if head_major else 'divide'} num_heads")
    first_value = (heads + kv_heads) * width
    if width < 1 or row <= first_value or (row - first_value) % kv_heads:
        check.refuse("qkv", f"has rows of {row}, which those heads do not fill")
    if head_major:
        rows = qkv.reshape(tokens, heads, row // heads)
        arrays = rows[..., :width], rows[..., width : 2 * width], rows[..., 2 * width :]
    else:
        both = qkv[:, :first_value].reshape(tokens, heads + kv_heads, width)
        v = qkv[:, first_value:].reshape(tokens, kv_heads, (row - first_value) // kv_heads)
        arrays = both[:, :heads], both[:, heads:], v
    problem = ragged(
        arrays,
        PACKED_NAMES,
        (cu_seqlens, cu_seqlens),
        (max_seqlen, max_seqlen),
        q_descale=q_descale,
        k_descale=k_descale,
        v_descale=v_descale,
        deterministic=bool(deterministic),
        **scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks),
    )
    return _answer(problem, return_softmax_lse)


def offset_table_attention(
    q: Array,
    pool: Array,
    block_offsets: Array,
    seqlens_k: Array,
    page_size: int,
    num_kv_heads: int,
    *,
    cu_seqlens_q: Array | None = None,
    max_seqlen_q: int | None = None,
    head_dim_v: int | None = None,
    unit_bytes: int | None = None,
    k_head_bytes: int | None = None,
    v_head_bytes: int | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """For TensorRT-LLM's paged cache: one pool, and signed offsets [batch, 2, pages] into it.

    A page starts `offset * unit_bytes` from the pool's first byte. Its heads are `k_head_bytes` or
    `v_head_bytes` apart, and each is `page_size` evenly spaced rows. By default all is dense, and
    the unit is a page of keys. q is [batch, tokens, heads, head_dim], or with `cu_seqlens_q`
    [tokens, heads, head_dim].
    """
    check = Checker()
    check.shape("q", q, ("batch", "tokens", "heads", "head_dim"), ("tokens", "heads", "head_dim"))
    check.shape("block_offsets", block_offsets, ("batch", 2, "pages"))
    check.shape("seqlens_k", seqlens_k, ("batch",))
    if not is_array(pool) or not is_contiguous(pool):
        check.refuse("pool", "must be a contiguous tensor or array")
    size, tokens = pool.dtype.itemsize, whole("page_size", page_size)
    heads = whole("num_kv_heads", num_kv_heads)
    if tokens < 1 or tokens & (tokens - 1):
        check.refuse("page_size", f"must be a power of two, not {tokens}")
    if heads < 1 or q.shape[-2] % heads:
        check.refuse("num_kv_heads", f"must divide the {q.shape[-2]} heads of q")

    def elements(name: str, given: int | None, least: int, step: int) -> int:
        count = least * size if given is None else whole(name, given)
        if count < least * size or count % step:
            check.refuse(name, f"must be a multiple of {step}, and at least {least * size}")
        return count // size

    widths = q.shape[-1], q.shape[-1] if head_dim_v is None else whole("head_dim_v", head_dim_v)
    k_head = elements("k_head_bytes", k_head_bytes, tokens * widths[0], 16 * tokens)
    v_head = elements("v_head_bytes", v_head_bytes, tokens * widths[1], 16 * tokens)
    unit = heads * k_head if unit_bytes is None else elements("unit_bytes", unit_bytes, 1, 16)
    if math.prod(pool.shape) < heads * max(k_head, v_head):
        check.refuse("pool", "is smaller than a page")
    k, v = (
        as_strided(pool, (1, tokens, heads, width), (unit, head // tokens, head, 1))
        for width, head in zip(widths, (k_head, v_head))
    )
    problem = Problem(
        q,
        k,
        v,
        "k=pool v=pool block_table=block_offsets seqused_k=seqlens_k",
        cu_seqlens_q=cu_seqlens_q,
        max_seqlen_q=None if max_seqlen_q is None else whole("max_seqlen_q", max_seqlen_q),
        seqused_k=seqlens_k,
        block_table=block_offsets[:, 0],
        v_block_table=block_offsets[:, 1],
        q_descale=q_descale,
        k_descale=k_descale,
        v_descale=v_descale,
        num_splits=whole("num_splits", num_splits),
        **scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks),
    )
    return _answer(problem, return_softmax_lse)


def page_list_attention(
    q: Array,
    kv_cache: Array | Sequence[Array],
    kv_indptr: Array,
    kv_indices: Array,
    kv_last_page_len: Array,
    *,
    qo_indptr: Array | None = None,
    max_seqlen_q: int | None = None,
    kv_layout: str = "NHD",
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """For FlashInfer's paged cache: sequence b has the pages `kv_indices[kv_indptr[b]:][:n]`.

    The cache is [pages, 2, page_size, heads, head_dim] or a pair of K and V; "HND" puts the heads
    before the tokens. q is [tokens, heads, head_dim], one token for each sequence unless
    `qo_indptr` divides them. The log-sum-exp is [heads, tokens], in base e.
    """
    check, page = Checker(), ("page_size", "heads", "head_dim")
    if kv_layout not in ("NHD", "HND"):
        check.refuse("kv_layout", f'must be "NHD" or "HND", not {kv_layout!r}')
    if not isinstance(kv_cache, (tuple, list)) or len(kv_cache) != 2:
        check.shape("kv_cache", kv_cache, ("pages", 2, *page))
        kv_cache = unstack(kv_cache, 1)
    for half in kv_cache:
        check.shape("kv_cache", half, ("pages", *page))
    k, v = (half.swapaxes(1, 2) if kv_layout == "HND" else half for half in kv_cache)
    check.shape("q", q, ("tokens", "heads", "head_dim"))
    check.shape("kv_indptr", kv_indptr, ("batch + 1",))
    check.shape("kv_indices", kv_indices, ("pages",))
    check.shape("kv_last_page_len", kv_last_page_len, ("batch",))
    problem = Problem(
        q[:, None] if qo_indptr is None else q,
        k,
        v,
        "k=kv_cache v=kv_cache cu_seqlens_q=qo_indptr page_starts=kv_indptr "
        "block_table=kv_indices seqused_k=kv_last_page_len",
        cu_seqlens_q=qo_indptr,
        max_seqlen_q=None if max_seqlen_q is None else whole("max_seqlen_q", max_seqlen_q),
        seqused_k=kv_last_page_len,
        block_table=kv_indices,
        page_starts=kv_indptr,
        q_descale=q_descale,
        k_descale=k_descale,
        v_descale=v_descale,
        num_splits=whole("num_splits", num_splits),
        **scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks),
    )
    out, lse = attend(problem)
    if qo_indptr is None:
        out, lse = out[:, 0], lse[:, :, 0].T
    return (out, lse) if return_softmax_lse else out


def mla_attention(
    q: Array,
    kv_cache: Array,
    block_table: Array | None,
    cache_seqlens: int | Array,
    head_dim_v: int = 512,
    *,
    softmax_scale: float | None = None,
    causal: bool = False,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """For a latent cache, whose values are the first `head_dim_v` elements of its keys' rows.

    It is `flash_attn_with_kvcache` on that view, which reads rows of 576 and 512 once for both.
    """
    check = Checker()
    check.shape("kv_cache", kv_cache, ("pages", "page_size", "heads", "head_dim"))
    if not 0 < whole("head_dim_v", head_dim_v) <= kv_cache.shape[-1]:
        check.refuse("head_dim_v", f"must be from 1 to {kv_cache.shape[-1]}, not {head_dim_v}")
    is_uniform = not is_array(cache_seqlens)
    problem = Problem(
        q,
        kv_cache,
        kv_cache[..., :head_dim_v],
        "k=kv_cache v=kv_cache seqused_k=cache_seqlens cache_seqlen=cache_seqlens",
        seqused_k=None if is_uniform else cache_seqlens,
        cache_seqlen=whole("cache_seqlens", cache_seqlens) if is_uniform else None,
        block_table=block_table,
        num_splits=whole("num_splits", num_splits),
        **scoring(softmax_scale, causal, (-1, -1), 0.0, None, None),
    )
    return _answer(problem, return_softmax_lse)


def interleaved_int8_attention(
    qkv: Array,
    cu_seqlens: Array,
    max_seqlen: int,
    q_scale: float,
    k_scale: float,
    v_scale: float,
    out_scale: float,
    *,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    sinks: Array | None = None,
    return_softmax_lse: bool = False,
) -> Any:
    """For int8 qkv in the form NC/32HW32: [3, heads, head_dim / 32, tokens, 32].

    An integer times its scale is the number that it stands for. The output is int8 in the same
    form, without the 3, rounded to the nearest and saturated.
    """
    check = Checker()
    check.shape("qkv", qkv, (3, "heads", "head_dim / 32", "tokens", 32))
    scales = {"q_scale": q_scale, "k_scale": k_scale, "v_scale": v_scale, "out_scale": out_scale}
    for name, scale in scales.items():
        if not 0 < scale < math.inf:
            check.refuse(name, f"must be positive and finite, not {scale}")
    if softmax_scale is None:
        softmax_scale = max(32 * qkv.shape[2], 1) ** -0.5
    softmax_scale *= q_scale * k_scale
    problem = ragged(
        unstack(qkv, 0),
        PACKED_NAMES,
        (cu_seqlens, cu_seqlens),
        (max_seqlen, max_seqlen),
        is_interleaved=True,
        out_scale=float(v_scale / out_scale),
        num_splits=1,
        **scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks),
    )
    return _answer(problem, return_softmax_lse)


def merge_attention(
    outs: Array | Sequence[Array], lses: Array | Sequence[Array]
) -> tuple[Array, Array]:
    """Joins the outputs and log-sum-exps of the same queries over disjoint keys into one of each.

    Takes sequences of them, or arrays that stack them along a first dimension.
    """
    return merge(_stacked("outs", outs), _stacked("lses", lses))


def _stacked(name: str, parts: Any) -> Array:
    if not isinstance(parts, (tuple, list)):
        return parts
    if not parts or any(not is_array(it) or it.shape != parts[0].shape for it in parts):
        Checker().refuse(name, "must be one or more arrays of the same shape")
    return stack(parts)

"""flash-attn's seven functions, with its names and order of arguments.

Keyword-only arguments are additions: `sinks`, the scales of 8-bit inputs, and `seqused_k`.
"""

from __future__ import annotations

from typing import Any

from ._arrays import Array, draw_seed, is_array, unstack
from ._checks import Checker
from ._dispatch import PACKED_NAMES, Window, attend, probabilities, ragged, scoring, whole
from ._problem import Appendix, Problem

_CACHE_NAMES = (
    "k=k_cache v=v_cache new_k=k new_v=v seqused_k=cache_seqlens cache_seqlen=cache_seqlens"
)


def _unpack(name: str, packed: Array, leading: tuple[str, ...], count: int) -> tuple[Array, ...]:
    Checker().shape(name, packed, (*leading, count, "heads", "head_dim"))
    return unstack(packed, len(leading))


def _attend(
    problem: Problem,
    dropout_p: float,
    rules: dict[str, Any],
    deterministic: bool,
    return_attn_probs: bool,
    descales: tuple[Array | None, ...],
) -> Any:
    problem = problem._replace(
        q_descale=descales[0],
        k_descale=descales[1],
        v_descale=descales[2],
        dropout_p=float(dropout_p),
        seed=draw_seed(problem.q) if dropout_p and is_array(problem.q) else None,
        deterministic=bool(deterministic),
        **rules,
    )
    out, lse = attend(problem)
    if not return_attn_probs:
        return out
    return out, lse, probabilities(problem, lse) if dropout_p else None


def flash_attn_func(
    q: Array,
    k: Array,
    v: Array,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """Attention over [batch, tokens, heads, head_dim]. The heads of k and v may be fewer.

    The last query is at the last key. A query at position p sees the keys from `p - left` to
    `p + right` of `window_size`, where -1 is open, and `causal` makes `right` 0. Returns the output
    or, with `return_attn_probs`, also the log-sum-exp and, under dropout, the softmax with a minus
    sign on what was dropped.
    """
    problem = Problem(q, k, v)
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_qkvpacked_func(
    qkv: Array,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """As `flash_attn_func`, for qkv of [batch, tokens, 3, heads, head_dim]."""
    q, k, v = _unpack("qkv", qkv, ("batch", "tokens"), 3)
    problem = Problem(q, k, v, "q=qkv k=qkv v=qkv")
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_kvpacked_func(
    q: Array,
    kv: Array,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """As `flash_attn_func`, for kv of [batch, tokens, 2, heads, head_dim]."""
    k, v = _unpack("kv", kv, ("batch", "tokens"), 2)
    problem = Problem(q, k, v, "k=kv v=kv")
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_varlen_func(
    q: Array,
    k: Array,
    v: Array,
    cu_seqlens_q: Array,
    cu_seqlens_k: Array,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Array | None = None,
    *,
    seqused_k: Array | None = None,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """As `flash_attn_func`, for sequences that lie end to end in [tokens, heads, head_dim].

    With `block_table`, k and v are [pages, page_size, heads, head_dim]. `seqused_k` gives the
    number of keys of each sequence, in place of the distance to the next.
    """
    starts, longest = (cu_seqlens_q, cu_seqlens_k), (max_seqlen_q, max_seqlen_k)
    problem = ragged((q, k, v), "", starts, longest, block_table=block_table, seqused_k=seqused_k)
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_varlen_qkvpacked_func(
    qkv: Array,
    cu_seqlens: Array,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """As `flash_attn_varlen_func`, for qkv of [tokens, 3, heads, head_dim]."""
    arrays = _unpack("qkv", qkv, ("tokens",), 3)
    problem = ragged(arrays, PACKED_NAMES, (cu_seqlens, cu_seqlens), (max_seqlen, max_seqlen))
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_varlen_kvpacked_func(
    q: Array,
    kv: Array,
    cu_seqlens_q: Array,
    cu_seqlens_k: Array,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Array | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """As `flash_attn_varlen_func`, for kv of [tokens, 2, heads, head_dim]."""
    starts, longest = (cu_seqlens_q, cu_seqlens_k), (max_seqlen_q, max_seqlen_k)
    problem = ragged((q, *_unpack("kv", kv, ("tokens",), 2)), "k=kv v=kv", starts, longest)
    rules = scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks)
    descales = q_descale, k_descale, v_descale
    return _attend(problem, dropout_p, rules, deterministic, return_attn_probs, descales)


def flash_attn_with_kvcache(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    k: Array | None = None,
    v: Array | None = None,
    rotary_cos: Array | None = None,
    rotary_sin: Array | None = None,
    cache_seqlens: int | Array | None = None,
    cache_batch_idx: Array | None = None,
    cache_leftpad: Array | None = None,
    block_table: Array | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Array | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    sinks: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
) -> Any:
    """Attention over the first `cache_seqlens` tokens of caches, plus new `k` and `v` if given.

    The caches are [batch, tokens, heads, head_dim], or [pages, page_size, heads, head_dim] with a
    `block_table`. New keys and values are written to them in place, and the caller advances the
    lengths. The rotary tables, [positions, pairs], turn the new keys and the queries.
    """
    is_uniform = cache_seqlens is not None and not is_array(cache_seqlens)
    problem = Problem(
        q,
        k_cache,
        v_cache,
        _CACHE_NAMES,
        seqused_k=None if is_uniform else cache_seqlens,
        cache_seqlen=whole("cache_seqlens", cache_seqlens) if is_uniform else None,
        cache_batch_idx=cache_batch_idx,
        cache_leftpad=cache_leftpad,
        block_table=block_table,
        q_descale=q_descale,
        k_descale=k_descale,
        v_descale=v_descale,
        num_splits=whole("num_splits", num_splits),
        **scoring(softmax_scale, causal, window_size, softcap, alibi_slopes, sinks),
    )
    appendix = None
    if any(it is not None for it in (k, v, rotary_cos, rotary_sin)):
        appendix = Appendix(k, v, rotary_cos, rotary_sin, bool(rotary_interleaved))
    out, lse = attend(problem, appendix)
    return (out, lse) if return_softmax_lse else out

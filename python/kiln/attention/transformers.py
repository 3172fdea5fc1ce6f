"""Kiln as an attention implementation of Hugging Face transformers 5.

    kiln.attention.transformers.register()
    model = AutoModelForCausalLM.from_pretrained(path, attn_implementation="kiln")

A model's mask is never made as a matrix. It is read, once for all layers, as runs of tokens that
attend only among themselves, which the variable-length kernel then takes end to end.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._flash import flash_attn_func, flash_attn_varlen_func

__all__ = ["register"]


@dataclass
class _Side:
    """The queries or the keys that are not padding, run after run."""

    index: tuple[Tensor, ...]  # of their batch entries and tokens
    starts: Tensor
    longest: int

    @staticmethod
    def of(runs: Tensor, is_real: Tensor, count: int) -> _Side:
        lengths = torch.bincount(runs[is_real], minlength=count)
        starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
        return _Side(is_real.nonzero(as_tuple=True), starts, int(lengths.max()))


@dataclass
class _Mask:
    causal: bool
    window: tuple[int, int]
    keys: int  # of a cache's slots, those that are filled
    sides: tuple[_Side, _Side] | None  # unless each batch entry is one run without padding
    ndim = 4  # transformers leaves such a mask as it is

    def contiguous(self) -> _Mask:
        return self


def _read_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    mask_function: Callable[..., Tensor],
    q_offset: int = 0,
    kv_offset: int = 0,
    attention_mask: Any = None,
    local_size: int | None = None,
    use_vmap: bool = False,
    device: Any = "cpu",
    **_: Any,
) -> _Mask:
    if isinstance(attention_mask, _Mask):
        return attention_mask
    if use_vmap:
        raise NotImplementedError("Kiln's attention takes no mask functions of a model's own")
    entries = torch.arange(batch_size, device=device)[:, None]
    later = torch.arange(1, kv_length, device=device)[None] + kv_offset
    looks_back, looks_ahead = (
        mask_function(entries, entries[:1], query, key).expand(batch_size, kv_length - 1)
        for query, key in ((later, later - 1), (later - 1, later))
    )
    causal = not looks_ahead.any() and kv_length > 1
    if not causal and not torch.equal(looks_back, looks_ahead):
        raise NotImplementedError("Kiln's attention takes no mask that is causal only in parts")
    window = (-1, -1)
    if local_size is not None:
        window = (local_size - 1, 0) if causal else (local_size, local_size)

    # Unless every query sees every key, the queries are the last of the keys.
    is_aligned = causal or local_size is not None or not looks_back.all()
    keys = min(int(q_offset) + q_length - kv_offset, kv_length) if is_aligned else kv_length
    is_real = torch.ones(batch_size, keys, dtype=torch.bool, device=device)
    if attention_mask is not None:
        given = attention_mask[:, kv_offset : kv_offset + keys]
        is_real = torch.nn.functional.pad(given, (0, keys - given.shape[1]))
    begins_run = torch.nn.functional.pad(~looks_back[:, : keys - 1], (1, 0), value=True)
    count = int(begins_run.sum())
    if count == batch_size and is_real.all():
        return _Mask(causal, window, keys, None)
    runs = begins_run.flatten().cumsum(0).view(batch_size, keys) - 1
    if is_aligned:
        queries = _Side.of(runs[:, -q_length:], is_real[:, -q_length:], count)
    else:
        queries = _Side.of(entries.expand(-1, q_length), is_real.new_ones(count, q_length), count)
    return _Mask(causal, window, keys, (queries, _Side.of(runs, is_real, count)))


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    is_causal: bool | None = None,
    s_aux: Tensor | None = None,
    **more: Any,
) -> tuple[Tensor, None]:
    mask = attention_mask
    if mask is None:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        reach = -1 if sliding_window is None else sliding_window - 1
        mask = _Mask(causal, (reach, reach), key.shape[2], None)
    if not isinstance(mask, _Mask) or more.get("position_bias") is not None:
        raise NotImplementedError("Kiln's attention takes a mask of padding, but no matrix or bias")
    q, k, v = (
        it.transpose(1, 2) for it in (query, key[:, :, : mask.keys], value[:, :, : mask.keys])
    )
    if torch.is_autocast_enabled(q.device.type):
        q, k, v = (it.to(torch.get_autocast_dtype(q.device.type)) for it in (q, k, v))
    options = (dropout, scaling, mask.causal, mask.window, softcap or 0.0)

    if more.get("cu_seq_lens_q") is not None:
        out = flash_attn_varlen_func(
            q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), more["cu_seq_lens_q"].int(),
            more["cu_seq_lens_k"].int(), more["max_length_q"], more["max_length_k"], *options,
            sinks=s_aux,
        )  # fmt: skip
        return out.unflatten(0, q.shape[:2]), None
    if mask.sides is None:
        return flash_attn_func(q, k, v, *options, sinks=s_aux), None
    queries, keys = mask.sides
    own, seen = (tuple(it.to(q.device) for it in side.index) for side in mask.sides)
    real = flash_attn_varlen_func(
        q[own], k[seen], v[seen], queries.starts.to(q.device), keys.starts.to(q.device),
        queries.longest, keys.longest, *options, sinks=s_aux,
    )  # fmt: skip
    return real.new_zeros(*q.shape[:3], v.shape[3]).index_put(own, real), None


def register(name: str = "kiln") -> None:
    """Makes `attn_implementation=name` available to every model."""
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(name, _attend)
    AttentionMaskInterface.register(name, _read_mask)

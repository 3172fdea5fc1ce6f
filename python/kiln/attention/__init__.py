"""Fused attention for PyTorch tensors and NumPy arrays. The kernels are in library/attention."""

from ._flash import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    flash_attn_with_kvcache,
)
from ._layouts import (
    interleaved_int8_attention,
    merge_attention,
    mla_attention,
    offset_table_attention,
    packed_qkv_attention,
    page_list_attention,
)

__all__ = [
    "flash_attn_func", "flash_attn_kvpacked_func", "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func", "flash_attn_varlen_kvpacked_func", "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache", "interleaved_int8_attention", "merge_attention", "mla_attention",
    "offset_table_attention", "packed_qkv_attention", "page_list_attention",
]  # fmt: skip

"""A wrong call names its argument and writes nothing."""

import inspect

import kiln.attention as ka
import numpy as np
import pytest
from attention_oracle import F16, ON_GPU, ints, normal

pytestmark = pytest.mark.skipif(ON_GPU, reason="the contents of a GPU's arrays are not checked")


def zeros(*shape, dtype=F16):
    return np.zeros(shape, dtype)


def misaligned(*shape):
    return zeros(np.prod(shape) + 1)[1:].reshape(shape)


def read_only(array):
    array.flags.writeable = False
    return array


def dense():
    return {"q": zeros(2, 3, 4, 32), "k": zeros(2, 5, 2, 32), "v": zeros(2, 5, 2, 32)}


def ragged():
    arrays = {name: it.reshape(-1, *it.shape[2:]) for name, it in dense().items()}
    starts = {"cu_seqlens_q": ints([0, 2, 6]), "cu_seqlens_k": ints([0, 5, 10])}
    return arrays | starts | {"max_seqlen_q": 4, "max_seqlen_k": 5}


def cached():
    new = {"k": normal(0, 2, 1, 2, 32), "v": normal(1, 2, 1, 2, 32)}
    caches = {"k_cache": zeros(2, 8, 2, 32), "v_cache": zeros(2, 8, 2, 32)}
    rotary = {"rotary_cos": zeros(8, 8) + 1, "rotary_sin": zeros(8, 8)}
    return {"q": zeros(2, 1, 4, 32), "cache_seqlens": ints([3, 7])} | new | caches | rotary


def paged():
    return cached() | {"block_table": ints([[1], [0]])}


def packed():
    return {"qkv": zeros(6, 3, 2, 32), "cu_seqlens": ints([0, 6]), "max_seqlen": 6}


def rows():
    heads = {"num_heads": 2, "num_kv_heads": 1, "head_dim": 32}
    return packed() | heads | {"qkv": zeros(6, 128)}


def offsets():
    cache = {"pool": zeros(2, 2, 4, 32), "block_offsets": ints([[[0], [1]]])}
    sizes = {"seqlens_k": ints([3]), "page_size": 4, "num_kv_heads": 2}
    return {"q": zeros(1, 1, 4, 32)} | cache | sizes


def lists():
    pages = {"kv_indptr": ints([0, 2]), "kv_indices": ints([1, 0]), "kv_last_page_len": ints([1])}
    return {"q": zeros(1, 4, 32), "kv_cache": zeros(2, 2, 4, 2, 32)} | pages


def latent():
    cache = {"kv_cache": zeros(1, 4, 1, 64), "block_table": None, "cache_seqlens": 3}
    return {"q": zeros(1, 1, 4, 64), "head_dim_v": 32} | cache


def quantized():
    scales = dict.fromkeys(["q_scale", "k_scale", "v_scale", "out_scale"], 0.1)
    return packed() | scales | {"qkv": zeros(3, 2, 1, 6, 32, dtype=np.int8)}


def parts():
    return {"outs": zeros(2, 3, 4, 32), "lses": zeros(2, 4, 3, dtype=np.float32)}


FUNCTIONS = {
    dense: ka.flash_attn_func,
    ragged: ka.flash_attn_varlen_func,
    cached: ka.flash_attn_with_kvcache,
    paged: ka.flash_attn_with_kvcache,
    packed: ka.flash_attn_varlen_qkvpacked_func,
    rows: ka.packed_qkv_attention,
    offsets: ka.offset_table_attention,
    lists: ka.page_list_attention,
    latent: ka.mla_attention,
    quantized: ka.interleaved_int8_attention,
    parts: ka.merge_attention,
}
MISTAKES = [
    (dense, "q", [[1.0]], "tensor or a NumPy array"),
    (dense, "q", zeros(3, 4, 32), r"\[batch, tokens, heads, head_dim\]"),
    (dense, "q", zeros(2, 3, 4, 32, dtype=np.float32), "float16"),
    (dense, "q", zeros(2, 3, 4, 64)[..., ::2], "stride of 1"),
    (dense, "q", zeros(2, 3, 4, 36)[..., :32], "multiples of 16 bytes"),
    (dense, "q", misaligned(2, 3, 4, 32), "aligned"),
    (dense, "k", zeros(1, 5, 2, 32), r"\[2, tokens, heads, 32\], not \[1, 5, 2, 32\]"),
    (dense, "k", zeros(2, 5, 2, 32, dtype=np.int16), "float16"),
    (dense, "v", zeros(2, 4, 2, 32), r"\[2, 5, 2, head_dim\]"),
    (dense, "v", zeros(2, 5, 2, 12), "multiple of 8"),
    (dense, "v", zeros(2, 5, 2, 264), "the most is 256"),
    (dense, "dropout_p", 1.0, "less than 1"),
    (dense, "softmax_scale", float("nan"), "positive"),
    (dense, "softcap", -1.0, "negative"),
    (dense, "window_size", 5, "left, right"),
    (dense, "window_size", (1.5, 0), "integer"),
    (dense, "alibi_slopes", zeros(2, dtype=np.float32), r"\[4\] or \[2, 4\]"),
    (dense, "alibi_slopes", zeros(4), "float32"),
    (dense, "sinks", zeros(2), r"\[4\]"),
    (dense, "k_descale", zeros(4, dtype=np.float32), r"\[2, 2\]"),
    (ragged, "cu_seqlens_q", None, "array"),
    (ragged, "cu_seqlens_q", np.array([0, 2, 6]), "int32"),
    (ragged, "cu_seqlens_q", ints([0, 4, 2]), "decrease"),
    (ragged, "cu_seqlens_k", ints([0, 10]), r"\[3\]"),
    (ragged, "cu_seqlens_k", ints([0, 5, 11]), "only 10"),
    (ragged, "cu_seqlens_k", ints([0, 0, 5, 0, 10])[::2], "stride of 1"),
    (ragged, "max_seqlen_q", 3, "4 queries"),
    (ragged, "max_seqlen_k", 4, "5 keys"),
    (ragged, "max_seqlen_k", None, "integer"),
    (cached, "k_cache", misaligned(2, 8, 2, 32), "aligned"),
    (cached, "v_cache", read_only(zeros(2, 8, 2, 32)), "read-only"),
    (cached, "k", None, "array"),
    (cached, "k", zeros(2, 1, 4, 32), r"\[2, tokens, 2, 32\]"),
    (cached, "v", None, "array"),
    (cached, "cache_seqlens", None, "where the new keys go"),
    (cached, "cache_seqlens", 8, "from 0 to 7"),
    (cached, "cache_seqlens", ints([3, 8]), "holds 8"),
    (cached, "cache_batch_idx", ints([0, 2]), "holds 2"),
    (cached, "cache_leftpad", ints([4, 0]), "holds 4"),
    (cached, "rotary_sin", None, "array"),
    (cached, "rotary_sin", zeros(8, 16)[:, :8], "contiguous"),
    (cached, "num_splits", 1000, "from 0 to 128"),
    (cached, "sinks", zeros(3), r"\[4\]"),
    (paged, "block_table", ints([[1], [2]]), "holds 2"),
    (paged, "block_table", ints([1, 0]), r"\[2, pages\]"),
    (paged, "cache_leftpad", ints([0, 0]), "paged"),
    (packed, "qkv", zeros(6, 2, 2, 32), r"\[tokens, 3, heads, head_dim\]"),
    (packed, "qkv", zeros(6, 3, 2, 20), "multiple of 8"),
    (packed, "cu_seqlens", ints([0, 7]), "only 6"),
    (packed, "max_seqlen", 5, "less than"),
    (rows, "qkv", zeros(6, 96), "do not fill"),
    (rows, "num_kv_heads", 3, "divide"),
    (offsets, "pool", zeros(2, 2, 4, 64)[..., :32], "contiguous"),
    (offsets, "pool", zeros(4, 32), "smaller than a page"),
    (offsets, "block_offsets", ints([[0]]), r"\[batch, 2, pages\]"),
    (offsets, "seqlens_k", ints([5]), "holds 5"),
    (offsets, "page_size", 3, "power of two"),
    (offsets, "v_head_bytes", 128, "at least 256"),
    (lists, "kv_cache", zeros(2, 2, 3, 2, 32), "power of two"),
    (lists, "kv_indptr", ints([0, 3]), "only 2"),
    (lists, "kv_indices", ints([1, -1]), "holds -1"),
    (lists, "kv_last_page_len", ints([5]), "holds 5"),
    (lists, "kv_layout", "DHN", "NHD"),
    (latent, "head_dim_v", 128, "from 1 to 64"),
    (latent, "kv_cache", zeros(1, 4, 3, 64), "does not divide"),
    (quantized, "qkv", zeros(3, 2, 1, 6, 32), "int8"),
    (quantized, "qkv", zeros(3, 2, 1, 12, 32, dtype=np.int8)[..., ::2, :], "stride of 32"),
    (quantized, "out_scale", 0.0, "positive"),
    (parts, "lses", zeros(2, 3, 4, dtype=np.float32), r"\[2, 4, 3\]"),
    (parts, "outs", [zeros(3, 4, 32), zeros(2, 4, 32)], "same shape"),
]


@pytest.mark.parametrize("make", FUNCTIONS)
def test_the_calls_are_right_to_begin_with(make):
    out = FUNCTIONS[make](**make())
    assert np.isfinite(out[0]).all()


@pytest.mark.parametrize("make, name, value, message", MISTAKES)
def test_mistake(make, name, value, message):
    arguments = make() | {name: value}
    with pytest.raises((TypeError, ValueError), match=f"^argument '{name}' .*{message}"):
        FUNCTIONS[make](**arguments)
    assert not any(np.any(arguments.get(cache, 0)) for cache in ("k_cache", "v_cache"))


def test_arrays_of_two_frameworks():
    torch = pytest.importorskip("torch")
    arguments = dense()
    arguments["q"] = torch.from_numpy(arguments["q"])
    with pytest.raises(ValueError, match="argument 'k' is in the memory of NumPy, but 'q'"):
        ka.flash_attn_func(**arguments)


def test_the_order_of_arguments_is_flash_attns():
    tail = (
        "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic "
        "return_attn_probs"
    )
    four = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
    for name, parameters in {
        "func": f"q k v {tail}",
        "qkvpacked_func": f"qkv {tail}",
        "kvpacked_func": f"q kv {tail}",
        "varlen_func": f"q k v {four} {tail} block_table",
        "varlen_qkvpacked_func": f"qkv cu_seqlens max_seqlen {tail}",
        "varlen_kvpacked_func": f"q kv {four} {tail}",
        "with_kvcache": "q k_cache v_cache k v rotary_cos rotary_sin cache_seqlens cache_batch_idx "
        "cache_leftpad block_table softmax_scale causal window_size softcap rotary_interleaved "
        "alibi_slopes num_splits return_softmax_lse",
    }.items():
        assert inspect.getfullargspec(getattr(ka, f"flash_attn_{name}")).args == parameters.split()

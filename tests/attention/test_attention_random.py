"""Random mixtures of chips, layouts, sizes and features. KILN_TEST_SEEDS runs more of them."""

import os
import random

import kiln.attention as ka
import numpy as np
import pytest
from attention_oracle import (
    BF16,
    F16,
    FP8,
    ON_GPU,
    assert_attention,
    call,
    in_pages,
    in_slots,
    ints,
    normal,
    prefix_sums,
    sequences,
    to_torch,
)

SEEDS = range(int(os.environ.get("KILN_TEST_SEEDS", 30)))
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90", "sm_90", "sm_90", "sm_100", "sm_120"]


def some_options(choose, heads):
    options = {
        "causal": True,
        "window_size": (choose.choice([-1, 0, 7, 64, 150]), choose.choice([-1, 0, 3, 70])),
        "softcap": 3.0,
        "softmax_scale": 0.2,
        "alibi_slopes": abs(normal(7, heads, dtype=np.float32)) / 8,
        "sinks": normal(8, heads, dtype=np.float32),
    }
    return {name: value for name, value in options.items() if choose.random() < 0.3}


@pytest.mark.parametrize("seed", SEEDS)
def test_forward(seed, simulate):
    choose = random.Random(seed)
    target = choose.choice(TARGETS)
    simulate("sm_90" if ON_GPU else target)
    dtype, key_dtype = choose.choice([(F16, F16), (BF16, BF16)] * 2 + [(F16, FP8), (FP8, FP8)])
    unit = 16 if key_dtype == FP8 else 8
    width = choose.randrange(unit, 257, unit)
    value_width = choose.choice([width, choose.randrange(unit, 257, unit)])
    key_heads = choose.choice([1, 2])
    heads, batch = key_heads * choose.choice([1, 1, 3, 4]), choose.choice([1, 2])
    is_ragged, page_size = choose.random() < 0.5, choose.choice([None, None, 1, 8, 16, 32, 256])
    queries = [choose.choice([1, 2, 5, 17, 33, 129]) for _ in range(batch)]
    queries = queries if is_ragged else queries[:1] * batch
    keys = [choose.choice([0, 1, 16, 63, 65, 128, 257, 300]) for _ in range(batch)]
    qs = sequences(1, queries, heads, width, dtype)
    ks = sequences(2, keys, key_heads, width, key_dtype)
    vs = sequences(3, keys, key_heads, value_width, key_dtype)
    options = some_options(choose, heads)

    if page_size:
        k, v, table = in_pages(list(zip(ks, vs)), page_size, seed)
    else:
        k, v = (np.concatenate(it) if is_ragged else in_slots(it, 304) for it in (ks, vs))
        table = None
    if is_ragged:
        result = call(
            ka.flash_attn_varlen_func, np.concatenate(qs), k, v, prefix_sums(queries),
            prefix_sums(keys), max(queries), max(keys), return_attn_probs=True, block_table=table,
            **options,
        )  # fmt: skip
    else:
        result = call(
            ka.flash_attn_with_kvcache, np.stack(qs), k, v, cache_seqlens=ints(keys),
            block_table=table, num_splits=choose.choice([0, 1, 3]), return_softmax_lse=True,
            **options,
        )  # fmt: skip
    precision = (BF16, FP8) if dtype == FP8 else (dtype, None)
    assert_attention(result, qs, ks, vs, *precision, **options)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_backward(seed, simulate):
    torch = pytest.importorskip("torch")
    from attention_gradients import assert_all_by_rule, expected, leaf

    choose = random.Random(seed)
    target = choose.choice(TARGETS)
    simulate("sm_90" if ON_GPU else target)
    widths = [choose.randrange(8, 257, 8) for _ in range(2)]
    heads, dtype = choose.choice([(1, 1), (2, 1), (2, 2)]), choose.choice([F16, BF16])
    lengths = [[choose.choice([0, 1, 17, 64, 65, 129]) for _ in range(2)] + [3] for _ in range(2)]
    shapes = [(sum(lengths[0]), heads[0], widths[0])]
    shapes += [(sum(lengths[1]), heads[1], width) for width in widths]
    *inputs, d_out = (
        leaf(i, *shape, dtype=dtype)
        for i, shape in enumerate([*shapes, (*shapes[0][:2], widths[1])])
    )
    options = some_options(choose, heads[0])
    options = {name: to_torch(it) if name == "alibi_slopes" else it for name, it in options.items()}
    options.pop("sinks", None)
    starts = [to_torch(prefix_sums(it)) for it in lengths]
    out = ka.flash_attn_varlen_func(
        *inputs, *starts, *map(max, lengths), deterministic=choose.random() < 0.4, **options
    )
    got = [out, *torch.autograd.grad(out, inputs, d_out)]
    assert_all_by_rule(got, *expected(inputs, d_out.detach(), lengths, **options))

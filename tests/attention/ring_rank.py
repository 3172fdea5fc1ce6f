"""One rank of test_attention_distributed.py: ring_rank.py RANK RANKS FOLDER"""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from attention_gradients import assert_all_by_rule, expected, leaf
from attention_oracle import ON_GPU
from kiln.attention.distributed import context_parallel_attention, shard

rank, ranks, folder = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
if ON_GPU:
    torch.cuda.set_device(rank)
dist.init_process_group(
    "nccl" if ON_GPU else "gloo", f"file://{folder}/meeting", timedelta(minutes=5), ranks, rank
)
tokens = 36 * ranks
whole = leaf(0, 2, tokens, 2, 32), leaf(1, 2, tokens, 1, 32), leaf(2, 2, tokens, 1, 16)
d_out = leaf(3, 2, tokens, 2, 16).detach()
for zigzag, options in (
    (False, {}),
    (False, {"causal": True}),
    (True, {"causal": True, "softcap": 3.0}),
    (True, {"window_size": (25, 7)}),
):
    inputs = [shard(it.detach(), zigzag=zigzag).requires_grad_() for it in whole]
    out = context_parallel_attention(*inputs, zigzag=zigzag, **options)
    got = [out, *torch.autograd.grad(out, inputs, shard(d_out, zigzag=zigzag))]
    oracle = [[shard(it, zigzag=zigzag) for it in row] for row in expected(whole, d_out, **options)]
    assert_all_by_rule(got, *oracle)
dist.destroy_process_group()
print("right")

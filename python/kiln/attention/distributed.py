"""Attention over sequences that are divided among the ranks of a `torch.distributed` group.

Keys and values travel round a ring, each step's transfer beside the last step's work, so a rank
never holds more than two shares of them. In the backward pass their gradients follow them home.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from . import _torch
from ._checks import HALVES, Checker, check_problem
from ._dispatch import Window, scoring
from ._layouts import merge_attention
from ._problem import Problem

__all__ = ["context_parallel_attention", "shard"]


def _chunks_of(rank: int, ranks: int, zigzag: bool) -> tuple[int, ...]:
    return (rank, 2 * ranks - 1 - rank) if zigzag else (rank,)


def shard(sequence: Tensor, *, group: Any = None, zigzag: bool = False, dim: int = 1) -> Tensor:
    """Returns this rank's share of a whole sequence."""
    ranks = dist.get_world_size(group)
    own = _chunks_of(dist.get_rank(group), ranks, zigzag)
    count = ranks * len(own)
    if sequence.shape[dim] % count:
        Checker().refuse("sequence", f"has {sequence.shape[dim]} tokens, not a multiple of {count}")
    chunks = sequence.tensor_split(count, dim)
    return torch.cat([chunks[i] for i in own], dim)


class _Ring(NamedTuple):
    group: Any
    rank: int
    size: int
    zigzag: bool

    def pass_on(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Starts sending to the next rank. The result waits for what the previous one sends."""
        if self.size == 1:
            return lambda: tensor
        received = torch.empty_like(tensor)
        ranks = dist.get_process_group_ranks(self.group or dist.group.WORLD)
        requests = dist.batch_isend_irecv(
            [
                dist.P2POp(dist.isend, tensor, ranks[(self.rank + 1) % self.size], self.group),
                dist.P2POp(dist.irecv, received, ranks[self.rank - 1], self.group),
            ]
        )

        def wait() -> Tensor:
            for request in requests:
                request.wait()
            return received

        return wait

    def shares(self, k: Tensor, v: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Yields each rank's number, keys and values, beginning with this one's."""
        both, width = torch.cat([k, v], -1), k.shape[-1]
        for step in range(self.size):
            arrival = self.pass_on(both) if step + 1 < self.size else None
            yield (self.rank - step) % self.size, both[..., :width], both[..., width:]
            both = arrival() if arrival else both

    def blocks(
        self, p: Problem, source: int, k: Tensor, v: Tensor
    ) -> Iterator[tuple[slice, slice, Problem]]:
        """Yields the queries, keys and problem for each pair of chunks that the mask leaves."""
        own, theirs = (_chunks_of(it, self.size, self.zigzag) for it in (self.rank, source))
        length = p.q.shape[1] // len(own)
        left, right = p.window_left, 0 if p.causal else p.window_right
        for i, query_chunk in enumerate(own):
            for j, key_chunk in enumerate(theirs):
                # Trim the pair until its diagonal is inside the window, as the kernel requires.
                behind = (query_chunk - key_chunk) * length
                trim = behind - left if 0 <= left < behind else 0
                trim = behind + right if 0 <= right < -behind else trim
                count, behind = length - abs(trim), behind - trim
                if count <= 0:
                    continue
                first_query, first_key = i * length + max(-trim, 0), j * length + max(trim, 0)
                queries = slice(first_query, first_query + count)
                keys = slice(first_key, first_key + count)
                part = p._replace(
                    q=p.q[:, queries],
                    k=k[:, keys],
                    v=v[:, keys],
                    causal=False,
                    window_left=-1 if left < 0 else left - behind,
                    window_right=-1 if right < 0 else right + behind,
                )
                yield queries, keys, part


class _RingAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, p: Problem, ring: _Ring) -> Tensor:
        batch, tokens, heads, _ = q.shape
        total = q.new_zeros((batch, tokens, heads, v.shape[-1]), dtype=torch.float32)
        lse = q.new_full((batch, heads, tokens), -torch.inf, dtype=torch.float32)
        for share in ring.shares(k, v):
            for queries, _, part in ring.blocks(p, *share):
                part_out, part_lse = _torch.attend(part, None)
                total[:, queries], lse[..., queries] = merge_attention(
                    [total[:, queries], part_out.float()], [lse[..., queries], part_lse]
                )
        out = total.to(q.dtype)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.problem, ctx.ring = p._replace(q=None, k=None, v=None), ring
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, lse = ctx.saved_tensors
        ring, width = ctx.ring, k.shape[-1]
        dq = torch.zeros_like(q, dtype=torch.float32)
        arrival = None
        for share in ring.shares(k, v):
            both = k.new_zeros((*k.shape[:-1], width + v.shape[-1]), dtype=torch.float32)
            for queries, keys, part in ring.blocks(ctx.problem._replace(q=q), *share):
                d_query, d_key, d_value = _torch.backward(
                    out[:, queries], lse[..., queries], gradients[0][:, queries], None, *part
                )
                dq[:, queries] += d_query
                both[:, keys, :, :width] += d_key
                both[:, keys, :, width:] += d_value
            arrival = ring.pass_on(both.add_(arrival()) if arrival else both)
        assert arrival is not None
        both = arrival().to(k.dtype)
        return dq.to(q.dtype), both[..., :width], both[..., width:], None, None


def context_parallel_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: Any = None,
    zigzag: bool = False,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    deterministic: bool = False,
) -> Tensor:
    """`flash_attn_func` of whole sequences, from and to the share of them that `shard` gives.

    Every rank of the group calls it, with the same shapes and options. A rank's share is one chunk
    of the tokens, or with `zigzag` one from each end, which evens out the work under a causal mask.
    """
    rules = scoring(softmax_scale, causal, window_size, softcap, None, None)
    problem = Problem(q, k, v, deterministic=bool(deterministic), shares_chip=True, **rules)
    check = Checker()
    if not isinstance(q, Tensor):
        check.refuse("q", f"must be a PyTorch tensor, not {type(q).__name__}", TypeError)
    check_problem(problem)
    check.array("k", k, HALVES, (*q.shape[:2], "heads", "head_dim"))
    if zigzag and q.shape[1] % 2:
        check.refuse("q", f"has {q.shape[1]} tokens, which are not two chunks")
    ring = _Ring(group, dist.get_rank(group), dist.get_world_size(group), bool(zigzag))
    return _RingAttention.apply(q, k, v, problem, ring)

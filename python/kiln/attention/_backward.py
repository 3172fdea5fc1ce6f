"""The launches of the backward pass."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..tools.tensor_descriptor import TensorDescriptor
from . import _kernels
from ._arguments import (
    Operand,
    key_lengths,
    operand,
    per_head,
    query_lengths,
    rules_of,
    schedule_of,
    section_size,
)
from ._arrays import Array, StandIn, view_of
from ._checks import check_problem
from ._plans import Plan, plan_for
from ._problem import Problem
from ._tuning import Tiling, adds_atomically, backward_tilings, padded, tiles_in_a_turn


class BackwardForm(NamedTuple):
    heads: int
    group: int
    width: int
    value_width: int
    columns: int
    value_columns: int
    queries: int  # of the programs that keep keys; each sequence's statistics are padded to this
    keys: int
    kept_queries: int  # of the programs that keep queries
    walked_keys: int
    tiles_in_a_turn: int = 0  # of a persistent program that keeps keys


class Statistics(NamedTuple):
    """Two numbers for each query and head, as arrays or descriptors of one dimension."""

    shifts: Any
    deltas: Any
    batch_stride: int  # before padding
    head_stride: int


def run_backward(
    p: Problem, out: Array, lse: Array, d_out: Array, d_lse: Array | None
) -> tuple[Array, Array, Array]:
    """Returns the gradients of q, k and v. Those of `out` and `lse` must be laid out as inputs."""
    plan, arrays = plan_for(_plan_backward, *p, out, lse, d_out, d_lse)
    return plan.run(arrays)


def _plan_backward(plan: Plan, *values: Any) -> tuple[StandIn, StandIn, StandIn]:
    p, (out, lse, d_out, d_lse) = Problem(*values[:-4]), values[-4:]
    sizes, chip = check_problem(p), plan.chip
    (outer, tokens, heads, width), (key_heads, value_width) = sizes.q.shape, sizes.v.shape[2:]
    columns, value_columns = padded(width), padded(value_width)
    by_keys, by_queries = backward_tilings(chip, max(columns, value_columns))
    form = BackwardForm(
        heads, heads // key_heads, width, value_width, columns, value_columns,
        *by_keys[:2], *by_queries[:2],
    )  # fmt: skip
    has_unused = any(it is not None for it in (p.seqused_k, p.cache_seqlen, p.cache_leftpad))
    dq = plan.empty(p.q.shape)
    dk, dv = ((plan.zeros if has_unused else plan.empty)(it.shape) for it in (p.k, p.v))

    def tiled(array: Array, rows: int) -> Operand:
        blocks = ((rows, padded(array.shape[-1])),) if chip.has_copy_engine else ()
        return operand(view_of(array), blocks)

    def inputs(tiling: Tiling) -> tuple[Operand, ...]:
        queries, keys = tiling[:2]
        return tiled(p.q, queries), tiled(p.k, keys), tiled(p.v, keys), tiled(d_out, queries)

    head_stride = (outer * tokens // form.queries + sizes.batch + 1) * form.queries
    shifts, deltas = (plan.empty([max(heads, 1) * head_stride], "fp32") for _ in range(2))
    statistics = Statistics(shifts, deltas, tokens if p.cu_seqlens_q is None else 0, head_stride)
    is_atomic = not p.deterministic and adds_atomically(max(columns, value_columns))
    sums = plan.empty(p.q.shape, "fp32") if is_atomic else None
    plain_sums = None if sums is None else operand(view_of(sums))
    own, seen, rules = query_lengths(p, sizes), key_lengths(p, sizes), rules_of(p, sizes)

    rows = schedule_of(own, sizes.batch, heads, sizes.max_queries, form.queries)
    plan.launch(
        _kernels.attention_prepare,
        (rows.size,),
        (operand(view_of(out)), operand(view_of(d_out)), statistics, plain_sums),
        (per_head(lse, 1), per_head(d_lse, 1), own, rows),
        form,
    )

    tiled_statistics = statistics
    if chip.has_copy_engine:
        maps = [TensorDescriptor.from_tensor(it, [form.queries]) for it in (shifts, deltas)]
        tiled_statistics = statistics._replace(shifts=maps[0], deltas=maps[1])
    section = section_size(sizes, rules, 1)
    schedule = schedule_of(seen, sizes.batch, key_heads, sizes.max_keys, form.keys, section)
    turn = tiles_in_a_turn(chip, by_keys, schedule, p, rules)
    tiled_sums = None if sums is None else tiled(sums, form.queries)
    plan.launch(
        _kernels.attention_key_gradients,
        (chip.multiprocessors if turn else schedule.size,),
        (inputs(by_keys), tiled_statistics, tiled_sums, tiled(dk, form.keys), tiled(dv, form.keys)),
        (own, seen, rules, schedule),
        form._replace(tiles_in_a_turn=turn),
        num_warps=by_keys.warps,
        num_stages=by_keys.stages,
    )

    if sums is not None:
        arrays = plain_sums, operand(view_of(dq))
        plan.launch(_kernels.attention_finish, (rows.size,), arrays, (own, rules.scale, rows), form)
        return dq, dk, dv
    section = section_size(sizes, rules, form.group)
    schedule = schedule_of(own, sizes.batch, heads, sizes.max_queries, by_queries.queries, section)
    plan.launch(
        _kernels.attention_query_gradients,
        (schedule.size,),
        (inputs(by_queries), statistics, tiled(dq, by_queries.queries)),
        (own, seen, rules, schedule),
        form,
        num_warps=by_queries.warps,
        num_stages=by_queries.stages,
    )
    return dq, dk, dv

"""The launches of the forward pass. Nothing here waits for the device or reads its memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import cdiv, next_power_of_2
from . import _kernels
from ._arguments import (
    Operand,
    Rules,
    Schedule,
    key_lengths,
    operand,
    per_head,
    query_lengths,
    rules_of,
    schedule_of,
    section_size,
)
from ._arrays import Array, StandIn, View, address_of, is_array, is_on_host, strides_of, view_of
from ._checks import LATENT_WIDTHS, Sizes, check_contents, check_parts, check_problem
from ._plans import Plan, plan_for
from ._problem import Appendix, Problem, from_fields, output_forms
from ._tuning import (
    Chip,
    Tiling,
    forward_tiling,
    most_queries,
    padded,
    split_count,
    tiles_in_a_turn,
)

_MERGE_ELEMENTS = 4096  # that one program reads
_APPEND_TOKENS = 16
_LEAST_BLOCK_ROWS = 16  # smaller pages would take too many of the copy engine's instructions


class ForwardForm(NamedTuple):
    """The constants of a forward kernel."""

    heads: int
    group: int  # query heads for each head of keys
    width: int
    value_width: int
    parts: tuple[int, ...]  # the runs of columns in which queries and keys are held
    value_columns: int
    queries: int
    keys: int
    packed_heads: int = 1  # that share a tile of queries
    page_size: int | None = None
    is_split: bool = False
    is_quantized: bool = False
    tiles_in_a_turn: int = 0  # of a persistent program


class MergeForm(NamedTuple):
    width: int
    rows: int
    parts: int
    columns: int


class AppendForm(NamedTuple):
    key_heads: int
    width: int
    value_width: int
    tokens: int
    page_size: int | None
    rotary_pairs: int
    is_interleaved: bool
    queries_advance: int  # by so many positions from one to the next


class Rotary(NamedTuple):
    cos: Array
    sin: Array
    length: int


def run_forward(p: Problem, appendix: Appendix | None = None) -> tuple[Array, Array]:
    """Returns the output and the log-sum-exp."""
    overlap = is_array(p.k) and is_array(p.v) and address_of(p.k) == address_of(p.v)
    plan, arrays = plan_for(_plan_forward, overlap, *p, *(appendix or ()))
    if is_on_host(p.q):
        check_contents(p, plan.sizes, appendix.new_k.shape[1] if appendix else 0)
    return plan.run(arrays)


def _plan_forward(plan: Plan, overlap: bool, *fields: Any) -> tuple[StandIn, StandIn]:
    p, appendix = from_fields(fields)
    sizes = plan.sizes = check_problem(p, appendix, overlap)
    shape, element, lse_shape = output_forms(p)
    out, lse = plan.empty(shape, element), plan.empty(lse_shape, "fp32")
    appended = 0
    if appendix is not None:
        sizes, appended = _append(plan, p, appendix, sizes), appendix.new_k.shape[1]
    if sizes.batch and sizes.max_queries and sizes.q.shape[2]:
        _attend(plan, p, sizes, appended, out, lse)
    return out, lse


def _choose_form(p: Problem, sizes: Sizes, chip: Chip) -> tuple[ForwardForm, Tiling, bool]:
    """Also says whether the values are taken from the tile of keys."""
    heads, width, value_width = *sizes.q.shape[2:], sizes.v.shape[3]
    group = heads // sizes.k.shape[2]
    # Few queries leave a tile room for the heads that read the same keys. A server's ragged batch
    # has many such sequences beside its long ones.
    has_few = sizes.max_queries < 128 or not (p.block_table is None or p.cu_seqlens_q is None)
    pack = group if has_few and p.seed is None else 1
    parts: tuple[int, ...] = (padded(width),)
    if (width, value_width) == LATENT_WIDTHS:
        parts = (value_width, width - value_width)
    shares = sizes.values_are_keys and len(parts) > 1
    columns = padded(value_width)
    size = p.q.dtype.itemsize
    rows = most_queries(chip, p, sizes.batch * heads // pack, sizes.max_queries * pack)
    tiling = forward_tiling(chip, rows, parts, 0 if shares else columns, size)
    form = ForwardForm(
        heads, group, width, value_width, parts, columns, tiling.queries, tiling.keys, pack,
        sizes.page_size, False, p.is_interleaved,
    )  # fmt: skip
    return form, tiling, shares


def _key_operands(
    p: Problem, sizes: Sizes, form: ForwardForm, chip: Chip, shares: bool
) -> tuple[Operand, Operand | None]:
    # A block stays within a page, and a descriptor cannot reach all that a signed table can.
    rows = min(form.keys, sizes.page_size or form.keys)
    is_mapped = chip.has_copy_engine and p.v_block_table is None
    if sizes.page_size is not None and (rows < _LEAST_BLOCK_ROWS or form.keys & (form.keys - 1)):
        is_mapped = False
    k = operand(sizes.k, tuple((rows, columns) for columns in form.parts) if is_mapped else ())
    if shares:
        return k, None
    return k, operand(sizes.v, ((rows, form.value_columns),) if is_mapped else ())


def _divide_work(
    p: Problem, sizes: Sizes, rules: Rules, form: ForwardForm, tiling: Tiling, chip: Chip
) -> tuple[int, Schedule, int]:
    """Returns the keys' splits, the schedule, and the tiles in a persistent program's turn."""
    pack, longest = form.packed_heads, sizes.max_queries
    section, own = section_size(sizes, rules, form.group // pack), query_lengths(p, sizes)
    schedule = schedule_of(
        own, sizes.batch, form.heads // pack, longest, form.queries, section, pack
    )
    seen = sizes.max_keys if rules.left is None else min(sizes.max_keys, rules.left + longest)
    splits = p.num_splits or split_count(chip, tiling, schedule.size, cdiv(seen, form.keys))
    if splits > 1:
        return splits, schedule._replace(heads=splits * schedule.heads), 0
    return 1, schedule, tiles_in_a_turn(chip, tiling, schedule, p, rules)


def _attend(plan: Plan, p: Problem, sizes: Sizes, appended: int, out: Array, lse: Array) -> None:
    chip, rules = plan.chip, rules_of(p, sizes)
    form, tiling, shares = _choose_form(p, sizes, chip)
    splits, schedule, turn = _divide_work(p, sizes, rules, form, tiling, chip)
    form = form._replace(is_split=splits > 1, tiles_in_a_turn=turn)
    parts, part_lses = out, lse
    if splits > 1:
        parts = plan.empty((*out.shape[:-2], splits * form.heads, form.value_width), "fp32")
        part_lses = plan.empty((*lse.shape[:-2], splits * form.heads, lse.shape[-1]), "fp32")

    is_mapped = chip.has_copy_engine and form.packed_heads == 1
    q = operand(sizes.q, tuple((form.queries, it) for it in form.parts) if is_mapped else ())
    blocks = ((form.queries, form.value_columns),) if is_mapped and splits == 1 else ()
    result = operand(view_of(parts, p.is_interleaved), blocks)
    programs = chip.multiprocessors * tiling.residents if turn else schedule.size
    lengths = query_lengths(p, sizes), key_lengths(p, sizes, appended)
    plan.launch(
        _kernels.attention_forward,
        (programs,),
        (q, *_key_operands(p, sizes, form, chip, shares), result),
        (per_head(part_lses, 1), *lengths, rules, schedule),
        form,
        num_warps=tiling.warps,
        num_stages=tiling.stages,
    )
    if splits > 1:
        parts = parts.reshape(*out.shape[:-2], splits, *out.shape[-2:])
        part_lses = part_lses.reshape(*lse.shape[:-2], splits, *lse.shape[-2:])
        _merge(plan, parts, len(out.shape) - 2, part_lses, len(lse.shape) - 2, out, lse)


def run_merge(parts: Array, part_lses: Array) -> tuple[Array, Array]:
    plan, arrays = plan_for(_plan_merge, parts, part_lses)
    return plan.run(arrays)


def _plan_merge(plan: Plan, parts: StandIn, part_lses: StandIn) -> tuple[StandIn, StandIn]:
    check_parts(parts, part_lses)
    out, lse = plan.empty(parts.shape[1:]), plan.empty(part_lses.shape[1:], "fp32")
    _merge(plan, parts, 0, part_lses, 0, out, lse)
    return out, lse


def _merge_strides(array: Array, axis: int | None, is_lse: bool) -> tuple[int, ...]:
    """In the order part, batch entry, token, head."""
    strides = list(strides_of(array))
    part = 0 if axis is None else strides.pop(axis)
    strides = [*strides[:-2], strides[-1], strides[-2]] if is_lse else strides[:-1]
    return (part, *[0, *strides][-3:])


def _merge(
    plan: Plan, parts: Array, axis: int, part_lses: Array, lse_axis: int, out: Array, lse: Array
) -> None:
    count, (batch, tokens, heads, width) = parts.shape[axis], (1, *out.shape)[-4:]
    held, columns = next_power_of_2(count), min(next_power_of_2(width), 64)
    rows = max(_MERGE_ELEMENTS // (held * columns), 1)
    grid = (cdiv(batch * tokens * heads, rows), cdiv(width, columns))
    plan.launch(
        _kernels.attention_merge,
        grid,
        ((parts, _merge_strides(parts, axis, False)), (out, _merge_strides(out, None, False))),
        (
            (part_lses, _merge_strides(part_lses, lse_axis, True)),
            (lse, _merge_strides(lse, None, True)),
            (count, batch, tokens, heads),
        ),
        MergeForm(width, rows, held, columns),
        launch_pdl=plan.chip.has_copy_engine,
    )


def _append(plan: Plan, p: Problem, new: Appendix, sizes: Sizes) -> Sizes:
    """Returns the sizes with the queries to use, which are a copy if they have been turned."""
    _, query_count, heads, width = sizes.q.shape
    count, key_heads = new.new_k.shape[1:3]
    cos = new.rotary_cos
    rotary = None if cos is None else Rotary(cos, new.rotary_sin, cos.shape[0])
    turned: View = sizes.q if cos is None else view_of(plan.empty(p.q.shape))
    longest = count if cos is None else max(count, query_count)
    tokens = max(min(next_power_of_2(longest), _APPEND_TOKENS), 1)
    schedule = Schedule(sizes.batch, key_heads + (heads if rotary else 0), cdiv(longest, tokens))
    advances = p.causal or p.window_left >= 0 or p.window_right >= 0
    form = AppendForm(
        key_heads, width, sizes.v.shape[3], tokens, sizes.page_size,
        0 if cos is None else cos.shape[1], new.rotary_interleaved, int(advances),
    )  # fmt: skip
    plan.launch(
        _kernels.attention_append,
        (schedule.size,),
        (
            operand(sizes.q),
            operand(view_of(new.new_k)),
            None if new.new_v is None else operand(view_of(new.new_v)),
            operand(turned),
            operand(sizes.k),
            operand(sizes.v),
        ),
        (key_lengths(p, sizes, count), query_count, rotary, schedule),
        form,
    )
    return sizes._replace(q=turned)


def run_probabilities(p: Problem, lse: Array) -> Array:
    """Returns [batch, heads, queries, keys]: the softmax, negative where dropout dropped it."""
    plan, arrays = plan_for(_plan_probabilities, *p, lse)
    return plan.run(arrays)[0]


def _plan_probabilities(plan: Plan, *values: Any) -> tuple[StandIn]:
    p, lse = Problem(*values[:-1]), values[-1]
    sizes = check_problem(p)
    heads, width = sizes.q.shape[2:]
    out = plan.zeros((sizes.batch, heads, sizes.max_queries, sizes.max_keys), output_forms(p)[1])
    group, side = heads // sizes.k.shape[2], 32
    form = ForwardForm(heads, group, width, 0, (padded(width),), 0, side, side, 1, sizes.page_size)
    schedule = Schedule(sizes.batch, heads, cdiv(sizes.max_queries, side))
    lengths = query_lengths(p, sizes), key_lengths(p, sizes)
    plan.launch(
        _kernels.attention_probabilities,
        (schedule.size, cdiv(sizes.max_keys, side)),
        (operand(sizes.q), operand(sizes.k)),
        (
            per_head(lse, 1),
            per_head(out, 2),
            *lengths,
            rules_of(p, sizes),
            schedule,
            sizes.max_keys,
        ),
        form,
    )
    return (out,)

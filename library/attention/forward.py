"""The programs of the forward pass."""

import kiln
import kiln.language as tl
from kiln.language.extra import libdevice

from .operands import (
    head_value,
    locate,
    locate_values,
    make_dropout,
    make_scores,
    open_parts,
    open_tiles,
    row_pointers,
)
from .schedule import do_work, take_work
from .scores import INFINITY, LOG2_E
from .softmax import attend, multiply_parts


@kiln.jit
def _with_sink(out, lse, sink):
    """A sink is one more key, whose value is zero."""
    top = tl.maximum(lse, sink)
    top = tl.where(top == -INFINITY, 0.0, top)
    own = tl.exp(lse - top)
    total = own + tl.exp(sink - top)
    return out * tl.where(total == 0, 0.0, own / total)[:, None], top + tl.log(total)


@kiln.jit
def _forward_tile(work, q, k, v, out, lse, query_lengths, key_lengths, rules, schedule, FORM):
    M: tl.constexpr = FORM.queries
    PACK: tl.constexpr = FORM.packed_heads
    # The outputs have all heads once for each split of the keys.
    batch, out_head = work.batch, work.head * PACK
    split, head = out_head // FORM.heads, out_head % FORM.heads
    key_head = head // FORM.group
    row = (work.tiles - 1 - work.rank) * M
    own = locate(query_lengths, batch)
    seen = locate(key_lengths, batch, FORM.page_size)
    if (work.rank < work.tiles) & (row < own.length * PACK):
        queries = open_parts(q, own, head, FORM.width, M, FORM.parts, PACK)
        keys = open_parts(k, seen, key_head, FORM.width, FORM.keys, FORM.parts)
        values = None
        if v is not None:
            shape: tl.constexpr = (FORM.keys, FORM.value_columns)
            values = open_tiles(
                v, locate_values(key_lengths, seen), key_head, FORM.value_width, shape
            )
        rows = row + tl.arange(0, M)
        token, member = rows // PACK, rows % PACK
        row_head = head if PACK == 1 else head + member[:, None]
        result, result_lse = attend(
            tuple([part.at(row, part.column) for part in queries]),
            keys,
            values,
            make_scores(rules, batch, row_head, key_head),
            PACK,
            (split, schedule.heads * PACK // FORM.heads) if FORM.is_split else None,
            make_dropout(rules, batch, head, FORM.heads),
        )
        if rules.sinks is not None:
            sink = head_value(rules.sinks, batch, head + member)
            result, result_lse = _with_sink(
                result, result_lse, tl.where(split == 0, sink, -INFINITY)
            )
        if rules.out_scale is not None or rules.v_scale is not None:
            factor = 1.0 if rules.out_scale is None else rules.out_scale
            result *= factor * head_value(rules.v_scale, batch, key_head, 1.0)
        if FORM.is_quantized:
            result = libdevice.rint(tl.clamp(result, -128.0, 127.0))
        outputs = open_tiles(out, own, out_head, FORM.value_width, (M, FORM.value_columns), PACK)
        outputs.at(row).store(result)
        tl.store(row_pointers(lse, own, out_head + member, token), result_lse, token < own.length)


@kiln.jit
def forward(q, k, v, out, lse, query_lengths, key_lengths, rules, schedule, FORM):
    arguments = (q, k, v, out, lse, query_lengths, key_lengths, rules, schedule)
    do_work(
        _forward_tile, arguments, schedule, query_lengths, FORM.queries, FORM.packed_heads, FORM
    )


@kiln.jit
def probabilities(q, k, lse, out, query_lengths, key_lengths, rules, schedule, key_count, FORM):
    """Writes the softmax itself, with a minus sign on what dropout drops. It is for tests."""
    M: tl.constexpr = FORM.queries
    N: tl.constexpr = FORM.keys
    work = take_work(schedule, tl.program_id(0))
    batch, head = work.batch, work.head
    own, seen = locate(query_lengths, batch), locate(key_lengths, batch, FORM.page_size)
    row, at = work.rank * M, tl.program_id(1) * N
    rows, offsets = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    query = open_tiles(q, own, head, FORM.width, (M, FORM.parts[0])).at(row).load()
    key = open_tiles(k, seen, head // FORM.group, FORM.width, (N, FORM.parts[0])).at(at).load()
    scores = make_scores(rules, batch, head, head // FORM.group)
    positions = seen.length - own.length + row + rows
    adjusted = scores.adjust(multiply_parts([query], [key]), positions, at + offsets)
    adjusted = scores.mask(adjusted, positions, at, offsets, seen.length)
    exists = row + rows < own.length
    row_lse = tl.load(row_pointers(lse, own, head, row + rows), exists, 0.0)
    row_lse = tl.where(row_lse == -INFINITY, 0.0, row_lse)
    weights = tl.exp2(adjusted * scores.unit() - row_lse * LOG2_E)
    keeps = make_dropout(rules, batch, head, FORM.heads).keeps(row, rows, at, offsets)
    start = out.base + batch.to(tl.int64) * out.batch_stride + head.to(tl.int64) * out.head_stride
    tl.store(
        start + (row + rows).to(tl.int64) * key_count + at + offsets,
        tl.where(keeps, weights, -weights),
        exists & (at + offsets < seen.length),
    )

"""From a launch's arguments to a program's loaders.

The arguments are the named tuples of python/kiln/attention/_arguments.py, which describes their
fields. An absent feature is None there, and compiles to nothing here.
"""

import kiln
import kiln.language as tl

from .loaders import Grouped, Interleaved, Mapped, MappedPages, Paged, Strided, Tiles
from .scores import Dropout, Scores


@kiln.aggregate
class Sequence:
    """Rows `start` to `start + length` of entry `slot` of a tensor, or of the pages in `table`."""

    slot: tl.tensor
    start: tl.tensor
    length: tl.tensor
    table: tl.tensor = None
    page_size: tl.constexpr = None


def _entry(table, index, otherwise):
    return otherwise if table is None else tl.load(table + index)


def locate(sequences, batch, page_size=None):
    """A sequence never leaves its tensor, whatever the lengths say."""
    start = _entry(sequences.starts, batch, 0)
    slot = _entry(sequences.slots, batch, batch)
    if sequences.page_starts is not None:
        slot = tl.load(sequences.page_starts + batch)
        pages = tl.load(sequences.page_starts + batch + 1) - slot
        length = tl.where(
            pages > 0, (pages - 1) * page_size + tl.load(sequences.lengths + batch), 0
        )
    elif sequences.lengths is not None:
        length = tl.load(sequences.lengths + batch) + sequences.appended
    elif sequences.starts is not None:
        length = tl.load(sequences.starts + batch + 1) - start
    else:
        length = sequences.capacity
    table = None
    if page_size is not None:
        start, table = 0, sequences.table + _wide(slot, sequences.table_stride)
    if sequences.padding is not None:
        start = tl.load(sequences.padding + batch)
        length = length - start
    if sequences.starts is not None or sequences.lengths is not None:
        length = tl.maximum(tl.minimum(length, sequences.capacity - start), 0)
    return Sequence(slot, start, length, table, page_size)


def locate_values(sequences, keys):
    """Where a sequence's values are, given where its keys are."""
    if sequences.value_table is None:
        return keys
    table = sequences.value_table + _wide(keys.slot, sequences.table_stride)
    return kiln.aggregate_replace(keys, table=table)


def _aligned(stride, base):
    """The host has checked that every stride is a multiple of 16 bytes."""
    if isinstance(stride, int):
        return stride
    return tl.multiple_of(stride, 128 // base.dtype.element_ty.primitive_bitwidth)


def _wide(index, stride):
    return tl.cast(index, tl.int64) * stride


def _mapped_memory(operand, descriptor, sequence, head):
    outer, stride, head_stride = operand.strides
    if sequence.table is not None:
        page = Mapped(descriptor, head * head_stride, stride)
        return MappedPages(page, sequence.table, outer, sequence.page_size)
    first = sequence.slot * outer + sequence.start * stride + head * head_stride
    return Mapped(descriptor, first, stride)


def _addressed_memory(operand, sequence, head, heads):
    outer, stride, head_stride = [_aligned(it, operand.base) for it in operand.strides]
    base = operand.base + _wide(head, head_stride)
    if sequence.table is not None:
        return Paged(base, stride, sequence.table, outer, sequence.page_size)
    base = base + _wide(sequence.slot, outer) + _wide(sequence.start, stride)
    if operand.panel_stride is not None:
        return Interleaved(base, _aligned(operand.panel_stride, operand.base))
    return Strided(base, stride) if heads == 1 else Grouped(base, stride, head_stride, heads)


def open_parts(operand, sequence, head, width, rows, parts, heads=1):
    """Loaders of `heads` heads from `head` on, side by side: one for each width in `parts`."""
    opened, column = (), 0
    for i, columns in enumerate(parts):
        if operand.maps is None:
            memory = _addressed_memory(operand, sequence, head, heads)
        else:
            memory = _mapped_memory(operand, operand.maps[i], sequence, head)
        opened += (Tiles(memory, sequence.length * heads, width, (rows, columns), 0, column),)
        column += columns
    return opened


def open_tiles(operand, sequence, head, width, shape, heads=1):
    return open_parts(operand, sequence, head, width, shape[0], shape[1:], heads)[0]


def row_pointers(rows, sequence, head, token):
    """Into an array with a number for each query and head, such as the log-sum-exp."""
    start = rows.base + _wide(sequence.slot, rows.batch_stride) + sequence.start
    return start + _wide(head, rows.head_stride) + token


def head_value(values, batch, head, otherwise=None):
    if values is None:
        return otherwise
    pointer = values.base + batch * values.batch_stride + head * values.head_stride
    return tl.load(pointer).to(tl.float32)


def make_scores(rules, batch, head, key_head):
    scale = rules.scale * head_value(rules.q_scale, batch, key_head, 1.0)
    scale = scale * head_value(rules.k_scale, batch, key_head, 1.0)
    slope = head_value(rules.slopes, batch, head)
    return Scores(scale, rules.left, rules.right, rules.softcap, slope)


def make_dropout(rules, batch, head, heads):
    if rules.seed is None:
        return None
    return Dropout(tl.load(rules.seed), batch * heads + head, rules.threshold, rules.gain)

"""Joins attention over disjoint sets of keys, each weighted by its share of the softmax's sum."""

import kiln
import kiln.language as tl
from kiln.language import target_info
from kiln.language.extra import cuda

from .scores import INFINITY


def _rows_of(array, index):
    base, (_, batch_stride, token_stride, head_stride) = array
    return base + index[0] * batch_stride + index[1] * token_stride + index[2] * head_stride


def _parts_of(array, index, parts):
    return _rows_of(array, index)[:, None] + parts[None, :] * array[1][0]


@kiln.jit
def merge(parts, out, part_lses, lse, sizes, FORM):
    """Each array is a base, and the strides between parts, batch entries, tokens and heads."""
    count, batch_size, tokens, heads = sizes
    rows = tl.program_id(0) * FORM.rows + tl.arange(0, FORM.rows)
    part = tl.arange(0, FORM.parts).to(tl.int64)
    columns = tl.program_id(1) * FORM.columns + tl.arange(0, FORM.columns)
    index = (rows // heads // tokens, rows // heads % tokens, rows % heads)
    exists, is_column = index[0] < batch_size, columns < FORM.width
    index = [it.to(tl.int64) for it in index]
    if target_info.is_cuda():
        cuda.gdc_wait()

    is_part = exists[:, None] & (part < count)[None, :]
    lses = tl.load(_parts_of(part_lses, index, part), is_part, -INFINITY)
    lses = tl.where(lses == INFINITY, -INFINITY, lses)  # FlashAttention-2's mark of an empty row
    top = tl.max(lses, 1)
    top = tl.where(top == -INFINITY, 0.0, top)
    weights = tl.exp(lses - top[:, None])
    total = tl.sum(weights, 1)
    weights *= tl.where(total == 0, 0.0, 1 / total)[:, None]

    pointers = _parts_of(parts, index, part)[:, :, None] + columns[None, None, :]
    values = tl.load(pointers, is_part[:, :, None] & is_column[None, None, :], 0.0)
    weights = weights[:, :, None]
    result = tl.sum(tl.where(weights == 0, 0.0, values.to(tl.float32) * weights), 1)
    pointers = _rows_of(out, index)[:, None] + columns[None, :]
    tl.store(pointers, result, exists[:, None] & is_column[None, :])
    tl.store(_rows_of(lse, index), top + tl.log(total), exists & (tl.program_id(1) == 0))

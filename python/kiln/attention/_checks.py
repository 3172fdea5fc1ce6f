"""Refuses a wrong call before anything is written, by the caller's own name for the argument."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn

from .. import cdiv
from ._arrays import (
    Array,
    View,
    address_of,
    device_of,
    element_of,
    is_array,
    strides_of,
    view_of,
)
from ._problem import Appendix, Problem

ACCESS_BYTES = 16
MAX_WIDTH = 256
LATENT_WIDTHS = (576, 512)
MAX_TOKENS = (1 << 30) - 1  # leaves 32-bit positions room for a window on either side
MAX_SPLITS = 128

HALVES = ("fp16", "bf16")
_EIGHT_BIT_FLOATS = ("fp8e4nv", "fp8e5")
_SPELLED = {
    "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "i32": "int32", "i8": "int8",
    "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2",
}  # fmt: skip


class Sizes(NamedTuple):
    """What the checks have learnt."""

    q: View
    k: View
    v: View
    batch: int
    max_queries: int
    max_keys: int
    capacity: int  # the keys that a sequence has room for; those that it has, if that is one number
    page_size: int | None
    values_are_keys: bool  # V is the front of K's rows


def _spell(shape: Any) -> str:
    return f"[{', '.join(map(str, shape))}]"


class Checker:
    """Checks arrays against the first one's device."""

    def __init__(self, names: str = "") -> None:
        self.names = names
        self.first: tuple[str, Any] | None = None

    def name(self, field: str) -> str:
        return dict(pair.split("=") for pair in self.names.split()).get(field, field)

    def refuse(self, field: str, problem: str, kind: type[Exception] = ValueError) -> NoReturn:
        raise kind(f"argument '{self.name(field)}' {problem}")

    def shape(self, field: str, array: Array, *shapes: tuple[int | str, ...]) -> None:
        """A word in a shape stands for any extent."""
        if not is_array(array):
            found = type(array).__name__
            self.refuse(field, f"must be a PyTorch tensor or a NumPy array, not {found}", TypeError)
        given = array.shape
        for shape in shapes:
            if len(shape) == len(given):
                for wanted, extent in zip(shape, given):
                    if not isinstance(wanted, str) and wanted != extent:
                        break
                else:
                    return
        self.refuse(field, f"must be {' or '.join(map(_spell, shapes))}, not {_spell(given)}")

    def array(self, field: str, array: Array, elements: tuple[str, ...], *shapes: Any) -> None:
        self.shape(field, array, *shapes)
        if element_of(array) not in elements:
            wanted = " or ".join(_SPELLED[it] for it in elements)
            self.refuse(field, f"must hold {wanted}, not {array.dtype}", TypeError)
        device = device_of(array)
        if self.first is None:
            self.first = field, device
        elif device != self.first[1]:
            other = f"'{self.name(self.first[0])}' is in that of {self.first[1]}"
            self.refuse(field, f"is in the memory of {device}, but {other}")

    def dense_rows(self, field: str, array: Array) -> None:
        if array.shape[-1] > 1 and strides_of(array)[-1] != 1 and 0 not in array.shape:
            self.refuse(field, "must have a stride of 1 in its last dimension")

    def indices(self, field: str, array: Array | None, *shape: int | str) -> None:
        if array is not None:
            self.array(field, array, ("i32",), shape)
            self.dense_rows(field, array)

    def view(self, field: str, array: Array, *options: bool) -> View:
        view, unit = view_of(array, *options), ACCESS_BYTES // array.dtype.itemsize
        if view.shape[3] % unit or not view.shape[3]:
            self.refuse(field, f"has heads of size {view.shape[3]}, not a multiple of {unit}")
        if view.shape[1] > MAX_TOKENS:
            self.refuse(field, f"has more than {MAX_TOKENS} tokens")
        if 0 in view.shape:
            return view
        self.dense_rows(field, array)
        outer, token, head = view.strides
        if outer % unit or token % unit or head % unit or (view.panel_stride or 0) % unit:
            strides = _spell(strides_of(array))
            self.refuse(field, f"has the strides {strides}, which must be multiples of 16 bytes")
        if address_of(array) % ACCESS_BYTES:
            self.refuse(field, "must be aligned to 16 bytes")
        if view.panel_stride is not None and view.shape[1] > 1 and strides_of(array)[2] != 32:
            self.refuse(field, "must have a stride of 32 between tokens")
        return view

    def count(self, field: str, value: Any, least: int, most: int) -> None:
        if not isinstance(value, int):
            self.refuse(field, f"must be an integer, not {type(value).__name__}", TypeError)
        if not least <= value <= most:
            self.refuse(field, f"must be from {least} to {most}, not {value}")


def _check_tensors(check: Checker, p: Problem) -> tuple[View, View, View]:
    if p.is_interleaved:
        for field in "qkv":
            check.array(field, getattr(p, field), ("i8",), ("heads", "panels", "tokens", 32))
    else:
        batch: tuple[Any, ...] = ("batch",) if p.cu_seqlens_q is None else ()
        check.array("q", p.q, HALVES + _EIGHT_BIT_FLOATS, (*batch, "tokens", "heads", "head_dim"))
        if p.block_table is not None:
            rows: tuple[Any, ...] = ("pages", "page_size")
        elif p.cu_seqlens_k is not None:
            rows = ("tokens",)
        else:
            rows = ("batch" if p.cache_batch_idx is not None else p.q.shape[0], "tokens")
        own = element_of(p.q)
        elements = (own, *_EIGHT_BIT_FLOATS) if own in HALVES else (own,)
        check.array("k", p.k, elements, (*rows, "heads", p.q.shape[-1]))
        check.array("v", p.v, (element_of(p.k),), (*p.k.shape[:-1], "head_dim"))
    options = p.is_interleaved, p.block_table is not None
    q = check.view("q", p.q, p.is_interleaved)
    k, v = check.view("k", p.k, *options), check.view("v", p.v, *options)
    if not k.shape[2] or q.shape[2] % k.shape[2]:
        check.refuse("k", f"has {k.shape[2]} heads, which does not divide the {q.shape[2]} of q")
    return q, k, v


def _check_rules(check: Checker, p: Problem, batch: int, heads: int, key_heads: int) -> None:
    if p.softmax_scale is not None and not 0 < p.softmax_scale < math.inf:
        check.refuse("softmax_scale", f"must be positive and finite, not {p.softmax_scale}")
    if not 0 <= p.softcap < math.inf:
        check.refuse("softcap", f"must be finite and not negative, not {p.softcap}")
    if not 0 <= p.dropout_p < 1:
        check.refuse("dropout_p", f"must be at least 0 and less than 1, not {p.dropout_p}")
    check.count("num_splits", p.num_splits, 0, MAX_SPLITS)
    if p.alibi_slopes is not None:
        check.array("alibi_slopes", p.alibi_slopes, ("fp32",), (heads,), (batch, heads))
    if p.sinks is not None:
        check.array("sinks", p.sinks, ("fp32", *HALVES), (heads,))
    for field in ("q_descale", "k_descale", "v_descale"):
        if (scales := getattr(p, field)) is not None:
            check.array(field, scales, ("fp32",), (), (key_heads,), (batch, key_heads))


def _check_pages(check: Checker, p: Problem, batch: int, page_size: int) -> int:
    """Returns the keys that a sequence has room for."""
    if page_size < 1 or page_size & (page_size - 1):
        check.refuse("k", f"has pages of {page_size} tokens, which is not a power of two")
    for field in ("cache_batch_idx", "cache_leftpad"):
        if getattr(p, field) is not None:
            check.refuse(field, "cannot be used with a paged cache")
    if p.page_starts is None:
        check.indices("block_table", p.block_table, batch, "pages")
    else:
        check.indices("block_table", p.block_table, "pages")
        check.indices("page_starts", p.page_starts, batch + 1)
    table: Array = p.block_table
    return min(table.shape[-1] * page_size, MAX_TOKENS)


def check_problem(p: Problem, appendix: Appendix | None = None, overlap: bool = False) -> Sizes:
    """Looks at no array's contents. `overlap` says that K and V start at the same address."""
    check = Checker(p.names)
    q, k, v = _check_tensors(check, p)
    is_paged = p.block_table is not None
    values_are_keys = (
        v.strides == k.strides and v.shape[3] <= k.shape[3] and p.v_block_table is None and overlap
    )
    if (q.shape[3], v.shape[3]) != LATENT_WIDTHS:
        for field, view in (("q", q), ("v", v)):
            if view.shape[3] > MAX_WIDTH:
                check.refuse(field, f"has heads of size {view.shape[3]}; the most is {MAX_WIDTH}")

    batch, max_queries = q.shape[:2]
    if p.cu_seqlens_q is not None:
        check.indices("cu_seqlens_q", p.cu_seqlens_q, "batch + 1")
        batch = p.cu_seqlens_q.shape[0] - 1
        if batch < 0:
            check.refuse("cu_seqlens_q", "must have at least one entry")
        if p.max_seqlen_q is not None:
            check.count("max_seqlen_q", p.max_seqlen_q, 0, 1 << 62)
            max_queries = min(max_queries, p.max_seqlen_q)
    check.indices("cu_seqlens_k", p.cu_seqlens_k, batch + 1)
    for field in ("seqused_k", "cache_batch_idx", "cache_leftpad"):
        check.indices(field, getattr(p, field), batch)
    capacity = _check_pages(check, p, batch, k.shape[1]) if is_paged else k.shape[1]
    _check_rules(check, p, batch, q.shape[2], k.shape[2])

    appended = 0
    if appendix is not None:
        _check_appendix(check, p, appendix, capacity, values_are_keys)
        appended = appendix.new_k.shape[1]
    if p.cache_seqlen is not None:
        check.count("cache_seqlen", p.cache_seqlen, 0, capacity - appended)
        capacity = p.cache_seqlen + appended
    max_keys = capacity
    if p.max_seqlen_k is not None:
        check.count("max_seqlen_k", p.max_seqlen_k, 0, 1 << 62)
        max_keys = min(capacity, p.max_seqlen_k)
    page_size = k.shape[1] if is_paged else None
    return Sizes(q, k, v, batch, max_queries, max_keys, capacity, page_size, values_are_keys)


def _check_appendix(
    check: Checker, p: Problem, new: Appendix, capacity: int, values_are_keys: bool
) -> None:
    if p.seqused_k is None and p.cache_seqlen is None:
        check.refuse("seqused_k", "must say where the new keys go")
    element, (batch, _, _, width) = (element_of(p.k),), p.q.shape
    check.array("new_k", new.new_k, element, (batch, "tokens", *p.k.shape[2:]))
    check.view("new_k", new.new_k)
    if new.new_v is not None or not values_are_keys:
        check.array("new_v", new.new_v, element, (*new.new_k.shape[:3], p.v.shape[3]))
        check.view("new_v", new.new_v)
    for field in "kv":
        if getattr(p, field).is_read_only:
            check.refuse(field, "is read-only")
    if new.rotary_cos is None and new.rotary_sin is None:
        return
    cos: Array = new.rotary_cos
    check.array("rotary_cos", cos, ("fp32", *HALVES), ("positions", "pairs"))
    check.array("rotary_sin", new.rotary_sin, (element_of(cos),), tuple(cos.shape))
    positions, pairs = cos.shape
    if not 0 < 2 * pairs <= width:
        check.refuse("rotary_cos", f"turns {2 * pairs} elements of heads of size {width}")
    if positions < capacity:
        check.refuse("rotary_cos", f"has {positions} positions, but the cache has {capacity}")
    for field in ("rotary_cos", "rotary_sin"):
        table = getattr(new, field)
        check.dense_rows(field, table)
        if positions > 1 and strides_of(table)[0] != pairs:
            check.refuse(field, "must be contiguous")


def check_parts(outs: Array, lses: Array) -> None:
    check, rows = Checker(), ("tokens", "heads", "head_dim")
    check.array("outs", outs, ("fp32", *HALVES), ("parts", *rows), ("parts", "batch", *rows))
    *leading, tokens, heads, width = outs.shape
    check.array("lses", lses, ("fp32",), (*leading, heads, tokens))
    check.dense_rows("outs", outs)
    if not 1 <= leading[0] <= MAX_SPLITS or not width:
        check.refuse("outs", f"must have 1 to {MAX_SPLITS} parts, and heads that are not empty")


def _lengths_between(check: Checker, field: str, sums: Array, total: int | None) -> list[int]:
    bounds = sums.tolist()
    lengths = [end - start for start, end in zip(bounds, bounds[1:])]
    if bounds[0] < 0 or min(lengths, default=0) < 0:
        check.refuse(field, "must not be negative or decrease")
    if total is not None and bounds[-1] > total:
        check.refuse(field, f"ends at {bounds[-1]}, but there are only {total}")
    return lengths


def _check_within(check: Checker, field: str, entries: list[int], least: int, most: int) -> None:
    for entry in (min(entries, default=least), max(entries, default=least)):
        if entries and not least <= entry <= most:
            check.refuse(field, f"holds {entry}, which is not from {least} to {most}")


def check_contents(p: Problem, sizes: Sizes, appended: int) -> None:
    """Only for the host's arrays, which can be read without waiting for a device."""
    check = Checker(p.names)
    if p.cu_seqlens_q is not None:
        lengths = _lengths_between(check, "cu_seqlens_q", p.cu_seqlens_q, sizes.q.shape[1])
        if max(lengths, default=0) > sizes.max_queries:
            check.refuse("max_seqlen_q", f"is less than a sequence's {max(lengths)} queries")
    outer, lengths = sizes.k.shape[0], [sizes.capacity] * sizes.batch
    table: Array = p.block_table
    if p.page_starts is not None:
        pages = _lengths_between(check, "page_starts", p.page_starts, table.shape[0])
        lasts: Array = p.seqused_k
        used = [last for last, count in zip(lasts.tolist(), pages) if count]
        _check_within(check, "seqused_k", used, 0, sizes.k.shape[1])
        start = int(p.page_starts[0])
        _check_within(
            check, "block_table", table[start : start + sum(pages)].tolist(), 0, outer - 1
        )
        return
    if p.cu_seqlens_k is not None:
        total = sizes.capacity if table is None else None
        lengths = _lengths_between(check, "cu_seqlens_k", p.cu_seqlens_k, total)
        _check_within(check, "cu_seqlens_k", lengths, 0, sizes.capacity)
    if p.seqused_k is not None:
        _check_within(check, "seqused_k", p.seqused_k.tolist(), 0, sizes.capacity - appended)
        lengths = [length + appended for length in p.seqused_k.tolist()]
    if p.max_seqlen_k is not None and max(lengths, default=0) > p.max_seqlen_k:
        check.refuse("max_seqlen_k", f"is less than a sequence's {max(lengths)} keys")
    if p.cache_batch_idx is not None:
        _check_within(check, "cache_batch_idx", p.cache_batch_idx.tolist(), 0, outer - 1)
    if p.cache_leftpad is not None:
        for padding, length in zip(p.cache_leftpad.tolist(), lengths):
            _check_within(check, "cache_leftpad", [padding], 0, length - appended)
    if sizes.page_size and p.v_block_table is None:
        for row, length in zip(table, lengths):
            used = row[: cdiv(length, sizes.page_size)].tolist()
            _check_within(check, "block_table", used, 0, outer - 1)

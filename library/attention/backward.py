"""The programs of the backward pass.

With weights P = exp(S - lse) and delta = sum(dO * O) - d(lse) for each query, the scores' gradient
is dS = P * (dO·V - delta). A program keeps one tile of keys and walks the queries that see it, for
dK and dV. It either adds its share of dQ atomically, or leaves dQ to programs that keep a tile of
queries, which costs two more products and gives the same bits on every run.
"""

import kiln
import kiln.language as tl

from .operands import locate, make_dropout, make_scores, open_tiles, row_pointers
from .schedule import do_work, take_work
from .scores import INFINITY, LOG2_E


def _open_keylike(operand, sequence, head, rows, FORM):
    return open_tiles(operand, sequence, head, FORM.width, (rows, FORM.columns))


def _open_valuelike(operand, sequence, head, rows, FORM):
    return open_tiles(operand, sequence, head, FORM.value_width, (rows, FORM.value_columns))


def _statistics_start(statistics, own, batch, head, FORM):
    """Each sequence has whole tiles of its own, so loads from them are aligned and need no mask."""
    first = own.start + batch * statistics.batch_stride
    return head * statistics.head_stride + (first // FORM.queries + batch) * FORM.queries


def _load_statistic(array, start, count):
    if isinstance(array, tl.tensor):
        return tl.load(array + tl.multiple_of(start, 16) + tl.arange(0, count))
    return array.load([start])


@kiln.jit
def prepare(out, d_out, statistics, sums, lse, d_lse, query_lengths, schedule, FORM):
    """Writes each query's delta and its lse in base 2, and clears the sums that become dQ.

    A row that does not exist or sees nothing gets an infinite lse, which makes its weights zero.
    """
    M: tl.constexpr = FORM.queries
    work = take_work(schedule, tl.program_id(0), query_lengths, M)
    batch, head, row = work.batch, work.head, work.rank * M
    own = locate(query_lengths, batch)
    if (work.rank < work.tiles) & (row < own.length):
        rows = row + tl.arange(0, M)
        result = _open_valuelike(out, own, head, M, FORM).at(row).load().to(tl.float32)
        gradient = _open_valuelike(d_out, own, head, M, FORM).at(row).load().to(tl.float32)
        delta = tl.sum(result * gradient, 1)
        if d_lse is not None:
            delta -= tl.load(row_pointers(d_lse, own, head, rows), rows < own.length, 0.0)
        shift = tl.load(row_pointers(lse, own, head, rows), rows < own.length, -INFINITY)
        at = _statistics_start(statistics, own, batch, head, FORM) + rows
        tl.store(statistics.shifts + at, tl.where(shift == -INFINITY, INFINITY, shift * LOG2_E))
        tl.store(statistics.deltas + at, tl.where(shift == -INFINITY, 0.0, delta))
        if sums is not None:
            zeros = tl.zeros((M, FORM.columns), tl.float32)
            _open_keylike(sums, own, head, M, FORM).at(row).store(zeros)


@kiln.aggregate
class _Block:
    """Where a tile of scores lies. The two offsets broadcast against each other."""

    row: tl.tensor
    rows: tl.tensor
    key: tl.tensor
    keys: tl.tensor
    past: tl.tensor
    length: tl.tensor


@kiln.jit
def _differentiate(products, d_weights, shift, delta, block, scores, dropout):
    """Returns the weights that dropout kept, and the gradient of the scaled products."""
    first = block.past + block.row
    positions = first + block.rows
    adjusted = scores.adjust(products, positions, block.key + block.keys)
    last, end = first + (block.rows.numel - 1), block.key + block.keys.numel
    if scores.hides_any(first, last, block.key, end, block.length):
        adjusted = scores.mask(adjusted, positions, block.key, block.keys, block.length)
    weights = tl.exp2(adjusted * scores.unit() - shift)
    kept = weights
    if dropout is not None:
        keeps = dropout.keeps(block.row, block.rows, block.key, block.keys)
        kept = tl.where(keeps, weights, 0.0)
        d_weights = tl.where(keeps, d_weights * dropout.gain, 0.0)
    d_scores = weights * (d_weights - delta)
    if scores.softcap is not None:
        saturation = scores.saturation(products)
        d_scores *= 1 - saturation * saturation
    return kept, d_scores


@kiln.jit
def _key_tile(work, inputs, statistics, sums, dk, dv, query_lengths, key_lengths, rules, FORM):
    """The scores are transposed here, so that they feed both products straight from registers."""
    M: tl.constexpr = FORM.queries
    N: tl.constexpr = FORM.keys
    q, k, v, d_out = inputs
    batch, key_head, at = work.batch, work.head, work.rank * N
    own, seen = locate(query_lengths, batch), locate(key_lengths, batch)
    if (work.rank < work.tiles) & (at < seen.length):
        key = _open_keylike(k, seen, key_head, N, FORM).at(at).load()
        value = _open_valuelike(v, seen, key_head, N, FORM).at(at).load()
        past = seen.length - own.length
        start = 0 if rules.right is None else tl.maximum(at - rules.right - past, 0)
        end = own.length
        if rules.left is not None:
            end = tl.minimum(at + N + rules.left - past, end)
        rows, keys = tl.arange(0, M)[None, :], tl.arange(0, N)[:, None]

        d_key = tl.zeros((N, FORM.columns), tl.float32)
        d_value = tl.zeros((N, FORM.value_columns), tl.float32)
        for head in range(key_head * FORM.group, (key_head + 1) * FORM.group):
            queries = _open_keylike(q, own, head, M, FORM)
            gradients = _open_valuelike(d_out, own, head, M, FORM)
            first = _statistics_start(statistics, own, batch, head, FORM)
            scores = make_scores(rules, batch, head, key_head)
            dropout = make_dropout(rules, batch, head, FORM.heads)
            for row in range(start // M * M, end, M):
                query, gradient = queries.at(row).load(), gradients.at(row).load()
                products, d_weights = tl.dot(key, query.T), tl.dot(value, gradient.T)
                shift = _load_statistic(statistics.shifts, first + row, M)[None, :]
                delta = _load_statistic(statistics.deltas, first + row, M)[None, :]
                block = _Block(row, rows, at, keys, past, seen.length)
                weights, d_scores = _differentiate(
                    products, d_weights, shift, delta, block, scores, dropout
                )
                d_scores = d_scores.to(key.dtype)
                d_value = tl.dot(weights.to(key.dtype), gradient, d_value)
                d_query = None if sums is None else tl.dot(d_scores.T, key)
                d_key = tl.dot(d_scores, query, d_key)  # runs while dQ leaves
                if sums is not None:
                    _open_keylike(sums, own, head, M, FORM).at(row).add(d_query)

        if rules.seed is not None:
            d_value *= rules.gain
        _open_keylike(dk, seen, key_head, N, FORM).at(at).store(d_key * rules.scale)
        _open_valuelike(dv, seen, key_head, N, FORM).at(at).store(d_value)


@kiln.jit
def key_gradients(
    inputs, statistics, sums, dk, dv, query_lengths, key_lengths, rules, schedule, FORM
):
    arguments = (inputs, statistics, sums, dk, dv, query_lengths, key_lengths, rules)
    do_work(_key_tile, arguments, schedule, key_lengths, FORM.keys, 1, FORM)


@kiln.jit
def query_gradients(inputs, statistics, dq, query_lengths, key_lengths, rules, schedule, FORM):
    M: tl.constexpr = FORM.kept_queries
    N: tl.constexpr = FORM.walked_keys
    q, k, v, d_out = inputs
    work = take_work(schedule, tl.program_id(0), query_lengths, M)
    batch, head = work.batch, work.head
    key_head, row = head // FORM.group, (work.tiles - 1 - work.rank) * M
    own, seen = locate(query_lengths, batch), locate(key_lengths, batch)
    if (work.rank < work.tiles) & (row < own.length):
        query = _open_keylike(q, own, head, M, FORM).at(row).load()
        gradient = _open_valuelike(d_out, own, head, M, FORM).at(row).load()
        rows, keys = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
        own_rows = _statistics_start(statistics, own, batch, head, FORM) + row + rows
        shift = tl.load(statistics.shifts + own_rows, row + rows < own.length, INFINITY)
        delta = tl.load(statistics.deltas + own_rows, row + rows < own.length, 0.0)
        scores = make_scores(rules, batch, head, key_head)
        dropout = make_dropout(rules, batch, head, FORM.heads)
        past = seen.length - own.length
        start, end = scores.keys_seen(past + row, past + row + M - 1, seen.length)

        d_query = tl.zeros((M, FORM.columns), tl.float32)
        for at in range(start // N * N, end, N):
            key = _open_keylike(k, seen, key_head, N, FORM).at(at).load()
            value = _open_valuelike(v, seen, key_head, N, FORM).at(at).load()
            products, d_weights = tl.dot(query, key.T), tl.dot(gradient, value.T)
            block = _Block(row, rows, at, keys, past, seen.length)
            _, d_scores = _differentiate(products, d_weights, shift, delta, block, scores, dropout)
            d_query = tl.dot(d_scores.to(key.dtype), key, d_query)
        _open_keylike(dq, own, head, M, FORM).at(row).store(d_query * rules.scale)


@kiln.jit
def finish(sums, dq, query_lengths, scale, schedule, FORM):
    """Scales the sums, and rounds them to dQ."""
    M: tl.constexpr = FORM.queries
    work = take_work(schedule, tl.program_id(0), query_lengths, M)
    own, row = locate(query_lengths, work.batch), work.rank * M
    if work.rank < work.tiles:
        total = _open_keylike(sums, own, work.head, M, FORM).at(row).load()
        _open_keylike(dq, own, work.head, M, FORM).at(row).store(total * scale)

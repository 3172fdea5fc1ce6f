"""Run-time control flow. Each function is also plain Python, which is the oracle."""

import itertools
from typing import NamedTuple

import kiln
import kiln.language as tl
import numpy as np
import pytest
from language.snippets import check


@kiln.jit
def apply_to_pairs(pairs, out, function: tl.constexpr):
    i = tl.program_id(0)
    tl.store(out + i, function(tl.load(pairs + 2 * i), tl.load(pairs + 2 * i + 1)))


CASES = []


def case(function):
    CASES.append(kiln.jit(function))
    return CASES[-1]


@case
def both_arms_bind(a, b):
    if a < b:
        x = a
    elif a == b:
        x = 100
    else:
        x = b * 2
    return x


@case
def early_returns(a, b):
    if a < 0:
        return -1
    x = a + b
    if x > 5:
        if b > 3:
            return x
        x += 10
    else:
        y = x * 3
        if y == 6:
            return 7
    return x * 2


@case
def breaks(a, b):
    total = 0
    for i in range(a):
        if i == b:
            break
        total += i + 1
    return total


@case
def continues(a, b):
    total = 0
    for i in range(a):
        if i == b:
            continue
        total = total * 2 + i
    return total


@case
def every_exit_at_once(a, b):
    total = 0
    for i in range(8):
        total += 1
        if i < a:
            if i == b:
                return total + 1000
            if i > 3:
                break
            continue
        total += 10
    return total


@case
def exits_from_nested_loops(a, b):
    total = 0
    for i in range(4):
        for j in range(5):
            if j == a:
                break
            if i * j == b + 3:
                return -total
            total += i + j
        if total > 25:
            break
        total += 1
    return total


@case
def loop_variable_outlives_loop(a, b):
    i = 77
    for i in range(a):
        if i > b:
            break
    return i


@case
def run_time_step(a, b):
    total = 0
    if b != 0:
        for i in range(a, 1 - a, b):
            total = total * 3 + i
    return total


@case
def run_time_step_with_break(a, b):
    total = 0
    if b != 0:
        for i in range(a, -a, b):
            if i == 1:
                break
            total = total * 3 + i
    return total


@case
def constant_negative_step(a, b):
    total = 0
    step = -2
    for i in range(a, b, step):
        total = total * 3 + i
    for i in range(b, a, -1):
        total += i
    return total


@case
def plain_while(a, b):
    steps = 0
    while a < b:
        a += 2
        steps += 1
    return steps * 10 + a


@case
def endless_while(a, b):
    while True:
        a += 1
        if a == 3:
            continue
        if a > b:
            break
        b -= 1
    return a * 10 + b


@case
def while_that_returns(a, b):
    while a < 6:
        if a == b:
            return 50
        a += 2
    return a


@case
def while_with_walrus(a, b):
    while (gap := b - a) > 0:
        a += gap - 1 if gap > 2 else 1
    return a


@case
def unrolled_loop_with_exits(a, b):
    total = 0
    for k in (1, 2, 3, 4):
        if k == a:
            continue
        if k == b:
            break
        if k + a == 7:
            return -k
        total = total * 10 + k
    return total


@case
def swaps_in_a_loop(a, b):
    for _ in range(3):
        a, b = b, a + b
    return a * 100 + b


@case
def tuple_as_state(a, b):
    state = (a, (b, 1))
    for i in range(a):
        if i == b:
            state = (state[1][0], (state[0], i))
        else:
            state = (state[0] + state[1][1], state[1])
    return state[0] * 100 + state[1][0] * 10 + state[1][1]


@case
def list_items_as_state(a, b):
    counts = [0, 0]
    for i in range(a):
        if i < b:
            counts[0] += i
        else:
            counts[1] += 1
    return counts[0] * 10 + counts[1]


class Span(NamedTuple):
    low: int
    high: int


@case
def named_tuple_as_state(a, b):
    span = Span(a, high=b)
    while span.low < span.high:
        span = Span(span.low + 1, span.high - 2)
    return span.low * 10 + span.high


@case
def chained_comparisons(a, b):
    x = 1 if 0 <= a < b <= 4 else 2
    if a in (1, 3) and b not in (2, 3):
        x += 10
    if not (a == 2 or b == 2):
        x += 100
    return x


@case
def zips_and_enumerates(a, b):
    total = 0
    for i, (x, y) in enumerate(zip((a, b, a + b), (b, 2, a)), 1):
        total += i * x * y
    first, *rest = [x * 2 for x in (a, b, total) if x is not None]
    return first + sum(rest)


@case
def powers_and_lambdas(a, b):
    scaled = lambda x, by=b: x * by + a  # noqa: E731
    return scaled(a**3) + scaled(b**0, by=2) + (a + b) ** 5


@case
def ternary_of_tuples(a, b):
    low, high = (a, b) if a < b else (b, 9)
    return low * 10 + high + min(a, b, 2) - max(a, 1) + abs(b)


PAIRS = list(itertools.product(range(-3, 8), repeat=2))


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_agrees_with_python(function):
    out = np.zeros(len(PAIRS), np.int32)
    apply_to_pairs[(len(PAIRS),)](np.array(PAIRS, np.int32), out, function, num_warps=1)
    assert out.tolist() == [function.fn(a, b) for a, b in PAIRS]


def test_a_constant_that_a_loop_changes_becomes_a_run_time_value():
    @kiln.jit
    def halve(out, n, UNTOUCHED: tl.constexpr):
        steps = 0
        while n > 0:
            n = n // 2
            steps += 1
            if UNTOUCHED > 100:
                UNTOUCHED = 0
        tl.store(out + tl.arange(0, UNTOUCHED), steps)

    for n in (1, 9):  # an argument of 1 is a constant
        out = np.zeros(4, np.int32)
        halve[(1,)](out, n, 4)
        assert (out == n.bit_length()).all()


def test_the_test_of_a_while_is_not_run_after_break():
    @kiln.jit
    def count_positive(x, out, n):
        i = 0
        while tl.load(x + i) > 0:
            i += 1
            if i == n:
                break
        tl.store(out, i)

    out = np.zeros(1, np.int32)
    count_positive[(1,)](np.ones(5, np.int32), out, 5)
    assert out[0] == 5


def test_tiles_leave_a_loop_by_return():
    @kiln.jit
    def first_row_over(x, rows, limit):
        for row in range(rows):
            values = tl.load(x + row * 64 + tl.arange(0, 64))
            if tl.sum(values) > limit:
                return values, row
        return tl.zeros([64], tl.int32), -1

    @kiln.jit
    def kernel(x, out, rows, limit):
        values, row = first_row_over(x, rows, limit)
        tl.store(out + tl.arange(0, 64), values + row)

    x, out = np.arange(5 * 64, dtype=np.int32).reshape(5, 64), np.zeros(64, np.int32)
    kernel[(1,)](x, out, 5, int(x[2].sum()))
    assert (out == x[3] + 3).all()
    kernel[(1,)](x, out, 5, 1 << 30)
    assert (out == -1).all()


def test_an_unsigned_loop_counts_down_to_zero():
    @kiln.jit
    def kernel(out, n):
        total = 0
        for i in range(n.to(tl.uint32), 0, -2):
            total += i.to(tl.int32)
        tl.store(out, total)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 7)
    assert out[0] == 7 + 5 + 3 + 1


def test_a_lambda_combines():
    @kiln.jit
    def kernel(x, out):
        values = tl.load(x + tl.arange(0, 128))
        tl.store(out, tl.reduce(values, 0, lambda a, b: a if a > b else b))

    x, out = np.random.default_rng(0).permutation(128).astype(np.int32), np.zeros(1, np.int32)
    kernel[(1,)](x, out)
    assert out[0] == 127


@pytest.mark.parametrize("exponent", [0, 1, 2, 7, -2, 0.5, 2.5])
def test_powers_of_a_float_tile(exponent):
    @kiln.jit
    def kernel(x, EXPONENT: tl.constexpr):
        pointers = x + tl.arange(0, 32)
        tl.store(pointers, tl.load(pointers) ** EXPONENT)

    x = np.linspace(0.25, 3, 32, dtype=np.float32)
    expected = x.astype(np.float64) ** exponent
    kernel[(1,)](x, exponent)
    np.testing.assert_allclose(x, expected, rtol=2e-6)


def test_integer_powers_at_run_time():
    x = np.array([-3, -1, 0, 1, 2, 7], np.int32)
    for n in (0, 1, 10):
        check("x**n, 2**n", (x**n, np.int32(2**n)), x=x, n=np.int32(n))
    check("x**n", np.array([0, -1, 0, 1, 0, 0], np.int32), x=x, n=np.int32(-3))

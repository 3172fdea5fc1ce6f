"""Compile-time values behave as in Python."""

import math
import random

import pytest
from kernel_files import run

EXPRESSIONS = """
-7 // 2, -7 % 2, 7 // -2, 7 % -2, 7 / 2, 2**-1, 0**0, divmod(-7, 2)
-7.5 // 2, -7.5 % 2, 7.5 % -2, 1e308 * 10, -0.0, 0.1 + 0.2, 1e16, 1.5e-7, 123456.789, 100.0
True + True, True & False, True | 2, ~True, -False, not 3, +True
1 << 100, -(1 << 200) >> 190, 2**128 - 1 & -(2**64), 10**30 // -7, 10**30 % -7, ~(2**130)
0xFFFF_FFFF_FFFF_FFFF_FFFF_FFFF_FFFF_FFFF_FF, (2 - 2**-23) * 2**127, float(2**1023 + 1), int(1e40)
2**53 + 1 == 2.0**53, 2**53 + 1 > 2.0**53, 2**1500 > 1e308, float("nan") != float("nan"), 1 == 1.0
1 < 2 < 3, 1 < 3 < 2, 2 in (1, 2), 3 not in [1, 2], "b" in "abc", None is None, 1 is not None
0 or "x", 1 and None, () or 0, 3 and 4, "yes" if () else "no"
int(2.9), int(-2.9), int("-42"), float("-inf"), float("1e3"), bool(""), round(2.5), round(3.5)
min(3, 1, 2), max([1, 2.5]), abs(-3), sum((1, 2, 3)), any([0, 1]), all([]), len("naïve")
(1, 2) + (3,), [0] * 3, 2 * (1,), (1, 2, 3, 4)[::-2], (1, 2, 3)[-1], [1, 2, 3][5:], (1, 2) < (1, 3)
[i * j for i in range(3) for j in (1, 10) if i], tuple(x for x in "ab"), sorted((3, 1, 2))
list(zip((1, 2), "abc")), list(enumerate("ab", 5)), tuple(reversed((1, 2))), (1, 2, 1).count(1)
{"a": 1, **{"b": 2}}, {"a": 1}["a"], dict(a=1).get("b", 7), {k: 1 for k in "xy"}, (*(1, 2), 3)
f"{3}x{'a'!r} {2.5:.3f} {7:>4} {7:03d} {255:#x} {-5:+06} {'s':*^5} {None} {(1,)}"
"ab" * 2 + "c", "hello"[1:4], "a" < "b", "fp8e5".startswith("fp8"), "Ab".upper(), "-".join("xy")
(255).bit_length(), isinstance(True, int), isinstance(1.0, (int, str)), hasattr((), "nothing")
math.pi, math.log2(8), math.ceil(2.1), math.sqrt(2), math.prod((2, 3)), math.gcd(12, -18)
(lambda a, *rest, b=2, **more: (a, rest, b, more))(1, 2, 3, c=4)
""".strip().splitlines()


def printed(tmp_path, capsys, expressions):
    run(tmp_path, "\n".join(f"tl.static_print(repr(({line})))" for line in expressions))
    return capsys.readouterr().out.splitlines()


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_expressions_agree_with_python(tmp_path, capsys):
    expected = [repr(eval(line, {"math": math})) for line in EXPRESSIONS]
    assert printed(tmp_path, capsys, EXPRESSIONS) == expected


def test_integers_of_any_width_agree_with_python(tmp_path, capsys):
    generator = random.Random(0)

    def operand():
        bits = generator.choice([3, 31, 63, 64, 65, 127, 128, 129, 300])
        magnitude = generator.choice([generator.getrandbits(bits) | 1, 2**bits, 2**bits - 1])
        return f"({generator.choice('+-')}{magnitude})"

    operators = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "=="]
    lines = [f"{operand()} {generator.choice(operators)} {operand()}" for _ in range(300)]
    lines += [f"{operand()} {op} {generator.randrange(140)}" for op in ("<<", ">>") * 30]
    lines += [f"float({operand()})" for _ in range(30)]
    assert printed(tmp_path, capsys, lines) == [repr(eval(line)) for line in lines]


def test_a_plain_assignment_makes_a_run_time_value(tmp_path):
    body = """
        plain = -7
        CONSTANT: tl.constexpr = -7
        DECLARED: tl.constexpr
        DECLARED, other = -7, -7
        for i, value in enumerate((plain, CONSTANT, DECLARED, other)):
            tl.store(out + i, value // 2)
    """
    assert run(tmp_path, body)[:4].tolist() == [-3, -4, -4, -3]


def test_python_computes_for_the_kernel(tmp_path):
    outside = """
        SIZES = tl.constexpr({"small": 3, "large": 9})

        @kiln.constexpr_function
        def padded(size):
            return 1 << (size - 1).bit_length()

        @kiln.jit
        def width(name: tl.constexpr = "large"):
            return padded(SIZES[name])
    """
    body = "tl.store(out + tl.arange(0, width()), math.floor(math.exp(2)))"
    assert run(tmp_path, body, outside).tolist() == [7] * 16 + [0] * 48


AGGREGATE = """
    @kiln.aggregate
    class Counter:
        count: tl.tensor
        STEP: tl.constexpr

        @kiln.jit
        def next(self):
            return Counter(self.count + self.STEP, self.STEP)

        @kiln.jit
        def __getitem__(self, i):
            return self.count * 100 + i
"""


def test_an_aggregate_is_loop_state(tmp_path):
    body = """
        counter = Counter(n, 3)
        for i in range(n):
            if i != 2:
                counter = counter.next()
        tl.store(out + tl.arange(0, counter.STEP), counter[7])
    """
    assert run(tmp_path, body, AGGREGATE)[:4].tolist() == [1707, 1707, 1707, 0]


def test_a_method_in_python_may_change_its_value(tmp_path):
    outside = """
        class Total(tl.core.base_value):
            @tl.core.builtin
            def __init__(self, value, _semantic=None):
                self.value = value

            @tl.core.builtin
            def add(self, more, _semantic=None):
                self.value = self.value.__add__(more, _semantic=_semantic)
    """
    body = """
        total = Total(n)
        for i in range(n):
            if i > 1:
                total.add(i)
        tl.store(out, total.value)
    """
    assert run(tmp_path, body, outside)[0] == 5 + 2 + 3 + 4

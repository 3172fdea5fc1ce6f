"""A wrong program is an error at its place, and only when compilation reaches it."""

import kiln
import pytest
from kernel_files import run, source_with

# The place is marked with `<>`.
WRONG = [
    ("tl.store(out, <>missing)", "missing is not defined"),
    ("x = <>tl.no_such_thing(1)", "has no attribute 'no_such_thing'"),
    ("total = n\nx = <>totla", "did you mean 'total'?"),
    ("x = <>tl.laod(out)", "did you mean 'load'?"),
    ("x = <>tl.cumsun(n)", "did you mean 'cumsum'?"),
    ("x = <>slice(3).sotp", "did you mean 'stop'?"),
    ("x = <>out[1]", "with tl.load"),
    ("x = <>n.size_of", "'tensor' object has no attribute 'size_of'"),
    ("x = <>tl.arange(0)", "missing its argument 'end'"),
    ("x = <>tl.arange(0, 4, 5, 6, 7)", "positional arguments but 5 were given"),
    ("x = <>tl.load(out, msk=None)", "keyword argument 'msk'\nhint: it takes pointer, mask,"),
    ("x = <>tl.load(out, pointer=out)", "multiple values for argument 'pointer'"),
    ("size = 4\nx = <>tl.arange(0, size)", "tl.constexpr"),
    ("x = <>n(3)", "cannot be called"),
    ("x = <>'a' + 1", "unsupported operand types for +: 'str' and 'int'"),
    ("x = <>-None", "unary -: 'NoneType'"),
    ("x = 1 + (<>3 // 0)", "division by zero"),
    ("x = <>1 << -1", "negative shift count"),
    ("x = <>(1, 2)[2]", "index 2 is out of range"),
    ("x = <>(1, 2)[n]", "compile-time integer"),
    ("<>a, b = 1, 2, 3", "cannot unpack 3 values into 2 targets"),
    ("<>a, b = n", "not iterable"),
    ("X: tl.constexpr = 1\n<>X: tl.constexpr = 2", "constexpr cannot be reassigned"),
    ("<>n.shape = 3", "attribute assignment is not supported"),
    ("<>if tl.arange(0, 4) > n:\n    pass", "more than one value is ambiguous"),
    ("if n > 2:\n    x = 1\ntl.store(out, <>x)", "only one arm of the branch on line"),
    ("for i in range(n):\n    x = i\ntl.store(out, <>x)", "first assigned inside the loop"),
    ("x = None\nfor i in range(n):\n    x = i\ntl.store(out, <>x)", "changes it from None"),
    ("x = None\nif n > 2:\n    x = n\ny = <>x is None", "either a run-time int32 or None"),
    ("<>if n > 2:\n    x = 1\nelse:\n    x = 1.0", "Mismatched type for x"),
    ("x = <>n if n > 2 else tl.arange(0, 4)", "inconsistent types"),
    ("x = 0\n<>for i in range(n):\n    x += 0.5", "initial type int32 but is re-assigned to fp32"),
    ("x = 0\n<>while x < n:\n    x += tl.arange(0, 4)", "Loop-carried variable x"),
    ("<>for i in range(0.5):\n    pass", "must all be ints"),
    ("<>for i in range(0, n, 0):\n    pass", "must not be zero"),
    ("<>for i in range(tl.arange(0, 4)):\n    pass", "must be scalars"),
    ("<>for i in tl.static_range(n):\n    pass", "needs compile-time integers"),
    ("<>for i in range(n):\n    pass\nelse:\n    pass", "'else' after a loop"),
    ("<>raise ValueError(f'{2 + 2} is even')", "ValueError': 4 is even"),
    ("<>def inner():\n    pass", "nested function definitions"),
    ("<>try:\n    pass\nfinally:\n    pass", "'try' is not supported"),
    ("<>import os", "'import' is not supported"),
    ("x = <>{1, 2}", "a set is not supported"),
    ("<>tl.static_assert(n > 0)", "could not be determined at compile-time"),
    ("x = tl.arange(0, 8)\ny = <>x[8]", "out of range"),
    ("x = tl.arange(0, 8)\ny = <>x[1, 2]", "no dimension left"),
    ("x = tl.arange(0, 8)\n<>x[:3] = x[:4]", "to a slice of shape"),
    ("t = (1, 2)\n<>t[0] = 3", "cannot assign to an item"),
    ("p = tl.make_block_ptr(out, [n], [1], [0], [4], [0])\n<>p.advance([4])", "not being used"),
    ("x = <>n**-1", "not negative"),
    ("x = <>math.sqrt(-1)", "math"),
]


@pytest.mark.parametrize("body, cause", WRONG)
def test_reports_the_place_and_cause(tmp_path, body, cause):
    with pytest.raises(kiln.CompilationError) as caught:
        run(tmp_path, body.replace("<>", ""))
    lines = source_with(body).splitlines()
    number, line = next((i, line) for i, line in enumerate(lines, 1) if "<>" in line)
    error = caught.value
    assert cause in error.error_message
    assert (error.path, error.line) == (str(tmp_path / "kernels.py"), number)
    assert error.column == line.index("<>") + 1
    assert f"{line.replace('<>', '')}\n{' ' * line.index('<>')}^" in str(error)


def test_code_that_is_not_reached_may_be_wrong(tmp_path):
    wrong = "\n".join(body.replace("<>", "") for body, _ in WRONG).replace("\n", "\n    ")
    body = f"tl.static_assert(True, missing.name)\nif 1 > 2:\n    {wrong}\n"
    body += "tl.store(out, 1 or missing)\nreturn\nmissing()"
    assert run(tmp_path, body)[0] == 1


def test_a_report_shows_the_chain_of_calls(tmp_path):
    helpers = """
        @kiln.jit
        def inner(x):
            return x + missing

        @kiln.jit
        def outer(x):
            return 2 * inner(x)
    """
    with pytest.raises(kiln.CompilationError) as caught:
        run(tmp_path, "tl.store(out, outer(n))", helpers)
    report = str(caught.value)
    quoted = ["return x + missing", "return 2 * inner(x)", "tl.store(out, outer(n))"]
    assert [report.index(line) for line in quoted] == sorted(map(report.index, quoted))


def test_returns_must_agree(tmp_path):
    helper = """
        @kiln.jit
        def pick(n):
            if n > 2:
                return tl.arange(0, 4)
            return tl.arange(0, 8)
    """
    with pytest.raises(
        kiln.CompilationError, match=r"Return type mismatch.*int32\[4\].*int32\[8\]"
    ):
        run(tmp_path, "pick(n)", helper)


def test_a_result_that_must_be_used_is_named_as_it_was_called(tmp_path):
    helper = """
        class Tools:
            @staticmethod
            @kiln.must_use_result
            @kiln.constexpr_function
            def two():
                return 2
    """
    with pytest.raises(kiln.CompilationError, match="The result of Tools.two is not being used"):
        run(tmp_path, "Tools.two()", helper)


def test_a_failed_static_assertion_has_its_own_class(tmp_path):
    with pytest.raises(kiln.compiler.errors.CompileTimeAssertionFailure, match="3 is odd"):
        run(tmp_path, "N: tl.constexpr = 3\ntl.static_assert(N % 2 == 0, f'{N} is odd')")

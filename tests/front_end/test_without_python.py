"""The built-in host reads a file as Python would. Python, on the same file, is the oracle."""

import textwrap

import pytest
from kernel_files import command, run, run_without_python, save, source_with

PROGRAMS = {
    "rebound globals": (
        """
        SIZE = 2
        SIZE = SIZE * 3
        if SIZE > 5:
            SIZE += 1
        TABLE = [1]
        for k in range(3):
            TABLE = TABLE + [k * SIZE]
        TABLE.append(9)
        TABLE[0] = 4
        FIRST, TABLE = tl.constexpr(SIZE), tl.constexpr(tuple(TABLE))
        if __name__ == "__main__":
            FIRST = 0
        """,
        "for i, x in enumerate((FIRST, *TABLE)):\n    tl.store(out + i, x)",
    ),
    "constexpr functions": (
        """
        @kiln.constexpr_function
        def factors(n, found=()):
            primes, p = [], 2
            while n > 1:
                if n % p:
                    p += 1
                    continue
                primes.append(p)
                n //= p
            return tuple(primes) + found
        """,
        """
        for i, p in enumerate(factors(360, found=(kiln.cdiv(7, 2), kiln.next_power_of_2(33)))):
            tl.store(out + i, p * n + int(math.log2(1024)))
        """,
    ),
    "aggregates": (
        """
        @kiln.aggregate
        class Base:
            value: tl.tensor
            STEP: tl.constexpr = 2

            @kiln.jit
            def advanced(self):
                return self.value + self.STEP

        @kiln.aggregate
        class Pair(Base):
            other: tl.tensor

            @kiln.constexpr_function
            def __init__(self, value, other):
                self.other = other
                self.STEP = tl.constexpr(7)
                self.value = value

            @staticmethod
            @kiln.jit
            def of(x):
                return Pair(x, x + 1)
        """,
        """
        pair = Pair.of(n)
        for i in range(n):
            pair = Pair(pair.advanced(), pair.other + Base(i).advanced())
        tl.store(out, pair.value)
        tl.store(out + 1, pair.other + isinstance(pair, Pair))
        """,
    ),
    "named tuples": (
        """
        import collections
        from typing import NamedTuple

        Point = collections.namedtuple("Point", "x, y")

        class Box(NamedTuple):
            corner: Point
            size: int = 3
        """,
        "box = Box(Point(n, y=2))\ntl.store(out, box.corner.x * 100 + box[0][1] * 10 + box.size)",
    ),
    "closures and defaults": (
        """
        def make_adder(amount):
            AMOUNT = tl.constexpr(amount)

            @kiln.jit
            def add(x, times: tl.constexpr = amount + 1):
                return x + AMOUNT * times

            return add

        add_three = make_adder(3)
        """,
        "tl.store(out, add_three(n) * 100 + add_three(n, times=2))",
    ),
    "host code beside the kernel": (
        """
        import numpy as np
        from numpy import linalg

        try:
            from kiln.language import maximum as larger
        except ImportError:
            larger = None

        UNUSED = linalg.norm(np.ones(4))
        np.random.default_rng(0)
        """,
        "tl.store(out, larger(n, 9))",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_python(tmp_path, name):
    outside, body = PROGRAMS[name]
    expected = run(tmp_path, body, outside)
    out, report = run_without_python(tmp_path / "kernels.py")
    assert out is not None, report
    assert expected.any() and out.tolist() == expected.tolist()


def test_imports_find_source_files(tmp_path):
    adder = "import triton\n@triton.jit\ndef add_{0}(x):\n    return x + {0}\n"
    save(tmp_path / "package/__init__.py", "from .inner.one import *\nfrom . import circle")
    save(tmp_path / "package/circle.py", "from package import *\n" + adder.format(10000))
    save(tmp_path / "package/ten.py", adder.format(10))
    save(tmp_path / "package/inner/__init__.py", "")
    save(tmp_path / "package/inner/one.py", adder.format(1))
    save(tmp_path / "package/inner/hundred.py", adder.format(100))
    save(tmp_path / "package/inner/beside.py", adder.format(1000))
    imports = """
        import beside, package.ten
        from .. import add_1, circle
        from package.inner.hundred import add_100 as more
    """
    body = "tl.store(out, circle.add_10000(beside.add_1000(more(package.ten.add_10(add_1(n))))))"
    path = save(tmp_path / "package/inner/kernels.py", source_with(body, imports))
    out, report = run_without_python(path)
    assert out is not None, report
    assert out[0] == 11116


def test_tuning_decorators_are_passed_over(tmp_path):
    source = source_with("tl.store(out, n)", "import torch").replace(
        "@kiln.jit", "@kiln.autotune(torch.configs(), key=[])\n@kiln.jit(debug=torch.debug)"
    )
    assert run_without_python(save(tmp_path / "kernels.py", source))[0][0] == 5


@pytest.mark.parametrize(
    "outside, body, cause",
    [
        ("import torch", "torch.finfo(1)", "'torch' cannot be used without Python"),
        ("from lost import f", "f(1)", "'lost.f' cannot be used without Python"),
        ("def spin():\n    while True:\n        pass", "spin()", "over the limit"),
        ("A = B\nB = 1", "A", "B is not defined"),
    ],
)
def test_errors_name_the_cause(tmp_path, outside, body, cause):
    out, report = run_without_python(save(tmp_path / "kernels.py", source_with(body, outside)))
    assert out is None
    assert cause in report and "kernels.py:" in report


SHOWS_ARGUMENTS = """
    import kiln.language as tl
    from kiln import jit

    LARGE = 64

    @jit
    def kernel(a, b: tl.constexpr, c=3):
        tl.static_print(a, repr(b), c, sep=" | ")
"""


@pytest.mark.parametrize(
    "signature, shown",
    [
        ("*fp32:16, 4", "pointer<fp32> | 4 | 3"),
        ("(i32, (*kbf16, 2),), 'a, b', c=u8", "(int32, (const_pointer<bf16>, 2)) | 'a, b' | uint8"),
        ("b=(LARGE // 2, tl.int8), a=None, c=(1 + 2) * 2", "None | (32, int8) | 6"),
        ("i32", "no item for the parameter 'b'"),
        ("i32, i32", "'b' is a constexpr"),
        ("i32, 1, 2, 3", "more items than the 3 parameters"),
        ("i32, 1, a=i32", "gives 'a' twice"),
        ("i32, 1, d=1", "no parameter 'd'"),
        ("*fp33, 1", "'*fp33' is not a type"),
        ("i32:x, 1", "must be a positive integer"),
        ("tensordesc<fp16>, 1", "is not a type"),
    ],
)
def test_signatures(tmp_path, signature, shown):
    path = save(tmp_path / "kernels.py", textwrap.dedent(SHOWS_ARGUMENTS))
    done = command("compile", f"{path}:kernel", "--signature", signature, "--emit", "ir")
    assert shown in done.stdout + done.stderr
    assert done.returncode == (0 if " | " in shown else 2)

"""Excess meets a stated limit, and what is merely large compiles."""

import resource
import subprocess

import kiln
import numpy as np
import pytest
from kernel_files import BUILD, load, run, save, source_with

RECURSIVE = "@kiln.jit\ndef forever(x):\n    return forever(x + 1)\n"
WIDE = "@kiln.jit\ndef wide(x, N: tl.constexpr):\n    return wide((x, x), N - 1) if N else x\n"
DEEP = "@kiln.jit\ndef deep(x, N: tl.constexpr):\n    return deep((x,), N - 1) if N else x\n"
BRANCHING = """
    @kiln.jit
    def nest(n, N: tl.constexpr):
        if n > N:
            if n != 2 * N:
                nest(n, N + 1)
"""
SPINNING = "for i in tl.static_range(9999):\n    for j in tl.static_range(9999):\n        "
EXCESSIVE = [
    ("forever(n)", RECURSIVE, "the depth of calls"),
    ("nest(n, 0)", BRANCHING, "the nesting of run-time branches"),
    ("wide(n, 40)", WIDE, "the number of items"),
    ("deep(n, 150)", DEEP, "the nesting of tuples"),
    ("x = (0,) * 10**12", "", "the number of items"),
    ("x = 'ab' * 2**40", "", "the number of items"),
    ("x = 3**3**30", "", "bits in a compile-time integer"),
    ("x = 1 << 10**30", "", "bits in a compile-time integer"),
    ("for i in tl.static_range(10**18):\n    pass", "", "the length of an unrolled range"),
    (SPINNING + "pass", "", "the number of steps"),
    (SPINNING + "tl.store(out + j, n * i + j)", "", "operations in the unrolled kernel"),
]


@pytest.mark.parametrize("body, outside, limit", EXCESSIVE)
def test_excess_meets_a_stated_limit(tmp_path, body, outside, limit):
    with pytest.raises(kiln.CompilationError, match=rf"kernels.py.*{limit}.* limit of \d+"):
        run(tmp_path, body, outside)
    assert run(tmp_path, "tl.store(out, n)")[0] == 5


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


HUGE_TILE = "x = tl.load(out + tl.arange(0, 1 << 20))\n"
REFUSED_FILES = {
    "invalid syntax": "x = = 1",
    "nests deeper than the limit of 600": "x = " + " + ".join("n" * 1000),
    "brackets nest deeper than the limit": "x = " + "(" * 1000 + "n" + ")" * 1000,
    "longer than the limit of 4 MB": "#" * (5 << 20),
    "maximum tensor size of 1048576": "x = tl.arange(0, 1 << 21)",
    "one thread computes is over the limit": HUGE_TILE + "tl.store(out, tl.sum(tl.sort(x)))",
}


@pytest.mark.parametrize("cause", REFUSED_FILES)
def test_the_command_refuses_within_2_gb(tmp_path, cause):
    path = save(tmp_path / "kernels.py", source_with(REFUSED_FILES[cause]))
    arguments = [BUILD / "kiln", "compile", f"{path}:kernel", "--signature", "*i32, i32"]
    done = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=limit_memory)
    assert done.returncode == 1
    assert cause in done.stderr and f"{path}:" in done.stderr


@pytest.mark.parametrize("header", ["for i{} in range(n - 4):", "while x != {} - 99:"])
def test_nested_loops_do_not_multiply_the_work(tmp_path, header):
    """CPython allows 20 levels in a function, so the nest goes through a call."""
    indents = ["    " * level for level in range(18)]
    lines = [indent + header.format(len(indent)) for indent in indents]
    lines += ["    " * 18 + "x = nest(x, n, N - 1) if N else x + 1"]
    lines += [f"{indent}    break" for indent in indents[::-1] if header.startswith("while")]
    nest = "@kiln.jit\ndef nest(x, n, N: tl.constexpr):\n    " + "\n    ".join([*lines, "return x"])
    assert run(tmp_path, "tl.store(out, nest(n, n, 1))", nest)[0] == 6


def test_unrolled_products_take_turns_in_shared_memory(tmp_path):
    body = """
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        acc = tl.zeros((64, 64), tl.float32)
        for i in tl.static_range(24):
            acc = tl.dot(tl.load(n + i * 8192 + at), tl.load(n + i * 8192 + 4096 + at), acc)
        tl.store(out + at, acc)
    """
    blocks = np.random.default_rng(0).integers(-3, 4, (24, 2, 64, 64)).astype(np.float32)
    out = np.zeros((64, 64), np.float32)
    load(tmp_path, source_with(body))[(1,)](out, blocks.astype(np.float16))
    np.testing.assert_array_equal(out, (blocks[:, 0] @ blocks[:, 1]).sum(0))

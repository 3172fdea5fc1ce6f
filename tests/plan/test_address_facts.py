"""Random index expressions, signed and wrapping, gather exactly the elements that NumPy names.

A wrong claim of contiguity or alignment gathers other elements, or faults as misaligned.
"""

import importlib.util
import os
import random

import kiln
import kiln.language as tl
import numpy as np
import pytest

SOURCE = """
import kiln
import kiln.language as tl

@kiln.jit
def gather(x, out, p, q):
    i = tl.arange(0, 8)[:, None] + tl.zeros((8, 64), tl.int32)
    j = tl.arange(0, 64)[None, :] + tl.zeros((8, 64), tl.int32)
    tl.store(out + i * 64 + j, tl.load(x + 4096 + ({index}) % 4096, {mask}, other=-1))
"""
ROWS, COLUMNS = np.indices((8, 64), np.int32)


def divide(x, y):
    return (x - np.fmod(x, y)) // y


def expression(rng, depth, arguments):
    """Source text, and the value that it has in wrapping 32-bit arithmetic."""
    if depth == 0:
        leaves = [("j", COLUMNS), ("(i * 64 + j)", ROWS * 64 + COLUMNS), ("(j + p)", None)]
        text, value = rng.choice([*leaves, *leaves, ("i", ROWS), ("(q + i * p + j)", None)])
        names = {"i": ROWS, "j": COLUMNS, **{k: np.int32(v) for k, v in arguments.items()}}
        return text, eval(text, names) if value is None else value
    text, x = expression(rng, depth - 1, arguments)
    c = rng.choice([1, 2, 4, 8, 12, 16, 32, 48, 64])
    other, y = expression(rng, rng.randrange(depth), arguments)
    return rng.choice(
        [
            (f"({text} + {c})", x + c),
            (f"({text} - {4 * c})", x - 4 * c),
            (f"({c} - {text})", c - x),
            (f"({text} * {c})", x * c),
            (f"({text} // {c})", divide(x, c)),
            (f"({text} % {c})", np.fmod(x, c)),
            (f"({text} & {c - 1})", x & (c - 1)),
            (f"({text} & {-c})", x & -c),
            (f"({text} >> {c % 5})", x >> c % 5),
            (f"({text} ^ {c})", x ^ c),
            (f"{text}.to(tl.int8).to(tl.int32)", x.astype(np.int8).astype(np.int32)),
            (f"({text} + {other} // 16 * 32)", x + divide(y, 16) * 32),
            (f"tl.minimum({text}, {other})", np.minimum(x, y)),
            (f"tl.where({other} < {c}, {text}, {text} + {c})", np.where(y < c, x, x + c)),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILN_TEST_SEEDS", 150))))
def test_a_gather(seed, tmp_path):
    rng = random.Random(seed)
    choices = [0, 16, 96, 5, -32, -4096, 2**31 - 32, -(2**31) + 16]
    arguments = {"p": rng.choice(choices), "q": rng.choice(choices)}
    index, at = expression(rng, rng.randint(0, 3), arguments)
    bounded, bound = expression(rng, rng.randint(0, 2), arguments)
    relation = rng.choice(["< p", "<= p", "> 16", ">= 16", "< 48", ">= -2147483648"])
    path = tmp_path / "gather.py"
    path.write_text(SOURCE.format(index=index, mask=f"{bounded} {relation}"))
    spec = importlib.util.spec_from_file_location("gather", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    x, out = np.arange(8192, dtype=np.int16), np.zeros((8, 64), np.int16)
    module.gather[(1,)](x, out, **arguments, num_warps=1)
    live = eval(f"bound {relation}", {"bound": bound, **arguments})
    np.testing.assert_array_equal(
        out, np.where(live, 4096 + np.fmod(at, 4096), -1), path.read_text()
    )


def test_rows_that_an_index_picks_are_stored_in_vectors():
    @kiln.jit
    def scatter(a, rows, out, width):
        i = tl.arange(0, 64)
        row = tl.load(rows + i)[:, None]
        tile = tl.load(a + row * 64 + i)
        tl.store(out + (row ^ 1) * width + i, tl.dot(tile, tile) + row)

    a, out = np.eye(64, dtype=np.float16), np.zeros((64, 80), np.float16)
    kernel = scatter[(1,)](a, np.arange(64, dtype=np.int32), out, 80)
    assert "st.global.b16" not in kernel.asm["ptx"]
    np.testing.assert_array_equal(out[np.arange(64) ^ 1, :64], a + np.arange(64)[:, None])

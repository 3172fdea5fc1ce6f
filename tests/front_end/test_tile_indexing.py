"""Indexing, slicing and slice assignment of tiles, of any size, against NumPy."""

import random

import kiln
import numpy as np
import pytest
from kernel_files import load, source_with
from language.snippets import check


def random_index(generator, shape):
    """The text of an index that selects something, using `i` as a run-time position."""
    parts = []
    for extent in shape[: generator.randint(1, len(shape))]:
        start = generator.randrange(extent)
        stop = generator.randint(start + 1, extent)
        half, step = max(extent // 2, 1), generator.choice([2, 2, 3, 4])
        choices = [":", f"{start}", f"{start - extent}", "i", "-i - 1", f"{start}:{stop}"]
        choices += [f":{half}", f"-{half}:", f"{start}::{step}", "::-1", f"{start}::-{step}"]
        parts.append(generator.choice(choices))
    return ", ".join(parts)


def random_tile(generator):
    extents = generator.choice([(2, 4, 8, 16, 32), (2, 3, 5, 12, 16, 24, 33)])
    rank = generator.randint(1, 3)
    shape = [generator.choice(extents[: 4 if rank == 3 else None]) for _ in range(rank)]
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


@pytest.mark.parametrize("seed", range(60))
def test_reading(seed):
    generator = random.Random(seed)
    x, i = random_tile(generator), np.int32(1)
    code = f"x[{random_index(generator, x.shape)}]"
    check(code, np.array(eval(code)), x=x, i=i, warps=generator.choice([1, 4]))


@pytest.mark.parametrize("seed", range(60))
def test_assigning(seed):
    generator = random.Random(seed)
    x, i = random_tile(generator), np.int32(1)
    place = f"x[{random_index(generator, x.shape)}]"
    shape = np.shape(eval(place))
    shape = [generator.choice([1, n, n, n]) for n in shape[generator.choice([0, 0, 1]) :]]
    y = -1 - np.arange(int(np.prod(shape)), dtype=np.int32).reshape(shape)
    code = f"{place} {generator.choice(['=', '=', '+='])} y"
    expected = x.copy()
    exec(code, {"x": expected, "y": y, "i": i})
    check(f"{code}\nx", expected, x=x, y=y, i=i, warps=generator.choice([1, 4]))


def test_an_ellipsis_stands_for_whole_dimensions():
    x = np.arange(48, dtype=np.int32).reshape(2, 3, 8)
    check("x[..., 1], x[0, ...], x[..., None, ::2]", (x[..., 1], x[0], x[..., None, ::2]), x=x)


def test_assignment_changes_only_the_named_tile():
    x = np.arange(8, dtype=np.int32)
    check("y = x\ny[2:4] = 9\nx, y", (x, np.where((x == 2) | (x == 3), 9, x)), x=x)


def test_rows_are_assigned_in_a_loop():
    x = np.arange(60, dtype=np.int32).reshape(5, 12)
    check("for i in range(1, 5):\n    x[i] += x[i - 1]\nx", x.cumsum(0, dtype=np.int32), x=x)


@pytest.mark.parametrize("first, second", [(4, 4), (16, 3), (3, 16), (5, 7), (64, 32), (1, 1)])
@pytest.mark.parametrize("axis", [0, 1])
def test_concatenation(first, second, axis):
    whole = np.arange((first + second) * 6, dtype=np.int32).reshape(-1, 6).swapaxes(0, axis)
    x, y = np.split(whole, [first], axis)
    check(f"tl.cat(x, y, dim={axis})", whole, x=x, y=y)


def test_an_index_out_of_range_stays_within_the_tile():
    x = np.arange(300, dtype=np.int32)
    check("x[i], x[-i], x[len(x) - 2]", (x[-1], x[-1], x[-2]), x=x, i=np.int32(10**6))


def test_debugging_reports_an_index_out_of_range(tmp_path):
    kernel = load(tmp_path, source_with("tl.store(out, tl.arange(0, 5)[n])"))
    kernel[(1,)](np.zeros(1, np.int32), -5, debug=True)
    with pytest.raises(kiln.KernelFault, match="index is out of range"):
        kernel[(1,)](np.zeros(1, np.int32), 5, debug=True)

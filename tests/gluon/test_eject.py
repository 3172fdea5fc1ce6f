"""A plain kernel, ejected to Gluon and launched in its place, is the same kernel."""

import re
import runpy
from collections import Counter
from types import SimpleNamespace

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend import test_cases as cases
from backend import test_odd_rows as odd_rows
from backend import test_yardstick as yardstick
from backend.targets import Memory

from plan import test_reading_ahead as reading_ahead

# What a kernel's speed hangs on. The rest may differ a little, as expressions fold differently.
COSTLY = re.compile(r"ld\.[gs]|st\.[gs]|ldmatrix|stmatrix|cp\.|w?g?mma|m?bar|fence|shfl|atom|red\.")


def instructions(kernel):
    return Counter(re.findall(r"^\s+(?:@!?%\w+ )?([a-z][\w.:]*\w)[ ;]", kernel.asm["ptx"], re.M))


@pytest.fixture
def ejected(monkeypatch, tmp_path):
    """Has every launch of a plain kernel run its Gluon instead, and lists those."""
    launch, made = kiln.JITFunction.run, {}

    def run(function, *args, grid, warmup, **options):
        plain = launch(function, *args, grid=grid, warmup=True, **options)
        if plain not in made:
            path = tmp_path / f"ejected_{len(made)}.py"
            path.write_text(plain.eject())
            written = runpy.run_path(path)[function.__name__]
            made[plain] = SimpleNamespace(source=path.read_text(), function=written)
        assert made[plain].function.is_gluon()
        made[plain].kernel = launch(made[plain].function, *args, grid=grid, warmup=False, **options)
        return plain

    monkeypatch.setattr(kiln.JITFunction, "run", run)
    return made


def assert_same_code(ejected):
    assert ejected
    for plain, again in ejected.items():
        before, after = instructions(plain), instructions(again.kernel)
        changed = (before - after) + (after - before)
        assert not [name for name in changed if COSTLY.match(name)], changed
        assert changed.total() <= 4 + before.total() // 50, changed
        assert again.kernel.metadata.shared == plain.metadata.shared
        assert again.kernel.metadata.threads == plain.metadata.threads


ON_AMPERE = ("matmul_pointers_ragged", "matmul_descriptors", "attention_d64")
WORKLOADS = [(name, chip) for name in yardstick.WORKLOADS for chip in ("gpu", "sm_90")]


@pytest.mark.parametrize(
    ("name", "target"), WORKLOADS + [(name, "sm_80") for name in ON_AMPERE], indirect=["target"]
)
def test_workload(name, target, ejected):
    yardstick.check_workload(name, target)
    assert_same_code(ejected)


@pytest.mark.parametrize("name", ["matmul_pointers_ragged", "attention_d64"])
@pytest.mark.parametrize("target", ["sm_100", "gfx942"], indirect=True)
def test_workload_with_other_matrix_units(name, target, ejected):
    yardstick.check_workload(name, target)
    assert ejected


@pytest.mark.parametrize("name", [name for name in cases.CASES if not name.startswith("gluon")])
@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
def test_hard_case(name, target, ejected):
    __import__(f"backend.cases.{name}", fromlist=["check"]).check(Memory(target))
    assert ejected


@pytest.mark.parametrize("target", ["sm_90", "sm_100"], indirect=True)
def test_stacked_blocks(target, ejected):
    reading_ahead.test_concatenated_blocks_land_in_one_buffer((16, 128), False)
    assert ejected


def test_guessed_divisors_are_stated(ejected):
    a, b = np.ones((64, 72), np.float16), np.ones((72, 64), np.float16)
    c = np.zeros((64, 64), np.float16)
    reading_ahead.plain_product.device_caches.clear()
    reading_ahead.plain_product[(1, 1)](a, b, c, 64, 64, 72, 72, 64, 64)
    (again,) = ejected.values()
    assert (c == 72).all() and "`a_stride` must be a multiple of 8." in again.source


@kiln.jit
def collatz(out, starts, limit, WIDTH: tl.constexpr):
    lane = tl.arange(0, WIDTH)
    height = tl.load(starts[0] + lane) * starts[1]
    steps, longer, shorter = tl.zeros([WIDTH], tl.int32), 0, 1
    while tl.max(height) > 1:
        for _ in range(limit):
            if tl.sum(steps) > 10_000:
                break
            steps += height > 1
            height = tl.where(height % 2 == 0, height // 2, tl.where(height > 1, 3 * height + 1, 1))
        longer, shorter = shorter, longer
    tl.store(out + lane, tl.cumsum(steps, 0, reverse=True) + longer)


def test_control_flow_tuples_and_true_sizes_keep_their_meaning_and_names(ejected):
    starts, out = np.arange(1, 25, dtype=np.int32), np.zeros(24, np.int32)
    collatz[(1,)](out, (starts, 3), 7, 24)
    steps = [0] * 24
    for i, height in enumerate((3 * starts).tolist()):
        while height > 1:
            height, steps[i] = 3 * height + 1 if height % 2 else height // 2, steps[i] + 1
    assert out.tolist() == (np.cumsum(steps[::-1])[::-1] + -(-max(steps) // 7) % 2).tolist()
    (source,) = (it.source for it in ejected.values())
    assert {"lane", "height", "steps", "longer", "shorter"} <= set(re.findall(r"(\w+) =", source))


def test_a_launch_with_other_constants_is_refused(ejected, monkeypatch):
    starts, out = np.ones(32, np.int32), np.zeros(32, np.int32)
    collatz[(1,)](out, (starts, 2), 7, 32)
    (again,) = ejected.values()
    monkeypatch.undo()
    with pytest.raises(kiln.CompilationError, match="ejected for other constants"):
        again.function[(1,)](out, (starts, 2), 7, 16)
    with pytest.raises(kiln.CompilationError, match="in Gluon already"):
        again.kernel.eject()


@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
def test_shifted_rows(target, ejected):
    odd_rows.test_a_shifted_row_is_read_back(target)
    assert_same_code(ejected)


@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
def test_straddling_loads(target, ejected):
    odd_rows.test_rows_of_two_arrays_are_loaded_in_a_loop(target, np.int8)
    assert_same_code(ejected)

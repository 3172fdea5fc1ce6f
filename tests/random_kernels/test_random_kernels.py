"""A short run of random kernels. `python -m random_kernels` makes longer ones."""

import re
from pathlib import Path

import pytest

from . import generate
from .checking import TOO_LARGE, DeviceCopy, describe, fault_in, gpu_target, shrink

SEEDS = range(300)
OP_TABLE = Path(__file__).parents[2] / "src" / "ir" / "ops.h"
# Passes replace these, so they are recognised by what takes their place, or by the call.
REPLACED = {
    "dot": "warp_mma",
    "descriptor_load": "tma_load",
    "descriptor_store": "tma_store",
    "histogram": "buffer_scatter",
    "assume": "tl.assume",
}
# One takes a tensor map that another library has encoded, and the other is Gluon's.
OUT_OF_REACH = {"as_descriptor", "share"}


def check(program, monkeypatch, **options):
    monkeypatch.setenv("KILN_TARGET", program.target)
    monkeypatch.setenv("KILN_CHECK", "strict")
    if (fault := fault_in(program, **options)) not in (None, TOO_LARGE):
        pytest.fail(f"seed {program.data_seed}: {describe(program, shrink(program, fault))}")


@pytest.mark.parametrize("first", SEEDS[::50])
def test_results_equal_numpys(first, monkeypatch):
    for seed in range(first, first + 50):
        check(generate(seed), monkeypatch)


def test_kernels_reach_every_op_of_the_triton_language(monkeypatch):
    table = re.findall(r'X\(\w+, +"(\w+)"', OP_TABLE.read_text())
    missing = {REPLACED.get(op, op) for op in table[: table.index("allocate")]} - OUT_OF_REACH

    def note_ops(kernel):
        missing.difference_update(re.findall(r"(?:^ *|= )(\w+) ", kernel.asm["ir"], re.MULTILINE))

    for seed in range(SEEDS.stop, SEEDS.stop + 1000):
        program = generate(seed)
        check(program, monkeypatch, on_launched=note_ops)
        missing.difference_update(re.findall(r"tl\.\w+", program.source()))
        if not missing:
            break
    assert not missing


def test_tensors_of_pytorch_serve_as_on_a_gpu(monkeypatch):
    pytest.importorskip("torch", reason="a GPU's memory comes from PyTorch")
    for seed in range(10):
        check(generate(seed), monkeypatch, copy=DeviceCopy)


def test_results_on_a_gpu(monkeypatch):
    monkeypatch.delenv("KILN_DEVICE", raising=False)
    target = gpu_target()
    if not target:
        pytest.skip("there is no GPU")
    pytest.importorskip("torch", reason="a GPU's memory comes from PyTorch")
    for seed in range(60):
        check(generate(seed, target), monkeypatch)

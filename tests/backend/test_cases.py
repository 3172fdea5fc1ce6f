"""Small kernels of the kinds that tile compilers get wrong. Each file in cases/ has a `check`."""

import importlib
from pathlib import Path

import kiln
import pytest
from backend.targets import EXHAUSTIVE, Memory, assemble, spread_over_targets, take_kernels

CASES = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
WITHOUT_TMA = ("sm_80", "sm_86", "sm_89", "gfx942")


@pytest.mark.parametrize(("name", "target"), list(spread_over_targets(CASES)), indirect=["target"])
def test_case(name, target):
    case = importlib.import_module(f"backend.cases.{name}")
    take_kernels(case)
    if name.startswith("gluon") and target in WITHOUT_TMA:
        with pytest.raises(kiln.CompilationError, match=f"{target}.*sm_90"):
            case.check(Memory(target))
        return
    case.check(Memory(target))
    kernels = take_kernels(case)
    assert kernels
    assert not any(assemble(kernel) for kernel in (kernels if EXHAUSTIVE else kernels[:1]))

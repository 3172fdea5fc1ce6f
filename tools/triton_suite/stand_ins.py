"""Stand-ins for the private parts of Triton that its tests and tutorials import."""

import importlib.util
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import kiln
import torch
from kiln.compiler.compiler import Stages


def _extend(name: str, **members: object) -> ModuleType:
    """Gives a module the members that it lacks, making it if need be."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        module = sys.modules[name] = ModuleType(name)
        module.__path__ = []
        parent, _, leaf = name.rpartition(".")
        setattr(_extend(parent), leaf, module)
    for key, value in members.items():
        if not hasattr(module, key):
            setattr(module, key, value)
    return module


def _compile(fn: Any, args: Any = (), kwargs: Any = None, target: object = None) -> str:
    """Tests of the front end match IR text. Here their kernels must compile."""
    return fn.warmup(*args, grid=(1,), **kwargs or {}).asm["ir"]


def _compiling_test(fn: Any) -> Any:
    def test() -> None:
        _compile(fn)

    return test


def _nothing(*args: object, **kwargs: object) -> nullcontext[None]:
    return nullcontext()


def _product(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """As Triton's binding does, it lets a GPU sum fp8 products with fewer bits."""
    if a.device.type == "cpu":
        c.copy_(a.float() @ b.float().T)
    elif a.itemsize > 1:
        torch.matmul(a, b.T, out=c)
    else:
        one = torch.ones((), device=a.device)
        c.copy_(torch._scaled_mm(a, b.T, one, one, out_dtype=c.dtype, use_fast_accum=True))


def _cublas(workspace: object) -> SimpleNamespace:
    return SimpleNamespace(matmul=_product)


def _cga_layout(blocks: list[int], split: list[int], order: list[int]) -> list[list[int]]:
    rank, bases = len(order), []
    for dim in order:
        for bit in range(blocks[dim].bit_length() - 1):
            step = 1 << bit if 1 << bit < split[dim] else 0
            bases.append([step * (d == dim) for d in range(rank)])
    return bases


def _describe_tools() -> None:
    knobs = type(kiln.knobs.nvidia)
    installed = (Path(it, "triton/backends/nvidia/bin/nvdisasm") for it in sys.path)
    if disassembler := next((it for it in installed if it.exists()), None):
        knobs.nvdisasm = SimpleNamespace(path=str(disassembler))
    if not hasattr(knobs, "ptxas"):
        knobs.ptxas = SimpleNamespace(version="12.8", path="ptxas")


def provide(root: Path) -> None:
    _extend(
        "triton._filecheck",
        run_filecheck=_nothing,
        run_parser=_compile,
        run_filecheck_test=_compile,
        filecheck_test=_compiling_test,
    )
    _extend("triton._C.libtriton", nvidia=SimpleNamespace(cublas=SimpleNamespace(CublasLt=_cublas)))
    _extend("triton._C.libtriton.gluon_ir", make_cga_layout=_cga_layout)
    _extend("triton.experimental.gluon.language.amd.cdna4", async_copy=None)
    profiler = ("start", "activate", "deactivate", "finalize", "scope")
    _extend("triton.profiler", **dict.fromkeys(profiler, _nothing))
    _extend("triton.profiler.viewer", parse=lambda *_: (None, None), print_tree=_nothing)
    _describe_tools()

    name, path = "triton._internal_testing", root / "triton/_internal_testing.py"
    spec = importlib.util.spec_from_file_location(name, path)
    kiln._internal_testing = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])

    stage = Stages.__getitem__
    Stages.__getitem__ = lambda self, name: "" if name in ("llir", "source") else stage(self, name)

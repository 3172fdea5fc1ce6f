"""Makes PyTorch believe in the simulated chip: tensors on "cuda" are in the host's memory."""

import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import kiln
import torch

ALIGNMENT = 512  # of CUDA's allocations, whose sizes are rounded up to it too

# These reach past the end of their own tensors, which that rounding forgives.
OVERRUNNING = ("test_int_annotation", "test_unknown_annotation", "test_if_call[attribute_jit]")

TRANSFERS = (torch.Tensor.cuda, torch.Tensor.cpu, torch.Tensor.pin_memory)
# The CPU would accumulate these in 16 bits.
ACCUMULATING = (
    torch.matmul, torch.mm, torch.bmm, torch.Tensor.matmul, torch.Tensor.__matmul__,
    torch.nn.functional.layer_norm,
)  # fmt: skip


def _is_gpu(device: object) -> bool:
    return isinstance(device, (str, torch.device)) and str(device).startswith("cuda")


def _widened(value: Any) -> Any:
    return value.double() if torch.is_tensor(value) else value


def _with_room(tensor: torch.Tensor) -> torch.Tensor:
    room = torch.zeros(tensor.numel() + 2 * ALIGNMENT, dtype=tensor.dtype)
    start = -room.data_ptr() % ALIGNMENT // tensor.element_size()
    return room[start : start + tensor.numel()].view(tensor.shape).copy_(tensor)


class _HostAsCuda(torch.overrides.TorchFunctionMode):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = str(root)

    def __torch_function__(self, func: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in TRANSFERS:
            return args[0].clone()
        if getattr(func, "__self__", None) is torch._C.TensorBase.is_cuda:
            return True
        if func is torch.Tensor.data_ptr and self.root in sys._getframe(1).f_code.co_filename:
            kiln.register_buffer(args[0])  # the program passes addresses on by itself
        if func in ACCUMULATING and args[0].dtype.itemsize == 2 and "out" not in kwargs:
            kwargs = {name: _widened(it) for name, it in kwargs.items()}
            return func(*map(_widened, args), **kwargs).to(args[0].dtype)
        return self._on_host(func, args, kwargs)

    def _on_host(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        kwargs.pop("pin_memory", None)
        moves = _is_gpu(kwargs.get("device")) or type(kwargs.get("device")) is int
        if moves:
            kwargs["device"] = "cpu"
        if func is torch.Tensor.to:
            moves = moves or any(map(_is_gpu, args[1:]))
            args = ["cpu" if _is_gpu(it) else it for it in args]
            kwargs["copy"] = moves or kwargs.get("copy", False)
        result = func(*args, **kwargs)
        if not moves:
            return result
        is_scratch = func in (torch.empty, torch.zeros) and result.dim() == result.itemsize == 1
        overruns = any(it in os.environ.get("PYTEST_CURRENT_TEST", "") for it in OVERRUNNING)
        needs_room = overruns or (is_scratch and result.data_ptr() % ALIGNMENT)
        return _with_room(result) if needs_room else result


def _describe_device() -> None:
    driver = kiln.runtime.driver.active
    facts, capability = driver.get_device_properties(0), driver.get_device_capability()
    properties = SimpleNamespace(
        name="NVIDIA H100",
        major=capability[0],
        minor=capability[1],
        total_memory=80 << 30,
        warp_size=facts["warpSize"],
        multi_processor_count=facts["multiprocessor_count"],
        shared_memory_per_block_optin=facts["max_shared_mem"],
    )
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda index: nullcontext(),
        get_device_capability=lambda *_: capability,
        get_device_name=lambda *_: properties.name,
        get_device_properties=lambda *_: properties,
        mem_get_info=lambda *_: (4 << 30, properties.total_memory),
        synchronize=lambda *_: None,
        empty_cache=lambda: None,
    )
    torch.cpu.set_stream = lambda stream: None


def _run_forked(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    """Runs a Python script in a child that keeps the pretence."""
    with tempfile.TemporaryFile() as output:
        if not (child := os.fork()):
            os.dup2(output.fileno(), 1)
            sys.stdout, sys.argv = open(1, "w"), command[1:]
            try:
                runpy.run_path(command[1], run_name="__main__")
                sys.stdout.flush()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        output.seek(0)
        return subprocess.CompletedProcess(command, status, output.read(), b"")


def begin(root: Path, assembles: bool, first_config: int) -> None:
    _describe_device()
    _HostAsCuda(root).__enter__()
    run, load = subprocess.run, kiln.compiler.CompiledKernel._init_handles
    prune = kiln.runtime.Autotuner.prune_configs

    def run_pretending(command: Any, *args: Any, **kwargs: Any) -> Any:
        is_helper = command[0] == sys.executable and str(command[1]).startswith(str(root))
        return _run_forked(command) if is_helper else run(command, *args, **kwargs)

    def assemble_and_load(kernel: Any) -> None:
        assert kernel.kernel  # made on first use
        load(kernel)

    def prune_and_rotate(tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
        configs = prune(tuner, kwargs)
        first = first_config % len(configs)
        return configs[first:] + configs[:first]

    subprocess.run = run_pretending
    kiln.runtime.Autotuner.prune_configs = prune_and_rotate
    if assembles:
        kiln.compiler.CompiledKernel._init_handles = assemble_and_load

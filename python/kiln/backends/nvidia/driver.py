"""The GPUs and the simulator: which device and stream are current, and what the device is."""

from __future__ import annotations

import os
import sys

from ... import _kiln, knobs
from ..._watched import Watched
from ..compiler import GPUTarget

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_SIMULATOR = -1
_SIMULATED_SETTINGS = (
    "KILN_TARGET",
    "KILN_MULTIPROCESSORS",
    "KILN_AUTO_SYNC",
    "KILN_WIDE_ADDRESSES",
    "TRITON_F32_DEFAULT",
)
_DEFAULT_STREAMS = (0, 1)  # two handles of the legacy default stream
_ZERO = (0).bit_length  # the quickest function that returns 0


def _simulation_is_asked_for() -> bool:
    if knobs.runtime.device not in (None, "sim", "gpu"):
        raise ValueError(f"KILN_DEVICE is 'sim' or 'gpu', not {knobs.runtime.device!r}")
    return knobs.runtime.device == "sim" or knobs.runtime.interpret


def choose_driver() -> CudaDriver:
    if not _simulation_is_asked_for() and _kiln.gpu_count():
        return CudaDriver()
    if knobs.runtime.device == "gpu":
        raise RuntimeError("KILN_DEVICE=gpu is set, but there is no GPU or no driver for it")
    return SimulatedDriver()


class CudaDriver(Watched):
    """Launches on the device and stream that are current in the caller's framework."""

    is_simulated = False

    # Whatever else decides how a kernel compiles, and may change between launches.
    settings_key: Any = None

    def __init__(self) -> None:
        self.utils = self
        self._devices: dict[object, _kiln.Device] = {}

    @staticmethod
    def is_active() -> bool:
        return True

    def open(self, device: int) -> _kiln.Device:
        if device not in self._devices:
            self._devices.setdefault(device, _kiln.open_device(device))
        return self._devices[device]

    def _follow_torch(self) -> bool:
        """Once PyTorch uses the GPU, its own C functions answer each launch's two questions."""
        torch = sys.modules.get("torch")
        if torch is None or not hasattr(torch, "cuda") or not torch.cuda.is_initialized():
            return False
        vars(self).update(
            get_current_device=_ZERO if _kiln.gpu_count() == 1 else torch._C._cuda_getDevice,
            get_current_stream=torch._C._cuda_getCurrentRawStream,
        )
        _kiln.forget()
        return True

    def get_current_device(self) -> int:
        return self.get_current_device() if self._follow_torch() else _kiln.current_gpu()

    def set_current_device(self, device: int) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        if self._follow_torch():
            return self.get_current_stream(self.get_current_device() if device is None else device)
        cupy = sys.modules.get("cupy")
        return cupy.cuda.get_current_stream().ptr if cupy else 0

    def stream_for(self, tensors: Iterable[Any], device: int) -> int:
        """Chooses the stream of the first tensor that has one, and waits for those of the rest."""
        current = self.get_current_stream(device)
        streams = [getattr(it, "stream", current) for it in tensors if it is not None]
        distinct = dict.fromkeys(
            0 if it in _DEFAULT_STREAMS else it for it in streams if it is not None
        )
        chosen, *others = distinct or [current]
        for stream in others:
            self.open(device).synchronize(stream)
        return chosen

    def get_device_properties(self, device: int) -> dict[str, Any]:
        target, clocks = self.open(device).properties()
        return target | clocks

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        device = self.get_current_device() if device is None else device
        return divmod(self.get_device_properties(device)["version"], 10)

    def get_current_target(self) -> GPUTarget:
        facts = self.get_device_properties(self.get_current_device())
        if facts["vendor"] == "amd":
            return GPUTarget("hip", facts["name"], facts["warpSize"])
        return GPUTarget("cuda", facts["version"], facts["warpSize"])

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device())

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def fill_1d_tma_descriptor(
        self, base: int, dim: int, block_dim: int, element_size: int, address: int
    ) -> None:
        from ...tools.experimental_descriptor import create_1d_tma_descriptor

        create_1d_tma_descriptor(base, dim, block_dim, element_size).write(address)

    def fill_2d_tma_descriptor(
        self,
        base: int,
        rows: int,
        columns: int,
        block_rows: int,
        block_columns: int,
        element_size: int,
        address: int,
    ) -> None:
        from ...tools.experimental_descriptor import create_2d_tma_descriptor

        sizes = (rows, columns, block_rows, block_columns, element_size)
        create_2d_tma_descriptor(base, *sizes).write(address)

    def get_benchmarker(self) -> Callable[..., Any]:
        from ...testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """Returns a tensor several times larger than any L2 cache."""
        import torch

        return torch.empty(1 << 26, dtype=torch.int32, device="cuda")

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class SimulatedDriver(CudaDriver):
    """Runs kernels in place on the host's memory, as the chip that `KILN_TARGET` names."""

    is_simulated = True

    @property
    def settings_key(self) -> tuple[str | None, ...]:
        return tuple(map(os.environ.get, _SIMULATED_SETTINGS))

    def open(self, device: int) -> _kiln.Device:
        if self.settings_key not in self._devices:
            self._devices[self.settings_key] = _kiln.open_device(_SIMULATOR)
        return self._devices[self.settings_key]

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def stream_for(self, tensors: Iterable[Any], device: int) -> int:
        return 0

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return super().get_device_properties(device) | _kiln.target(knobs.runtime.target)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cpu

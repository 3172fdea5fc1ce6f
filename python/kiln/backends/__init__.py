"""The registry in which PyTorch looks for a compiler and a driver."""

from types import SimpleNamespace

from .. import knobs
from .nvidia.compiler import CUDABackend as BaseBackend
from .nvidia.driver import CudaDriver, SimulatedDriver

backends = {"nvidia": SimpleNamespace(compiler=BaseBackend, driver=CudaDriver)}
backends["amd"] = backends["nvidia"]

# With this, `torch.compile` can run the kernels that it generates on CPU tensors.
if knobs.runtime.device == "sim":
    backends["cpu"] = SimpleNamespace(compiler=BaseBackend, driver=SimulatedDriver)

"""The registry in which PyTorch looks for a compiler and a driver."""

from types import SimpleNamespace

from .nvidia.compiler import CUDABackend
from .nvidia.driver import CudaDriver

backends = {"nvidia": SimpleNamespace(compiler=CUDABackend, driver=CudaDriver)}

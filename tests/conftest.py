"""Most tests pass NumPy arrays, so they are simulated even where there is a GPU.

A test that wants the GPU sets KILN_DEVICE=gpu for itself, which the next launch follows.
"""

import os

import pytest

os.environ.setdefault("KILN_DEVICE", "sim")

DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


@pytest.fixture
def target(request, monkeypatch):
    """A simulated chip by name, or "gpu"."""
    if request.param == "gpu":
        if not any(map(os.path.exists, DRIVER_FILES)):
            pytest.skip("there is no GPU")
        torch = pytest.importorskip("torch", reason="GPU memory comes from PyTorch")
        if not torch.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        monkeypatch.setenv("KILN_DEVICE", "gpu")
    else:
        monkeypatch.setenv("KILN_DEVICE", "sim")
        monkeypatch.setenv("KILN_TARGET", request.param)
        monkeypatch.setenv("KILN_CHECK", "strict")
    return request.param


@pytest.fixture
def strict_hopper(monkeypatch):
    monkeypatch.setenv("KILN_TARGET", "sm_90")
    monkeypatch.setenv("KILN_CHECK", "strict")

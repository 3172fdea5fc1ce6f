"""These tests run on the GPU if there is one, unless ATTENTION_DEVICE=sim is set."""

import pytest
from attention_oracle import ON_GPU
from kiln.attention import _tuning


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    monkeypatch.setenv("KILN_DEVICE", "gpu" if ON_GPU else "sim")
    monkeypatch.setattr(_tuning, "overrides", {})


@pytest.fixture
def simulate(monkeypatch):
    """Chooses the simulated chip. A GPU is what it is, so it runs only one of such tests."""

    def choose(target):
        if ON_GPU and target != "sm_90":
            pytest.skip("simulates another chip")
        monkeypatch.setenv("KILN_TARGET", target)

    return choose


@pytest.fixture(params=["sm_80", "sm_90"])
def both_paths(request, simulate):
    """Pointers and warp products, or descriptors and warpgroup products."""
    simulate(request.param)

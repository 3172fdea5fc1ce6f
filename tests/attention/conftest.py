"""These tests run on the GPU if there is one, unless ATTENTION_DEVICE=sim is set."""

from functools import partial

import pytest
from attention_oracle import ON_GPU
from kiln.attention import _backward, _forward, _plans, _tuning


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


@pytest.fixture
def small_chip(monkeypatch, simulate):
    """Hopper with two multiprocessors. Notes how many tiles each pass's programs take in a turn."""
    simulate("sm_90")
    chip, turns = _tuning.current_chip()._replace(multiprocessors=2), {}
    if not chip.has_warpgroups:
        pytest.skip("only sm_90 has persistent programs")

    def note(name, *arguments):
        turns[name] = _tuning.tiles_in_a_turn(*arguments)
        return turns[name]

    monkeypatch.setattr(_plans, "current_chip", lambda: chip)
    monkeypatch.setattr(_forward, "tiles_in_a_turn", partial(note, "forward"))
    monkeypatch.setattr(_backward, "tiles_in_a_turn", partial(note, "backward"))
    return turns

import pytest


@pytest.fixture(autouse=True)
def strict_hopper(monkeypatch):
    monkeypatch.setenv("KILN_DEVICE", "sim")
    monkeypatch.setenv("KILN_TARGET", "sm_90")
    monkeypatch.setenv("KILN_CHECK", "strict")

import pytest


@pytest.fixture(autouse=True)
def strict_blackwell(monkeypatch):
    monkeypatch.setenv("KILN_DEVICE", "sim")
    monkeypatch.setenv("KILN_TARGET", "sm_100")
    monkeypatch.setenv("KILN_CHECK", "strict")

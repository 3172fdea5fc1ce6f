import pytest


@pytest.fixture
def target(request, monkeypatch):
    monkeypatch.setenv("KILN_TARGET", request.param)
    monkeypatch.setenv("KILN_CHECK", "strict")
    return request.param

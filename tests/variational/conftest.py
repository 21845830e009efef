import pytest

from hydedsl.inference.variational import climbing


@pytest.fixture(autouse=True)
def few_starts(monkeypatch):
    monkeypatch.setattr(climbing, "_MOST_STARTS", 2)

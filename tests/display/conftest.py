import pytest

from hydedsl import jit


@pytest.fixture(autouse=True)
def _kernels_in_python(monkeypatch):
    """These models are too small to repay compiling, however many they are."""
    monkeypatch.setattr(jit, "_MOST_SECONDS_IN_PYTHON", float("inf"))

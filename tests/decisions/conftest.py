import pytest

from hydedsl import jit


@pytest.fixture(autouse=True)
def _planner_in_python(monkeypatch):
    """These diagrams are too small to repay compiling it, however many they are."""
    monkeypatch.setattr(jit, "_MOST_SECONDS_IN_PYTHON", float("inf"))

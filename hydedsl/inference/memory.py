"""Refuses a run whose draws would not fit in memory, before it starts."""

from collections.abc import Mapping

from hydedsl.errors import InferenceError, listing
from hydedsl.memory import free_bytes


def fits(numbers: float) -> bool:
    return 8 * numbers <= free_bytes()


def require_room(numbers: float, cells: Mapping[str, int], remedy: str) -> None:
    """`cells` has the size of each node that would be stored."""
    if not fits(numbers):
        largest = listing((f"`{name}` ({cells[name]:,} cells)" for name in sorted(cells, key=lambda n: -cells[n])), 3)
        message = f"the draws would take {8 * numbers / 1e9:,.1f} GB, and {free_bytes() / 1e9:,.1f} GB is free"
        raise InferenceError(message, hint=f"{remedy}; the largest nodes are {largest}")

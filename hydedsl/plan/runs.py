"""Finds the runs of states over which a cell's law stays the same.

To a cell, a change point is only before it or after it. So it has two densities, not one for each state.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from hydedsl.evaluate.enumeration import Enumeration, Variables
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Expr

_ENTRIES_AT_ONCE, _MOST_COMPARED = 2**17, 4 * 10**8
_LEAST_LENGTH = 16


@dataclass(frozen=True, eq=False)
class Runs:
    """Each run's row; the row of the plate that it adds to; its first combination of states; the one after its last."""

    rows: np.ndarray
    targets: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def find_runs(
    known: Evaluator,
    variables: Variables,
    piece: Piece,
    places: np.ndarray,
    members: np.ndarray,
    targets: np.ndarray,
    shape: tuple[int, ...],
) -> Runs | None:
    """For the cells at `places`, if their runs are long."""
    count, cells = prod(shape), piece.cells.at(places)
    if count < 2 * _LEAST_LENGTH or count * len(places) > _MOST_COMPARED:
        return None
    found, total = [np.arange(len(places)) * count], len(places)
    size = max(2 * _LEAST_LENGTH, _ENTRIES_AT_ONCE // len(places))
    for first in range(1, count, size):
        combinations = np.arange(first - 1, min(first + size, count))
        watcher = _Watcher(known, variables, members, np.array(np.unravel_index(combinations, shape))[..., None])
        resolve(watcher, piece.site(len(combinations), cells))
        later, rows = np.nonzero(np.broadcast_to(watcher.changes(), (len(combinations) - 1, len(places))))
        found.append(rows * count + first + later)
        if (total := total + len(rows)) > len(places) * (2 + combinations[-1] / _LEAST_LENGTH):
            return None
    rows, starts = np.divmod(np.sort(np.concatenate(found)), count)
    return Runs(rows, targets[rows], starts, np.where(np.diff(rows, append=-1) == 0, np.roll(starts, -1), count))


class _Watcher(Enumeration):
    """With NaN for what is latent, it keeps the known values that meet unknown ones, and the results."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kept: list[np.ndarray] = []

    def __call__(self, expr: Expr, scope: Scope) -> np.ndarray:
        before = len(self._kept)
        value = super().__call__(expr, scope)
        if not (unknown := np.isnan(value)).any():
            del self._kept[before:]
        if len(value) > 1 and not unknown.all():
            self._kept.append(value)
        return value

    def cells(self, *arguments: Any) -> np.ndarray:
        self._seen.clear()  # What is remembered would not be watched again.
        return super().cells(*arguments)

    def changes(self) -> np.ndarray:
        """By combination after the first, and row: whether anything differs from the one before."""
        changed = np.zeros((1, 1), bool)
        for value in self._kept:
            bits = value.view(np.int64)
            changed = changed | (bits[1:] != bits[:-1]).any(axis=tuple(range(2, value.ndim)))
        return changed

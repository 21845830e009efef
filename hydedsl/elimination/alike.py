"""Tells which rows are alike, by fingerprints of 64 bits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
# With fewer repeats, looking rows up costs more than computing each.
_MOST_DISTINCT = 0.6


def fingerprint(*parts: np.ndarray | float) -> np.ndarray:
    """Of these numbers in this order, entry by entry. Sums of fingerprints stand for unordered collections."""
    state = np.zeros((), np.uint64)
    with np.errstate(over="ignore"):
        for part in map(np.asarray, parts):
            state = state + _ODD[0] + (part if part.dtype == np.uint64 else (part + 0.0).view(np.uint64))
            for factor in _ODD[1:]:
                state = (state ^ (state >> np.uint64(31))) * factor
            state = state ^ (state >> np.uint64(29))
    return state


class Kinds(NamedTuple):
    """The kind of each row, and the first row of each kind. Kinds are numbered in the order of those."""

    of_row: np.ndarray
    first: np.ndarray

    @classmethod
    def all_different(cls, rows: int) -> "Kinds":
        return cls(np.arange(rows), np.arange(rows))

    @classmethod
    def of(cls, prints: np.ndarray) -> "Kinds":
        if (prints == prints[0]).all():
            return cls(np.zeros(len(prints), np.int64), np.zeros(1, np.int64))
        _, first, kinds = np.unique(prints, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return cls(np.argsort(order)[kinds], first[order])

    @classmethod
    def if_worthwhile(cls, prints: np.ndarray) -> "Kinds":
        distinct = 1 + np.count_nonzero(np.diff(np.sort(prints)))
        return cls.of(prints) if distinct <= _MOST_DISTINCT * len(prints) else cls.all_different(len(prints))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_row)

    def groups(self) -> Iterator[np.ndarray]:
        """The rows of each kind."""
        return iter(np.split(np.argsort(self.of_row, kind="stable"), np.cumsum(self.counts)[:-1]))


def equal_rows(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """The groups of a matrix's rows that are equal."""
    return Kinds.of(np.broadcast_to(fingerprint(*matrix.T), len(matrix))).groups()

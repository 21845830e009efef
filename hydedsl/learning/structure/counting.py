"""Tables of counts: of the labels of some columns, against those of each of many others."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hydedsl.kernels.bitsets import cross_counts
from hydedsl.learning.structure.cases import Cases

# Intersecting sets costs in proportion to a table's entries, and tallying the rows does not.
_MOST_ENTRIES_BY_SETS = 1500
_MOST_LABELS_AS_SETS = 64
_MOST_CELLS_BEFORE_NUMBA = 150_000_000
_CELLS_IN_A_CALL = 2000  # What NumPy's overhead is worth.


class Counter:
    _cells_tallied = 0  # In this process.

    def __init__(self, cases: Cases) -> None:
        self._cases, self._sizes = cases, cases.sizes.tolist()
        self._has_sets = cases.sizes <= _MOST_LABELS_AS_SETS
        self._starts = np.append(0, np.cumsum(cases.sizes * self._has_sets))

    def entries(self, columns: list[int]) -> int:
        return math.prod(self._sizes[column] for column in columns)

    def table(self, given: list[int], other: int) -> np.ndarray:
        """A row for each combination of the given columns' labels, and a column for each label of the other."""
        if self.entries(given) * self._sizes[other] <= _MOST_ENTRIES_BY_SETS and self._can_intersect([*given, other]):
            return self._intersected(given, np.array([other]), self._sizes[other])
        return self._tallied(self._cases.combinations(given), self.entries(given), other)

    def tables(self, given: list[int], others: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In batches: some positions among the `others`, and their tables side by side."""
        height, sizes = self.entries(given), self._cases.sizes[others]
        by_sets = (sizes * height <= _MOST_ENTRIES_BY_SETS) & self._has_sets[others] & self._can_intersect(given)
        if len(batch := by_sets.nonzero()[0]):
            yield batch, self._intersected(given, others[batch], sizes[batch].sum())
        if len(batch) < len(others):
            combinations, rest = self._cases.combinations(given), (~by_sets).nonzero()[0]
            is_small = sizes[rest] * height <= _MOST_ENTRIES_BY_SETS
            for batch in filter(len, (rest[is_small], *rest[~is_small, None])):
                yield batch, np.hstack([self._tallied(combinations, height, other) for other in others[batch]])

    def _can_intersect(self, columns: list[int]) -> bool:
        pays = cross_counts.compiled is not None or self._cells_tallied > _MOST_CELLS_BEFORE_NUMBA
        return pays and all(self._sizes[column] <= _MOST_LABELS_AS_SETS for column in columns)

    def _tallied(self, combinations: np.ndarray, height: int, other: int) -> np.ndarray:
        Counter._cells_tallied += len(combinations) + _CELLS_IN_A_CALL
        size = self._sizes[other]
        return np.bincount(combinations * size + self._cases.columns[other], minlength=height * size).reshape(-1, size)

    def _intersected(self, given: list[int], others: np.ndarray, width: int) -> np.ndarray:
        counts = np.zeros((self.entries(given), width), np.int64)
        cross_counts(math.inf, self._sets, self._starts, np.array(given, np.int64), others, counts)
        return counts

    @cached_property
    def _sets(self) -> np.ndarray:
        """They are padded, so that vector code takes them whole."""
        cases, starts = self._cases, self._starts
        sets = np.zeros((starts[-1] + 1, -(-len(cases) // 1024) * 128), np.uint8)
        used = sets[:, : -(-len(cases) // 8)]
        for codes, start, stop in zip(cases.columns, starts, starts[1:], strict=False):
            for label in range(stop - start):
                used[start + label] = np.packbits(codes == label)
        used[-1] = np.packbits(np.ones(len(cases), bool))
        return sets.view(np.uint64)

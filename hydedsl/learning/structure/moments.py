"""Least squares among any of a table's columns, from one matrix of their sums of products."""

import numpy as np

from hydedsl.learning.structure.cases import Cases

MOST_TERMS = 5000

_CELLS_AT_ONCE = 2**21
# As if every term had a trace of noise, so that a copy or a sum of other columns has a finite score.
_RIDGE = 1e-9


class Moments:
    """`extra` is added to each term's sum of squares: a prior's share."""

    def __init__(self, cases: Cases, extra: float = 0.0) -> None:
        counts = cases.term_counts
        self._counts, self._starts = counts, np.cumsum(counts) - counts
        self._terms = [list(range(start, start + count)) for start, count in zip(self._starts, counts, strict=True)]
        products = np.zeros((counts.sum() + 1,) * 2)
        step = max(256, _CELLS_AT_ONCE // len(products))
        for start in range(0, len(cases), step):
            terms = cases.terms(range(cases.width), slice(start, start + step))
            products += terms @ terms.T
        centred = (products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / len(cases)) / cases.copies
        self._products = centred + (extra or _RIDGE * cases.rows) * np.eye(len(centred))

    def _terms_of(self, columns: list[int]) -> list[int]:
        return [term for column in columns for term in self._terms[column]]

    def residual(self, child: int, parents: list[int]) -> tuple[float, float]:
        """The sum of squares that the parents leave of a column of numbers, and the log determinant of their own."""
        terms = self._terms_of([*parents, child])
        pivots = np.linalg.cholesky(self._products[terms][:, terms]).diagonal()
        return pivots[-1] ** 2, 2 * np.log(pivots[:-1]).sum()

    def _basis(self, columns: list[int]) -> np.ndarray:
        """Every term's products with an orthonormal basis of these columns."""
        terms = self._terms_of(columns)
        rows = self._products[terms]
        return np.linalg.inv(np.linalg.cholesky(rows[:, terms])) @ rows

    def unexplained(self, parents: list[int], others: np.ndarray) -> np.ndarray:
        """The sum of squares that the parents leave of each of some other columns of numbers."""
        return (self._products.diagonal() - (self._basis(parents) ** 2).sum(axis=0))[self._starts[others]]

    def explained(self, child: int, parents: list[int], others: np.ndarray) -> np.ndarray:
        """The share that each of the others explains of what the parents leave; summed, for a child's labels."""
        own, basis = self._terms[child], self._basis(parents)
        left = self._products[own] - basis[:, own].T @ basis
        left = np.linalg.solve(np.linalg.cholesky(left[:, own]), left) if len(own) > 1 else left / left[0, own] ** 0.5
        shares, counts = np.zeros(len(others)), self._counts[others]
        for count in set(counts.tolist()) - {0}:
            alike = counts == count
            terms = self._starts[others[alike], None] + np.arange(count)
            mine, cross = basis[:, terms].transpose(1, 0, 2), left[:, terms].transpose(1, 2, 0)
            spread = self._products[terms[:, :, None], terms[:, None, :]] - mine.transpose(0, 2, 1) @ mine
            weights = cross / spread if count == 1 else np.linalg.solve(spread, cross)
            shares[alike] = (cross * weights).sum(axis=(1, 2))
        return shares

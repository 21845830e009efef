"""Least squares among any of a table's columns, from one matrix of their sums of products."""

import math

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
        # A column that never varies has no term, but its start must be a place.
        self._counts, self._starts = counts, np.minimum(np.cumsum(counts) - counts, counts.sum() - 1)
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
        terms = np.array(self._terms_of([*parents, child]))
        *pivots, last = np.linalg.cholesky(self._products[terms[:, None], terms]).diagonal().tolist()
        return last**2, 2 * sum(map(math.log, pivots))

    def _basis(self, columns: list[int]) -> np.ndarray:
        """Every term's products with an orthonormal basis of these columns."""
        basis = self._products.take(terms := self._terms_of(columns), axis=0)
        for at, term in enumerate(terms):
            if at:
                basis[at] -= basis[:at, term] @ basis[:at]
            basis[at] /= math.sqrt(basis[at, term])
        return basis

    def unexplained(self, parents: list[int], others: np.ndarray) -> np.ndarray:
        """The sum of squares that the parents leave of each of some other columns of numbers."""
        return self._left(self._basis(parents))[self._starts[others]]

    def _left(self, basis: np.ndarray) -> np.ndarray:
        return self._products.diagonal() - np.einsum("bt,bt->t", basis, basis)

    def explained(self, child: int, parents: list[int], others: np.ndarray) -> np.ndarray:
        """The share that each of the others explains of what the parents leave; summed, for a child's labels."""
        both, counts, starts = self._basis([*parents, child]), self._counts[others], self._starts[others]
        basis, own = both[: (height := len(both) - len(self._terms[child]))], both[height:]
        shares = np.einsum("bt,bt->t", own, own)[starts] / self._left(basis)[starts]
        for count in set(counts.tolist()) - {1}:
            alike = counts == count
            terms = starts[alike, None] + np.arange(count)
            mine, cross = basis[:, terms].transpose(1, 0, 2), own[:, terms].transpose(1, 2, 0)
            spread = self._products[terms[:, :, None], terms[:, None, :]] - mine.transpose(0, 2, 1) @ mine
            shares[alike] = (cross * np.linalg.solve(spread, cross)).sum(axis=(1, 2))
        return shares

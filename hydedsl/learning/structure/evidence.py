"""Bayesian scores: the logarithm of the data's probability, with a graph's parameters integrated out."""

import math

import numpy as np
from scipy.special import gammaln

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.graphs import members
from hydedsl.learning.structure.moments import Moments
from hydedsl.learning.structure.scores import LEAST_SHARE_LEFT, Scores


class Dirichlet(Scores):
    """The evidence for tables. BDeu spreads `prior_rows` over a table's entries; K2, without, puts 1 in each."""

    def __init__(self, cases: Cases, prior_rows: float | None) -> None:
        super().__init__(cases)
        self._prior_rows = prior_rows

    def _of_other(self, cases: Cases) -> Scores:
        return Dirichlet(cases, self._prior_rows)

    def _score(self, child: int, parents: int) -> float:
        return self._one_table(child, members(parents))

    def _estimates(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        return self._many_tables(child, members(parents), others) - self.of(child, parents)

    def _table_score(self, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        height, size, width = counts.shape
        priors = np.repeat(self._prior_rows / (height * size * sizes), sizes) if self._prior_rows else np.ones(width)
        by_label = self._rising(priors, counts.reshape(-1, width)) - self._rising(priors * size, counts.sum(axis=1))
        return np.add.reduceat(by_label, sizes.cumsum() - sizes)

    def _rising(self, priors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Down each column, the sum of the logarithms of rising factorials. Large tables are mostly empty."""
        rows, columns = counts.nonzero()
        logarithms = gammaln(priors[columns] + counts[rows, columns] / self.cases.copies) - gammaln(priors)[columns]
        return np.bincount(columns, logarithms, len(priors))


class NormalWishart(Scores):
    """BGe, the evidence for linear-Gaussian nodes, in the form of Kuipers, Moffa and Heckerman.

    The prior is centred on the standardised columns' means, is worth `prior_rows` there, and has the fewest degrees
    of freedom that give a covariance a mean.
    """

    def __init__(self, cases: Cases, prior_rows: float) -> None:
        super().__init__(cases)
        self._prior_rows, self._scale = prior_rows, prior_rows / (prior_rows + 1)
        self._moments = Moments(cases, self._scale)

    def _score(self, child: int, parents: int) -> float:
        if self.cases.sizes[child]:  # A column that never varies.
            return 0.0
        squares, log_determinant = self._moments.residual(child, members(parents))
        return self._evidence(parents.bit_count(), squares, log_determinant)

    def _estimates(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        listed, moments = members(parents), self._moments
        squares, log_determinant = moments.residual(child, listed)
        shares, spreads = moments.explained(child, listed, others), moments.unexplained(listed, others)
        left = squares * np.maximum(1 - shares, LEAST_SHARE_LEFT)
        return self._evidence(len(listed) + 1, left, log_determinant + np.log(spreads)) - self.of(child, parents)

    def _evidence[T: (float, np.ndarray)](self, count: int, squares: T, log_determinant: T) -> T:
        rows, freedom = self.cases.rows, count + 3
        constant = math.log(self._prior_rows / (rows + self._prior_rows)) / 2 - rows / 2 * math.log(math.pi)
        constant += math.lgamma((rows + freedom) / 2) - math.lgamma(freedom / 2)
        constant += (freedom + count) / 2 * math.log(self._scale)
        return constant - (rows + freedom) / 2 * np.log(squares) - log_determinant / 2

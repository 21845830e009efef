"""A node's distribution given its parents, as `fit` would make it, for drawing the blanks."""

from dataclasses import dataclass

import numpy as np

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.softmax import fit_softmax

_PRIOR_ROWS = 1.0
_SOFTMAX_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class TableFamily:
    nodes: list[int]
    logs: np.ndarray

    def log_chances(self, cases: Cases) -> np.ndarray:
        return self.logs[cases.combinations(self.nodes)]


@dataclass(frozen=True, eq=False)
class NormalFamily:
    nodes: list[int]
    weights: np.ndarray
    variance: float

    def log_chances(self, cases: Cases) -> np.ndarray:
        """But for a constant."""
        return (cases.columns[self.nodes[-1]] - self.weights @ cases.terms(self.nodes[:-1])) ** 2 / (-2 * self.variance)


@dataclass(frozen=True, eq=False)
class SoftmaxFamily:
    nodes: list[int]
    weights: np.ndarray

    def log_chances(self, cases: Cases) -> np.ndarray:
        from hydedsl.learning.regressions import softmax

        return softmax(self.weights @ cases.terms(self.nodes[:-1]), cases.columns[self.nodes[-1]]).logs


type Family = TableFamily | NormalFamily | SoftmaxFamily
"""Its `nodes` are the parents, and then the child."""


def fit_family(cases: Cases, child: int, parents: list[int]) -> Family:
    """A weak prior keeps every value possible."""
    nodes, prior = [*parents, child], _PRIOR_ROWS * cases.copies
    if cases.sizes[nodes].all():
        counts = np.bincount(cases.combinations(nodes), minlength=cases.sizes[nodes].prod()).reshape(
            -1, cases.sizes[child]
        )
        counts = counts + prior / cases.sizes[child]
        return TableFamily(nodes, np.log(counts / counts.sum(axis=1, keepdims=True)).ravel())
    if cases.sizes[child]:
        return SoftmaxFamily(nodes, fit_softmax(cases, child, parents, _SOFTMAX_RIDGE * cases.copies)[0])
    terms, values = cases.terms(parents), cases.columns[child]
    weights = np.linalg.solve(terms @ terms.T + 1e-3 * prior * np.eye(len(terms)), terms @ values)
    squares = ((values - weights @ terms) ** 2).sum() + 1e-3 * prior
    return NormalFamily(nodes, weights, squares / max(len(values) - len(terms) * cases.copies, cases.copies))

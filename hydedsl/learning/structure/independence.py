"""Tests of whether two columns are independent, given some others."""

import math

from scipy.special import chdtrc, fdtrc

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.graphs import members
from hydedsl.learning.structure.scores import MOST_ENTRIES, Likelihood


class Tests:
    """G-squared in tables, an F test if either column holds numbers, and else a ratio of softmax likelihoods."""

    def __init__(self, cases: Cases) -> None:
        self._cases, self._scores = cases, Likelihood(cases)
        self._known: dict[tuple[int, int, int], float] = {}

    def __call__(self, a: int, b: int, given: int) -> float:
        """The logarithm of the p-value. It is minus infinity where there are too few rows for a test."""
        key = (*sorted((a, b), key=lambda node: (self._cases.sizes[node], node)), given)
        if key not in self._known:
            self._known[key] = self._test(*key)  # type: ignore[index]
        return self._known[key]  # type: ignore[index]

    def _test(self, child: int, other: int, given: int) -> float:
        scores, more = self._scores, given | 1 << other
        if scores.is_table(child, more):
            return self._in_table(child, other, members(given))
        if scores.of(child, more) == -math.inf:
            return -math.inf
        with_it, without = scores.of(child, more), scores.of(child, given)
        ratio, rows = max(0, 2 * (with_it - without)), self._cases.rows
        freedom = scores.parameters(child, more) - scores.parameters(child, given)
        if self._cases.sizes[child]:
            return _logarithm(chdtrc(freedom, ratio), ratio, freedom)
        left = rows - scores.parameters(child, more) + 1
        return _logarithm(fdtrc(freedom, left, math.expm1(ratio / rows) * left / freedom), ratio, freedom)

    def _in_table(self, a: int, b: int, given: list[int]) -> float:
        counter, sizes = self._scores.counter, self._cases.sizes
        if counter.entries([*given, a, b]) > MOST_ENTRIES:
            return -math.inf
        counts = counter.table([*given, a], b).reshape(-1, sizes[a], sizes[b])
        of_a, of_b, terms = counts.sum(axis=2), counts.sum(axis=1), self._scores.n_log_n
        ratio = max(
            0, 2 * (terms[counts].sum() + terms[of_a.sum(axis=1)].sum() - terms[of_a].sum() - terms[of_b].sum())
        )
        # Labels that never occur with a combination of the given ones add no freedom there.
        freedom = int(((of_a > 0).sum(axis=1) - 1).clip(0) @ ((of_b > 0).sum(axis=1) - 1).clip(0))
        return _logarithm(chdtrc(freedom, ratio), ratio, freedom) if freedom else 0.0


def _logarithm(chance: float, ratio: float, freedom: int) -> float:
    """Where the p-value underflows, the first term of the chi-squared tail still ranks it."""
    if chance > 0:
        return math.log(chance)
    return (freedom / 2 - 1) * math.log(ratio / 2) - ratio / 2 - math.lgamma(freedom / 2)

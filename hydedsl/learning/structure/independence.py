"""Tests of whether two columns are independent, given some others."""

import math

from scipy.special import chdtrc, fdtrc

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.graphs import members
from hydedsl.learning.structure.scores import MOST_ENTRIES, Likelihood

# A column is as good as determined if what is left of its variation is below both of these.
_ROWS_LEFT, _SHARE_LEFT = 10, 0.01
_ROWS_FOR_AN_ENTRY = 5  # With fewer, a table fits by chance.


class Tests:
    """G-squared in tables, an F test if either column holds numbers, and else a ratio of softmax likelihoods."""

    def __init__(self, cases: Cases) -> None:
        self._cases, self._scores = cases, Likelihood(cases)
        self._known: dict[tuple[int, int, int], float] = {}

    def __call__(self, a: int, b: int, given: int) -> float:
        """The logarithm of the p-value. It is minus infinity where the rows allow no test."""
        key = (*sorted((a, b), key=lambda node: (self._cases.sizes[node], node)), given)
        if key not in self._known:
            self._known[key] = self._test(*key)  # type: ignore[index]
        return self._known[key]  # type: ignore[index]

    def _test(self, child: int, other: int, given: int) -> float:
        scores, more = self._scores, given | 1 << other
        if self._determine(given, child) or self._determine(given, other):
            return -math.inf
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

    def _determine(self, given: int, node: int) -> bool:
        """Given its copy or its parts, a column seems independent of everything, and both would lose their links."""
        cases, scores = self._cases, self._scores
        if cases.sizes[node]:
            given &= ~cases.numeric
        if not given or scores.parameters(node, given) * _ROWS_FOR_AN_ENTRY > cases.rows:
            return False
        with_them, alone = scores.of(node, given), scores.of(node, 0)
        least = min(_SHARE_LEFT, _ROWS_LEFT / cases.rows)
        # The share is of a label's entropy, or of a number's variance.
        return (
            with_them > least * alone if cases.sizes[node] else 2 * (alone - with_them) < cases.rows * math.log(least)
        )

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

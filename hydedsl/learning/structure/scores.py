"""A graph's score, which is the sum of one for each node and its parents. Higher is better."""

import math
from functools import cached_property

import numpy as np

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.counting import Counter
from hydedsl.learning.structure.graphs import Graph, members
from hydedsl.learning.structure.moments import Moments
from hydedsl.learning.structure.softmax import fit_softmax

MOST_ENTRIES = 100_000
MOST_COEFFICIENTS = 500
TOLERANCE = 1e-5
"""Scores that differ by less are taken as equal, as those of equivalent graphs are but for rounding."""

# Least squares on a node's labels only screens its parents, and may understate what a softmax regression gains.
_OPTIMISM = 2.0
_ROUGH_ROWS, _ROUGH_MIXED_ROWS = 50_000, 4000
LEAST_SHARE_LEFT = 1e-12


class Scores:
    """Parents that would make too large a table or regression score minus infinity."""

    def __init__(self, cases: Cases) -> None:
        self.cases, self.counter = cases, Counter(cases)
        self._known: list[dict[int, float]] = [{} for _ in cases.columns]

    def of(self, child: int, parents: int) -> float:
        known = self._known[child]
        if parents not in known:
            known[parents] = float(self._score(child, parents))
        return known[parents]

    def change(self, child: int, parents: int, other: int) -> float:
        """What it gains to add another node to the parents, or to drop it."""
        return round(self.of(child, parents ^ 1 << other) - self.of(child, parents), 5)

    def total(self, graph: Graph) -> float:
        return sum(self.of(child, parents) for child, parents in enumerate(graph))

    def gains(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        """About what each of the others would add, as one more parent. A search asks `of` before it acts."""
        if not len(others) or self.of(child, parents) == -math.inf:
            return np.full(len(others), -np.inf)
        return self._estimates(child, parents, others).round(5)

    def withheld(self, child: int, parents: int) -> float:
        """What `of` takes off the score as it is defined, to steer the search."""
        return 0.0

    def rough(self) -> "Scores":
        """Quicker ones, that are good enough to find a start. Gaussian ones take no longer for more rows."""
        most = _ROUGH_MIXED_ROWS if self.cases.is_mixed else math.inf if self.cases.numeric else _ROUGH_ROWS
        return self._of_other(self.cases.thinned(int(most))) if len(self.cases) > most else self

    def _of_other(self, cases: Cases) -> "Scores":
        raise NotImplementedError

    def _score(self, child: int, parents: int) -> float:
        raise NotImplementedError

    def _estimates(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _table_score(self, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """From counts by the parents' labels, the child's, and those of further parents of these sizes: one each."""
        raise NotImplementedError

    def _one_table(self, child: int, parents: list[int]) -> float:
        if self.counter.entries([*parents, child]) > MOST_ENTRIES:
            return -math.inf
        return self._table_score(self.counter.table(parents, child)[:, :, None], np.ones(1, np.int64))[0]

    def _many_tables(self, child: int, parents: list[int], others: np.ndarray) -> np.ndarray:
        scores, sizes = np.full(len(others), -np.inf), self.cases.sizes
        fitting = (sizes[others] * self.counter.entries([*parents, child]) <= MOST_ENTRIES).nonzero()[0]
        for batch, counts in self.counter.tables([*parents, child], others[fitting]):
            counts = counts.reshape(-1, sizes[child], counts.shape[1])
            scores[fitting[batch]] = self._table_score(counts, sizes[others[fitting[batch]]])
        return scores


class Likelihood(Scores):
    """The greatest log-likelihood of the node that `fit` would make, less a cost for each parameter and arc."""

    def __init__(self, cases: Cases, per_parameter: float = 0.0, per_arc: float = 0.0) -> None:
        super().__init__(cases)
        self._per_parameter, self._per_arc = per_parameter, per_arc
        self._softmaxes: dict[tuple[int, int], float] = {}

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.cases)

    @cached_property
    def n_log_n(self) -> np.ndarray:
        counts = np.arange(len(self.cases) + 1.0)
        return counts * np.log(counts.clip(1)) / self.cases.copies

    def _of_other(self, cases: Cases) -> Scores:
        return Likelihood(cases, self._per_parameter, self._per_arc)

    def is_table(self, child: int, parents: int) -> bool:
        return not (parents | 1 << child) & self.cases.numeric

    def parameters(self, child: int, parents: int) -> int:
        size, listed = int(self.cases.sizes[child]), members(parents)
        if self.is_table(child, parents):
            return self.counter.entries(listed) * (size - 1)
        terms = 1 + self._terms(listed)
        return terms * (size - 1) if size else terms + 1

    def _terms(self, parents: list[int]) -> int:
        return sum(map(self.cases.term_counts.item, parents))

    def _cost(self, child: int, parents: int) -> float:
        return self._per_parameter * self.parameters(child, parents) + self._per_arc * parents.bit_count()

    def _score(self, child: int, parents: int) -> float:
        cases, listed = self.cases, members(parents)
        if cases.sizes[child] == 1:
            return 0.0
        if self.is_table(child, parents):
            return self._one_table(child, listed) - self._per_arc * len(listed)
        # With nearly as many terms as rows, a regression fits anything.
        if self._terms(listed) > cases.rows / 2:
            return -math.inf
        if not cases.sizes[child]:
            variance = self.moments.residual(child, listed)[0] / cases.rows
            return -cases.rows / 2 * (math.log(2 * math.pi * variance) + 1) - self._cost(child, parents)
        return self._softmax(child, parents) - self.withheld(child, parents)

    def _softmax(self, child: int, parents: int) -> float:
        if (child, parents) not in self._softmaxes:
            listed, score = members(parents), -math.inf
            if (count := (1 + self._terms(listed)) * (self.cases.sizes[child] - 1)) <= MOST_COEFFICIENTS:
                height = fit_softmax(self.cases, child, listed)[1] / self.cases.copies
                score = height - self._per_parameter * count - self._per_arc * len(listed)
            self._softmaxes[child, parents] = float(score)
        return self._softmaxes[child, parents]

    def withheld(self, child: int, parents: int) -> float:
        """A parent of numbers turns a table into a cheaper regression. A useless one must not gain by that."""
        labelled = parents & ~self.cases.numeric
        if not self._per_parameter or self.cases.sizes[child] < 2 or labelled == parents or labelled.bit_count() < 2:
            return 0.0
        if (own := self._softmax(child, parents)) == -math.inf or own > (plain := self._softmax(child, labelled)):
            return 0.0
        return max(0.0, plain - self.of(child, labelled))

    def _table_score(self, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        by_label = self.n_log_n[counts].sum(axis=(0, 1)) - self.n_log_n[counts.sum(axis=1)].sum(axis=0)
        cost = self._per_parameter * len(counts) * (counts.shape[1] - 1)
        return np.add.reduceat(by_label, sizes.cumsum() - sizes) - cost * sizes

    def _estimates(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        if not self.is_table(child, parents):
            return self._regression_gains(child, parents, others)
        gains, sizes, now = np.full(len(others), -np.inf), self.cases.sizes[others], self.of(child, parents)
        if len(numeric := (sizes == 0).nonzero()[0]):
            gains[numeric] = self._regression_gains(child, parents, others[numeric])
        # Even a perfect fit cannot pay for a table that costs more than the whole score now.
        costs = sizes * (self._per_parameter * self.parameters(child, parents))
        hopeful = ((sizes > 0) & (costs <= -now)).nonzero()[0]
        scores = self._many_tables(child, members(parents), others[hopeful])
        gains[hopeful] = scores - self._per_arc * (parents.bit_count() + 1) - now
        return gains

    def _regression_gains(self, child: int, parents: int, others: np.ndarray) -> np.ndarray:
        cases, size = self.cases, self.cases.sizes[child]
        shares = self.moments.explained(child, members(parents), others)
        equations = max(1, size - 1)
        heights = -cases.rows / 2 * equations * np.log(np.maximum(1 - shares / equations, LEAST_SHARE_LEFT))
        costs = self._per_parameter * equations * cases.term_counts[others] + self._per_arc
        return heights * (_OPTIMISM if size else 1) - costs

"""Good parents for a node, among those that come before it in some order."""

from bisect import insort
from typing import NamedTuple

import numpy as np

from hydedsl.learning.structure.graphs import Rules, members
from hydedsl.learning.structure.scores import TOLERANCE, Scores


class Choice(NamedTuple):
    """It stands as long as the nodes that it `rests_on` come earlier, and those that it `missed` do not."""

    score: float
    parents: int
    rests_on: int
    missed: int


class Chooser:
    """Adds the best parent while one helps, then drops those that no longer do; and remembers what that led to."""

    def __init__(self, child: int, scores: Scores, rules: Rules) -> None:
        self._child, self._scores, self._rules = child, scores, rules
        self._helpers: dict[int, list[int]] = {}
        self._seen: set[int] = set()
        self._best_first: list[tuple[float, int]] = []

    def among(self, earlier: int) -> Choice:
        grown, missed = self._grown(earlier)
        self.remember(grown)
        for loss, parents in self._best_first:
            if not (lacking := parents & ~earlier):
                return Choice(-loss, parents, grown | parents, missed)
            missed |= lacking
        raise AssertionError("the grown parents are among the remembered")

    def remember(self, parents: int) -> None:
        while parents not in self._seen:
            self._seen.add(parents)
            score = self._scores.of(self._child, parents)
            fewer = [parents ^ 1 << each for each in members(parents & ~self._rules.required[self._child])]
            rival = max(fewer, key=lambda each: round(self._scores.of(self._child, each), 5), default=None)
            if rival is None or self._scores.of(self._child, rival) < score - TOLERANCE:
                insort(self._best_first, (-score, parents))
            else:
                parents = rival

    def _grown(self, earlier: int) -> tuple[int, int]:
        child, score_of = self._child, self._scores.of
        parents, missed = self._rules.required[child], 0
        while True:
            for helper in self._helpers_of(parents):
                if not earlier & helper:
                    missed |= helper
                elif score_of(child, parents | helper) > score_of(child, parents) + TOLERANCE:
                    parents |= helper
                    break
            else:
                return parents, missed

    def _helpers_of(self, parents: int) -> list[int]:
        """The nodes that promise to improve on these parents, the best first, each as a set."""
        if parents not in self._helpers:
            others = self._rules.candidates(self._child, parents)
            gains = self._scores.gains(self._child, parents, others)
            best = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
            self._helpers[parents] = [1 << other for other in others[best].tolist()]
        return self._helpers[parents]

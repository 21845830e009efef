"""Good parents for a node, among those that come before it in some order."""

from bisect import insort
from typing import NamedTuple

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.graphs import members
from hydedsl.learning.structure.scores import TOLERANCE


class Choice(NamedTuple):
    """It stands as long as the nodes that it `rests_on` come earlier, and those that it `missed` do not."""

    score: float
    parents: int
    rests_on: int
    missed: int


class Chooser:
    """Adds the best parent while one helps, then drops those that no longer do; and remembers what that led to."""

    def __init__(self, child: int, candidates: Candidates) -> None:
        self._child, self._scores, self._rules = child, candidates.scores, candidates.rules
        self._candidates = candidates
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
            for other, gain in self._candidates.of(child, parents).items():
                if gain <= 0:
                    return parents, missed
                if not earlier & (helper := 1 << other):
                    missed |= helper
                elif score_of(child, parents | helper) > score_of(child, parents) + TOLERANCE:
                    parents |= helper
                    break
            else:
                return parents, missed

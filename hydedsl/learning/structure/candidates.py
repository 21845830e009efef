"""The nodes that are worth trying as one more parent."""

import numpy as np

from hydedsl.learning.structure.graphs import Rules
from hydedsl.learning.structure.scores import TOLERANCE, Scores

_MOST_UNHELPFUL = 12  # A tabu search needs a few steps downhill.


class Candidates:
    """Their gains are estimates until a search has `checked` them."""

    def __init__(self, scores: Scores, rules: Rules) -> None:
        self.scores, self.rules = scores, rules
        self._known: dict[tuple[int, int], dict[int, float]] = {}

    def of(self, child: int, parents: int) -> dict[int, float]:
        """Each one's gain, the greatest first."""
        if (child, parents) not in self._known:
            others = self.rules.candidates(child, parents)
            gains = self.scores.gains(child, parents, others)
            count = min(np.count_nonzero(gains > 0) + _MOST_UNHELPFUL, np.count_nonzero(gains > -np.inf))
            best = np.argsort(-gains, kind="stable")[:count]
            self._known[child, parents] = dict(zip(others[best].tolist(), gains[best].tolist(), strict=True))
        return self._known[child, parents]

    def checked(self, child: int, parents: int, other: int) -> float:
        gains, gain = self.of(child, parents), self.scores.change(child, parents, other)
        if abs(gains.get(other, gain) - gain) > TOLERANCE:
            gains[other] = gain
            self._known[child, parents] = dict(sorted(gains.items(), key=lambda pair: -pair[1]))
        return gain

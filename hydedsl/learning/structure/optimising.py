"""The searches for the graph with the best score."""

import numpy as np

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.climbing import climbed, shaken
from hydedsl.learning.structure.graphs import Graph, Rules
from hydedsl.learning.structure.merging import merged
from hydedsl.learning.structure.orders import OrderSearch
from hydedsl.learning.structure.scores import Scores
from hydedsl.learning.structure.ticks import Tick

_CLIMBS_BETWEEN = 2
_AFRESH_EVERY = 3


class Optimiser:
    def __init__(self, scores: Scores, rules: Rules, rng: np.random.Generator, tick: Tick) -> None:
        self._scores, self._rules, self._rng, self._tick = scores, rules, rng, tick
        self._candidates = Candidates(scores, rules)

    def by_climbing(self, start: Graph, restarts: int) -> Graph:
        self._tick(0, "climbing")
        graph = climbed(start, self._candidates)
        for done in range(1, restarts + 1):
            self._tick(done / (restarts + 1), "climbing")
            graph = self._improved(graph, self._shaken(graph))
        return graph

    def by_orders(self, start: Graph, restarts: int) -> Graph:
        """Each round settles an order, from a random one or from the best graph shaken, and climbs on from there."""
        orders, graph = OrderSearch(self._candidates, self._rng), self.by_climbing(start, 0)
        for done in range(restarts + 1):
            self._tick((done + 1) / (restarts + 2), "searching orders")
            origin = self._rules.required if done % _AFRESH_EVERY == 1 else self._shaken(graph) if done else graph
            graph = self._improved(graph, orders.settled(origin))
            for _ in range(_CLIMBS_BETWEEN):
                graph = self._improved(graph, self._shaken(graph))
        return graph

    def _shaken(self, graph: Graph) -> Graph:
        return shaken(graph, self._scores, self._rules, self._rng)

    def _improved(self, graph: Graph, origin: Graph) -> Graph:
        return merged(graph, climbed(origin, self._candidates), self._scores)

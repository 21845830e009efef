"""The searches for the graph with the best score."""

import math

import numpy as np

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.climbing import climbed, shaken
from hydedsl.learning.structure.directions import in_standard_form
from hydedsl.learning.structure.graphs import Graph, Rules
from hydedsl.learning.structure.merging import merged
from hydedsl.learning.structure.orders import OrderSearch
from hydedsl.learning.structure.scores import TOLERANCE, Scores
from hydedsl.learning.structure.ticks import Tick

_RESTARTS = 5
_FEWEST_RESTARTS, _MOST_RESTARTS, _NODES_IN_ALL_RESTARTS, _PATIENCE = 4, 30, 1200, 8
_CLIMBS_BETWEEN = 2
_AFRESH_EVERY = 3


class Optimiser:
    def __init__(self, scores: Scores, rules: Rules, rng: np.random.Generator, tick: Tick) -> None:
        self._scores, self._rules, self._rng, self._tick = scores, rules, rng, tick
        self._candidates = Candidates(scores, rules)

    def by_climbing(self, start: Graph, restarts: int | None) -> Graph:
        self._tick(0, "climbing")
        graph, restarts = climbed(start, self._candidates), _RESTARTS if restarts is None else restarts
        for done in range(1, restarts + 1):
            self._tick(done / (restarts + 1), "climbing")
            graph = self._improved(graph, self._shaken(graph))
        return graph

    def by_orders(self, start: Graph, restarts: int | None) -> Graph:
        """Each round settles an order, from a random one or from the best graph shaken, and climbs on from there.

        Unless their number is given, wide tables get fewer restarts, and they stop when they no longer help.
        """
        scores, patience = self._scores, _PATIENCE if restarts is None else math.inf
        if restarts is None:
            restarts = min(max(_NODES_IN_ALL_RESTARTS // len(start), _FEWEST_RESTARTS), _MOST_RESTARTS)
        rough = scores.rough()
        orders = OrderSearch(self._candidates if rough is scores else Candidates(rough, self._rules), self._rng)
        graph, idle = self.by_climbing(start, 0), 0
        for done in range(restarts + 1):
            self._tick((done + 1) / (restarts + 2), "searching orders")
            before = scores.total(graph)
            if done == 1:
                orders.look_for_pairs(graph)
            origin = self._rules.required if done % _AFRESH_EVERY == 2 else self._shaken(graph) if done else graph
            graph = self._improved(graph, orders.settled(origin))
            for _ in range(_CLIMBS_BETWEEN):
                graph = self._improved(graph, self._shaken(graph))
            if (idle := 0 if scores.total(graph) > before + TOLERANCE else idle + 1) >= patience:
                break
        return graph

    def polished(self, graph: Graph) -> Graph:
        """In the standard form, unless that scores worse; and such that no single move improves it."""
        total = self._scores.total
        while True:
            if total(standard := in_standard_form(graph, self._rules)) > total(graph) - TOLERANCE:
                graph = standard
            if not total(better := climbed(graph, self._candidates)) > total(graph) + 10 * TOLERANCE:
                return graph
            graph = better

    def _shaken(self, graph: Graph) -> Graph:
        return shaken(graph, self._scores, self._rules, self._rng)

    def _improved(self, graph: Graph, origin: Graph) -> Graph:
        return merged(graph, climbed(origin, self._candidates), self._scores)

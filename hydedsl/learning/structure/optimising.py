"""The searches for the graph with the best score."""

import numpy as np

from hydedsl.learning.structure.climbing import Climber
from hydedsl.learning.structure.graphs import Graph, Rules
from hydedsl.learning.structure.merging import merged
from hydedsl.learning.structure.orders import OrderSearch
from hydedsl.learning.structure.scores import Scores
from hydedsl.learning.structure.ticks import Tick

_CLIMBS_BETWEEN = 2
_AFRESH_EVERY = 3


def by_climbing(
    scores: Scores, rules: Rules, start: Graph, restarts: int, rng: np.random.Generator, tick: Tick
) -> Graph:
    climber = Climber(scores, rules)
    graph = climber.climb(start)
    for done in range(1, restarts + 1):
        tick(done / (restarts + 1), "climbing")
        graph = climber.restarted(graph, rng)
    return graph


def by_orders(scores: Scores, rules: Rules, start: Graph, restarts: int, rng: np.random.Generator, tick: Tick) -> Graph:
    """Each round settles an order, from a random one or from the best graph shaken, and climbs on from there."""
    climber, orders = Climber(scores, rules), OrderSearch(scores, rules, rng)
    tick(0, "climbing")
    graph = climber.climb(start)
    for done in range(restarts + 1):
        tick((done + 1) / (restarts + 2), "searching orders")
        origin = rules.required if done % _AFRESH_EVERY == 1 else climber.shaken(graph, rng) if done else graph
        graph = merged(graph, climber.climb(orders.settled(origin)), scores)
        for _ in range(_CLIMBS_BETWEEN):
            graph = climber.restarted(graph, rng)
    return graph

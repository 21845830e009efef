"""Hill climbing: add, drop or reverse one arc at a time, with a tabu list."""

import math
from collections import deque

import numpy as np

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.graphs import (
    Graph,
    Rules,
    ancestors_of,
    arcs_of,
    members,
    parents_first,
    set_of,
    transposed,
)
from hydedsl.learning.structure.scores import TOLERANCE, Scores

_TABU_STEPS = 20
_SURELY_UPHILL = 5 * TOLERANCE
_SHARE_OF_NODES, _SHARE_OF_ARCS, _CHANCE_OF_TURNING = 0.15, 0.25, 0.7


def climbed(start: Graph, candidates: Candidates) -> Graph:
    """The best graph met before a number of steps in a row find none better."""
    walk, best, behind, idle = _Walk(start, candidates), list(start), 0.0, 0
    while idle <= _TABU_STEPS and (gain := walk.step()) > -math.inf:
        behind -= gain
        best, behind, idle = (list(walk.graph), 0.0, 0) if behind < -TOLERANCE else (best, behind, idle + 1)
    return best


class _Walk:
    """Each node keeps its best move, which changes only with its own family or with the arcs below it.

    A move names another node: a parent is dropped, and any other becomes one, which for a child reverses its arc.
    A link that was changed lately may only be improved, and not even that if its change was a step downhill.
    """

    def __init__(self, start: Graph, candidates: Candidates) -> None:
        self.graph, self._children = list(start), transposed(start)
        self._candidates, self._scores, self._rules = candidates, candidates.scores, candidates.rules
        self._recent: deque[tuple[int, int]] = deque()
        self._tabu, self._frozen, self._below, self._others = ([0] * len(start) for _ in range(4))
        self._gains = np.zeros(len(start))
        self._review(parents_first(start)[::-1])

    def step(self) -> float:
        """Makes the best move, and gives its gain: minus infinity if there is none."""
        graph = self.graph
        while (estimate := self._gains.item(node := int(self._gains.argmax()))) > -math.inf:
            other = self._others[node]
            if graph[node] >> other & 1:
                gain = estimate
            else:
                gain = self._candidates.checked(node, graph[node], other)
                gain += self._scores.change(other, graph[other], node) if graph[other] >> node & 1 else 0
            if gain > estimate - 2 * TOLERANCE:
                self._move(node, other, is_downhill=gain < -TOLERANCE)
                return gain
            self._review([node])
        return -math.inf

    def _move(self, node: int, other: int, is_downhill: bool) -> None:
        graph, is_reversal = self.graph, self.graph[other] >> node & 1
        touched = 1 << node | 1 << other | graph[node] | graph[other] * is_reversal
        for child, parent in [(other, node)] * is_reversal + [(node, other)]:
            graph[child] ^= 1 << parent
            self._children[parent] ^= 1 << child
        self._recent.append(link := (min(node, other), max(node, other)))
        self._mark(*link, True, is_downhill)
        if len(self._recent) > _TABU_STEPS and (link := self._recent.popleft()) not in self._recent:
            self._mark(*link, False, False)
            touched |= set_of(link)
        stale = touched | ancestors_of(graph, other) | ancestors_of(graph, node) * is_reversal
        self._review(parents_first(self._children, members(stale), among=stale), touched)

    def _mark(self, a: int, b: int, is_tabu: bool, is_frozen: bool) -> None:
        for node, other in ((a, b), (b, a)):
            self._tabu[node] = self._tabu[node] & ~(1 << other) | is_tabu << other
            self._frozen[node] = self._frozen[node] & ~(1 << other) | is_frozen << other

    def _review(self, children_first: list[int], touched: int = -1) -> None:
        """Any but the `touched` need it only if something has changed below them."""
        changed = 0
        for node in children_first:
            if not (touched >> node & 1 or self._children[node] & changed):
                continue
            further = 0
            for child in members(self._children[node]):
                further |= self._below[child]
            if (below := further | self._children[node]) != self._below[node]:
                self._below[node] = below
                changed |= 1 << node
            self._gains[node], self._others[node] = self._best_move(node, further)

    def _best_move(self, node: int, further: int) -> tuple[float, int]:
        """`further` has the nodes below its children."""
        graph, change, rules = self.graph, self._scores.change, self._rules
        parents, tabu, frozen = graph[node], self._tabu[node], self._frozen[node]
        gains, barred, moves = self._candidates.of(node, parents), self._below[node] | frozen, []
        for other, gain in gains.items():
            if not barred >> other & 1 and (gain > _SURELY_UPHILL or not tabu >> other & 1):
                moves.append((gain, other))
                break
        moves += [(change(node, parents, other), other) for other in members(parents & ~rules.required[node] & ~frozen)]
        if parents.bit_count() < rules.most_parents:
            for other in members(self._children[node] & rules.allowed[node] & ~further & ~frozen):
                if not rules.required[other] >> node & 1:
                    gain = gains[other] if other in gains else change(node, parents, other)
                    moves.append((round(gain + change(other, graph[other], node), 5), other))
        allowed = (move for move in moves if move[0] > (_SURELY_UPHILL if tabu >> move[1] & 1 else -math.inf))
        return max(allowed, default=(-math.inf, 0))


def shaken(graph: Graph, scores: Scores, rules: Rules, rng: np.random.Generator) -> Graph:
    """With some arcs reversed or dropped: either all those of a few nodes, or a few here and there."""
    graph, arcs = list(graph), arcs_of(graph)
    if rng.random() < 0.5:
        nodes = set(rng.permutation(len(graph))[: math.ceil(_SHARE_OF_NODES * len(graph))].tolist())
        arcs = [arc for arc in arcs if not nodes.isdisjoint(arc)]
    else:
        arcs = [arcs[at] for at in rng.permutation(len(arcs))[: math.ceil(_SHARE_OF_ARCS * len(arcs))]]
    for parent, child in arcs:
        if rules.required[child] >> parent & 1 or scores.change(child, graph[child], parent) == -math.inf:
            continue
        graph[child] ^= 1 << parent
        has_room = graph[parent].bit_count() < rules.most_parents and rules.allows(child, parent)
        can_turn = has_room and not ancestors_of(graph, child) >> parent & 1
        if can_turn and rng.random() < _CHANCE_OF_TURNING and scores.change(parent, graph[parent], child) > -math.inf:
            graph[parent] |= 1 << child
    return graph

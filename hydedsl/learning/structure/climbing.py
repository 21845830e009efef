"""Hill climbing: add, drop or reverse one arc at a time, with a tabu list and restarts."""

import math
from collections import deque

import numpy as np

from hydedsl.learning.structure.graphs import Graph, Rules, ancestors_of, arcs_of, flags, members, parents_first
from hydedsl.learning.structure.merging import merged
from hydedsl.learning.structure.scores import TOLERANCE, Scores

_TABU_STEPS = 20
_SHARE_OF_NODES, _SHARE_OF_ARCS, _CHANCE_OF_TURNING = 0.15, 0.25, 0.7

type _Move = tuple[bool, int, int]
"""Whether it reverses an arc, rather than add or drop it; the child; the parent."""


class Climber:
    def __init__(self, scores: Scores, rules: Rules) -> None:
        self._scores, self._rules, self._width = scores, rules, len(rules.required)
        self._known: dict[tuple[int, int], np.ndarray] = {}

    def climb(self, start: Graph) -> Graph:
        """The best graph met before a number of steps in a row find none better. They may not undo recent steps."""
        graph, best = list(start), list(start)
        gains = np.array([self._gains(child, parents) for child, parents in enumerate(graph)])
        recent: deque[tuple[int, int]] = deque(maxlen=_TABU_STEPS)
        behind, idle = 0.0, 0
        while idle <= _TABU_STEPS:
            moves = self._moves(graph, gains)
            for a, b in recent:
                for either in (moves[:, a, b], moves[:, b, a]):
                    either[either <= behind + TOLERANCE] = -np.inf
            if (move := self._best_move(graph, gains, moves)) is None:
                break
            behind -= self._gain(graph, move)
            for child in _apply(graph, move):
                gains[child] = self._gains(child, graph[child])
            recent.append(move[1:])
            best, behind, idle = (list(graph), 0.0, 0) if behind < -TOLERANCE else (best, behind, idle + 1)
        return best

    def restarted(self, graph: Graph, rng: np.random.Generator) -> Graph:
        """The best of a graph, and of where a climb leads after a shake."""
        return merged(graph, self.climb(self.shaken(graph, rng)), self._scores)

    def shaken(self, graph: Graph, rng: np.random.Generator) -> Graph:
        """With some arcs reversed or dropped: either all those of a few nodes, or a few here and there."""
        graph, arcs = list(graph), arcs_of(graph)
        if rng.random() < 0.5:
            nodes = set(rng.permutation(self._width)[: math.ceil(_SHARE_OF_NODES * self._width)].tolist())
            arcs = [arc for arc in arcs if not nodes.isdisjoint(arc)]
        else:
            arcs = [arcs[at] for at in rng.permutation(len(arcs))[: math.ceil(_SHARE_OF_ARCS * len(arcs))]]
        rules, is_usable = self._rules, lambda node, parents: self._scores.of(node, parents) > -math.inf
        for parent, child in arcs:
            if rules.required[child] >> parent & 1 or not is_usable(child, graph[child] ^ 1 << parent):
                continue
            graph[child] ^= 1 << parent
            has_room = graph[parent].bit_count() < rules.most_parents and rules.allows(child, parent)
            can_turn = has_room and not ancestors_of(graph, child) >> parent & 1
            if can_turn and rng.random() < _CHANCE_OF_TURNING and is_usable(parent, graph[parent] | 1 << child):
                graph[parent] |= 1 << child
        return graph

    def _gains(self, child: int, parents: int) -> np.ndarray:
        """For each node, what adding it to the parents or dropping it would gain."""
        if (child, parents) not in self._known:
            gains, others = np.full(self._width, -np.inf), self._rules.candidates(child, parents)
            gains[others] = self._scores.gains(child, parents, others)
            for parent in members(parents & ~self._rules.required[child]):
                gains[parent] = round(self._toggled(child, parents, parent), 5)
            self._known[child, parents] = gains
        return self._known[child, parents]

    def _toggled(self, child: int, parents: int, other: int) -> float:
        return self._scores.of(child, parents ^ 1 << other) - self._scores.of(child, parents)

    def _gain(self, graph: Graph, move: _Move) -> float:
        return sum(self._toggled(child, graph[child], other) for child, other in _changes(move))

    def _moves(self, graph: Graph, gains: np.ndarray) -> np.ndarray:
        """Each move's gain, or minus infinity if it would close a cycle."""
        beyond = [0] * self._width  # The ancestors of each node's parents.
        for child in parents_first(graph):
            for parent in members(graph[child]):
                beyond[child] |= graph[parent] | beyond[parent]
        is_parent, is_beyond = flags(graph, self._width), flags(beyond, self._width)
        moves = np.full((2, *gains.shape), -np.inf)
        np.copyto(moves[0], gains, where=~(is_parent | is_beyond).T)
        children, parents = (is_parent & ~is_beyond).nonzero()
        moves[1, children, parents] = gains[children, parents] + gains[parents, children]
        return moves

    def _best_move(self, graph: Graph, gains: np.ndarray, moves: np.ndarray) -> _Move | None:
        """Estimated gains are corrected as they come to the top."""
        while True:
            reverses, rest = divmod(int(moves.argmax()), gains.size)
            move = bool(reverses), *divmod(rest, self._width)
            if (estimate := moves[reverses, *move[1:]]) == -np.inf:
                return None
            if (gain := self._gain(graph, move)) > estimate - 3 * TOLERANCE:
                return move
            moves[reverses, *move[1:]] = gain
            for child, other in _changes(move):
                corrected = round(self._toggled(child, graph[child], other), 5)
                gains[child, other] = self._known[child, graph[child]][other] = corrected


def _changes(move: _Move) -> list[tuple[int, int]]:
    reverses, child, parent = move
    return [(child, parent), (parent, child)][: 1 + reverses]


def _apply(graph: Graph, move: _Move) -> list[int]:
    """Gives the nodes whose parents changed."""
    for child, other in _changes(move):
        graph[child] ^= 1 << other
    return [child for child, _ in _changes(move)]

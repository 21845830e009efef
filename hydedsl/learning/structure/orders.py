"""A search over the orders of the nodes, in which each takes its parents from those before it.

Moving one node can turn many arcs at once, which is how it leaves the places where hill climbing sticks.
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.graphs import Graph, members, parents_first, set_of
from hydedsl.learning.structure.parents import Choice, Chooser
from hydedsl.learning.structure.scores import TOLERANCE

_MOST_LOOKS = 1000


class OrderSearch:
    def __init__(self, candidates: Candidates, rng: np.random.Generator) -> None:
        self._candidates, self._rules, self._rng = candidates, candidates.rules, rng
        self._choosers = [Chooser(child, candidates) for child in range(len(self._rules.required))]
        self._order: list[int] = []
        self._choices: list[Choice] = []

    @property
    def _graph(self) -> Graph:
        return [choice.parents for choice in self._choices]

    def look_for_pairs(self, graph: Graph) -> None:
        """Of parents that tell nothing one by one, as in an exclusive or. Only a table can make use of them."""
        numeric, candidates = self._candidates.scores.cases.numeric, self._candidates
        in_tables = [child for child, parents in enumerate(graph) if not (parents | 1 << child) & numeric]
        for child in sorted(in_tables, key=lambda child: graph[child].bit_count())[: _MOST_LOOKS // len(graph)]:
            for first in members(set_of(self._rules.candidates(child, graph[child]).tolist()) & ~numeric):
                loss, parents = candidates.scores.change(child, graph[child], first), graph[child] | 1 << first
                for second, gain in islice(candidates.of(child, parents).items(), 1):
                    if gain + loss > TOLERANCE >= loss:
                        self._choosers[child].remember(parents | 1 << second)

    def settled(self, graph: Graph) -> Graph:
        """Takes an order that fits the graph, and improves it until no one node has a better place."""
        for chooser, parents in zip(self._choosers, graph, strict=True):
            chooser.remember(parents)
        self._order, earlier, choices = parents_first(graph, self._rng.permutation(len(graph)).tolist()), 0, {}
        for node in self._order:
            choices[node] = self._choosers[node].among(earlier)
            earlier |= 1 << node
        self._choices = [choices[node] for node in range(len(graph))]
        self._settle(self._rng.permutation(len(graph)).tolist())
        return self._graph

    def _unsettled(self, before: Graph) -> list[int]:
        """The nodes of the families that have changed."""
        nodes = 0
        for child, (old, new) in enumerate(zip(before, self._choices, strict=True)):
            if old != new.parents:
                nodes |= old | new.parents | 1 << child
        return self._rng.permutation(members(nodes)).tolist()

    def _settle(self, nodes: Iterable[int]) -> None:
        pending = dict.fromkeys(nodes)
        while pending:
            node = next(iter(pending))
            best, way, steps = TOLERANCE, 0, []
            for step in (-1, 1):
                gains, changes = self._slide(node, step)
                for distance, gain in gains:
                    if gain > best:
                        best, way, steps = gain + TOLERANCE, step, changes[:distance]
            if way:
                before = self._graph
                self._move(node, way, steps)
                pending |= dict.fromkeys(self._unsettled(before))
            del pending[node]

    def _slide(self, node: int, step: int) -> tuple[list[tuple[int, float]], list[tuple[Choice, Choice]]]:
        """What would come of moving a node past its neighbours in the order, one after another.

        Gives the distances at which the score changes, with the gain so far; and at each step both nodes' choices.
        """
        order, choices, choosers, required = self._order, self._choices, self._choosers, self._rules.required
        place, mine, bit = order.index(node), choices[node], 1 << node
        earlier, is_forward = set_of(order[:place]), step > 0
        gains, changes, gain = [], [], 0.0
        for other in order[place + 1 :] if is_forward else order[:place][::-1]:
            theirs, other_bit = choices[other], 1 << other
            if required[other] & bit or required[node] & other_bit:
                break
            was, earlier = gain, earlier ^ other_bit
            if (mine.missed if is_forward else mine.rests_on) & other_bit:
                gain -= mine.score
                mine = choosers[node].among(earlier)
                gain += mine.score
            if (theirs.rests_on if is_forward else theirs.missed) & bit:
                theirs = choosers[other].among(earlier ^ other_bit if is_forward else earlier | bit)
                gain += theirs.score - choices[other].score
            changes.append((mine, theirs))
            if gain != was:
                gains.append((len(changes), gain))
        return gains, changes

    def _move(self, node: int, step: int, changes: list[tuple[Choice, Choice]]) -> None:
        order, place = self._order, self._order.index(node)
        for mine, theirs in changes:
            other = order[place + step]
            self._choices[node], self._choices[other] = mine, theirs
            order[place], order[place + step] = other, node
            place += step

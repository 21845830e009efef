"""Graphs in which some links have no direction yet: which directions are forced, and a choice of the rest."""

from collections.abc import Iterable

from hydedsl.learning.structure.graphs import Arc, Graph, Rules, ancestors_of, arcs_of, members


class Pattern:
    """`parents` has the arcs, and `open` each node's links without a direction. The rules direct what they can."""

    def __init__(self, links: Iterable[Arc], rules: Rules) -> None:
        self._rules = rules
        self.parents, self.open = list(rules.required), [0] * len(rules.required)
        self.neighbours = list(self.open)
        links = [*arcs_of(rules.required), *links]
        for a, b in links:
            self.neighbours[a] |= 1 << b
            self.neighbours[b] |= 1 << a
            if not (self.parents[a] >> b | self.parents[b] >> a) & 1:
                self.open[a] |= 1 << b
                self.open[b] |= 1 << a
        for a, b in links:
            if not (rules.allows(a, b) and rules.allows(b, a)):
                self.direct_somehow(a, b)

    def can_direct(self, parent: int, child: int) -> bool:
        if self.parents[child] >> parent & 1:
            return True
        has_room = self.parents[child].bit_count() < self._rules.most_parents
        is_free = self.open[child] >> parent & 1 and has_room and self._rules.allows(parent, child)
        return bool(is_free) and not ancestors_of(self.parents, parent) >> child & 1

    def direct(self, parent: int, child: int) -> None:
        self._close(parent, child)
        self.parents[child] |= 1 << parent

    def direct_somehow(self, parent: int, child: int) -> None:
        """This way if it can be, or else the other. A link that the rules leave no way is dropped."""
        if self.can_direct(parent, child):
            self.direct(parent, child)
        elif self.can_direct(child, parent):
            self.direct(child, parent)
        else:
            self._close(parent, child)
            self.neighbours[parent] &= ~(1 << child)
            self.neighbours[child] &= ~(1 << parent)

    def _close(self, a: int, b: int) -> None:
        self.open[a] &= ~(1 << b)
        self.open[b] &= ~(1 << a)

    def spread(self) -> None:
        """Directs each link whose other direction would lead to a cycle or a new collider."""
        is_changing = True
        while is_changing:
            is_changing = False
            for a, b in arcs_of(self.open):
                if self.open[b] >> a & 1 and self._is_forced(a, b):
                    self.direct_somehow(a, b)
                    is_changing = True

    def _is_forced(self, a: int, b: int) -> bool:
        """Meek's four rules, in their order."""
        parents, neighbours = self.parents, self.neighbours
        if parents[a] & ~neighbours[b]:
            return True
        beside = parents[b] & self.open[a]
        return any(
            parents[c] >> a & 1
            or (beside >> c & 1 and beside & ~neighbours[c] & ~(1 << c))
            or (neighbours[a] >> c & 1 and parents[c] & self.open[a] & ~neighbours[b] & ~(1 << b))
            for c in members(parents[b])
        )

    def completed(self, roots: Iterable[int]) -> Graph:
        """All arcs, where those that could go either way lead away from the earliest of the roots."""
        self.spread()
        for root in roots:
            while self.open[root]:
                self.direct_somehow(root, members(self.open[root])[0])
                self.spread()
        return self.parents


def _class_of(graph: Graph, rules: Rules) -> Pattern:
    """What the graphs share that keep the rules and imply the same independences."""
    arcs = arcs_of(graph)
    pattern = Pattern(arcs, Rules(rules.required, rules.allowed, len(graph)))
    for parent, child in arcs:
        if graph[child] & ~pattern.neighbours[parent] & ~(1 << parent):
            pattern.direct(parent, child)
    pattern.spread()
    return pattern


def reversible_arcs(graph: Graph, rules: Rules) -> set[Arc]:
    """Those that point the other way in some graph that keeps the rules and implies the same independences."""
    pattern = _class_of(graph, rules)
    return {(parent, child) for parent, child in arcs_of(graph) if pattern.open[child] >> parent & 1}


def in_standard_form(graph: Graph, rules: Rules) -> Graph:
    """The same one of all equivalent graphs, whichever of them a search came to."""
    standard = _class_of(graph, rules).completed(range(len(graph)))
    return standard if max(map(int.bit_count, standard)) <= rules.most_parents else graph

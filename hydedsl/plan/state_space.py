"""Recognises linear-Gaussian chains."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from hydedsl.errors import counted
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.network.degree import degree
from hydedsl.network.expressions import (
    Anchor,
    Apply,
    Constant,
    Lag,
    Ref,
    Term,
    references,
)
from hydedsl.network.laws import Draw, Law, Point, leaves
from hydedsl.network.network import Line, Node
from hydedsl.network.rewriting import with_children
from hydedsl.plan.chains import Chain
from hydedsl.plan.equations import Equation, Layout, Unfit
from hydedsl.plan.planner import Plan
from hydedsl.plan.reach import far_reads, keeps_apart, lags_in
from hydedsl.plan.recurrence import Recurrence

_FAMILIES = ("Normal", "MvNormal", "LogNormal")
_MOST_CARRIED_IN_A_SAMPLER = 32


@dataclass(frozen=True, eq=False)
class StateSpace(Chain):
    recurrence: Recurrence

    def describe(self) -> str:
        count = len(self.recurrence.carried)
        return f"a linear-Gaussian chain, by a Kalman filter that carries {counted(count, 'number')}"


def state_spaces(plan: Plan) -> list[StateSpace]:
    """Those whose pieces depend on no other discrete latent node. No two share a piece."""
    if not (time := plan.network.time):
        return []
    drawn = {p.node.name for p in plan.latent if time.name in p.node.axes and _is_gaussian(p.node)}
    if not drawn:
        return []
    reading = Reading(plan, plan.needed)
    if not (members := reading.linear_among(drawn, plan.computed_from(plan.discrete) if plan.discrete else ())):
        return []
    found = []
    for own, pieces in reading.parts(members):
        try:
            recurrence = reading.recurrence(own, pieces, _MOST_CARRIED_IN_A_SAMPLER)
        except Unfit:
            continue
        if recurrence.carried:
            found.append(StateSpace(own, frozenset(pieces), (), recurrence))
    return found


def _is_gaussian(node: Node) -> bool:
    """Whether any line may be."""
    return any(isinstance(leaf, Draw) and leaf.family in _FAMILIES for line in node.lines for leaf in leaves(line.law))


def _is_logged(node: Node) -> bool:
    return any(
        isinstance(leaf, Draw) and leaf.family == "LogNormal" for line in node.lines for leaf in leaves(line.law)
    )


class Reading:
    """Reads a plan's `hidden` and observed pieces as equations in the hidden cells of some nodes, the *members*."""

    def __init__(self, plan: Plan, hidden: Sequence[Piece]) -> None:
        assert plan.network.time
        self._plan, self._time, self._nodes = plan, plan.network.time.name, plan.network.nodes
        self._hidden, seen = frozenset(hidden), by_node(plan.observed)
        # The blank entries of a vector have a law that only marks them: the vector's own covers them.
        self._gaps = {p for p in hidden if is_flat(p.law) and (cells_in(seen.get(p.node.name, ())) & p.mask).any()}
        self._pieces = [*hidden, *plan.observed]

    def linear_among(self, drawn: Collection[str], barred: Collection[str] = ()) -> set[str]:
        """The most of these nodes, and of those computed from them, that a sampler can do without.

        None reads a `barred` one.
        """
        computed = [piece for piece in self._pieces if piece in self._hidden and not piece.is_random]
        out, gapped = set[str](), {piece.node.name for piece in self._gaps}
        while members := set(drawn) - out:
            while more := {p.node.name for p in computed if p.parents & members} - members - out:
                members |= more
            spoilt = set[str]()
            for piece in self.pieces_of(members):
                involved = members & {piece.node.name, *piece.parents}
                if self._time not in piece.node.axes or not piece.parents.isdisjoint(barred):
                    spoilt |= involved
                elif self.obstacle(piece, members):
                    spoilt |= {name for name in involved if self.obstacle(piece, {name})} or involved
                elif piece.node.name not in members and (piece in self._hidden or piece.node.name in gapped):
                    spoilt |= members & piece.parents
                elif is_flat(piece.law) and piece not in self._gaps:
                    # The slopes would lose their digits beside its sd.
                    spoilt.add(piece.node.name)
            if not spoilt:
                break
            out |= spoilt
        return members

    def pieces_of(self, members: Collection[str]) -> list[Piece]:
        """Those that read a member or hold its cells, but for observed ones that are not Gaussian and read none."""
        return [
            piece
            for piece in self._pieces
            if not piece.parents.isdisjoint(members)
            or (piece.node.name in members and (piece in self._hidden or self._has_gaussian_law(piece)))
        ]

    def _has_gaussian_law(self, piece: Piece) -> bool:
        law = piece.law
        if _is_logged(piece.node):
            return isinstance(law, Draw) and law.family == "LogNormal"
        if isinstance(law, Point) or is_flat(law):
            return piece in self._hidden
        return isinstance(law, Draw) and law.family in _FAMILIES

    def obstacle(self, piece: Piece, members: Collection[str]) -> str | None:
        """Why a piece is no equation in the members, if it is not."""
        node = piece.node
        if piece in self._gaps:
            return None
        if not self._has_gaussian_law(piece) or node.finite or node.labels:
            return f"`{node.name}` is hidden or reads a hidden node, and is not Normal"
        if any(node.axes[axis] == self._time for axis in piece.vector_axes):
            return f"`{node.name}` is a vector over the time"
        law = self._plain(piece.law, self._line_of(piece), node, members)

        def is_member(term: Term) -> bool:
            return isinstance(term, Ref) and term.node in members and not term.data

        parts = law.parameters if isinstance(law, Draw) else [("mu", law.value)]
        if any(degree(expr, is_member) > (name == "mu") for name, expr in parts):
            return f"`{node.name}` is not linear in its hidden parents"
        far, is_timeless = list(far_reads(self._plan.network, law, self._time)), self._time not in node.axes
        for ref in filter(is_member, references(law)):
            if any(each.node not in self._plan.settled for index in ref.indices if index for each in references(index)):
                return f"`{node.name}` picks cells of `{ref.node}` by what is not known"
            if ref in far or (is_timeless and self._time in self._nodes[ref.node].axes):
                return f"`{node.name}` reads `{ref.node}` other than at a lag"
        return None

    def _line_of(self, piece: Piece) -> Line | None:
        return next((x for x in piece.node.lines if any(leaf is piece.law for leaf in leaves(x.law))), None)

    def _plain(self, law: Law, line: Line | None, node: Node, members: Collection[str]) -> Any:
        """With LogNormal members as their logarithms, and with lags where a line of one step names another step."""
        steps = line.ranges[node.axes.index(self._time)] if line and self._time in node.axes else None
        here = steps[0] if steps and steps[0] == steps[1] else None

        def lagged(index: Any) -> Any:
            if isinstance(index, Anchor) and index.dimension == self._time and here and index.base == here.base:
                return Lag(self._time, Constant(float(here.offset - index.offset)))
            return index

        def is_logged(term: Term) -> bool:
            return (
                isinstance(term, Ref) and term.node in members and not term.data and _is_logged(self._nodes[term.node])
            )

        def plain(term: Any) -> Any:
            if isinstance(term, Apply) and term.function == "log" and is_logged(term.arguments[0]):
                return plain(term.arguments[0]).arguments[0]
            if not isinstance(term, Ref):
                return with_children(term, plain)
            if here and term.node in members and not term.data:
                term = replace(term, indices=tuple(map(lagged, term.indices)))
            return Apply("exp", (term,)) if is_logged(term) else term

        return plain(law) if here or any(_is_logged(self._nodes[name]) for name in members) else law

    def parts(self, members: Collection[str]) -> Iterator[tuple[tuple[str, ...], list[Piece]]]:
        """The members that belong together, and their pieces."""
        pieces, graph = self.pieces_of(members), nx.Graph()
        graph.add_nodes_from(names := [name for name in self._nodes if name in members])
        for name in dict.fromkeys([*names, *(piece.node.name for piece in pieces)]):
            graph.add_edges_from((name, parent) for parent in self._plan.network.graph.pred[name] if parent in members)
        for part in nx.connected_components(graph):
            yield tuple(name for name in names if name in part), [piece for piece in pieces if piece.node.name in part]

    def recurrence(
        self, members: Collection[str], pieces: Sequence[Piece], most: int, goes_on: bool = False
    ) -> Recurrence:
        """It carries at `most` so many cells. If it `goes_on`, they are all that any line could read later."""
        names = {*members, *(piece.node.name for piece in pieces)}
        nodes = [node for name, node in self._nodes.items() if name in names]
        logged = {node.name for node in nodes if _is_logged(node)}
        layout = Layout(self._plan.known, self._time, self._panel(nodes, members), nodes, members, logged)
        merged: dict[tuple[str, int], list[Piece]] = {}
        for piece in pieces:
            if piece not in self._gaps:
                merged.setdefault((piece.node.name, id(piece.law)), []).append(piece)
        equations = []
        for first, *rest in merged.values():
            law = self._plain(first.law, self._line_of(first), first.node, members)
            mask = np.broadcast_to(cells_in([first, *rest]), first.mask.shape)
            equations.append(Equation(layout, replace(first, law=law, mask=mask), first))
        return Recurrence(layout, equations, self._depths(layout) if goes_on else {}, most)

    def _panel(self, nodes: Sequence[Node], members: Collection[str]) -> tuple[str, ...]:
        """The dimensions along which no cell reads another."""
        network, axes = self._plan.network, (name for name in nodes[0].axes if name != self._time)
        return tuple(name for name in axes if all(keeps_apart(network, node, name, members) for node in nodes))

    def _depths(self, layout: Layout) -> Mapping[str, int]:
        """The longest lag at which any line reads each member."""
        depths = dict.fromkeys(layout.members, 0)
        for node in layout.nodes:
            for line in node.lines:
                for ref, steps in lags_in(layout.known, self._plain(line.law, line, node, layout.members)):
                    if layout.is_member(ref):
                        depths[ref.node] = max(depths[ref.node], steps)
        return depths


def is_flat(law: Law) -> bool:
    return isinstance(law, Draw) and law.family == "Flat"

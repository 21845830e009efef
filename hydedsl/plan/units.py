"""The smallest groups of observed cells that are independent once their own discrete nodes are summed out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hydedsl.evaluate.cells import Cells
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Lag, Over, Reduce, Ref, references, walk
from hydedsl.network.network import Node
from hydedsl.plan.planner import Plan
from hydedsl.plan.summing import Sums, plan_sums, summable


@dataclass(frozen=True, eq=False)
class Units:
    """The units of the `observed` nodes, which share the `own` ones. Each of those has the unit of each of its cells.

    Units are the cells of `axes`, of which `mask` picks those with data. If there are no axes, they are only numbered.
    """

    observed: Mapping[str, np.ndarray]
    own: Mapping[str, np.ndarray]
    axes: tuple[str, ...]
    mask: np.ndarray


def find_units(plan: Plan, most: Mapping[str, float]) -> tuple[Sums | None, list[Units]]:
    """`most` bounds the counts that have no bound. Nodes that all rows share are not summed."""
    states = {name: each for name, each in summable(plan, most).items() if _has_rows(plan, name)}
    while sums := plan_sums(plan, states):
        shared = _with_latent_children(plan, sums)
        found = {} if shared else {own: _Linking(plan, sums, own, seen).units() for own, seen in _groups(plan, sums)}
        shared |= {min(own, key=lambda name: sums.coupling.ids[name].size) for own in found if not found[own]}
        if not shared:
            return sums, [units for units in found.values() if units]
        states = {name: each for name, each in sums.states.items() if name not in shared}
    return None, []


def first_entries(cells: Cells) -> tuple:
    """Where the cells' log densities are kept: a vector's in its first entry."""
    entries = range(len(cells.shape), len(cells.full_shape))
    return tuple(index.min(axis=tuple(entries)) for index in cells.indices) if cells.event else cells.key


def at_places(array: np.ndarray, piece: Piece, places: np.ndarray) -> np.ndarray:
    """A node's array at some places of a piece's layout."""
    return np.broadcast_to(array[first_entries(piece.cells)], piece.cells.shape).reshape(-1)[places]


def _has_rows(plan: Plan, name: str) -> bool:
    """Whether a node has a dimension along which each cell that depends on it reads one label that the data gives."""
    carriers, pooled = plan.computed_from([name]), set[str | None]()
    for term in (term for piece in (*plan.needed, *plan.observed) for term in walk(piece.law)):
        if isinstance(term, Ref) and term.node in carriers:
            pairs = zip(plan.network.nodes[term.node].axes, term.indices, strict=True)
            pooled.update(axis for axis, at in pairs if not at or isinstance(at, Lag) or not plan.is_known(at))
        elif isinstance(term, Reduce | Over) and any(ref.node in carriers for ref in references(term)):
            pooled.update(term.over if isinstance(term, Reduce) else [term.dimension])
    return not pooled.issuperset(plan.network.nodes[name].axes)


def _with_latent_children(plan: Plan, sums: Sums) -> set[str]:
    """A child that is conditioned on says something about its parent, which the parent's prior does not."""
    rows = [rows for rows in sums.rows if rows.piece in plan.latent and rows.piece.node.name not in sums.states]
    return {name for name, ids in sums.coupling.ids.items() for each in rows if np.isin(each.members, ids).any()}


def _groups(plan: Plan, sums: Sums) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Summed nodes and the observed ones that they link."""
    graph, seen = nx.Graph(), {piece.node.name for piece in plan.observed if piece in sums.pieces}
    graph.add_nodes_from(sums.states)
    for piece in sums.pieces:
        if piece.node.name in seen or piece.node.name in sums.states:
            graph.add_edges_from((piece.node.name, source) for source in sums.coupling.sources([piece]))
    for linked in nx.connected_components(graph):
        if observed := [name for name in plan.network.nodes if name in linked & seen]:
            yield tuple(name for name in sums.states if name in linked), observed


class _Linking:
    """A graph with a vertex for each summed variable and each cell of the observed nodes."""

    def __init__(self, plan: Plan, sums: Sums, own: tuple[str, ...], observed: list[str]) -> None:
        self._plan, self._own = plan, {name: sums.coupling.ids[name] for name in own}
        self._count, self._cells, self._edges = sums.coupling.count, {}, list[np.ndarray]()
        for name in observed:
            self._cells[name] = self._add(plan.frame.shape(plan.network.nodes[name]))
        for rows in (rows for rows in sums.rows if rows.members.size):
            if rows.piece in plan.observed and rows.piece.node.name in observed:
                self._link(at_places(self._cells[rows.piece.node.name], rows.piece, rows.places)[:, None], rows.members)
            self._link(rows.members[:, :1], rows.members)
        self._scored = {name: np.zeros(cells.shape, bool) for name, cells in self._cells.items()}
        for piece in (piece for piece in plan.observed if piece.node.name in observed):
            self._scored[piece.node.name][first_entries(piece.cells)] = True

    def units(self) -> Units | None:
        """None if the summed nodes tie all the data together, and have no dimension of rows."""
        nodes, parts = self._plan.network.nodes, self._parts()
        constant = {name: self._constant_axes(nodes[name], parts) for name in self._own}
        top = min((name for name in constant if constant[name]), key=lambda name: self._own[name].size, default=None)
        if top and (by_label := self._by_label(nodes[top], constant[top])):
            return by_label
        used = np.unique(self._with_data(parts))
        if len(used) < 2:
            return None
        numbers = np.full(parts.max() + 1, -1)
        numbers[used] = np.arange(len(used))
        return self._numbered(numbers[parts], (), np.ones(len(used), bool))

    def _by_label(self, top: Node, axes: tuple[str, ...]) -> Units | None:
        """Cells that hang on no latent one, since it was observed, go with the others of their labels."""
        nodes, shape = self._plan.network.nodes, tuple(len(self._plan.frame.labels[axis]) for axis in axes)
        edges, count = list(self._edges), self._count
        labels = self._add(shape)
        for name, cells in [(top.name, self._own[top.name]), *self._cells.items()]:
            if set(axes) <= set(nodes[name].axes):
                codes = np.indices(cells.shape)
                self._link(
                    labels[tuple(codes[nodes[name].axes.index(axis)] for axis in axes)][cells >= 0], cells[cells >= 0]
                )
        parts = self._parts()
        self._edges, self._count = edges, count
        numbers = np.full(parts.max() + 1, -1)
        numbers[parts[labels]] = np.arange(labels.size).reshape(shape)
        found = self._with_data(numbers[parts])
        if len(np.unique(parts[labels])) < labels.size or (found < 0).any():
            return None
        return self._numbered(numbers[parts], axes, np.isin(np.arange(labels.size), found).reshape(shape))

    def _numbered(self, units: np.ndarray, axes: tuple[str, ...], mask: np.ndarray) -> Units:
        observed = {name: units[cells] for name, cells in self._cells.items()}
        return Units(
            observed, {name: np.where(ids >= 0, units[ids], -1) for name, ids in self._own.items()}, axes, mask
        )

    def _constant_axes(self, node: Node, parts: np.ndarray) -> tuple[str, ...]:
        ids = self._own[node.name]
        own, codes = parts[ids[ids >= 0]], np.nonzero(ids >= 0)
        pairs = zip(node.axes, codes, ids.shape, strict=True)
        axes = (
            axis for axis, code, length in pairs if len(np.unique(own * np.int64(length) + code)) == len(np.unique(own))
        )
        return tuple(dict.fromkeys(axes))

    def _with_data(self, by_vertex: np.ndarray) -> np.ndarray:
        return np.concatenate([by_vertex[cells[self._scored[name]]] for name, cells in self._cells.items()])

    def _add(self, shape: tuple[int, ...]) -> np.ndarray:
        self._count += prod(shape)
        return np.arange(self._count - prod(shape), self._count).reshape(shape)

    def _link(self, these: np.ndarray, those: np.ndarray) -> None:
        self._edges.append(np.reshape(np.broadcast_arrays(these, those), (2, -1)))

    def _parts(self) -> np.ndarray:
        ends = np.concatenate(self._edges, axis=1)
        graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (self._count, self._count))
        return connected_components(graph, directed=False)[1]

"""Recognises discrete chains."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import NamedTuple

import networkx as nx
import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.evaluate.cells import Cells
from hydedsl.evaluate.pieces import Piece, carriers
from hydedsl.kernels.circuit import Circuit
from hydedsl.kernels.trellis import Wiring
from hydedsl.network.laws import Point, leaves
from hydedsl.plan.chains import Chain
from hydedsl.plan.likeness import Likeness, folded
from hydedsl.plan.planner import Plan
from hydedsl.plan.stretches import circuit_of, may_be_cut
from hydedsl.plan.trellis import Links, NoTrellis, Trellis, depths
from hydedsl.plan.windows import Window, laid_out, require_room, varying_shape
from hydedsl.plan.wiring import Rows, of_series, wire
from hydedsl.plan.zeros import may_occur, with_zeros

_MOST_EDGES_A_GRADIENT, _MOST_ENTRIES = 50_000_000, 5_000_000
_MOST_COUNTS = 64  # A window over a wider range is cheaper.
_MOST_FLEETING_STATES = 16  # Many cells that no later step reads are better summed out one by one.
_ROWS_WORTH_COMPARING = 16


class Table(NamedTuple):
    """The cells of a piece in which its density is worked out, and the layout of the rows that they give."""

    piece: Piece
    cells: Cells
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MarkovChain(Chain):
    """`wiring` has one series of each of the `kinds`. It points into `pins` and then the `tables`, end to end.

    A `circuit`, if there is one, gives the same density with less work.
    """

    trellis: Trellis
    tables: Sequence[Table]
    pins: np.ndarray
    wiring: Wiring
    kinds: Kinds
    circuit: Circuit | None

    def describe(self) -> str:
        words = f"a Markov chain over {len(self.trellis.sources):,} states, by the forward algorithm"
        series, kinds = len(self.kinds.of_row), len(self.kinds.first)
        if self.circuit:
            return f"{words}; its {series:,} series are cut where the state is certain, and like stretches counted once"
        return words + f"; its {series:,} series are of {kinds:,} kinds, each counted once" * (kinds < series)


def markov_chains(plan: Plan) -> list[MarkovChain]:
    """Those whose pieces depend on no other discrete latent node. No two share a piece."""
    chains: list[MarkovChain] = []
    for names in _coupled(plan) if plan.network.time else ():
        try:
            chains += filter(None, [_chain(plan, names)])
        except NoTrellis:
            continue
    return chains


def _coupled(plan: Plan) -> Iterator[list[str]]:
    """The groups of discrete latent nodes that meet in some piece, and lie on a cycle."""
    certain, graph = plan.computed, nx.Graph()
    parts = nx.strongly_connected_components(plan.network.graph)
    cyclic = {name for part in parts for name in part if len(part) > 1 or plan.network.graph.has_edge(name, name)}
    if not cyclic:
        return
    reach = {name: carriers([name], certain) for name in plan.discrete}
    graph.add_nodes_from(reach)
    for piece in (*plan.needed, *plan.observed):
        nx.add_path(graph, [name for name in reach if reach[name] & {piece.node.name, *piece.parents}])
    for part in nx.connected_components(graph):
        if any(reach[name] & cyclic for name in part):
            yield [name for name in reach if name in part]


def _chain(plan: Plan, names: Collection[str]) -> MarkovChain | None:
    certain = plan.computed
    links = Links(plan.known, names, [*plan.latent, *plan.observed], certain)
    computed = tuple(piece for pieces in links.computed.values() for piece in pieces)
    pieces = [piece for piece in links.members if piece not in computed]
    lasting = {name for piece in pieces for name, lag in links.members[piece] if lag}
    continuous = [piece for piece in pieces if piece in plan.latent and piece.node.name not in links.hidden]
    if not lasting or any(isinstance(leaf, Point) for piece in continuous for leaf in leaves(piece.law)):
        return None
    unknown = [piece for piece in plan.needed if piece.node.name in links.hidden]
    trellis = laid_out(links, unknown, depths(links))
    fleeting = [member for member in trellis.dropped if member[0] not in lasting]
    numbers = [states for name, states in trellis.states.items() if plan.network.nodes[name].labels is None]
    if trellis.size(fleeting) > _MOST_FLEETING_STATES or any(len(s) > _MOST_COUNTS or (s % 1).any() for s in numbers):
        return None
    if prod(trellis.panel) * trellis.steps * trellis.sources.size > _MOST_EDGES_A_GRADIENT:
        return None
    require_room(trellis, pieces, _MOST_ENTRIES)
    tables, rows = zip(*_tables(plan, trellis, pieces), strict=True)
    pins, wiring = wire(trellis, rows, unknown)
    _, _, _, moves, _, own_terms = wiring
    kinds = Kinds.of(folded(fingerprint(moves, *own_terms), 1))
    wiring = of_series(wiring, kinds.first)
    circuit = None
    if may_be_cut(wiring):
        possible = np.concatenate([pins == 0, *_possible(plan, trellis, tables)], axis=None)
        circuit = circuit_of(wiring, trellis.start, kinds.counts, possible)
    return MarkovChain(tuple(links.hidden), frozenset(pieces), computed, trellis, tables, pins, wiring, kinds, circuit)


def _possible(plan: Plan, trellis: Trellis, tables: Sequence[Table]) -> Iterator[np.ndarray]:
    known = with_zeros(plan, trellis.states)
    for table in tables:
        window = Window(known, trellis, table.piece, table.cells)
        found = may_occur(window.site, window.branches(), window.own_value())
        yield found.any(axis=tuple(1 + axis for axis, length in enumerate(table.shape) if length == 1))


def _tables(plan: Plan, trellis: Trellis, pieces: Sequence[Piece]) -> Iterator[tuple[Table, Rows]]:
    likeness = cache(lambda: Likeness(plan, trellis.states))
    for piece in pieces:
        cells, shape = piece.cells, varying_shape(trellis, piece)
        if trellis.links.is_regular and prod(shape) >= _ROWS_WORTH_COMPARING:
            # Fingerprints do not tell the cells of a hidden node apart.
            entries = [piece.site().codes[axis] for axis in trellis.entry_axes(piece.node.name)]
            kinds = Kinds.if_worthwhile(fingerprint(likeness().of_cells(piece).reshape(cells.shape), *entries).ravel())
            if (count := len(kinds.first)) < prod(shape):
                rows = Rows(piece, kinds.of_row.astype(np.int32).reshape(cells.shape), count)
                yield Table(piece, cells.at(kinds.first), (count,)), rows
                continue
        yield Table(piece, cells, shape), Rows.along(piece, shape)

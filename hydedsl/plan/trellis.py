"""Lays discrete nodes out as one Markov chain, whose state is all that a step has and that later steps read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import log2, prod

import networkx as nx
import numpy as np

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.order import components
from hydedsl.evaluate.pieces import Piece, arcs_of, by_node, carriers
from hydedsl.evaluate.reads import Read, reads
from hydedsl.network.expressions import Anchor, Lag, Position

MOST_STATES, _MOST_EDGES, _LONGEST_LAG = 2**16, 2**22, 64

type Member = tuple[str, int]
"""A node's cells in one series, so many steps back. A node without time is always 0 steps back."""


class NoTrellis(Exception):
    """The message says why, and `node` names the one in the way."""

    def __init__(self, reason: str, node: str) -> None:
        super().__init__(reason)
        self.node = node


class Links:
    """Which members the pieces depend on, directly or through `computed` pieces, and along which axes they do not mix.

    The `hidden` nodes are those given, and the deterministic ones that carry them on from step to step.
    With `is_regular`, cells that differ only in their step and series read the same members in the same way.
    """

    def __init__(
        self, known: Evaluator, hidden: Collection[str], pieces: Sequence[Piece], certain: Sequence[Piece]
    ) -> None:
        """`certain` are the unknown deterministic pieces, and `pieces` any others that may read the chain."""
        assert known.network.time
        self.known, self.time, self.is_regular = known, known.network.time.name, True
        self._carriers = carriers(hidden, certain)
        rest = nx.DiGraph(arcs_of(certain).subgraph(self._carriers - set(hidden)))
        carried = {*hidden, *(name for names, is_cycle in components(rest) if is_cycle for name in names)}
        self.hidden = [name for name in known.network.nodes if name in carried]
        self.computed = by_node(p for p in certain if p.node.name not in carried and p.parents & self._carriers)
        nodes = [known.network.nodes[name] for name in self.hidden]
        for node in nodes:
            if len(set(node.axes)) < len(node.axes):
                raise NoTrellis(f"`{node.name}` has a dimension twice", node.name)
        self.series = [
            a for a in (nodes[0].axes if nodes else ()) if a != self.time and all(a in n.axes for n in nodes)
        ]
        self.members: dict[Piece, list[Member]] = {}
        for piece in (*pieces, *certain):
            if piece.node.name in carried or piece.parents & self._carriers:
                self._of_piece(piece)

    def is_timed(self, name: str) -> bool:
        return self.time in self.known.network.nodes[name].axes

    def _of_piece(self, piece: Piece) -> list[Member]:
        if piece not in self.members:
            name, scope = piece.node.name, piece.site().scope
            found = {(name, 0)} if name in self.hidden else set()
            if piece.node.axes.count(self.time) != (self.time in scope.positions):
                raise NoTrellis(f"`{name}` is a vector over the steps", name)
            self.series = [axis for axis in self.series if axis in scope.positions and piece.node.axes.count(axis) == 1]
            for read in reads(self.known, piece.law, scope):
                if read.ref.node in self._carriers and not read.ref.data and read.taken.any():
                    found.update(self._of_read(piece, read))
            self.members[piece] = sorted(found)
        return self.members[piece]

    def _of_read(self, piece: Piece, read: Read) -> Iterator[Member]:
        source, ndim = read.ref.node, len(piece.cells.shape)
        indices = list(zip(self.known.network.nodes[source].axes, read.ref.indices, strict=True))
        # A dimension that `for` binds runs along one of the later axes.
        own = [axis for axis, codes in read.scope.positions.items() if prod(codes.shape[ndim:]) == 1]
        self.series = [axis for axis in self.series if axis in own and (axis, Position(axis)) in indices]
        self.is_regular &= all(
            isinstance(index, Position | Lag | None) or (isinstance(index, Anchor) and axis != self.time)
            for axis, index in indices
        )
        lags = self._lags(piece, read, self.time in own) if self.is_timed(source) else [0]
        if source in self.hidden:
            yield from ((source, lag) for lag in lags)
        for name, back in (member for each in self.computed.get(source, ()) for member in self._of_piece(each)):
            yield from ((name, back + lag if self.is_timed(name) else 0) for lag in lags)

    def _lags(self, piece: Piece, read: Read, is_own_step: bool) -> list[int]:
        axis = self.known.network.nodes[read.ref.node].axes.index(self.time)
        index, lags = read.ref.indices[axis], np.array(np.nan)
        if is_own_step and self.is_timed(piece.node.name):
            if index == Position(self.time):
                return [0]
            if isinstance(index, Lag):
                lags = self.known(index.steps, read.scope)
            elif isinstance(index, Anchor):
                codes, taken = read.codes(self.known)
                lags = np.where(taken, pad(read.scope.positions[self.time], taken.ndim) - codes[axis], 0)
        if not (lags.min() >= 0 and lags.max() <= _LONGEST_LAG):
            name = piece.node.name
            raise NoTrellis(f"`{name}` reads `{read.ref.node}` at other steps than its own and those just before", name)
        return np.unique(lags).astype(int).tolist()


@dataclass(frozen=True, eq=False)
class Trellis:
    """`states` has the values of each hidden node's cells, in order. A state holds `depth` steps of each node.

    An edge is a state with one step more of each node: the one that the state before held, and this one drops.
    Members and states are numbered with the first cell or member changing slowest.
    """

    links: Links
    states: Mapping[str, np.ndarray]
    depth: Mapping[str, int]

    def __post_init__(self) -> None:
        bits = {name: prod(self.entries(name)) * log2(max(1, len(values))) for name, values in self.states.items()}
        held, dropped = (sum(bits[name] for name, _ in members) for members in (self.held, self.dropped))
        if held > log2(MOST_STATES) or held + dropped > log2(_MOST_EDGES):
            name = max(bits, key=bits.__getitem__)
            raise NoTrellis(f"a step of `{name}` and what it is coupled to has too many states", name)

    def knowing(self, known: Evaluator) -> "Trellis":
        """For other numbers in the same cells, which take the same branches."""
        other, links = copy(self), copy(self.links)
        vars(other)["links"], links.known = links, known
        return other

    @property
    def steps(self) -> int:
        return len(self.links.known.frame.labels[self.links.time])

    @property
    def panel(self) -> tuple[int, ...]:
        """The lengths of the axes along which the series lie."""
        return tuple(len(self.links.known.frame.labels[axis]) for axis in self.links.series)

    def entry_axes(self, name: str) -> list[int]:
        """The axes along which a node has several cells in one step of one series."""
        axes = self.links.known.network.nodes[name].axes
        return [place for place, axis in enumerate(axes) if axis != self.links.time and axis not in self.links.series]

    def entries(self, name: str) -> tuple[int, ...]:
        shape = self.links.known.frame.shape(self.links.known.network.nodes[name])
        return tuple(shape[axis] for axis in self.entry_axes(name))

    def order(self, name: str) -> list[int]:
        """A node's axes: those of the series, the time if it has it, and the others."""
        axes = self.links.known.network.nodes[name].axes
        return [*(axes.index(a) for a in (*self.links.series, self.links.time) if a in axes), *self.entry_axes(name)]

    @cached_property
    def held(self) -> list[Member]:
        return [(name, lag) for name in self.states for lag in range(self.depth[name])]

    @cached_property
    def dropped(self) -> list[Member]:
        return [(name, self.depth[name]) for name in self.states if self.links.is_timed(name)]

    def size(self, members: Sequence[Member]) -> int:
        return prod(len(self.states[name]) ** prod(self.entries(name)) for name, _ in members)

    def codes(self, members: Sequence[Member], among: Sequence[Member]) -> np.ndarray:
        """In each combination of `among`, the number of the combination that these have."""
        numbers = np.arange(self.size(among))
        codes = np.zeros_like(numbers)
        for member in members:
            size = self.size([member])
            codes = codes * size + numbers // self.size(among[among.index(member) + 1 :]) % size
        return codes

    def values(self, member: Member, among: Sequence[Member]) -> np.ndarray:
        """In each combination of `among`, a member's cells."""
        states, entries = self.states[member[0]], self.entries(member[0])
        strides = len(states) ** np.arange(prod(entries))[::-1].reshape(entries)
        return states[pad(self.codes([member], among), 1 + len(entries)) // strides % len(states)]

    @cached_property
    def edges(self) -> list[Member]:
        return [*self.held, *self.dropped]

    @cached_property
    def sources(self) -> np.ndarray:
        before = [(name, lag + self.links.is_timed(name)) for name, lag in self.held]
        return self.codes(before, self.edges).reshape(self.size(self.held), -1)

    @cached_property
    def start(self) -> np.ndarray:
        """Log weights for the state before the first step. Nothing reads it, but the nodes without time stay."""
        return np.where(self.codes([m for m in self.held if self.links.is_timed(m[0])], self.held), -np.inf, 0.0)


def depths(links: Links, shown: Collection[Piece] = (), least: Mapping[str, int] | None = None) -> dict[str, int]:
    """Enough for each piece to find its members in an edge, and for the `shown` ones in a state."""
    depth = {name: max(1, (least or {}).get(name, 1)) for name in links.hidden}
    for piece, members in links.members.items():
        for name, lag in members:
            depth[name] = max(depth[name], lag + (piece in shown))
    return depth

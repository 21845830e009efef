"""A question about discrete chains as a trellis with tables of numbers, and the kernels' runs on it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.evaluate.chances import log_chances, write_log_chances
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.laws import Branch, resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.evaluate.reads import reads
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.markov_values import table_by_value
from hydedsl.kernels import markov
from hydedsl.kernels.trellis import Size, Wiring, size_of
from hydedsl.kernels.viterbi import viterbi
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import base_draw, leaves
from hydedsl.plan.trellis import Links, NoTrellis, Trellis, carriers, depths
from hydedsl.plan.windows import MOST_ENTRIES, Window, laid_out, require_room
from hydedsl.plan.wiring import Rows, of_series, wire

_WORK_AN_EDGE = 8


@contextmanager
def within_reach() -> Iterator[None]:
    try:
        yield
    except NoTrellis as reason:
        raise OutOfReach(str(reason), reason.node) from None


@dataclass(frozen=True)
class Demands:
    """`held` nodes are in the state for so many steps, even if they are known or nothing reads them.

    `seeds` are values that they may have, and only the `series` axes may be kept apart, if those are given.
    With `last_only`, the laws of the earlier steps, and those of the held nodes without time, are left out.
    """

    held: Mapping[str, int] = field(default_factory=dict)
    seeds: Mapping[str, np.ndarray] = field(default_factory=dict)
    series: Collection[str] | None = None
    last_only: bool = False


@dataclass(frozen=True, eq=False)
class Layout:
    """`unknown` has the pieces of each node that has any. `apart` are the observed ones that read no hidden cell."""

    trellis: Trellis
    unknown: Mapping[str, Sequence[Piece]]
    factors: Sequence[Piece]
    apart: Sequence[Piece]


def lay_out(question: Question, demands: Demands, shown: Collection[str]) -> Layout:
    """The `shown` nodes that are not hidden will depend on the state of their own step alone."""
    plan, unknown = question.plan, question.unknown
    assert plan.network.time
    hidden = {*demands.held, *_hidden(plan.known, unknown, plan.observed)}
    known, reached = plan.known.given({}), carriers(hidden, [piece for piece in unknown if not piece.is_random])
    # These only read cells that are known, of nodes that have others too.
    plain = [p for p in unknown if not p.is_random and p.node.name not in hidden and not p.parents & reached]
    if any(piece.node.name in reached for piece in plain):
        late = {piece.node.name for piece in plain if piece.node.name in reached}
        if stuck := next((piece for piece in plain if piece.parents & late), None):
            raise OutOfReach(f"`{stuck.node.name}` is known only in part", stuck.node.name)
    fill(known, in_order(plain, known))
    unknown, observed = [piece for piece in unknown if piece not in plain], plan.observed
    if demands.last_only:
        time = plan.network.time.name
        static = [piece for piece in unknown if time not in piece.node.axes and piece.node.name not in demands.held]
        unknown, observed = [*static, *at_last_step(unknown, time)], at_last_step(observed, time)
    with within_reach():
        random = [piece for piece in unknown if piece.is_random]
        links = Links(known, hidden, [*random, *observed], [piece for piece in unknown if not piece.is_random])
        links.series = [axis for axis in links.series if demands.series is None or axis in demands.series]
        own = [piece for piece in unknown if piece.node.name in links.hidden]
        outputs = {piece for piece in unknown if piece.node.name in shown and piece not in own}
        trellis = laid_out(links, own, depths(links, outputs, demands.held), demands.seeds)
        factors = [*own, *(piece for piece in observed if piece in links.members)]
        require_room(trellis, factors)
    if (entries := prod(trellis.panel) * trellis.steps * len(trellis.sources)) > 2 * MOST_ENTRIES:
        raise OutOfReach(f"the states of all steps would have {float(entries):.2g} entries", links.hidden[0])
    return Layout(trellis, by_node(unknown), factors, [piece for piece in observed if piece not in links.members])


def at_last_step(pieces: Sequence[Piece], time: str) -> list[Piece]:
    parts = []
    for piece in (piece for piece in pieces if time in piece.node.axes):
        axis = piece.node.axes.index(time)
        parts.append(piece.within(np.indices(piece.mask.shape, sparse=True)[axis] == piece.mask.shape[axis] - 1))
    return list(filter(None, parts))


def _hidden(known: Evaluator, unknown: Sequence[Piece], observed: Sequence[Piece]) -> Iterator[str]:
    """The random nodes with unknown cells that others read."""
    for name, pieces in by_node(piece for piece in unknown if piece.is_random).items():
        node, readers = pieces[0].node, [piece for piece in (*unknown, *observed) if name in piece.parents]
        if any(piece.event_axes and piece.node is node and piece.within(cells_in(pieces)) for piece in observed):
            raise OutOfReach(f"some vectors of `{name}` are partly blank", name)
        if not readers or not (node.finite or any(_reads(known, piece, name, cells_in(pieces)) for piece in readers)):
            continue
        draws = [base_draw(leaf) for piece in pieces for leaf in leaves(piece.law)]
        if not all(FAMILIES[draw.family].discrete for draw in draws if draw):
            raise OutOfReach(f"`{name}` is latent and continuous", name)
        yield name


def _reads(known: Evaluator, piece: Piece, name: str, mask: np.ndarray) -> bool:
    found = (read for read in reads(known, piece.law, piece.site().scope) if read.ref.node == name)
    return any((read.cells(known) & mask).any() for read in found if not read.ref.data)


def log_likelihood(known: Evaluator, pieces: Sequence[Piece]) -> float:
    """Of observed pieces whose laws are known."""
    total = 0.0
    for piece in pieces:
        logs = log_chances(piece.site(), resolve(known, piece.site()), piece.cells.read(known.values[piece.node.name]))
        total += float(np.broadcast_to(logs, piece.cells.shape).sum())
    return _possible(total)


def _possible(log_evidence: float) -> float:
    if log_evidence == -np.inf:
        raise Impossible
    if not np.isfinite(log_evidence):
        raise OutOfReach("some density of the data is undefined or infinite")
    return log_evidence


@dataclass(frozen=True, eq=False)
class System:
    """`starts` has the log weights of the state before the first step, for each series or for all."""

    trellis: Trellis
    tables: np.ndarray
    wiring: Wiring
    starts: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """How many series and steps."""
        return self.wiring[3].shape

    def during(self, steps: slice) -> "System":
        return replace(self, wiring=of_series(self.wiring, slice(None), steps))

    def chances(self, task: int) -> tuple[np.ndarray, float]:
        """By series, step and state; and the log evidence."""
        found = np.empty((self.shape[0], self.shape[1] + 1, len(self.trellis.sources)))
        return found[:, 1:], self._sweep(task, found, np.zeros(0))

    def paths(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """States by series, draw and step."""
        found = rng.random((self.shape[0], count, self.shape[1]))
        self._sweep(markov.DRAW, None, found.reshape(-1), count)
        return found.astype(np.intp)

    def best_paths(self) -> np.ndarray:
        """States by series and step."""
        found, (states, edges) = np.empty(self.shape, np.intp), self.trellis.sources.shape
        came_by = np.empty(self.shape[1] * states, np.min_scalar_type(edges - 1))
        if not viterbi(self._work, self._size, self.tables, self.wiring, self.starts[0], came_by, found):
            raise Impossible
        return found

    def slopes(self) -> np.ndarray:
        """How often each entry of the tables is expected to be met."""
        self._sweep(markov.SLOPES, None, found := np.empty(len(self.tables)))
        return found

    @property
    def _work(self) -> int:
        return _WORK_AN_EDGE * prod(self.shape) * self.trellis.sources.size

    @property
    def _size(self) -> Size:
        return size_of(self.trellis.sources, prod(self.shape))

    def _sweep(self, task: int, chances: np.ndarray | None, out: np.ndarray, count: int = 1) -> float:
        (series, steps), (states, edges) = self.shape, self.trellis.sources.shape
        chances = np.empty((1, steps + 1, states)) if chances is None else chances
        spare, counts = (
            np.empty(markov.spare_room(self.wiring[2].shape[1], states, edges)),
            np.full(series, float(count)),
        )
        work, size = self._work + _WORK_AN_EDGE * len(out), self._size
        return _possible(
            float(markov.sweep(work, size, task, self.tables, self.wiring, self.starts, counts, chances, out, spare))
        )


class _Table(NamedTuple):
    """The `logs` of a piece are by combination and row. Without them, they are its window's own, still to be found."""

    window: Window
    branches: list[Branch]
    rows: Rows
    logs: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.window.site.shape[0] * self.rows.length

    def write(self, out: np.ndarray) -> bool:
        """Says whether all are defined."""
        if self.logs is None:
            site = self.window.site
            return write_log_chances(site, self.branches, self.window.own_value(), 1e-9, out.reshape(site.shape))
        out.reshape(self.window.site.shape[0], *self.logs.shape[1:])[...] = self.logs
        return bool(self.logs.max(initial=0) < np.inf)


def _table_of(layout: Layout, piece: Piece) -> _Table:
    trellis, name = layout.trellis, piece.node.name
    branches = (window := Window(trellis.links.known, trellis, piece)).branches()
    if name in trellis.states:
        # Only its table shows along which axes a hidden node's law varies.
        logs = log_chances(
            window.site, branches, window.own_value(), 0 if piece in layout.unknown.get(name, ()) else 1e-9
        )
        return _Table(window, branches, Rows.along(piece, logs.shape[1:]), logs)
    if by_value := table_by_value(trellis, window, branches):
        return _Table(window, branches, *by_value)
    return _Table(window, branches, Rows.along(piece, piece.cells.shape))


def system_of(layout: Layout, starts: np.ndarray | None = None) -> System:
    """With `starts`, of the last step alone."""
    trellis, parts = layout.trellis, [_table_of(layout, piece) for piece in layout.factors]
    own = [piece for name in trellis.states for piece in layout.unknown.get(name, ())]
    with within_reach():
        pins, wiring = wire(trellis, [part.rows for part in parts], own)
    ends = np.cumsum([len(pins), *(part.size for part in parts)])
    tables, is_defined = np.empty(ends[-1]), True
    tables[: len(pins)] = pins
    for part, begin, end in zip(parts, ends, ends[1:], strict=False):
        is_defined &= part.write(tables[begin:end])
    system = System(trellis, tables, wiring, trellis.start[None])
    if starts is not None:
        system = replace(system.during(slice(-1, None)), starts=starts)
    if not is_defined:
        _require_defined(system, layout.factors, ends[1:])
    return system


def _require_defined(system: System, pieces: Sequence[Piece], ends: np.ndarray) -> None:
    """A law that is undefined for some states of its parents does no harm, unless they can have those states."""
    undefined = ~(system.tables < np.inf)
    system.tables[undefined] = 0
    # With every possible entry as likely as any other, none that can be met is rounded to 0.
    met = replace(system, tables=np.where(system.tables > -np.inf, 0.0, -np.inf)).slopes() > 0
    if (found := np.flatnonzero(undefined & met)).size:
        name = pieces[np.searchsorted(ends, found[0], side="right")].node.name
        raise OutOfReach(f"`{name}` is undefined for some values of its parents", name)
    system.tables[undefined] = -np.inf

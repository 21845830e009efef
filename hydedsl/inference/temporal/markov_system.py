"""A question about discrete chains as a trellis with tables of numbers, and the kernels' runs on it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, starmap
from math import prod

import numpy as np

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import Block, in_order
from hydedsl.evaluate.pieces import Piece, by_node, carriers, cells_in
from hydedsl.evaluate.reads import reads
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.evidence import possible
from hydedsl.inference.temporal.markov_tables import Table, table_of
from hydedsl.inference.temporal.steps import at_last_step
from hydedsl.kernels import markov
from hydedsl.kernels.trellis import Size, Wiring, size_of
from hydedsl.kernels.viterbi import viterbi
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import base_draw, leaves
from hydedsl.plan.trellis import Links, NoTrellis, Trellis, depths
from hydedsl.plan.windows import MOST_ENTRIES, laid_out, require_room
from hydedsl.plan.wiring import of_series, wire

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
    """`unknown` has the pieces of each node that has any. `apart` are the observed ones that read no hidden cell.

    The `plain` blocks have been worked out from known cells.
    """

    trellis: Trellis
    unknown: Mapping[str, Sequence[Piece]]
    factors: Sequence[Piece]
    apart: Sequence[Piece]
    plain: Sequence[Block]

    @cached_property
    def own(self) -> list[Piece]:
        """The unknown pieces of the hidden nodes."""
        return [piece for name in self.trellis.states for piece in self.unknown.get(name, ())]

    def knowing(self, known: Evaluator) -> "Layout":
        """For other numbers in the same cells."""
        fill(known := known.given({}), self.plain)
        return replace(self, trellis=self.trellis.knowing(known))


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
    fill(known, blocks := in_order(plain, known))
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
    return Layout(
        trellis, by_node(unknown), factors, [piece for piece in observed if piece not in links.members], blocks
    )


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


@dataclass(frozen=True, eq=False)
class System:
    """`starts` has the log weights of the state before the first step, for each series or for all.

    `spans` says where each piece lies in the tables.
    """

    trellis: Trellis
    tables: np.ndarray
    wiring: Wiring
    starts: np.ndarray
    spans: Mapping[Piece, slice]
    is_defined: bool  # Whether every law was, also for states that are never met.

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

    def best_paths(self, stretches: Iterable[tuple[int, int, Wiring]] | None = None) -> np.ndarray:
        """States by series and step. One series may come in `stretches`: a start, a stop, and the wiring between."""
        found, (states, edges), scores = (
            np.empty(self.shape, np.intp),
            self.trellis.sources.shape,
            self.starts[0].copy(),
        )
        came_by = np.empty(self.shape[1] * states, np.min_scalar_type(edges - 1))
        for start, stop, wiring in stretches or [(0, self.shape[1], self.wiring)]:
            if not viterbi(self._work, self._size, self.tables, wiring, scores, (start, stop), came_by, found):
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
        return possible(
            float(markov.sweep(work, size, task, self.tables, self.wiring, self.starts, counts, chances, out, spare))
        )


def system_of(layout: Layout, starts: np.ndarray | None = None) -> System:
    """With `starts`, of the last step alone, and with a row for each cell, so that other data fits in its place."""
    system = assembled(
        layout, [table_of(layout.trellis, piece, layout.own, starts is None) for piece in layout.factors]
    )
    if starts is not None:
        system = replace(system.during(slice(-1, None)), starts=starts)
    return checked(system)


def assembled(layout: Layout, parts: Sequence[Table]) -> System:
    """Some of its entries may be undefined."""
    trellis = layout.trellis
    with within_reach():
        pins, wiring = wire(trellis, [part.rows for part in parts], layout.own)
    ends = np.cumsum([len(pins), *(part.size for part in parts)]).tolist()
    spans, tables = dict(zip(layout.factors, starmap(slice, pairwise(ends)), strict=True)), np.empty(ends[-1])
    tables[: len(pins)] = pins
    are_defined = [part.write(tables[span]) for part, span in zip(parts, spans.values(), strict=True)]
    return System(trellis, tables, wiring, trellis.start[None], spans, all(are_defined))


def checked(system: System) -> System:
    """A law that is undefined for some states of its parents does no harm, unless they can have those states."""
    if system.is_defined:
        return system
    undefined = ~(system.tables < np.inf)
    system.tables[undefined] = 0
    # With every possible entry as likely as any other, none that can be met is rounded to 0.
    met = replace(system, tables=np.where(system.tables > -np.inf, 0.0, -np.inf)).slopes() > 0
    if (found := np.flatnonzero(undefined & met)).size:
        name = next(piece.node.name for piece, span in system.spans.items() if found[0] < span.stop)
        raise OutOfReach(f"`{name}` is undefined for some values of its parents", name)
    system.tables[undefined] = -np.inf
    return system

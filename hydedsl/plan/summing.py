"""Chooses the discrete latent nodes to sum out, and the order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from hydedsl.elimination.alike import Kinds, equal_rows, fingerprint
from hydedsl.elimination.plates import Plate, Schedule, TooCoupled, schedule
from hydedsl.evaluate.enumeration import Variables
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.plan.coupling import Coupling, Entangled, Factor, latent_masks
from hydedsl.plan.likeness import Likeness
from hydedsl.plan.planner import Plan
from hydedsl.plan.ranges import Ranges
from hydedsl.plan.runs import Runs, find_runs
from hydedsl.plan.slabs import has_spike
from hydedsl.plan.states import WINDOWS, States, states_of

# A gradient may take this many entries, or this many times those of one sweep of Gibbs steps.
_ALWAYS_AFFORDABLE, _TIMES_A_SWEEP, _MOST_ENTRIES = 500_000, 50, 50_000_000
_MOST_MEMBERS, _MOST_PLATES, _MOST_STEPS = 20, 200, 200
_ROWS_WORTH_COMPARING = 16
# Wider windows mix better, and are kept while a gradient takes no more entries than this.
_ENTRIES_FOR_WIDTH = dict(zip(WINDOWS, (5_000, 60_000, np.inf), strict=True))
_SHORT_CHAIN = 12


@dataclass(frozen=True, eq=False)
class Rows:
    """Cells of a piece, as places in its layout, whose densities are tables over variables of the same nodes.

    `members` has each one's variables. With `runs`, the cells with the same variables add up to one row of their
    plate; otherwise each is a row.
    """

    piece: Piece
    places: np.ndarray
    members: np.ndarray
    runs: Runs | None = None


@dataclass(frozen=True, eq=False)
class Sums:
    """The schedule's first plates are those of `rows`, and then one for the windows of each `moving` node."""

    states: Mapping[str, States]
    coupling: Coupling
    variables: Variables
    rows: list[Rows]
    schedule: Schedule

    @cached_property
    def pieces(self) -> frozenset[Piece]:
        """Those whose densities are in the sum."""
        return frozenset(rows.piece for rows in self.rows)

    @property
    def entries(self) -> int:
        """About how many a gradient takes."""
        return sum(p.entries for p in (*self.schedule.plates, *(step.joined for step in self.schedule.steps)))

    @property
    def moving(self) -> list[str]:
        return [name for name, states in self.states.items() if states.moving]


def summable(plan: Plan, most: Mapping[str, float] | None = None) -> dict[str, States]:
    """With `most`, counts are summed up to those numbers, and not over windows."""
    latent, ranges = by_node(plan.latent), Ranges(plan)
    found = {name: states_of(plan, latent[name], ranges, most[name] if most else None) for name in plan.discrete}
    return {name: states for name, states in found.items() if states}


def plan_sums(plan: Plan, states: Mapping[str, States]) -> Sums | None:
    """Sums out as many of these nodes as is affordable. Wide counts get narrower windows before they are given up."""
    while states:
        try:
            sums = _Summing(plan, states).run()
            costly = {name for name in sums.moving if sums.entries > _ENTRIES_FOR_WIDTH[states[name].count]}
            if not costly:
                return sums
        except Entangled as failure:
            costly = set(failure.names)
        states = {name: each for name in states if (each := _cheaper(states[name]) if name in costly else states[name])}
    return None


def _cheaper(states: States) -> States | None:
    narrower = [width for width in WINDOWS if width < states.count]
    return states.in_window(narrower[0]) if states.may_move and narrower else None


class _Summing:
    def __init__(self, plan: Plan, states: Mapping[str, States]) -> None:
        self._plan, self._states, self._names = plan, states, list(states)
        self._coupling = Coupling(plan, latent_masks(plan, self._names))
        self._sizes = np.array([each.count for each in states.values()])
        least = {name: np.array(float(each.least)) for name, each in states.items()}
        self._variables = Variables(self._coupling.ids, least, by_node(self._coupling.computed))
        cells = [np.count_nonzero(ids >= 0) for ids in self._coupling.ids.values()]
        self._nodes = np.repeat(np.arange(len(states)), cells)

    def run(self) -> Sums:
        pairs = [pair for factor in self._coupling.factors() for pair in self._plates(factor)]
        plates = [plate for _, plate in pairs]
        for name, ids in self._coupling.ids.items():
            if self._states[name].moving:
                members = ids[ids >= 0][:, None]
                plates.append(Plate(members, (self._states[name].count,), Kinds.all_different(len(members))))
        sweep = sum(sum(plate.shape) * len(plate.members) for plate in plates)
        budget = min(_MOST_ENTRIES, max(_ALWAYS_AFFORDABLE, _TIMES_A_SWEEP * sweep))
        if len(plates) > _MOST_PLATES or sum(plate.entries for plate in plates) >= budget:
            raise self._blame(max(plates, key=lambda plate: (plate.entries, len(plate.shape))).members)
        try:
            order = schedule(plates, self._nodes, self._sizes, self._turns(), budget, _MOST_STEPS)
        except TooCoupled as failure:
            raise Entangled(frozenset([self._names[failure.node]])) from None
        return Sums(self._states, self._coupling, self._variables, [rows for rows, _ in pairs], order)

    def _plates(self, factor: Factor) -> Iterator[tuple[Rows, Plate]]:
        piece, links = factor.piece, factor.links.sorted_indices()
        widths = np.diff(links.indptr)
        if widths.max() > _MOST_MEMBERS:
            raise self._blame(links[[widths.argmax()]].indices)
        if has_spike(self._plan, piece) and piece in self._plan.latent:
            raise Entangled(self._coupling.sources([piece]) or frozenset(self._names))
        prints = self._likeness.of_cells(piece) if len(widths) >= _ROWS_WORTH_COMPARING else None
        for width in np.unique(widths):
            places = np.flatnonzero(widths == width)
            members = links.indices[links.indptr[places, None] + np.arange(width)]
            for group in equal_rows(self._nodes[members]):
                nodes, group = self._nodes[members[group[0]]], group[_in_layers(members[group])]
                rows, shape = Rows(piece, places[group], members[group]), tuple(self._sizes[nodes].tolist())
                if in_runs := self._in_runs(rows, shape):
                    yield in_runs
                    continue
                # Fingerprints do not tell the cells of one node apart.
                if prints is not None and len(set(nodes)) == len(nodes):
                    yield rows, Plate(rows.members, shape, Kinds.if_worthwhile(prints[rows.places]))
                else:
                    yield rows, Plate(rows.members, shape, Kinds.all_different(len(group)))

    def _in_runs(self, rows: Rows, shape: tuple[int, ...]) -> tuple[Rows, Plate] | None:
        names = [self._names[node] for node in self._nodes[rows.members[0]]]
        if rows.piece.node.name in self._states or any(self._states[name].moving for name in names):
            return None
        shared = Kinds.of(np.broadcast_to(fingerprint(*rows.members.T), len(rows.places)))
        if (
            len(shared.first) * _ROWS_WORTH_COMPARING > len(rows.places)
            or prod(shape) * len(shared.first) > _MOST_ENTRIES
        ):
            return None
        if not (
            runs := find_runs(
                self._plan.known, self._variables, rows.piece, rows.places, rows.members, shared.of_row, shape
            )
        ):
            return None
        plate = Plate(rows.members[shared.first], shape, Kinds.all_different(len(shared.first)))
        return replace(rows, runs=runs), plate

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self._plan, [name for name, states in self._states.items() if not states.moving])

    def _blame(self, members: np.ndarray) -> Entangled:
        """The node that adds most to the size of a table."""
        nodes = self._nodes[members.ravel()]
        share = np.bincount(nodes, np.log(self._sizes[nodes] + 1), len(self._names))
        return Entangled(frozenset([self._names[share.argmax()]]))

    def _turns(self) -> np.ndarray:
        """Odd steps first, and so on, so that a chain halves in each round. A short one goes from its ends."""
        turns, time = [], self._plan.network.time
        for name, ids in self._coupling.ids.items():
            axes = self._plan.network.nodes[name].axes
            places = np.arange(prod(ids.shape)).reshape(ids.shape)
            steps = 1 + (np.indices(ids.shape)[axes.index(time.name)] if time and time.name in axes else places)
            turns.append(np.asarray(steps & -steps if steps.max() > _SHORT_CHAIN else steps)[ids >= 0])
        return np.concatenate(turns)


def _in_layers(members: np.ndarray) -> np.ndarray:
    """An order of the rows: the first of each set of variables, then the second of each, and so on."""
    kinds = Kinds.of(np.broadcast_to(fingerprint(*members.T), len(members)))
    order, counts = np.argsort(kinds.of_row, kind="stable"), kinds.counts
    return order[np.argsort(np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts), kind="stable")]

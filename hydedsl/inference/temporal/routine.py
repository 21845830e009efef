"""A tracker's steps are planned once for each *routine*: those with the same blanks, that take the same branches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from hydedsl.data import Observations
from hydedsl.evaluate.chances import RowDensity, interpreted
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.faults import parameter_faults, value_faults
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.densities import compiled_density
from hydedsl.network.expressions import Apply, Cases, Lag, Position, Reduce, Ref, Term, walk
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Choice, Point, leaves
from hydedsl.network.network import Network, Role, reachable
from hydedsl.plan import Plan
from hydedsl.plan.reach import counts_steps

_MOST_ROUTINES, _MOST_CELLS = 64, 2**20
_LABEL = ""  # Among the names of nodes, it stands for the step's own label.


class Routine:
    """The numbers of the `changing` nodes differ from step to step, and with them the laws that it `alters`.

    `kept` is what the engine has worked out for an earlier step.
    """

    def __init__(self, plan: Plan, timed: Sequence[str], changing: set[str]) -> None:
        self._plan, self._timed = plan, [name for name in timed if name in plan.network.nodes]
        self.kept: Any = None
        pieces = [*plan.constant, *plan.observed, *plan.needed, *plan.afterwards]
        sources = {piece: _sources(piece.law, plan.network) for piece in pieces}
        computed = nx.DiGraph((name, p.node.name) for p in pieces if not p.is_random for name in sources[p])
        computed.add_nodes_from([*changing, _LABEL])
        self.changing = reachable(computed, [*changing, _LABEL])
        self._altered = {id(p.law) for p in pieces if sources[p] & self.changing}
        self._constant = in_order([piece for piece in plan.constant if piece.node.name in timed], plan.known)
        self._laws = {piece: resolve(plan.known, piece.site()) for piece in plan.observed}
        self._doubtful = [piece for piece in (*plan.observed, *plan.needed, *plan.afterwards) if self.alters(piece)]

    def alters(self, piece: Piece) -> bool:
        """For a piece of its plan, or any part of one."""
        return id(piece.law) in self._altered

    def plan_for(self, observations: Observations) -> Plan | None:
        """None if other cells are undefined now, or something is wrong: planning afresh then says what."""
        plan = self._plan
        values = {**plan.known.values, **{name: observations.values[name] for name in self._timed}}
        known = replace(plan.known, frame=observations.frame, values=values, data=observations.values)
        fill(known, self._constant)
        for name in {piece.node.name for block in self._constant for piece in block.pieces}:
            if (np.isnan(known.values[name]) != np.isnan(plan.known.values[name])).any():
                return None
        return None if self._has_faults(known) else replace(plan, observations=observations, known=known)

    def _has_faults(self, known: Evaluator) -> bool:
        laws = self._laws | {piece: resolve(known, piece.site()) for piece in self._doubtful}
        if any(any(parameter_faults(p.site(), branch, np.isnan)) for p in self._doubtful for branch in laws[p]):
            return True
        return any(any(value_faults(p.site(), laws[p], p.cells.read(known.values[p.node.name]))) for p in self._laws)


class StepQuestion(Question):
    """The `routine` is no field, so that a question which is made from this one has none."""

    routine: Routine | None = None


def routine_of(question: Question) -> Routine | None:
    return question.routine if isinstance(question, StepQuestion) else None


def density_for(question: Question) -> RowDensity:
    return compiled_density if routine_of(question) else interpreted


class Routines:
    """The latest that some series have met, once all their steps follow the same lines. They are not pickled."""

    def __init__(self, network: Network) -> None:
        self._network, self._met = network, dict[tuple, Routine]()

    def __reduce__(self) -> tuple:
        return Routines, (self._network,)

    @cached_property
    def _timed(self) -> list[str]:
        assert self._network.time
        return [name for name, node in self._network.nodes.items() if self._network.time.name in node.axes]

    @cached_property
    def _steering(self) -> set[str]:
        """The nodes whose values may decide which cells are read, or to which state an engine pins them."""
        network, sources = self._network, nx.DiGraph()
        found = {name for name, node in network.nodes.items() if node.role is Role.RANDOM and node.finite}
        found = {name for name in found if network.graph.out_degree(name)}
        for name, law in ((name, line.law) for name, node in network.nodes.items() for line in node.lines):
            found.update(*(_sources(part, network) for term in walk(law) for part in _choosers(term)))
            points = (leaf for leaf in leaves(law) if isinstance(leaf, Point))
            sources.add_edges_from((name, source) for leaf in points for source in _sources(leaf, network))
        sources.add_nodes_from(found)
        return reachable(sources, found)

    def _key(self, question: Question) -> tuple:
        values = question.observations.values
        return tuple((values[n] if n in self._steering else np.isnan(values[n])).tobytes() for n in self._timed)

    def recall(self, question: StepQuestion) -> bool:
        """Gives it its routine and its plan, if it has one that was met."""
        routine = self._met.get(self._key(question))
        if routine and (plan := routine.plan_for(question.observations)):
            question.routine, vars(question)["plan"] = routine, plan
        return question.routine is not None

    def remember(self, question: StepQuestion) -> None:
        if _LABEL in self._steering:
            return
        values = question.observations.values
        changing = {name for name in self._timed if name not in self._steering and not np.isnan(values[name]).all()}
        if len(self._met) >= min(_MOST_ROUTINES, 2 + _MOST_CELLS // sum(array.size for array in values.values())):
            del self._met[next(iter(self._met))]
        question.routine = self._met[self._key(question)] = Routine(question.plan, self._timed, changing)


def _sources(term: Term, network: Network) -> set[str]:
    assert network.time
    names = {part.node for part in walk(term) if isinstance(part, Ref)}
    return names | {_LABEL} if counts_steps(term, network.time.name) else names


def _choosers(term: Term) -> Iterator[Term]:
    """The parts that decide which of a term's other parts, or of a node's cells, are read."""
    match term:
        case Cases(conditions) | Choice(conditions):
            yield from conditions
        case Apply(function, arguments) if FUNCTIONS[function].settled_by is not None:
            yield from arguments
        case Reduce(where=where) if where is not None:
            yield where
        case Ref(indices=indices):
            yield from (index for index in indices if index and not isinstance(index, Position | Lag))

"""A tracker's steps are planned once for each *routine*: those with the same blanks, that take the same branches."""

from collections.abc import Sequence
from dataclasses import replace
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
from hydedsl.inference.temporal.forks import LABEL, Forks, read_by
from hydedsl.network.network import reachable
from hydedsl.plan import Plan

_MOST_ROUTINES, _MOST_CELLS = 64, 2**20


class Routine:
    """The numbers of the `changing` nodes differ from step to step, and with them the laws that it `alters`.

    `kept` is what the engine has worked out for an earlier step.
    """

    def __init__(self, plan: Plan, timed: Sequence[str], changing: set[str]) -> None:
        self._plan, self._timed = plan, timed
        self.kept: Any = None
        pieces = [*plan.constant, *plan.observed, *plan.needed, *plan.afterwards]
        sources = {piece: read_by(piece.law, plan.network) for piece in pieces}
        computed = nx.DiGraph((name, p.node.name) for p in pieces if not p.is_random for name in sources[p])
        computed.add_nodes_from([*changing, LABEL])
        self.changing = reachable(computed, [*changing, LABEL])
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

    def __init__(self) -> None:
        self._met: dict[tuple, Routine | None] = {}
        self._forks: Forks | None = None

    def __reduce__(self) -> tuple:
        return Routines, ()

    def recall(self, question: StepQuestion) -> bool:
        """Gives it its routine and its plan, if it has one that was met."""
        routine = self._met.get(self._forks.key(question)) if self._forks else None
        if routine and (plan := routine.plan_for(question.observations)):
            question.routine, vars(question)["plan"] = routine, plan
        return question.routine is not None

    def remember(self, question: StepQuestion) -> None:
        """A routine is only made for what comes a second time."""
        forks = self._forks = self._forks or Forks(question.plan)
        values = question.observations.values
        if (key := forks.key(question)) in self._met:
            changing = {name for name in forks.timed if name not in forks.steering and not np.isnan(values[name]).all()}
            question.routine = Routine(question.plan, forks.timed, changing)
        elif len(self._met) >= min(_MOST_ROUTINES, 2 + _MOST_CELLS // sum(array.size for array in values.values())):
            del self._met[next(iter(self._met))]
        self._met[key] = question.routine

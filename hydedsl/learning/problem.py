"""A model with `learn` lines and its data, made ready for fitting or sampling."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hydedsl import language
from hydedsl.data import Data, Observations, bind
from hydedsl.errors import DataError, listing
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, line_pieces
from hydedsl.inference.options import check_amount
from hydedsl.learning.labelling import labelled, with_rows_as_cases
from hydedsl.learning.learner import Estimate, Learner
from hydedsl.learning.lessons import Lesson, lessons_of
from hydedsl.learning.regression import RegressionLearner
from hydedsl.learning.seeds import seeded
from hydedsl.learning.table import TableLearner, require_room_for_tables
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Constant, Expr
from hydedsl.network.laws import Draw
from hydedsl.network.network import Network
from hydedsl.plan import Plan, before_decisions, make_plan


@dataclass(frozen=True, slots=True)
class _StandIn(Draw):
    """It has the support of a line that is yet to be learned, and reads its parents, which is all that a plan needs."""

    reads: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Problem:
    """`program` has the labels that the data gave. In `known`, what the data determines has been worked out."""

    program: language.Program
    data: Data
    plan: Plan
    known: Evaluator
    learners: list[Learner]

    @cached_property
    def _by_law(self) -> Mapping[int, Learner]:
        nodes = self.plan.network.nodes
        return {id(nodes[each.lesson.node.name].lines[each.lesson.line].law): each for each in self.learners}

    def learner_of(self, piece: Piece) -> Learner | None:
        return self._by_law.get(id(piece.law))

    @cached_property
    def hidden(self) -> list[str]:
        """The random nodes that have no data, and bear on some."""
        names = dict.fromkeys(piece.node.name for piece in self.plan.latent)
        return [name for name in names if not _has_data(self.plan.observations, name)]

    @cached_property
    def _are_hidden(self) -> dict[Learner, list[bool]]:
        def flags(lesson: Lesson) -> list[bool]:
            if not self.hidden:
                return [False] * len(lesson.causes)
            return [bool(np.isnan(each).all()) for each in _in_its_cells(lesson, self.plan, self.known)[:-1]]

        return {learner: flags(learner.lesson) for learner in self.learners}

    @property
    def has_random_starts(self) -> bool:
        return any(map(any, self._are_hidden.values()))

    def starts(self, rng: np.random.Generator, at_rows: bool = False) -> dict[Learner, Estimate]:
        """Starts `at_rows` find small and distant clusters; the others, those that overlap."""
        found = {learner: learner.start(flags, rng) for learner, flags in self._are_hidden.items()}
        return seeded(found, self._are_hidden, rng) if at_rows else found

    @cached_property
    def rows(self) -> int:
        """How many have any data: cells of the largest set of dimensions that observed nodes have."""
        seen: dict[tuple[str, ...], np.ndarray] = {}
        for name, values in self.plan.observations.values.items():
            if (node := self.plan.network.nodes[name]).lines:
                seen[node.axes] = seen.get(node.axes, False) | ~np.isnan(values)
        return int(max(map(np.count_nonzero, seen.values())))


def pose(program: language.Program, network: Network, data: Data, pseudocount: Any) -> Problem:
    check_amount("pseudocount", pseudocount)
    if data is None:
        raise DataError("there is no data to learn from", hint="pass a table, with a column for each observed node")
    program, network, data = labelled(program, network, data)
    network = with_rows_as_cases(network)
    observations = bind(network, data, code_type=np.float32)
    lessons = lessons_of(program, network, observations.frame)
    require_room_for_tables(lessons)
    learned = [lesson.node.name for lesson in lessons]
    plan = make_plan(*before_decisions(_with_stand_ins(network, lessons), observations, learned))
    _require_evidence(plan, lessons)
    known = plan.known.given({})
    fill(known, in_order(plan.computed, known))

    def learner(lesson: Lesson) -> Learner:
        if not lesson.family:
            return TableLearner(lesson, float(pseudocount), known)
        *causes, values = _in_its_cells(lesson, plan, known)
        return RegressionLearner(lesson, causes, values)

    return Problem(program, data, plan, known, list(map(learner, lessons)))


def _with_stand_ins(network: Network, lessons: list[Lesson]) -> Network:
    nodes = dict(network.nodes)
    for lesson in lessons:
        if lesson.labels:
            family, examples = "Categorical", [("p", Constant(np.full(len(lesson.labels), 1 / len(lesson.labels))))]
        else:
            family = lesson.family or ""
            examples = [(each.name, Constant(float(each.example))) for each in FAMILIES[family].forms[0]]
        law = _StandIn(family, tuple(examples), tuple(each.value for each in lesson.causes), span=lesson.law.span)
        lines = list(nodes[lesson.node.name].lines)
        lines[lesson.line] = replace(lines[lesson.line], law=law)
        nodes[lesson.node.name] = replace(lesson.node, lines=tuple(lines))
    return Network(network.dimensions, nodes)


def _has_data(observations: Observations, name: str) -> bool:
    return name in observations.values and not np.isnan(observations.values[name]).all()


def _require_evidence(plan: Plan, lessons: list[Lesson]) -> None:
    reached = {piece.node.name for piece in (*plan.observed, *plan.needed)}
    for lesson in lessons:
        if (name := lesson.node.name) not in reached and not (lesson.law.prior and reached):
            unused = f"; the data has {listing(plan.observations.unused)} unused" * bool(plan.observations.unused)
            message = f"`{name}` cannot be learned: the data has no value of it, nor of a node that depends on it"
            raise DataError(message, lesson.statement.span, f"add a column `{name}`, or write its distribution{unused}")


def _in_its_cells(lesson: Lesson, plan: Plan, known: Evaluator) -> list[np.ndarray]:
    """The known values of a line's causes, and then its own."""
    node = plan.network.nodes[lesson.node.name]
    for piece in line_pieces(node, plan.observations.lines[node.name]):
        if piece.law is node.lines[lesson.line].law:
            with np.errstate(all="ignore"):
                causes = [known(cause.value, piece.site().scope) for cause in lesson.causes]
            return [np.ravel(each) for each in (*causes, piece.cells.read(known.values[node.name]))]
    return [np.zeros(0)] * (len(lesson.causes) + 1)

"""A decision network with its evidence, and the turns in which its decisions are made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hydedsl.data import Data, Observations, bind
from hydedsl.errors import InferenceError, listing
from hydedsl.inference.question import Question
from hydedsl.network.decisions import at_random, is_stepwise
from hydedsl.network.frame import Frame
from hydedsl.network.network import Network, Node, Role
from hydedsl.results.answer import state_index


class Cell(NamedTuple):
    node: str
    codes: tuple[int, ...] = ()

    def in_each_draw(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """A view, of arrays whose first axis is the draws."""
        return np.moveaxis(values[self.node], 0, -1)[self.codes]


class Turn(NamedTuple):
    """One cell of a decision, and the cells that come to be known just before it, the last turn's among them."""

    cell: Cell
    learned: tuple[Cell, ...]


@dataclass(frozen=True)
class Problem:
    """`fitted` is the question that a posterior makes of the evidence."""

    network: Network
    observations: Observations
    decisions: Sequence[Node]
    fitted: Question | None = None

    @property
    def frame(self) -> Frame:
        return self.observations.frame

    @cached_property
    def utilities(self) -> list[str]:
        return [name for name, node in self.network.nodes.items() if node.role is Role.UTILITY]

    @cached_property
    def listed(self) -> list[str]:
        """The decisions, and the nodes that they know."""
        return [name for node in self.decisions for name in (*node.informed_by, node.name)]

    def given(self, cell: Cell) -> float:
        """The code or number that the evidence gives a cell, or NaN."""
        values = self.observations.values
        return float(values[cell.node][cell.codes]) if cell.node in values else np.nan

    def settled(self, cell: Cell) -> tuple[np.ndarray, bool]:
        """As the states of a cell that is no variable: its one value if it is a constant, and whether it is."""
        value = self.question.plan.known.values[cell.node][cell.codes]
        return np.nan_to_num([value]), not np.isnan(value)

    def choices(self, name: str) -> pd.Index:
        """The labels of a labelled node."""
        if name not in self._labels:
            node = self.network.nodes[name]
            # Most nodes share their labels with others. As keys, `true` and 1 would be the same.
            if (key := (repr(node.labels),)) not in self._labels:
                self._labels[key] = state_index(node, self.frame, np.zeros(0))
            self._labels[name] = self._labels[key]
        return self._labels[name]

    @cached_property
    def _labels(self) -> dict[str | tuple[str], pd.Index]:
        return {}

    def name_of(self, cell: Cell) -> str:
        return self.frame.cell_name(self.network.nodes[cell.node], cell.codes)

    def cells_of(self, name: str) -> list[Cell]:
        node = self.network.nodes[name]
        if not node.axes:
            return [Cell(name)]
        return [Cell(name, tuple(codes)) for codes in np.argwhere(self.frame.exists(node)).tolist()]

    @cached_property
    def turns(self) -> list[Turn]:
        """All of them, also those that the evidence has made: what they knew is not forgotten."""
        turns: list[Turn] = []
        waiting: dict[str, list[Cell]] = {}
        for cell in self._cells_in_order():
            learned, step = [turns[-1].cell] if turns else [], self._step(cell)
            for name in self.network.nodes[cell.node].informed_by:
                if name not in waiting:
                    is_decision = self.network.nodes[name].role is Role.DECISION
                    waiting[name] = [] if is_decision else sorted(self.cells_of(name), key=self._step)[::-1]
                while waiting[name] and (step < 0 or self._step(waiting[name][-1]) <= step):
                    learned.append(waiting[name].pop())
            turns.append(Turn(cell, tuple(learned)))
        return turns

    @cached_property
    def open_cells(self) -> list[Cell]:
        """The cells of decisions that are still to be made, in their order."""
        return [turn.cell for turn in self.turns if np.isnan(self.given(turn.cell))]

    def _cells_in_order(self) -> Iterator[Cell]:
        """Decisions over the time that follow each other take turns at each step."""
        for _, run in groupby(self.decisions, lambda node: is_stepwise(self.network, node)):
            yield from sorted((cell for node in run for cell in self.cells_of(node.name)), key=self._step)

    def _step(self, cell: Cell) -> int:
        node, time = self.network.nodes[cell.node], self.network.time
        return cell.codes[node.axes.index(time.name)] if time and time.name in node.axes else -1

    @cached_property
    def question(self) -> Question:
        """For the utilities and all that is known, where each open decision is drawn at random."""
        lines = dict(self.observations.lines)
        for node in self.decisions:
            is_open = self.frame.exists(node) & np.isnan(self.observations.values.get(node.name, np.nan))
            lines[node.name] = np.where(is_open, 0, -1)
        network, targets = at_random(self.network), list(dict.fromkeys([*self.utilities, *self.listed]))
        question = Question(network, replace(self.observations, lines=lines), targets, {})
        return replace(question, kept=self.fitted.kept, fixed=self.fitted.fixed) if self.fitted else question

    def require_defined(self, utilities: np.ndarray | float) -> None:
        with np.errstate(invalid="ignore"):
            if np.isnan(np.sum(utilities)):
                raise undefined_utility([self.network.nodes[name] for name in self.utilities])

    def as_findings(self) -> Question:
        """In which the choices that were made are evidence like any other, so that they can share a blame."""
        question = self.question
        lines = {node.name: np.where(self.frame.exists(node), 0, -1) for node in self.decisions}
        observations = replace(question.observations, lines={**question.observations.lines, **lines})
        return replace(question, observations=observations, targets=())

    def knowing(self, decision: str, names: Sequence[str]) -> "Problem":
        """In which a decision knows these nodes, and no others, beside what earlier ones knew."""
        node = replace(self.network.nodes[decision], informed_by=tuple(dict.fromkeys(names)))
        decisions = [node if each.name == decision else each for each in self.decisions]
        network = Network(self.network.dimensions, {**self.network.nodes, decision: node})
        return replace(self, network=network, decisions=decisions)

    def unseeing(self) -> "Problem":
        """In which no decision lists anything."""
        problem = self
        for node in self.decisions:
            problem = problem.knowing(node.name, ())
        return problem

    def with_choices(self, choices: Mapping[Cell, int]) -> "Problem":
        values = dict(self.observations.values)
        for cell, code in choices.items():
            shape = self.frame.shape(self.network.nodes[cell.node])
            values[cell.node] = np.array(np.broadcast_to(values.get(cell.node, np.nan), shape))
            values[cell.node][cell.codes] = code
        return replace(self, observations=replace(self.observations, values=values))


def undefined_utility(nodes: Sequence[Node]) -> InferenceError:
    """`nodes` are the suspects."""
    names = listing(f"`{node.name}`" for node in nodes)
    hint = "look for 0 / 0, a logarithm or a scale below 0, a missing input, or infinities that cancel"
    return InferenceError(f"the utility from {names} is undefined after some choices", nodes[0].span, hint)


def pose(network: Network, decisions: Sequence[Node], evidence: Data | None, posterior: Any) -> Problem:
    if posterior is None:
        return Problem(network, bind(network, evidence), decisions)
    from hydedsl.inference.averaged.fitted import ask_with
    from hydedsl.results.stored import read_fit

    fitted = ask_with(read_fit(network, posterior), network, (), evidence)
    problem = Problem(network, fitted.observations, decisions)
    return replace(problem, fitted=_redrawn_after_decisions(fitted, problem))


def _redrawn_after_decisions(fitted: Question, problem: Problem) -> Question:
    """What an open decision affects keeps no draws, as after `do`. Nor does what one that has been changed affects."""
    from hydedsl.inference.reuse import Kept

    kept = fitted.kept
    assert isinstance(kept, Kept)
    fit, changed = kept.reuse.fit, {}
    for node in problem.decisions:
        before = kept.reuse.carried(fit.values[node.name], node.axes) if node.name in fit.values else np.nan
        is_same = problem.observations.values.get(node.name, np.nan) == before
        changed[node.name] = np.where(problem.frame.exists(node) & np.logical_not(is_same), 0.0, np.nan)
    affected = kept.reuse.affected_by(changed)
    cells = {name: mask & ~affected.get(name, np.array(False)) for name, mask in kept.cells.items()}
    return replace(fitted, kept=replace(kept, cells={name: mask for name, mask in cells.items() if mask.any()}))
